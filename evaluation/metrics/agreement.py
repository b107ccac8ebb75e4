"""Measures of a detector that need no labels: agreement with a teacher, and detections that never move."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...common.datasets.boxes import compute_pairwise_coverage, compute_pairwise_iou, compute_recurrence
from ...common.datasets.records import Annotation, Dataset, Detection, ImageRecord
from ...common.datasets.scores import CONFIDENT_SCORE
from ...common.footage import sample_evenly
from .coco_ap import compute_coco_ap

POOLED_CATEGORY = "object"
MAX_DETECTIONS_PER_IMAGE = 500
MATCH_IOU_THRESHOLD = 0.5
CANDIDATE_THRESHOLDS = np.arange(0.2, 0.71, 0.05).round(2)
DEFAULT_THRESHOLD = 0.3
MIN_STATIC_FRAME_COUNT = 3
MAX_STATIC_FRAME_COUNT = 40
MIN_STATIC_FRAME_FRACTION = 0.75
MIN_STATIC_IOU = 0.6
MIN_SUPPORT_IOU = 0.3


class FramePair(NamedTuple):
    """Both models' detections in one frame. The teacher's scores are normalized."""

    teacher_detections: Sequence[Detection]
    detections: Sequence[Detection]

    def select_categories(self, categories: Collection[str]) -> "FramePair":
        return FramePair(*([item for item in items if item.category in categories] for items in self))


def compute_agreement(pairs: Sequence[FramePair], is_recall_only: bool = False) -> float:
    """Compute the AP50, from 0 to 100, against the better half of the teacher's confident detections.

    Its other detections are ignore regions, since many of them are wrong or too small to matter. All categories are
    pooled, so that a rare one does not dominate. There must be at least one confident detection.

    Args:
        pairs: One for each frame.
        is_recall_only: Return the percentage of those objects that are detected at DEFAULT_THRESHOLD instead.
    """
    scores = [item.score for pair in pairs for item in pair.teacher_detections if item.score >= CONFIDENT_SCORE]
    references = [_build_reference(pair.teacher_detections, float(np.median(scores))) for pair in pairs]
    if is_recall_only:
        object_scores, _ = _match_detections(pairs, references)
        return 100 * float(np.mean(np.greater_equal(object_scores, DEFAULT_THRESHOLD)))
    images = [ImageRecord(image_id, Path(), (1, 1), reference) for image_id, reference in enumerate(references)]
    detections = [
        Detection(image_id, POOLED_CATEGORY, item.box, item.score)
        for image_id, pair in enumerate(pairs)
        for item in pair.detections
    ]
    dataset = Dataset(Path(), "coco", {POOLED_CATEGORY: 1}, images)
    return float(compute_coco_ap(dataset, detections, max_detections=MAX_DETECTIONS_PER_IMAGE)["AP50"])


def select_threshold(pairs: Sequence[FramePair]) -> float:
    """Return the threshold with the best F1 against the teacher's confident detections, or the middle one of a tie."""
    references = [_build_reference(pair.teacher_detections, CONFIDENT_SCORE) for pair in pairs]
    object_scores, false_positive_scores = _match_detections(pairs, references)
    true_counts, false_counts = (
        np.less_equal.outer(CANDIDATE_THRESHOLDS, scores).sum(axis=1)
        for scores in (object_scores, false_positive_scores)
    )
    if not true_counts.any():
        return DEFAULT_THRESHOLD
    f1_scores = 2 * true_counts / (true_counts + false_counts + len(object_scores))
    best_thresholds = CANDIDATE_THRESHOLDS[f1_scores == f1_scores.max()]
    return float(best_thresholds[len(best_thresholds) // 2])


def find_static_false_positives(pairs: Sequence[FramePair], threshold: float) -> list[list[Detection]]:
    """Return each frame's detections from `threshold` that recur in most frames, where the teacher never sees one."""
    if len(pairs) < MIN_STATIC_FRAME_COUNT:
        return [[] for _ in pairs]
    sampled_pairs = sample_evenly(pairs, MAX_STATIC_FRAME_COUNT)
    sampled_boxes = [[item.box for item in pair.detections if item.score >= threshold] for pair in sampled_pairs]
    teacher_boxes = [item.box for pair in sampled_pairs for item in pair.teacher_detections]
    static_detections = []
    for pair in pairs:
        detections = [item for item in pair.detections if item.score >= threshold]
        boxes = [item.box for item in detections]
        is_recurring = compute_recurrence(boxes, sampled_boxes, MIN_STATIC_IOU) >= MIN_STATIC_FRAME_FRACTION
        is_unsupported = (compute_pairwise_iou(boxes, teacher_boxes) < MIN_SUPPORT_IOU).all(axis=1)
        static_detections.append([detections[index] for index in np.flatnonzero(is_recurring & is_unsupported)])
    return static_detections


def _build_reference(teacher_detections: Sequence[Detection], min_score: float) -> list[Annotation]:
    return [Annotation(POOLED_CATEGORY, item.box, ignored=item.score < min_score) for item in teacher_detections]


def _match_detections(
    pairs: Sequence[FramePair], references: Sequence[Sequence[Annotation]]
) -> tuple[list[float], list[float]]:
    """Return the score of each reference object's best detection, or 0, and the scores of the false positives."""
    object_scores: list[float] = []
    false_positive_scores: list[float] = []
    for pair, reference in zip(pairs, references, strict=True):
        boxes, scores = [item.box for item in pair.detections], np.array([item.score for item in pair.detections])
        ious = compute_pairwise_iou([item.box for item in reference if not item.ignored], boxes)
        coverages = compute_pairwise_coverage(boxes, [item.box for item in reference if item.ignored])
        is_match = ious >= MATCH_IOU_THRESHOLD
        object_scores += (is_match * scores).max(axis=1, initial=0).tolist()
        false_positive_scores += scores[~is_match.any(axis=0) & (coverages < MATCH_IOU_THRESHOLD).all(axis=1)].tolist()
    return object_scores, false_positive_scores
