"""The panel of a scene that shows a real driving frame."""

from pathlib import Path
from typing import Any

from ...blender.viewport import DRIVING_FRAME_PROPERTY, driving_frame
from ..properties.tooltips import DRIVING_TOOLTIPS
from .base import SidebarPanel
from .job_row import draw_job_row
from .widgets import draw_button, draw_labelled_field

_LAYER_LABELS = ("Cloud", "Spawn", "Collision")
_SCENARIO_KEYS = ("people", "cars", "case", "distance", "on", "heading", "pose", "children", "sun")


class DrivingPanel(SidebarPanel):
    bl_idname = "SITESYNTH_PT_driving"
    bl_label = "Driving Frame"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return DRIVING_FRAME_PROPERTY in context.scene

    def draw(self, context: Any) -> None:
        layout, scene = self.layout, context.scene
        settings = scene.sitesynth_street
        frame_name = Path(scene[DRIVING_FRAME_PROPERTY]).stem.removesuffix("_leftImg8bit")
        draw_button(layout, "load_frame", frame_name, "FILE_IMAGE")
        _draw_view_controls(layout, scene)

        column = layout.column()
        for key in _SCENARIO_KEYS:
            draw_labelled_field(column, settings, key, DRIVING_TOOLTIPS[key].label)
        row = layout.row(align=True)
        draw_button(row, "spawn_in_frame", icon="COMMUNITY")
        row.prop(settings, "seed")
        draw_button(row, "spawn_in_frame", "", "FILE_REFRESH", reroll=True)
        layout.prop(settings, "out", text="", placeholder="Output Directory")
        draw_job_row(layout, scene, "render_frame", "RENDER_STILL")
        draw_job_row(layout, scene, "augment_all", "RENDER_ANIMATION")


def _draw_view_controls(layout: Any, scene: Any) -> None:
    row = layout.row(align=True)
    draw_button(row, "view_frame", "Photo", "VIEW_CAMERA")
    draw_button(row, "view_frame", "From Above", "VIEW_PERSPECTIVE", aside=True)
    row = layout.row(align=True)
    for layer_name, label in zip(driving_frame.LAYER_NAMES, _LAYER_LABELS, strict=True):
        if layer_object := driving_frame.find_layer(scene, layer_name):
            row.prop(layer_object, "hide_viewport", text=label, toggle=True, invert_checkbox=True)
