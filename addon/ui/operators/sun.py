"""The operator of the sun gizmo."""

from typing import Any

from bpy import props

from .. import actions
from .base import BaseOperator, OperatorStatus


class AimSunOperator(BaseOperator):
    """Drag the tip of the shadow to set the direction of the sun"""

    bl_idname = "sitesynth.aim_sun"
    bl_label = "Aim Sun"

    azimuth: props.FloatProperty(
        name="Azimuth", description="Set the direction of the sun, in degrees counterclockwise from +X", min=0, max=360
    )
    elevation: props.FloatProperty(
        name="Elevation", description="Set the angle above the horizon, in degrees", default=50, min=5, max=90
    )

    def run_action(self, context: Any) -> None:
        actions.sun.set_sun_angles(context.scene, round(self.azimuth, 3), round(self.elevation, 3))

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        def start_drag() -> OperatorStatus:
            self._drag = actions.sun.SunDrag(context.scene)
            context.window_manager.modal_handler_add(self)
            return {"RUNNING_MODAL"}

        return self.run_with_error_report(start_drag)

    def modal(self, context: Any, event: Any) -> OperatorStatus:
        status = self.run_with_error_report(lambda: self._handle_event(context, event))
        if "RUNNING_MODAL" not in status:
            context.area.header_text_set(None)
        return status

    def _handle_event(self, context: Any, event: Any) -> OperatorStatus:
        if event.type == "MOUSEMOVE":
            self.azimuth, self.elevation = self._drag.move_to(context, (event.mouse_region_x, event.mouse_region_y))
            context.area.header_text_set(f"Azimuth: {self.azimuth:.1f}°   Elevation: {self.elevation:.1f}°")
        elif event.type == "LEFTMOUSE" and event.value == "RELEASE":
            return {"FINISHED"}
        elif event.type in ("ESC", "RIGHTMOUSE"):
            self._drag.revert_changes()
            return {"CANCELLED"}
        return {"RUNNING_MODAL"}


CLASSES = (AimSunOperator,)
