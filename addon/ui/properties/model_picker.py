"""`window_manager.sitesynth_picker`: the model that Place adds, selected by its thumbnail. It is not saved."""

from functools import cache
from typing import Any

import bpy
from bpy import props

from ....assets.library import CLUTTER_KIND, AssetLibrary
from ....common.errors import SitesynthError
from ...blender.viewport import state
from ...core.editor.choice_labels import get_choice_label
from .. import thumbnails

_EnumItem = tuple[str, str, str, int, int]
"""Identifier, label, description, icon and value."""


def find_library(scene: Any) -> AssetLibrary | None:
    """Return the models of the scene, or None if the imported ones cannot be loaded."""
    try:
        return state.get_partial_scene(scene).library
    except SitesynthError:
        return None


@cache  # Blender keeps no reference to the strings of dynamic enum items
def _build_items(choices: tuple[tuple[str, str, int], ...]) -> list[_EnumItem]:
    return [(name, label, "", icon_id, index) for index, (name, label, icon_id) in enumerate(choices)]


def _list_kinds(scene: Any) -> list[str]:
    library = find_library(scene)
    return [*library.list_categories(), CLUTTER_KIND] if library else []


def _list_category_items(picker: Any, context: Any) -> list[_EnumItem]:
    return _build_items(tuple((kind, get_choice_label(kind), 0) for kind in _list_kinds(bpy.context.scene)))


def _list_model_items(picker: Any, context: Any) -> list[_EnumItem]:
    if not (library := find_library(bpy.context.scene)):
        return []
    names = library.list_names(picker.category)
    return _build_items(tuple((name, name, thumbnails.request_thumbnail(library, name).icon_id) for name in names))


def _select_first_model(picker: Any, context: Any) -> None:
    picker.property_unset("model")


class ModelPicker(bpy.types.PropertyGroup):
    category: props.EnumProperty(
        name="Category",
        description="Show the models of this category",
        items=_list_category_items,
        update=_select_first_model,
    )
    model: props.EnumProperty(name="Model", description="Select the model to place", items=_list_model_items)


def register() -> None:
    bpy.utils.register_class(ModelPicker)
    bpy.types.WindowManager.sitesynth_picker = props.PointerProperty(
        type=ModelPicker, description="Access the model that is selected for placement"
    )


def unregister() -> None:
    del bpy.types.WindowManager.sitesynth_picker
    bpy.utils.unregister_class(ModelPicker)
