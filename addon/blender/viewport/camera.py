"""The Blender camera that matches the site's undistorted camera, and its background images."""

from typing import Any

import numpy as np

from ....common.arrays import RgbImage
from ....common.images import ImageSize
from ...core.editor import backdrop
from ...core.editor.document import compute_digest
from ...core.editor.partial_scene import PartialScene
from ...core.geometry.camera import Camera
from ...core.geometry.ground_plane import compute_max_ground_depth
from .managed_datablocks import (
    SOURCE_PROPERTY,
    VIEW_ROLE,
    ManagedDatablocks,
    get_metres_per_unit,
    list_view_objects,
    remove_unused_datablocks,
)

_SENSOR_WIDTH_MM = 36.0
_CLIP_START_M = 0.2
_CLIP_END_FACTOR = 4
"""The far clipping distance relative to the maximum ground depth."""
_FISHEYE_CLIP_END_FACTOR = 1.05
_DISPLAY_SIZE_M = 1
_PHOTO_SLOT_INDEX = 0
_RESULT_SLOT_INDEX = 1


def find_camera(scene: Any) -> Any:
    """Return the add-on's camera object, or None."""
    return next(iter(list_view_objects(scene, "CAMERA")), None)


def compute_frame_width(scene: Any, image_size: ImageSize) -> float:
    """Return the width of the camera frame in image pixels.

    The frame has the aspect ratio of the scene's render resolution, and the image is fitted inside it.
    """
    render = scene.render
    width, height = image_size
    fitted_width = height * render.resolution_x * render.pixel_aspect_x / render.resolution_y / render.pixel_aspect_y
    return max(width, fitted_width)


def update_camera(scene: Any, partial_scene: PartialScene) -> None:
    """Create the camera object if necessary, and match it to the undistorted camera of `partial_scene`."""
    undistorter, camera_object = backdrop.Undistorter.from_partial_scene(partial_scene), _ensure_camera(scene)
    configure_camera(scene, camera_object, undistorter.pinhole)
    if undistorter.camera.fisheye:  # clip what Blender would draw in the wrong position; an overlay draws it instead
        camera_object.data.clip_end = _FISHEYE_CLIP_END_FACTOR * camera_object.data.clip_start


def configure_camera(scene: Any, camera_object: Any, camera: Camera) -> None:
    """Set the pose and intrinsics of `camera_object` to those of the pinhole `camera`."""
    metres_per_unit = get_metres_per_unit(scene)
    frame_width = compute_frame_width(scene, camera.size)
    image_centre = np.subtract(camera.size, 1) / 2
    offset_x, offset_y = np.subtract(camera.principal_point, image_centre) / frame_width

    camera_data = camera_object.data
    camera_data.type = "PERSP"
    camera_data.sensor_fit = "HORIZONTAL"
    camera_data.sensor_width = _SENSOR_WIDTH_MM
    camera_data.lens = camera.focal[0] * _SENSOR_WIDTH_MM / frame_width
    camera_data.shift_x = -offset_x
    camera_data.shift_y = offset_y
    camera_data.clip_start = _CLIP_START_M / metres_per_unit
    camera_data.clip_end = _CLIP_END_FACTOR * compute_max_ground_depth(camera) / metres_per_unit
    camera_data.display_size = _DISPLAY_SIZE_M / metres_per_unit

    world_matrix = np.eye(4)
    world_matrix[:3, :3] = camera.rotation.T * (1, -1, -1)  # a Blender camera looks along -Z, with +Y up
    world_matrix[:3, 3] = camera.position / metres_per_unit
    camera_object.matrix_world = world_matrix.T.tolist()  # the setter takes nested lists in column-major order


def compute_photo_digest(partial_scene: PartialScene) -> str:
    """Return a digest of everything that the undistorted photo depends on."""
    undistorter = backdrop.Undistorter.from_partial_scene(partial_scene)
    return compute_digest([backdrop.get_photo_tables(partial_scene), partial_scene.size, undistorter.cache_key])


def has_photo(scene: Any, digest: str) -> bool:
    image = _ensure_background_slot(scene, _PHOTO_SLOT_INDEX).image
    return bool(image) and image.get(SOURCE_PROPERTY) == digest


def set_photo(scene: Any, undistorted_photo: RgbImage, digest: str) -> None:
    slot = _ensure_background_slot(scene, _PHOTO_SLOT_INDEX)
    _set_background_image(scene, slot, "photo", undistorted_photo)
    slot.image[SOURCE_PROPERTY] = digest


def show_photo(scene: Any, camera: Camera, image: RgbImage) -> None:
    """Set the camera and its background image in a scene that has no document."""
    configure_camera(scene, _ensure_camera(scene), camera)
    _set_background_image(scene, _ensure_background_slot(scene, _PHOTO_SLOT_INDEX), "photo", image)
    hide_result(scene)


def invalidate_photo(scene: Any) -> None:
    """Remove the photo so that it is built again, since its source file may have changed."""
    if find_camera(scene):
        _ensure_background_slot(scene, _PHOTO_SLOT_INDEX).image = None


def show_result(scene: Any, image: RgbImage) -> None:
    """Display a preview or contact sheet in front of the photo and all objects."""
    _set_background_image(scene, _ensure_background_slot(scene, _RESULT_SLOT_INDEX), "result", image)


def find_result_slot(scene: Any) -> Any:
    """Return the background image slot that `show_result` has filled, or None."""
    camera_object = find_camera(scene)
    slots = camera_object.data.background_images if camera_object else ()
    if len(slots) > _RESULT_SLOT_INDEX and slots[_RESULT_SLOT_INDEX].image:
        return slots[_RESULT_SLOT_INDEX]
    return None


def hide_result(scene: Any) -> None:
    slot = find_result_slot(scene)
    if slot and slot.show_background_image:
        slot.show_background_image = False


def _ensure_camera(scene: Any) -> Any:
    """Return the camera object. A new one is locked, and becomes the active camera only if the scene has none."""
    if camera_object := find_camera(scene):
        return camera_object
    datablocks = ManagedDatablocks(scene, VIEW_ROLE)
    camera_object = datablocks.add_object("sitesynth camera", datablocks.create_datablock("cameras", "camera"))
    camera_object.lock_location = camera_object.lock_rotation = camera_object.lock_scale = (True, True, True)
    camera_object.hide_select = True
    camera_object.data.show_background_images = True
    camera_object.data.show_passepartout = False
    scene.camera = scene.camera or camera_object
    return camera_object


def _ensure_background_slot(scene: Any, slot_index: int) -> Any:
    slots = find_camera(scene).data.background_images
    for new_index in range(len(slots), slot_index + 1):
        slot = slots.new()
        slot.alpha = 1
        slot.frame_method = "FIT"
        slot.display_depth = "BACK" if new_index == _PHOTO_SLOT_INDEX else "FRONT"
    return slots[slot_index]


def _set_background_image(scene: Any, slot: Any, name: str, image: RgbImage) -> None:
    slot.image = None
    remove_unused_datablocks()
    slot.image = ManagedDatablocks(scene, VIEW_ROLE).add_packed_image(name, image)
    slot.show_background_image = True
