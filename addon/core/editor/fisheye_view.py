"""Projection of viewport geometry through a fisheye, which Blender's viewport cannot do.

A projected vertex is (x, y, depth): its pixel on the photo, and a depth in (-1, 1) that increases with the distance.
"""

import numpy as np

from ....common.arrays import Array, Points3D
from ..geometry.camera import Camera

_MAX_SEGMENT_ANGLE_RAD = np.radians(1.5)
_MAX_OFF_AXIS_COSINE = np.cos(np.radians(150))
"""A triangle that reaches further from the axis may wrap around the image."""
_HALF_DEPTH_DISTANCE_M = 10


def project_segments(camera: Camera, end_points: Points3D) -> Array:
    """Convert the (2N, 3) ends of world segments to the (2M, 3) vertices of their curves inside the image circle."""
    segments = end_points.reshape(-1, 2, 3) - camera.position
    segments = segments[np.isfinite(segments).all(axis=(1, 2))]
    distances = np.maximum(np.linalg.norm(segments, axis=2), 1e-6)
    rays = segments / distances[..., None]
    angles = np.arccos(np.clip((rays[:, 0] * rays[:, 1]).sum(axis=1), -1, 1))
    step_counts = (angles // _MAX_SEGMENT_ANGLE_RAD).astype(int) + 1
    indices = np.repeat(np.arange(len(segments)), step_counts)
    steps = np.arange(len(indices)) - (np.cumsum(step_counts) - step_counts)[indices]
    fractions = (steps[:, None] + (0, 1)) / step_counts[indices, None]

    # By the law of sines, these weights divide a segment into equal angles.
    sines = np.sin(np.stack([1 - fractions, fractions], axis=-1) * np.maximum(angles, 1e-6)[indices, None, None])
    weights = sines / distances[indices, None]
    points = weights / weights.sum(axis=-1, keepdims=True) @ segments[indices]
    vertices = _project_vertices(camera, points + camera.position)
    return vertices[camera.contains_pixels(vertices[..., :2]).all(axis=1)].reshape(-1, 3)


def project_mesh(camera: Camera, points: Points3D, triangles: Array) -> tuple[Array, Array]:
    """Return the (N, 3) projected vertices of a mesh, and those of its (M, 3) `triangles` that are in view."""
    vertices = _project_vertices(camera, points)
    is_behind = camera.world_to_camera(points)[:, 2] < _MAX_OFF_AXIS_COSINE * camera.compute_depths(points)
    is_in_view = camera.contains_pixels(vertices[:, :2])[triangles].any(axis=1) & ~is_behind[triangles].any(axis=1)
    return vertices, triangles[is_in_view]


def _project_vertices(camera: Camera, points: Points3D) -> Array:
    distances = camera.compute_depths(points)[..., None]
    depths = (distances - _HALF_DEPTH_DISTANCE_M) / (distances + _HALF_DEPTH_DISTANCE_M)
    return np.concatenate([camera.project_points(points), depths], axis=-1)
