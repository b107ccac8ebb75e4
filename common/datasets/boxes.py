"""Validation and overlap of bounding boxes, and ignore regions. A box is (left, top, width, height) in pixels."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from pycocotools import mask as coco_mask

from ..arrays import Array
from .records import Annotation, Box, Detection

DUPLICATE_IOU_THRESHOLD = 0.6


def validate_box(left: float, top: float, width: float, height: float) -> Box:
    """Return the box, or raise ValueError if it is not finite or has a negative size.

    The box may extend beyond the image, as it does in many datasets.
    """
    box = left, top, width, height
    if not all(map(math.isfinite, box)):
        raise ValueError(f"the box must be finite, got {box}")
    if width < 0 or height < 0:
        raise ValueError(f"the box has a negative size: width {width:g}, height {height:g}")
    return box


def rotate_box(box: Box, angle_deg: float) -> Box:
    """Return the axis-aligned box around `box` after a rotation about its centre."""
    if not angle_deg:
        return box
    left, top, width, height = box
    cosine, sine = abs(math.cos(math.radians(angle_deg))), abs(math.sin(math.radians(angle_deg)))
    outer_width, outer_height = width * cosine + height * sine, width * sine + height * cosine
    return validate_box(left + (width - outer_width) / 2, top + (height - outer_height) / 2, outer_width, outer_height)


def build_ignore_annotations(box: Box, categories: Iterable[str]) -> list[Annotation]:
    """Return an ignored annotation of `box` for each category."""
    return [Annotation(category, box, ignored=True) for category in categories]


def compute_pairwise_iou(row_boxes: ArrayLike, column_boxes: ArrayLike) -> Array:
    """Return the (N, M) intersection over union of N and M boxes."""
    return _compute_pairwise_overlap(row_boxes, column_boxes, is_relative_to_row=False)


def compute_pairwise_coverage(row_boxes: ArrayLike, column_boxes: ArrayLike) -> Array:
    """Return the (N, M) fractions of each of N boxes that each of M boxes covers."""
    return _compute_pairwise_overlap(row_boxes, column_boxes, is_relative_to_row=True)


def compute_recurrence(boxes: ArrayLike, boxes_by_frame: Iterable[ArrayLike], min_iou: float) -> Array:
    """Return, for each of N boxes, the fraction of the frames that have a box in the same position."""
    return np.mean([(compute_pairwise_iou(boxes, others) > min_iou).any(axis=1) for others in boxes_by_frame], axis=0)


def suppress_duplicates(
    detections: Sequence[Detection], iou_threshold: float = DUPLICATE_IOU_THRESHOLD
) -> list[Detection]:
    """Apply greedy non-maximum suppression within each category, and return the rest by descending score."""
    detections = sorted(detections, key=lambda detection: -detection.score)
    boxes = [detection.box for detection in detections]
    categories = np.array([detection.category for detection in detections])
    is_duplicate = (compute_pairwise_iou(boxes, boxes) > iou_threshold) & (categories == categories[:, None])
    kept_indices: list[int] = []
    for index in range(len(detections)):
        if not is_duplicate[index, kept_indices].any():
            kept_indices.append(index)
    return [detections[index] for index in kept_indices]


def _compute_pairwise_overlap(row_boxes: ArrayLike, column_boxes: ArrayLike, is_relative_to_row: bool) -> Array:
    rows, columns = (np.array(boxes, float).reshape(-1, 4) for boxes in (row_boxes, column_boxes))
    return np.reshape(coco_mask.iou(rows, columns, [int(is_relative_to_row)] * len(columns)), (len(rows), len(columns)))
