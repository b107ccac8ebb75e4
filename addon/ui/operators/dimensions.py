"""The modal operator behind the gizmo of walls, boxes and lanes."""

from typing import Any, ClassVar

from .. import actions
from .base import BaseOperator, OperatorStatus


class DragDimensionOperator(BaseOperator):
    """Drag to change the height of the wall or box, or the width of the lane. Hold Ctrl to snap to 0.5 m"""

    bl_idname = "sitesynth.drag_dimension"
    bl_label = "Resize"
    bl_options: ClassVar[set[str]] = {"UNDO", "BLOCKING", "INTERNAL"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        return context.region_data is not None

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        return self.run_with_error_report(lambda: self._start_drag(context, event))

    def modal(self, context: Any, event: Any) -> OperatorStatus:
        status = self.run_with_error_report(lambda: self._handle_event(context, event))
        if "RUNNING_MODAL" not in status:
            context.area.header_text_set(None)
        return status

    def _start_drag(self, context: Any, event: Any) -> OperatorStatus:
        self._drag = actions.dimension_drag.DimensionDrag(context, (event.mouse_region_x, event.mouse_region_y))
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def _handle_event(self, context: Any, event: Any) -> OperatorStatus:
        if event.type in ("ESC", "RIGHTMOUSE"):
            self._drag.restore_length(context.scene)
            return {"CANCELLED"}
        is_release = event.type == "LEFTMOUSE" and event.value == "RELEASE"
        if is_release or event.type == "MOUSEMOVE":
            mouse_position = event.mouse_region_x, event.mouse_region_y
            context.area.header_text_set(self._drag.update_length(context, mouse_position, snap=event.ctrl))
        return {"FINISHED" if is_release else "RUNNING_MODAL"}


CLASSES = (DragDimensionOperator,)
