"""Static occluders: the black bars around the picture, and structures that hide the detected cars."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ....common.arrays import GrayImage, Mask, Points2D, RgbImage
from ....common.images import build_disc_kernel
from ..geometry.camera import Camera
from .box_cover import CornerBox
from .detected_objects import DetectedObject
from .foreground import compensate_illumination, compute_channel_max, compute_gradient_magnitude
from .frame_sampling import FrameSample
from .object_removal import rasterize_boxes
from .shape_priors import compute_depths_at_height

_MAX_BAR_LEVEL = 24
_MAX_BAR_SPREAD = 3
_BAR_PERCENTILE = 60
"""Text may cover the remainder of a row or column of a bar."""
_MIN_BAR_WIDTH_PX = 4
_MIN_BAR_CONTRAST = 12
_MAX_BAR_FRACTION = 0.4
_BAR_FRAME_COUNT = 8

_INTERIOR_MARGIN = -0.18
"""The part of a car's box that the car nearly always fills."""
_MAX_UNCHANGED_DIFFERENCE = 10
_MIN_CHANGED_FRACTION = 0.4
"""A car that changes less of its box has the colour of the road, or is still in the background."""
_MIN_COVER_COUNT = 3
_MIN_UNCHANGED_FRACTION = 0.8
_MIN_AREA_PX = 60
_MIN_MEAN_GRADIENT = 4
"""In grey levels per pixel. A smoother area is road that several cars happened to resemble."""
_DEPTH_FRACTION = 0.75
"""The distance of an occluder, relative to that of the cars behind it."""
_CAR_CENTRE_HEIGHT_M = 0.7
_MAX_OCCLUDER_COUNT = 20


class Occluder(NamedTuple):
    outline: Points2D
    """In pixels."""
    distance: float
    """Along the optical axis, in metres."""


def find_black_bars(frames: Sequence[RgbImage]) -> list[CornerBox]:
    """Find the letterbox and pillarbox bars: uniform dark rows or columns at a border, which end at a visible edge."""
    brightest = np.max([frame[..., 1] for frame in frames[:: max(len(frames) // _BAR_FRAME_COUNT, 1)]], axis=0)
    height, width = brightest.shape
    top, bottom, left, right = map(_measure_bar, (brightest, brightest[::-1], brightest.T, brightest.T[::-1]))
    bars = (
        (top, (0, 0, width - 1, top - 1)),
        (bottom, (0, height - bottom, width - 1, height - 1)),
        (left, (0, 0, left - 1, height - 1)),
        (right, (width - right, 0, width - 1, height - 1)),
    )
    return [box for thickness, box in bars if thickness]


def find_occluders(
    sample: FrameSample, backgrounds: Mapping[int, RgbImage], objects: Sequence[DetectedObject], camera: Camera
) -> list[Occluder]:
    """Find the areas that keep their appearance whenever a car covers them. `backgrounds` is by sample index."""
    size = sample.working_size
    cover_counts, unchanged_counts = np.zeros((2, *size[::-1]), np.int32)
    cars = [item for item in objects if item.category == "car" and item.is_confident and not item.is_truncated]
    for index in {car.sample_index for car in cars}:
        frame = sample.frames[index]
        difference = compute_channel_max(cv2.absdiff(frame, compensate_illumination(backgrounds[index], frame)))
        is_unchanged = cv2.blur(difference, (3, 3)) <= _MAX_UNCHANGED_DIFFERENCE
        for car in (car for car in cars if car.sample_index == index):
            interior = np.nonzero(rasterize_boxes([car.box], size, _INTERIOR_MARGIN))
            if len(interior[0]) and 1 - is_unchanged[interior].mean() >= _MIN_CHANGED_FRACTION:
                cover_counts[interior] += 1
                unchanged_counts[interior] += is_unchanged[interior]
    mask = (cover_counts >= _MIN_COVER_COUNT) & (unchanged_counts >= _MIN_UNCHANGED_FRACTION * cover_counts)
    return list(_iter_occluders(mask, backgrounds[0], camera))[:_MAX_OCCLUDER_COUNT]


def _measure_bar(image: GrayImage) -> int:
    """Return the number of rows at the top of a greyscale `image` that form a bar."""
    levels = np.percentile(image[: int(_MAX_BAR_FRACTION * len(image))], _BAR_PERCENTILE, axis=1)
    thickness = int(np.argmax((levels > _MAX_BAR_LEVEL) | (abs(levels - levels[0]) > _MAX_BAR_SPREAD)))
    has_edge = levels[thickness : thickness + _MIN_BAR_WIDTH_PX].max() > levels[0] + _MIN_BAR_CONTRAST
    return thickness if thickness >= _MIN_BAR_WIDTH_PX and has_edge else 0


def _iter_occluders(mask: Mask, background: RgbImage, camera: Camera) -> Iterator[Occluder]:
    """Yield the large and textured components of `mask`, largest first."""
    closed_mask = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, build_disc_kernel(2))
    opened_mask = cv2.morphologyEx(closed_mask, cv2.MORPH_OPEN, build_disc_kernel(1))
    contours, _ = cv2.findContours(opened_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    gradient = compute_gradient_magnitude(background)
    for contour in sorted(contours, key=cv2.contourArea, reverse=True):
        outline = cv2.approxPolyDP(contour, 1, closed=True)[:, 0]
        if cv2.contourArea(outline) < _MIN_AREA_PX:
            return
        if gradient[cv2.fillPoly(np.zeros_like(opened_mask), [outline], (1,)) > 0].mean() >= _MIN_MEAN_GRADIENT:
            depths = compute_depths_at_height(camera, outline.astype(float), _CAR_CENTRE_HEIGHT_M)
            yield Occluder(outline.astype(float), _DEPTH_FRACTION * float(depths.min()))
