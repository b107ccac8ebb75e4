"""Depth estimation for frames that have only labels and a camera, by standing the labelled objects on a plane."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ....common.arrays import Array, DepthMap, IdMap, Mask, Points2D
from ....common.categories import CITYSCAPES_CLASS_IDS, get_cityscapes_class_id
from ..geometry import polygons
from ..geometry.camera import Camera
from ..site.placement import FOOTPRINT_CORNER_INDICES
from . import class_groups
from .driving_frame import DrivingFrame


class Segment(NamedTuple):
    """The pixels of one value of an id map, as their bounding `window` and their `mask` within it."""

    instance_id: int
    window: polygons.ImageSlices
    mask: Mask


class _HeightPrior(NamedTuple):
    """The distribution of a class's height in the image, in metres at the depth of its nearest point."""

    mean_m: float
    relative_std: float


_HEIGHT_PRIORS = {
    CITYSCAPES_CLASS_IDS["person"]: _HeightPrior(1.72, 0.06),
    CITYSCAPES_CLASS_IDS["car"]: _HeightPrior(1.55, 0.1),
}
_MAX_HEIGHT_RATIO = 1.25
"""An object is assumed to be at most this multiple of its class's mean height."""
_PITCH_STD_RAD = 0.012
"""Of the road ahead, relative to the calibrated ground plane."""
_MIN_SLOPE_STD = 0.003
_MAX_ROAD_SLOPE = 0.05
_SLOPE_REGULARIZATION_M2 = 400
_MAX_VEHICLE_DEPTH_SPAN_M = 5.0
"""A vehicle's overhangs are above the ground, so the ground plane alone would overestimate their depth."""
_RELATIVE_DEPTH_ERROR = 0.025
_MAX_DEPTH_M = 150.0
_EGO_LANE_LENGTH_M = 12.0
_EGO_LANE_HALF_WIDTH_M = 1.2


def iter_segments(instance_ids: IdMap, is_selected: Array | None = None) -> Iterator[Segment]:
    """Yield the segment of each id in ascending order, or only of the ids in the lookup table `is_selected`."""
    from scipy.ndimage import find_objects  # slow to import

    for instance_id, window in enumerate(find_objects(instance_ids + 1)):
        if window and (is_selected is None or is_selected[instance_id]):
            yield Segment(instance_id, window, instance_ids[window] == instance_id)


def estimate_depth_from_ids(frame: DrivingFrame) -> DrivingFrame:
    """Return `frame` with a depth map that is estimated from its `instance_ids`."""
    assert frame.instance_ids is not None
    instance_ids, camera = frame.instance_ids, frame.camera
    height, width = instance_ids.shape
    flat_mask = class_groups.IS_FLAT[instance_ids]
    ray_slopes = frame.compute_ray_slopes(slice(0, height), slice(0, width))
    instances = list(iter_segments(instance_ids, class_groups.IS_INSTANCE))
    road_slope = _estimate_road_slope(camera, ray_slopes, flat_mask, instances)
    plane_depth = _compute_plane_depth(camera, ray_slopes + road_slope)

    # Walls, poles and vegetation get the depth of the ground at the bottom of their vertical run of pixels.
    run_ids = np.where(class_groups.IS_POLE[instance_ids], CITYSCAPES_CLASS_IDS["pole"], instance_ids)
    rows = np.arange(height, dtype=np.int16)[:, None]
    run_end_rows = np.where(run_ids != np.roll(run_ids, -1, axis=0), rows + 1, height - 1).clip(0, height - 1)
    contact_rows = np.minimum.accumulate(run_end_rows[::-1], axis=0)[::-1]
    contact_depth = np.take_along_axis(plane_depth * flat_mask, contact_rows, axis=0)
    depth = np.where(flat_mask, plane_depth, contact_depth) * ~class_groups.IS_NON_GEOMETRY[instance_ids]

    for segment in instances:
        column_depths = _estimate_column_depths(camera, segment, plane_depth)
        depth[segment.window][segment.mask] = np.broadcast_to(column_depths, segment.mask.shape)[segment.mask]
    return replace(frame, depth=depth.astype(np.float32), relative_depth_error=_RELATIVE_DEPTH_ERROR)


def estimate_depth_from_boxes(frame: DrivingFrame, is_unoccluded: Array) -> DrivingFrame:
    """Return `frame` with a depth map that is estimated from its 3D `boxes`, and with those as its exclusion mask.

    Boxes give no information about walls. The ground is therefore limited to the ego lane and to the lines of sight to
    the boxes selected by the (N,) `is_unoccluded`.
    """
    camera = frame.camera
    width, height = camera.size
    footprints = frame.boxes[:, FOOTPRINT_CORNER_INDICES]
    corner_x, corner_z = footprints[..., 0].ravel(), footprints[..., 2].ravel()
    road_slope = float(corner_x @ corner_z / (corner_x @ corner_x + _SLOPE_REGULARIZATION_M2))

    ego_lane = shapely.box(0, -_EGO_LANE_HALF_WIDTH_M, _EGO_LANE_LENGTH_M, _EGO_LANE_HALF_WIDTH_M)
    sight_regions = [
        shapely.MultiPoint([camera.position[:2], *footprint[:, :2]]).convex_hull
        for footprint in footprints[is_unoccluded]
    ]
    ground_mask = np.zeros((height, width), np.uint8)
    for region in (ego_lane, *sight_regions):
        vertices = shapely.get_coordinates(region)
        ground_points = np.c_[vertices, road_slope * vertices[:, 0]]
        _fill_polygon(ground_mask, polygons.project_convex_hull(camera, ground_points), 1)
    ray_slopes = frame.compute_ray_slopes(slice(0, height), slice(0, width))
    depth = _compute_plane_depth(camera, ray_slopes + road_slope) * ground_mask

    box_mask = np.zeros((height, width), np.uint8)
    for corners in sorted(frame.boxes, key=lambda corners: -corners[:, 0].min()):
        outline = polygons.project_convex_hull(camera, corners)
        _fill_polygon(depth, outline, max(camera.world_to_camera(corners)[:, 2].min(), 1))
        _fill_polygon(box_mask, outline, 1)
    return replace(frame, depth=depth, exclusion_mask=box_mask > 0)


def _fill_polygon(image: Array, outline: Points2D, value: float) -> None:
    if len(outline):
        cv2.fillPoly(image, [outline.round().astype(np.int32)], (float(value),))


def _compute_plane_depth(camera: Camera, ray_slopes: Array) -> DepthMap:
    """Compute the depth of the ground from the rays' slopes relative to it. It is 0 near and above the horizon."""
    depth = (float(camera.position[2]) / np.maximum(ray_slopes, 1e-6)).astype(np.float32)
    return depth * (depth < _MAX_DEPTH_M)


def _estimate_road_slope(camera: Camera, ray_slopes: Array, flat_mask: Mask, instances: list[Segment]) -> float:
    """Estimate the road's rise per metre, as the weighted median of the slopes that the height priors imply."""
    slopes, standard_errors = [0.0], [_PITCH_STD_RAD]
    for instance_id, (rows, columns), mask in instances:
        prior = _HEIGHT_PRIORS.get(get_cityscapes_class_id(instance_id))
        is_ground_below = flat_mask[rows.stop : rows.stop + 2, columns][:, mask[-1]]
        if prior and is_ground_below.size and is_ground_below.mean() > 0.5 and rows.start > 0:
            expected_ray_slope = camera.position[2] * len(mask) / camera.focal[1] / prior.mean_m
            slopes.append(expected_ray_slope - float(ray_slopes[rows.stop, (columns.start + columns.stop) // 2]))
            standard_errors.append(np.hypot(expected_ray_slope * prior.relative_std, _MIN_SLOPE_STD))
    order = np.argsort(slopes)
    cumulative_weights = np.cumsum(1 / np.array(standard_errors)[order])
    median_slope = slopes[order[np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2)]]
    return float(np.clip(median_slope, -_MAX_ROAD_SLOPE, _MAX_ROAD_SLOPE))


def _estimate_column_depths(camera: Camera, segment: Segment, plane_depth: DepthMap) -> Array:
    """Estimate the (w,) depth of an instance in each of its columns.

    A vehicle touches the ground along the lower edge of its convex hull, and any other object at its lowest row.
    """
    height, width = segment.mask.shape
    contact_rows = np.full(width, height - 1)
    if class_groups.IS_VEHICLE[segment.instance_id]:
        hull_mask = np.zeros((height, width), np.uint8)
        cv2.fillConvexPoly(hull_mask, cv2.convexHull(cv2.findNonZero(segment.mask.view(np.uint8))), (1,))
        contact_rows -= hull_mask[::-1].argmax(axis=0)
    depths = plane_depth[segment.window][contact_rows, np.arange(width)]
    depths = np.where(depths > 0, depths, _MAX_DEPTH_M)
    min_depth = depths.min()
    if prior := _HEIGHT_PRIORS.get(get_cityscapes_class_id(segment.instance_id)):  # its base may be occluded
        min_depth = min(min_depth, _MAX_HEIGHT_RATIO * prior.mean_m * camera.focal[1] / height)
    return np.minimum(depths - depths.min(), _MAX_VEHICLE_DEPTH_SPAN_M) + min_depth
