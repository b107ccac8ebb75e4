"""The frames that are most worth checking, pre-labelled by the detector, in the forms that labelling tools import."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from .....common.categories import list_exported_names
from .....common.datasets.coco import parse_coco_document
from .....common.datasets.records import Annotation, Detection, ImageRecord
from .....common.datasets.scores import CONFIDENT_SCORE, normalize_score
from .....common.files import open_atomic_directory, read_json, write_atomic
from .....common.footage import Footage, sample_evenly
from .....common.images import encode_image, get_image_size, read_image
from .....evaluation.inference.predictor import Predictor
from ...teacher import get_frame_size, select_uniform_indices
from ..coco_writer import write_coco_file
from ..layout import FitLayout
from ..teacher_inference import TeacherPredictionCache
from .cvat import write_cvat_archive
from .label_studio import write_label_studio_config, write_label_studio_tasks
from .selection import Candidate, rank_candidates
from .store import read_corrections
from .thumbnails import compute_thumbnail

REVIEW_FRAME_COUNT = 20
CANDIDATES_PER_MINUTE = 8
CANDIDATE_COUNT_RANGE = (24, 240)
IGNORE_LABEL = "ignore"
"""The label of a region that counts as neither objects nor background."""
IMAGE_DIRECTORY_NAME = "images"
ORIGINAL_LABELS_FILENAME = ".prelabels.json"
"""A hidden copy of the pre-labels, from which edits are recognized even if they were made in place."""
FRAME_KEY_PATTERN = re.compile(r"frame-\d{8}-[0-9a-f]{8}", re.IGNORECASE)
"""The frame index and a digest of the image. It survives the prefixes and suffixes that tools add to file names."""


@dataclass(frozen=True)
class ReviewIndex:
    """What a fit has offered for review.

    Attributes:
        frames: By frame key, a record with the pre-labels of each round that selected the frame.
        categories: The label names.
    """

    frames: dict[str | None, list[ImageRecord]] = field(default_factory=dict)
    categories: set[str] = field(default_factory=set)

    def find_originals(self, record: ImageRecord) -> list[ImageRecord]:
        """Return the pre-labelled versions of a frame, or none if it is not one of this fit's review frames."""
        return self.frames.get(find_frame_key(record.path), [])


def write_review_frames(
    layout: FitLayout, footage: Footage, predictor: Predictor, has_teacher: bool, minutes: float
) -> None:
    """Write `layout.review_directory`, unless it exists or every candidate is labelled already.

    Args:
        layout: That of a finished round.
        footage: Its frames are the candidates.
        predictor: The exported detector. Its detections from `confident_score` are the pre-labels.
        has_teacher: Whether the cached frames have a teacher's detections.
        minutes: The budget of the fit, which sets the number of candidates.
    """
    if layout.review_directory.exists():
        return
    candidate_count = int(np.clip(CANDIDATES_PER_MINUTE * minutes, *CANDIDATE_COUNT_RANGE))
    candidates = list(_iter_candidates(layout, footage, predictor, has_teacher, candidate_count))
    labelled_thumbnails = [compute_thumbnail(read_image(record.path)) for record in read_corrections(layout).records]
    selected = rank_candidates(candidates, REVIEW_FRAME_COUNT, labelled_thumbnails)
    if not selected:
        return
    exported_names = dict(zip(predictor.categories, list_exported_names(predictor.categories), strict=True))
    label_names = list(dict.fromkeys([*exported_names.values(), IGNORE_LABEL]))
    with open_atomic_directory(layout.review_directory) as directory:
        records = _write_images(selected, footage, exported_names, directory / IMAGE_DIRECTORY_NAME)
        for filename in ("annotations.json", ORIGINAL_LABELS_FILENAME):
            write_coco_file(directory / filename, records, label_names)
        write_cvat_archive(directory / "cvat.zip", records, label_names)
        write_label_studio_config(directory / "label-studio.xml", label_names)
        served_directory = f"{layout.review_directory.name}/{IMAGE_DIRECTORY_NAME}"
        write_label_studio_tasks(directory / "label-studio.json", records, served_directory)


def find_frame_key(image_path: Path) -> str | None:
    """Return the part of a file name that identifies a review frame, or None if it is not one."""
    match = FRAME_KEY_PATTERN.search(image_path.name)
    return match.group().lower() if match else None


def read_review_index(layout: FitLayout) -> ReviewIndex:
    """Read the original pre-labels of all rounds."""
    index = ReviewIndex()
    for path in sorted(layout.review_directory.parent.glob(f"*/{ORIGINAL_LABELS_FILENAME}")):
        document = parse_coco_document(read_json(path), path)
        index.categories.update(document.category_ids)
        for image in document.images.values():
            assert image.size is not None
            record = ImageRecord(0, path.parent / image.file_name, image.size, document.annotations[image.id])
            index.frames.setdefault(find_frame_key(record.path), []).append(record)
    return index


def _iter_candidates(
    layout: FitLayout, footage: Footage, predictor: Predictor, has_teacher: bool, max_count: int
) -> Iterator[Candidate]:
    """Run the detector on frames that the teacher saw, for up to half of `max_count`, and on evenly spaced others."""
    cache = TeacherPredictionCache(layout.footage_directory)
    cached_indices = cache.list_frame_indices() if has_teacher else []
    frame_indices = set(sample_evenly(cached_indices, max_count // 2))
    segment_count = footage.frame_count if footage.frame_count <= max_count else max_count - len(frame_indices)
    frame_indices.update(select_uniform_indices(footage.frame_count, segment_count))
    for frame in footage.iter_frames(sorted(frame_indices), get_frame_size(footage)):
        detections = [
            replace(item, score=normalize_score(item.score, predictor.confident_score))
            for item in predictor.detect(frame.image, frame.index)
        ]
        teacher_detections = None
        if frame.index in cached_indices:
            all_detections = cache.read_detections(frame.index)
            teacher_detections = [item for item in all_detections if item.category in predictor.categories]
        yield Candidate(frame.index, compute_thumbnail(frame.image), detections, teacher_detections)


def _write_images(
    candidates: Sequence[Candidate], footage: Footage, exported_names: Mapping[str, str], directory: Path
) -> list[ImageRecord]:
    """Write the frames with names that sort in the order of `candidates`, and return them with their pre-labels."""
    ranks = {candidate.frame_index: rank for rank, candidate in enumerate(candidates, 1)}
    records = []
    for frame in footage.iter_frames(sorted(ranks), get_frame_size(footage)):
        rank = ranks[frame.index]
        content = encode_image(frame.image, ".jpg")
        path = directory / f"{rank:02}-frame-{frame.index:08}-{hashlib.sha256(content).hexdigest()[:8]}.jpg"
        write_atomic(path, content)
        prelabels = _build_prelabels(candidates[rank - 1].detections, exported_names)
        records.append(ImageRecord(rank, path, get_image_size(frame.image), prelabels))
    return sorted(records, key=lambda record: record.id)


def _build_prelabels(detections: Sequence[Detection], exported_names: Mapping[str, str]) -> list[Annotation]:
    """Round the confident boxes to whole pixels, which every export format preserves."""
    prelabels = []
    for detection in detections:
        left, top = np.round(detection.box[:2]).tolist()
        right, bottom = np.round(np.add(detection.box[:2], detection.box[2:])).tolist()
        if detection.score >= CONFIDENT_SCORE and right > left and bottom > top:
            prelabels.append(Annotation(exported_names[detection.category], (left, top, right - left, bottom - top)))
    return prelabels
