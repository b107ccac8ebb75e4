"""Statistics of the observed traffic: category fractions, regions, and object counts per frame."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import shapely

from ....common.categories import CATEGORY_IDS
from .camera_estimation import CameraEstimate
from .depth_bands import split_regions_by_depth
from .observations import MIN_OBSERVATION_COUNT, ObjectObservation
from .regions import RegionEstimate, estimate_category_regions
from .scene_geometry import SceneGeometry

_MIN_CATEGORY_FRACTION = 0.06
"""A secondary category with a smaller fraction may consist of misclassifications."""
_MIN_LORRY_COUNT = 3
"""Lower than for other categories, since lorries vary so much that most match no shape prior."""
_MIN_RELIABLE_SIZE_PX = 20
_MIN_RELIABLE_OBSERVATION_COUNT = 5 * MIN_OBSERVATION_COUNT
_DUPLICATE_BOX_RESOLUTION_PX = 4
_REGION_MARGIN_M = 2
_COUNT_PERCENTILES = (5, 95)
_LOWER_BOUND_FACTOR = 0.7
_MIN_LABELLED_COUNT_RANGE = (1, 3)
"""It oversamples the rare categories."""
_MIN_DISTRACTOR_COUNT_RANGE = (0, 1)
_MAX_OBJECT_COUNT = 150
_MIN_OBSERVED_FRACTION = 0.25
"""It limits the count of a category that is extrapolated from the observations of others."""


def estimate_category_fractions(
    observations: Sequence[ObjectObservation], labelled_categories: Sequence[str]
) -> dict[str, float]:
    """Return the fractions of `labelled_categories`, followed by those of the other frequent categories."""
    classified = [observation for observation in observations if observation.category]
    reliable = [observation for observation in classified if max(observation.bbox[2:]) >= _MIN_RELIABLE_SIZE_PX]
    counted = reliable if len(reliable) > _MIN_RELIABLE_OBSERVATION_COUNT else classified
    counts = Counter(str(observation.category) for observation in counted)
    min_count = max(_MIN_CATEGORY_FRACTION * counts.total(), MIN_OBSERVATION_COUNT)
    frequent_categories = {category for category, count in counts.items() if count >= min_count}
    if counts["lorry"] >= _MIN_LORRY_COUNT:
        frequent_categories.add("lorry")
    categories = [*labelled_categories, *sorted(frequent_categories.difference(labelled_categories))]
    return {category: counts[category] / max(counts.total(), 1) for category in categories}


def estimate_regions(
    estimate: CameraEstimate,
    observations: Sequence[ObjectObservation],
    categories: Iterable[str],
    labelled_categories: Sequence[str],
) -> list[RegionEstimate]:
    """Estimate the ground map for `categories`.

    All vehicles share the regions of cars, and unlabelled people get only their fallback region. A category with too
    few observations uses those of all categories.
    """
    # A waiting object is observed repeatedly in the same box, and would otherwise form a region of its own.
    observations_by_box = {
        tuple(np.round(np.divide(observation.bbox, _DUPLICATE_BOX_RESOLUTION_PX))): observation
        for observation in observations
        if observation.category
    }
    distinct = list(observations_by_box.values())
    traffic_positions = np.array([observation.position for observation in distinct])
    regions: list[RegionEstimate] = []
    for region_category in dict.fromkeys(map(get_region_category, categories)):
        matching = [
            observation for observation in distinct if get_region_category(observation.category) == region_category
        ]
        if len(matching) < MIN_OBSERVATION_COUNT:
            matching = distinct
        category_regions = estimate_category_regions(
            estimate.camera, region_category, matching, estimate.road_direction, traffic_positions
        )
        if region_category == "person" and "person" not in labelled_categories:
            regions.append(category_regions[-1])
        else:
            regions += split_regions_by_depth(estimate.camera, category_regions, distinct)
    return regions


def estimate_count_ranges(geometry: SceneGeometry, regions: Sequence[RegionEstimate]) -> dict[str, tuple[int, int]]:
    """Estimate the range of objects per frame for each category in `geometry.category_fractions`.

    The objects in unclassified blobs are distributed over the categories by their fractions. A category without
    observations gets its count from its fraction, and a custom category that of all traffic.
    """
    observations, category_fractions = geometry.observations, geometry.category_fractions
    mapped_ground = shapely.union_all([region.shape for region in regions]).buffer(_REGION_MARGIN_M)
    is_mapped = shapely.contains_xy(mapped_ground, *np.array([observation.position for observation in observations]).T)
    mapped_observations = [observations[index] for index in np.flatnonzero(is_mapped)]
    observed_categories = {observation.category for observation in observations}
    observed_fraction = sum(value for name, value in category_fractions.items() if name in observed_categories)
    observed_fraction = max(observed_fraction, _MIN_OBSERVED_FRACTION)
    count_ranges: dict[str, tuple[int, int]] = {}
    for category, fraction in category_fractions.items():
        counts_by_frame = dict.fromkeys(geometry.frame_indices, 0.0)
        is_observed = category in observed_categories
        if not is_observed:
            fraction = fraction / observed_fraction if category in CATEGORY_IDS else 1
        for observation in mapped_observations:
            if observation.category == category:
                counts_by_frame[observation.frame_index] += observation.object_count
            elif observation.category is None or not is_observed:
                counts_by_frame[observation.frame_index] += observation.object_count * fraction
        total_fraction = sum(region.fraction for region in regions if region.category == get_region_category(category))
        lower, upper = np.percentile(list(counts_by_frame.values()), _COUNT_PERCENTILES)
        min_lower, min_upper = (
            _MIN_LABELLED_COUNT_RANGE if category in geometry.categories else _MIN_DISTRACTOR_COUNT_RANGE
        )
        count_ranges[category] = (
            int(np.clip(lower * _LOWER_BOUND_FACTOR, min_lower, _MAX_OBJECT_COUNT)),
            int(np.clip(np.ceil(upper * max(total_fraction, 1)), min_upper, _MAX_OBJECT_COUNT)),
        )
    return count_ranges


def get_region_category(category: str | None) -> str:
    """Return the category whose regions the objects of `category` use."""
    return "person" if category == "person" else "car"
