"""Operators that edit entries of the document, the layout meshes and the view."""

from typing import Any

from .. import actions
from ..actions.steps import Steps
from .base import BaseOperator, MultiFileOperator, create_hidden_string_property

_KEY_PATH_DESCRIPTION = "Select the entry by its key path, with zero-based indices, such as regions.0"


class SelectEntryOperator(BaseOperator):
    """Show the settings of this entry, and highlight its points on the photo"""

    bl_idname = "sitesynth.choose"
    bl_label = "Select Entry"
    address: create_hidden_string_property(_KEY_PATH_DESCRIPTION)
    step: create_hidden_string_property("Show the points of this step", "populate")

    def run_action(self, context: Any) -> None:
        actions.editing.toggle_entry_selection(context.scene, self.address, self.step)


class RemoveEntryOperator(BaseOperator):
    """Remove the selected entry from the scene. No file is deleted"""

    bl_idname = "sitesynth.remove"
    bl_label = "Remove"
    address: create_hidden_string_property(_KEY_PATH_DESCRIPTION)

    def run_action(self, context: Any) -> None:
        actions.editing.remove_entry(context.scene, self.address)


class ReverseLaneOperator(BaseOperator):
    """Reverse the direction of travel of the lane"""

    bl_idname = "sitesynth.reverse_lane"
    bl_label = "Reverse"
    address: create_hidden_string_property(_KEY_PATH_DESCRIPTION)

    def run_action(self, context: Any) -> None:
        actions.editing.reverse_lane(context.scene, self.address)


class AddFilesOperator(MultiFileOperator):
    """Add image files. To add a directory, open it and select no file"""

    bl_idname = "sitesynth.add_files"
    bl_label = "Add Files"
    address: create_hidden_string_property("Append to the list with this key path, such as randomize.textures.files")

    def run_action(self, context: Any) -> None:
        actions.editing.add_files(context.scene, self.address, self.get_selected_paths())


class ApplyPresetOperator(BaseOperator):
    """Apply this built-in randomization preset"""

    bl_idname = "sitesynth.use_preset"
    bl_label = "Apply Preset"
    preset: create_hidden_string_property("Select the preset by name", "default")

    def run_action(self, context: Any) -> None:
        actions.editing.apply_preset(context.scene, self.preset)


class ViewPhotoOperator(BaseOperator):
    """Switch to the camera view, and fit the photo in the viewport"""

    bl_idname = "sitesynth.look_through"
    bl_label = "View Photo"

    def run_action(self, context: Any) -> None:
        actions.editing.view_photo(context)


class AddLayoutMeshesOperator(BaseOperator):
    """Add the selected meshes to the layout, so that they occlude objects and receive shadows. They stay editable"""

    bl_idname = "sitesynth.add_meshes"
    bl_label = "Use Selected Meshes"

    def run_action(self, context: Any) -> Steps[str]:
        return actions.layout_meshes.add_layout_meshes(context.scene, context.selected_objects)


class RemoveLayoutMeshOperator(BaseOperator):
    """Remove the mesh from the layout. It stays in the scene"""

    bl_idname = "sitesynth.release_mesh"
    bl_label = "Remove from Layout"
    mesh: create_hidden_string_property("Select the mesh object by name")

    def run_action(self, context: Any) -> None:
        actions.editing.remove_layout_mesh(context.scene, self.mesh)


class TextureLayoutOperator(BaseOperator):
    """Project the photo onto the layout and view it from another angle, or return to the camera view"""

    bl_idname = "sitesynth.texture_layout"
    bl_label = "Texture Layout"

    def run_action(self, context: Any) -> Steps[None]:
        return actions.editing.toggle_textured_layout(context)


CLASSES = (
    SelectEntryOperator,
    RemoveEntryOperator,
    ReverseLaneOperator,
    AddFilesOperator,
    ApplyPresetOperator,
    ViewPhotoOperator,
    AddLayoutMeshesOperator,
    RemoveLayoutMeshOperator,
    TextureLayoutOperator,
)
