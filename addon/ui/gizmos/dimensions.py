"""The arrow that changes the height of the selected wall or box, or the width of the selected lane."""

from contextlib import suppress
from typing import Any, ClassVar

import bpy
from mathutils import Matrix, Vector

from ....common.errors import SitesynthError
from ...blender.viewport import DOCUMENT_PROPERTY
from ...blender.viewport.managed_datablocks import get_metres_per_unit
from ...core.editor.dimensions import DimensionHandle
from ..actions.dimension_drag import find_selected_handle
from ..actions.drawing_session import DrawingSession

_COLOUR = (1.0, 0.6, 0.1)
_HIGHLIGHT_COLOUR = (1.0, 1.0, 1.0)
_ARROW_LENGTH = 0.5
"""Relative to the gizmo size of the preferences."""
_LINE_WIDTH_PX = 3


class DimensionGizmos(bpy.types.GizmoGroup):
    bl_idname = "SITESYNTH_GGT_dimensions"
    bl_label = "sitesynth Dimensions"
    bl_space_type = "VIEW_3D"
    bl_region_type = "WINDOW"
    bl_options: ClassVar[set[str]] = {"3D", "PERSISTENT"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        return _find_visible_handle(context.scene) is not None

    def setup(self, context: Any) -> None:
        self._arrow = self.gizmos.new("GIZMO_GT_arrow_3d")
        # An operator gives the drag one undo step, which a bound property does not before Blender 4.5.
        self._arrow.target_set_operator("sitesynth.drag_dimension")
        self._arrow.length = _ARROW_LENGTH
        self._arrow.line_width = _LINE_WIDTH_PX
        self._arrow.color = _COLOUR
        self._arrow.color_highlight = _HIGHLIGHT_COLOUR

    def draw_prepare(self, context: Any) -> None:
        if handle := _find_visible_handle(context.scene):
            location = Vector(handle.position / get_metres_per_unit(context.scene))
            self._arrow.matrix_basis = Matrix.LocRotScale(location, Vector(handle.axis).to_track_quat("Z"), None)


def _find_visible_handle(scene: Any) -> DimensionHandle | None:
    if DOCUMENT_PROPERTY in scene and scene.sitesynth.show_drawn and DrawingSession.current is None:
        with suppress(SitesynthError):  # the header panel reports an unreadable document
            return find_selected_handle(scene)
    return None


register, unregister = bpy.utils.register_classes_factory((DimensionGizmos,))
