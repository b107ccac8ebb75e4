"""The geometric transform of a training sample, applied consistently to its image, masks and boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from ...common.arrays import Array, Boxes, IdMap, RgbImage
from ...common.datasets.records import Annotation
from ..preprocessing import PADDING_VALUE, resize_input

FILTER_MARGIN_PX = 2
MIN_ANTIALIASING_STEP = 1.4
"""The source pixels per output pixel from which bilinear sampling needs a blur."""


class CroppedBoxes(NamedTuple):
    boxes: Boxes
    """(N, 4) float32, as (x1, y1, x2, y2), clipped to the crop."""
    visible_fractions: Array
    """(N,), the fraction of each box's area that is inside the crop."""


@dataclass(frozen=True)
class CropTransform:
    """Resize, crop, and optionally flip horizontally. Sizes are (width, height) in pixels.

    Attributes:
        crop_origin: (x, y) in the resized image. The crop may extend outside the image, and is then padded.
    """

    source_size: tuple[int, int]
    resized_size: tuple[int, int]
    crop_origin: tuple[int, int]
    crop_size: tuple[int, int]
    is_flipped: bool

    def apply_to_image(self, image: RgbImage, partial_resize: bool = False) -> RgbImage:
        if not partial_resize:
            return self._crop_and_flip(resize_input(image, self.resized_size), PADDING_VALUE)
        top_left = np.maximum(self.crop_origin, 0)
        bottom_right = np.minimum(np.add(self.crop_origin, self.crop_size), self.resized_size)
        part = self._resize_part(image, top_left, bottom_right)
        return replace(self, crop_origin=tuple(np.minimum(self.crop_origin, 0)))._crop_and_flip(part, PADDING_VALUE)

    def apply_to_mask(self, mask: IdMap, fill_value: int) -> IdMap:
        resized = cv2.resize(mask, self.resized_size, interpolation=cv2.INTER_NEAREST_EXACT)
        return self._crop_and_flip(resized, fill_value)

    def apply_to_boxes(self, annotations: Sequence[Annotation]) -> CroppedBoxes:
        origins_and_sizes = np.array([annotation.box for annotation in annotations], float).reshape(-1, 2, 2)
        source_corners = origins_and_sizes.cumsum(1).clip(0, self.source_size)
        corners = source_corners * np.divide(self.resized_size, self.source_size) - self.crop_origin
        clipped_corners = corners.clip(0, self.crop_size)
        visible_fractions = _compute_areas(clipped_corners) / _compute_areas(corners).clip(1e-9)
        if self.is_flipped:
            clipped_corners[..., 0] = self.crop_size[0] - clipped_corners[:, ::-1, 0]
        return CroppedBoxes(clipped_corners.reshape(-1, 4).astype(np.float32), visible_fractions)

    def select_visible(self, annotations: Sequence[Annotation]) -> list[Annotation]:
        """Return the annotations whose boxes intersect the crop."""
        fractions = self.apply_to_boxes(annotations).visible_fractions
        return [annotation for annotation, fraction in zip(annotations, fractions, strict=True) if fraction > 0]

    def _resize_part(self, image: RgbImage, top_left: Array, bottom_right: Array) -> RgbImage:
        """Return a part of the resized image, given in its coordinates, without resizing the rest."""
        steps = np.divide(self.source_size, self.resized_size)
        left, top = np.maximum((top_left - FILTER_MARGIN_PX) * steps, 0).astype(int)
        right, bottom = np.ceil((bottom_right + FILTER_MARGIN_PX) * steps).astype(int)
        window = image[top:bottom, left:right]
        if steps.min() > MIN_ANTIALIASING_STEP:
            sigma_x, sigma_y = np.sqrt((steps**2 - 1) / 12)  # the variance of area averaging
            window = cv2.GaussianBlur(window, (0, 0), sigma_x, sigmaY=sigma_y)
        output_to_window = np.c_[np.diag(steps), (top_left + 0.5) * steps - 0.5 - (left, top)]
        size = (bottom_right - top_left).tolist()
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(window, output_to_window, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def _crop_and_flip(self, array: Array, fill_value: int) -> Array:
        left, top = self.crop_origin
        width, height = self.crop_size
        overlap = array[max(top, 0) : top + height, max(left, 0) : left + width]
        offset_x, offset_y = max(-left, 0), max(-top, 0)
        crop = np.full((height, width, *array.shape[2:]), fill_value, array.dtype)
        crop[offset_y : offset_y + overlap.shape[0], offset_x : offset_x + overlap.shape[1]] = overlap
        return np.ascontiguousarray(crop[:, ::-1] if self.is_flipped else crop)


def transform_yaws(annotations: Sequence[Annotation], is_flipped: bool) -> Array:
    """Return the (N,) float32 yaws in degrees, with NaN where unknown.

    Yaw is relative to the viewing ray, so it is invariant to resizing and cropping. Only a flip changes it.
    """
    yaws = np.array([np.nan if annotation.yaw is None else annotation.yaw for annotation in annotations], np.float32)
    return (360 - yaws) % 360 if is_flipped else yaws


def _compute_areas(corners: Array) -> Array:
    """Compute the areas of (N, 2, 2) boxes, given as ((x1, y1), (x2, y2))."""
    return np.diff(corners, axis=1).prod((1, 2))
