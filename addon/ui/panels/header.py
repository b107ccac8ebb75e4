"""The first panel of the tab. It is registered before the libraries load, and reports if they fail to."""

from typing import Any, ClassVar

from ....common.errors import SitesynthError
from ...blender.viewport import DRIVING_FRAME_PROPERTY
from .. import startup
from .base import SidebarPanel, draw_message


class HeaderPanel(SidebarPanel):
    bl_idname = "SITESYNTH_PT_head"
    bl_label = "sitesynth"
    bl_options: ClassVar[set[str]] = {"HIDE_HEADER"}

    def draw(self, context: Any) -> None:
        layout, scene = self.layout, context.scene
        if not startup.is_loaded():
            startup.schedule_load()
            draw_message(layout, startup.error_message or "Loading", "ERROR" if startup.error_message else "TIME")
            return
        if DRIVING_FRAME_PROPERTY in scene:
            draw_message(layout, "To set up a fixed camera, switch to another scene")
            return
        row = layout.row(align=True)
        row.menu("SITESYNTH_MT_scene", text="Scene", icon="FILE")
        row.operator("sitesynth.look_through", text="", icon="VIEW_CAMERA")
        row.prop(scene.sitesynth, "show_grid", text="", icon="GRID")
        row.prop(scene.sitesynth, "show_drawn", text="", icon="GREASEPENCIL")
        _draw_document_error(layout, scene)


def _draw_document_error(layout: Any, scene: Any) -> None:
    from ...blender.viewport import state  # imports the libraries

    try:
        state.read_document(scene)
    except SitesynthError as error:
        draw_message(layout, str(error), "ERROR")
