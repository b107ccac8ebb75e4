"""The built-in categories that are common enough in the footage to be labelled."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ....common.categories import CATEGORY_IDS, RIDDEN_CATEGORIES
from ....common.datasets.boxes import compute_pairwise_iou
from ....common.datasets.records import Box, Detection
from ....common.datasets.scores import CONFIDENT_SCORE, POSSIBLE_SCORE
from .detections import remove_riders

_MIN_STATIC_IOU = 0.7
_STATIC_WEIGHT = 0.25
_MISSED_VEHICLE_FRACTION = 0.15
"""A detector finds only the rider of some two-wheelers, who then counts as a person."""
_MIN_WEIGHT_FRACTION = 0.03
_MIN_OBJECT_COUNT = 5
"""Confident detections at distinct positions."""


def select_categories(frames: Iterable[Sequence[Detection]]) -> list[str]:
    """Return the most prominent built-in category, followed by the other common ones in order of prominence.

    Objects are weighted by their size. One that stays in place counts less, so that parked cars do not outweigh
    passers-by. A rider counts as its two-wheeler only.
    """
    weights = dict.fromkeys(CATEGORY_IDS, 0.0)
    object_counts: Counter[str] = Counter()
    seen_boxes: dict[str, list[Box]] = defaultdict(list)
    for detections in frames:
        detections = [detection for detection in remove_riders(detections) if detection.score >= POSSIBLE_SCORE]
        for category in weights:
            objects = [detection for detection in detections if detection.category == category]
            boxes = np.reshape([detection.box for detection in objects], (-1, 4))
            is_new = compute_pairwise_iou(boxes, seen_boxes[category]).max(axis=1, initial=0) < _MIN_STATIC_IOU
            confidences = np.minimum([detection.score / CONFIDENT_SCORE for detection in objects], 1)
            sizes = np.sqrt(boxes[:, 2:].prod(axis=1))
            weights[category] += float(np.where(is_new, 1, _STATIC_WEIGHT) @ (confidences**3 * sizes))
            object_counts[category] += int(np.sum(is_new & (confidences == 1)))
            seen_boxes[category] += boxes[is_new].tolist()
    weights["person"] -= _MISSED_VEHICLE_FRACTION * sum(weights[name] for name in RIDDEN_CATEGORIES)
    first, *others = sorted(weights, key=lambda category: -weights[category])
    min_weight = _MIN_WEIGHT_FRACTION * sum(weights.values())
    return [
        first,
        *(name for name in others if weights[name] >= min_weight and object_counts[name] >= _MIN_OBJECT_COUNT),
    ]
