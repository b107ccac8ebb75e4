"""Calibration from 2D-3D point correspondences or a ground rectangle, with checks for degenerate inputs."""

from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ....common.arrays import Array, Points2D, Points3D
from ....common.errors import SitesynthError
from ....common.images import ImageSize
from ..geometry.camera import CameraModel
from .geographic import is_geographic
from .resection import CameraFit, IntrinsicParameter, search_camera_fit
from .result import MISSING_SIZE_MESSAGE, Calibration, Intrinsics, Pose, build_initial_intrinsics
from .robust_fit import MIN_POINTS, PLANARITY_TOLERANCE, fit_camera_robustly, is_rank_deficient, select_lens_model
from .statistics import (
    FOCAL_AMBIGUITY_FACTOR,
    LARGE_RESIDUAL_SIGMAS,
    describe_focal_uncertainty,
    estimate_pixel_sigma,
    estimate_residual_sigma,
)
from .world import is_upright

MAX_POINTS = 1000
MAX_GROUND_OFFSET_M = 2

_MIN_POINTS_WITHOUT_SIZE = 6
_MIN_POINTS_FOR_OUTLIER_REJECTION = 6
_MAX_POINTS_FOR_LEAVE_ONE_OUT_CHECK = 50
_MAX_PIXEL_COORDINATE = 1e6
_MAX_WORLD_COORDINATE_M = 1e11
_MAX_CENTRE_OFFSET_FRACTION = 0.55
"""A pixel counts as outside the image beyond this fraction of the image size from the centre."""
_MIN_POINT_EXTENT_PX = 8
_MIN_ESTIMATED_IMAGE_SIDE_PX = 64
_COLLINEARITY_TOLERANCE = 0.003
_MIN_RECTANGLE_SOLIDITY = 0.999

_MAX_RESIDUAL_FRACTION = 0.02
"""The largest accepted residual sigma, as a fraction of the longer image side."""
_TRUNCATION_SIGMAS = 10
_MIN_MIRROR_CHECK_COST_PER_POINT = 4
_MIN_MIRROR_COST_RATIO = 3
_MIN_POINTS_FOR_FISHEYE_SELECTION = 7
_MAX_GOOD_FIT_SIGMAS = 1.5
_MIN_FISHEYE_COST_RATIO = 3
_MIN_FOCAL_SEPARATION_SIGMAS = 2
_MAX_NOMINAL_RESIDUAL_SIGMAS = 3
_MAX_FLAT_HEIGHT_FRACTION = 0.01
_MAX_ORIGIN_DISTANCE_M = 5000

_DEPTH_RANGE_HINT = "add points above the ground or over a larger depth range, or specify the focal length"
_LEFT_HANDED_MESSAGE = (
    "the world coordinates are left-handed; swap x and y or negate one of them, so that z is up and y is 90 degrees "
    "counter-clockwise from x, seen from above"
)


def solve_points(
    pixels: ArrayLike,
    world_points: ArrayLike,
    size: ImageSize | None,
    intrinsics: Intrinsics | None = None,
    principal_point: tuple[float, float] | None = None,
    model: CameraModel | None = None,
) -> Calibration:
    """Estimate a camera from point correspondences, rejecting outliers.

    Args:
        pixels: (N, 2) image points, as (u, v).
        world_points: (N, 3) world points in metres, or (N, 2) points on the ground.
        size: (width, height) of the image. Required unless the principal point is known, or can be estimated from
            six or more non-coplanar points.
        intrinsics: Known intrinsics. If set, only the pose is estimated.
        principal_point: A known principal point, used if `intrinsics` is None.
        model: The projection, used if `intrinsics` is None. By default it is a fisheye only if that fits much better.

    Raises:
        SitesynthError: If the correspondences are invalid, degenerate or inconsistent.
    """
    pixels, world_points = _validate_correspondences(pixels, world_points, size)
    nominal_size = size or _estimate_image_size(pixels)
    pixel_sigma = estimate_pixel_sigma(nominal_size)
    initial_intrinsics = intrinsics or build_initial_intrinsics(nominal_size, principal_point, model or "pinhole")
    free_intrinsics = [] if intrinsics else [IntrinsicParameter.FOCAL]
    if not (size or intrinsics or principal_point):
        if len(world_points) < _MIN_POINTS_WITHOUT_SIZE or is_rank_deficient(world_points, 2, PLANARITY_TOLERANCE):
            raise SitesynthError(MISSING_SIZE_MESSAGE)
        free_intrinsics.append(IntrinsicParameter.PRINCIPAL_POINT)

    centroid = world_points.mean(axis=0)
    scale = float(np.abs(world_points - centroid).max())
    normalized_points = (world_points - centroid) / scale

    def fit_lens(initial: Intrinsics) -> CameraFit | None:
        fit = fit_camera_robustly(pixels, normalized_points, initial, free_intrinsics, nominal_size)
        is_lens_free = not intrinsics and (initial.model == "fisheye" or not principal_point)
        return select_lens_model(fit, nominal_size, bool(principal_point)) if fit and is_lens_free else fit

    fit = fit_lens(initial_intrinsics)
    cost = _compute_truncated_cost(fit, pixel_sigma)
    notes = []
    if not (intrinsics or model) and len(pixels) >= _MIN_POINTS_FOR_FISHEYE_SELECTION and _is_poor(fit, pixel_sigma):
        initial_fisheye = replace(initial_intrinsics, model="fisheye")
        fisheye_fit = fit_lens(initial_fisheye)
        if (fisheye_cost := _compute_truncated_cost(fisheye_fit, pixel_sigma)) < cost / _MIN_FISHEYE_COST_RATIO:
            fit, cost, initial_intrinsics = fisheye_fit, fisheye_cost, initial_fisheye
            notes.append("a fisheye lens fits the points much better than a pinhole camera; set model to override this")
    if not is_rank_deficient(normalized_points, 2) and cost > _MIN_MIRROR_CHECK_COST_PER_POINT * len(pixels):
        mirrored_fit = search_camera_fit(
            pixels, normalized_points * (1, -1, 1), np.ones(len(pixels), bool), initial_intrinsics, free_intrinsics
        )
        if _compute_truncated_cost(mirrored_fit, pixel_sigma) < cost / _MIN_MIRROR_COST_RATIO:
            raise SitesynthError(_LEFT_HANDED_MESSAGE)
    if fit is None or np.sqrt(fit.residual_variance) > _MAX_RESIDUAL_FRACTION * max(nominal_size):
        raise SitesynthError(
            "no camera fits the points; check that each pixel is paired with its world point, in the order "
            "u, v, x, y, z, and add points so that outliers can be rejected"
        )
    _check_point_distribution(pixels[fit.inlier_mask], normalized_points[fit.inlier_mask], intrinsics is not None)
    if free_intrinsics:
        _check_focal_observable(fit, pixel_sigma)
        residual_sigma = estimate_residual_sigma(fit.cost, fit.degrees_of_freedom, pixel_sigma)
        notes += describe_focal_uncertainty(fit.focal_relative_error * residual_sigma, _DEPTH_RANGE_HINT)

    pose = Pose(fit.pose.rotation, fit.pose.position * scale + centroid)
    _check_above_ground(pose, world_points[fit.inlier_mask], scale)
    if np.abs(centroid[:2]).max() > _MAX_ORIGIN_DISTANCE_M:
        x, y = centroid[:2].round()
        pose = replace(pose, position=pose.position - (x, y, 0))
        notes.append(f"the world origin is far from the points, and is moved to x = {x:.0f}, y = {y:.0f}")
    return Calibration(
        source=f"{len(pixels)} points",
        size=size,
        intrinsics=replace(fit.intrinsics, field_of_view=initial_intrinsics.field_of_view),
        pose=pose,
        errors=tuple(fit.reprojection_errors.tolist()),
        outlier_indices=tuple(np.flatnonzero(~fit.inlier_mask).tolist()),
        notes=(*notes, *_describe_fit(fit, pose, world_points, pixel_sigma)),
    )


def solve_rectangle(
    corners: ArrayLike,
    side_lengths: tuple[float, float],
    size: ImageSize | None,
    intrinsics: Intrinsics | None = None,
    principal_point: tuple[float, float] | None = None,
    model: CameraModel | None = None,
) -> Calibration:
    """Estimate a camera from a rectangle on the ground. See `solve_points` for the other parameters.

    Args:
        corners: (4, 2) pixels in clockwise or counter-clockwise order. The first is the world origin.
        side_lengths: Metres from the first corner to the second, which is the X axis, and from the second to the third.
    """
    pixels = np.asarray(corners, float)
    if pixels.shape != (4, 2) or not np.isfinite(pixels).all():
        raise SitesynthError(f"the corners must be 4 pairs of finite numbers, got {pixels.tolist()}")
    polygon = shapely.Polygon(pixels)
    if not polygon.is_valid or polygon.area < _MIN_RECTANGLE_SOLIDITY * polygon.convex_hull.area:
        raise SitesynthError(
            "the corners must form a convex quadrilateral; list them in clockwise or counter-clockwise order"
        )
    y_sign = -1 if polygon.exterior.is_ccw else 1  # the v axis points down, which reverses the winding order
    world_points = np.array([(0, 0), (1, 0), (1, y_sign), (0, y_sign)]) * side_lengths
    try:
        calibration = solve_points(pixels, world_points, size, intrinsics, principal_point, model)
    except SitesynthError as error:
        raise SitesynthError(f"{error}. The first side length is from the first corner to the second") from error
    length_x, length_y = side_lengths
    return replace(calibration, source=f"a rectangle of {length_x:g} x {length_y:g} m")


def _validate_correspondences(
    pixels: ArrayLike, world_points: ArrayLike, size: ImageSize | None
) -> tuple[Points2D, Points3D]:
    """Check the inputs of `solve_points`, and return them as (N, 2) and (N, 3) float arrays."""
    pixels, world_points = np.array(pixels, float), np.array(world_points, float)
    point_count = len(pixels)
    if not MIN_POINTS <= point_count <= MAX_POINTS:
        raise SitesynthError(
            f"{MIN_POINTS} to {MAX_POINTS} points are required (8 or more are recommended), got {point_count}"
        )
    if pixels.shape[1:] != (2,) or world_points.shape not in ((point_count, 2), (point_count, 3)):
        raise SitesynthError(
            "pixels must have shape (N, 2) and world_points (N, 2) or (N, 3), "
            f"got {pixels.shape} and {world_points.shape}"
        )
    if not ((abs(pixels) < _MAX_PIXEL_COORDINATE).all() and (abs(world_points) < _MAX_WORLD_COORDINATE_M).all()):
        raise SitesynthError(
            f"a coordinate is not finite, or exceeds {_MAX_PIXEL_COORDINATE:g} px or {_MAX_WORLD_COORDINATE_M:g} m"
        )
    if is_geographic(world_points[:, :2]):
        raise SitesynthError(
            "x and y are latitude and longitude, not metres; in a CSV file, name their columns latitude and longitude"
        )
    if size:
        _check_pixels_in_image(pixels, size)
    world_points = np.pad(world_points, ((0, 0), (0, 3 - world_points.shape[1])))
    _check_point_distribution(pixels, world_points, has_known_intrinsics=True)
    return pixels, world_points


def _check_pixels_in_image(pixels: Points2D, size: ImageSize) -> None:
    """Raise if several pixels are outside the image. A single one is left to the outlier rejection."""
    centre_offsets = abs((pixels + 0.5) / size - 0.5)
    outside_indices = np.flatnonzero((centre_offsets > _MAX_CENTRE_OFFSET_FRACTION).any(axis=1))
    if len(outside_indices) > 1:
        width, height = size
        raise SitesynthError(
            f"{len(outside_indices)} points are outside the {width}x{height} image, starting with point "
            f"{outside_indices[0] + 1}; check the image size and orientation, and that pixels are in the order u, v"
        )


def _check_point_distribution(pixels: Points2D, world_points: Points3D, has_known_intrinsics: bool) -> None:
    """Raise if the points are a degenerate configuration for resection."""
    unique_points = np.unique(world_points, axis=0)
    unique_count = len(unique_points)
    if unique_count < MIN_POINTS:
        raise SitesynthError(f"at least {MIN_POINTS} distinct world points are required, got {unique_count}")
    if _is_collinear(unique_points) or _is_collinear(pixels):
        raise SitesynthError("the points are collinear; add at least two points far from their line")
    extent_px = np.ptp(pixels, axis=0).max()
    if extent_px < _MIN_POINT_EXTENT_PX:
        raise SitesynthError(
            f"the points must span >= {_MIN_POINT_EXTENT_PX} px, got {extent_px:.3g}; "
            "u and v must be pixels, not normalized coordinates"
        )
    if has_known_intrinsics or unique_count > _MAX_POINTS_FOR_LEAVE_ONE_OUT_CHECK:
        return
    if any(_is_collinear(np.delete(unique_points, index, axis=0)) for index in range(unique_count)):
        raise SitesynthError("all points but one are collinear; add another point far from their line")


def _is_collinear(points: Array) -> bool:
    return is_rank_deficient(points, 1, _COLLINEARITY_TOLERANCE)


def _estimate_image_size(pixels: Points2D) -> ImageSize:
    """Return the size of an image that is centred on the bounding box of `pixels`."""
    width, height = np.maximum(pixels.min(axis=0) + pixels.max(axis=0), _MIN_ESTIMATED_IMAGE_SIDE_PX)
    return int(width), int(height)


def _compute_truncated_cost(fit: CameraFit | None, pixel_sigma: float) -> float:
    """Compute a truncated quadratic loss over all points, which is comparable between different inlier sets."""
    if fit is None:
        return np.inf
    return float((np.minimum(fit.reprojection_errors / pixel_sigma, _TRUNCATION_SIGMAS) ** 2).sum())


def _is_poor(fit: CameraFit | None, pixel_sigma: float) -> bool:
    """Check whether the errors exceed those of accurate points with one mistake among them."""
    return fit is None or fit.outlier_count > 1 or fit.residual_variance > (_MAX_GOOD_FIT_SIGMAS * pixel_sigma) ** 2


def _check_focal_observable(fit: CameraFit, pixel_sigma: float) -> None:
    """Raise if a much longer or shorter focal length fits the points about equally well."""
    residual_sigma = estimate_residual_sigma(fit.cost, fit.degrees_of_freedom, pixel_sigma)
    factors = (FOCAL_AMBIGUITY_FACTOR, 1 / FOCAL_AMBIGUITY_FACTOR)
    cost_increase = min(fit.refit_with_scaled_focal(factor).cost for factor in factors) - fit.cost
    if cost_increase >= (_MIN_FOCAL_SEPARATION_SIGMAS * residual_sigma) ** 2:
        return
    if residual_sigma > _MAX_NOMINAL_RESIDUAL_SIGMAS * pixel_sigma:
        raise SitesynthError(
            f"the reprojection error of about {residual_sigma:.0f} px is too large to determine the focal length; "
            "check the measurements, and add points"
        )
    raise SitesynthError(
        "the points show too little perspective (a top-down or distant view), so the focal length and the camera "
        f"height are ambiguous; {_DEPTH_RANGE_HINT}"
    )


def _check_above_ground(pose: Pose, inlier_points: Points3D, point_extent_m: float) -> None:
    camera_height = pose.position[2]
    if camera_height > 0:
        return
    # Mirrored coplanar points fit exactly, with the camera on the other side of their plane.
    if np.ptp(inlier_points[:, 2]) < _MAX_FLAT_HEIGHT_FRACTION * point_extent_m:
        raise SitesynthError(_LEFT_HANDED_MESSAGE)
    raise SitesynthError(
        f"the estimated camera is below the ground, at z = {camera_height:.2f} m; z must be the height above the "
        "ground, positive upwards"
    )


def _describe_fit(fit: CameraFit, pose: Pose, world_points: Points3D, pixel_sigma: float) -> list[str]:
    """Return notes on outliers, large residuals, the selected lens model and the world frame."""
    notes = [
        f"point {index + 1} is an outlier (reprojection error {fit.reprojection_errors[index]:.1f} px), "
        "and is excluded from the fit"
        for index in np.flatnonzero(~fit.inlier_mask)
    ]
    if np.sqrt(fit.residual_variance) > LARGE_RESIDUAL_SIGMAS * pixel_sigma:
        notes.append("the reprojection errors are large; check for measurement errors, uneven ground or distortion")
    if len(world_points) < _MIN_POINTS_FOR_OUTLIER_REJECTION:
        notes.append(f"with fewer than {_MIN_POINTS_FOR_OUTLIER_REJECTION} points, an incorrect one may be undetected")
    if extra_parameters := [name for name in fit.free_intrinsics if name != IntrinsicParameter.FOCAL]:
        notes.append(f"also estimated from the points: {', '.join(extra_parameters)}")
    if fit.model == "fisheye" and fit.free_intrinsics and is_rank_deficient(world_points, 2, PLANARITY_TOLERANCE):
        notes.append("from coplanar points, a fisheye's height may be 10% off; add points above the ground")
    min_height = world_points[fit.inlier_mask, 2].min()
    if not is_upright(pose):
        notes.append("the estimated camera is sideways or upside down; check that z is up, or specify the up axis")
    elif abs(min_height) > MAX_GROUND_OFFSET_M:
        notes.append(f"the ground plane is assumed to be z = 0, but the lowest point has z = {min_height:g}")
    return notes
