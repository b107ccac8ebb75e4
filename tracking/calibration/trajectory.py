"""The positions, headings and speeds of one tracked object, with a 90% interval for each speed."""

from dataclasses import dataclass

import numpy as np

from ...addon.core.autocalibration.motion import compute_motion_yaws
from ...addon.core.geometry.camera import Camera
from ...addon.core.geometry.image_boxes import compute_base_pixels
from ...common.arrays import Array, Points2D
from .localization import Localization, find_unresolved_boxes
from .observations import BoxTrack, compute_box_centres
from .posterior import CameraPosterior
from .size_priors import get_size_prior
from .smoothing import PathSmoother, SmoothPath
from .track_localizer import TrackLocalizer, compute_inlier_weights

KMH_PER_METRE_PER_SECOND = 3.6
INTERVAL_Z_SCORE = 1.645
"""The half-width of a 90% interval, in standard deviations."""

_VEHICLE_ACCELERATION_DENSITY = 0.9
_PEDESTRIAN_ACCELERATION_DENSITY = 0.35
"""See `PathSmoother`."""
_MODEL_LENGTH_ERROR = 0.01
"""The relative error of lengths that no camera removes: the ground is not exactly a plane."""
_MAX_LENGTH_ERROR = 0.4
"""Beyond this relative standard error, as near the horizon, the linearized uncertainty is not valid."""
_MAX_SPEED_NOISE_M_PER_S = 4.0
_MIN_SPEED_BOX_COUNT = 3
_MIN_HEADING_SIGNIFICANCE = 3.0
"""The speed, in standard deviations, from which the direction of motion is the heading."""
_MOVING_PASS_COUNT = 3
_STATIONARY_PASS_COUNT = 2


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The state of an object at each of its N boxes. Unknown values are NaN.

    Attributes:
        positions_m: (N, 2) x and y of the centre of its footprint.
        yaws_deg: (N,) in [0, 360).
        speeds_kmh: (N,).
        speed_intervals_kmh: (N, 2) the limits of a 90% interval, for the errors of the boxes and of the camera.
    """

    positions_m: Points2D
    yaws_deg: Array
    speeds_kmh: Array
    speed_intervals_kmh: Array


def estimate_trajectory(posterior: CameraPosterior, track: BoxTrack) -> Trajectory:
    """Estimate the trajectory of a track of at least one box, and of up to about a minute."""
    localizer = TrackLocalizer(posterior, track)
    if track.is_moving:
        yaws = _estimate_initial_yaws(posterior.camera, track)
    else:
        yaws = np.full(len(track), localizer.estimate_stationary_yaw())

    speeds = np.full((len(track), 3), np.nan)
    if len(track) >= _MIN_SPEED_BOX_COUNT and track.times_s[-1] > track.times_s[0]:
        path, yaws = _fit_path(localizer, track, yaws)
        positions = path.positions
        if posterior.scale_source:
            speeds = _estimate_speeds(posterior, path)
            speeds[find_unresolved_boxes(posterior.camera, track.boxes)] = np.nan
    else:
        localizer.fit_shape(yaws)
        positions = localizer.locate_boxes(yaws).positions

    has_yaw = track.is_moving or get_size_prior(track.category).is_vehicle or np.isfinite(track.view_yaws_deg).any()
    yaws_deg = np.degrees(yaws) % 360 if has_yaw else np.full(len(track), np.nan)
    is_above_horizon = posterior.camera.compute_rays(compute_base_pixels(posterior.camera, track.boxes))[:, 2] >= 0
    for values in (positions, yaws_deg, speeds):
        values[is_above_horizon & ~track.is_edge_hidden[:, 3]] = np.nan
    return Trajectory(positions, yaws_deg, speeds[:, 0], speeds[:, 1:])


def _fit_path(localizer: TrackLocalizer, track: BoxTrack, yaws_rad: Array) -> tuple[SmoothPath, Array]:
    """Return the path and its (N,) yaws. The shape, positions and yaws depend on each other, so they take turns."""
    is_vehicle = get_size_prior(track.category).is_vehicle
    density = _VEHICLE_ACCELERATION_DENSITY if is_vehicle else _PEDESTRIAN_ACCELERATION_DENSITY
    smoother = PathSmoother(track.times_s, density)
    path = None
    for _ in range(_MOVING_PASS_COUNT if track.is_moving else _STATIONARY_PASS_COUNT):
        localizer.fit_shape(yaws_rad)
        path = _smooth_robustly(smoother, localizer.locate_boxes(yaws_rad), path)
        if track.is_moving and (motion_yaws := _interpolate_motion_yaws(track.times_s, path)) is not None:
            yaws_rad = motion_yaws
    assert path is not None
    return path, yaws_rad


def _estimate_initial_yaws(camera: Camera, track: BoxTrack) -> Array:
    """Compute (N,) yaws in radians from the displacement of the boxes over a quarter of the track."""
    centres = compute_box_centres(track.boxes)
    indices, radius = np.arange(len(track)), max(len(track) // 8, 1)
    displacements = centres[np.minimum(indices + radius, len(track) - 1)] - centres[np.maximum(indices - radius, 0)]
    return compute_motion_yaws(camera, centres, displacements)


def _smooth_robustly(smoother: PathSmoother, localization: Localization, previous: SmoothPath | None) -> SmoothPath:
    """Smooth the positions, with less weight for boxes that fit neither the shape nor the `previous` path."""
    squared_errors = np.square(localization.edge_errors).sum(axis=1)
    if previous is not None:
        offsets = localization.positions - previous.positions
        squared_errors += _evaluate_quadratic_forms(localization.precisions, offsets)
    weights = compute_inlier_weights(squared_errors)
    return smoother.smooth_positions(localization.positions, localization.precisions * weights[:, None, None])


def _interpolate_motion_yaws(times_s: Array, path: SmoothPath) -> Array | None:
    """Compute (N,) yaws in radians, which are held while the object waits. Return None if it never clearly moves."""
    significances = _evaluate_quadratic_forms(np.linalg.inv(path.velocity_covariances), path.velocities)
    is_significant = significances > _MIN_HEADING_SIGNIFICANCE**2
    if not is_significant.any():
        return None
    velocity_x, velocity_y = path.velocities[is_significant].T
    return np.interp(times_s, times_s[is_significant], np.unwrap(np.arctan2(velocity_y, velocity_x)))


def _estimate_speeds(posterior: CameraPosterior, path: SmoothPath) -> Array:
    """Return (N, 3) speeds, lower limits and upper limits in km/h, which are NaN where the error is not bounded."""
    yaws = np.arctan2(path.velocities[:, 1], path.velocities[:, 0])
    speeds = np.hypot(*path.velocities.T)
    noise_stds = np.sqrt(_evaluate_quadratic_forms(path.velocity_covariances, np.c_[np.cos(yaws), np.sin(yaws)]))
    length_errors = np.hypot(posterior.compute_length_errors(path.positions, yaws), _MODEL_LENGTH_ERROR)
    is_known = (length_errors < _MAX_LENGTH_ERROR) & (noise_stds < _MAX_SPEED_NOISE_M_PER_S)
    # The camera's error is a factor, so the interval extends further above the speed than below it.
    log_factors = INTERVAL_Z_SCORE * np.outer((-1, 1), np.minimum(length_errors, _MAX_LENGTH_ERROR))
    below, above = np.hypot(speeds * np.expm1(log_factors), INTERVAL_Z_SCORE * noise_stds)
    values = np.c_[speeds, np.maximum(speeds - below, 0), speeds + above]
    return np.where(is_known[:, None], KMH_PER_METRE_PER_SECOND * values, np.nan)


def _evaluate_quadratic_forms(matrices: Array, vectors: Array) -> Array:
    return np.einsum("ni,nij,nj->n", vectors, matrices, vectors)
