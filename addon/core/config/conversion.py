"""Conversion of scene-file tables to cameras, shapes and masks."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....common.arrays import Mask, Points2D
from ....common.cli import logger
from ....common.errors import SitesynthError
from ....common.images import read_mask
from ..geometry import ground_plane, polygons
from ..geometry.camera import Camera
from .camera import CameraConfig
from .schema import GroundShapeConfig, ImageAreaConfig

MAX_CAMERA_DISTANCE_M = 10_000


def build_camera(config: CameraConfig) -> Camera:
    """Build the camera at its calibrated size, to which all pixel coordinates in the scene file refer."""
    calibration = config.calibrate()
    for note in calibration.notes:
        logger.info("camera: %s", note)
    camera = calibration.camera
    if camera.position[2] <= 0:
        raise SitesynthError(f"the camera is not above the ground: its height is {camera.position[2]:g} m")
    if (distance := abs(camera.position).max()) > MAX_CAMERA_DISTANCE_M:
        raise SitesynthError(
            f"the camera must be within {MAX_CAMERA_DISTANCE_M} m of the origin, got {distance:g} m; check the unit"
        )
    if ground_plane.compute_visible_ground(camera).area == 0:
        raise SitesynthError("no ground is in the field of view; tilt is in degrees, and positive downwards")
    return camera


def build_polygon(points: Points2D | tuple[tuple[float, float], ...]) -> BaseGeometry:
    """Build a valid shape from (n, 2) vertices. A self-intersecting polygon is split into parts."""
    if len(points) < 3:
        raise SitesynthError(f"a polygon needs at least three points, got {len(points)}")
    shape = shapely.make_valid(shapely.Polygon(points))
    if shape.area == 0:
        raise SitesynthError("the polygon encloses nothing: its points are collinear")
    return shape


def build_image_shape(config: ImageAreaConfig, camera: Camera) -> BaseGeometry:
    """Build the shape of an image area, in pixels of `camera`."""
    if config.mask:
        return polygons.mask_to_shape(read_mask(config.mask, camera.size))
    if config.pixels:
        return build_polygon(config.pixels)
    return shapely.union_all([shapely.box(*box) for box in config.boxes or ()])


def build_image_mask(config: ImageAreaConfig, calibrated_camera: Camera, output_camera: Camera) -> Mask:
    """Rasterize an image area, given in pixels of `calibrated_camera`, at the size of `output_camera`."""
    if config.mask:
        return read_mask(config.mask, output_camera.size)
    scale = np.divide(output_camera.size, calibrated_camera.size)
    # The half-pixel buffer includes the pixels on the boundary.
    shape = build_image_shape(config, calibrated_camera).buffer(0.5, join_style="mitre")
    scaled_shape = shapely.transform(shape, lambda points: (points + 0.5) * scale - 0.5)
    return polygons.shape_to_mask(scaled_shape, output_camera)


def build_ground_area(config: GroundShapeConfig, camera: Camera) -> BaseGeometry:
    """Build the polygon of a ground shape in metres. One given in pixels is clipped below the horizon."""
    if config.pixels:
        return ground_plane.backproject_shape(camera, build_polygon(config.pixels))
    return build_polygon(config.world or ())
