"""Detection of moving objects in each frame: as foreground contours, and at night also as lamp pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ....common.arrays import Array, Points2D, RgbImage
from ....common.images import get_image_size
from .background_model import BackgroundModel
from .foreground import BackgroundSubtractor
from .lamp_detection import detect_lamp_pairs, is_night_image

_MIN_BLOB_AREA_PX = 30
_MAX_BLOBS_PER_FRAME = 120
_MAX_FOREGROUND_FRACTION = 0.6
"""A frame with more foreground shows a flash or a recording fault, and is skipped."""
_BORDER_MARGIN_PX = 2
_DESCRIPTOR_SIZE = (4, 4)


@dataclass(eq=False)
class ForegroundBlob:
    """One object in one frame, or several that touch. Coordinates are pixels at the sample's working size."""

    sample_index: int
    """The index in `FrameSample.frames`."""
    contour: Points2D
    """For a lamp pair, only the two lamp centres."""
    is_truncated: bool
    """Whether it touches the image border."""
    descriptor: Array
    """A flattened RGB thumbnail, for matching between frames."""
    velocity: Array | None = None
    """The (x, y) displacement between consecutive frames of a burst, or None if the blob is not tracked."""

    @property
    def is_lamp_pair(self) -> bool:
        return len(self.contour) == 2

    @property
    def centre(self) -> Array:
        return (self.contour.min(axis=0) + self.contour.max(axis=0)) / 2

    @property
    def size(self) -> float:
        """The longer side of the bounding box."""
        return float(np.ptp(self.contour, axis=0).max()) + 1


def detect_blobs(frames: Sequence[RgbImage], models: Sequence[BackgroundModel]) -> list[ForegroundBlob]:
    """Detect the blobs in all frames, by subtracting the background model of each frame's segment."""
    blobs = []
    for model in models:
        subtractor = BackgroundSubtractor(model.image, model.temporal_noise)
        is_night = is_night_image(model.image)
        for index in model.sample_indices:
            frame = frames[index]
            foreground_mask = subtractor.compute_foreground_mask(frame)
            if foreground_mask.mean() > _MAX_FOREGROUND_FRACTION:
                continue
            lamp_pairs = detect_lamp_pairs(frame, model.image) if is_night else []
            blobs += [ForegroundBlob(index, pair, False, _compute_descriptor(frame, pair)) for pair in lamp_pairs]
            blobs += _iter_contour_blobs(index, frame, foreground_mask, [lamp for pair in lamp_pairs for lamp in pair])
    return blobs


def _iter_contour_blobs(
    sample_index: int, frame: RgbImage, foreground_mask: Array, lamp_centres: Sequence[Array]
) -> Iterator[ForegroundBlob]:
    """Yield the largest contours, except those around a lamp, which its lamp pair already represents."""
    contours, _ = cv2.findContours(foreground_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    max_interior_pixel = np.subtract(get_image_size(frame), 1 + _BORDER_MARGIN_PX)
    for contour in sorted(contours, key=cv2.contourArea, reverse=True)[:_MAX_BLOBS_PER_FRAME]:
        points = contour[:, 0].astype(float)
        lower, upper = points.min(axis=0), points.max(axis=0)
        has_lamp = any(((lower <= centre) & (centre <= upper)).all() for centre in lamp_centres)
        if cv2.contourArea(contour) < _MIN_BLOB_AREA_PX or has_lamp:
            continue
        is_truncated = bool((lower < _BORDER_MARGIN_PX).any() or (upper > max_interior_pixel).any())
        yield ForegroundBlob(sample_index, points, is_truncated, _compute_descriptor(frame, points))


def _compute_descriptor(frame: RgbImage, points: Points2D) -> Array:
    left, top = np.maximum(points.min(axis=0) - 1, 0).astype(int)
    right, bottom = points.max(axis=0).astype(int) + 2
    thumbnail = cv2.resize(frame[top:bottom, left:right], _DESCRIPTOR_SIZE, interpolation=cv2.INTER_AREA)
    return thumbnail.ravel().astype(np.float32)
