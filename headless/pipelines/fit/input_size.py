"""The detector's input size and pyramid levels, from the sizes of the objects."""

from collections.abc import Collection

import numpy as np

from ....addon.core.autocalibration.detections import FootageDetections
from ....common.arrays import Array
from ....common.datasets.scores import CONFIDENT_SCORE
from ....evaluation.pyramid import compute_pyramid_level
from ....evaluation.training.mixture import MAX_DETECTION_IMAGE_SIZE_PX, estimate_image_size

MIN_BOX_COUNT = 8
RESAMPLED_BOX_COUNT = 1000
CROP_SIZE_PX = 192
LARGE_OBJECT_PERCENTILE = 95
SMALL_OBJECT_PERCENTILE = 25
MIN_SMALL_OBJECT_SIZE_PX = 17
"""The square root of the box area, without weighting. Smaller objects are often missed."""
MAX_UPSCALING_FACTOR = 1.45
"""The limit on the resolution that is spent on the small objects."""


def list_teacher_box_sizes(detections: FootageDetections, categories: Collection[str]) -> Array:
    """Return the (N, 2) widths and heights of the confident boxes, relative to the shorter image side."""
    sizes = [
        item.box[2:]
        for items in detections.by_frame_index.values()
        for item in items
        if item.category in categories and item.score >= CONFIDENT_SCORE and min(item.box[2:]) > 0
    ]
    return np.reshape(sizes, (-1, 2)) / min(detections.frame_size)


def estimate_input_settings(box_sizes: Array, native_size: int) -> dict[str, int]:
    """Return `image_size`, `crop_size` and `coarse_level_count`, or nothing if there are too few boxes.

    The boxes are weighted by their size, as the training crops are. Otherwise the many distant objects would set a
    resolution that slows the detector down.

    Args:
        box_sizes: (N, 2) widths and heights, relative to `native_size`.
        native_size: The shorter side of the frames, in pixels.
    """
    if len(box_sizes) < MIN_BOX_COUNT:
        return {}
    mean_sides = np.sqrt(box_sizes.prod(axis=1))
    weighted_sizes = np.random.default_rng(0).choice(box_sizes, RESAMPLED_BOX_COUNT, p=mean_sides / mean_sides.sum())
    image_size = estimate_image_size(weighted_sizes, native_size, "one-stage")
    small_size = np.percentile(mean_sides, SMALL_OBJECT_PERCENTILE) * image_size
    upscaling_factor = np.clip(MIN_SMALL_OBJECT_SIZE_PX / small_size, 1, MAX_UPSCALING_FACTOR)
    image_size = min(round(image_size * upscaling_factor), native_size, MAX_DETECTION_IMAGE_SIZE_PX)
    large_size = float(np.percentile(weighted_sizes.max(axis=1), LARGE_OBJECT_PERCENTILE)) * image_size
    return {
        "image_size": image_size,
        "crop_size": CROP_SIZE_PX,
        "coarse_level_count": compute_pyramid_level(large_size),
    }
