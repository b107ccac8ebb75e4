"""Operators for populations, imported models, and spawned and pinned objects."""

from typing import Any

import bpy
from bpy import props

from ....common.categories import CATEGORY_IDS, list_exported_names
from .. import actions, startup
from ..actions.steps import Steps
from ..formatting import format_count
from ..properties.tooltips import UNIT_PRECISION
from .base import BaseOperator, MultiFileOperator, OperatorStatus, create_hidden_string_property

_model_enum_items: list[tuple[str, str, str]] = []
"""Blender does not copy the strings of a dynamic enum, so Python must keep a reference to them."""


def _list_model_enum_items(operator: Any, context: Any) -> list[tuple[str, str, str]]:
    if startup.is_loaded():
        model_kinds = actions.populations.get_model_kinds(bpy.context.scene)
        _model_enum_items[:] = [(name, f"{name}  ({kind})", "") for name, kind in model_kinds.items()]
    return _model_enum_items


def _create_category_property() -> Any:
    return props.StringProperty(
        name="Category",
        description="Label the models with this category, which can be any name. If empty, it is inferred",
        search=lambda operator, context, query: list_exported_names(list(CATEGORY_IDS)),
        options={"SKIP_SAVE"},
    )


def _create_size_property(name: str, description: str) -> Any:
    return props.FloatProperty(
        name=name, description=description, min=0, unit="LENGTH", precision=UNIT_PRECISION, options={"SKIP_SAVE"}
    )


class AddPopulationOperator(BaseOperator):
    """Add a population: objects of one category that are placed at random in the regions"""

    bl_idname = "sitesynth.add_population"
    bl_label = "Add Population"
    category: create_hidden_string_property("Select a category, such as car. If empty, the first unused one is taken")

    def run_action(self, context: Any) -> None:
        actions.populations.add_population(context.scene, self.category)


class ImportModelsOperator(MultiFileOperator):
    """Import glTF, OBJ, FBX, STL, PLY, USD or .blend models. To import a directory, open it and select no file"""

    bl_idname = "sitesynth.import_models"
    bl_label = "Import Models"
    category: _create_category_property()
    length: _create_size_property(
        "Length", "Enter the real length of the longer horizontal side. If 0, it is estimated"
    )
    height: _create_size_property("Height", "Enter the real height, instead of the length. If 0, it is estimated")

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        if self.directory:  # dropped files, for which no file browser shows the options
            return context.window_manager.invoke_props_dialog(self, confirm_text="Import")
        return super().invoke(context, event)

    def run_action(self, context: Any) -> Steps[str]:
        return actions.populations.import_models(
            context.scene, self.get_selected_paths(), self.category, self.length, self.height
        )


class ImportCollectionOperator(BaseOperator):
    """Import each object of a collection as a model. Copies are saved next to the .blend, so repeat after an edit"""

    bl_idname = "sitesynth.use_collection"
    bl_label = "Use Collection"
    collection: props.StringProperty(
        name="Collection", description="Select a collection of life-size objects with Z up"
    )
    category: _create_category_property()

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        return context.window_manager.invoke_props_dialog(self)

    def draw(self, context: Any) -> None:
        self.layout.prop_search(self, "collection", bpy.data, "collections")
        self.layout.prop(self, "category")

    def run_action(self, context: Any) -> Steps[str]:
        return actions.populations.import_collection(context.scene, self.collection, self.category)


class SpawnOperator(BaseOperator):
    """Replace the spawned objects in the viewport with those of the first frame of the dataset"""

    bl_idname = "sitesynth.spawn"
    bl_label = "Spawn"

    def run_action(self, context: Any) -> Steps[str]:
        return actions.populations.spawn_first_frame(context)


class SpawnNextSeedOperator(BaseOperator):
    """Increment the seed, and spawn the objects of its first frame"""

    bl_idname = "sitesynth.reroll"
    bl_label = "Reroll"

    def run_action(self, context: Any) -> Steps[str]:
        return actions.populations.spawn_next_seed(context)


class ClearSpawnedOperator(BaseOperator):
    """Remove the spawned objects. Pinned objects are kept"""

    bl_idname = "sitesynth.clear"
    bl_label = "Clear"

    def run_action(self, context: Any) -> None:
        actions.populations.clear_spawned_objects(context.scene)


class PlaceObjectOperator(BaseOperator):
    """Add the model at the 3D cursor, as a pinned object that is in every frame and can be moved and rotated"""

    bl_idname = "sitesynth.place_object"
    bl_label = "Place at 3D Cursor"
    bl_property = "model"
    model: props.EnumProperty(
        name="Model",
        description="Select a built-in or imported model",
        items=_list_model_enum_items,
        options={"SKIP_SAVE"},
    )
    pixel: props.FloatVectorProperty(
        size=2, description="Place the object at this pixel instead", options={"SKIP_SAVE"}
    )
    yaw: props.FloatProperty(description="Set the heading in degrees from +X", min=-720, max=720, options={"SKIP_SAVE"})

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        if self.properties.is_property_set("model"):
            return self.execute(context)
        context.window_manager.invoke_search_popup(self)
        return {"RUNNING_MODAL"}

    def run_action(self, context: Any) -> Steps[str]:
        pixel = None
        if self.properties.is_property_set("pixel"):
            pixel = [round(coordinate, 2) for coordinate in self.pixel]
        return actions.populations.place_object(context, self.model, pixel, round(self.yaw, 3))


class PinOperator(BaseOperator):
    """Include the selected spawned objects in every frame, at their current locations and with labels"""

    bl_idname = "sitesynth.pin"
    bl_label = "Pin"

    def run_action(self, context: Any) -> str:
        pinned_count = actions.populations.pin_objects(context.scene, context.selected_objects)
        return f"Pinned {format_count(pinned_count, 'object')}"


class UnpinOperator(BaseOperator):
    """Exclude the selected pinned objects from the dataset. The next Spawn removes them"""

    bl_idname = "sitesynth.unpin"
    bl_label = "Unpin"

    def run_action(self, context: Any) -> str:
        unpinned_count = actions.populations.unpin_objects(context.scene, context.selected_objects)
        return f"Unpinned {format_count(unpinned_count, 'object')}"


CLASSES = (
    AddPopulationOperator,
    ImportModelsOperator,
    ImportCollectionOperator,
    SpawnOperator,
    SpawnNextSeedOperator,
    ClearSpawnedOperator,
    PlaceObjectOperator,
    PinOperator,
    UnpinOperator,
)
