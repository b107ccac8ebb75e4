"""Modal operators that forward mouse and keyboard events to a `DrawingSession`."""

from typing import TYPE_CHECKING, Any

import bpy

from ....common.errors import SitesynthError
from .. import actions, startup
from .base import BaseOperator, OperatorStatus, create_hidden_string_property

if TYPE_CHECKING:
    from ..actions.drawing_session import DrawingSession

_KEYMAP_HINT = "Drag: Move Point    X: Delete Point    Wheel: Zoom    MMB: Pan    Enter: Confirm    Esc: Cancel"
_CONFIRM_EVENTS = ("RET", "NUMPAD_ENTER", "SPACE", "RIGHTMOUSE")
_DELETE_EVENTS = ("X", "DEL", "BACK_SPACE")
_ZOOM_EVENTS = ("WHEELUPMOUSE", "WHEELDOWNMOUSE", "TRACKPADZOOM")
_PASS_THROUGH_EVENTS = ("MOUSEMOVE", "TIMER_REPORT")
_OVERLAPPING_REGION_TYPES = {"UI", "HEADER", "TOOL_HEADER", "TOOLS"}


class _ModalDrawingOperator(BaseOperator):
    """An operator that runs modally in the 3D viewport, unless `points` is set."""

    points: create_hidden_string_property("Use these pixel coordinates instead of clicks, such as [[10, 20], [30, 40]]")

    def create_session(self, scene: Any) -> "DrawingSession":
        raise NotImplementedError

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        if self.points:
            return self.execute(context)
        return self.run_with_error_report(lambda: self._start_modal(context))

    def modal(self, context: Any, event: Any) -> OperatorStatus:
        area = context.area
        if area and area.type == "VIEW_3D" and self._session.is_current:
            with context.temp_override(region=next(region for region in area.regions if region.type == "WINDOW")):
                status = self.run_with_error_report(lambda: self._handle_event(context, event))
            area.tag_redraw()
        else:
            status = {"FINISHED"}
        if status & {"FINISHED", "CANCELLED"}:
            self.cancel(context)
        return status

    def cancel(self, context: Any) -> None:
        if not self._session.is_current:
            return
        self._session.close()
        if context.window:  # None while Blender quits
            context.workspace.status_text_set(None)
            context.window.cursor_modal_restore()
        startup.redraw_viewports()

    def _start_modal(self, context: Any) -> OperatorStatus:
        if not context.area or context.area.type != "VIEW_3D":
            raise SitesynthError("drawing needs a 3D viewport, or the points argument")
        self._session = self.create_session(context.scene)
        actions.editing.view_photo(context, reframe=False)
        context.workspace.status_text_set(f"{self._session.hint}.    {_KEYMAP_HINT}")
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def _handle_event(self, context: Any, event: Any) -> OperatorStatus:
        is_in_viewport = _is_mouse_in_viewport(context, event)
        context.window.cursor_modal_set("CROSSHAIR" if is_in_viewport else "DEFAULT")
        try:
            if final_status := self._forward_event(context, event, is_in_viewport):
                return final_status
        except SitesynthError as error:  # recoverable, such as confirming with too few points
            self.report({"WARNING"}, str(error))
        if event.type == "MIDDLEMOUSE" and event.value == "PRESS" and is_in_viewport:
            bpy.ops.view3d.move("INVOKE_DEFAULT")  # pan, because orbiting would leave the camera view
        is_zoom = event.type in _ZOOM_EVENTS and not (event.ctrl or event.shift)
        return {"PASS_THROUGH"} if is_zoom or event.type in _PASS_THROUGH_EVENTS else {"RUNNING_MODAL"}

    def _forward_event(self, context: Any, event: Any, is_in_viewport: bool) -> OperatorStatus | None:
        """Pass `event` to the session, and return the final status if it ends the operator."""
        session = self._session
        session.handle_mouse_move(context, event.mouse_x - context.region.x, event.mouse_y - context.region.y)
        if event.value != "PRESS":
            if event.type == "LEFTMOUSE":
                session.handle_release(context)
        elif event.type == "ESC":
            session.cancel_drag(context.scene)
            return {"FINISHED" if session.has_changed(context.scene) else "CANCELLED"}
        elif event.type in _CONFIRM_EVENTS:
            session.commit_stroke(context)
            return {"FINISHED"}
        elif event.type == "LEFTMOUSE" and not is_in_viewport:
            session.commit_if_valid(context)
            return {"FINISHED", "PASS_THROUGH"}  # the sidebar receives the click
        elif event.type == "LEFTMOUSE":
            session.handle_press(context)
        elif event.type in _DELETE_EVENTS or (event.type == "Z" and event.ctrl):
            session.delete_point(context)
        return None


class DrawOperator(_ModalDrawingOperator):
    """Draw a shape on the photo"""

    bl_idname = "sitesynth.draw"
    bl_label = "Draw"
    tool: create_hidden_string_property("Select the drawing tool, such as rectangle, wall, cars or lane")

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        return actions.drawing.get_tool_hint(properties.tool) if startup.is_loaded() else ""

    def create_session(self, scene: Any) -> "DrawingSession":
        tool = actions.drawing.get_tool(self.tool)
        return actions.drawing_session.DrawingSession(scene, tool.step, tool)

    def run_action(self, context: Any) -> None:
        actions.drawing.draw_from_text(context.scene, self.tool, self.points)


class EditPointsOperator(_ModalDrawingOperator):
    """Edit the points of this step: drag to move, click an edge to insert, press X to delete"""

    bl_idname = "sitesynth.edit_points"
    bl_label = "Edit Points"
    step: create_hidden_string_property("Edit the points of this step", "ground map")
    address: create_hidden_string_property("Apply the points to the entry with this key path, such as regions.0")

    def create_session(self, scene: Any) -> "DrawingSession":
        return actions.drawing_session.DrawingSession(scene, self.step, None)

    def run_action(self, context: Any) -> None:
        actions.drawing.move_entry_points(context.scene, self.address, self.points)


def _is_mouse_in_viewport(context: Any, event: Any) -> bool:
    """Return whether the mouse is over the main region, and not over a sidebar or header that overlaps it."""
    hovered_types = {
        region.type
        for region in context.area.regions
        if 0 <= event.mouse_x - region.x < region.width and 0 <= event.mouse_y - region.y < region.height
    }
    return "WINDOW" in hovered_types and not hovered_types & _OVERLAPPING_REGION_TYPES


CLASSES = (DrawOperator, EditPointsOperator)
