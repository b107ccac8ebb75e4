"""The corrected frames of a fit. Each round that adds some stores all of them as a COCO dataset with two splits."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .....common.datasets.coco import read_coco_file
from .....common.datasets.records import ImageRecord
from .....common.errors import SitesynthError
from .....common.files import open_atomic_directory
from ...teacher import select_uniform_indices
from ..coco_writer import write_coco_file
from ..layout import ANNOTATIONS_FILENAME, FitLayout

HELD_OUT_FILENAME = "val.json"
HELD_OUT_FRACTION = 0.25
MAX_HELD_OUT_FRAME_COUNT = 60
MIN_FRAME_COUNT = 2
"""With objects: one to train on, and one to hold out."""


@dataclass(frozen=True)
class Corrections:
    """Frames with human labels. A frame never changes its split, so no model has been trained on a held-out one."""

    training_records: Sequence[ImageRecord] = ()
    held_out_records: Sequence[ImageRecord] = ()

    @property
    def records(self) -> list[ImageRecord]:
        return [*self.training_records, *self.held_out_records]

    def merge(self, records: Sequence[ImageRecord]) -> "Corrections":
        """Replace the labels of the frames that have the same file name, and divide the others between the splits.

        Raises:
            SitesynthError: If a split would have no object.
        """
        records_by_name: dict[str, ImageRecord] = {}
        for record in records:  # Label Studio lists a frame once for each submission, the latest first
            records_by_name.setdefault(record.path.name, record)
        training_records, held_out_records = (
            [records_by_name.pop(record.path.name, record) for record in split]
            for split in (self.training_records, self.held_out_records)
        )
        # Frames with and without objects are divided separately, so that each split has its share of both.
        for has_objects in (True, False):
            added = [record for record in records_by_name.values() if _has_objects(record) == has_objects]
            training_count, held_out_count = (
                sum(_has_objects(record) == has_objects for record in split)
                for split in (training_records, held_out_records)
            )
            target_count = _compute_held_out_count(training_count + held_out_count + len(added))
            indices = select_uniform_indices(len(added), min(max(target_count - held_out_count, 0), len(added)))
            held_out_records += [added[index] for index in indices]
            training_records += [record for index, record in enumerate(added) if index not in indices]
        if not all(any(map(_has_objects, split)) for split in (training_records, held_out_records)):
            raise SitesynthError(
                f"at least {MIN_FRAME_COUNT} reviewed frames with objects are required, one of them to hold out, "
                f"got {sum(map(_has_objects, [*training_records, *held_out_records]))}"
            )
        return Corrections(training_records, held_out_records)

    def has_same_labels(self, other: "Corrections") -> bool:
        return list(map(_get_labels, self.records)) == list(map(_get_labels, other.records))


def find_corrections_directory(layout: FitLayout) -> Path | None:
    """Return the dataset of the layout's round or else of the latest earlier one, or None if there is none."""
    directories = (item.corrections_directory for item in layout.list_rounds_backwards())
    return next((directory for directory in directories if directory.exists()), None)


def read_corrections(layout: FitLayout) -> Corrections:
    """Return the frames that apply to the layout's round."""
    if directory := find_corrections_directory(layout):
        return Corrections(
            read_coco_file(directory / ANNOTATIONS_FILENAME).images,
            read_coco_file(directory / HELD_OUT_FILENAME).images,
        )
    return Corrections()


def write_corrections(layout: FitLayout, corrections: Corrections, categories: Sequence[str]) -> None:
    """Write the dataset of the layout's round, which must not have started."""
    # A process may have written it, and stopped before it recorded the round.
    shutil.rmtree(layout.corrections_directory, ignore_errors=True)
    with open_atomic_directory(layout.corrections_directory) as directory:
        splits = {ANNOTATIONS_FILENAME: corrections.training_records, HELD_OUT_FILENAME: corrections.held_out_records}
        for filename, records in splits.items():
            renumbered_records = [replace(record, id=number) for number, record in enumerate(records, 1)]
            write_coco_file(directory / filename, renumbered_records, categories)


def _compute_held_out_count(frame_count: int) -> int:
    if frame_count < MIN_FRAME_COUNT:
        return 0
    return min(math.ceil(HELD_OUT_FRACTION * frame_count), MAX_HELD_OUT_FRAME_COUNT)


def _has_objects(record: ImageRecord) -> bool:
    return any(not annotation.ignored for annotation in record.annotations)


def _get_labels(record: ImageRecord) -> tuple[object, ...]:
    return record.path.name, frozenset(record.annotations), record.unlabelled_categories
