"""Rejection of candidate poses by collision, by occlusion ratio, and by occlusion of existing annotations."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ....assets.library import AssetLibrary
from ....common.arrays import Mask, Points3D
from ..geometry import polygons
from ..geometry.camera import Camera
from ..site.frame_spec import Instance
from . import class_groups
from .driving_frame import DrivingFrame
from .label_depth import iter_segments
from .occlusion import compute_coarse_occlusion_mask, compute_occlusion_mask
from .scenario import ROAD_VEHICLE_CATEGORIES, Scenario
from .spawn_map import SpawnMap

_OCCLUSION_RANGES = {"anywhere": (0, 0.45), "crossing": (0, 0.1), "emerging": (0.2, 0.7)}
"""The fraction of a person that real surfaces may occlude, for each case."""
_MAX_COVERED_FRACTION = 0.5
"""The fraction of a labelled person, a labelled 3D box or an inserted object that inserted objects may cover."""
_MIN_IN_FRAME_FRACTION = 0.6
_MAX_EXCLUDED_FRACTION = 0.002
_MAX_POROUS_OCCLUSION_FRACTION = 0.01
_MIN_MEASURED_DEPTH_FRACTION = 0.7
_MIN_CAR_ROAD_FRACTION = 0.85
_MAX_CAR_GROUND_VARIATION_M = 0.22


class _WindowedMask(NamedTuple):
    """The `mask` of an object within `image[window]`."""

    window: polygons.ImageSlices
    mask: Mask


class PlacementValidator:
    """Validates the poses of one frame in sequence. Each accepted pose constrains the later ones."""

    def __init__(self, spawn_map: SpawnMap, scenario: Scenario, library: AssetLibrary) -> None:
        self._spawn_map = spawn_map
        self._scenario = scenario
        self._library = library
        self._coverage_counts = np.zeros(spawn_map.frame.depth.shape, np.uint8)
        """The number of accepted objects at each pixel."""
        self._real_masks = list(_iter_labelled_masks(spawn_map.frame))
        self._inserted_masks: list[_WindowedMask] = []

    def validate_pose(self, candidate: Instance) -> Instance | None:
        """Return `candidate` at the height of the ground if its pose is accepted, or else None."""
        if not self._has_valid_footprint(candidate):
            return None
        camera = self._spawn_map.frame.camera
        instance = replace(candidate, position=self._spawn_map.project_to_ground(*candidate.position[:2]))
        hull_points = instance.to_world(self._library[instance.model].hull_vertices)
        silhouette = _rasterize_hull(camera, hull_points, _MIN_IN_FRAME_FRACTION)
        if not silhouette:
            return None
        mean_depth = camera.world_to_camera(hull_points)[:, 2].mean()
        if self._is_sufficiently_visible(instance, silhouette, mean_depth) and self._try_register_mask(silhouette):
            return instance
        return None

    def _has_valid_footprint(self, instance: Instance) -> bool:
        """Check for collisions and the distance range. A vehicle must also be on a flat part of the road."""
        spawn_map = self._spawn_map
        cells = spawn_map.get_footprint_cells(instance.get_box_corners(self._library[instance.model]))
        distance = np.hypot(*(instance.position - spawn_map.frame.camera.position)[:2])
        if spawn_map.collision_mask[cells].any() or not self._scenario.is_distance_allowed(distance, instance.category):
            return False
        if instance.category not in ROAD_VEHICLE_CATEGORIES:
            return True
        is_road = spawn_map.surface_masks["road"][cells]
        road_heights = spawn_map.points[cells][is_road, 2]
        if len(road_heights) < _MIN_CAR_ROAD_FRACTION * len(is_road):
            return False
        return bool(np.ptp(road_heights) <= _MAX_CAR_GROUND_VARIATION_M)

    def _is_sufficiently_visible(self, instance: Instance, silhouette: _WindowedMask, depth: float) -> bool:
        """Check that the occlusion by real surfaces is within the scenario's range, and can be composited."""
        frame = self._spawn_map.frame
        window, mask = silhouette
        if frame.exclusion_mask is not None and frame.exclusion_mask[window][mask].mean() > _MAX_EXCLUDED_FRACTION:
            return False
        if frame.instance_ids is None:  # GrabCut is too slow to run for every candidate
            occluded_mask = compute_coarse_occlusion_mask(frame, window, depth, instance.position[2]) & mask
        else:
            occluded_mask = compute_occlusion_mask(frame, window, depth, instance.position[2], mask) & mask

        min_occlusion, max_occlusion = _OCCLUSION_RANGES[self._scenario.get_case(instance.category)]
        area = mask.sum()
        if not min_occlusion <= occluded_mask.sum() / area <= max_occlusion:
            return False
        if self._has_occluded_keypoints(instance, _WindowedMask(window, occluded_mask), max_occlusion):
            return False

        if frame.instance_ids is not None:
            porous_area = class_groups.IS_POROUS[frame.instance_ids[window][occluded_mask]].sum()
            return bool(porous_area < _MAX_POROUS_OCCLUSION_FRACTION * area)
        if not frame.edge_tolerance_px:
            return True
        # Missing depth may conceal an occluder. The top third of the object is often in front of the sky.
        is_measured = frame.depth[window][mask][area // 3 :] > 0
        return bool(is_measured.mean() > _MIN_MEASURED_DEPTH_FRACTION)

    def _has_occluded_keypoints(self, instance: Instance, occlusion: _WindowedMask, max_fraction: float) -> bool:
        """Return whether the nose, or more than `max_fraction` of the keypoints, is occluded.

        The convex hull of a walking person is mostly empty, so its occluded area alone is not a sufficient test.
        """
        keypoints = self._library[instance.model].keypoints
        if keypoints is None:
            return False
        (rows, columns), occluded_mask = occlusion
        pixels = self._spawn_map.frame.camera.project_points(instance.to_world(keypoints[np.isfinite(keypoints[:, 0])]))
        max_pixel = np.array(occluded_mask.shape[::-1]) - 1
        x, y = np.clip(np.nan_to_num(pixels) - (columns.start, rows.start), 0, max_pixel).astype(int).T
        is_occluded = occluded_mask[y, x]
        return bool(is_occluded.mean() > max_fraction or is_occluded[0])

    def _try_register_mask(self, silhouette: _WindowedMask) -> bool:
        """Record `silhouette` and return True, unless any real or inserted object would then be covered too much."""
        counts = self._coverage_counts
        counts[silhouette.window] += silhouette.mask
        covered_fractions = [np.mean(counts[window][mask] > 0) for window, mask in self._real_masks]
        covered_fractions += [np.mean(counts[window][mask] > 1) for window, mask in (*self._inserted_masks, silhouette)]
        if max(covered_fractions) > _MAX_COVERED_FRACTION:
            counts[silhouette.window] -= silhouette.mask
            return False
        self._inserted_masks.append(silhouette)
        return True


def _iter_labelled_masks(frame: DrivingFrame) -> Iterator[_WindowedMask]:
    """Yield the masks of the labelled people and 3D boxes."""
    if frame.instance_ids is not None:
        for segment in iter_segments(frame.instance_ids, class_groups.IS_HUMAN):
            yield _WindowedMask(segment.window, segment.mask)
    for corners in frame.boxes:
        if silhouette := _rasterize_hull(frame.camera, corners, min_in_frame_fraction=0):
            yield silhouette


def _rasterize_hull(camera: Camera, points: Points3D, min_in_frame_fraction: float) -> _WindowedMask | None:
    """Rasterize the projected convex hull of `points`, or return None if too little of it is within the image."""
    outline = polygons.project_convex_hull(camera, points)
    window = polygons.compute_bounding_slices(camera, outline)
    if not window:
        return None
    rows, columns = window
    mask = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.uint8)
    cv2.fillPoly(mask, [(outline - (columns.start, rows.start)).round().astype(np.int32)], (1,))
    if mask.sum() > min_in_frame_fraction * cv2.contourArea(outline.astype(np.float32)):
        return _WindowedMask(window, mask > 0)
    return None
