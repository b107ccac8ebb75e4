"""Draw handlers for the ground grid, reference figures, layout, ground map and editable points."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import bpy
import numpy as np

from ....assets.catalogue import build_builtin_library
from ....common.arrays import Points2D, Points3D
from ....common.errors import SitesynthError
from ....common.visualization import WHITE, RgbColour
from ...blender.viewport import DOCUMENT_PROPERTY, camera, state
from ...core.editor import guides
from ...core.editor.document import Document, format_key_path, get_value
from ...core.editor.drawing_tools import REFERENCE_KEY_PATH, DrawingTool
from ...core.editor.entry_flags import HIDE_RENDER_KEY, has_flag
from ...core.editor.partial_scene import PartialScene
from ...core.editor.strokes import Stroke, list_strokes
from ...core.geometry.fisheye_ground import trace_ground_edges
from ...core.site.frame_spec import Instance
from ..actions.drawing_session import DrawingSession
from ..framing import ScreenTransform, is_camera_view
from . import gpu_draw, world_drawing
from .world_drawing import ShadedMesh

_OUTLIER_COLOUR = (255, 60, 50)
_EXCLUDED_COLOUR = (90, 90, 90)
_LINE_OFFSET_M = np.array([0, 0, 0.02])
"""Prevents z-fighting with the textured ground."""
_GRID_LABEL_OFFSET_PX = np.array([0, 4])
_HOVER_MARKER_RADIUS_PX = 8
_WORLD_OUTLINE_STEPS = ("layout", "ground map")
"""The steps whose shapes the world overlay shows."""
_draw_handlers: list[Any] = []


class _Label(NamedTuple):
    text: str
    colour: RgbColour


def register() -> None:
    for handler, draw_type in ((_draw_world_overlay, "POST_VIEW"), (_draw_screen_overlay, "POST_PIXEL")):
        _draw_handlers.append(bpy.types.SpaceView3D.draw_handler_add(handler, (), "WINDOW", draw_type))


def unregister() -> None:
    while _draw_handlers:
        bpy.types.SpaceView3D.draw_handler_remove(_draw_handlers.pop(), "WINDOW")


def _get_visible_partial_scene(context: Any) -> PartialScene | None:
    """Return the partial scene, or None if there is none, overlays are off, or a rendered result covers the view."""
    result_slot = camera.find_result_slot(context.scene)
    is_covered = result_slot and result_slot.show_background_image and is_camera_view(context)
    if DOCUMENT_PROPERTY in context.scene and context.space_data.overlay.show_overlays and not is_covered:
        with suppress(SitesynthError):
            return state.get_partial_scene(context.scene)
    return None


def _draw_world_overlay() -> None:
    partial_scene = _get_visible_partial_scene(bpy.context)
    if not (partial_scene and partial_scene.solved_camera):
        return
    settings = bpy.context.scene.sitesynth
    if settings.show_grid:
        segments = _get_grid(partial_scene).segments
        world_drawing.draw_segments(bpy.context, segments + _LINE_OFFSET_M, WHITE, width=1, opacity=0.45)
    if settings.show_drawn:
        for colour, segments in _get_outline_segments(partial_scene.visible_scene):
            world_drawing.draw_segments(bpy.context, segments + _LINE_OFFSET_M, colour, width=1.5, opacity=0.9)
    if _should_show_references(settings):
        for mesh in _get_reference_meshes(partial_scene):
            world_drawing.draw_mesh(bpy.context, mesh)


def _should_show_references(settings: Any) -> bool:
    return settings.show_grid and settings.step == "camera"


@lru_cache(1)
def _get_grid(partial_scene: PartialScene) -> guides.GroundGrid:
    return guides.build_grid(partial_scene)


@lru_cache(1)
def _get_outline_segments(partial_scene: PartialScene) -> list[tuple[RgbColour, Points3D]]:
    return list(guides.iter_outline_segments(partial_scene))


@lru_cache(1)
def _get_reference_meshes(partial_scene: PartialScene) -> list[ShadedMesh]:
    return [_build_shaded_mesh(instance) for instance in guides.iter_reference_instances(partial_scene)]


def _build_shaded_mesh(instance: Instance) -> ShadedMesh:
    """Return the world-space mesh of a built-in model, with diffuse shading in its vertex colours."""
    model = build_builtin_library()[instance.model_key]
    material_colours = np.array(
        [guides.compute_flat_colour(material, instance.material) for material in model.materials]
    )
    vertices, normals = instance.to_world(model.vertices), model.normals @ instance.matrix.T
    return world_drawing.build_shaded_mesh(vertices, normals, model.triangles, material_colours[model.material_indices])


def _draw_screen_overlay() -> None:
    context = bpy.context
    partial_scene = _get_visible_partial_scene(context)
    if not (partial_scene and is_camera_view(context) and get_value(partial_scene.document, ("camera", "size"))):
        return
    settings = context.scene.sitesynth
    transform = ScreenTransform.from_context(context)
    if settings.show_grid and partial_scene.solved_camera:
        bottom_left = transform.photo_to_screen(partial_scene.camera.image_corners[[3]])[0]
        gpu_draw.draw_text(bottom_left + _GRID_LABEL_OFFSET_PX, f"Grid: {_get_grid(partial_scene).spacing_m} m", WHITE)
    if not settings.show_drawn:
        return

    session = DrawingSession.current
    strokes = session.list_visible_strokes(context) if session else list_strokes(partial_scene, settings.step)
    residual_labels = _iter_residual_labels(partial_scene)
    has_world_outlines = settings.step in _WORLD_OUTLINE_STEPS and not partial_scene.get_step_error(settings.step)
    for stroke in strokes:
        is_selected = format_key_path(stroke.key_path) == settings.chosen
        is_excluded = has_flag(partial_scene.stored_document, stroke.key_path, HIDE_RENDER_KEY)
        if stroke.key_path == REFERENCE_KEY_PATH:
            is_visible = session is not None and _should_show_references(settings)
        else:
            is_visible = session is not None or is_selected or is_excluded or not has_world_outlines
        if is_visible:
            _draw_stroke(stroke, transform, is_selected, _EXCLUDED_COLOUR if is_excluded else stroke.tool.colour)
            _draw_calibration_labels(stroke, transform, partial_scene.document, residual_labels)
    if session:
        _draw_session(context, session, transform)


def _draw_stroke(stroke: Stroke, transform: ScreenTransform, is_selected: bool, colour: RgbColour) -> None:
    gpu_draw.draw_polyline(
        _convert_outline(stroke.polyline, stroke.tool, transform), colour, width=2.5 if is_selected else 1.5
    )
    gpu_draw.draw_markers(transform.photo_to_screen(stroke.pixels), WHITE if is_selected else colour)


def _convert_outline(pixels: Points2D, tool: DrawingTool, transform: ScreenTransform) -> Points2D:
    """Convert a polyline to screen positions. On a fisheye photo, an edge that is straight on the ground is a curve."""
    camera = transform.undistorter.camera
    if camera.fisheye and tool.step != "background" and "occluders" not in tool.key_path:
        pixels = trace_ground_edges(camera, pixels)
    return transform.photo_to_screen(pixels)


def _iter_residual_labels(partial_scene: PartialScene) -> Iterator[_Label]:
    """Yield a label for each calibration point or line: its number, and its reprojection error once solved."""
    errors_px: tuple[float, ...] = ()
    with suppress(SitesynthError):
        errors_px = partial_scene.calibration.errors
    for index, error_px in enumerate(errors_px):
        text = f"{index + 1}: {error_px:.1f} px"
        if index in partial_scene.calibration.outlier_indices:
            yield _Label(f"{text}, outlier", _OUTLIER_COLOUR)
        else:
            yield _Label(text, WHITE)
    for index in count(len(errors_px)):
        yield _Label(str(index + 1), WHITE)


def _draw_calibration_labels(
    stroke: Stroke, transform: ScreenTransform, document: Document, residual_labels: Iterator[_Label]
) -> None:
    """Draw the known lengths of a calibration stroke, and one of `residual_labels` for each point or line."""
    if stroke.key_path[0] != "camera":
        return
    positions = transform.photo_to_screen(stroke.pixels)
    entry = get_value(document, stroke.key_path)
    match stroke.key_path[1]:
        case "length":
            gpu_draw.draw_text(positions.mean(axis=0), _format_length(entry.get("metres")), stroke.tool.colour)
        case "rectangle":
            for index, side_m in enumerate(entry.get("sides", (None, None))):
                gpu_draw.draw_text(
                    positions[index : index + 2].mean(axis=0), _format_length(side_m), stroke.tool.colour
                )
            for position in positions:
                gpu_draw.draw_text(position, *next(residual_labels))
        case _:
            gpu_draw.draw_text(positions.mean(axis=0), *next(residual_labels))


def _format_length(length_m: float | None) -> str:
    """Format a known length, or a question mark if it has not been entered."""
    return f"{length_m:g} m" if length_m else "? m"


def _draw_session(context: Any, session: DrawingSession, transform: ScreenTransform) -> None:
    """Draw the pending shape with a rubber band to the mouse, and highlight the hovered point."""
    if session.tool and session.pending_points:
        positions = transform.photo_to_screen(np.array(session.pending_points))
        outline = list(np.array(session.pending_points))
        if session.mouse_position is not None:
            outline.append(transform.screen_to_photo(session.mouse_position))
        if session.tool.is_closed:
            outline.append(outline[0])
        gpu_draw.draw_polyline(
            _convert_outline(np.array(outline), session.tool, transform), session.tool.colour, width=2
        )
        gpu_draw.draw_markers(positions, WHITE)
    if point := session.find_hovered_point(context):
        pixels = session.get_pixels(point.stroke)[[point.point_index]]
        gpu_draw.draw_markers(transform.photo_to_screen(pixels), WHITE, _HOVER_MARKER_RADIUS_PX)
