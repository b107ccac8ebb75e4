"""Detections in the coordinates of the stabilized sample, with their motion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....common.arrays import Array, Points2D
from ....common.categories import RIDDEN_CATEGORIES
from ....common.datasets.boxes import compute_pairwise_coverage
from ....common.datasets.records import Box
from ....common.datasets.scores import CONFIDENT_SCORE, POSSIBLE_SCORE
from .detections import FootageDetections, remove_riders
from .frame_sampling import FrameSample
from .motion import estimate_box_velocity

_BORDER_MARGIN_PX = 3
_MAX_UNOCCLUDED_COVERAGE = 0.2
_MIN_BOX_SIDE_PX = 3
_MAX_SAME_OBJECT_COVERAGE = 0.9
_MAX_TRACKED_OBJECTS_PER_FRAME = 40


@dataclass(frozen=True, eq=False)
class DetectedObject:
    """One detection. Coordinates are pixels at the sample's working size."""

    sample_index: int
    """The index in `FrameSample.frames`."""
    category: str
    box: Box
    score: float
    is_truncated: bool
    """Whether it touches the image border."""
    is_partly_hidden: bool
    """Whether the box of a nearer object covers part of it, or it is a rider. Its size is then unreliable."""
    velocity: Array | None
    """The (x, y) displacement until the next frame of a burst, or None if the object is not seen to move."""
    is_rider: bool = False

    @property
    def is_confident(self) -> bool:
        return self.score >= CONFIDENT_SCORE

    @property
    def contour(self) -> Points2D:
        """The four corners of the box, with (0, 0) at the centre of the top-left pixel."""
        return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * self.box[2:] + self.box[:2] - 0.5

    @property
    def centre(self) -> Array:
        return np.add(self.box[:2], np.divide(self.box[2:], 2)) - 0.5

    @property
    def size(self) -> float:
        """The longer side of the box."""
        return max(self.box[2:])


def build_detected_objects(detections: FootageDetections, sample: FrameSample) -> list[DetectedObject]:
    """Convert the detections from POSSIBLE_SCORE, in those frames that are in `sample`."""
    objects = []
    for sample_index, frame_index in enumerate(sample.frame_indices):
        if frame_index in detections.by_frame_index:
            objects += _build_frame_objects(detections, sample, sample_index)
    return objects


def list_boxes(objects: Sequence[DetectedObject]) -> Array:
    """Return the (N, 4) boxes."""
    return np.reshape([detected.box for detected in objects], (-1, 4))


def _build_frame_objects(detections: FootageDetections, sample: FrameSample, sample_index: int) -> list[DetectedObject]:
    frame_index = sample.frame_indices[sample_index]
    items = [item for item in detections.by_frame_index[frame_index] if item.score >= POSSIBLE_SCORE]
    items.sort(key=lambda item: -item.score)
    non_rider_ids = set(map(id, remove_riders(items)))
    boxes = np.reshape([item.box for item in items], (-1, 4))
    boxes = boxes * np.tile(np.divide(sample.working_size, detections.frame_size), 2)
    margins = np.minimum(boxes[:, :2], sample.working_size - boxes[:, :2] - boxes[:, 2:]).min(axis=1)
    boxes[:, :2] -= sample.shifts[sample_index]

    bottoms = boxes[:, 1] + boxes[:, 3]
    coverages = compute_pairwise_coverage(boxes, boxes)
    is_same_object = np.minimum(coverages, coverages.T) > _MAX_SAME_OBJECT_COVERAGE  # detected in two categories
    can_occlude = (
        (bottoms > bottoms[:, None])
        & ~is_same_object
        & np.array([item.score >= CONFIDENT_SCORE for item in items], bool)
    )
    is_occluded = ((coverages > _MAX_UNOCCLUDED_COVERAGE) & can_occlude).any(axis=1)

    frame, next_frame = sample.frames[sample_index], sample.get_frame(frame_index + sample.frame_stride)
    objects = []
    for index, item in enumerate(items):
        left, top, width, height = boxes[index].tolist()
        if min(width, height) < _MIN_BOX_SIDE_PX:
            continue
        box, velocity = (left, top, width, height), None
        is_truncated = bool(margins[index] < _BORDER_MARGIN_PX)
        is_trackable = item.score >= CONFIDENT_SCORE and not is_truncated and item.category not in RIDDEN_CATEGORIES
        if next_frame is not None and is_trackable and index < _MAX_TRACKED_OBJECTS_PER_FRAME:
            velocity = estimate_box_velocity(frame, next_frame, box)
        is_rider = id(item) not in non_rider_ids
        is_partly_hidden = bool(is_occluded[index]) or is_rider
        objects.append(
            DetectedObject(
                sample_index, item.category, box, item.score, is_truncated, is_partly_hidden, velocity, is_rider
            )
        )
    return objects
