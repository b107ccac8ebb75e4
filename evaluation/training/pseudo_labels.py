"""Fusion of teacher and student detections into pseudo-labels for one real frame.

The two models make different errors. The teacher was trained on real objects, and localizes them accurately. The
student was trained on synthetic objects only, but in this camera's view. The teacher's scores are normalized (see
`common.datasets.scores`), so the same rule suits any teacher.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ...common.categories import RIDDEN_CATEGORIES
from ...common.datasets.boxes import compute_pairwise_coverage, compute_pairwise_iou, suppress_duplicates
from ...common.datasets.records import Annotation, Detection
from ...common.datasets.scores import CONFIDENT_SCORE, MIN_SCORE, POSSIBLE_SCORE

POSITIVE_THRESHOLD = CONFIDENT_SCORE
"""The fused probability from which a box is an object."""
IGNORE_THRESHOLD = POSSIBLE_SCORE
"""The fused probability from which a box is an ignore region instead of background."""
TEACHER_POSITIVE_THRESHOLD = 0.9
"""From this score a teacher's box is an object, and from CONFIDENT_SCORE never background, for any student score."""

TEACHER_LOGIT_WEIGHT = 0.7
MAX_TEACHER_SCORE = 0.99
STUDENT_LOGIT_WEIGHT = 2.0
NEUTRAL_STUDENT_SCORE = 0.27
"""The score that neither raises nor lowers the fused probability."""
MIN_STUDENT_SCORE = 0.1
"""Detections with lower scores are dropped, and missed objects are fused as this score."""
MAX_STUDENT_SCORE = 0.95
STUDENT_ONLY_IGNORE_SCORE = 0.07
STUDENT_ONLY_POSITIVE_SCORE = 0.3
"""The student's scores at IGNORE_THRESHOLD and POSITIVE_THRESHOLD where no teacher gives a second opinion. Real objects
score far lower than synthetic ones, so only what scores almost nothing is taught as background."""

# A fused box is a weighted mean, in which the student's weight decreases linearly with the teacher's score.
MAX_STUDENT_BOX_WEIGHT = 0.75
STUDENT_BOX_WEIGHT_SLOPE = 0.65

MATCH_IOU_THRESHOLD = 0.35
NMS_IOU_THRESHOLD = 0.55
MIN_SAME_OBJECT_IOU = 0.65
MIN_RIDER_COVERAGE = 0.75
"""The fraction of a person's box inside that of a two-wheeler, which includes its rider."""
MAX_PART_COVERAGE = 0.85
"""A box that a more probable object covers by more may be a part of that object, so it is only ignored."""
RIVAL_SCORE_RATIO = 2
MIN_BOX_SIDE_PX = 2


def fuse_detections(
    categories: Sequence[str],
    teacher_categories: Collection[str],
    teacher_detections: Sequence[Detection],
    student_detections: Sequence[Detection] | None,
) -> list[Annotation]:
    """Fuse the detections into pseudo-labels, by descending probability. An object gets one category.

    Boxes with a fused probability in [IGNORE_THRESHOLD, POSITIVE_THRESHOLD) get `ignored=True`.

    Args:
        categories: The categories to label.
        teacher_categories: Those that the teacher can detect. The student alone labels the others.
        teacher_detections: Of any category. If two-wheelers are labelled, their boxes must include the riders.
        student_detections: None if there is no student.
    """
    candidates = [
        candidate
        for name in categories
        for candidate in _fuse_category(
            name, teacher_detections if name in teacher_categories else None, student_detections
        )
    ]
    return [
        Annotation(item.category, item.box, ignored=item.score < POSITIVE_THRESHOLD)
        for item in _remove_conflicts(sorted(candidates, key=lambda item: -item.score))
    ]


def _fuse_category(
    category: str, teacher_detections: Sequence[Detection] | None, student_detections: Sequence[Detection] | None
) -> list[Detection]:
    """Return the boxes from IGNORE_THRESHOLD, with the fused probability as their score."""
    teacher_candidates = _select_candidates(teacher_detections or (), category, MIN_SCORE)
    if student_detections is None:
        candidates = teacher_candidates
    elif teacher_detections is None:
        candidates = [
            replace(item, score=_calibrate_student_score(item.score))
            for item in _select_candidates(student_detections, category, STUDENT_ONLY_IGNORE_SCORE)
        ]
    else:
        student_candidates = _select_candidates(student_detections, category, MIN_STUDENT_SCORE)
        student_candidates = _remove_misclassified(student_candidates, teacher_detections)
        candidates = list(_iter_fused_candidates(teacher_candidates, student_candidates))
    candidates = [item for item in suppress_duplicates(candidates, NMS_IOU_THRESHOLD) if item.score >= IGNORE_THRESHOLD]
    boxes = [item.box for item in candidates]
    is_part = np.tril(compute_pairwise_coverage(boxes, boxes) > MAX_PART_COVERAGE, -1).any(axis=1)
    return [
        replace(item, score=IGNORE_THRESHOLD) if part and item.score < TEACHER_POSITIVE_THRESHOLD else item
        for item, part in zip(candidates, is_part.tolist(), strict=True)
    ]


def _remove_conflicts(candidates: Sequence[Detection]) -> list[Detection]:
    """Drop each box on a more probable object of another category, and each person that rides a two-wheeler.

    `candidates` must be sorted by descending score.
    """
    boxes = [item.box for item in candidates]
    categories = np.array([item.category for item in candidates], str)
    is_object = np.array([item.score >= POSITIVE_THRESHOLD for item in candidates], bool)
    is_ridden = np.isin(categories, RIDDEN_CATEGORIES) & is_object
    is_rider = (compute_pairwise_coverage(boxes, boxes)[:, is_ridden] > MIN_RIDER_COVERAGE).any(axis=1)
    is_rider &= categories == "person"
    is_same_object = np.tril(compute_pairwise_iou(boxes, boxes) > MIN_SAME_OBJECT_IOU, -1)
    is_duplicate = (is_same_object & is_object & ~is_rider).any(axis=1)
    return [candidates[index] for index in np.flatnonzero(~is_rider & ~is_duplicate)]


def _select_candidates(detections: Sequence[Detection], category: str, min_score: float) -> list[Detection]:
    """Return the detections of `category` with score >= `min_score`, after NMS, by descending score."""
    candidates = [
        detection
        for detection in detections
        if detection.category == category and detection.score >= min_score and min(detection.box[2:]) >= MIN_BOX_SIDE_PX
    ]
    return suppress_duplicates(candidates, NMS_IOU_THRESHOLD)


def _remove_misclassified(
    student_candidates: Sequence[Detection], teacher_detections: Sequence[Detection]
) -> list[Detection]:
    """Drop the student's boxes on which the teacher sees another category more clearly, such as a motorcycle for a car.

    The student's mistakes between categories are systematic, so they would otherwise be taught to the detector.
    """
    boxes = [item.box for item in student_candidates]
    is_match = compute_pairwise_iou(boxes, [item.box for item in teacher_detections]) > MATCH_IOU_THRESHOLD
    kept_candidates = []
    for candidate, row in zip(student_candidates, is_match, strict=True):
        matches = [teacher_detections[index] for index in np.flatnonzero(row)]
        own_score = max((item.score for item in matches if item.category == candidate.category), default=0)
        rival_score = max((item.score for item in matches if _is_rival(candidate.category, item.category)), default=0)
        if rival_score < max(POSSIBLE_SCORE, RIVAL_SCORE_RATIO * own_score):
            kept_candidates.append(candidate)
    return kept_candidates


def _is_rival(category: str, other_category: str) -> bool:
    """A teacher often reports only the rider, or the other kind of two-wheeler, so those contradict nothing."""
    return other_category != category and not {category, other_category} <= {"person", *RIDDEN_CATEGORIES}


def _iter_fused_candidates(
    teacher_candidates: Sequence[Detection], student_candidates: Sequence[Detection]
) -> Iterator[Detection]:
    """Greedily match each teacher box to the student box with the highest IoU times score, and fuse each pair.

    Unmatched boxes of either model are kept, with the probability for an object that the other model missed.
    """
    iou_matrix = compute_pairwise_iou(
        [item.box for item in teacher_candidates], [item.box for item in student_candidates]
    )
    student_scores = np.array([item.score for item in student_candidates])
    is_unmatched = np.ones(len(student_candidates), bool)
    for candidate, ious in zip(teacher_candidates, iou_matrix, strict=True):
        box, student_score = np.array(candidate.box, float), MIN_STUDENT_SCORE
        affinities = np.where(is_unmatched & (ious > MATCH_IOU_THRESHOLD), ious * student_scores, 0)
        if affinities.any():
            is_unmatched[affinities.argmax()] = False
            match = student_candidates[int(affinities.argmax())]
            student_score = match.score
            box += (MAX_STUDENT_BOX_WEIGHT - STUDENT_BOX_WEIGHT_SLOPE * candidate.score) * (match.box - box)
        probability = max(_fuse_scores(candidate.score, student_score), _get_min_probability(candidate.score))
        yield replace(candidate, box=tuple(box.tolist()), score=probability)
    for index in np.flatnonzero(is_unmatched):
        yield replace(student_candidates[index], score=_fuse_scores(MIN_SCORE, student_candidates[index].score))


def _calibrate_student_score(score: float) -> float:
    """Return the probability of an object that only the student can detect."""
    scores = STUDENT_ONLY_IGNORE_SCORE, STUDENT_ONLY_POSITIVE_SCORE, 1
    return float(np.interp(score, scores, (IGNORE_THRESHOLD, POSITIVE_THRESHOLD, 1)))


def _get_min_probability(teacher_score: float) -> float:
    if teacher_score >= TEACHER_POSITIVE_THRESHOLD:
        return POSITIVE_THRESHOLD
    return IGNORE_THRESHOLD if teacher_score >= CONFIDENT_SCORE else 0


def _fuse_scores(teacher_score: float, student_score: float) -> float:
    """Return the probability of an object, from a weighted sum of the two models' logits."""
    teacher_logit = logit(min(teacher_score, MAX_TEACHER_SCORE))
    student_logit = logit(min(student_score, MAX_STUDENT_SCORE)) - logit(NEUTRAL_STUDENT_SCORE)
    return float(expit(TEACHER_LOGIT_WEIGHT * teacher_logit + STUDENT_LOGIT_WEIGHT * student_logit))
