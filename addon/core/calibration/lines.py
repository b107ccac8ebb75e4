"""Calibration from the vanishing points of line segments that are parallel to the world axes."""

import itertools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ....common.arrays import Array
from ....common.errors import SitesynthError
from ....common.images import ImageSize
from ..geometry.camera import rotation_from_rotvec, rotation_to_angles
from .result import MISSING_SIZE_MESSAGE, Calibration, Intrinsics, Pose, build_camera, build_initial_intrinsics
from .statistics import (
    LARGE_RESIDUAL_SIGMAS,
    compute_covariance,
    compute_outlier_threshold,
    describe_focal_uncertainty,
    estimate_pixel_sigma,
    estimate_residual_sigma,
)
from .world import MISSING_SCALE_MESSAGE, TYPICAL_UP_IN_CAMERA

AXES = "xyz"
MIN_LINES_PER_AXIS = 2
MAX_LINES_PER_AXIS = 30

_MAX_PIXEL_COORDINATE = 1e6
_MIN_LINE_LENGTH_PX = 2
_MIN_LINE_SEPARATION_PX = 1
_OUTLIER_SIGNIFICANCE = 0.05
_MAX_RESIDUAL_FRACTION = 0.01
"""The largest accepted residual sigma, as a fraction of the longer image side."""
_MAX_FOCAL_RELATIVE_ERROR = 0.3
_MAX_LOG_FOCAL_STEP = 9
_MAX_EVALUATIONS = 200
_MIN_HOMOGENEOUS_WEIGHT_PRODUCT = 1e-4
_MIN_SQUARED_FOCAL_FACTOR = 1e-3
_MIN_DIRECTION_SINGULAR_VALUE = 0.2
_CONVERGENCE_HINT = "add longer lines that converge more, or lines along the third axis, or specify the focal length"


@dataclass(frozen=True, eq=False)
class _LineProblem:
    """The inputs of a fit.

    Attributes:
        endpoints: (N, 2, 3) camera rays of unit depth through the endpoints, for the focal length `initial_focal`.
        axis_indices: (N,) index into AXES of each segment's direction.
        initial_focal: The focal length in pixels.
        is_focal_free: Whether the focal length is estimated.
        is_fisheye: Whether distances are measured on the unit sphere instead of the image plane.
    """

    endpoints: Array
    axis_indices: Array
    initial_focal: float
    is_focal_free: bool
    is_fisheye: bool


@dataclass(frozen=True, eq=False)
class _LineFit:
    """A rotation and a focal length, fitted to the segments of `inlier_mask`.

    Attributes:
        rotation: (3, 3) rotation from world axes to camera axes, up to the signs of the axes.
        focal_factor: The focal length as a multiple of the initial one.
        focal_relative_error: Its relative standard error at a sigma of 1 px, or 0 if it is fixed.
        errors: (N,) absolute residuals in pixels, of inliers and outliers.
    """

    rotation: Array
    focal_factor: float
    focal_relative_error: float
    errors: Array
    inlier_mask: Array
    degrees_of_freedom: int

    @property
    def cost(self) -> float:
        """The sum of the inliers' squared residuals."""
        return float((self.errors[self.inlier_mask] ** 2).sum())


def solve_lines(
    lines: Mapping[str, ArrayLike],
    size: ImageSize | None,
    intrinsics: Intrinsics | None = None,
    principal_point: tuple[float, float] | None = None,
) -> Calibration:
    """Estimate the camera's rotation and focal length from line segments, rejecting outliers.

    Args:
        lines: (N, 2, 2) segment endpoints in pixels, for two or three of the keys "x", "y" (horizontal) and "z".
        size: (width, height) of the image. None raises SitesynthError.
        intrinsics: Known intrinsics. If set, only the rotation is estimated.
        principal_point: A known principal point, used if `intrinsics` is None.

    Returns:
        A calibration of unknown scale (see `with_height` and `with_length`), whose errors are in the
        order x, y, z.
    """
    if size is None:
        raise SitesynthError(MISSING_SIZE_MESSAGE)
    pixels, axis_indices = _validate_lines(lines)
    initial_intrinsics = intrinsics or build_initial_intrinsics(size, principal_point)
    endpoints = build_camera(size, initial_intrinsics).compute_camera_rays(pixels)
    is_fisheye = initial_intrinsics.model == "fisheye"
    problem = _LineProblem(endpoints, axis_indices, initial_intrinsics.focal[0], intrinsics is None, is_fisheye)
    pixel_sigma = estimate_pixel_sigma(size)
    fit = _fit_lines_robustly(problem, pixel_sigma)

    residual_sigma = estimate_residual_sigma(fit.cost, fit.degrees_of_freedom, pixel_sigma)
    if residual_sigma > _MAX_RESIDUAL_FRACTION * max(size):
        raise SitesynthError(
            f"no camera fits the lines (residual error {residual_sigma:.0f} px); check that each line is assigned to "
            "its axis, and that the axes are orthogonal"
        )
    focal_relative_error = fit.focal_relative_error * residual_sigma
    if focal_relative_error > _MAX_FOCAL_RELATIVE_ERROR:
        raise SitesynthError(f"the lines are too nearly parallel to determine the focal length; {_CONVERGENCE_HINT}")

    outlier_indices = tuple(np.flatnonzero(~fit.inlier_mask).tolist())
    notes = [
        f"line {index + 1} is an outlier (residual {fit.errors[index]:.1f} px), and is excluded from the fit"
        for index in outlier_indices
    ]
    if fit.degrees_of_freedom == 0:
        notes.append("four lines leave no degrees of freedom to detect errors; add a third line to each axis")
    elif residual_sigma > LARGE_RESIDUAL_SIGMAS * pixel_sigma:
        notes.append("the residuals are large; check for an incorrect line or lens distortion")
    notes += describe_focal_uncertainty(focal_relative_error, _CONVERGENCE_HINT)
    return Calibration(
        source=f"{len(axis_indices)} lines",
        size=size,
        intrinsics=initial_intrinsics.scale_focal(fit.focal_factor),
        pose=Pose(_resolve_axis_signs(fit.rotation), np.array([0, 0, 1.0])),
        scale_problem=MISSING_SCALE_MESSAGE,
        errors=tuple(fit.errors.tolist()),
        outlier_indices=outlier_indices,
        notes=tuple(notes),
    )


def _validate_lines(lines: Mapping[str, ArrayLike]) -> tuple[Array, Array]:
    """Check the input of `solve_lines`, and return the (N, 2, 2) segments and their (N,) indices into AXES."""
    segments_by_axis = {axis: segments for axis in AXES if (segments := np.asarray(lines.get(axis, ()), float)).size}
    unknown_axes = [str(axis) for axis in lines if axis not in set(AXES)]
    if len(segments_by_axis) < 2 or unknown_axes:
        axis_names = ", ".join([*segments_by_axis, *unknown_axes]) or "none"
        raise SitesynthError(f"lines are required along two or three of the axes x, y and z, got {axis_names}")
    for axis, segments in segments_by_axis.items():
        _check_segments(axis, segments)
    axis_indices = [AXES.index(axis) for axis, segments in segments_by_axis.items() for _ in segments]
    return np.concatenate(list(segments_by_axis.values())), np.array(axis_indices)


def _check_segments(axis: str, segments: Array) -> None:
    if segments.shape[1:] != (2, 2) or not (abs(segments) < _MAX_PIXEL_COORDINATE).all():
        raise SitesynthError(
            f"each line along {axis} must be two endpoints (u, v) with magnitudes below {_MAX_PIXEL_COORDINATE:g} px"
        )
    if not MIN_LINES_PER_AXIS <= len(segments) <= MAX_LINES_PER_AXIS:
        raise SitesynthError(
            f"{MIN_LINES_PER_AXIS} to {MAX_LINES_PER_AXIS} lines along {axis} are required, got {len(segments)}"
        )
    min_length = np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1).min()
    if min_length < _MIN_LINE_LENGTH_PX:
        raise SitesynthError(f"each line along {axis} must span >= {_MIN_LINE_LENGTH_PX} px, got {min_length:.1f} px")
    endpoints = segments.reshape(-1, 2)
    _, minor_extent = np.linalg.svd(endpoints - endpoints.mean(axis=0), compute_uv=False)
    if minor_extent < _MIN_LINE_SEPARATION_PX:
        raise SitesynthError(f"the lines along {axis} are collinear; add a line that is well separated from them")


def _fit_lines_robustly(problem: _LineProblem, pixel_sigma: float) -> _LineFit:
    """Fit the lines, and remove outliers by backward elimination while the cost falls significantly."""
    fit = _compute_initial_fit(problem)
    significance = _OUTLIER_SIGNIFICANCE / len(problem.axis_indices)
    while fit.errors[fit.inlier_mask].max() > pixel_sigma:
        reduced_fit = _fit_leave_one_out(problem, fit.inlier_mask)
        if reduced_fit is None or reduced_fit.degrees_of_freedom < 1:
            break
        studentized_residual = np.sqrt(max(fit.cost - reduced_fit.cost, 0))
        threshold = compute_outlier_threshold(
            reduced_fit.cost, reduced_fit.degrees_of_freedom, significance, pixel_sigma
        )
        if studentized_residual < threshold:
            break
        fit = reduced_fit
    return fit


def _compute_initial_fit(problem: _LineProblem) -> _LineFit:
    """Fit all lines, or all but one if a single outlier makes the vanishing points inconsistent."""
    inlier_mask = np.ones(len(problem.axis_indices), bool)
    try:
        return _fit_lines(problem, inlier_mask)
    except SitesynthError:
        reduced_fit = _fit_leave_one_out(problem, inlier_mask)
        if reduced_fit and reduced_fit.degrees_of_freedom:
            return reduced_fit
        raise


def _fit_leave_one_out(problem: _LineProblem, inlier_mask: Array) -> _LineFit | None:
    """Return the fit of lowest cost that has one inlier fewer and MIN_LINES_PER_AXIS on each axis, if there is any."""
    inlier_counts = np.bincount(problem.axis_indices[inlier_mask], minlength=len(AXES))
    is_removable = inlier_mask & (inlier_counts[problem.axis_indices] > MIN_LINES_PER_AXIS)
    fits = []
    for index in np.flatnonzero(is_removable):
        reduced_mask = inlier_mask.copy()
        reduced_mask[index] = False
        with suppress(SitesynthError):
            fits.append(_fit_lines(problem, reduced_mask))
    return min(fits, key=lambda fit: fit.cost, default=None)


def _fit_lines(problem: _LineProblem, inlier_mask: Array) -> _LineFit:
    """Initialize from the algebraic vanishing points of the inliers, and refine by Levenberg-Marquardt."""
    from scipy.optimize import least_squares  # slow to import, and most runs do not calibrate

    starts, ends = problem.endpoints.transpose(1, 0, 2)
    homogeneous_lines = np.cross(starts, ends)
    midpoints = (starts + ends) / 2
    vanishing_points = {
        axis_index: _intersect_lines(homogeneous_lines[inlier_mask & (problem.axis_indices == axis_index)])
        for axis_index in np.unique(problem.axis_indices).tolist()
    }
    initial_factor = _estimate_focal_factor(vanishing_points) if problem.is_focal_free else 1.0
    initial_rotation = _compute_nearest_rotation(
        {axis_index: point * (1, 1, initial_factor) for axis_index, point in vanishing_points.items()}
    )

    def apply_step(step: Array) -> tuple[Array, float]:
        """Return (rotation, focal factor). `step` is a rotation vector, then the log focal factor if it is free."""
        log_factor = np.clip(step[3:].sum(), -_MAX_LOG_FOCAL_STEP, _MAX_LOG_FOCAL_STEP)
        return rotation_from_rotvec(step[:3]) @ initial_rotation, initial_factor * float(np.exp(log_factor))

    def compute_residuals(step: Array) -> Array:
        """Compute the endpoints' root-sum-square distance from the line through midpoint and vanishing point."""
        rotation, focal_factor = apply_step(step)
        model_points = rotation.T[problem.axis_indices] * (focal_factor, focal_factor, 1)
        model_lines = np.cross(midpoints, model_points)
        line_norms = np.linalg.norm(model_lines, axis=1) if problem.is_fisheye else np.hypot(*model_lines[:, :2].T)
        return np.sqrt(2) * problem.initial_focal * (model_lines * starts).sum(axis=1) / np.maximum(line_norms, 1e-12)

    parameter_count = 4 if problem.is_focal_free else 3
    solution = least_squares(
        lambda step: compute_residuals(step)[inlier_mask],
        np.zeros(parameter_count),
        method="lm",
        max_nfev=_MAX_EVALUATIONS,
    )
    rotation, focal_factor = apply_step(solution.x)
    return _LineFit(
        rotation=rotation,
        focal_factor=focal_factor,
        focal_relative_error=float(np.sqrt(compute_covariance(solution.jac)[3, 3])) if problem.is_focal_free else 0.0,
        errors=abs(compute_residuals(solution.x)),
        inlier_mask=inlier_mask,
        degrees_of_freedom=int(inlier_mask.sum()) - parameter_count,
    )


def _intersect_lines(homogeneous_lines: Array) -> Array:
    """Return the least-squares intersection of (N, 3) lines, as a homogeneous point of unit norm."""
    _, _, vt = np.linalg.svd(homogeneous_lines)
    return vt[-1]


def _estimate_focal_factor(vanishing_points: Mapping[int, Array]) -> float:
    """Estimate the focal factor f that makes the rays to the homogeneous vanishing points (x, y, w) orthogonal.

    Each pair of points gives one equation x1 x2 + y1 y2 + f^2 w1 w2 = 0, and these are solved by least squares.
    """
    pairs = itertools.combinations(vanishing_points.values(), 2)
    xy_products, w_products = np.array([(first[:2] @ second[:2], first[2] * second[2]) for first, second in pairs]).T
    if abs(w_products).max() < _MIN_HOMOGENEOUS_WEIGHT_PRODUCT:
        axis = AXES[min(vanishing_points, key=lambda axis_index: abs(vanishing_points[axis_index][2]))]
        raise SitesynthError(
            f"the lines along {axis} are parallel in the image, so their vanishing point does not determine the focal "
            f"length; {_CONVERGENCE_HINT}"
        )
    squared_factor = float(-(xy_products @ w_products) / (w_products @ w_products))
    if squared_factor < _MIN_SQUARED_FOCAL_FACTOR:
        raise SitesynthError(
            "the vanishing points are on the same side of the principal point, so no focal length makes their "
            "directions orthogonal; use lines that are orthogonal in the world"
        )
    return float(np.sqrt(squared_factor))


def _compute_nearest_rotation(directions: Mapping[int, Array]) -> Array:
    """Compute the rotation whose columns best match the camera-frame `directions` of two or three axes, up to sign."""
    columns = np.zeros((3, 3))
    for axis_index, direction in directions.items():
        columns[:, axis_index] = direction / np.linalg.norm(direction)
    u, singular_values, vt = np.linalg.svd(columns)
    if singular_values[len(directions) - 1] < _MIN_DIRECTION_SINGULAR_VALUE:
        raise SitesynthError("two axes have almost the same direction; use lines that are orthogonal in the world")
    orthogonal_matrix = u @ vt
    return orthogonal_matrix * np.linalg.det(orthogonal_matrix)


def _resolve_axis_signs(rotation: Array) -> Array:
    """Choose the signs that undirected lines leave ambiguous, so that Z points up and Y away from the camera."""
    if TYPICAL_UP_IN_CAMERA @ rotation[:, 2] < 0:
        rotation = rotation * (1, -1, -1)
    pan, _, _ = rotation_to_angles(rotation)
    return rotation * (-1, -1, 1) if abs(pan) > 90 else rotation
