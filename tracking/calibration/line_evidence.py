"""What straight lines say about the camera: those along a road meet on the horizon, and vertical ones at the nadir."""

from dataclasses import replace

import numpy as np

from ...addon.core.autocalibration.vanishing_lines import LineSegments
from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array
from .least_squares import Term
from .track_evidence import MEDIAN_ABSOLUTE_ERROR, limit_total_weight

MAX_ROAD_COUNT = 2

_CANDIDATE_YAWS_RAD = np.radians(np.arange(0, 180, 0.5))
_MODE_BANDWIDTH_RAD = np.radians(2.5)
_MAX_ROAD_DEVIATION_RAD = np.radians(10)
_MIN_ROAD_SEPARATION_RAD = np.radians(35)
_MIN_ROAD_SUPPORT = 6
"""The total weight of the segments along a road."""
_MIN_PATH_FRACTION = 0.08
_MIN_MARKING_FRACTION = 0.25
_OUTLIER_THRESHOLD = 2.0
_MAX_MARKING_RESIDUAL = 4
_MAX_VERTICAL_RESIDUAL = 4
_MIN_NOISE_FACTOR = 0.4
_EFFECTIVE_PATH_COUNT = 20
_EFFECTIVE_MARKING_COUNT = 10
_EFFECTIVE_VERTICAL_COUNT = 25
_RIGHT_ANGLE_STD_RAD = np.radians(3)
"""Of the angle between two roads that appear to be perpendicular."""
_MIN_FISHEYE_COSINE = np.cos(np.radians(70))
_UP_VECTOR = np.array([0.0, 0, 1])


class LineEvidence:
    """Assigns lines to the directions of up to two roads and to the vertical, as seen by one camera.

    Args:
        camera: The current estimate.
        paths: The segments of vehicles' paths, in the pixels of its pinhole image.
        straightness: The weight of each of `paths`.
        edges: The line segments of the background, in the pixels of the footage.

    Attributes:
        road_yaws_rad: (roads,) their directions under `camera`, modulo 180 degrees.
    """

    def __init__(self, camera: Camera, paths: LineSegments, straightness: Array, edges: LineSegments) -> None:
        pinhole = remove_distortion(camera)
        if camera.fisheye:  # near its rim, a pinhole image is too distorted to measure angles in
            edges = edges.select_segments(_is_near_axis(camera, edges))
            straightness = straightness * _is_near_axis(pinhole, paths)
        self._edges = edges
        edges = _undistort_segments(camera, edges)
        is_vertical = abs(edges.compute_residuals(_project_directions(camera, _UP_VECTOR))) < _MAX_VERTICAL_RESIDUAL
        is_on_ground = (pinhole.compute_rays(edges.endpoints)[..., 2] < 0).all(axis=1)
        path_yaws = _compute_ground_yaws(pinhole, paths)
        self.road_yaws_rad = _find_modes(path_yaws, straightness, _MIN_PATH_FRACTION)
        if not len(self.road_yaws_rad):
            markings = edges.select_segments(is_on_ground & ~is_vertical)
            marking_yaws = _compute_ground_yaws(pinhole, markings)
            self.road_yaws_rad = _find_modes(marking_yaws, np.ones(len(markings)), _MIN_MARKING_FRACTION)

        # These are (roads, lines).
        is_along_road = abs(wrap_half_turn(path_yaws - self.road_yaws_rad[:, None])) < _MAX_ROAD_DEVIATION_RAD
        vanishing_points = _project_road_directions(camera, self.road_yaws_rad)
        is_marking = abs(edges.compute_residuals(vanishing_points)) < _MAX_MARKING_RESIDUAL
        is_along_road &= straightness > 0
        self._path_weights = np.array(
            [limit_total_weight(straightness * row, _EFFECTIVE_PATH_COUNT) for row in is_along_road]
        )
        self._marking_weights = np.array(
            [limit_total_weight(row & ~is_vertical, _EFFECTIVE_MARKING_COUNT) for row in is_marking]
        )
        self._vertical_weights = limit_total_weight(is_vertical & ~is_marking.any(axis=0), _EFFECTIVE_VERTICAL_COUNT)
        self._path_noise_factor = 1.0
        if is_along_road.any():
            median_error = np.median(abs(paths.compute_residuals(vanishing_points)[is_along_road]))
            self._path_noise_factor = max(median_error / MEDIAN_ABSOLUTE_ERROR, _MIN_NOISE_FACTOR)

    def compute_terms(
        self, camera: Camera, road_yaws_rad: Array, paths: LineSegments, path_track_indices: Array
    ) -> list[Term]:
        """Compute the terms for another camera and other road directions, and the same lines."""
        edges = _undistort_segments(camera, self._edges)
        vanishing_points = _project_road_directions(camera, road_yaws_rad)
        vertical_errors = edges.compute_residuals(_project_directions(camera, _UP_VECTOR))
        path_errors = paths.compute_residuals(vanishing_points) / self._path_noise_factor
        track_indices = np.tile(path_track_indices, len(road_yaws_rad))
        marking_errors = edges.compute_residuals(vanishing_points)
        right_angle_errors = wrap_half_turn(np.diff(road_yaws_rad) - np.pi / 2) / _RIGHT_ANGLE_STD_RAD
        return [
            Term(vertical_errors.reshape(-1, 1), self._vertical_weights, _OUTLIER_THRESHOLD),
            Term(path_errors.reshape(-1, 1), self._path_weights.ravel(), _OUTLIER_THRESHOLD, track_indices),
            Term(marking_errors.reshape(-1, 1), self._marking_weights.ravel(), _OUTLIER_THRESHOLD),
            Term(right_angle_errors.reshape(-1, 1), 1.0, _OUTLIER_THRESHOLD),
        ]


def remove_distortion(camera: Camera) -> Camera:
    return replace(camera, distortion=(), model="pinhole", field_of_view=None)


def wrap_half_turn(angles_rad: Array) -> Array:
    """Wrap the angles between undirected lines to [-pi / 2, pi / 2)."""
    return (angles_rad + np.pi / 2) % np.pi - np.pi / 2


def _is_near_axis(camera: Camera, segments: LineSegments) -> Array:
    rays = camera.compute_camera_rays(segments.endpoints)
    return np.asarray((rays[..., 2] > _MIN_FISHEYE_COSINE * np.linalg.norm(rays, axis=-1)).all(axis=1))


def _undistort_segments(camera: Camera, segments: LineSegments) -> LineSegments:
    endpoints = remove_distortion(camera).project_camera_points(camera.compute_camera_rays(segments.endpoints))
    return LineSegments(endpoints, segments.angle_stds)


def _project_directions(camera: Camera, directions: Array) -> Array:
    """Convert (..., 3) world directions to their vanishing points, as homogeneous pixels."""
    return directions @ (camera.intrinsic_matrix @ camera.rotation).T


def _project_road_directions(camera: Camera, yaws_rad: Array) -> Array:
    return _project_directions(camera, np.c_[np.cos(yaws_rad), np.sin(yaws_rad), np.zeros(len(yaws_rad))])


def _compute_ground_yaws(camera: Camera, segments: LineSegments) -> Array:
    """Compute the (N,) yaws in radians that the segments have if they are horizontal."""
    rays = camera.compute_rays(segments.endpoints)
    normal_x, normal_y, _ = np.cross(rays[:, 0], rays[:, 1]).T
    return np.arctan2(normal_x, -normal_y)


def _find_modes(yaws_rad: Array, weights: Array, min_fraction: float) -> Array:
    """Find up to MAX_ROAD_COUNT well-separated directions, each with at least `min_fraction` of the weight."""
    deviations = wrap_half_turn(_CANDIDATE_YAWS_RAD[:, None] - yaws_rad)
    densities = np.exp(-0.5 * (deviations / _MODE_BANDWIDTH_RAD) ** 2) @ weights
    modes: list[float] = []
    while len(modes) < MAX_ROAD_COUNT and densities.max() >= max(_MIN_ROAD_SUPPORT, min_fraction * weights.sum()):
        modes.append(_CANDIDATE_YAWS_RAD[densities.argmax()])
        densities[abs(wrap_half_turn(_CANDIDATE_YAWS_RAD - modes[-1])) < _MIN_ROAD_SEPARATION_RAD] = 0
    return np.array(modes)
