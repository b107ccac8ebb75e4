"""Ground surface estimation from a point cloud: an adaptive height threshold, followed by an isolation forest.

The ground is divided into bands of image columns and logarithmically spaced rings of depth, so that the cells have
similar point counts and are longer than their depth noise. Grids have the shape (rings, bands).
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ....common.arrays import Array, Mask
from ..geometry.camera import Camera
from . import class_groups
from .depth import PointCloud
from .driving_frame import DrivingFrame

_BAND_COUNT = 48
_RING_COUNT = 56
_MIN_DEPTH_M = 2.0
_MAX_DEPTH_M = 80.0
_RING_DEPTHS_M = np.geomspace(_MIN_DEPTH_M, _MAX_DEPTH_M, _RING_COUNT)[:, None]
_HEIGHT_TOLERANCE_M = 0.17
"""The maximum deviation of the ground from the fitted surface, which is about the height of a kerb."""
_HEIGHT_TOLERANCE_PER_METRE = 0.002
"""Allows for noise, which grows with depth."""
_VERTICAL_BASELINE_M = 0.25
_MIN_CELL_POINT_COUNT = 3
_FIT_ITERATION_COUNT = 20
_PLANE_FIT_MAX_DEPTH_M = 25
_PLANE_FIT_LANE_HALF_WIDTH_M = 2.5
_PLANE_FIT_INLIER_THRESHOLD_M = 0.1
_MIN_FOREST_CELL_COUNT = 12
_TREE_COUNT = 24
_ANOMALY_THRESHOLD = 0.66
_MIN_OUTLIER_RESIDUAL = 0.3
"""A fraction of the height tolerance. A cell within it is ground, even if it is anomalous among perfectly flat ones."""


@dataclass(frozen=True, eq=False)
class Terrain:
    """The ground surface of a frame.

    Attributes:
        camera: The camera that defines the cells.
        heights: (rings, bands) world z of the ground, extrapolated where it was not observed.
        point_heights: (h, w) height of each point of the cloud above the ground.
        ground_mask: (h, w) the points of the cloud that are ground.
    """

    camera: Camera
    heights: Array
    point_heights: Array
    ground_mask: Mask

    def interpolate_heights(self, positions: Array) -> Array:
        """Return the (M, N) world z of the ground at (M, N, 2) world `positions`."""
        camera_points = self.camera.world_to_camera(np.dstack([positions, np.zeros(positions.shape[:2])]))
        depths = np.maximum(camera_points[..., 2], _MIN_DEPTH_M)
        columns = camera_points[..., 0] / depths * self.camera.focal[0] + self.camera.principal_point[0]
        return _interpolate_grid(self.heights, *_compute_cell_coordinates(self.camera, columns, depths))


def estimate_terrain(frame: DrivingFrame, cloud: PointCloud) -> Terrain:
    camera, z = frame.camera, cloud.points[..., 2]
    columns = np.broadcast_to(np.arange(z.shape[1]) * cloud.stride, z.shape)
    bands, rings = _compute_cell_coordinates(camera, columns, cloud.depth)
    band_indices = bands.round().clip(0, _BAND_COUNT - 1).astype(int)
    ring_indices = rings.round().clip(0, _RING_COUNT - 1).astype(int)
    cell_indices = ring_indices * _BAND_COUNT + band_indices

    is_candidate = (cloud.depth > _MIN_DEPTH_M) & (cloud.depth < _MAX_DEPTH_M) & ~_find_vertical_points(cloud, camera)
    if frame.instance_ids is not None:
        is_candidate &= class_groups.IS_FLAT[cloud.subsample_image(frame.instance_ids)]
    low_z, median_z, high_z = _compute_cell_quantiles(cell_indices[is_candidate], z[is_candidate], (0.15, 0.5, 0.85))

    heights, is_inlier = _fit_ground_surface(camera, median_z)
    if is_inlier.sum() >= _MIN_FOREST_CELL_COUNT:
        # Where the surface has drifted up a bush or a step, the cells have an anomalous residual or height spread.
        tolerances = _compute_height_tolerance(_RING_DEPTHS_M)
        features = np.stack([median_z - heights, high_z - low_z], axis=-1) / tolerances[..., None]
        is_inlier[is_inlier] = ~_detect_outliers(features[is_inlier])
        heights += _extrapolate_values(median_z - heights, is_inlier)

    point_heights = z - _interpolate_grid(heights, bands, rings)
    is_near_surface = abs(point_heights) < _compute_height_tolerance(cloud.depth)
    return Terrain(camera, heights, point_heights, is_candidate & is_inlier.take(cell_indices) & is_near_surface)


def _compute_height_tolerance(depths: Array) -> Array:
    return _HEIGHT_TOLERANCE_M + _HEIGHT_TOLERANCE_PER_METRE * depths


def _compute_cell_coordinates(camera: Camera, columns: Array, depths: Array) -> tuple[Array, Array]:
    """Convert image `columns` and `depths` to fractional band and ring coordinates."""
    rings_per_log_unit = (_RING_COUNT - 1) / np.log(_MAX_DEPTH_M / _MIN_DEPTH_M)
    rings = np.log(np.maximum(depths, _MIN_DEPTH_M) / _MIN_DEPTH_M) * rings_per_log_unit
    bands = columns * (_BAND_COUNT / camera.size[0]) - 0.5
    return bands.astype(np.float32), rings.astype(np.float32)


def _interpolate_grid(grid: Array, bands: Array, rings: Array) -> Array:
    return cv2.remap(grid.astype(np.float32), bands, rings, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _find_vertical_points(cloud: PointCloud, camera: Camera) -> Mask:
    """Return the points on or just in front of a steep surface, by the slope to a point higher in the image."""
    rows, columns = np.indices(cloud.depth.shape)
    baseline_rows = _VERTICAL_BASELINE_M * camera.focal[1] / cloud.stride / np.maximum(cloud.depth, _MIN_DEPTH_M)
    upper_rows = (rows - np.ceil(baseline_rows).astype(int)).clip(0)
    upper_indices = upper_rows * columns.shape[1] + columns
    height_steps = cloud.points[..., 2].take(upper_indices) - cloud.points[..., 2]
    depth_steps = abs(cloud.depth.take(upper_indices) - cloud.depth)
    return (height_steps > 0.7 * _VERTICAL_BASELINE_M) & (height_steps > 0.25 * depth_steps)


def _compute_cell_quantiles(cell_indices: Array, values: Array, quantiles: tuple[float, ...]) -> list[Array]:
    """Compute a (rings, bands) grid for each of `quantiles` of the (N,) `values`. Cells with few values get NaN."""
    order = np.argsort(cell_indices * 1e3 + values.clip(-400, 400))  # by cell, and then by value
    sorted_values = np.append(values[order], np.float32("nan"))
    counts = np.bincount(cell_indices, minlength=_RING_COUNT * _BAND_COUNT)
    starts = np.cumsum(counts) - counts
    grids = []
    for quantile in quantiles:
        indices = np.where(counts >= _MIN_CELL_POINT_COUNT, starts + (counts * quantile).astype(int), -1)
        grids.append(sorted_values[indices].reshape(_RING_COUNT, _BAND_COUNT))
    return grids


def _fit_ground_surface(camera: Camera, measured_heights: Array) -> tuple[Array, Mask]:
    """Fit a plane, and then deform it iteratively through the cells near it. Return its heights and the inliers."""
    heights = _fit_ground_plane(camera, measured_heights)
    for _ in range(_FIT_ITERATION_COUNT):
        is_inlier = abs(measured_heights - heights) < _compute_height_tolerance(_RING_DEPTHS_M)
        heights += _extrapolate_values(measured_heights - heights, is_inlier)
    return heights, is_inlier


def _fit_ground_plane(camera: Camera, measured_heights: Array) -> Array:
    """Return the heights of the plane with the most inliers among the near cells, by a grid search."""
    depths = _RING_DEPTHS_M
    band_columns = (np.arange(_BAND_COUNT) + 0.5) * camera.size[0] / _BAND_COUNT
    lateral_distances = abs((band_columns - camera.principal_point[0]) / camera.focal[0] * depths)
    weights = np.where(lateral_distances < _PLANE_FIT_LANE_HALF_WIDTH_M, 1, 0.3) * (depths < _PLANE_FIT_MAX_DEPTH_M)
    is_used = np.isfinite(measured_heights) & (weights > 0)

    slopes, offsets = (grid.reshape(-1, 1) for grid in np.mgrid[-0.09:0.091:0.0075, -0.4:0.41:0.08])
    residuals = measured_heights[is_used] - offsets - slopes * np.broadcast_to(depths, is_used.shape)[is_used]
    inlier_scores = np.maximum(1 - (residuals / _PLANE_FIT_INLIER_THRESHOLD_M) ** 2, 0) @ weights[is_used]
    penalties = abs(offsets + 10 * slopes).ravel()  # the distance from z = 0 at a depth of 10 m
    best_index = np.argmax(inlier_scores - penalties)
    return np.repeat(offsets[best_index] + slopes[best_index] * depths, _BAND_COUNT, axis=1)


def _extrapolate_values(values: Array, is_known: Mask) -> Array:
    """Smooth the known values and extend them to the surrounding cells, by normalized convolution."""
    values_and_weights = np.dstack([np.where(is_known, values, 0), is_known])
    narrow_blur = cv2.GaussianBlur(values_and_weights, (0, 0), 2.0, sigmaY=1.0)
    wide_blur = cv2.GaussianBlur(values_and_weights, (0, 0), 8, sigmaY=5)
    blurred = narrow_blur + 0.02 * wide_blur
    return blurred[..., 0] / (blurred[..., 1] + 1e-5)


def _detect_outliers(features: Array) -> Array:
    """Return the (N,) outlier flags of (N, 2) `features`, which are fractions of the height tolerance."""
    # scikit-learn is slow to import, and only this function needs it.
    from sklearn.ensemble import IsolationForest  # type: ignore[import-untyped]

    scores = -IsolationForest(n_estimators=_TREE_COUNT, random_state=0).fit(features).score_samples(features)
    return (scores > _ANOMALY_THRESHOLD) & (abs(features).max(axis=1) > _MIN_OUTLIER_RESIDUAL)
