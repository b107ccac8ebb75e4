"""Likelihoods of foreground contours under convex 3D shape priors of known size that stand on the ground.

A contour is described by its widths in six image directions. The corresponding widths of a shape follow from its
support function, so nothing is rasterized, and hundreds of blobs are evaluated at every yaw in milliseconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ....common.arrays import Array, Points2D, Vector
from ..geometry.camera import Camera
from .blobs import ForegroundBlob
from .motion import compute_motion_yaws


@dataclass(frozen=True)
class ShapePrior:
    """A convex shape that is symmetric from front to rear and from left to right."""

    category: str
    corners: tuple[Vector, ...]
    """The (forward, left, up) vertices of one quadrant, in metres."""
    size_std: float
    """The relative standard deviation of real objects in overall scale."""
    shape_std: float
    """The relative standard deviation of real objects in each single width."""

    @property
    def height(self) -> float:
        return max(z for _, _, z in self.corners)


SHAPE_PRIORS = (
    ShapePrior("car", ((1.15, 0.95, 0), (2.21, 0.38, 0.2), (1.86, 0.83, 0.85), (0.45, 0.65, 1.4)), 0.07, 0.06),
    ShapePrior("car", ((1.0, 0.95, 0), (2.28, 0.42, 0.38), (1.98, 0.85, 1.14), (0.75, 0.52, 1.7)), 0.07, 0.06),
    ShapePrior("person", ((0.24, 0.13, 0), (0.18, 0.27, 0.85), (0.12, 0.24, 1.4), (0.06, 0.06, 1.72)), 0.06, 0.055),
    ShapePrior("motorcycle", ((0.7, 0.1, 0), (0.92, 0.1, 0.45), (0.35, 0.35, 1.0), (0.12, 0.12, 1.62)), 0.07, 0.06),
    ShapePrior("lorry", ((2.6, 1.15, 0), (3.2, 1.15, 0.5), (3.2, 1.15, 2.2), (2.7, 1.15, 3.0)), 0.18, 0.07),
)
"""The two car shapes are the means of the lower and of the taller half of the built-in cars."""
CANDIDATE_YAWS_RAD = np.radians(np.arange(0, 180, 10))
"""The shapes are symmetric, so half a turn covers all yaws."""
LAMP_SEPARATION_M = 1.3
LAMP_HEIGHT_M = 0.7

_LAMP_LOG_SEPARATION_STD = 0.1
_LAMP_SEPARATION_STD_PX = 0.7
_WIDTH_DIRECTIONS = np.array([(np.cos(angle), np.sin(angle)) for angle in np.radians(np.arange(0, 180, 30))])
_WIDTH_STD_PX = 1.0
_CONTOUR_PADDING_PX = 0.3
"""An object is wider than its contour, which passes through the centres of its boundary pixels."""
_MAX_SQUARED_ERROR = 60
_HEADING_STD_RAD = np.radians(7)
_TRACK_HEADING_PROBABILITY = 0.9
_ROAD_HEADING_PROBABILITY = 0.8

_MIRROR_SIGNS = np.array([(1, 1, 1), (1, -1, 1), (-1, 1, 1), (-1, -1, 1)])
_CAR_ASPECT_EXPONENTS = (0, -1, 1)
_CORNERS = np.array([shape.corners for shape in SHAPE_PRIORS], np.float32)
_HALF_HEIGHTS = np.array([shape.height / 2 for shape in SHAPE_PRIORS])
_SIZE_STDS, _SHAPE_STDS = np.array([(shape.size_std, shape.shape_std) for shape in SHAPE_PRIORS]).T
_NORMALIZERS = 0.07 / _SIZE_STDS * (0.06 / _SHAPE_STDS) ** 2
"""The peak likelihood of each shape, relative to that of a car."""
_ASPECT_EXPONENTS = np.array(
    [_CAR_ASPECT_EXPONENTS if shape.category == "car" else (0, 0, 0) for shape in SHAPE_PRIORS]
)[:, None]
_SHADOW_PROBABILITIES = np.array([0.5 if shape.category == "person" else 0.9 for shape in SHAPE_PRIORS])[:, None, None]
"""The probability that a contour includes the hard shadow. That of a person is thin, and often disconnected."""
_IS_CONCAVE = np.array([shape.category in ("person", "motorcycle") for shape in SHAPE_PRIORS])


class ShapeMatcher:
    """Matches the contours of N blobs to `SHAPE_PRIORS`.

    Attributes:
        centres: (N, 2) the centre of each contour, in pixels.
    """

    def __init__(self, blobs: Sequence[ForegroundBlob]) -> None:
        projections = [blob.contour @ _WIDTH_DIRECTIONS.T for blob in blobs]
        lower = np.array([projection.min(axis=0) for projection in projections]).reshape(-1, len(_WIDTH_DIRECTIONS))
        upper = np.array([projection.max(axis=0) for projection in projections]).reshape(-1, len(_WIDTH_DIRECTIONS))
        self.centres = (lower + upper) / 2 @ np.linalg.pinv(_WIDTH_DIRECTIONS).T
        self._widths = np.maximum(upper - lower + _CONTOUR_PADDING_PX, 1)
        velocities = [np.zeros(2) if blob.velocity is None else blob.velocity for blob in blobs]
        self._velocities = np.array(velocities).reshape(-1, 2)
        self._is_tracked = self._velocities.any(axis=1)

        # Riders and pedestrians have gaps between wheels, limbs and shadow, which a large contour resolves.
        concavities = np.array([_compute_concavity(blob.contour) for blob in blobs])
        solidity = np.interp(concavities, (0.05, 0.13), (1, 0)) * np.interp(self._widths.max(axis=1), (14, 26), (0, 1))
        self._solidity_weights = 1 - 0.9 * np.outer(_IS_CONCAVE, solidity)[:, None]
        width_stds = np.hypot(_SHAPE_STDS[:, None] * self._widths.mean(axis=1), _WIDTH_STD_PX)
        precisions = ((self._widths / width_stds[..., None]) ** 2).astype(np.float32)
        self._log_width_precisions = precisions.swapaxes(1, 2)[:, :, None]

    def estimate_headings(self, camera: Camera, road_direction: Array | None) -> Array:
        """Estimate (N,) yaws in radians: from the track, or else along the road, or else away from the camera."""
        x, y, _ = (camera.compute_rays(self.centres) if road_direction is None else road_direction).T
        return np.where(self._is_tracked, compute_motion_yaws(camera, self.centres, self._velocities), np.arctan2(y, x))

    def compute_likelihoods(
        self, camera: Camera, road_direction: Array | None, shadow: Array, log_car_aspect: float
    ) -> Array:
        """Compute (shapes, yaws, N) likelihoods, weighted by the yaw prior. A perfect match sums to about 1 over yaws.

        The yaws are relative to `estimate_headings`. See `CameraHypothesis` for `shadow` and `log_car_aspect`.
        """
        # Each of x, y and z is (directions, N): the world direction along which a blob's width is measured.
        normalized_centres = camera.pixels_to_normalized(self.centres)
        image_plane_directions = (_WIDTH_DIRECTIONS @ camera.rotation[:2]).T[..., None]
        perspective_terms = (_WIDTH_DIRECTIONS @ normalized_centres.T) * camera.rotation[2, :, None, None]
        x, y, z = (image_plane_directions - perspective_terms).astype(np.float32)

        yaws = (CANDIDATE_YAWS_RAD[:, None] + self.estimate_headings(camera, road_direction)).astype(np.float32)
        cos, sin = np.cos(yaws), np.sin(yaws)
        forward = abs(x[:, None] * cos + y[:, None] * sin)
        left = abs(y[:, None] * cos - x[:, None] * sin)
        corners = _CORNERS * np.exp(log_car_aspect * _ASPECT_EXPONENTS, dtype=np.float32)
        corner_x, corner_y, corner_z = corners.T[..., None, None, None]
        horizontal_support = corner_x * forward + corner_y * left
        depths = compute_depths_at_height(camera, self.centres, _HALF_HEIGHTS[:, None])
        observed_widths_m = (self._widths.T * depths[:, None] / camera.focal[0]).astype(np.float32)

        def score_shapes(max_offset_per_height: Array, min_offset_per_height: Array) -> Array:
            positive_support = (horizontal_support + corner_z * max_offset_per_height[:, None]).max(axis=0)
            negative_support = (horizontal_support - corner_z * min_offset_per_height[:, None]).max(axis=0)
            return self._score_residuals(np.log(observed_widths_m[:, :, None] / (positive_support + negative_support)))

        scores = score_shapes(z, z)
        if shadow.any():
            shadow_offsets = (x * shadow[0] + y * shadow[1]).astype(np.float32)
            shadow_scores = score_shapes(np.maximum(z, shadow_offsets), np.minimum(z, shadow_offsets))
            scores += _SHADOW_PROBABILITIES * (shadow_scores - scores)
        yaw_prior = self._compute_yaw_prior(has_road=road_direction is not None)
        return scores * _NORMALIZERS[:, None, None] * yaw_prior * self._solidity_weights

    def _score_residuals(self, residuals: Array) -> Array:
        """Reduce (shapes, directions, yaws, N) log width ratios to a Gaussian score of their mean and their scatter."""
        precisions = self._log_width_precisions
        total_precision = precisions.sum(axis=1)
        weighted_sum = (precisions * residuals).sum(axis=1)
        shape_error = (precisions * residuals**2).sum(axis=1) - weighted_sum**2 / total_precision
        size_error = (weighted_sum / total_precision) ** 2 / (_SIZE_STDS[:, None, None] ** 2 + 1 / total_precision)
        return np.exp(-0.5 * np.minimum(shape_error + size_error, _MAX_SQUARED_ERROR))

    def _compute_yaw_prior(self, has_road: bool) -> Array:
        """Compute a (yaws, N) mixture of a Gaussian around each estimated heading, and a uniform distribution."""
        untracked_probability = _ROAD_HEADING_PROBABILITY if has_road else 0
        aligned_probability = np.where(self._is_tracked, _TRACK_HEADING_PROBABILITY, untracked_probability)
        deviations = np.minimum(CANDIDATE_YAWS_RAD, np.pi - CANDIDATE_YAWS_RAD)
        gaussian = np.exp(-0.5 * (deviations / _HEADING_STD_RAD) ** 2)[:, None]
        return aligned_probability * gaussian / gaussian.sum() + (1 - aligned_probability) / len(CANDIDATE_YAWS_RAD)


def build_shape_vertices(shape: ShapePrior, yaws_rad: Array, log_car_aspect: float = 0) -> Array:
    """Return the (yaws, vertices, 3) world offsets of `shape` from its position on the ground."""
    vertices = (np.array(shape.corners) * _MIRROR_SIGNS[:, None]).reshape(-1, 3)
    if shape.category == "car":
        vertices = vertices * np.exp(np.multiply(log_car_aspect, _CAR_ASPECT_EXPONENTS))
    ground_points = (vertices[:, 0] + 1j * vertices[:, 1]) * np.exp(1j * yaws_rad)[:, None]
    return np.stack(np.broadcast_arrays(ground_points.real, ground_points.imag, vertices[:, 2]), axis=-1)


def project_shape(camera: Camera, shape: ShapePrior, position: Array, yaw: float) -> Points2D:
    """Project the vertices of `shape` at a ground position and a yaw in degrees. Those behind the camera are NaN."""
    return camera.project_points(build_shape_vertices(shape, np.radians([yaw]))[0] + (*position, 0))


def compute_lamp_likelihoods(camera: Camera, lamp_pairs: Array) -> Array:
    """Score (N, 2, 2) pairs of pixels from 0 to 1, by how well their separation matches that of a car's lamps."""
    separations_px = np.linalg.norm(lamp_pairs[:, 1] - lamp_pairs[:, 0], axis=1)
    depths = compute_depths_at_height(camera, lamp_pairs.mean(axis=1), LAMP_HEIGHT_M)
    separations_m = separations_px * depths / camera.focal[0]
    variances = _LAMP_LOG_SEPARATION_STD**2 + (_LAMP_SEPARATION_STD_PX / separations_px) ** 2
    return np.exp(-0.5 * np.log(separations_m / LAMP_SEPARATION_M) ** 2 / variances)


def compute_depths_at_height(camera: Camera, pixels: Points2D, height_m: float | Array) -> Array:
    """Compute the depths at which the pixels' rays reach `height_m`. They are very large above the horizon."""
    return np.maximum(camera.position[2] - height_m, 0.05) / np.maximum(-camera.compute_rays(pixels)[:, 2], 1e-5)


def _compute_concavity(contour: Points2D) -> float:
    """Compute the fraction of the convex hull's area that is outside `contour`."""
    points = contour.astype(np.float32)
    return 1 - cv2.contourArea(points) / max(cv2.contourArea(cv2.convexHull(points)), 1)
