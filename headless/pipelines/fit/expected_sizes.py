"""The size that an object has at each position in the view, learnt from the synthetic frames.

It rejects the student's false positives where no teacher can, such as a road sign that looks like a large post.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ....common.arrays import Array
from ....common.datasets.reader import read_dataset
from ....common.datasets.records import Detection
from ....common.footage import sample_evenly
from ....evaluation.training.mixture import MAX_INSPECTED_IMAGES

MIN_BOX_COUNT = 20
MAX_SIZE_RATIO = 2
"""Of a detection to the expected size. There is no lower limit, since an object may be partly hidden."""


def read_relative_boxes(annotations_path: Path, categories: Collection[str]) -> dict[str, Array]:
    """Return a sample of each category's (N, 4) boxes, relative to the shorter image side. The file may be absent."""
    records = read_dataset(annotations_path).images if categories and annotations_path.exists() else []
    records = sample_evenly(records, MAX_INSPECTED_IMAGES)
    return {
        name: np.reshape(
            [np.divide(item.box, min(record.size)) for record in records for item in record.get_objects([name])],
            (-1, 4),
        )
        for name in categories
    }


class ExpectedSizes:
    """On flat ground, the longer side of a box is close to linear in the position of its bottom edge.

    Args:
        boxes_by_category: (N, 4) boxes in the pixels of the detections. A category with few is not filtered.
    """

    def __init__(self, boxes_by_category: dict[str, Array]) -> None:
        self._coefficients = {
            name: np.linalg.lstsq(_compute_positions(boxes), boxes[:, 2:].max(axis=1), rcond=None)[0]
            for name, boxes in boxes_by_category.items()
            if len(boxes) >= MIN_BOX_COUNT
        }

    def remove_oversized(self, detections: Sequence[Detection]) -> list[Detection]:
        return [item for item in detections if not self._is_oversized(item)]

    def _is_oversized(self, detection: Detection) -> bool:
        if detection.category not in self._coefficients:
            return False
        (expected_size,) = _compute_positions(detection.box) @ self._coefficients[detection.category]
        return bool(max(detection.box[2:]) > MAX_SIZE_RATIO * expected_size)


def _compute_positions(boxes: ArrayLike) -> Array:
    """Return the (N, 3) homogeneous coordinates of the middle of each bottom edge."""
    left, top, width, height = np.reshape(boxes, (-1, 4)).T
    return np.column_stack([left + width / 2, top + height, np.ones(len(left))])
