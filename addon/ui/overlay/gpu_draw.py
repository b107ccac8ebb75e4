"""Drawing primitives on Blender's gpu and blf modules. Widths and radii are in pixels at a UI scale of 1."""

import blf
import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ....common.arrays import Array, Points2D, Points3D
from ....common.visualization import RgbColour

_BLACK = (0, 0, 0)
_OUTLINE_WIDTH_PX = 2
_OUTLINE_OPACITY = 0.5
_MARKER_LINE_WIDTH_PX = 1.5
_CIRCLE_SEGMENT_COUNT = 12
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, _CIRCLE_SEGMENT_COUNT + 1).repeat(2)[1:-1]
_UNIT_CIRCLE_SEGMENTS = np.stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)], axis=1)
_FONT_ID = 0
_FONT_SIZE_PT = 12
_TEXT_OFFSET_PX = 7
_TEXT_OUTLINE_LEVEL = 6
"""The `blf.shadow` level that draws an outline instead of a blur."""


def draw_segments(end_points: Array, colour: RgbColour, width: float, opacity: float = 1) -> None:
    """Draw a line between each pair of points, skipping pairs that contain NaN.

    Args:
        end_points: (2N, 2) in screen space, or (2N, 3) in world space, where lines are depth-tested.
    """
    dimension_count = end_points.shape[1]
    segments = np.pad(end_points, ((0, 0), (0, 3 - dimension_count))).reshape(-1, 2, 3)
    segments = segments[np.isfinite(segments).all(axis=(1, 2))]
    if not len(segments):
        return
    shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
    shader.bind()
    shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
    shader.uniform_float("lineWidth", width * _get_ui_scale())
    shader.uniform_float("color", (*np.divide(colour, 255), opacity))
    gpu.state.blend_set("ALPHA")
    gpu.state.depth_test_set("LESS_EQUAL" if dimension_count == 3 else "NONE")
    batch_for_shader(shader, "LINES", {"pos": _convert_to_float32(segments.reshape(-1, 3))}).draw(shader)
    gpu.state.depth_test_set("NONE")
    gpu.state.blend_set("NONE")


def draw_polyline(positions: Points2D, colour: RgbColour, width: float) -> None:
    _draw_outlined_segments(positions.repeat(2, axis=0)[1:-1], colour, width)


def draw_markers(positions: Points2D, colour: RgbColour, radius: float = 5) -> None:
    """Draw an unfilled circle around each position, so that the marked pixel stays visible."""
    end_points = positions[:, None] + _UNIT_CIRCLE_SEGMENTS * radius * _get_ui_scale()
    _draw_outlined_segments(end_points.reshape(-1, 2), colour, _MARKER_LINE_WIDTH_PX)


def draw_text(position: Array, text: str, colour: RgbColour) -> None:
    """Draw `text` above and to the right of a screen position."""
    x, y = position + _TEXT_OFFSET_PX * _get_ui_scale()
    blf.size(_FONT_ID, _FONT_SIZE_PT * _get_ui_scale())
    blf.enable(_FONT_ID, blf.SHADOW)
    blf.shadow(_FONT_ID, _TEXT_OUTLINE_LEVEL, *_BLACK, 1)
    blf.color(_FONT_ID, *np.divide(colour, 255), 1)
    blf.position(_FONT_ID, x, y, 0)
    blf.draw(_FONT_ID, text)
    blf.disable(_FONT_ID, blf.SHADOW)


def draw_mesh(vertices: Points3D, triangles: Array, colours: Array) -> None:
    """Draw a depth-tested mesh with (M, 3) vertex indices and (N, 4) RGBA vertex colours."""
    shader = gpu.shader.from_builtin("SMOOTH_COLOR")
    gpu.state.depth_test_set("LESS_EQUAL")
    gpu.state.depth_mask_set(True)
    attributes = {"pos": _convert_to_float32(vertices), "color": _convert_to_float32(colours)}
    batch_for_shader(shader, "TRIS", attributes, indices=np.ascontiguousarray(triangles, np.int32)).draw(shader)
    gpu.state.depth_mask_set(False)
    gpu.state.depth_test_set("NONE")


def _draw_outlined_segments(end_points: Points2D, colour: RgbColour, width: float) -> None:
    """Draw segments with a dark outline, which keeps them visible on any photo."""
    draw_segments(end_points, _BLACK, width + _OUTLINE_WIDTH_PX, _OUTLINE_OPACITY)
    draw_segments(end_points, colour, width)


def _convert_to_float32(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float32)


def _get_ui_scale() -> float:
    return bpy.context.preferences.system.ui_scale
