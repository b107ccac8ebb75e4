"""Where objects can appear and disappear without being seen to."""

import numpy as np
import shapely

from ....common.arrays import Array, Mask, Points2D
from ..geometry.camera import Camera
from ..geometry.polygons import NEAR_PLANE_M
from ..site.layout.terrain import FLAT_TERRAIN, Terrain
from .paths import heading_to_direction

VANISHING_SIZE_PX = 8
"""An object whose image is smaller than this has vanished in the distance. It is the default of `output.min_size`."""
_SHADOW_LENGTH_FACTOR = 2.0
"""The assumed length of a shadow, as a multiple of the object's height."""


class CameraView:
    """The frustum of a camera. Positions are (N, 2) on the ground, and a size is (length, width, height) in metres.

    Attributes:
        camera: The camera of the clip.
        ground: The area of the ground that the image covers.
    """

    def __init__(self, camera: Camera, terrain: Terrain = FLAT_TERRAIN) -> None:
        self.camera = camera
        self._terrain = terrain
        self.ground = terrain.compute_visible_ground(camera)
        shapely.prepare(self.ground)
        self._plane_normals = None if camera.fisheye else _compute_frustum_normals(camera)

    def contains_points(self, positions: Points2D) -> Mask:
        return np.asarray(shapely.contains_xy(self.ground, *positions.T))

    def is_in_frustum(self, positions: Points2D, size: Array) -> Mask:
        """Check where an object at any heading, or its shadow, may reach into the frustum."""
        normals, height = self._plane_normals, size[2]
        radius = np.hypot(*size[:2]) / 2 + _SHADOW_LENGTH_FACTOR * height
        if normals is None:  # a fisheye's view is not convex, so it has no planes
            return np.asarray(shapely.dwithin(self.ground, shapely.points(positions), radius))
        reaches = radius * np.linalg.norm(normals[:, :2], axis=1) + height * np.maximum(normals[:, 2], 0)
        plane_distances: Array = self._terrain.to_world(positions) @ normals.T - normals @ self.camera.position
        return np.min(plane_distances + reaches, axis=1) > 0

    def is_noticeable(self, positions: Points2D, headings: Array, size: Array) -> Mask:
        """Check where an object with (N,) `headings` is in the frustum and has not vanished in the distance."""
        points = self._terrain.to_world(positions)
        offsets, depths = points - self.camera.position, np.maximum(self.camera.compute_depths(points), NEAR_PLANE_M)
        bearings = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
        along, across = (
            abs(np.sum(bearings[:, :2] * heading_to_direction(headings + angle), axis=1)) for angle in (0, np.pi / 2)
        )
        apparent_widths = size[0] * across + size[1] * along
        apparent_heights = size[2] + (size[0] * along + size[1] * across) * abs(bearings[:, 2])
        sizes_px = np.maximum(apparent_widths, apparent_heights) * max(self.camera.focal) / depths
        return self.is_in_frustum(positions, size) & (sizes_px >= VANISHING_SIZE_PX)

    def compute_pixel_lengths(self, points: Points2D) -> Array:
        """Compute the (N,) image length that each point of a dense polyline stands for, or 0 outside the image."""
        pixels = self.camera.project_points(self._terrain.to_world(points))
        return np.nan_to_num(np.linalg.norm(np.gradient(pixels, axis=0), axis=1)) * self.contains_points(points)


def _compute_frustum_normals(camera: Camera) -> Array:
    """Compute the (4, 3) inward unit normals of the planes that enclose the view of a pinhole camera."""
    border = shapely.get_coordinates(shapely.Polygon(camera.image_corners).segmentize(max(camera.size) / 16))
    normalized_border = camera.pixels_to_normalized(border)
    (left, top), (right, bottom) = normalized_border.min(axis=0), normalized_border.max(axis=0)
    normals = np.array([(1, 0, -left), (-1, 0, right), (0, 1, -top), (0, -1, bottom)])
    return normals / np.linalg.norm(normals, axis=1, keepdims=True) @ camera.rotation
