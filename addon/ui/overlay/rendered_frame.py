"""The draw handlers that show the dataset's first frame in a camera view with Rendered shading.

The frame is drawn over the output of the scene's render engine, and bypasses its view transform. No render setting,
light or World has to change, and the pixels are those of the dataset.
"""

from functools import cache, lru_cache
from typing import Any

import bpy
import gpu
import numpy as np
from bpy.app import handlers
from gpu_extras.batch import batch_for_shader

from ....assets.colour import srgb_to_linear
from ....common.visualization import WHITE
from ...blender.viewport import DOCUMENT_PROPERTY, camera
from ...blender.viewport.managed_datablocks import get_metres_per_unit
from ..actions import rendered_view
from ..actions.rendered_view import ViewportFrame
from ..framing import ScreenTransform, is_camera_view
from . import gpu_draw, world_drawing

_ERROR_COLOUR = (255, 110, 100)
_SELECTION_COLOUR = (255, 160, 40)
_STATUS_OFFSET_PX = np.array([0, 24])
_QUAD_CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], np.float32)
_BOX_EDGE_INDICES = [0, 1, 1, 2, 2, 3, 3, 0, 4, 5, 5, 6, 6, 7, 7, 4, 0, 4, 1, 5, 2, 6, 3, 7]
"""The ends of the edges of `Object.bound_box`."""
_draw_handlers: list[Any] = []


def register() -> None:
    for handler, draw_type in ((_draw_frame, "POST_VIEW"), (_draw_status, "POST_PIXEL")):
        _draw_handlers.append(bpy.types.SpaceView3D.draw_handler_add(handler, (), "WINDOW", draw_type))
    handlers.load_pre.append(_on_load_pre)


def unregister() -> None:
    while _draw_handlers:
        bpy.types.SpaceView3D.draw_handler_remove(_draw_handlers.pop(), "WINDOW")
    handlers.load_pre.remove(_on_load_pre)
    _on_load_pre()


@handlers.persistent
def _on_load_pre(*_: object) -> None:
    rendered_view.reset_view()
    _get_texture.cache_clear()
    _get_shader.cache_clear()


def _is_frame_visible(context: Any) -> bool:
    scene = context.scene
    if context.space_data.shading.type != "RENDERED" or DOCUMENT_PROPERTY not in scene or not is_camera_view(context):
        return False
    result_slot = camera.find_result_slot(scene)
    return scene.sitesynth.show_rendered_frame and not (result_slot and result_slot.show_background_image)


def _draw_frame() -> None:
    context = bpy.context
    if not _is_frame_visible(context):
        return
    rendered_view.schedule_update()  # every change of the scene redraws the viewport
    frame = rendered_view.current_view.frame
    if not frame or frame.scene_name != context.scene.name:
        return
    transform = ScreenTransform.from_context(context)
    size = np.multiply(transform.undistorter.pinhole.size, transform.scale)
    corners = transform.screen_centre + (_QUAD_CORNERS - 0.5) * size
    clip_positions = 2 * corners / (context.region.width, context.region.height) - 1

    shader = _get_shader()
    shader.bind()
    shader.uniform_sampler("image", _get_texture(frame))
    gpu.state.depth_test_set("NONE")
    attributes = {"position": clip_positions.astype(np.float32), "uv": _QUAD_CORNERS}
    batch_for_shader(shader, "TRI_STRIP", attributes).draw(shader)
    if context.space_data.overlay.show_overlays:
        _draw_selection_boxes(context)


def _draw_selection_boxes(context: Any) -> None:
    """Outline the selection, because the frame covers Blender's own outlines."""
    for selected_object in context.selected_objects:
        corners = np.array(selected_object.bound_box)
        if not corners.any():
            continue
        matrix = np.array(selected_object.matrix_world)
        end_points = corners[_BOX_EDGE_INDICES] @ matrix[:3, :3].T + matrix[:3, 3]
        world_drawing.draw_segments(
            context, end_points * get_metres_per_unit(context.scene), _SELECTION_COLOUR, width=1.5
        )


def _draw_status() -> None:
    context, view = bpy.context, rendered_view.current_view
    if not (_is_frame_visible(context) and (view.is_outdated or view.error_message)):
        return
    transform = ScreenTransform.from_context(context)
    bottom_left = transform.screen_centre - np.multiply(transform.undistorter.pinhole.size, transform.scale / 2)
    position = np.maximum(bottom_left, 0) + _STATUS_OFFSET_PX
    if view.is_outdated:
        gpu_draw.draw_text(position, "Rendering the first frame of the dataset...", WHITE)
    else:
        gpu_draw.draw_text(position, f"Cannot show the dataset. {view.error_message}", _ERROR_COLOUR)


@lru_cache(1)
def _get_texture(frame: ViewportFrame) -> Any:
    """Upload `frame` in linear RGB, which the viewport's sRGB framebuffer encodes again."""
    height, width = frame.image.shape[:2]
    pixels = np.ones((height, width, 4), np.float32)
    pixels[..., :3] = srgb_to_linear(frame.image[::-1])
    buffer = gpu.types.Buffer("FLOAT", pixels.size, pixels.ravel())
    return gpu.types.GPUTexture((width, height), format="RGBA16F", data=buffer)


@cache
def _get_shader() -> Any:
    """Build a shader that copies a texture. The colour conversion of the built-in one depends on the version."""
    interface = gpu.types.GPUStageInterfaceInfo("sitesynth_frame_interface")
    interface.smooth("VEC2", "texture_uv")
    info = gpu.types.GPUShaderCreateInfo()
    info.vertex_in(0, "VEC2", "position")
    info.vertex_in(1, "VEC2", "uv")
    info.vertex_out(interface)
    info.sampler(0, "FLOAT_2D", "image")
    info.fragment_out(0, "VEC4", "output_colour")
    info.vertex_source("void main() { texture_uv = uv; gl_Position = vec4(position, 0.0, 1.0); }")
    info.fragment_source("void main() { output_colour = texture(image, texture_uv); }")
    return gpu.shader.create_from_info(info)
