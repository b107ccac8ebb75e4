"""Estimation of the sun's direction by matching predicted shadows to the luminance of the ground."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from ....common.arrays import Array, Mask
from ..randomization.lighting import angles_to_direction
from .spawn_map import CELL_SIZE_M, SpawnMap, compute_distance_field

MAX_GROUND_DISTANCE_M = 30.0
"""Beyond this distance, the ground's luminance has too low a resolution."""

_AZIMUTH_STEP_DEG = 15
_CANDIDATE_ELEVATIONS_DEG = (18, 28, 40, 55)
_MIN_FRONT_LIT_RATIO = 4.0
"""If the brightest tenth of the upright surfaces exceeds the ground by this ratio, the sun is behind the camera."""
_CASTER_HEIGHT_RANGE_M = (0.3, 6)
_CASTER_SAMPLE_COUNT = 4000
_MIN_CASTER_POINT_COUNT = 100
_MIN_GROUND_CELL_COUNT = 200
_MIN_CONTRAST_CELL_COUNT = 20
_CONTACT_SHADOW_RADIUS_M = 0.7
"""Within this distance of an obstacle, the ground is dark under any sky."""
_AMBIENT_OCCLUSION_SCALES_M = (0.4, 1, 2.5)
_PATCH_SIZE_M = 2.2
"""The size of the neighbourhood that a cell's luminance is compared with."""
_PATCH_SIZE_CELLS = round(_PATCH_SIZE_M / CELL_SIZE_M) | 1
_MIN_CORRELATION = 0.1
_MIN_RELIABLE_CORRELATION = 0.2
"""A lower correlation is accepted only with a contrast of at least `_MAX_CONTRAST`."""
# Ratios of the luminance of lit ground to that of shadowed ground.
_MIN_CONTRAST = 2.4
_MAX_CONTRAST = 8.0


@dataclass(frozen=True)
class SunEstimate:
    """The sun's direction in degrees, and the natural logarithm of the luminance of shadowed and of lit ground."""

    azimuth: float
    elevation: float
    shadow_log_luminance: float
    lit_log_luminance: float


class _ShadowFeatureExtractor:
    """Converts a map of the ground to a unit vector, so that the dot product of two is their partial correlation.

    Under any sky, the ground is darker near obstacles and brighter in the distance. Those trends are projected out.

    Args:
        valid_mask: (h, w) the cells to use.
        obstacle_distances: (h, w) metres to the nearest obstacle.
        camera_distances: (h, w) metres to the camera.
    """

    def __init__(self, valid_mask: Mask, obstacle_distances: Array, camera_distances: Array) -> None:
        self._valid_weights = valid_mask.astype(np.float32)
        self._cell_indices = np.flatnonzero(valid_mask)
        self._valid_fractions = self._compute_patch_means(self._valid_weights)
        self._distance_weights = camera_distances.take(self._cell_indices) ** -0.5
        trends = [np.exp(-obstacle_distances / scale) for scale in _AMBIENT_OCCLUSION_SCALES_M]
        trends.append(np.log1p(camera_distances))
        self._trend_basis, _ = np.linalg.qr(np.stack([self._apply_high_pass(trend) for trend in trends], axis=1))

    def extract_features(self, values: Array) -> Array:
        details = self._apply_high_pass(values)
        residuals = details - self._trend_basis @ (details @ self._trend_basis)
        return residuals / (np.linalg.norm(residuals) + 1e-3)

    def _apply_high_pass(self, values: Array) -> Array:
        local_means = self._compute_patch_means(values * self._valid_weights) / self._valid_fractions
        return (values.take(self._cell_indices) - local_means) * self._distance_weights

    def _compute_patch_means(self, values: Array) -> Array:
        return cv2.blur(values, (_PATCH_SIZE_CELLS, _PATCH_SIZE_CELLS)).take(self._cell_indices)


def build_sun_from_angles(azimuth: float, elevation: float, ground_log_luminance: Array) -> SunEstimate:
    """Estimate the contrast of a sun with a known direction. Uniform ground is assumed to be entirely lit."""
    shadow_level, lit_level = np.percentile(ground_log_luminance, (10, 85)) if len(ground_log_luminance) else (0, 0)
    log_contrast = np.clip(lit_level - shadow_level, *np.log((_MIN_CONTRAST, _MAX_CONTRAST)))
    return SunEstimate(azimuth, elevation, lit_level - log_contrast, lit_level)


def estimate_sun(spawn_map: SpawnMap, log_luminance: Array) -> SunEstimate | None:
    """Search for the direction from which the point cloud's shadows correlate best with the dark parts of the ground.

    Args:
        spawn_map: The ground and point cloud of the frame.
        log_luminance: (h, w) the natural logarithm of the luminance of each point of the cloud.

    Returns:
        None if there is no sufficient evidence of direct sunlight.
    """
    obstacle_distances = compute_distance_field(spawn_map.collision_mask)
    valid_mask = spawn_map.visible_mask & (spawn_map.distances < MAX_GROUND_DISTANCE_M)
    valid_mask &= obstacle_distances > _CONTACT_SHADOW_RADIUS_M
    caster_indices = _sample_shadow_casters(spawn_map)
    if caster_indices is None or valid_mask.sum() < _MIN_GROUND_CELL_COUNT:
        return None
    caster_positions = spawn_map.cloud.points.reshape(-1, 3)[caster_indices, :2]
    caster_heights = spawn_map.terrain.point_heights.take(caster_indices)[:, None]

    cell_log_luminance = spawn_map.sample_image(log_luminance)
    log_ratio = np.percentile(log_luminance.take(caster_indices), 90) - np.median(cell_log_luminance[valid_mask])
    is_front_lit = log_ratio > np.log(_MIN_FRONT_LIT_RATIO)
    azimuths = range(90, 271, _AZIMUTH_STEP_DEG) if is_front_lit else range(0, 360, _AZIMUTH_STEP_DEG)

    left, top, width, height = cv2.boundingRect(valid_mask.view(np.uint8))
    window = slice(top, top + height), slice(left, left + width)
    extractor = _ShadowFeatureExtractor(valid_mask[window], obstacle_distances[window], spawn_map.distances[window])
    ground_values: Array = np.where(valid_mask[window], cell_log_luminance[window], 0).astype(np.float32)
    ground_values = cv2.morphologyEx(ground_values, cv2.MORPH_OPEN, np.ones((3, 3)))  # removes road markings
    darkness_features = extractor.extract_features(-ground_values)

    best_correlation, best_candidate = _MIN_CORRELATION, None
    for azimuth, elevation in product(azimuths, _CANDIDATE_ELEVATIONS_DEG):
        direction = angles_to_direction(azimuth, elevation)
        splats = np.zeros(valid_mask.shape, np.uint8)
        splats[spawn_map.get_cell_indices(caster_positions - caster_heights * direction[:2] / direction[2])] = 1
        shadow_mask = cv2.morphologyEx(splats[window], cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
        correlation = float(darkness_features @ extractor.extract_features(shadow_mask.astype(np.float32)))
        if correlation > best_correlation:
            best_correlation, best_candidate = correlation, (azimuth, elevation, shadow_mask)
    if best_candidate is None:
        return None

    azimuth, elevation, shadow_mask = best_candidate
    levels = _measure_shadow_levels(ground_values, shadow_mask, valid_mask[window])
    if levels is None:
        return None
    shadow_level, lit_level = levels
    min_contrast = _MAX_CONTRAST if best_correlation < _MIN_RELIABLE_CORRELATION else _MIN_CONTRAST
    if lit_level - shadow_level < np.log(min_contrast):
        return None
    shadow_level = max(shadow_level, lit_level - np.log(_MAX_CONTRAST))
    return SunEstimate(float(azimuth), float(elevation), shadow_level, lit_level)


def _sample_shadow_casters(spawn_map: SpawnMap) -> Array | None:
    """Return flat indices of elevated points of the cloud, evenly spaced by surface area, or None if there are few."""
    heights, depth = spawn_map.terrain.point_heights, spawn_map.cloud.depth
    min_height, max_height = _CASTER_HEIGHT_RANGE_M
    is_caster = (heights > min_height) & (heights < max_height) & (depth > 0) & (depth < MAX_GROUND_DISTANCE_M)
    indices = np.flatnonzero(is_caster)
    if len(indices) < _MIN_CASTER_POINT_COUNT:
        return None
    cumulative_areas = np.cumsum(depth.take(indices).astype(float) ** 2)
    sample_areas = np.linspace(0, cumulative_areas[-1], _CASTER_SAMPLE_COUNT, endpoint=False)
    return indices[np.searchsorted(cumulative_areas, sample_areas)]


def _measure_shadow_levels(log_luminance: Array, shadow_mask: Array, valid_mask: Mask) -> tuple[float, float] | None:
    """Return the log luminance inside and just outside the uint8 `shadow_mask`, or None if either has few cells."""
    is_shadowed = shadow_mask > 0
    is_near_shadow = cv2.dilate(shadow_mask, np.ones((_PATCH_SIZE_CELLS, _PATCH_SIZE_CELLS), np.uint8)) > 0
    shadow_values = log_luminance[valid_mask & is_shadowed]
    lit_values = log_luminance[valid_mask & is_near_shadow & ~is_shadowed]
    if min(len(shadow_values), len(lit_values)) < _MIN_CONTRAST_CELL_COUNT:
        return None
    return np.percentile(shadow_values, 35), np.percentile(lit_values, 70)
