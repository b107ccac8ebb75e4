"""The convention for riders: a rider is part of the two-wheeler's box, and not a person. COCO labels them apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..categories import RIDDEN_CATEGORIES
from ..footage import sample_evenly
from .boxes import compute_pairwise_coverage, compute_recurrence
from .records import Detection
from .scores import POSSIBLE_SCORE

_MIN_RIDER_COVERAGE = 0.2
"""The fraction of a rider's box that lies in that of the vehicle."""
_MAX_FOOT_OFFSET = 0.15
"""How far a rider's box may end below the vehicle's, relative to the vehicle's height."""
_MAX_HEIGHT_RATIO = 2.2
"""Of a rider's box to the vehicle's."""
_MIN_PARKED_FRAME_COUNT = 4
_MAX_COMPARED_FRAME_COUNT = 40
_MIN_PARKED_RECURRENCE = 0.6
_MIN_PARKED_IOU = 0.5


def _compute_rider_affinities(person_boxes: ArrayLike, vehicle_boxes: ArrayLike) -> Array:
    """Return how well each of N people sits on each of M two-wheelers, from 0 (not a rider) to 1, as (N, M)."""
    people, vehicles = (np.reshape(boxes, (-1, 4)) for boxes in (person_boxes, vehicle_boxes))
    coverages = compute_pairwise_coverage(people, vehicles)
    person_left, person_top, person_width, person_height = people.T[..., None]
    left, top, width, height = vehicles.T
    offsets = np.abs(person_left + person_width / 2 - left - width / 2) / np.maximum(width / 2, 1)
    is_seated = (person_top + person_height < top + (1 + _MAX_FOOT_OFFSET) * height) & (person_top < top + height / 2)
    is_rider = is_seated & (coverages > _MIN_RIDER_COVERAGE) & (person_height < _MAX_HEIGHT_RATIO * height)
    return np.where(is_rider, np.maximum(1 - offsets, 0) * np.sqrt(coverages), 0)


def merge_riders(detections_by_frame: Mapping[int, Sequence[Detection]]) -> dict[int, list[Detection]]:
    """Extend the box of each two-wheeler to its riders, and drop those from the people. Scores must be normalized.

    A parked two-wheeler has no rider, although people walk behind it.
    """
    boxes_by_frame = [
        [item.box for item in detections if item.category in RIDDEN_CATEGORIES]
        for detections in sample_evenly(list(detections_by_frame.values()), _MAX_COMPARED_FRAME_COUNT)
    ]
    merged_by_frame = {}
    for frame_index, detections in detections_by_frame.items():
        is_parked = np.array([item.category in RIDDEN_CATEGORIES for item in detections], bool)
        recurrences = compute_recurrence([item.box for item in detections], boxes_by_frame, _MIN_PARKED_IOU)
        is_parked &= (recurrences >= _MIN_PARKED_RECURRENCE) & (len(boxes_by_frame) >= _MIN_PARKED_FRAME_COUNT)
        merged_by_frame[frame_index] = [
            *compress(detections, is_parked),
            *_merge_frame_riders(list(compress(detections, ~is_parked))),
        ]
    return merged_by_frame


def _merge_frame_riders(detections: Sequence[Detection]) -> list[Detection]:
    """A detector may report one vehicle as both a motorcycle and a bicycle, so a rider extends one box of each."""
    people = [item for item in detections if item.category == "person"]
    is_rider = np.zeros(len(people), bool)
    merged = [item for item in detections if item.category not in ("person", *RIDDEN_CATEGORIES)]
    for category in RIDDEN_CATEGORIES:
        vehicles = [item for item in detections if item.category == category]
        scores = np.array([item.score for item in vehicles])
        affinities = _compute_rider_affinities([item.box for item in people], [item.box for item in vehicles])
        affinities *= np.sqrt(scores)
        is_match = (affinities > 0) & (affinities == affinities.max(axis=1, keepdims=True, initial=0))
        is_rider |= is_match[:, scores >= POSSIBLE_SCORE].any(axis=1)
        for vehicle, column in zip(vehicles, is_match.T, strict=True):
            riders = [people[index] for index in np.flatnonzero(column) if people[index].score >= POSSIBLE_SCORE]
            merged.append(_extend_box(vehicle, riders))
    return merged + [people[index] for index in np.flatnonzero(~is_rider)]


def _extend_box(vehicle: Detection, riders: Sequence[Detection]) -> Detection:
    corners = np.reshape([item.box for item in (vehicle, *riders)], (-1, 2, 2)).cumsum(axis=1)
    top_left, bottom_right = corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)
    return replace(vehicle, box=(*top_left.tolist(), *(bottom_right - top_left).tolist()))
