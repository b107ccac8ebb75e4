"""The import of `--labels`: the selection of reviewed frames, the lookup of their images, and the check of classes."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .....common.cli import logger
from .....common.datasets.box_conventions import check_declared_size
from .....common.datasets.boxes import build_ignore_annotations
from .....common.datasets.pixels import read_record_image
from .....common.datasets.records import Annotation, ImageRecord
from .....common.errors import SitesynthError, prefix_errors
from .....common.files import write_atomic
from .....common.footage import Footage, sample_evenly
from .....common.images import (
    ImageSize,
    check_aspect_ratio,
    encode_image,
    read_image_size,
    resize_to_camera,
)
from .....common.run_directory import DIGEST_LENGTH
from ...teacher import get_frame_size
from ..coco_writer import BOX_DECIMALS
from ..layout import FitLayout
from .label_files import LabelFile, ReviewEvidence, open_label_file
from .label_studio import UNKNOWN_IMAGE_SIZE
from .review import IGNORE_LABEL, IMAGE_DIRECTORY_NAME, ReviewIndex, find_frame_key, read_review_index
from .store import Corrections

MAX_FRAME_COUNT = 2000
"""A larger dataset is sampled evenly."""
MAX_ROUNDING_PX = 0.25
"""A pre-label that an export has moved by no more than this is unchanged."""
UPLOAD_PREFIX_PATTERN = re.compile(r"^([0-9a-f]{8}(-|__))+")
"""Label Studio adds one such prefix when a file is uploaded, and another when it is exported."""


@dataclass(frozen=True)
class ImportedLabels:
    """The reviewed frames of a label file, with the classes that it has.

    Attributes:
        records: Their images are copies in the fit's directory, named by content, at the size of the cached frames.
        categories: The classes that the annotator looked for.
        review_categories: The classes that have a box in a review frame.
    """

    path: Path
    records: Sequence[ImageRecord]
    categories: frozenset[str]
    review_categories: frozenset[str]

    def merge_into(self, corrections: Corrections, categories: Sequence[str]) -> Corrections:
        """Return `corrections` with these labels, converted to the fit's `categories`.

        Raises:
            SitesynthError: If a class is unknown, or there are too few frames.
        """
        with prefix_errors(self.path):
            self._check_categories(categories)
            return corrections.merge([self._convert_record(record, categories) for record in self.records])

    def warn_of_other_classes(self, categories: Sequence[str]) -> None:
        counts = Counter(item.category for record in self.records for item in record.annotations if not item.ignored)
        if other_names := sorted(counts.keys() - {*categories, IGNORE_LABEL}):
            summary = ", ".join(f"{counts[name]} {name}" for name in other_names)
            logger.warning("%s: the fit does not detect these, so they are ignore regions: %s.", self.path, summary)

    def _check_categories(self, categories: Sequence[str]) -> None:
        """Raise SitesynthError if no class is one of `categories`, or a review frame has a box of another class."""
        unknown_names = self.review_categories - {*categories, IGNORE_LABEL}
        if not unknown_names and self.categories.isdisjoint(categories):
            unknown_names = self.categories
        if unknown_names:
            raise SitesynthError(
                f"unknown class(es) {', '.join(map(repr, sorted(unknown_names)))}: the fit detects only "
                f"{', '.join(categories)}. Rename them, to '{IGNORE_LABEL}' for boxes to leave out, or start a new fit "
                "with --category"
            )

    def _convert_record(self, record: ImageRecord, categories: Sequence[str]) -> ImageRecord:
        """Turn the boxes of other classes into ignore regions, since a van may or may not count as a car."""
        annotations = []
        for item in record.annotations:
            annotations += [item] if item.category in categories else build_ignore_annotations(item.box, categories)
        unlabelled_categories = frozenset(categories) - (self.categories - record.unlabelled_categories)
        return replace(record, annotations=annotations, unlabelled_categories=unlabelled_categories)


def import_labels(path: Path, layout: FitLayout, footage: Footage) -> ImportedLabels:
    """Read the reviewed frames of a label file, and copy their images into the fit.

    Raises:
        SitesynthError: If the file is invalid or has no reviewed frame, or an image is missing or of another camera.
    """
    if path.resolve().is_relative_to(layout.footage_directory.resolve()):
        raise SitesynthError(
            f"{path}: these are pseudo-labels, in which reviewed frames cannot be told from the others; "
            f"correct the frames in {layout.review_directory.parent} instead"
        )
    review = read_review_index(layout)
    frame_size = get_frame_size(footage)
    footage_paths = _index_by_unique_name(footage.files)
    with open_label_file(path) as label_file:
        records = _select_reviewed_records(label_file, review, path)
        if len(records) > MAX_FRAME_COUNT:
            logger.info("%s: %d of its %d frames are used, evenly spaced.", path, MAX_FRAME_COUNT, len(records))
            records = sample_evenly(records, MAX_FRAME_COUNT)
        copies = [
            _copy_frame(_locate_image(record, review, footage_paths, path), frame_size, layout) for record in records
        ]
    review_records = [record for record in records if review.find_originals(record)]
    listed_categories = label_file.categories or (review.categories if review_records else ())
    categories = _collect_categories(records).union(listed_categories)
    return ImportedLabels(path, copies, categories, _collect_categories(review_records))


def _select_reviewed_records(label_file: LabelFile, review: ReviewIndex, path: Path) -> list[ImageRecord]:
    """Drop the frames that nobody may have looked at: those with unchanged pre-labels, and those with no labels."""
    for record in label_file.records:
        if find_frame_key(record.path) and not review.find_originals(record):
            raise SitesynthError(
                f"{path}: {record.path.name} is not in the review directory of this fit, so its edits cannot be told "
                "from its pre-labels. Pass the file to the fit that wrote the frame; any other fit can then take that "
                "fit's corrections/round-N"
            )
    if label_file.review_evidence is ReviewEvidence.IS_LISTED:
        records = list(label_file.records)
    elif label_file.review_evidence is ReviewEvidence.HAS_ANNOTATIONS:
        records = [record for record in label_file.records if record.annotations]
    else:
        records = _select_edited_records(label_file.records, review)
    if not records:
        raise SitesynthError(
            f"{path}: it has no reviewed frame. A frame counts if it was submitted in Label Studio, or else if it has "
            "boxes that differ from its pre-labels"
        )
    if skipped_count := len(label_file.records) - len(records):
        logger.info("%s: %d frame(s) are unchanged or unlabelled, and are not taken as reviewed.", path, skipped_count)
    return records


def _select_edited_records(records: Sequence[ImageRecord], review: ReviewIndex) -> list[ImageRecord]:
    # Unless some pre-label is left, they may never have been imported, and an empty frame is then not an edit.
    has_prelabels = any(
        _count_unchanged_boxes(record, original) for record in records for original in review.find_originals(record)
    )

    def is_edited(record: ImageRecord) -> bool:
        originals = review.find_originals(record)
        if not record.annotations and not (has_prelabels and originals):
            return False
        return not any(
            _count_unchanged_boxes(record, original) == len(record.annotations) == len(original.annotations)
            for original in originals
        )

    return list(filter(is_edited, records))


def _count_unchanged_boxes(record: ImageRecord, original: ImageRecord) -> int:
    return sum(
        any(_is_same_annotation(annotation, prelabel) for prelabel in original.annotations)
        for annotation in _scale_annotations(record, original.size)
    )


def _is_same_annotation(first: Annotation, second: Annotation) -> bool:
    max_error_px = max(abs(value - other) for value, other in zip(first.box, second.box, strict=True))
    return (first.category, first.ignored) == (second.category, second.ignored) and max_error_px <= MAX_ROUNDING_PX


def _locate_image(
    record: ImageRecord, review: ReviewIndex, footage_paths: Mapping[str, Path], label_path: Path
) -> ImageRecord:
    """Return the record with the fit's own copy of a review frame, else its own image, else that of the footage."""
    paths = [original.path for original in review.find_originals(record)]
    paths.append(record.path)
    if footage_path := _find_footage_file(record.path, footage_paths):
        paths.append(footage_path)
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        raise SitesynthError(f"{label_path}: the image {record.path} is missing; export the labels with their images")
    if record.frame_index is not None:
        return record
    size = read_image_size(path)
    if record.size != UNKNOWN_IMAGE_SIZE and path == record.path:
        check_declared_size(record.size, size, path, label_path)
    elif record.size != UNKNOWN_IMAGE_SIZE:
        check_aspect_ratio(record.size, size, record.path)
    return replace(record, path=path, size=size, annotations=_scale_annotations(record, size))


def _find_footage_file(image_path: Path, footage_paths: Mapping[str, Path]) -> Path | None:
    """Match by name, unless the label file names another directory: test/1.jpg is not the footage's train/1.jpg."""
    original_name = UPLOAD_PREFIX_PATTERN.sub("", image_path.name)
    footage_path = footage_paths.get(original_name.lower())
    if footage_path is None or original_name != image_path.name or image_path.parent.is_dir():
        return footage_path
    return footage_path if image_path.parent.name in (IMAGE_DIRECTORY_NAME, footage_path.parent.name) else None


def _copy_frame(record: ImageRecord, size: ImageSize, layout: FitLayout) -> ImageRecord:
    content = encode_image(resize_to_camera(read_record_image(record), size, record.path), ".jpg")
    path = layout.corrected_image_directory / f"{hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]}.jpg"
    if not path.exists():
        write_atomic(path, content)
    annotations = _scale_annotations(record, size)
    return ImageRecord(record.id, path, size, annotations, unlabelled_categories=record.unlabelled_categories)


def _scale_annotations(record: ImageRecord, size: ImageSize) -> list[Annotation]:
    """Return the boxes in the pixels of `size`, rounded as they are stored, and without masks and yaws."""
    if not record.annotations:
        return []
    scales = np.tile(np.divide(size, record.size), 2)
    return [
        Annotation(item.category, tuple((scales * item.box).round(BOX_DECIMALS).tolist()), item.ignored)
        for item in record.annotations
    ]


def _collect_categories(records: Sequence[ImageRecord]) -> frozenset[str]:
    return frozenset(item.category for record in records for item in record.annotations)


def _index_by_unique_name(paths: Sequence[Path]) -> dict[str, Path]:
    """Return {lower-case file name: path}, without the names that several directories have."""
    counts = Counter(path.name.lower() for path in paths)
    return {path.name.lower(): path for path in paths if counts[path.name.lower()] == 1}
