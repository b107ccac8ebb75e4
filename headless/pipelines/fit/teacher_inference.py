"""Sampling of frames from the footage, and a cache of the teacher's detections in them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ....addon.core.autocalibration.detections import FootageDetections
from ....addon.core.autocalibration.static_false_positives import remove_static_false_positives
from ....common.arrays import RgbImage
from ....common.categories import RIDDEN_CATEGORIES
from ....common.cli import create_progress_bar
from ....common.datasets.records import Detection
from ....common.datasets.riders import merge_riders
from ....common.errors import SitesynthError
from ....common.files import write_atomic
from ....common.footage import Footage, FootageFrame
from ....common.images import read_image, read_image_size, write_image
from ..teacher import Teacher, get_frame_size, list_sampling_order

HOLD_OUT_INTERVAL = 6
HOLD_OUT_OFFSET = 1
"""Every sixth frame of the sampling order, from the second, is kept out of training."""
MIN_FRAME_COUNT_FOR_HOLD_OUT = 4
UNLABELLED_FRAMES_PER_SECOND = 2
"""Without a teacher, the budget does not limit the frames, but the student has to label them later."""
MIN_UNLABELLED_FRAME_COUNT = 32
LEGACY_DETECTION_KEYS = {"picture": "image_id"}
"""Maps the keys in the cache files of release 0.5.0 to the fields of Detection."""

FrameDetector = Callable[[int], list[Detection]]
"""Returns a model's detections in the cached frame with the given index."""

_INDEX_DIGIT_COUNT = 8
_ENTRIES_ADAPTER = TypeAdapter(list[dict[str, object]])
_DETECTIONS_ADAPTER = TypeAdapter(list[Detection])


@dataclass(frozen=True)
class TeacherPredictionCache:
    """A directory with a JPEG image and a JSON file of detections for each sampled frame, named by its index.

    The scores are normalized, except in the files of release 0.5.0, whose raw scores are read as if they were.
    """

    directory: Path

    def list_frame_indices(self) -> list[int]:
        return sorted(int(path.stem) for path in self.directory.glob("[0-9]" * _INDEX_DIGIT_COUNT + ".json"))

    def get_image_path(self, frame_index: int) -> Path:
        return self.directory / f"{frame_index:0{_INDEX_DIGIT_COUNT}}.jpg"

    def read_image(self, frame_index: int) -> RgbImage:
        return read_image(self.get_image_path(frame_index))

    def read_detections(self, frame_index: int) -> list[Detection]:
        path = self._get_detections_path(frame_index)
        try:
            entries = [
                {LEGACY_DETECTION_KEYS.get(key, key): value for key, value in entry.items()}
                for entry in _ENTRIES_ADAPTER.validate_json(path.read_bytes())
            ]
            return _DETECTIONS_ADAPTER.validate_python(entries)
        except ValidationError as error:
            raise SitesynthError(f"{path}: not a valid list of detections; delete it and repeat the command") from error

    def read_all_detections(self) -> FootageDetections:
        """Return the detections of all frames, without the teacher's static false positives."""
        frame_indices = self.list_frame_indices()
        frame_size = read_image_size(self.get_image_path(frame_indices[0]))
        detections = FootageDetections(frame_size, {index: self.read_detections(index) for index in frame_indices})
        return remove_static_false_positives(detections)

    def read_labels(self, categories: Collection[str]) -> FootageDetections:
        """Return `read_all_detections` in the convention of a detector of `categories`.

        If that includes a two-wheeler, each rider is part of its vehicle's box. Otherwise it remains a person.
        """
        detections = self.read_all_detections()
        if set(categories).isdisjoint(RIDDEN_CATEGORIES):
            return detections
        return replace(detections, by_frame_index=merge_riders(detections.by_frame_index))

    def write_frame(self, frame: FootageFrame, detections: list[Detection]) -> None:
        # The JSON file marks the frame as complete, so it is written last.
        write_image(self.get_image_path(frame.index), frame.image)
        detections = [replace(detection, image_id=frame.index) for detection in detections]
        write_atomic(self._get_detections_path(frame.index), _DETECTIONS_ADAPTER.dump_json(detections))

    def _get_detections_path(self, frame_index: int) -> Path:
        return self.get_image_path(frame_index).with_suffix(".json")


def run_teacher_inference(
    cache: TeacherPredictionCache,
    footage: Footage,
    teacher: Teacher | None,
    categories: Sequence[str],
    budget_seconds: float,
) -> int:
    """Add frames to `cache`, coarse to fine, until the time budget is spent. Return the number of cached frames.

    Without a teacher, the frames are cached with no detections. Undecodable frames are skipped, and are recorded in
    `footage.failures`. See `Teacher.label_frames` for `categories`.
    """
    cached_indices = set(cache.list_frame_indices())
    frame_indices = [index for index in list_sampling_order(footage.frame_count) if index not in cached_indices]
    if teacher:
        labelled_frames = teacher.label_frames(footage, frame_indices, categories, budget_seconds)
    else:
        max_count = max(int(UNLABELLED_FRAMES_PER_SECOND * budget_seconds), MIN_UNLABELLED_FRAME_COUNT)
        frames = footage.iter_frames(sorted(frame_indices[:max_count]), get_frame_size(footage))
        labelled_frames = ((frame, []) for frame in frames)
    for frame, detections in create_progress_bar(labelled_frames, unit="frame"):
        cache.write_frame(frame, detections)
    return len(cache.list_frame_indices())


def list_held_out_indices(cache: TeacherPredictionCache, footage: Footage) -> list[int]:
    """Return the cached frames that are reserved for validation. A frame stays reserved as the cache grows."""
    cached_indices = cache.list_frame_indices()
    if len(cached_indices) < MIN_FRAME_COUNT_FOR_HOLD_OUT:
        return []
    reserved_indices = list_sampling_order(footage.frame_count)[HOLD_OUT_OFFSET::HOLD_OUT_INTERVAL]
    return sorted(set(reserved_indices).intersection(cached_indices))
