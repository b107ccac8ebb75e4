"""The comparison of a round's detector with its predecessor, and the rollback of one that scores lower."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from .....common.datasets.pixels import read_record_image
from .....common.datasets.records import Dataset, Detection, ImageRecord
from .....common.datasets.scores import POSSIBLE_SCORE
from .....common.files import open_atomic_directory, write_json
from .....evaluation.inference.loading import load_predictor
from .....evaluation.metrics.agreement import MAX_DETECTIONS_PER_IMAGE, FramePair, select_threshold
from .....evaluation.metrics.coco_ap import compute_coco_ap
from ..layout import FitLayout
from .store import Corrections, read_corrections
from .verdict import LabelComparison, LabelScores


def select_better_detector(layout: FitLayout, categories: Sequence[str], device: str) -> LabelComparison | None:
    """Compare the round's detector with the earlier one, and leave the better in `layout.detector_directory`.

    It is idempotent, and returns None if the fit has no corrections.
    """
    corrections = read_corrections(layout)
    if not corrections.records:
        return None
    # The result is stored first, because a repetition after the rollback would compare a detector with itself.
    if not layout.comparison_path.exists():
        write_json(layout.comparison_path, _compare_detectors(layout, corrections, categories, device).model_dump())
    comparison = LabelComparison.model_validate_json(layout.comparison_path.read_bytes())
    if not comparison.is_accepted:
        _restore_previous_run(layout)
    return comparison


def detect_in_records(model_path: Path, records: Sequence[ImageRecord], device: str) -> list[list[Detection]]:
    predictor = load_predictor(model_path, device)
    return [predictor.detect(read_record_image(record), record.id) for record in records]


def _compare_detectors(
    layout: FitLayout, corrections: Corrections, categories: Sequence[str], device: str
) -> LabelComparison:
    records = corrections.held_out_records
    dataset = Dataset(layout.root, "coco", {name: index for index, name in enumerate(categories, 1)}, records)
    object_counts = Counter(item.category for record in records for item in record.get_objects(categories))
    before, after = (
        _compute_scores(dataset, detect_in_records(directory, records, device), object_counts)
        for directory in (layout.previous_run_directory, layout.detector_directory)
    )
    return LabelComparison(
        frame_count=len(records),
        object_counts=object_counts,
        training_frame_count=len(corrections.training_records),
        before=before,
        after=after,
    )


def _compute_scores(
    dataset: Dataset, detections_by_record: Sequence[Sequence[Detection]], object_counts: Mapping[str, int]
) -> LabelScores:
    detections = [item for items in detections_by_record for item in items if item.category in dataset.category_ids]
    metrics = compute_coco_ap(dataset, detections, max_detections=MAX_DETECTIONS_PER_IMAGE)["classes"]
    weights = [object_counts[name] for name in metrics]
    ap50, ap75 = np.average([(entry["AP50"], entry["AP75"]) for entry in metrics.values()], 0, weights).round(1)
    pairs = list(map(_build_frame_pair, dataset.images, detections_by_record))
    return LabelScores(
        ap50=ap50,
        ap75=ap75,
        category_ap50={name: round(entry["AP50"], 1) for name, entry in metrics.items()},
        threshold=select_threshold(pairs),
    )


def _build_frame_pair(record: ImageRecord, detections: Sequence[Detection]) -> FramePair:
    """Put the labels in the place of a teacher that is certain of each object, and unsure of each ignore region."""
    labels = [
        Detection(record.id, item.category, item.box, POSSIBLE_SCORE if item.ignored else 1)
        for item in record.annotations
    ]
    return FramePair(labels, [item for item in detections if item.category not in record.unlabelled_categories])


def _restore_previous_run(layout: FitLayout) -> None:
    if not layout.rejected_run_directory.exists():
        layout.detector_directory.rename(layout.rejected_run_directory)
    if not layout.detector_directory.exists():
        with open_atomic_directory(layout.detector_directory) as directory:
            shutil.copytree(layout.previous_run_directory, directory, dirs_exist_ok=True)
