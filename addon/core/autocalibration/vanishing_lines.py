"""Line segments that constrain the camera: road lines vanish on the horizon, and vertical lines at the nadir."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ....common.arrays import Array, Mask, RgbImage
from ....common.images import ImageSize, build_disc_kernel, get_image_size
from ..geometry.camera import Camera
from .image_objects import ImageObject
from .lens_distortion import RadialDistortion

_MIN_LENGTH_FRACTION = 0.025
"""Relative to the longer image side."""
_MIN_BORDER_DISTANCE_PX = 6
_MAX_LINE_COUNT = 150
_MAX_VERTICAL_DEVIATION_RAD = np.radians(25)
_ENDPOINT_STD_PX = 0.7
_MIN_LINE_ANGLE_STD_RAD = 0.008
_MIN_TRACK_ANGLE_STD_RAD = 0.02
_MAX_TRAVELLED_DIAMETER_PX = 60
_MIN_RANSAC_LINE_COUNT = 8
_RANSAC_ITERATIONS = 300
_MAX_INLIER_RESIDUAL = 2.5
_MAX_ROAD_RESIDUAL = 6
"""A segment on the road with a smaller residual to the road's vanishing point is not a candidate vertical line."""
_MIN_INLIER_FRACTION = 0.6
_MIN_SUPPORTING_INLIER_FRACTION = 0.4
_MIN_SUPPORTING_MARKING_COUNT = 10


@dataclass(frozen=True)
class LineSegments:
    endpoints: Array
    """(N, 2, 2) the start and end of each segment, as (x, y) in pixels."""
    angle_stds: Array
    """(N,) the standard deviation of each segment's direction, in radians."""

    def __len__(self) -> int:
        return len(self.endpoints)

    def select_segments(self, selection: Array) -> "LineSegments":
        """Select by a boolean mask or by indices."""
        return LineSegments(self.endpoints[selection], self.angle_stds[selection])

    def undistort_segments(self, distortion: RadialDistortion) -> "LineSegments":
        return LineSegments(distortion.undistort_points(self.endpoints), self.angle_stds)

    def compute_residuals(self, vanishing_points: Array) -> Array:
        """Compute (..., N) angular residuals, in standard deviations, to (..., 3) homogeneous pixels."""
        directions = self.endpoints[:, 1] - self.endpoints[:, 0]
        offsets = vanishing_points[..., None, :2] - self.endpoints.mean(axis=1) * vanishing_points[..., None, 2:]
        cross_products = directions[:, 0] * offsets[..., 1] - directions[:, 1] * offsets[..., 0]
        sines = cross_products / (np.linalg.norm(directions, axis=1) * np.linalg.norm(offsets, axis=-1) + 1e-9)
        return sines / self.angle_stds

    def score_direction(self, camera: Camera, direction: Array) -> Array:
        """Score each segment from 0 to 1 by its alignment with a (3,) world direction."""
        return np.exp(-0.5 * self.compute_residuals(camera.intrinsic_matrix @ camera.rotation @ direction) ** 2)

    def estimate_ground_direction(self, camera: Camera) -> Array:
        """Fit the (3,) horizontal world direction of the segments by weighted least squares."""
        rays = camera.compute_rays(self.endpoints)
        normals = np.cross(rays[:, 0], rays[:, 1])
        normals = normals[:, :2] / (np.linalg.norm(normals, axis=1) * self.angle_stds)[:, None]
        _, eigenvectors = np.linalg.eigh(normals.T @ normals)
        return np.append(eigenvectors[:, 0], 0)


class SceneLines(NamedTuple):
    road: LineSegments
    """The markings and tracks along the road. Empty unless there is a single straight road."""
    vertical: LineSegments
    """The segments that may be vertical in the world."""


class _StraightRoad(NamedTuple):
    lines: LineSegments
    vanishing_point: Array


def classify_lines(
    segments: LineSegments, size: ImageSize, objects: Sequence[ImageObject], distortion: RadialDistortion | None = None
) -> SceneLines:
    """Select the road lines and the vertical lines among `segments` and the tracks of `objects`, and undistort them."""
    x, y = segments.endpoints.mean(axis=1).astype(int).T
    is_on_road = _mask_travelled_ground(size, objects)[y, x]
    tracks = _build_track_segments(objects)
    if distortion:
        segments, tracks = segments.undistort_segments(distortion), tracks.undistort_segments(distortion)
    road = _find_straight_road(_select_most_precise(segments.select_segments(is_on_road)), tracks)
    dx, dy = abs(segments.endpoints[:, 1] - segments.endpoints[:, 0]).T
    is_vertical = dx < np.tan(_MAX_VERTICAL_DEVIATION_RAD) * dy
    road_lines = LineSegments(np.empty((0, 2, 2)), np.empty(0))
    if road is not None:
        road_lines = road.lines
        is_vertical &= ~(is_on_road & (abs(segments.compute_residuals(road.vanishing_point)) < _MAX_ROAD_RESIDUAL))
    return SceneLines(road_lines, _select_most_precise(segments.select_segments(is_vertical)))


def detect_segments(image: RgbImage) -> LineSegments:
    """Detect long line segments, except those that run along the image border."""
    size = get_image_size(image)
    detections, *_ = cv2.createLineSegmentDetector().detect(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    endpoints = np.empty((0, 2, 2)) if detections is None else detections.reshape(-1, 2, 2).astype(float)
    lengths = np.linalg.norm(endpoints[:, 1] - endpoints[:, 0], axis=1)
    border_distances = np.minimum(endpoints, np.subtract(size, 1) - endpoints).max(axis=1).min(axis=1)
    is_valid = (lengths > _MIN_LENGTH_FRACTION * max(size)) & (border_distances > _MIN_BORDER_DISTANCE_PX)
    angle_stds = np.hypot(_ENDPOINT_STD_PX / lengths, _MIN_LINE_ANGLE_STD_RAD)
    return LineSegments(endpoints, angle_stds).select_segments(is_valid)


def _mask_travelled_ground(size: ImageSize, objects: Sequence[ImageObject]) -> Mask:
    mask = np.zeros(size[::-1], np.uint8)
    for item in objects:
        bottom_centre = int(item.centre[0]), int(item.contour[:, 1].max())
        cv2.circle(mask, bottom_centre, int(min(item.size, _MAX_TRAVELLED_DIAMETER_PX) / 2), (1,), cv2.FILLED)
    return cv2.dilate(mask, build_disc_kernel(4)) > 0


def _build_track_segments(objects: Sequence[ImageObject]) -> LineSegments:
    tracks = [
        (item.centre - item.velocity, item.centre + item.velocity) for item in objects if item.velocity is not None
    ]
    endpoints = np.array(tracks).reshape(-1, 2, 2)
    position_stds = np.array([1 + 0.06 * item.size for item in objects if item.velocity is not None])
    lengths = np.linalg.norm(endpoints[:, 1] - endpoints[:, 0], axis=1)
    return _select_most_precise(LineSegments(endpoints, np.hypot(position_stds / lengths, _MIN_TRACK_ANGLE_STD_RAD)))


def _find_straight_road(markings: LineSegments, tracks: LineSegments) -> _StraightRoad | None:
    """Return the markings and tracks that share a vanishing point, or None unless most of them do."""
    lines = LineSegments(
        np.concatenate([markings.endpoints, tracks.endpoints]), np.concatenate([markings.angle_stds, tracks.angle_stds])
    )
    vanishing_point = _estimate_vanishing_point(lines)
    if vanishing_point is None:
        return None
    is_inlier = abs(lines.compute_residuals(vanishing_point)) < _MAX_INLIER_RESIDUAL
    is_marking_inlier, is_track_inlier = np.split(is_inlier, [len(markings)])
    if len(tracks):
        # The short tracks of people on a curved path also appear to converge, but the edges of the path do not.
        is_straight = is_track_inlier.mean() > _MIN_INLIER_FRACTION and (
            len(markings) < _MIN_SUPPORTING_MARKING_COUNT or is_marking_inlier.mean() > _MIN_SUPPORTING_INLIER_FRACTION
        )
    else:
        is_straight = is_marking_inlier.mean() > _MIN_INLIER_FRACTION
    return _StraightRoad(lines.select_segments(is_inlier), vanishing_point) if is_straight else None


def _estimate_vanishing_point(lines: LineSegments) -> Array | None:
    """Estimate the dominant vanishing point by RANSAC, as a homogeneous pixel."""
    if len(lines) < _MIN_RANSAC_LINE_COUNT:
        return None
    homogeneous_endpoints = np.pad(lines.endpoints, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    homogeneous_lines = np.cross(homogeneous_endpoints[:, 0], homogeneous_endpoints[:, 1])
    first_indices, second_indices = np.random.default_rng(0).integers(len(lines), size=(2, _RANSAC_ITERATIONS))
    intersections = np.cross(homogeneous_lines[first_indices], homogeneous_lines[second_indices])
    intersections = intersections[abs(intersections).max(axis=1) > 1e-6]
    if not len(intersections):
        return None
    scores = np.exp(-0.5 * lines.compute_residuals(intersections) ** 2).sum(axis=1)
    return intersections[scores.argmax()]


def _select_most_precise(lines: LineSegments) -> LineSegments:
    return lines.select_segments(np.argsort(lines.angle_stds, kind="stable")[:_MAX_LINE_COUNT])
