"""Recognition of monochrome footage, such as that of an infrared night mode, and of thermal footage."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from ....common.arrays import RgbImage
from .detected_objects import DetectedObject
from .frame_sampling import FrameSample
from .object_removal import get_box_window

_MAX_MONOCHROME_CHROMA = 6
"""The 99th percentile, in grey levels, of the difference between a pixel's channels."""
_PIXEL_STRIDE = 8
_MIN_OBJECT_CONTRAST = 25
_MIN_OBJECT_COUNT = 8
_MIN_POLARITY_FRACTION = 0.9
"""In thermal footage, nearly all objects are brighter than the background, or nearly all are darker."""
_MIN_THERMAL_CONTRAST = 70
_LEVEL_PERCENTILES = (5, 95)


def estimate_spectrum(
    sample: FrameSample, backgrounds: Mapping[int, RgbImage], objects: Sequence[DetectedObject]
) -> dict[str, Any]:
    """Return the keys of `[randomize.sensor]` that match the footage. `backgrounds` is by sample index."""
    for frame in sample.frames:
        if np.percentile(np.ptp(frame[::_PIXEL_STRIDE, ::_PIXEL_STRIDE], axis=2), 99) > _MAX_MONOCHROME_CHROMA:
            return {}
    levels, contrasts = [], []
    for detected in (detected for detected in objects if detected.is_confident):
        window = get_box_window(detected.box, 0)
        crop = sample.frames[detected.sample_index][window][..., 1]
        difference = cv2.subtract(crop, backgrounds[detected.sample_index][window][..., 1], dtype=cv2.CV_16S)
        if (is_object := abs(difference) > _MIN_OBJECT_CONTRAST).any():
            levels.append(float(np.median(crop[is_object])))
            contrasts.append(float(np.median(difference[is_object])))
    if len(levels) >= _MIN_OBJECT_COUNT and _is_emissive(contrasts):
        return {"thermal": np.percentile(levels, _LEVEL_PERCENTILES).round().astype(int).tolist()}
    return {"monochrome": True}


def _is_emissive(contrasts: Sequence[float]) -> bool:
    median_contrast = np.median(contrasts)
    polarity_fraction = np.mean(np.sign(contrasts) == np.sign(median_contrast))
    return bool(abs(median_contrast) > _MIN_THERMAL_CONTRAST and polarity_fraction >= _MIN_POLARITY_FRACTION)
