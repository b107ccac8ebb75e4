"""What tracks say about the camera: each object keeps its size, has a typical one, and changes its speed slowly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...addon.core.autocalibration.motion import compute_motion_yaws
from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array
from ...common.images import ImageSize
from .least_squares import Term
from .localization import BoxFrusta, BoxPadding, compute_edge_stds
from .observations import compute_box_centres
from .size_priors import SHAPE_PARAMETER_COUNT, get_size_prior
from .track_segments import SegmentBatch

TRACK_PARAMETER_COUNT = SHAPE_PARAMETER_COUNT + 1
"""The shape, and a correction of the yaw."""
MEDIAN_ABSOLUTE_ERROR = 0.6745
"""Of a standard normal variable."""

_EFFECTIVE_BOX_COUNT = 5
"""The errors of one object's boxes are correlated, so they count as at most this many."""
_BOX_OUTLIER_THRESHOLD = 3.0
_SHAPE_OUTLIER_THRESHOLD = 3.0
_MIN_SHAPE_WEIGHT = 0.1
_NOISE_FACTOR_RANGE = (0.5, 3)
_STATIONARY_NOISE_FACTOR = 1.5
"""That of a poor detector, since one box cannot tell its noise from the size of its object."""
_MEDIAN_BOX_ERROR = 1.05
"""The median norm of the two free edge errors of a box, after the shape has absorbed a part."""
_MOTION_YAW_STD_RAD = np.radians(0.7)
_ROAD_YAW_STD_RAD = np.radians(2.5)
_FREE_YAW_STD_RAD = np.radians(25)
_YAW_OUTLIER_THRESHOLD = 2.0
_STRAIGHT_TURN_RAD = np.radians(6)
"""The change of heading between segments at which a vehicle's segment gets half its weight."""
_SPEED_OUTLIER_THRESHOLD = 2.0
_INDEPENDENT_NOISE_FRACTION = 0.5
"""The part of a position's variance that does not cancel between the two ends of a segment."""
_MIN_SPEED_CHANGE_STD = 0.015
_WALKING_SPEED_STD = 0.17
"""Of the logarithm. The mean is not assumed, only that it is the same in all directions and places."""
_EFFECTIVE_VEHICLE_SPEED_COUNT = 25
"""It is low, because all vehicles brake at the same places, which resembles an error of perspective."""
_EFFECTIVE_WALKING_SPEED_COUNT = 80
_MIN_LENGTH_M = 1e-3


@dataclass(frozen=True, eq=False)
class SegmentFit:
    """The (T, K) segments of a batch on the ground, under one camera."""

    positions: Array
    """(T, K, 2, 2) x and y at the start and the end."""
    yaws_rad: Array
    edge_errors: Array
    """(T, K, 2, 4)."""
    log_speeds: Array
    log_speed_variances: Array


class StationaryYaws(NamedTuple):
    """The (T,) yaws of stationary objects, in radians."""

    yaws_rad: Array
    road_indices: Array
    """The index of the road direction to which each yaw is relative, or -1 for a world yaw."""


class TrackEvidence:
    """The terms of one batch.

    Args:
        batch: The segments.
        first_track_index: The row of the batch's first track in the per-track parameters.
        track_weight: The weight of each track, below 1 where there are many, since they share the model's errors.
        image_size: The size of the footage.
    """

    def __init__(self, batch: SegmentBatch, first_track_index: int, track_weight: float, image_size: ImageSize) -> None:
        self.batch = batch
        self.prior = get_size_prior(batch.category)
        self.track_indices = first_track_index + np.arange(len(batch.tracks))
        self.noise_factor = 1.0 if batch.is_moving else _STATIONARY_NOISE_FACTOR
        self.straightness = batch.is_valid.astype(float)
        """(T, K) from 1 for a segment of a straight path to 0 for one in a turn."""
        self.stationary_yaws = StationaryYaws(np.zeros(len(batch.tracks)), np.full(len(batch.tracks), -1))
        self._track_weight = track_weight
        self._shape_weights = np.full(len(batch.tracks), track_weight)
        self._boxes = batch.boxes.reshape(len(batch.tracks), -1, 4)
        self._edge_stds = compute_edge_stds(self.prior, self._boxes, np.zeros(4, bool), image_size)
        self._speed_change_std = _WALKING_SPEED_STD
        self._walking_weights = self.straightness
        self._view: tuple[Camera, BoxPadding, BoxFrusta, Array] | None = None

    def fit_segments(
        self, camera: Camera, padding: BoxPadding, mean_shape: Array, road_yaws_rad: Array, parameters: Array
    ) -> SegmentFit:
        """Locate the segments, for the (T, TRACK_PARAMETER_COUNT) parameters of the batch's tracks."""
        frusta, yaws = self._get_frusta(camera, padding)
        shapes = mean_shape + parameters[:, :-1] @ self.prior.object_variation.cholesky_factor.T
        vertices = self.prior.build_vertices(shapes)
        segment_shape = self.batch.times_s.shape
        if self.batch.is_moving:
            # The centre of a box drifts from that of the object, so its motion only approximates the heading.
            positions = frusta.locate_shapes(vertices, yaws.repeat(2, axis=1)).positions.reshape(*segment_shape, 2)
            yaws = _compute_yaws(positions) + _MOTION_YAW_STD_RAD * parameters[:, -1:]
        else:
            base_yaws, road_indices = self.stationary_yaws
            yaw_stds = np.where(road_indices < 0, _FREE_YAW_STD_RAD, _ROAD_YAW_STD_RAD)
            yaws = (base_yaws + np.append(road_yaws_rad, 0)[road_indices] + yaw_stds * parameters[:, -1])[:, None]
        localization = frusta.locate_shapes(vertices, yaws.repeat(2, axis=1))
        positions = localization.positions.reshape(*segment_shape, 2)

        x, y = np.moveaxis(positions[:, :, 1] - positions[:, :, 0], -1, 0)
        squared_lengths = x**2 + y**2 + _MIN_LENGTH_M**2
        (xx, xy), (_, yy) = np.moveaxis(localization.precisions[:, ::2], (-2, -1), (0, 1))
        length_variances = 2 * (yy * x**2 - 2 * xy * x * y + xx * y**2) / (xx * yy - xy**2) / squared_lengths
        durations = np.diff(self.batch.times_s)[..., 0] if self.batch.is_moving else 1
        return SegmentFit(
            positions,
            yaws,
            localization.edge_errors.reshape(*segment_shape, 4),
            log_speeds=np.log(np.sqrt(squared_lengths) / durations),
            log_speed_variances=length_variances / squared_lengths,
        )

    def adapt_weights(self, fit: SegmentFit, parameters: Array) -> None:
        """Estimate the noise, which objects have a typical size and which segments are straight."""
        deviations = parameters[:, :-1] @ self.prior.object_variation.cholesky_factor.T
        probabilities = self.prior.compute_member_probabilities(deviations)
        self._shape_weights = self._track_weight * np.maximum(probabilities, _MIN_SHAPE_WEIGHT)
        is_valid = self.batch.is_valid
        if not self.batch.is_moving:
            return
        has_next = is_valid[:, 1:]
        turns = abs(np.angle(np.exp(1j * np.diff(fit.yaws_rad)))) * has_next
        max_turns = np.maximum(np.pad(turns, ((0, 0), (1, 0))), np.pad(turns, ((0, 0), (0, 1))))
        self.straightness = is_valid / (1 + (max_turns / _STRAIGHT_TURN_RAD) ** 2)

        is_reliable = self.straightness > np.median(self.straightness[is_valid]) / 2
        median_error = np.median(np.linalg.norm(fit.edge_errors[is_reliable], axis=-1))
        self.noise_factor = float(np.clip(median_error / _MEDIAN_BOX_ERROR, *_NOISE_FACTOR_RANGE))
        if has_next.any():
            median_change = np.median(abs(np.diff(fit.log_speeds)[has_next]))
            self._speed_change_std = max(median_change / MEDIAN_ABSOLUTE_ERROR, _MIN_SPEED_CHANGE_STD)
        deviations = (fit.log_speeds - np.median(fit.log_speeds[is_valid])) / _WALKING_SPEED_STD
        self._walking_weights = is_valid / (1 + (deviations / _SPEED_OUTLIER_THRESHOLD) ** 2)

    def compute_terms(self, fit: SegmentFit, parameters: Array) -> list[Term]:
        """Compute the terms of the boxes, of the tracks' priors, and of the speeds."""
        segment_weights = self.straightness if self.prior.is_vehicle else self.batch.is_valid
        box_counts = 2 * self.batch.is_valid.sum(axis=1, keepdims=True)
        effective_count = _EFFECTIVE_BOX_COUNT if self.batch.is_moving else 1
        box_weights = self._track_weight * segment_weights * np.minimum(effective_count / box_counts, 1)
        terms = [
            Term(
                fit.edge_errors.reshape(-1, 4) / self.noise_factor,
                box_weights.repeat(2),
                _BOX_OUTLIER_THRESHOLD,
                self.track_indices.repeat(self._boxes.shape[1]),
            ),
            Term(parameters[:, :-1], self._shape_weights, _SHAPE_OUTLIER_THRESHOLD, self.track_indices),
            Term(parameters[:, -1:], self._track_weight, _YAW_OUTLIER_THRESHOLD, self.track_indices),
        ]
        return terms + self._compute_speed_terms(fit) if self.batch.is_moving else terms

    def _compute_speed_terms(self, fit: SegmentFit) -> list[Term]:
        is_valid = self.batch.is_valid
        variances = _INDEPENDENT_NOISE_FRACTION * self.noise_factor**2 * fit.log_speed_variances
        changes = np.diff(fit.log_speeds) / np.sqrt(self._speed_change_std**2 + variances[:, 1:] + variances[:, :-1])
        if self.prior.is_vehicle:
            weights = np.minimum(self.straightness[:, 1:], self.straightness[:, :-1])
            return [self._build_speed_term(changes, weights, _EFFECTIVE_VEHICLE_SPEED_COUNT)]
        terms = [self._build_speed_term(changes, is_valid[:, 1:], _EFFECTIVE_WALKING_SPEED_COUNT)]
        if self.batch.category == "person":
            deviations = fit.log_speeds - np.average(fit.log_speeds, weights=self._walking_weights)
            weights = is_valid / np.sqrt(is_valid.sum(axis=1, keepdims=True))
            errors = deviations / np.sqrt(_WALKING_SPEED_STD**2 + variances)
            terms.append(self._build_speed_term(errors, weights, _EFFECTIVE_WALKING_SPEED_COUNT))
        return terms

    def _build_speed_term(self, errors: Array, weights: Array, effective_count: int) -> Term:
        weights = limit_total_weight(weights.ravel(), effective_count)
        track_indices = self.track_indices.repeat(errors.shape[1])
        return Term(errors.reshape(-1, 1), weights, _SPEED_OUTLIER_THRESHOLD, track_indices)

    def _get_frusta(self, camera: Camera, padding: BoxPadding) -> tuple[BoxFrusta, Array]:
        """Return the frusta, and the (T, K) yaws of the boxes' motion. Most evaluations repeat the last camera."""
        if self._view is None or self._view[:2] != (camera, padding):
            boxes = padding.remove_padding(self._boxes)
            # The noise stays constant in pixels. Otherwise a negative padding would reduce all errors.
            frusta = BoxFrusta(camera, boxes, self._edge_stds * np.tile(self._boxes[..., 2:] / boxes[..., 2:], 2))
            starts, ends = compute_box_centres(self.batch.boxes).reshape(-1, 2, 2).swapaxes(0, 1)
            yaws = compute_motion_yaws(camera, starts, ends - starts).reshape(self.batch.is_valid.shape)
            self._view = camera, padding, frusta, yaws
        return self._view[2:]


def limit_total_weight(weights: Array, effective_count: float) -> Array:
    """Scale `weights` down so that correlated residuals count as at most `effective_count` independent ones."""
    return weights * effective_count / max(weights.sum(), effective_count)


def _compute_yaws(positions: Array) -> Array:
    x, y = np.moveaxis(positions[..., 1, :] - positions[..., 0, :], -1, 0)
    return np.arctan2(y, x)
