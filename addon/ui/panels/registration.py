"""The menus of the tab, and the registration of its panels in workflow order."""

from typing import Any

import bpy

from ...core.config.loader import list_builtin_scenes
from . import dataset, driving, entry_list, populate, presets, randomize, site, training
from .widgets import draw_button


class SceneMenu(bpy.types.Menu):
    """Load a built-in scene or a scene file, save a scene file, or reset the scene"""

    bl_idname = "SITESYNTH_MT_scene"
    bl_label = "Scene"

    def draw(self, context: Any) -> None:
        layout = self.layout
        layout.operator_context = "INVOKE_DEFAULT"
        draw_button(layout, "load_scene", "Load Scene File...", "FILE_FOLDER")
        draw_button(layout, "save_scene", "Save Scene File...", "FILE_TICK")
        draw_button(layout, "load_frame", "Load Driving Frame...", "AUTO")
        layout.separator()
        for name in list_builtin_scenes():
            draw_button(layout, "load_scene", name, "SCENE_DATA", filepath=name)
        layout.separator()
        draw_button(layout, "start_over", icon="TRASH")


_PANELS = (
    site.BackgroundPanel,
    site.CameraPanel,
    site.LayoutPanel,
    site.GroundMapPanel,
    populate.PopulatePanel,
    randomize.RandomizePanel,
    dataset.GeneratePanel,
    dataset.ExportPanel,
    training.FitPanel,
    training.DetectPanel,
    driving.DrivingPanel,
)
register, unregister = bpy.utils.register_classes_factory((SceneMenu, entry_list.EntryList, *presets.CLASSES, *_PANELS))
