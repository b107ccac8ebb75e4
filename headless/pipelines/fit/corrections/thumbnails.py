"""Recognition of one frame in several files, and of frames in which nothing has moved."""

from collections.abc import Sequence

import cv2
import numpy as np

from .....common.arrays import Array, RgbImage
from .....common.images import get_image_size, resize_image

THUMBNAIL_SIZE = (64, 48)
MIN_CELL_SIDE_PX = 8
"""Each thumbnail pixel averages at least a JPEG block."""
MAX_DUPLICATE_DIFFERENCE = 10
"""In 8-bit levels, at any thumbnail pixel. Compression and sensor noise average out below it, and objects do not."""


def compute_thumbnail(image: RgbImage) -> Array:
    """Return a (48, 64) int16 greyscale image."""
    cell_counts = np.clip(np.floor_divide(get_image_size(image), MIN_CELL_SIDE_PX), 1, THUMBNAIL_SIZE)
    cell_means = resize_image(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), tuple(cell_counts.tolist()))
    return resize_image(cell_means, THUMBNAIL_SIZE).astype(np.int16)


def has_duplicate(thumbnail: Array, other_thumbnails: Sequence[Array]) -> bool:
    return any(np.abs(thumbnail - other).max() <= MAX_DUPLICATE_DIFFERENCE for other in other_thumbnails)


def compute_thumbnail_distance(thumbnail: Array, other_thumbnail: Array) -> float:
    """Return the mean absolute difference in 8-bit levels."""
    return float(np.abs(thumbnail - other_thumbnail).mean())
