"""Back-projection of image points and shapes onto the ground plane z = 0."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....common.arrays import Array, Points2D, Points3D
from ....common.errors import SitesynthError
from .camera import Camera
from .fisheye_ground import backproject_fisheye_shape, intersect_ground
from .polygons import build_image_outline, clip_to_half_space, subdivide_image_shape, trim_line_to_area


def compute_max_ground_depth(camera: Camera) -> float:
    """Compute the depth in metres at which the ground is clipped.

    It is the depth where 0.5 m spans one pixel, clamped to [100, 1000] m, and at least ten times the camera's height.
    For a fisheye it is at least twenty times, which is 87 degrees from the vertical.
    """
    height_factor = 20 if camera.fisheye else 10
    return float(max(np.clip(camera.focal[1] / 2, 100, 1000), height_factor * camera.position[2]))


def backproject_points(camera: Camera, pixels: Points2D) -> Points2D:
    """Back-project (n, 2) pixels to (n, 2) ground points in metres.

    Raises:
        SitesynthError: If a pixel's ray does not hit the ground within the maximum depth.
    """
    rays = camera.compute_rays(pixels)
    for (x, y), margin in zip(pixels, _compute_horizon_margins(camera, rays), strict=True):
        if margin < 0:
            raise SitesynthError(f"the pixel ({x:g}, {y:g}) is not on the ground: it is at or above the horizon")
    return intersect_ground(camera, rays)


def backproject_shape(camera: Camera, shape: BaseGeometry) -> BaseGeometry:
    """Back-project a shape in pixels to a shape in metres, clipped at the maximum ground depth.

    Only the vertices are undistorted, so edges are straight on the ground.
    """
    if camera.fisheye:
        return backproject_fisheye_shape(camera, shape, compute_max_ground_depth(camera))
    normalized_shape = shapely.transform(shape, camera.pixels_to_normalized)
    ground_half_plane = _build_ground_half_plane(camera)
    if isinstance(normalized_shape, shapely.LineString):
        clipped_shape: BaseGeometry = trim_line_to_area(normalized_shape, ground_half_plane)
    else:
        clipped_shape = shapely.make_valid(normalized_shape).intersection(ground_half_plane)
    return shapely.make_valid(
        shapely.transform(clipped_shape, lambda points: intersect_ground(camera, camera.normalized_to_rays(points)))
    )


def compute_visible_ground(camera: Camera) -> BaseGeometry:
    """Compute the area of the ground that the image covers, in metres."""
    image_border = subdivide_image_shape(camera, build_image_outline(camera))
    if camera.lens:
        image_border = image_border.segmentize(max(camera.size) / 16)
    return backproject_shape(camera, image_border)


def _compute_horizon_margins(camera: Camera, rays: Points3D) -> Array:
    """Evaluate an affine function that is positive where a ray hits the ground within the maximum depth."""
    return -rays[:, 2] - camera.position[2] / compute_max_ground_depth(camera)


def _build_ground_half_plane(camera: Camera) -> BaseGeometry:
    """Build the region of the normalized image plane whose rays hit the ground within the maximum depth."""
    corners = np.array([(-100.0, -100), (100, -100), (100, 100), (-100, 100)])
    margins = _compute_horizon_margins(camera, camera.normalized_to_rays(corners))
    return shapely.MultiPoint(clip_to_half_space(corners, margins)).convex_hull
