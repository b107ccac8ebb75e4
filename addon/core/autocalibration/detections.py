"""A pretrained detector's output as the input of scene estimation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....common.categories import RIDDEN_CATEGORIES
from ....common.datasets.boxes import compute_pairwise_iou
from ....common.datasets.records import Detection
from ....common.datasets.scores import POSSIBLE_SCORE
from ....common.images import ImageSize

CALIBRATION_CATEGORIES = ("car", "person")
"""The categories whose sizes are uniform enough to estimate the camera from."""
_MIN_RIDER_IOU = 0.05


@dataclass(frozen=True)
class FootageDetections:
    frame_size: ImageSize
    """The image size that the boxes refer to."""
    by_frame_index: Mapping[int, Sequence[Detection]]
    """With normalized scores. See `common.datasets.scores`."""


def remove_riders(detections: Sequence[Detection]) -> list[Detection]:
    """Drop each person whose box overlaps that of a motorcycle or a bicycle, and so may be a rider."""
    ridden_boxes = [
        item.box for item in detections if item.category in RIDDEN_CATEGORIES and item.score >= POSSIBLE_SCORE
    ]
    overlaps = compute_pairwise_iou([item.box for item in detections], ridden_boxes).max(axis=1, initial=0)
    return [
        detection
        for detection, overlap in zip(detections, overlaps, strict=True)
        if detection.category != "person" or overlap < _MIN_RIDER_IOU
    ]
