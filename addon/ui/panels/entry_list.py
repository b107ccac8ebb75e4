"""The list widget of backgrounds, image areas, layout shapes, regions, populations and models."""

from typing import Any

import bpy

from ...blender.viewport import state
from ...core.editor.document import get_setting, get_value
from ...core.editor.schema import KeyPath
from .. import thumbnails
from ..properties.model_picker import find_library
from .base import draw_message
from .widgets import draw_button, draw_fields, find_property_group

_MIN_ROW_COUNT = 2
_MAX_ROW_COUNT = 8
_TABLES_WITH_SHAPES = ("remove", "ignore", "layout", "regions")
_ICONS = {
    "backgrounds": "IMAGE_DATA",
    "remove": "BRUSH_DATA",
    "ignore": "SELECT_SET",
    "ground": "MESH_GRID",
    "walls": "MOD_BUILD",
    "boxes": "MESH_CUBE",
    "occluders": "MOD_MASK",
    "meshes": "OUTLINER_OB_MESH",
    "any": "MESH_PLANE",
    "lane": "FORWARD",
    "bays": "LINENUMBERS_OFF",
}
"""By table name, or by the heading of a region."""


class EntryList(bpy.types.UIList):
    bl_idname = "SITESYNTH_UL_entries"

    def draw_item(
        self, context: Any, layout: Any, data: Any, item: Any, icon: int, active_data: Any, active_property: str
    ) -> None:
        scene, key_path = context.scene, item.key_path
        row = layout.row(align=True)
        name_cell = row.row(align=True)
        name_cell.active = not item.hide_render
        name_cell.prop(item, "title", text="", emboss=False, **_get_icon_options(scene, key_path))
        if key_path[0] == "populations" and (group := find_property_group(scene, key_path)):
            count_cell = name_cell.row()
            count_cell.alignment = "RIGHT"
            count_cell.label(text="{} to {}".format(*group.count))
        if key_path[0] in _TABLES_WITH_SHAPES:
            row.prop(item, "hide_viewport", text="", emboss=False, icon="HIDE_ON" if item.hide_viewport else "HIDE_OFF")
        render_icon = "RESTRICT_RENDER_ON" if item.hide_render else "RESTRICT_RENDER_OFF"
        row.prop(item, "hide_render", text="", emboss=False, icon=render_icon)

    def filter_items(self, context: Any, data: Any, property_name: str) -> tuple[list[int], list[int]]:
        items, helpers = getattr(data, property_name), bpy.types.UI_UL_list
        flags = helpers.filter_items_by_name(self.filter_name, self.bitflag_filter_item, items, "title")
        return flags, helpers.sort_items_by_name(items, "title") if self.use_filter_sort_alpha else []


def draw_entry_list(layout: Any, scene: Any, list_name: str, add_operator: str = "") -> KeyPath | None:
    """Draw one of `ENTRY_LISTS` and the fields of its selected entry, whose key path is returned.

    An empty list is drawn only if it has an `add_operator`, whose button is beside it.
    """
    lists = scene.sitesynth.lists
    items, index_property = getattr(lists, list_name), f"active_{list_name}_index"
    if not (items or add_operator):
        return None
    active_index = getattr(lists, index_property)
    item = items[active_index] if active_index >= 0 else None

    row = layout.row()
    row_count = min(max(len(items), _MIN_ROW_COUNT), _MAX_ROW_COUNT)
    row.template_list(EntryList.bl_idname, list_name, lists, list_name, lists, index_property, rows=row_count)
    buttons = row.column(align=True)
    if add_operator:
        draw_button(buttons, add_operator, "", "ADD")
    remove_cell = buttons.row(align=True)
    remove_cell.enabled = item is not None
    draw_button(remove_cell, "remove", "", "REMOVE", address=item.address if item else "")
    if item is None:
        return None

    if item.hide_render:
        draw_message(layout, "Excluded from the dataset", "RESTRICT_RENDER_ON")
    elif item.hide_viewport:
        draw_message(layout, "Hidden here, but still used for the dataset", "HIDE_ON")
    if group := find_property_group(scene, item.key_path):
        draw_fields(layout, group)
    return item.key_path


def _get_icon_options(scene: Any, key_path: KeyPath) -> dict[str, Any]:
    """Return the `icon` or `icon_value` argument for the row of an entry."""
    if key_path[0] == "regions":
        return {"icon": _ICONS[get_setting(state.read_document(scene), *key_path, "heading")]}
    if key_path[0] not in ("populations", "models"):
        return {"icon": _ICONS[str(key_path[1 if key_path[0] == "layout" else 0])]}
    library = find_library(scene)
    if library and (model_name := _find_first_model(scene, key_path)):
        return {"icon_value": thumbnails.request_thumbnail(library, model_name).icon_id}
    return {"icon": "MESH_DATA"}


def _find_first_model(scene: Any, key_path: KeyPath) -> str | None:
    """Return the name of a model of a population or a `[[models]]` entry. The scene's library must be valid."""
    partial_scene = state.get_partial_scene(scene)
    entry = get_value(partial_scene.stored_document, key_path)
    if key_path[0] == "models":
        return next((model.name for model in partial_scene.list_models_of_source(entry["path"])), None)
    library = partial_scene.library
    names_by_selector = library.build_selector_index(entry["category"])
    selectors = [library.resolve_name(selector.lower()) for selector in entry.get("models", names_by_selector)]
    return next((names_by_selector[selector][0] for selector in selectors if selector in names_by_selector), None)
