"""Conversion and validation of run-length encoded (RLE) masks.

Image sizes are (width, height). Invalid input raises ValueError, to which the calling reader adds the location.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as mask_utils

from ..arrays import Array, Mask
from .boxes import validate_box
from .records import Box, Rle

MAX_POLYGON_EXTENT = 10
"""In multiples of the longer image side. pycocotools allocates memory in proportion to a polygon's perimeter."""
MIN_POLYGON_VERTEX_COUNT = 3


def encode_mask(mask: Mask) -> Rle:
    return _convert_counts_to_text(mask_utils.encode(np.asfortranarray(mask, np.uint8)))


def decode_mask(rle: Rle) -> Mask:
    """Return the (H, W) bool mask, in column-major memory order."""
    return mask_utils.decode(rle).view(bool)


def compute_mask_box(rle: Rle) -> Box:
    return validate_box(*mask_utils.toBbox(rle).tolist())


def rasterize_box(box: Box, image_size: tuple[int, int]) -> Rle:
    """Return the mask of the part of `box` that is inside the image."""
    left, top, width, height = box
    x_min, x_max = np.clip([left, left + width], 0, image_size[0]).tolist()
    y_min, y_max = np.clip([top, top + height], 0, image_size[1]).tolist()
    return rasterize_polygons([[x_min, y_min, x_max, y_min, x_max, y_max, x_min, y_max]], image_size)


def rasterize_polygons(polygons: Sequence[Sequence[float]], image_size: tuple[int, int]) -> Rle:
    """Return the mask of the union of `polygons`, each of which is [x1, y1, x2, y2, ...] in pixels."""
    max_coordinate = MAX_POLYGON_EXTENT * max(image_size)
    for polygon in polygons:
        if len(polygon) % 2 or not all(abs(coordinate) <= max_coordinate for coordinate in polygon):
            raise ValueError(f"a polygon must be pairs of x and y, from {-max_coordinate} to {max_coordinate}")
    width, height = image_size
    return _convert_counts_to_text(mask_utils.merge(mask_utils.frPyObjects(list(polygons), height, width)))


def parse_segmentation(
    segmentation: list[list[float]] | dict[str, Any] | None, image_size: tuple[int, int]
) -> Rle | None:
    """Validate and convert a COCO `segmentation`: polygons, an uncompressed RLE or a compressed RLE.

    Returns:
        None if the segmentation is empty, or has only polygons of fewer than three vertices.
    """
    if not segmentation:
        return None
    if isinstance(segmentation, list):
        polygons = [polygon for polygon in segmentation if len(polygon) >= 2 * MIN_POLYGON_VERTEX_COUNT]
        return rasterize_polygons(polygons, image_size) if polygons else None

    width, height = image_size
    if segmentation.get("size") != [height, width]:
        raise ValueError(f"the mask size must be the image's, [{height}, {width}], got {segmentation.get('size')}")
    counts = segmentation.get("counts")
    run_lengths = _decompress_counts(counts) if isinstance(counts, str) else np.asarray(counts)
    is_integer_list = run_lengths.ndim == 1 and run_lengths.dtype.kind == "i"
    if not is_integer_list or run_lengths.sum() != width * height or run_lengths.min() < 0:
        # pycocotools hangs or crashes on such counts.
        raise ValueError(f"the mask counts must be run lengths that sum to the image area, {width * height}")
    rle = {"size": [height, width], "counts": counts}
    return rle if isinstance(counts, str) else _convert_counts_to_text(mask_utils.frPyObjects(rle, height, width))


def _convert_counts_to_text(rle: Rle) -> Rle:
    return {"size": list(rle["size"]), "counts": rle["counts"].decode()}


def _decompress_counts(counts: str) -> Array:
    """Return the run lengths of a compressed `counts` string, or an empty array if it is malformed.

    Each character, less ord("0"), holds five bits of a signed integer, least significant first, and a continuation bit.
    """
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - ord("0")
    if not codes.size or codes.min() < 0 or codes.max() > 63 or codes[-1] > 31:
        return np.zeros(0, np.int64)
    end_indices = np.flatnonzero(codes < 32)
    start_indices = np.concatenate([[0], end_indices[:-1] + 1])
    bit_shifts = 5 * (np.arange(codes.size) - np.repeat(start_indices, end_indices - start_indices + 1))
    digits = np.where((codes >= 16) & (codes < 32), codes - 32, codes & 31)
    run_lengths = np.add.reduceat(digits << bit_shifts, start_indices)
    # From index 3 on, each value is stored as its difference from the value two indices earlier.
    for offset in (1, 2):
        run_lengths[offset::2] = run_lengths[offset::2].cumsum()
    return run_lengths
