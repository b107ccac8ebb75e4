"""Refinement of a camera from tracks."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...addon.core.autocalibration.vanishing_lines import LineSegments, detect_segments
from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array, RgbImage
from .camera_offsets import CameraOffsets
from .known_scale import KnownScale
from .least_squares import minimize_terms
from .objective import RefinementObjective
from .observations import BoxTrack
from .posterior import CameraPosterior
from .size_priors import UNKNOWN_SIZE_PRIOR, get_size_prior
from .track_segments import SegmentBatch, build_segment_batches

logger = logging.getLogger(__name__)

_ESTIMATED_CAMERA_STDS = CameraOffsets(
    log_focal=0.2,
    log_height=0.5,
    tilt_deg=6,
    bank_deg=2.5,
    principal_x=0.015,
    principal_y=0.015,
    log_pixel_aspect=0.007,
)
"""At least the errors of `setup`, whose evidence overlaps that of the tracks. `barrel` depends on the lens."""
_RADIAL_COEFFICIENT_STD = 0.18
"""Of OpenCV's k1, so that a wide lens may distort more than a long one."""
_BARREL_STD_RANGE = (0.01, 0.06)
_CALIBRATED_CAMERA_STDS = CameraOffsets(
    log_focal=0.01,
    log_height=0.01,
    tilt_deg=0.1,
    bank_deg=0.1,
    barrel=0.003,
    principal_x=0.002,
    principal_y=0.002,
    log_pixel_aspect=0.002,
)
_ROUND_ITERATION_COUNTS = (2, 2, 2, 4)
"""The assignments of lines and the noise are updated before each round."""
_MAX_CONSISTENT_SQUARED_DISTANCE = 30
"""The squared Mahalanobis distance between two estimates of a camera that chance exceeds once in 5,000 times."""
_LAPLACE_VARIANCE_MARGIN = 2
"""It allows for shapes that the priors lack, before a calibration is doubted."""
_MAX_EDGE_COUNT = 400


def refine_camera(
    camera: Camera,
    tracks: Sequence[BoxTrack],
    is_calibrated: bool = False,
    known_scale: KnownScale | None = None,
    background: RgbImage | None = None,
) -> CameraPosterior:
    """Estimate the posterior of the camera. Its pan, and the point on the ground below it, do not change.

    Args:
        camera: The initial estimate, at the size of the footage.
        tracks: A `TrackSample`. The time is proportional to their number.
        is_calibrated: Whether the user measured `camera`. It is then kept, except that `known_scale` sets its height.
        known_scale: A measurement by the user.
        background: An image of the empty scene, of `camera.size`, whose straight lines are used.

    Raises:
        SitesynthError: If a pixel of `known_scale` is not on the ground in the image.
    """
    if known_scale:
        known_scale.check_camera(camera)
        log_scale = np.log(known_scale.metres / known_scale.measure_metres(camera))
        camera = CameraOffsets(log_height=log_scale).apply_to_camera(camera)
    batches = build_segment_batches(camera, tracks)
    edges = _detect_edges(background)
    barrel_std = np.clip(_RADIAL_COEFFICIENT_STD * camera.corner_radius**2, *_BARREL_STD_RANGE)
    offset_stds = _ESTIMATED_CAMERA_STDS._replace(barrel=barrel_std)
    objective = RefinementObjective(camera, offset_stds, batches, edges, known_scale)
    shared, covariance = _optimize_objective(objective, offset_stds)
    if not is_calibrated:
        return objective.build_posterior(shared, covariance, _describe_scale_source(batches, known_scale))

    # With the camera fixed, only the padding and the shapes are estimated.
    fixed_objective = RefinementObjective(camera, CameraOffsets(), batches, edges, None)
    fixed_shared, _ = _optimize_objective(fixed_objective, CameraOffsets())
    offsets = np.array(objective.decode_state(shared).offsets)
    covariance = _compute_calibrated_covariance(offsets, covariance)
    scale_source = known_scale.description if known_scale else "the calibration"
    return replace(fixed_objective.build_posterior(fixed_shared, covariance, scale_source), camera=camera)


def _detect_edges(background: RgbImage | None) -> LineSegments:
    if background is None:
        return LineSegments(np.empty((0, 2, 2)), np.empty(0))
    edges = detect_segments(background)
    return edges.select_segments(np.argsort(edges.angle_stds, kind="stable")[:_MAX_EDGE_COUNT])


def _optimize_objective(objective: RefinementObjective, offset_stds: CameraOffsets) -> tuple[Array, Array]:
    """Return the optimal shared parameters, and the covariance of the camera's offsets."""
    parameters = objective.build_initial_parameters()
    for iteration_count in _ROUND_ITERATION_COUNTS:
        parameters = objective.update_assignments(parameters)
        parameters, covariance = minimize_terms(objective.compute_terms, parameters, iteration_count)
    offset_count = len(offset_stds)
    return parameters.shared, covariance[:offset_count, :offset_count] * np.outer(offset_stds, offset_stds)


def _compute_calibrated_covariance(refined_offsets: Array, refined_covariance: Array) -> Array:
    """Return the covariance of a good calibration, or one that includes the refined camera if that contradicts it."""
    covariance = np.diag(np.square(_CALIBRATED_CAMERA_STDS))
    squared_distance = refined_offsets @ np.linalg.solve(
        covariance + _LAPLACE_VARIANCE_MARGIN * refined_covariance, refined_offsets
    )
    if squared_distance <= _MAX_CONSISTENT_SQUARED_DISTANCE:
        return covariance
    offsets = CameraOffsets(*refined_offsets)
    logger.warning(
        "The tracks contradict the calibrated camera: they suggest %+.0f%% of height, %+.0f%% of focal length and "
        "%+.1f degrees of tilt. The calibration is kept, and the speed intervals are widened.",
        100 * np.expm1(offsets.log_height),
        100 * np.expm1(offsets.log_focal),
        offsets.tilt_deg,
    )
    return covariance + np.outer(refined_offsets, refined_offsets)


def _describe_scale_source(batches: Sequence[SegmentBatch], known_scale: KnownScale | None) -> str | None:
    if known_scale:
        return known_scale.description
    categories = [batch.category for batch in batches if get_size_prior(batch.category) is not UNKNOWN_SIZE_PRIOR]
    return f"the typical size of: {', '.join(dict.fromkeys(categories))}" if categories else None
