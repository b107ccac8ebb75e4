"""Estimation of ground map regions, with their headings and traffic fractions, from object observations."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....common.arrays import Array, Points2D
from ..geometry import ground_plane
from ..geometry.camera import Camera
from .observations import ObjectObservation

_REFERENCE_SIZES_M = {"car": 1.8, "person": 1.7}
"""The width of a car, and the height of a person."""
_MIN_REFERENCE_SIZE_PX = 9
"""The ground map ends at the depth where the reference size projects to this."""
_MAX_COORDINATE_M = 1e4
_MIN_REGION_AREA_M2 = 1
_LONGITUDINAL_MARGINS_M = {"car": 6.0, "person": 1.5}
_LATERAL_MARGIN_M = 1.2
_FALLBACK_MARGINS_M = {"car": 2.5, "person": 5.0}
_FALLBACK_FRACTIONS = {"car": 0.08, "person": 0.2}
"""The fraction of objects in the fallback region, which covers the paths that short footage does not show."""
_FALLBACK_PRIOR_COUNT = 25

_MAX_ROAD_DEVIATION_DEG = 30
_MIN_ALIGNED_FRACTION = 0.65
_ROAD_EXTENSION_FACTOR = 1.6
_ROAD_EXTENSION_M = 20
"""A straight road is extended beyond its observed part, in proportion to that part's length and by a constant."""
_MEDIAN_STRIP_WIDTH_M = 3.2
"""A strip of this width with almost no traffic separates two carriageways."""
_MIN_CARRIAGEWAY_FRACTION = 0.25
"""Compensates for uneven detection rates, such as that of tail lamps against head lamps."""
_MIN_ONE_WAY_AGREEMENT = 0.6
_CARRIAGEWAY_YAW_JITTER_DEG = 3

_MAX_CLUSTER_COUNT = 6
_MIN_OBSERVATIONS_PER_CLUSTER = 30
_MAX_CLUSTERED_OBSERVATIONS = 1500
_ORIENTATION_FEATURE_WEIGHT = 0.12

_MIN_TRACKED_YAW_COUNT = 10
_MIN_TRACKED_FRACTION = 0.4
"""With fewer tracks, they may be only the cross traffic in front of a queue."""
_MIN_FITTED_YAW_COUNT = 30
_CANDIDATE_YAWS_DEG = np.arange(0, 360, 5)
_HEADING_MODELS = ((8, 2), (15, 2), (15, 4), (25, 2))
"""(jitter in degrees, maximum number of yaws), in order of preference."""
_TARGET_UNCOVERED_FRACTION = 0.08
_MAX_UNCOVERED_FRACTION = 0.2


class HeadingDistribution(NamedTuple):
    yaws: tuple[int, ...] = ()
    """The modes, in degrees. Empty for a uniform distribution."""
    jitter: int = 0
    """The maximum deviation from a mode, in degrees."""


@dataclass(frozen=True)
class RegionEstimate:
    category: str
    shape: BaseGeometry
    """On the ground, in metres."""
    fraction: float
    """Of the observed objects. The fractions sum to more than 1 if the regions extend beyond the observations."""
    headings: HeadingDistribution
    description: str = ""


def estimate_category_regions(
    camera: Camera,
    category: str,
    observations: Sequence[ObjectObservation],
    road_direction: Array | None,
    traffic_positions: Points2D,
) -> list[RegionEstimate]:
    """Estimate the regions for "car" or "person".

    The last is a low-density fallback. It encloses the others and `traffic_positions`, which are those of all
    categories, and it has a larger fraction if there are few observations.
    """
    positions = _stack_positions(observations)
    usable_ground = _compute_usable_ground(camera, category, positions)
    observations = [observations[index] for index in np.flatnonzero(_compute_inlier_mask(positions))]
    if road_direction is not None and category == "car" and _is_parallel_to_road(observations, road_direction):
        candidates = _iter_carriageways(observations, road_direction, usable_ground)
    else:
        candidates = _iter_cluster_regions(camera, category, observations, usable_ground)
    regions = [region for region in candidates if region.shape.area > _MIN_REGION_AREA_M2]

    observed_points = shapely.MultiPoint(traffic_positions[_compute_inlier_mask(traffic_positions)])
    hull = shapely.union_all([observed_points, *(region.shape for region in regions)]).convex_hull
    fallback_region = RegionEstimate(
        category,
        hull.buffer(_FALLBACK_MARGINS_M[category], quad_segs=2) & usable_ground,
        max(_FALLBACK_FRACTIONS[category], _FALLBACK_PRIOR_COUNT / (len(observations) + _FALLBACK_PRIOR_COUNT)),
        _estimate_headings(observations, category),
        "low-density fallback that encloses the other regions",
    )
    return [*regions, fallback_region]


def get_max_depth(camera: Camera, category: str) -> float:
    """Return the depth, in metres, at which the ground map of `category` ends."""
    return min(
        camera.focal[0] * _REFERENCE_SIZES_M[category] / _MIN_REFERENCE_SIZE_PX,
        0.95 * ground_plane.compute_max_ground_depth(camera),
    )


def compute_ground_depths(camera: Camera, positions: Points2D) -> Array:
    """Compute the depths of points on the ground."""
    return camera.compute_depths(np.pad(positions, ((0, 0), (0, 1))))


def _is_parallel_to_road(observations: Sequence[ObjectObservation], road_direction: Array) -> bool:
    """Check that most vehicles are parallel to the road. At a junction, its lines may be those of the cross street."""
    alignments = np.array([abs(observation.heading @ road_direction[:2]) for observation in observations])
    return bool(np.mean(alignments > np.cos(np.radians(_MAX_ROAD_DEVIATION_DEG))) >= _MIN_ALIGNED_FRACTION)


def _stack_positions(observations: Sequence[ObjectObservation]) -> Points2D:
    return np.array([observation.position for observation in observations])


def _compute_usable_ground(camera: Camera, category: str, positions: Points2D) -> BaseGeometry:
    """Return the visible ground up to the maximum depth, or further if that is needed to cover most `positions`."""
    max_depth = max(
        get_max_depth(camera, category), 1.1 * float(np.percentile(compute_ground_depths(camera, positions), 75))
    )
    if camera.fisheye:
        return ground_plane.compute_visible_ground(camera) & shapely.Point(0, 0).buffer(max_depth)
    max_y = (max_depth - camera.world_to_camera((0, 0, 0))[2]) / max(camera.rotation[2, 1], 1e-3)
    near_ground = shapely.box(-_MAX_COORDINATE_M, -_MAX_COORDINATE_M, _MAX_COORDINATE_M, min(max_y, _MAX_COORDINATE_M))
    return ground_plane.compute_visible_ground(camera) & near_ground


def _compute_inlier_mask(positions: Points2D) -> Array:
    """Reject isolated positions, which are mostly foliage and birds, by the distance to their third neighbour."""
    from scipy.spatial import KDTree  # slow to import

    distances, _ = KDTree(positions).query(positions, min(4, len(positions)))
    isolation = distances.reshape(len(positions), -1)[:, -1] / (10 + np.linalg.norm(positions, axis=1))
    return isolation <= max(3 * np.percentile(isolation, 90), 0.03)


def _iter_carriageways(
    observations: Sequence[ObjectObservation], road_direction: Array, usable_ground: BaseGeometry
) -> Iterator[RegionEstimate]:
    """Yield a rectangle for each carriageway of a straight road."""
    forward = road_direction[:2] * (1 if road_direction[1] >= 0 else -1)
    road_axes = np.array([forward, (forward[1], -forward[0])])
    longitudinal, lateral = road_axes @ _stack_positions(observations).T
    road_yaw = round(np.degrees(np.arctan2(forward[1], forward[0])))
    directions = np.array(
        [
            np.cos(np.radians(observation.yaw - road_yaw)) if observation.is_tracked else 0.0
            for observation in observations
        ]
    )

    def build_road_section(start: float, end: float, left: float, right: float) -> BaseGeometry:
        return (
            shapely.transform(shapely.box(start, left, end, right), lambda points: points @ road_axes) & usable_ground
        )

    for group in _split_at_median_strips(lateral):
        for indices in _split_by_direction(group, directions):
            if len(indices) < max(0.02 * len(observations), 4):
                continue
            left, right = np.percentile(lateral[indices], (1, 99)) + np.array([-_LATERAL_MARGIN_M, _LATERAL_MARGIN_M])
            start, end = np.percentile(longitudinal[indices], (2, 98))
            extended_start = start - _ROAD_EXTENSION_FACTOR * (end - start) - _ROAD_EXTENSION_M
            extended_end = end + (_ROAD_EXTENSION_FACTOR - 1) * (end - start) + _ROAD_EXTENSION_M
            observed_shape = build_road_section(start, end, left, right)
            shape = build_road_section(extended_start, extended_end, left, right)

            observed_fraction = len(indices) / len(observations)
            fraction = max(observed_fraction, min(4 * observed_fraction, _MIN_CARRIAGEWAY_FRACTION))
            fraction *= float(np.clip(shape.area / max(observed_shape.area, 1), 1, 1.5))
            yaws = _select_carriageway_yaws(road_yaw, directions[indices])
            headings = HeadingDistribution(yaws, _CARRIAGEWAY_YAW_JITTER_DEG)
            description = "one-way carriageway" if len(yaws) == 1 else "two-way road"
            yield RegionEstimate("car", shape, fraction, headings, description)


def _split_at_median_strips(lateral: Array) -> list[Array]:
    """Group the indices of lateral offsets, in ascending order of offset. Those in sparse strips are dropped."""
    order = np.argsort(lateral, kind="stable")
    window = max(len(lateral) // 50, 1)
    window_starts, window_ends = order[:-window], order[window:]
    is_dense = lateral[window_ends] - lateral[window_starts] < _MEDIAN_STRIP_WIDTH_M
    indices = np.union1d(window_starts[is_dense], window_ends[is_dense])
    indices = indices[np.argsort(lateral[indices], kind="stable")]
    return np.split(indices, np.flatnonzero(np.diff(lateral[indices]) > _MEDIAN_STRIP_WIDTH_M) + 1)


def _split_by_direction(indices: Array, directions: Array) -> list[Array]:
    """Split laterally ordered `indices` in two, if the two sides have opposite directions of travel.

    Args:
        indices: Into `directions`.
        directions: The cosine between each observation's motion and the road, or 0 if it is not tracked.
    """
    cumulative = np.cumsum(directions[indices])
    if len(indices) < 2 or abs(cumulative[-1]) > 0.8 * abs(directions[indices]).sum():
        return [indices]
    split_index = int(abs(2 * cumulative - cumulative[-1]).argmax())
    left_sum = cumulative[split_index]
    right_sum = cumulative[-1] - left_sum
    if min(abs(left_sum), abs(right_sum)) > 6 and left_sum * right_sum < 0:
        return np.split(indices, [split_index + 1])
    return [indices]


def _select_carriageway_yaws(road_yaw: int, directions: Array) -> tuple[int, ...]:
    agreement = directions.sum() / max(abs(directions).sum(), 8)
    if agreement > _MIN_ONE_WAY_AGREEMENT:
        return (road_yaw,)
    if agreement < -_MIN_ONE_WAY_AGREEMENT:
        return (road_yaw + 180,)
    return road_yaw, road_yaw + 180


def _iter_cluster_regions(
    camera: Camera, category: str, observations: Sequence[ObjectObservation], usable_ground: BaseGeometry
) -> Iterator[RegionEstimate]:
    """Yield the padded convex hull of each cluster of observations."""
    observations = observations[:: math.ceil(len(observations) / _MAX_CLUSTERED_OBSERVATIONS)]
    labels = _cluster_observations(camera, category, observations)
    positions = _stack_positions(observations)
    yaws = np.radians([observation.yaw for observation in observations])
    margin = _LONGITUDINAL_MARGINS_M[category]
    margins = [margin if observation.is_tracked else margin / 3 for observation in observations]
    offsets = np.c_[np.cos(yaws), np.sin(yaws)] * np.c_[margins]
    for label in np.unique(labels):
        indices = np.flatnonzero(labels == label)
        endpoints = np.concatenate([positions[indices] - offsets[indices], positions[indices] + offsets[indices]])
        shape = shapely.MultiPoint(endpoints).convex_hull.buffer(_LATERAL_MARGIN_M, quad_segs=2) & usable_ground
        headings = _estimate_headings([observations[index] for index in indices], category)
        yield RegionEstimate(category, shape, len(indices) / len(observations), headings)


def _cluster_observations(camera: Camera, category: str, observations: Sequence[ObjectObservation]) -> Array:
    """Return cluster labels, by Ward linkage on the image position and, for tracked vehicles, the orientation."""
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import

    cluster_count = int(np.clip(len(observations) // _MIN_OBSERVATIONS_PER_CLUSTER, 1, _MAX_CLUSTER_COUNT))
    if cluster_count == 1:
        return np.ones(len(observations))
    centres = np.array([observation.contour.mean(axis=0) for observation in observations]) / max(camera.size)
    yaws = np.radians([observation.yaw for observation in observations])
    weights = [
        _ORIENTATION_FEATURE_WEIGHT if observation.is_tracked and category == "car" else 0.0
        for observation in observations
    ]
    orientations = np.c_[np.cos(2 * yaws), np.sin(2 * yaws)] * np.c_[weights]
    return fcluster(linkage(np.c_[centres, orientations], "ward"), cluster_count, "maxclust")


def _estimate_headings(observations: Sequence[ObjectObservation], category: str) -> HeadingDistribution:
    """Greedily select a few yaws that cover most observations, or return a uniform distribution if none do."""
    if category == "person":  # people stop and turn
        return HeadingDistribution()
    yaws = [observation.yaw for observation in observations if observation.is_tracked]
    if len(yaws) < max(_MIN_TRACKED_YAW_COUNT, _MIN_TRACKED_FRACTION * len(observations)):
        yaws = [observation.yaw + flip for observation in observations if observation.category for flip in (0, 180)]
        if len(yaws) < _MIN_FITTED_YAW_COUNT:
            return HeadingDistribution()
    deviations = abs((np.array(yaws) - _CANDIDATE_YAWS_DEG[:, None] + 180) % 360 - 180)
    for jitter, max_mode_count in _HEADING_MODELS:
        kernel = np.maximum(1 - (deviations / (1.5 * jitter)) ** 2, 0)
        uncovered = np.ones(len(yaws))
        mode_indices: list[int] = []
        while len(mode_indices) < max_mode_count and uncovered.mean() > _TARGET_UNCOVERED_FRACTION:
            mode_indices.append(int((kernel @ uncovered).argmax()))
            uncovered[deviations[mode_indices[-1]] <= jitter] = 0
        if uncovered.mean() < _MAX_UNCOVERED_FRACTION:
            return HeadingDistribution(tuple(sorted(_CANDIDATE_YAWS_DEG[mode_indices].tolist())), jitter)
    return HeadingDistribution()
