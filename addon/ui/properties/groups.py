"""`scene.sitesynth`: generated property groups with the same nesting as the tables of the document."""

from typing import Any

import bpy
from bpy import props

from ...blender.viewport import state
from ...blender.viewport.managed_datablocks import get_metres_per_unit
from ...core.editor.calibration_methods import CALIBRATION_METHODS, get_calibration_method, set_calibration_method
from ...core.editor.document import get_value
from ...core.editor.partial_scene import STEPS
from ...core.editor.presets import PRESET_TABLES, restore_table, serialize_table
from ...core.editor.schema import KeyPath, is_table_array
from .binding import PropertyBinding, on_property_update, restore_precision
from .entry_lists import EntryItem, EntryLists
from .lighting import LIGHTING_PROPERTIES
from .tooltips import TOOLTIPS, UNIT_PRECISION, build_enum_items

_registered_classes: list[type] = []


class _TableGroup(bpy.types.PropertyGroup):
    """The base class of the generated groups. An item of a collection also has an `index` property."""

    table_names: tuple[str, ...] = ()
    """The key path of the table, without a list index."""

    @property
    def key_path(self) -> KeyPath:
        return (*self.table_names, self.index) if hasattr(self, "index") else self.table_names


def register() -> None:
    for group_class in (EntryItem, EntryLists):
        _register_class(group_class)
    bpy.types.Scene.sitesynth = props.PointerProperty(
        type=_register_group(()), description="Access the sitesynth settings of the scene"
    )


def unregister() -> None:
    del bpy.types.Scene.sitesynth
    while _registered_classes:
        bpy.utils.unregister_class(_registered_classes.pop())


def _register_group(table_names: tuple[str, ...]) -> type:
    """Create and register the property group of a table, after those of its child tables."""
    table_path = ".".join(table_names)
    properties = dict(_EXTRA_PROPERTIES.get(table_path, {}))
    for key, tooltip in TOOLTIPS.get(table_path, {}).items():
        properties |= PropertyBinding(table_names, key, tooltip).create_properties()
    for child_names in _list_child_tables(table_names):
        property_type = props.CollectionProperty if _is_collection(child_names) else props.PointerProperty
        properties[child_names[-1]] = property_type(
            type=_register_group(child_names), description=f"Access the {'.'.join(child_names)} table of the scene file"
        )
    if _is_collection(table_names):
        properties["index"] = props.IntProperty(description="Identify the entry in its list", options={"HIDDEN"})
    if table_path in PRESET_TABLES:
        properties["table_json"] = _create_table_property(table_path)

    class_name = "_".join(("SITESYNTH", "PG", *table_names))
    return _register_class(
        type(class_name, (_TableGroup,), {"table_names": table_names, "__annotations__": properties})
    )


def _register_class(group_class: type) -> type:
    bpy.utils.register_class(group_class)
    _registered_classes.append(group_class)
    return group_class


def _create_table_property(table_name: str) -> Any:
    """Create the only property that a saved preset sets. Single properties could not restore an unset key."""

    def set_table(group: Any, table_json: str) -> None:
        with state.edit_document(group.id_data) as document:
            restore_table(document, table_name, table_json)

    return props.StringProperty(
        description="Read or replace all settings of the table as JSON",
        get=lambda group: serialize_table(state.read_document(group.id_data), table_name),
        set=set_table,
        update=on_property_update,
    )


def _list_child_tables(table_names: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return the key paths of the direct children of a table that have properties at any depth."""
    depth = len(table_names)
    all_tables = (tuple(table_path.split(".")) for table_path in (*TOOLTIPS, *_EXTRA_PROPERTIES) if table_path)
    descendants = (names for names in all_tables if len(names) > depth and names[:depth] == table_names)
    return list(dict.fromkeys(names[: depth + 1] for names in descendants))


def _is_collection(table_names: tuple[str, ...]) -> bool:
    return table_names == ("camera", "points") or (bool(table_names) and is_table_array(*table_names))


def _get_method_index(group: Any) -> int:
    return list(CALIBRATION_METHODS).index(get_calibration_method(state.read_document(group.id_data)))


def _set_method_index(group: Any, index: int) -> None:
    with state.edit_document(group.id_data) as document:
        set_calibration_method(document, list(CALIBRATION_METHODS)[index])


def _read_world_position(group: Any) -> list[float]:
    """Return the x, y and z in metres of a calibration point, which is stored as [u, v, x, y, z]."""
    point = get_value(state.read_document(group.id_data), group.key_path, ())
    return [*point[2:], 0, 0, 0][:3]


def _get_world_position(group: Any) -> list[float]:
    return [coordinate / get_metres_per_unit(group.id_data) for coordinate in _read_world_position(group)]


def _set_world_position(group: Any, position: list[float]) -> None:
    scene = group.id_data
    position_m = restore_precision(position, _read_world_position(group), get_metres_per_unit(scene))
    with state.edit_document(scene) as document:
        get_value(document, group.key_path)[2:] = position_m


_EXTRA_PROPERTIES = {
    "": {
        **LIGHTING_PROPERTIES,
        "chosen": props.StringProperty(description="Select an entry by its key path, such as regions.0"),
        "lists": props.PointerProperty(type=EntryLists, description="Access the lists of the panel"),
        "step": props.EnumProperty(items=build_enum_items(STEPS), description="Show the points of this step"),
        "show_grid": props.BoolProperty(
            name="Grid", default=True, description="Show the ground grid, and a life-size car and person for scale"
        ),
        "show_drawn": props.BoolProperty(
            name="Drawings", default=True, description="Show the layout, the ground map and the drawn points"
        ),
    },
    "camera": {
        "method": props.EnumProperty(
            name="Method",
            description="Select the calibration method. The inputs of the other methods are kept",
            items=[
                (method, "Import / Manual" if method == "file" else method.title(), description)
                for method, description in CALIBRATION_METHODS.items()
            ],
            get=_get_method_index,
            set=_set_method_index,
            update=on_property_update,
        )
    },
    "camera.points": {
        "place": props.FloatVectorProperty(
            name="Location",
            description="Set the world coordinates of the point, in a right-handed system with Z up",
            unit="LENGTH",
            precision=UNIT_PRECISION,
            get=_get_world_position,
            set=_set_world_position,
            update=on_property_update,
        )
    },
}
"""By table: the properties that are not bound to a single key. Scripts and .blend files use their identifiers."""
