"""The negative log posterior of a camera, jointly with the detector's bias, the objects' shapes and the roads."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...addon.core.autocalibration.vanishing_lines import LineSegments
from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array
from .camera_offsets import CameraOffsets
from .known_scale import KnownScale
from .least_squares import Parameters, Term
from .line_evidence import MAX_ROAD_COUNT, LineEvidence, remove_distortion, wrap_half_turn
from .localization import BoxPadding, compute_detector_pixel_size
from .posterior import CameraPosterior
from .size_priors import SHAPE_PARAMETER_COUNT, get_size_prior
from .track_evidence import TRACK_PARAMETER_COUNT, SegmentFit, StationaryYaws, TrackEvidence
from .track_localizer import TrackLocalizer
from .track_segments import SegmentBatch

_EFFECTIVE_TRACK_COUNT = 40
_PADDING_STD_PX = 1.5
_ROAD_YAW_STD_RAD = np.radians(20)
_MAX_ALIGNED_DEVIATION_RAD = np.radians(10)
_SITE_SHAPE_OUTLIER_THRESHOLD = 6.0
_PATH_ENDPOINT_STD = 0.02
"""Relative to the size of the box."""
_MIN_PATH_ANGLE_STD_RAD = 0.01
_PINCUSHION_STD = 0.005
"""Of a negative `barrel`, which is rare in surveillance lenses."""
_MAX_OFFSET_Z_SCORE = 5
"""It keeps trial cameras valid."""


class SiteState(NamedTuple):
    """The shared parameters in their own units."""

    offsets: CameraOffsets
    camera: Camera
    padding: BoxPadding
    mean_shapes: dict[str, Array]
    road_yaws_rad: Array


class RefinementObjective:
    """Evaluates changes to a camera.

    The shared parameters are, in standard deviations of their priors: the camera's offsets, the padding, the
    corrections of the road directions, and the mean shape of each category.

    Args:
        camera: The mean of the prior.
        offset_stds: The standard deviations of the prior.
        batches: The segments of the tracks.
        edges: The line segments of the background.
        known_scale: A measurement by the user.
    """

    def __init__(
        self,
        camera: Camera,
        offset_stds: CameraOffsets,
        batches: Sequence[SegmentBatch],
        edges: LineSegments,
        known_scale: KnownScale | None,
    ) -> None:
        self._offset_stds = np.array(offset_stds)
        self._build_camera = lru_cache(2)(lambda offsets: offsets.apply_to_camera(camera))
        self._padding_std = _PADDING_STD_PX * compute_detector_pixel_size(camera.size)
        self._has_distortion = camera.lens is not None
        self._edges = edges
        self._known_scale = known_scale
        self._known_scale_std = known_scale.compute_relative_std(camera) if known_scale else 0
        self._categories = list(dict.fromkeys(batch.category for batch in batches))
        track_offsets = np.cumsum([0, *(len(batch.tracks) for batch in batches)])
        self._track_count = int(track_offsets[-1])
        track_weight = _EFFECTIVE_TRACK_COUNT / max(self._track_count, _EFFECTIVE_TRACK_COUNT)
        self._evidence = [
            TrackEvidence(batch, track_offsets[i], track_weight, camera.size) for i, batch in enumerate(batches)
        ]
        self._section_ends = np.cumsum([len(CameraOffsets._fields), len(BoxPadding._fields), MAX_ROAD_COUNT])
        self._lines: LineEvidence | None = None

    def build_initial_parameters(self) -> Parameters:
        shared_count = self._section_ends[-1] + SHAPE_PARAMETER_COUNT * len(self._categories)
        return Parameters(np.zeros(shared_count), np.zeros((self._track_count, TRACK_PARAMETER_COUNT)))

    def decode_state(self, shared: Array) -> SiteState:
        offset_scores, padding_scores, road_scores, shape_scores = np.split(shared, self._section_ends)
        offsets = CameraOffsets(*self._offset_stds * offset_scores.clip(-_MAX_OFFSET_Z_SCORE, _MAX_OFFSET_Z_SCORE))
        mean_shapes = {
            category: get_size_prior(category).site_variation.cholesky_factor @ scores
            for category, scores in zip(self._categories, shape_scores.reshape(-1, SHAPE_PARAMETER_COUNT), strict=True)
        }
        road_yaws = self._lines.road_yaws_rad if self._lines else np.empty(0)
        road_yaws = road_yaws + _ROAD_YAW_STD_RAD * road_scores[: len(road_yaws)]
        padding = BoxPadding(*self._padding_std * padding_scores)
        return SiteState(offsets, self._build_camera(offsets), padding, mean_shapes, road_yaws)

    def build_posterior(self, shared: Array, offset_covariance: Array, scale_source: str | None) -> CameraPosterior:
        state = self.decode_state(shared)
        moving_evidence = [evidence for evidence in self._evidence if evidence.batch.is_moving]
        return CameraPosterior(
            state.camera,
            offset_covariance,
            scale_source,
            state.padding,
            state.mean_shapes,
            noise_factors={evidence.batch.category: evidence.noise_factor for evidence in moving_evidence},
            road_yaws_rad=state.road_yaws_rad,
            track_count=self._track_count,
        )

    def update_assignments(self, parameters: Parameters) -> Parameters:
        """Re-estimate the noise, the roads and the yaws of stationary objects, and reset their corrections."""
        state = self.decode_state(parameters.shared)
        fits = self._fit_segments(state, parameters)
        for evidence, fit in zip(self._evidence, fits, strict=True):
            evidence.adapt_weights(fit, parameters.per_track[evidence.track_indices])
        paths, straightness, _ = self._collect_paths(state.camera, fits)
        self._lines = LineEvidence(state.camera, paths, straightness, self._edges)

        shared, per_track = parameters.shared.copy(), parameters.per_track.copy()
        shared[self._section_ends[1] : self._section_ends[2]] = 0
        posterior = self.build_posterior(shared, np.diag(self._offset_stds**2), None)
        for evidence in self._evidence:
            if not evidence.batch.is_moving and evidence.prior.is_vehicle:
                evidence.stationary_yaws = _estimate_stationary_yaws(posterior, evidence.batch)
                per_track[evidence.track_indices, -1] = 0
        return Parameters(shared, per_track)

    def compute_terms(self, parameters: Parameters) -> list[Term]:
        state = self.decode_state(parameters.shared)
        gaussian_scores, shape_scores = np.split(parameters.shared, self._section_ends[-1:])
        terms = [
            Term(gaussian_scores[:, None]),
            Term(shape_scores.reshape(-1, SHAPE_PARAMETER_COUNT), 1.0, _SITE_SHAPE_OUTLIER_THRESHOLD),
        ]
        if not self._has_distortion:
            terms.append(Term(np.array([[min(state.offsets.barrel, 0) / _PINCUSHION_STD]])))
        if self._known_scale:
            log_ratio = np.log(self._known_scale.measure_metres(state.camera) / self._known_scale.metres)
            terms.append(Term(np.array([[log_ratio / self._known_scale_std]])))
        fits = self._fit_segments(state, parameters)
        for evidence, fit in zip(self._evidence, fits, strict=True):
            terms += evidence.compute_terms(fit, parameters.per_track[evidence.track_indices])
        if self._lines:
            paths, _, track_indices = self._collect_paths(state.camera, fits)
            terms += self._lines.compute_terms(state.camera, state.road_yaws_rad, paths, track_indices)
        return terms

    def _fit_segments(self, state: SiteState, parameters: Parameters) -> list[SegmentFit]:
        return [
            evidence.fit_segments(
                state.camera,
                state.padding,
                state.mean_shapes[evidence.batch.category],
                state.road_yaws_rad,
                parameters.per_track[evidence.track_indices],
            )
            for evidence in self._evidence
        ]

    def _collect_paths(self, camera: Camera, fits: Sequence[SegmentFit]) -> tuple[LineSegments, Array, Array]:
        """Return the N segments of moving vehicles in the pinhole image, their straightness and their track indices."""
        endpoints, angle_stds = [np.empty((0, 2, 2))], [np.empty(0)]
        straightness, track_indices = [np.empty(0)], [np.empty(0, int)]
        for evidence, fit in zip(self._evidence, fits, strict=True):
            if evidence.batch.is_moving and evidence.prior.is_vehicle:
                is_valid = evidence.batch.is_valid
                points = np.insert(fit.positions[is_valid], 2, evidence.prior.height_m / 2, axis=-1)
                endpoints.append(np.nan_to_num(remove_distortion(camera).project_points(points)))
                starts, ends = evidence.batch.boxes[is_valid].swapaxes(0, 1)
                lengths = np.hypot(*(ends[:, :2] - starts[:, :2] + (ends[:, 2:] - starts[:, 2:]) / 2).T)
                relative_stds = _PATH_ENDPOINT_STD * starts[:, 2:].mean(axis=1) / lengths
                angle_stds.append(np.hypot(relative_stds, _MIN_PATH_ANGLE_STD_RAD))
                straightness.append(evidence.straightness[is_valid])
                track_indices.append(evidence.track_indices[np.nonzero(is_valid)[0]])
        paths = LineSegments(np.concatenate(endpoints), np.concatenate(angle_stds))
        return paths, np.concatenate(straightness), np.concatenate(track_indices)


def _estimate_stationary_yaws(posterior: CameraPosterior, batch: SegmentBatch) -> StationaryYaws:
    """Estimate the yaw of each track, and make it relative to a road if it is nearly parallel to one."""
    yaws = np.array([TrackLocalizer(posterior, track).estimate_stationary_yaw() for track in batch.tracks])
    road_indices = np.full(len(yaws), -1)
    for road_index, road_yaw in enumerate(posterior.road_yaws_rad):
        deviations = wrap_half_turn(yaws - road_yaw)
        is_aligned = (abs(deviations) < _MAX_ALIGNED_DEVIATION_RAD) & (road_indices < 0)
        yaws[is_aligned] -= road_yaw + deviations[is_aligned]
        road_indices[is_aligned] = road_index
    return StationaryYaws(yaws, road_indices)
