"""Active learning: the ranking of frames by how much their labels would teach the detector."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .....common.arrays import Array
from .....common.datasets.boxes import compute_pairwise_iou
from .....common.datasets.records import Detection
from .....common.datasets.scores import CONFIDENT_SCORE, POSSIBLE_SCORE
from .....evaluation.metrics.agreement import MATCH_IOU_THRESHOLD
from .thumbnails import compute_thumbnail_distance, has_duplicate

CERTAIN_OBJECT_VALUE = 0.25
"""The value of an object that is surely detected, whose box may still be off. A likely error adds up to 1."""
EMPTY_FRAME_VALUE = 0.5
"""Any frame may show objects that both models miss."""
MAX_RARITY_WEIGHT = 3


@dataclass(frozen=True)
class Candidate:
    """A frame that could be reviewed. All scores are normalized.

    Attributes:
        teacher_detections: None if the teacher did not see the frame.
    """

    frame_index: int
    thumbnail: Array
    detections: Sequence[Detection]
    teacher_detections: Sequence[Detection] | None = None


def rank_candidates(
    candidates: Sequence[Candidate], max_count: int, labelled_thumbnails: Sequence[Array] = ()
) -> list[Candidate]:
    """Select frames greedily, the most valuable first. There are no duplicates among them and the labelled frames.

    A frame's value is the sum of its objects' values. An object counts less as it overlaps one in a selected frame,
    so that a fixture is reviewed once, and a frame counts less as it resembles a selected one.
    """
    candidates = [item for item in candidates if not has_duplicate(item.thumbnail, labelled_thumbnails)]
    if not candidates:
        return []
    rarity_weights = _compute_rarity_weights(candidates)
    boxes, values = map(list, zip(*(_compute_object_values(item, rarity_weights) for item in candidates), strict=True))
    overlaps = [np.zeros(len(object_values)) for object_values in values]
    distances = np.full(len(candidates), np.inf)
    remaining_indices = list(range(len(candidates)))
    selected: list[Candidate] = []
    while remaining_indices and len(selected) < max_count:
        novelties = np.ones(len(candidates))
        if selected:
            novelties = np.minimum(distances / np.median(distances[remaining_indices]), 1)
        gains = [
            novelties[index] * (EMPTY_FRAME_VALUE + values[index] @ (1 - overlaps[index] ** 2))
            for index in remaining_indices
        ]
        best_index = remaining_indices[int(np.argmax(gains))]
        best = candidates[best_index]
        selected.append(best)
        remaining_indices = [
            index for index in remaining_indices if not has_duplicate(candidates[index].thumbnail, [best.thumbnail])
        ]
        for index in remaining_indices:
            ious = compute_pairwise_iou(boxes[index], boxes[best_index]).max(axis=1, initial=0)
            overlaps[index] = np.maximum(overlaps[index], ious)
            distance = compute_thumbnail_distance(candidates[index].thumbnail, best.thumbnail)
            distances[index] = min(distances[index], distance)
    return selected


def _compute_rarity_weights(candidates: Sequence[Candidate]) -> dict[str, float]:
    counts = Counter(
        item.category for candidate in candidates for item in candidate.detections if item.score >= CONFIDENT_SCORE
    )
    return {name: min((max(counts.values()) / count) ** 0.5, MAX_RARITY_WEIGHT) for name, count in counts.items()}


def _compute_object_values(candidate: Candidate, rarity_weights: Mapping[str, float]) -> tuple[Array, Array]:
    """Return the (N, 4) boxes that either model finds possible, and the (N,) value of a label for each."""
    detections = [item for item in candidate.detections if item.score >= POSSIBLE_SCORE]
    scores = np.array([item.score for item in detections])
    error_probabilities = (1 - np.abs(2 * scores - 1)) ** 2
    if candidate.teacher_detections is not None:
        teacher_detections = [item for item in candidate.teacher_detections if item.score >= CONFIDENT_SCORE]
        is_unconfirmed = (scores >= CONFIDENT_SCORE) & ~_find_matched(detections, candidate.teacher_detections)
        is_matched = _find_matched(teacher_detections, detections)
        missed = [teacher_detections[index] for index in np.flatnonzero(~is_matched)]
        detections += missed
        error_probabilities = np.r_[np.maximum(error_probabilities, is_unconfirmed), np.ones(len(missed))]
        scores = np.r_[scores, [item.score for item in missed]]
    weights = np.array([rarity_weights.get(item.category, MAX_RARITY_WEIGHT) for item in detections])
    boxes = np.reshape([item.box for item in detections], (-1, 4))
    return boxes, weights * (error_probabilities + CERTAIN_OBJECT_VALUE * (scores >= CONFIDENT_SCORE))


def _find_matched(detections: Sequence[Detection], others: Sequence[Detection]) -> Array:
    """Return whether each detection overlaps one of `others` that has its category."""
    ious = compute_pairwise_iou([item.box for item in detections], [item.box for item in others])
    is_same_category = np.equal.outer(
        np.array([item.category for item in detections], object), np.array([item.category for item in others], object)
    )
    return np.asarray(((ious >= MATCH_IOU_THRESHOLD) & is_same_category).any(axis=1))
