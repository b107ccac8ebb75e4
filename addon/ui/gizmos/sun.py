"""The sun gizmo: a pole whose shadow is dragged to match the shadows in the photo."""

from contextlib import suppress
from typing import Any, ClassVar

import bpy
import numpy as np
from mathutils import Matrix

from ....common.arrays import Points3D
from ....common.errors import SitesynthError
from ....common.visualization import WHITE
from ...blender.viewport import DOCUMENT_PROPERTY
from ...blender.viewport.managed_datablocks import get_metres_per_unit
from ..actions import sun
from ..actions.drawing_session import DrawingSession
from ..overlay import gpu_draw

_SUN_COLOUR = (255, 215, 60)
_SHADOW_COLOUR = (10, 10, 30)
_HANDLE_SCALE = 0.14
"""Relative to the gizmo size of the preferences."""
_LINE_WIDTH_PX = 3
_RAY_LENGTH_FACTOR = 1.5
"""The length of the sun's ray, relative to its part between the pole and the ground."""


class SunPoleGizmo(bpy.types.Gizmo):
    """Draws the pole, its shadow and the ray of the sun. It cannot be selected."""

    bl_idname = "SITESYNTH_GT_sun_pole"

    def draw(self, context: Any) -> None:
        if (points := _find_visible_points(context.scene)) is None:
            return
        base, top, shadow_tip = points
        ray_start = shadow_tip + _RAY_LENGTH_FACTOR * (top - shadow_tip)
        gpu_draw.draw_segments(np.array([base, shadow_tip]), _SHADOW_COLOUR, _LINE_WIDTH_PX + 1)
        gpu_draw.draw_segments(np.array([base, top]), WHITE, _LINE_WIDTH_PX)
        gpu_draw.draw_segments(np.array([ray_start, shadow_tip]), _SUN_COLOUR, _LINE_WIDTH_PX / 2)


class SunGizmos(bpy.types.GizmoGroup):
    bl_idname = "SITESYNTH_GGT_sun"
    bl_label = "sitesynth Sun"
    bl_space_type = "VIEW_3D"
    bl_region_type = "WINDOW"
    bl_options: ClassVar[set[str]] = {"3D", "PERSISTENT", "SHOW_MODAL_ALL"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        return _find_visible_points(context.scene) is not None

    def setup(self, context: Any) -> None:
        self.gizmos.new(SunPoleGizmo.bl_idname).hide_select = True
        self._handle = self.gizmos.new("GIZMO_GT_move_3d")
        self._handle.target_set_operator("sitesynth.aim_sun")
        self._handle.draw_options = {"FILL", "ALIGN_VIEW"}
        self._handle.scale_basis = _HANDLE_SCALE
        self._handle.color = np.divide(_SUN_COLOUR, 255)
        self._handle.color_highlight = np.divide(WHITE, 255)

    def draw_prepare(self, context: Any) -> None:
        if (points := _find_visible_points(context.scene)) is not None:
            self._handle.matrix_basis = Matrix.Translation(points[2])


def _find_visible_points(scene: Any) -> Points3D | None:
    """Return the pole's base and top and the tip of its shadow in scene units, or None if the gizmo is hidden."""
    if DOCUMENT_PROPERTY in scene and scene.sitesynth.show_sun_gizmo and DrawingSession.current is None:
        with suppress(SitesynthError):  # the Camera panel reports an incomplete calibration
            if angles := sun.get_sun_angles(scene):
                pole = sun.build_sun_pole(scene)
                return np.array([pole.base, pole.top, pole.compute_shadow_tip(*angles)]) / get_metres_per_unit(scene)
    return None


register, unregister = bpy.utils.register_classes_factory((SunPoleGizmo, SunGizmos))
