"""Robust resection by least trimmed squares over minimal samples, and model selection for the intrinsics."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....common.arrays import Array, Points2D, Points3D
from ....common.errors import SitesynthError
from ....common.images import ImageSize
from ..geometry.fisheye import FisheyeLens
from .resection import CameraFit, IntrinsicParameter, search_camera_fit
from .result import Intrinsics, build_camera
from .statistics import MIN_OUTLIER_SIGMAS, compute_outlier_threshold, estimate_pixel_sigma

MIN_POINTS = 4
PLANARITY_TOLERANCE = 0.02
"""Points that are coplanar within this fraction of their extent do not determine the principal point."""

_MAX_SAMPLE_COUNT = 60
_MIN_INLIER_FRACTION = 0.6
_CONSENSUS_SIGMAS = 3
_OUTLIER_SIGNIFICANCE = 0.01

_MIN_POINTS_BY_OPTIONAL_PARAMETER = {
    IntrinsicParameter.DISTORTION: 7,
    IntrinsicParameter.PRINCIPAL_POINT: 9,
    IntrinsicParameter.PIXEL_ASPECT: 9,
    IntrinsicParameter.FISHEYE_K2: 10,
}
_MODEL_SELECTION_SIGNIFICANCE = 2e-4
_MIN_MODEL_SELECTION_DEGREES_OF_FREEDOM = 4
_NEGLIGIBLE_VARIANCE_PX2 = 0.01
_MIN_RECOVERED_INLIERS = 2
_MAX_VARIANCE_RATIO = 2
_MAX_PIXEL_ASPECT_RATIO = 2


def is_rank_deficient(points: Array, rank: int, tolerance: float = 0.01) -> bool:
    """Return whether (N, D) points are collinear (`rank` 1) or coplanar (2), within a fraction of their extent."""
    singular_values = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(singular_values[rank] <= tolerance * singular_values[0])


def fit_camera_robustly(
    pixels: Points2D,
    world_points: Points3D,
    initial_intrinsics: Intrinsics,
    free_intrinsics: Sequence[IntrinsicParameter],
    size: ImageSize,
) -> CameraFit | None:
    """Fit a camera and reject outliers. Return None if no pose can be solved.

    Outlier rejection requires more points than a minimal sample, which is the smallest overdetermined subset.
    """
    point_count = len(pixels)
    pixel_sigma = estimate_pixel_sigma(size)
    sample_size = MIN_POINTS + len(free_intrinsics)
    full_fit = search_camera_fit(pixels, world_points, np.ones(point_count, bool), initial_intrinsics, free_intrinsics)
    if point_count <= sample_size:
        return full_fit
    residuals = full_fit.compute_studentized_residuals() if full_fit else np.zeros(point_count)
    if full_fit and residuals.max() < MIN_OUTLIER_SIGMAS * pixel_sigma:
        return full_fit

    min_inlier_count = max(sample_size, math.ceil(_MIN_INLIER_FRACTION * point_count))
    best_fit = full_fit
    for sample_mask in _iter_sample_masks(world_points, sample_size, residuals):
        fit = search_camera_fit(pixels, world_points, sample_mask, initial_intrinsics, free_intrinsics, is_coarse=True)
        if fit is None:
            continue
        if (fit.reprojection_errors < _CONSENSUS_SIGMAS * pixel_sigma).sum() > min_inlier_count:
            best_fit = fit  # points outside the sample confirm it
            break
        best_fit = min(best_fit or fit, fit, key=lambda candidate: _compute_trimmed_cost(candidate, min_inlier_count))
    if best_fit is None:
        return None

    max_inlier_error = np.sort(best_fit.reprojection_errors)[min_inlier_count - 1]
    trimmed_fit = best_fit.refit_with_inliers(best_fit.reprojection_errors <= max_inlier_error)
    expanded_fit = _expand_inliers(trimmed_fit, pixel_sigma)
    if full_fit and expanded_fit.outlier_count == 0 and full_fit.cost < expanded_fit.cost:
        expanded_fit = full_fit
    return _prune_inliers(expanded_fit, min_inlier_count, pixel_sigma)


def select_lens_model(fit: CameraFit, size: ImageSize, is_principal_point_known: bool = False) -> CameraFit:
    """Free distortion, principal point and pixel aspect ratio by forward selection, while the fit improves.

    A parameter is accepted if it reduces the cost significantly, or if it turns several outliers into inliers.
    """
    pixel_sigma = estimate_pixel_sigma(size)
    while _is_improvable(fit):
        candidates = []
        for parameter in _list_candidate_parameters(fit):
            if is_principal_point_known and parameter == IntrinsicParameter.PRINCIPAL_POINT:
                continue
            extended_fit = replace(fit, free_intrinsics=(*fit.free_intrinsics, parameter)).refine()
            expanded_fit = _expand_inliers(extended_fit, pixel_sigma)
            max_cost = fit.cost * _MODEL_SELECTION_SIGNIFICANCE ** (2 / extended_fit.degrees_of_freedom)
            has_recovered_inliers = (
                expanded_fit.inlier_count >= fit.inlier_count + _MIN_RECOVERED_INLIERS
                and expanded_fit.residual_variance < _MAX_VARIANCE_RATIO * fit.residual_variance
            )
            is_improved = extended_fit.cost < max_cost or has_recovered_inliers
            if is_improved and _is_plausible(expanded_fit.intrinsics, size):
                candidates.append(expanded_fit)
        if not candidates:
            break
        fit = min(candidates, key=lambda candidate: (candidate.outlier_count, candidate.cost))
    return fit


def _compute_trimmed_cost(fit: CameraFit, point_count: int) -> float:
    """Sum the `point_count` smallest squared reprojection errors."""
    return float((np.sort(fit.reprojection_errors)[:point_count] ** 2).sum())


def _iter_sample_masks(world_points: Points3D, sample_size: int, residuals: Array) -> Iterator[Array]:
    """Yield (N,) masks of non-collinear samples, in ascending order of their largest residual.

    All subsets are used if there are few, and otherwise a random selection with a fixed seed.
    """
    point_count = len(world_points)
    if math.comb(point_count, sample_size) <= _MAX_SAMPLE_COUNT:
        samples = [list(indices) for indices in itertools.combinations(range(point_count), sample_size)]
    else:
        rng = np.random.default_rng(0)
        samples = [list(rng.choice(point_count, sample_size, replace=False)) for _ in range(_MAX_SAMPLE_COUNT)]
    for sample in sorted(samples, key=lambda indices: residuals[indices].max()):
        if not is_rank_deficient(world_points[sample], 1):
            yield np.isin(np.arange(point_count), sample)


def _expand_inliers(fit: CameraFit, pixel_sigma: float) -> CameraFit:
    """Add each excluded point whose studentized residual is within the outlier threshold, and refit."""
    while fit.outlier_count:
        residuals = np.where(fit.inlier_mask, np.inf, fit.compute_studentized_residuals())
        threshold = _compute_rejection_threshold(fit, pixel_sigma)
        if residuals.min() > threshold:
            break
        # Points near the threshold are added one at a time, because each inlier tightens the test for the next.
        fit = fit.refit_with_inliers(fit.inlier_mask | (residuals <= max(residuals.min(), threshold / 2)))
    return fit


def _prune_inliers(fit: CameraFit, min_inlier_count: int, pixel_sigma: float) -> CameraFit:
    """Remove outliers by backward elimination. `_expand_inliers` can accept one while there are few inliers."""
    while fit.inlier_count > min_inlier_count:
        worst_index = np.argmax(np.where(fit.inlier_mask, fit.compute_studentized_residuals(), -1))
        inlier_mask = fit.inlier_mask.copy()
        inlier_mask[worst_index] = False
        reduced_fit = fit.refit_with_inliers(inlier_mask)
        if fit.cost - reduced_fit.cost < _compute_rejection_threshold(reduced_fit, pixel_sigma) ** 2:
            break
        fit = reduced_fit
    return fit


def _compute_rejection_threshold(fit: CameraFit, pixel_sigma: float) -> float:
    """Compute the studentized residual above which an excluded point is an outlier, with a Bonferroni correction."""
    test_count = len(fit.inlier_mask) * fit.outlier_count
    return compute_outlier_threshold(fit.cost, fit.degrees_of_freedom, _OUTLIER_SIGNIFICANCE / test_count, pixel_sigma)


def _is_improvable(fit: CameraFit) -> bool:
    if fit.degrees_of_freedom < _MIN_MODEL_SELECTION_DEGREES_OF_FREEDOM:
        return False
    return fit.residual_variance > _NEGLIGIBLE_VARIANCE_PX2 or fit.outlier_count > 0


def _list_candidate_parameters(fit: CameraFit) -> list[IntrinsicParameter]:
    """List the fixed intrinsics that the correspondences can determine."""
    parameters = [
        parameter
        for parameter, min_point_count in _MIN_POINTS_BY_OPTIONAL_PARAMETER.items()
        if parameter not in fit.free_intrinsics and len(fit.pixels) >= min_point_count
    ]
    if fit.model != "fisheye" or IntrinsicParameter.DISTORTION not in fit.free_intrinsics:
        parameters = [parameter for parameter in parameters if parameter != IntrinsicParameter.FISHEYE_K2]
    is_planar = is_rank_deficient(fit.world_points[fit.inlier_mask], 2, PLANARITY_TOLERANCE)
    if is_planar and fit.model == "pinhole" and IntrinsicParameter.DISTORTION not in fit.free_intrinsics:
        # Without distortion, a plane constrains the other intrinsics too weakly.
        return [parameter for parameter in parameters if parameter == IntrinsicParameter.DISTORTION]
    return parameters


def _is_plausible(intrinsics: Intrinsics, size: ImageSize) -> bool:
    """Return whether the distortion is invertible, the aspect ratio moderate and the principal point in the image."""
    try:
        lens = build_camera(size, intrinsics).lens
    except SitesynthError:
        return False
    if isinstance(lens, FisheyeLens) and lens.max_angle < np.pi / 2:
        return False
    fx, fy = intrinsics.focal
    if not 1 / _MAX_PIXEL_ASPECT_RATIO < fx / fy < _MAX_PIXEL_ASPECT_RATIO:
        return False
    return bool((abs(np.divide(intrinsics.principal_point, size) - 0.5) < 0.5).all())
