"""Approximation of a mask by disjoint boxes."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ....common.arrays import Mask

CornerBox = tuple[int, int, int, int]
"""(left, top, right, bottom), inclusive, in pixels."""

_MIN_FILL_RATIO = 0.78
_MIN_BOX_SIDE_PX = 4
"""A thinner part of the mask is dropped."""
_MIN_SPLIT_SIDE_PX = 40
_SPLIT_GAP_PX = 2
"""Keeps adjacent boxes disjoint when they are scaled to another image size."""
_SPLIT_CANDIDATES_PER_SIDE = 8
_CUT_PIXEL_COST = 8


class _Split(NamedTuple):
    axis: int
    """0 to split at a column, and 1 to split at a row."""
    offset: int


def mask_to_boxes(mask: Mask) -> list[CornerBox]:
    """Cover `mask` approximately with boxes that do not touch each other.

    Ignore regions that touch are merged into one annotation, and trainers use its bounding box. A ring around the road
    would then leave no background to train on, so the mask is split recursively until each part nearly fills its box.
    """
    return sorted(_iter_covering_boxes(mask, 0, 0))


def _iter_covering_boxes(mask: Mask, x: int, y: int) -> Iterator[CornerBox]:
    """Yield the boxes of a crop whose top-left pixel is at (x, y) in the image."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    if min(width, height) < _MIN_BOX_SIDE_PX:
        return
    mask = mask[top : top + height, left : left + width]
    x, y = x + left, y + top
    split = _find_empty_line(mask)
    if split is None:
        if mask.mean() > _MIN_FILL_RATIO or max(width, height) < _MIN_SPLIT_SIDE_PX:
            yield x, y, x + width - 1, y + height - 1
            return
        split = _find_cheapest_split(mask)
    first_part, second_part = _split_mask(mask, split)
    yield from _iter_covering_boxes(first_part, x, y)
    if split.axis == 0:
        yield from _iter_covering_boxes(second_part, x + split.offset + _SPLIT_GAP_PX, y)
    else:
        yield from _iter_covering_boxes(second_part, x, y + split.offset + _SPLIT_GAP_PX)


def _find_empty_line(mask: Mask) -> _Split | None:
    """Return the first empty column, or else the first empty row."""
    for axis in (0, 1):
        offsets = np.flatnonzero(~mask.any(axis=axis))
        if len(offsets):
            return _Split(axis, int(offsets[0]))
    return None


def _find_cheapest_split(mask: Mask) -> _Split:
    candidates = []
    for axis, side in enumerate(mask.shape[::-1]):
        step = side // _SPLIT_CANDIDATES_PER_SIDE + 1
        candidates += [_Split(axis, offset) for offset in range(step, side - _SPLIT_GAP_PX, step)]
    return min(candidates, key=lambda split: _compute_split_cost(mask, split))


def _compute_split_cost(mask: Mask, split: _Split) -> float:
    """Sum the bounding box areas of both parts, and a penalty for each mask pixel on the cut."""
    area = sum(float(np.prod(cv2.boundingRect(part.astype(np.uint8))[2:])) for part in _split_mask(mask, split))
    return area + _CUT_PIXEL_COST * int(np.take(mask, split.offset, 1 - split.axis).sum())


def _split_mask(mask: Mask, split: _Split) -> tuple[Mask, Mask]:
    if split.axis == 0:
        return mask[:, : split.offset], mask[:, split.offset + _SPLIT_GAP_PX :]
    return mask[: split.offset], mask[split.offset + _SPLIT_GAP_PX :]
