"""Blender properties that are bound to a key of the scene's document."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import bpy
from bpy import props

from ....assets.library import CLUTTER_KIND
from ....common.arrays import round_values
from ....common.categories import normalize_category
from ....common.errors import SitesynthError
from ...blender.viewport import state
from ...blender.viewport.managed_datablocks import get_metres_per_unit
from ...core.calibration.image_circle import build_inscribed_circle, get_image_circle
from ...core.editor.categories import list_categories
from ...core.editor.document import delete_value, get_setting, get_value, set_value
from ...core.editor.partial_scene import PLACEHOLDER_CAMERA_HEIGHT_M, PLACEHOLDER_SIZE, PartialScene
from ...core.editor.schema import KeyPath, get_key_schema
from ..actions import editing
from .angles import create_radians_property
from .tooltips import UNIT_PRECISION, Tooltip, build_enum_items

_AUTO_CHOICE = "auto"
"""The enum item of an optional key that is not set."""
_MAX_FLAG_COUNT = 31
"""The items of a multiple-choice enum are the bits of a signed 32-bit integer."""
# Blender's `step` is in hundredths of the value.
_FINE_STEP = 5
_LENGTH_STEP = 10
_COARSE_STEP = 100
_MAX_FINE_STEP_LIMIT = 100
_PLAIN_PRECISION = 3
_FLOAT32_DIGITS = 7
_FLOAT32_RELATIVE_TOLERANCE = 1e-6


def on_property_update(group: Any, context: Any) -> None:
    editing.refresh_scene(group.id_data)


class PropertyBinding:
    """The factory, getter and setter of the Blender property for one key.

    The `group` argument of a method is the property group that owns the property. It provides the scene (`id_data`)
    and the key path of the table.
    """

    def __init__(self, table_names: tuple[str, ...], key: str, tooltip: Tooltip) -> None:
        self._key = key
        self._tooltip = tooltip
        self._schema = get_key_schema(*table_names, key)

    def create_properties(self) -> dict[str, Any]:
        """Return the properties by identifier: `KEY`, `use_KEY` if it is optional, and `KEY_radians` for an angle."""
        schema, key = self._schema, self._key
        if schema.is_category:
            return {key: self._create_category_property()}
        if schema.choices:
            return {key: self._create_enum_property()}
        if schema.value_type == "boolean":
            return {key: self._create_boolean_property()}
        if schema.value_type == "path":
            # The panel edits a list of paths with operators.
            return {} if schema.is_list else {key: self._create_path_property()}
        if schema.is_list:
            return {key: self._create_list_property()}
        if schema.value_type == "string":
            return {key: self._create_string_property()}
        properties = {key: self._create_number_property()}
        if self._tooltip.unit == "angle":
            limits = schema.minimum, schema.maximum
            properties |= create_radians_property(key, self._tooltip, schema.tuple_length, limits, schema.default)
        if schema.is_optional:
            properties[f"use_{key}"] = self._create_checkbox_property()
        return properties

    def _create_property(
        self,
        property_type: Callable[..., Any],
        getter: Callable[[Any], Any],
        setter: Callable[[Any, Any], None],
        **options: Any,
    ) -> Any:
        options.setdefault("options", set())  # Blender's default is {"ANIMATABLE"}
        return property_type(
            name=self._tooltip.label,
            description=self._tooltip.description,
            # Blender accepts plain functions only, not bound methods.
            get=lambda group: getter(group),
            set=lambda group, value: setter(group, value),
            update=on_property_update,
            **options,
        )

    def _get_key_path(self, group: Any) -> KeyPath:
        return (*group.key_path, self._key)

    def _get_value(self, group: Any) -> Any:
        return get_setting(state.read_document(group.id_data), *self._get_key_path(group))

    def _set_value(self, group: Any, value: Any) -> None:
        """Store `value` in the document, or delete the key if it is None."""
        with state.edit_document(group.id_data) as document:
            if value is None:
                delete_value(document, self._get_key_path(group))
            else:
                set_value(document, self._get_key_path(group), value)

    def _create_boolean_property(self) -> Any:
        return self._create_property(props.BoolProperty, self._get_value, self._set_value, default=self._schema.default)

    def _create_enum_property(self) -> Any:
        schema = self._schema
        choices = (_AUTO_CHOICE, *schema.choices) if schema.is_optional else schema.choices

        def get_index(group: Any) -> int:
            return choices.index(self._get_value(group) or choices[0])

        def set_index(group: Any, index: int) -> None:
            self._set_value(group, None if schema.is_optional and index == 0 else choices[index])

        return self._create_property(
            props.EnumProperty,
            get_index,
            set_index,
            items=build_enum_items(choices),
            default=schema.default or choices[0],
        )

    def _create_category_property(self) -> Any:
        """Create a text field for the category of a model, which may be new, or else a choice of the document's."""
        if self._schema.is_list:
            return self._create_category_flags()
        if self._schema.is_optional:
            return self._create_property(
                props.StringProperty,
                lambda group: self._get_value(group) or "",
                self._set_model_category,
                search=lambda group, context, text: [*_list_categories(group), CLUTTER_KIND],
                search_options={"SUGGESTION"},
            )
        return self._create_property(
            props.EnumProperty,
            lambda group: _list_categories(group).index(self._get_value(group)),
            lambda group, index: self._set_value(group, _list_categories(group)[index]),
            items=lambda group, context: _build_category_items(_list_categories(group)),
        )

    def _set_model_category(self, group: Any, text: str) -> None:
        name = normalize_category(text)
        self._set_value(group, None if name in ("", _AUTO_CHOICE) else name)

    def _create_category_flags(self) -> Any:
        """Create a multiple-choice enum, whose value is a bit mask. Categories that have no bit stay as they are."""

        def list_choices(group: Any) -> tuple[str, ...]:
            return _list_categories(group)[:_MAX_FLAG_COUNT]

        def get_bit_mask(group: Any) -> int:
            names = self._get_value(group)
            return sum(1 << index for index, choice in enumerate(list_choices(group)) if choice in names)

        def set_bit_mask(group: Any, bit_mask: int) -> None:
            choices = list_choices(group)
            names = [choice for index, choice in enumerate(choices) if bit_mask >> index & 1]
            names += [name for name in self._get_value(group) if name not in choices]
            self._set_value(group, names or None)

        return self._create_property(
            props.EnumProperty,
            get_bit_mask,
            set_bit_mask,
            items=lambda group, context: _build_category_items(list_choices(group)),
            options={"ENUM_FLAG"},
        )

    def _create_path_property(self) -> Any:
        return self._create_property(
            props.StringProperty,
            lambda group: _make_blend_relative(self._get_value(group) or ""),
            lambda group, text: self._set_value(group, editing.resolve_path(text) if text.strip() else None),
            subtype="DIR_PATH" if self._tooltip.is_directory else "FILE_PATH",
            options={"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set(),
        )

    def _create_string_property(self) -> Any:
        return self._create_property(
            props.StringProperty,
            lambda group: self._get_value(group) or "",
            lambda group, text: self._set_value(group, text.strip() or None),
        )

    def _create_list_property(self) -> Any:
        """Create a string property that shows a list as comma-separated text."""

        def get_text(group: Any) -> str:
            return ", ".join(map(str, self._get_value(group)))

        def set_text(group: Any, text: str) -> None:
            items: list[Any] = [token.strip() for token in text.split(",") if token.strip()]
            if self._schema.value_type == "number":
                items = [_parse_number_or_string(item) for item in items]
            self._set_value(group, items or None)

        options = {"search": _search_model_names, "search_options": {"SUGGESTION"}} if self._key == "models" else {}
        return self._create_property(props.StringProperty, get_text, set_text, **options)

    def _create_checkbox_property(self) -> Any:
        return self._create_property(
            props.BoolProperty,
            lambda group: self._get_value(group) is not None,
            lambda group, is_enabled: self._set_value(group, self._get_display_value(group) if is_enabled else None),
        )

    def _create_number_property(self) -> Any:
        schema = self._schema
        if schema.value_type == "integer":
            property_type = props.IntVectorProperty if schema.tuple_length else props.IntProperty
        else:
            property_type = props.FloatVectorProperty if schema.tuple_length else props.FloatProperty
        return self._create_property(property_type, self._get_number, self._set_number, **self._build_number_options())

    def _build_number_options(self) -> dict[str, Any]:
        schema = self._schema
        options: dict[str, Any] = {"size": schema.tuple_length} if schema.tuple_length else {}
        if self._tooltip.unit == "length":
            # The default and the limits depend on the scene's unit scale, so only the setter applies the limits.
            return options | {"unit": "LENGTH", "step": _LENGTH_STEP, "precision": UNIT_PRECISION}
        if schema.default is not None:
            options["default"] = schema.default
        options |= {"min": schema.minimum, "max": schema.maximum}
        if self._tooltip.unit == "time":
            options |= {"unit": "TIME_ABSOLUTE", "precision": UNIT_PRECISION}
        if self._tooltip.unit == "pixel" and not schema.tuple_length:  # a vector has its unit in the label instead
            options["subtype"] = "PIXEL"
        if schema.value_type == "integer":
            return options
        options.setdefault("precision", _PLAIN_PRECISION)
        if (schema.minimum, schema.maximum) == (0, 1):
            return options | {"subtype": {0: "FACTOR", 3: "COLOR"}.get(schema.tuple_length, "NONE")}
        is_coarse = schema.maximum > _MAX_FINE_STEP_LIMIT
        return options | {"step": _COARSE_STEP if is_coarse else _FINE_STEP}

    def _get_unit_scale(self, group: Any) -> float:
        """Return the factor from the property's value to the document's."""
        return get_metres_per_unit(group.id_data) if self._tooltip.unit == "length" else 1

    def _get_display_value(self, group: Any) -> Any:
        """Return the value in the document's units, or the initial value of an optional key that is not set."""
        value = self._get_value(group)
        return self._get_initial_value(group.id_data) if value is None else value

    def _get_initial_value(self, scene: Any) -> Any:
        if self._tooltip.camera_default:
            return _get_camera_defaults(state.get_partial_scene(scene))[self._tooltip.camera_default]
        if self._tooltip.initial_value is not None:
            return self._tooltip.initial_value
        return [0] * self._schema.tuple_length if self._schema.tuple_length else 0

    def _get_number(self, group: Any) -> Any:
        value = self._get_display_value(group)
        if self._schema.value_type == "integer":
            return value
        unit_scale = self._get_unit_scale(group)
        return [component / unit_scale for component in value] if self._schema.tuple_length else value / unit_scale

    def _set_number(self, group: Any, property_value: Any) -> None:
        previous_value = self._get_display_value(group)
        unit_scale = self._get_unit_scale(group)
        if not self._schema.tuple_length:
            (value,) = restore_precision([property_value], [previous_value], unit_scale)
            self._set_value(group, self._clamp_number(value))
            return
        values = restore_precision(property_value, previous_value, unit_scale)
        edited_index = 0 if values[0] != previous_value[0] else 1
        if self._schema.is_range and values[0] > values[1]:  # the other bound follows the edited one
            values = [values[edited_index]] * 2
        if self._tooltip.camera_default in (
            "size",
            "focal",
        ):  # the image size and the focal length keep their aspect ratio
            initial_values = self._get_initial_value(group.id_data)
            values = [component * values[edited_index] / initial_values[edited_index] for component in initial_values]
        # A component that has not been entered yet remains 0.
        pairs = zip(values, previous_value, strict=True)
        self._set_value(group, [value if value == previous else self._clamp_number(value) for value, previous in pairs])

    def _clamp_number(self, value: float) -> float:
        if self._schema.value_type == "integer":
            value = round(value)
        return min(max(value, self._schema.minimum), self._schema.maximum)


def restore_precision(
    property_values: Sequence[float], previous_values: Sequence[float], unit_scale: float
) -> list[float]:
    """Convert the float32 values of a property to document values without rounding noise.

    Each value is multiplied by `unit_scale`. A component that was not edited keeps its previous float64 value.
    """
    values = []
    for property_value, previous_value in zip(property_values, previous_values, strict=True):
        value = property_value * unit_scale
        if not isinstance(property_value, int):
            value = float(f"{value:.{_FLOAT32_DIGITS}g}")
        if not isinstance(value, int) and math.isclose(value, previous_value, rel_tol=_FLOAT32_RELATIVE_TOLERANCE):
            value = previous_value
        values.append(value)
    return values


def _list_categories(group: Any) -> tuple[str, ...]:
    return tuple(list_categories(state.read_document(group.id_data)))


@cache  # Blender keeps no reference to the strings of dynamic enum items
def _build_category_items(categories: tuple[str, ...]) -> list[tuple[str, str, str]]:
    return build_enum_items(categories)


def _make_blend_relative(path: str) -> str:
    """Return `path` in Blender's "//" notation if it is inside the directory of the .blend file."""
    if bpy.data.filepath and Path(path).is_relative_to(Path(bpy.data.filepath).parent):
        return bpy.path.relpath(path)
    return path


def _get_camera_defaults(partial_scene: PartialScene) -> dict[str, Any]:
    """Return the initial values of keys: those of the solved camera, or typical ones until it is solved."""
    size = get_value(partial_scene.document, ("camera", "size"), PLACEHOLDER_SIZE)
    if camera := partial_scene.solved_camera:
        focal_lengths, height = camera.focal, camera.position[2]
    else:
        focal_lengths, height = (size[0], size[0]), PLACEHOLDER_CAMERA_HEIGHT_M
    return {
        "size": size,
        "image_circle": round_values(
            get_image_circle(camera) if camera and camera.fisheye else build_inscribed_circle(size), 1
        ),
        "focal": [round(float(focal_length), 1) for focal_length in focal_lengths],
        "height": round(float(height), 2),
    }


def _parse_number_or_string(token: str) -> float | str:
    """Parse a number. An invalid token is returned unchanged, so that validation reports it in the panel."""
    try:
        return float(token)
    except ValueError:
        return token


def _search_model_names(group: Any, context: Any, text: str) -> list[str]:
    """Complete the last item of comma-separated `text` with each selector of the category, largest groups first."""
    try:
        models_by_selector = state.get_partial_scene(group.id_data).library.build_selector_index(group.category)
    except SitesynthError:
        return []
    prefix = "".join(f"{token.strip()}, " for token in text.split(",")[:-1])
    selectors = sorted(models_by_selector, key=lambda selector: (-len(models_by_selector[selector]), selector))
    return [prefix + selector for selector in selectors]
