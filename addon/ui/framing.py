"""Control of the 3D viewport's view, and the mapping between the photo and the screen."""

from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np
from mathutils import Euler, Matrix

from ...common.arrays import Array, Points2D
from ...common.images import ImageSize
from ..blender.viewport import camera as viewport_camera
from ..blender.viewport import state
from ..blender.viewport.managed_datablocks import get_metres_per_unit
from ..core.editor.backdrop import Undistorter
from ..core.editor.partial_scene import PartialScene
from ..core.editor.strokes import build_reference_stroke
from ..core.geometry.camera import Camera

_PHOTO_FILL_FRACTION = 0.96
_UNLIT_SHADING = ("TEXTURE", "FLAT")
"""The `color_type` and `light` of solid shading that show textures unchanged."""
_CLIP_END_PER_DISTANCE = 20
_DISTANCE_PER_CLIP_START = 200

_ORBIT_YAW_OFFSET_DEGREES = 25
_ORBIT_TILT_OFFSET_DEGREES = 12
_MAX_ORBIT_TILT_DEGREES = 85
_ORBIT_DISTANCE_FACTOR = 1.3
_MIN_RAY_DESCENT = 0.05
"""Limits the depth of the orbit target when its ray is nearly horizontal."""

_OVERHEAD_TILT_DEGREES = 25
_OVERHEAD_YAW_OFFSET_DEGREES = 12
_OVERHEAD_TARGET_DISTANCE_M = 16.0
_OVERHEAD_DISTANCE_FACTOR = 1.6


@dataclass(frozen=True)
class ScreenTransform:
    """The mapping between photo pixels (y down) and the pixels of a region in camera view (y up).

    Attributes:
        screen_centre: The region position of the centre of the undistorted photo.
        scale: Region pixels per pixel of the undistorted photo.
    """

    undistorter: Undistorter
    screen_centre: Array
    scale: float

    @classmethod
    def from_context(cls, context: Any) -> "ScreenTransform":
        """Build the mapping from the view's zoom and offset, because its matrices are updated only on redraw."""
        undistorter = Undistorter.from_partial_scene(state.get_partial_scene(context.scene))
        view = context.region_data
        region_size = np.array([context.region.width, context.region.height])
        zoom = _convert_to_zoom_factor(view.view_camera_zoom)
        screen_centre = region_size * (0.5 - 2 * zoom * np.array(view.view_camera_offset))
        frame_width = viewport_camera.compute_frame_width(context.scene, undistorter.pinhole.size)
        return cls(undistorter, screen_centre, zoom * region_size[0] / frame_width)

    def photo_to_screen(self, pixels: Points2D) -> Points2D:
        offsets = self.undistorter.undistort_pixels(pixels) - self._photo_centre
        return offsets * (self.scale, -self.scale) + self.screen_centre

    def screen_to_photo(self, positions: Points2D) -> Points2D:
        offsets = (positions - self.screen_centre) / (self.scale, -self.scale)
        return self.undistorter.distort_pixels(offsets + self._photo_centre)

    @property
    def _photo_centre(self) -> Array:
        return np.subtract(self.undistorter.pinhole.size, 1) / 2


def is_camera_view(context: Any) -> bool:
    """Return whether the viewport of `context` looks through the sitesynth camera."""
    space = context.space_data
    camera_object = viewport_camera.find_camera(context.scene)
    active_camera = space.camera if space.use_local_camera else context.scene.camera
    return bool(camera_object and active_camera == camera_object and space.region_3d.view_perspective == "CAMERA")


def enter_camera_view(context: Any, reframe: bool = True) -> None:
    """Call `fit_camera_view` for the photo of the current scene's document."""
    scene = context.scene
    if _find_viewport(context) and viewport_camera.find_camera(scene):
        undistorter = Undistorter.from_partial_scene(state.get_partial_scene(scene))
        fit_camera_view(context, scene, undistorter.pinhole.size, reframe)


def fit_camera_view(context: Any, scene: Any, photo_size: ImageSize, reframe: bool = True) -> None:
    """Look through the sitesynth camera, with the photo fitted between the toolbar and the sidebar.

    It becomes the viewport's local camera, so the scene's active camera does not change.

    Args:
        reframe: If false, a viewport that already looks through the camera keeps its zoom and offset.
    """
    area, camera_object = _find_viewport(context), viewport_camera.find_camera(scene)
    if not (area and camera_object):
        return
    space = area.spaces.active
    view = space.region_3d
    if not reframe and space.camera == camera_object and view.view_perspective == "CAMERA":
        return
    space.use_local_camera = True
    space.camera = camera_object
    space.lock_camera = False
    if (space.shading.color_type, space.shading.light) == _UNLIT_SHADING:
        space.shading.light = "STUDIO"
    space.overlay.show_overlays = True
    _hide_floor_and_axes(space)

    regions = {region.type: region for region in area.regions}
    width, height = regions["WINDOW"].width, regions["WINDOW"].height
    left_margin = right_margin = top_margin = 0
    if context.preferences.system.use_region_overlap:
        left_margin, right_margin = regions["TOOLS"].width, regions["UI"].width
        top_margin = regions["HEADER"].height + regions["TOOL_HEADER"].height
    free_width, free_height = width - left_margin - right_margin, height - top_margin
    if free_width <= 0 or free_height <= 0:
        return
    scale = _PHOTO_FILL_FRACTION * min(free_width / photo_size[0], free_height / photo_size[1])
    zoom = scale * viewport_camera.compute_frame_width(scene, photo_size) / width
    view.view_perspective = "CAMERA"
    view.view_camera_zoom = _convert_to_camera_zoom(zoom)
    view.view_camera_offset = (right_margin - left_margin) / (4 * zoom * width), top_margin / (4 * zoom * height)


def set_orbit_view(context: Any, partial_scene: PartialScene) -> None:
    """Orbit a little away from the camera around the reference figures, and show textures unlit."""
    if not (area := _find_viewport(context)):
        return
    camera = partial_scene.camera
    metres_per_unit = get_metres_per_unit(context.scene)
    ray = camera.compute_rays(build_reference_stroke(partial_scene.document, camera).pixels)[0]
    depth = camera.position[2] / max(-ray[2], _MIN_RAY_DESCENT)
    camera_tilt = np.degrees(np.arcsin(-camera.rotation[2, 2]))
    tilt = min(camera_tilt + _ORBIT_TILT_OFFSET_DEGREES, _MAX_ORBIT_TILT_DEGREES)

    space = area.spaces.active
    _set_perspective_view(
        space,
        rotation=_build_view_rotation(tilt, camera.heading + _ORBIT_YAW_OFFSET_DEGREES),
        target=(camera.position + ray * depth) / metres_per_unit,
        distance=_ORBIT_DISTANCE_FACTOR * depth / metres_per_unit,
    )
    space.clip_end = max(space.clip_end, _CLIP_END_PER_DISTANCE * depth / metres_per_unit)
    space.shading.color_type, space.shading.light = _UNLIT_SHADING


def set_overhead_view(context: Any, camera: Camera, metres_per_unit: float) -> None:
    """View the ground ahead of a level `camera` from above and behind it."""
    if area := _find_viewport(context):
        target = (camera.position + _OVERHEAD_TARGET_DISTANCE_M * camera.rotation[2]) * (1, 1, 0)
        _set_perspective_view(
            area.spaces.active,
            rotation=_build_view_rotation(_OVERHEAD_TILT_DEGREES, camera.heading + _OVERHEAD_YAW_OFFSET_DEGREES),
            target=target / metres_per_unit,
            distance=_OVERHEAD_DISTANCE_FACTOR * _OVERHEAD_TARGET_DISTANCE_M / metres_per_unit,
        )


def set_view_from_camera(space: Any, camera: Camera) -> None:
    """Give `space` the pose of a downward-looking `camera`, and show textures. The scene's unit must be 1 m."""
    ground_distance = camera.position[2] / -camera.rotation[2, 2]
    _set_perspective_view(
        space,
        rotation=Matrix((camera.rotation.T * (1, -1, -1)).tolist()).to_quaternion(),  # OpenCV axes to Blender's
        target=camera.position + ground_distance * camera.rotation[2],
        distance=ground_distance,
    )
    space.clip_start = ground_distance / _DISTANCE_PER_CLIP_START
    space.clip_end = max(space.clip_end, _CLIP_END_PER_DISTANCE * ground_distance)
    space.shading.color_type = "TEXTURE"
    space.show_region_ui = True
    _hide_floor_and_axes(space)


def _convert_to_zoom_factor(camera_zoom: float) -> float:
    """Convert Blender's `view_camera_zoom` to the width of the camera frame relative to the region."""
    return (np.sqrt(2) + camera_zoom / 50) ** 2 / 4


def _convert_to_camera_zoom(zoom_factor: float) -> float:
    """Invert `_convert_to_zoom_factor`."""
    return 50 * (2 * np.sqrt(zoom_factor) - np.sqrt(2))


def _build_view_rotation(tilt_degrees: float, heading_degrees: float) -> Any:
    """Return the quaternion of a view with a downward tilt and a heading from +X."""
    return Euler(np.radians([90 - tilt_degrees, 0, heading_degrees - 90])).to_quaternion()


def _set_perspective_view(space: Any, rotation: Any, target: Array, distance: float) -> None:
    view = space.region_3d
    view.view_perspective = "PERSP"
    view.view_rotation = rotation
    view.view_location = target
    view.view_distance = distance


def _hide_floor_and_axes(space: Any) -> None:
    space.overlay.show_floor = space.overlay.show_axis_x = space.overlay.show_axis_y = False


def _find_viewport(context: Any) -> Any:
    """Return the current area if it is a 3D viewport, or else the first one on the screen, or None."""
    if bpy.app.background:
        return None
    areas = [context.area, *(context.screen.areas if context.screen else ())]
    return next((area for area in areas if area and area.type == "VIEW_3D"), None)
