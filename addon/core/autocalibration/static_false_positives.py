"""Fixtures that a detector mistakes for a car, such as a road sign or a barrier."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....common.datasets.boxes import compute_pairwise_iou
from ....common.datasets.records import Box, Detection
from ....common.datasets.scores import CONFIDENT_SCORE, POSSIBLE_SCORE
from ....common.footage import sample_evenly
from .detections import FootageDetections

_MIN_FRAME_COUNT = 6
_MAX_FRAME_COUNT = 40
_MIN_RECURRENCE = 0.6
"""The fraction of the frames in which a stationary box is detected."""
_MIN_SAME_POSITION_IOU = 0.5
_MAX_MEDIAN_SCORE = 0.2
"""A parked car usually scores higher."""
_MAX_STATIONARY_FRACTION = 0.4
"""Of the confident detections. With more, the view is a car park, where a stationary box is usually a car."""


def remove_static_false_positives(detections: FootageDetections) -> FootageDetections:
    """In moving traffic, drop the cars that are detected in one position throughout, but with low scores."""
    cars_by_frame = [
        [item for item in detections.by_frame_index[index] if item.category == "car"]
        for index in sample_evenly(sorted(detections.by_frame_index), _MAX_FRAME_COUNT)
    ]
    fixture_boxes = _find_fixtures(cars_by_frame) if len(cars_by_frame) >= _MIN_FRAME_COUNT else []

    def remove_fixtures(items: Sequence[Detection]) -> list[Detection]:
        ious = compute_pairwise_iou([item.box for item in items], fixture_boxes).max(axis=1, initial=0)
        return [
            item
            for item, iou in zip(items, ious, strict=True)
            if item.category != "car" or iou < _MIN_SAME_POSITION_IOU
        ]

    return replace(
        detections, by_frame_index={index: remove_fixtures(items) for index, items in detections.by_frame_index.items()}
    )


def _find_fixtures(cars_by_frame: Sequence[Sequence[Detection]]) -> list[Box]:
    candidates = [car for cars in cars_by_frame for car in cars if car.score >= POSSIBLE_SCORE]
    boxes = [car.box for car in candidates]
    scores_by_frame = []
    for cars in cars_by_frame:
        is_same_position = compute_pairwise_iou(boxes, [car.box for car in cars]) >= _MIN_SAME_POSITION_IOU
        scores_by_frame.append((is_same_position * [car.score for car in cars]).max(axis=1, initial=0))
    is_stationary = np.mean(np.greater(scores_by_frame, 0), axis=0) >= _MIN_RECURRENCE
    is_confident = np.array([car.score >= CONFIDENT_SCORE for car in candidates], bool)
    if np.sum(is_stationary & is_confident) > _MAX_STATIONARY_FRACTION * is_confident.sum():
        return []
    is_fixture = is_stationary & (np.median(scores_by_frame, axis=0) < _MAX_MEDIAN_SCORE)
    return [boxes[index] for index in np.flatnonzero(is_fixture)]
