"""Revision of the pseudo-labels, so that they do not contradict the corrected frames.

The errors of the teacher are systematic: what it misses in one frame, it misses in the others. The last detector that
was trained without corrections has learnt those errors, so its detections in the corrected frames reveal them.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .....common.datasets.boxes import compute_pairwise_coverage, compute_pairwise_iou
from .....common.datasets.coco import read_coco_file
from .....common.datasets.records import Annotation, Detection, ImageRecord
from .....common.footage import sample_evenly
from .....common.images import read_image
from .....evaluation.metrics.agreement import DEFAULT_THRESHOLD, MATCH_IOU_THRESHOLD
from ..coco_writer import write_coco_file
from ..layout import FitLayout
from .comparison import detect_in_records
from .store import read_corrections
from .thumbnails import compute_thumbnail, has_duplicate

MAX_INSPECTED_FRAME_COUNT = 30
MAX_MISSED_FRACTION = 0.05
"""Of a category's objects. Beyond it, the absence of a pseudo-label says too little to be taught as background."""


@dataclass(frozen=True)
class LabelErrors:
    """The errors that the pseudo-labels are assumed to have.

    Attributes:
        incomplete_categories: Those of which many objects are missed.
        false_positives: Detections at positions where no corrected frame has an object of their category.
    """

    incomplete_categories: frozenset[str]
    false_positives: Sequence[Detection]

    def revise_record(self, record: ImageRecord) -> ImageRecord:
        """Turn the likely false positives into ignore regions, and mark the incomplete categories as unlabelled."""
        annotations = [
            replace(item, ignored=True) if _has_match(item, self.false_positives) else item
            for item in record.annotations
        ]
        unlabelled_categories = record.unlabelled_categories | self.incomplete_categories
        return replace(record, annotations=annotations, unlabelled_categories=unlabelled_categories)


def write_revised_pseudo_labels(layout: FitLayout, pseudo_labels_path: Path, device: str) -> None:
    """Write `layout.revised_labels_path`, without the frames that have human labels, whichever their split."""
    corrections = read_corrections(layout)
    inspected_records = sample_evenly(corrections.training_records, MAX_INSPECTED_FRAME_COUNT)
    detections = detect_in_records(_find_uncorrected_run(layout), inspected_records, device)
    errors = estimate_label_errors(inspected_records, detections)
    corrected_thumbnails = [compute_thumbnail(read_image(record.path)) for record in corrections.records]
    dataset = read_coco_file(pseudo_labels_path)
    records = [
        errors.revise_record(record)
        for record in dataset.images
        if not has_duplicate(compute_thumbnail(read_image(record.path)), corrected_thumbnails)
    ]
    write_coco_file(layout.revised_labels_path, records, list(dataset.category_ids))


def estimate_label_errors(
    records: Sequence[ImageRecord], detections_by_record: Sequence[Sequence[Detection]]
) -> LabelErrors:
    """Compare the uncorrected detector's output with the human labels of `records`."""
    all_objects = [item for record in records for item in record.annotations if not item.ignored]
    missed_counts: Counter[str] = Counter()
    false_positives = []
    for record, all_detections in zip(records, detections_by_record, strict=True):
        detections = [item for item in all_detections if item.score >= DEFAULT_THRESHOLD]
        missed_counts.update(
            item.category for item in record.annotations if not item.ignored and not _has_match(item, detections)
        )
        ignore_boxes = [item.box for item in record.annotations if item.ignored]
        false_positives += [
            item
            for item in detections
            if item.category not in record.unlabelled_categories
            and not _has_match(item, all_objects)
            and not (compute_pairwise_coverage([item.box], ignore_boxes) >= MATCH_IOU_THRESHOLD).any()
        ]
    object_counts = Counter(item.category for item in all_objects)
    incomplete = (name for name, count in missed_counts.items() if count > MAX_MISSED_FRACTION * object_counts[name])
    return LabelErrors(frozenset(incomplete), false_positives)


def _has_match(instance: Annotation | Detection, others: Sequence[Annotation | Detection]) -> bool:
    boxes = [other.box for other in others if other.category == instance.category]
    return bool((compute_pairwise_iou([instance.box], boxes) >= MATCH_IOU_THRESHOLD).any())


def _find_uncorrected_run(layout: FitLayout) -> Path:
    corrected_rounds = [item for item in layout.list_rounds_backwards() if item.corrections_directory.exists()]
    return corrected_rounds[-1].previous_run_directory
