"""The base class of the step panels, and the widgets that they share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ....common.errors import SitesynthError
from ...blender.viewport import DRIVING_FRAME_PROPERTY, state
from ...core.editor.applicability import is_key_applicable
from ...core.editor.document import format_key_path, get_value
from ...core.editor.drawing_tools import DRAWING_TOOLS
from ...core.editor.entry_titles import replace_entry_references
from ...core.editor.partial_scene import IncompleteStepError, PartialScene
from ...core.editor.schema import KeyPath, get_key_schema
from ...core.editor.strokes import iter_entries
from ..actions.drawing_session import DrawingSession
from ..properties.angles import RADIANS_SUFFIX
from ..properties.tooltips import TOOLTIPS
from .base import CHARACTER_WIDTH_PX, SidebarPanel, draw_message, get_sidebar_width

_LABEL_WIDTH_FRACTION = 0.45
_PANEL_MARGIN_PX = 65
_CHECKBOX_WIDTH_PX = 20


class StepPanel(SidebarPanel):
    """The panel of a workflow step.

    Attributes:
        step: The step whose status it shows, if any.
        required_step: The step that must be complete before its content is shown, if any.
    """

    step = ""
    required_step = ""

    @classmethod
    def poll(cls, context: Any) -> bool:
        try:
            return DRIVING_FRAME_PROPERTY not in context.scene and bool(state.read_document(context.scene))
        except SitesynthError:
            return False

    def draw_header_preset(self, context: Any) -> None:
        if self.step and not state.get_partial_scene(context.scene).get_step_error(self.step):
            self.layout.label(text="", icon="CHECKMARK")

    def draw(self, context: Any) -> None:
        partial_scene = state.get_partial_scene(context.scene)
        if self.is_blocked(partial_scene):
            draw_blocking_step(self.layout, partial_scene)
            return
        self.draw_content(self.layout, context, partial_scene)
        if self.step and (error := partial_scene.get_step_error(self.step)):
            message = replace_entry_references(str(error), partial_scene.stored_document)
            draw_message(self.layout, message, "INFO" if isinstance(error, IncompleteStepError) else "ERROR")

    def is_blocked(self, partial_scene: PartialScene) -> bool:
        return bool(self.required_step and partial_scene.get_step_error(self.required_step))

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        raise NotImplementedError


def draw_blocking_step(layout: Any, partial_scene: PartialScene) -> None:
    draw_message(layout, f"Complete {partial_scene.find_first_incomplete_step().title()} first")


def draw_button(
    layout: Any,
    operator_name: str,
    text: str | None = None,
    icon: str = "NONE",
    *,
    depress: bool = False,
    **properties: Any,
) -> None:
    """Draw a button that calls `sitesynth.OPERATOR_NAME` with `properties`. If `text` is None, it shows bl_label."""
    operator_properties = layout.operator(f"sitesynth.{operator_name}", text=text, icon=icon, depress=depress)
    for name, value in properties.items():
        setattr(operator_properties, name, value)


def draw_remove_button(layout: Any, key_path: KeyPath) -> None:
    draw_button(layout, "remove", "", "X", address=format_key_path(key_path))


def draw_subpanel(layout: Any, label: str, is_closed: bool = True, preset_panel: Any = None) -> Any:
    """Draw the header of a collapsible section, and return its body, or None while it is collapsed."""
    header, body = layout.panel(f"sitesynth_section_{label}", default_closed=is_closed)
    header.label(text=label)
    if preset_panel:
        preset_panel.draw_panel_header(header.row())
    return body


def draw_tool_buttons(layout: Any, partial_scene: PartialScene, *tool_names: str, column_count: int = 2) -> None:
    """Draw a grid of buttons for drawing tools of one step, and Edit Points if the step has entries."""
    session = DrawingSession.current
    column = layout.column(align=True)
    for start in range(0, len(tool_names), column_count):
        row = column.row(align=True)
        for tool_name in tool_names[start : start + column_count]:
            tool = DRAWING_TOOLS[tool_name]
            label = f"Draw {tool.label}" if len(tool_names) == 1 else tool.label
            draw_button(row, "draw", label, depress=session is not None and session.tool is tool, tool=tool_name)
    step = DRAWING_TOOLS[tool_names[0]].step
    if any(iter_entries(partial_scene.stored_document, step)):
        is_editing = session is not None and session.step == step and session.tool is None
        draw_button(column, "edit_points", icon="EDITMODE_HLT", depress=is_editing, step=step)


def draw_fields(layout: Any, group: Any, keys: Iterable[str] | None = None) -> None:
    """Draw the widgets for `keys` of a table's property group, or for all its keys, if they apply."""
    tooltips = TOOLTIPS[".".join(group.table_names)]
    document = state.read_document(group.id_data)
    column = layout.column()
    for key in tooltips if keys is None else keys:
        if not is_key_applicable(document, group.key_path, key):
            continue
        schema = get_key_schema(*group.table_names, key)
        if schema.value_type == "path" and schema.is_list:
            _draw_file_list(column, group, key, tooltips[key].label)
        elif schema.value_type == "boolean":
            column.prop(group, key)
        elif schema.is_category and schema.is_list:
            column.grid_flow(columns=3, align=True, row_major=True).prop(group, key)
        else:
            is_xyz_vector = schema.tuple_length == 3 and tooltips[key].unit == "length"
            unit_suffix = " (px)" if schema.tuple_length and tooltips[key].unit == "pixel" else ""
            draw_labelled_field(column, group, key, tooltips[key].label + unit_suffix, full_width=is_xyz_vector)


def draw_labelled_field(layout: Any, group: Any, key: str, label: str, full_width: bool = False) -> None:
    """Draw a property with its label, or with its `use_KEY` checkbox if it is optional.

    Args:
        full_width: Whether to draw the field below its label, even if the label would fit beside it.
    """
    checkbox_key = f"use_{key}"
    is_optional = hasattr(group, checkbox_key)
    field_layout = layout.column(align=True) if full_width else _split_for_label(layout, label, is_optional)
    if is_optional:
        field_layout.prop(group, checkbox_key, text=label)
    else:
        field_layout.label(text=label)
    row = field_layout.row(align=True)
    row.active = not is_optional or getattr(group, checkbox_key)
    row.prop(group, key + RADIANS_SUFFIX if hasattr(group, key + RADIANS_SUFFIX) else key, text="")


def draw_file_rows(layout: Any, scene: Any, key_path: KeyPath) -> None:
    """Draw a removable row for each path in the list at `key_path`."""
    for index, path in enumerate(get_value(state.read_document(scene), key_path, ())):
        row = layout.row(align=True)
        row.label(text=Path(path).name, icon="FILE", translate=False)
        draw_remove_button(row, (*key_path, index))


def _draw_file_list(layout: Any, group: Any, key: str, label: str) -> None:
    key_path = (*group.key_path, key)
    field_layout = _split_for_label(layout, label)
    field_layout.label(text=label)
    draw_button(field_layout, "add_files", "Add", "FILEBROWSER", address=format_key_path(key_path))
    draw_file_rows(layout, group.id_data, key_path)


def _split_for_label(layout: Any, label: str, has_checkbox: bool = False) -> Any:
    """Return a layout for a label and a field: side by side, or stacked if the label would be truncated."""
    label_width = len(label) * CHARACTER_WIDTH_PX + (_CHECKBOX_WIDTH_PX if has_checkbox else 0)
    if label_width > _LABEL_WIDTH_FRACTION * (get_sidebar_width() - _PANEL_MARGIN_PX):
        return layout.column(align=True)
    return layout.split(factor=_LABEL_WIDTH_FRACTION, align=True)


def find_property_group(scene: Any, key_path: KeyPath) -> Any:
    """Return the property group of the table at `key_path`, or None if the table has no widgets."""
    group = scene.sitesynth
    for part in key_path:
        if isinstance(part, str):
            group = getattr(group, part, None)
        else:
            group = group[part] if group is not None and part < len(group) else None
    return group
