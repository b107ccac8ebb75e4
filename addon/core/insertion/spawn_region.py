"""Sampling of the positions and headings that a scenario allows."""

import cv2
import numpy as np

from ....common.arrays import Array, Mask
from ..site.regions import GroundPose, PoseSampler
from . import class_groups
from .scenario import ROAD_VEHICLE_CATEGORIES, Scenario
from .spawn_map import CELL_SIZE_M, SpawnMap, compute_distance_field

_DISTANCE_WEIGHT_EXPONENT = -1.5
"""With uniform weights, most objects would be far away."""
_POSITION_JITTER_CELLS = 0.3
_PERSON_YAW_JITTER_DEG = 15.0
_CAR_YAW_JITTER_DEG = 2
_HEADING_YAWS_DEG = {"across": (90, 270), "along": (0, 180), "towards": (180,), "away": (0,)}
_EGO_PATH_HALF_WIDTH_M = 2.0
_CANDIDATE_YAWS_DEG = np.arange(-30, 31, 3)
_YAW_PENALTY_PER_DEG = 0.004
_LANE_SAMPLE_POINTS_M = (np.arange(-9, 10)[:, None] + np.array([-1.2j, 0, 1.2j])).ravel()
"""Points in a car's lane, as complex numbers: forward + 1j * left."""

# Constraints on a person who emerges from behind a vehicle.
_MAX_SURFACE_DISTANCE_M = 1.0
_MAX_OCCLUDER_DISTANCE_M = 6.5
_MIN_VEHICLE_CLEARANCE_M = 0.35
_LATERAL_CLEARANCE_M = 2.5
"""The obstacle-free distance towards the ego path."""
_VEHICLE_HEIGHT_RANGE_M = (0.9, 2.8)
_MIN_VEHICLE_CELL_COUNT = 8
"""Within 11x11 cells. A post or a person occupies fewer."""
_CAR_LENGTH_M = 4.6


class SpawnRegion:
    """The cells of a spawn map that a scenario allows for one category. Implements `PlacementRegion`."""

    def __init__(self, spawn_map: SpawnMap, scenario: Scenario, category: str) -> None:
        self.categories = (category,)
        self._spawn_map = spawn_map
        self._scenario = scenario
        is_in_range = scenario.is_distance_allowed(spawn_map.distances, category)
        self._cell_indices = np.flatnonzero(_find_allowed_cells(spawn_map, scenario, category) & is_in_range)
        self._cumulative_weights = np.cumsum(spawn_map.distances.take(self._cell_indices) ** _DISTANCE_WEIGHT_EXPONENT)

    def build_pose_sampler(self, rng: np.random.Generator) -> tuple[float, PoseSampler]:
        """Return the region's sampling weight, and a sampler that ignores the object's length."""
        return float(len(self._cell_indices)), lambda _length: self._sample_pose(rng)

    def contains_footprint(self, footprint: Array) -> bool:
        """Return True, because `PlacementValidator` checks the footprint."""
        return True

    def _sample_pose(self, rng: np.random.Generator) -> GroundPose:
        spawn_map, weights = self._spawn_map, self._cumulative_weights
        cell_index = self._cell_indices[np.searchsorted(weights, rng.uniform(0, weights[-1]))]
        jitter = rng.uniform(-_POSITION_JITTER_CELLS, _POSITION_JITTER_CELLS, 2) * CELL_SIZE_M
        x, y = spawn_map.points.reshape(-1, 3)[cell_index, :2] + jitter
        left_offset = spawn_map.offsets.reshape(-1, 2)[cell_index, 1]
        if self.categories[0] not in ROAD_VEHICLE_CATEGORIES:
            return x, y, spawn_map.frame.camera.heading + self._sample_relative_yaw(left_offset, rng)
        yaw = self._estimate_road_yaw(x, y)
        if left_offset > _EGO_PATH_HALF_WIDTH_M:  # oncoming traffic
            yaw += 180
        return x, y, yaw + rng.uniform(-_CAR_YAW_JITTER_DEG, _CAR_YAW_JITTER_DEG)

    def _estimate_road_yaw(self, x: float, y: float) -> float:
        """Return the yaw in degrees, near the camera's heading, of the lane through (x, y) with the most road."""
        yaws = self._spawn_map.frame.camera.heading + _CANDIDATE_YAWS_DEG
        lane_points = x + 1j * y + np.exp(1j * np.radians(yaws))[:, None] * _LANE_SAMPLE_POINTS_M
        cells = self._spawn_map.get_cell_indices(np.dstack([lane_points.real, lane_points.imag]))
        road_fractions = self._spawn_map.surface_masks["road"][cells].mean(axis=1)
        return float(yaws[np.argmax(road_fractions - _YAW_PENALTY_PER_DEG * abs(_CANDIDATE_YAWS_DEG))])

    def _sample_relative_yaw(self, left_offset: float, rng: np.random.Generator) -> float:
        """Sample the yaw in degrees of a person or a custom object, relative to the camera's heading."""
        heading, case = self._scenario.heading, self._scenario.get_case(self.categories[0])
        jitter = rng.uniform(-_PERSON_YAW_JITTER_DEG, _PERSON_YAW_JITTER_DEG)
        if not isinstance(heading, str):
            return heading
        if heading != "any":
            return rng.choice(_HEADING_YAWS_DEG[heading]) + jitter
        if case == "anywhere":
            return rng.uniform(0, 360)
        if case == "crossing":
            return rng.choice(_HEADING_YAWS_DEG["across"]) + jitter
        return np.copysign(90, -left_offset) + jitter  # towards the ego path


def _find_allowed_cells(spawn_map: SpawnMap, scenario: Scenario, category: str) -> Mask:
    case = scenario.get_case(category)
    if category in ROAD_VEHICLE_CATEGORIES:
        return spawn_map.free_mask & spawn_map.surface_masks["road"]
    if case == "crossing":
        is_on_ego_path = abs(spawn_map.offsets[..., 1]) < _EGO_PATH_HALF_WIDTH_M
        return spawn_map.free_mask & spawn_map.surface_masks["road"] & is_on_ego_path
    if case == "emerging":
        return _find_emerging_cells(spawn_map, "road" if scenario.surface == "any" else scenario.surface)
    if scenario.surface == "any":
        return spawn_map.free_mask
    return spawn_map.free_mask & spawn_map.surface_masks[scenario.surface]


def _find_emerging_cells(spawn_map: SpawnMap, surface: str) -> Mask:
    """Return the clear cells that are behind a vehicle, near visible `surface`, and open towards the ego path."""
    vehicle_mask = _find_vehicle_cells(spawn_map)
    is_behind_vehicle = _dilate_forward(cv2.dilate(vehicle_mask, np.ones((1, 5))), _MAX_OCCLUDER_DISTANCE_M)

    # The near end of a vehicle hides the rest of its body, which is therefore missing from the collision map.
    near_ends: Array = cv2.morphologyEx(cv2.dilate(vehicle_mask, np.ones((3, 1))), cv2.MORPH_OPEN, np.ones((1, 5)))
    near_ends &= ~_dilate_forward(np.roll(near_ends, 1, axis=0), _CAR_LENGTH_M / 2)  # merge a boot and a rear window
    hidden_body_mask = _dilate_forward(near_ends, _CAR_LENGTH_M) & ~spawn_map.visible_mask
    is_clear_of_body = compute_distance_field(hidden_body_mask) > _MIN_VEHICLE_CLEARANCE_M

    column_count = round(_LATERAL_CLEARANCE_M / CELL_SIZE_M)
    left_obstacles, right_obstacles = (
        cv2.dilate(spawn_map.collision_mask.view(np.uint8), np.ones((3, column_count)), anchor=(anchor_x, 1))
        for anchor_x in (0, column_count - 1)
    )
    has_clear_path = np.where(spawn_map.offsets[..., 1] < 0, left_obstacles, right_obstacles) == 0
    is_near_surface = compute_distance_field(spawn_map.surface_masks[surface]) < _MAX_SURFACE_DISTANCE_M
    return spawn_map.clearance_mask & is_clear_of_body & is_behind_vehicle & has_clear_path & is_near_surface


def _find_vehicle_cells(spawn_map: SpawnMap) -> Array:
    """Return a uint8 mask of the obstacles that have the height and extent of a vehicle."""
    cloud, frame, heights = spawn_map.cloud, spawn_map.frame, spawn_map.terrain.point_heights
    is_candidate = (cloud.depth > 0) & (heights > 0.3) & (heights < 4)
    if frame.instance_ids is not None:
        is_candidate &= class_groups.IS_VEHICLE[cloud.subsample_image(frame.instance_ids)]
    max_heights: Array = np.zeros(spawn_map.collision_mask.shape, np.float32)
    np.maximum.at(max_heights, spawn_map.get_cell_indices(cloud.points[is_candidate][:, :2]), heights[is_candidate])
    max_heights = cv2.dilate(max_heights, np.ones((5, 5)))

    min_height, max_height = _VEHICLE_HEIGHT_RANGE_M
    mask = (spawn_map.collision_mask & (max_heights > min_height) & (max_heights < max_height)).view(np.uint8)
    mask &= cv2.boxFilter(mask, -1, (11, 11), normalize=False) >= _MIN_VEHICLE_CELL_COUNT
    return mask


def _dilate_forward(cell_mask: Array, distance_m: float) -> Mask:
    """Extend a uint8 `cell_mask` away from the camera by `distance_m`."""
    row_count = round(distance_m / CELL_SIZE_M)
    return cv2.dilate(cell_mask, np.ones((row_count, 1)), anchor=(0, row_count - 1)) > 0
