"""Frames, instance masks and class maps: the representation that all data sources are converted to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self, TypeAlias

import cv2
import numpy as np

from ...common.arrays import IdMap, Mask, RgbImage
from ...common.errors import SitesynthError
from ...common.images import ImageSize

DomainName: TypeAlias = Literal["synthetic", "real"]
Roi: TypeAlias = tuple[slice, slice]
"""A region of interest, as (rows, columns) with explicit bounds."""

DOMAIN_NAMES: tuple[DomainName, ...] = ("synthetic", "real")
BACKGROUND_CLASS = 0
"""In a class map, the pixels of no adapted category. Categories are numbered from 1."""
IGNORE_CLASS = 255
"""In a class map, the pixels that belong to no discriminator's class."""
MAX_FRAME_SIZE = (7680, 4320)


@dataclass(frozen=True, eq=False)
class Instance:
    """An object in a frame.

    Attributes:
        category: The normalized category name.
        roi: The bounding box of the mask in the frame.
        mask: The mask, cropped to `roi`.
        domains: The domains for which it is a training example. Empty for a crowd or an ignore region.
        annotation_id: The id of its annotation in the dataset.
    """

    category: str
    roi: Roi
    mask: Mask
    domains: tuple[DomainName, ...]
    annotation_id: int | str = 0

    @classmethod
    def from_frame_mask(
        cls, category: str, frame_mask: Mask, domains: tuple[DomainName, ...], annotation_id: int | str = 0
    ) -> Self:
        """Crop a non-empty (H, W) mask, in either memory order, to its bounding box."""
        rows, columns = np.flatnonzero(frame_mask.any(1)), np.flatnonzero(frame_mask.any(0))
        roi = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return cls(category, roi, np.array(frame_mask[roi], bool, order="C"), domains, annotation_id)

    @property
    def area(self) -> int:
        return int(self.mask.sum())

    def get_padded_roi(self, padding: int, image_shape: Sequence[int]) -> Roi:
        return pad_roi(self.roi, padding, image_shape)

    def get_mask_in_roi(self, roi: Roi) -> Mask:
        """Return the mask, zero-padded to `roi`, which must contain the instance."""
        padding = [
            (inner.start - outer.start, outer.stop - inner.stop) for inner, outer in zip(self.roi, roi, strict=True)
        ]
        return np.pad(self.mask, padding)


class AnnotatedImage(NamedTuple):
    image: RgbImage
    instances: list[Instance]


@dataclass(frozen=True)
class Frame:
    """A frame whose image and masks are decoded on demand.

    Attributes:
        path: The image file, or the footage that the frame is from.
        read: Returns the image and its instances.
    """

    path: Path
    read: Callable[[], AnnotatedImage]


def check_frame_size(size: ImageSize, path: Path) -> None:
    """Raise SitesynthError if the frame has more pixels than `MAX_FRAME_SIZE`."""
    (width, height), (max_width, max_height) = size, MAX_FRAME_SIZE
    if width * height > max_width * max_height:
        raise SitesynthError(f"{path}: a frame must have at most {max_width}x{max_height} pixels, got {width}x{height}")


def dilate_mask(mask: Mask, radius: int) -> Mask:
    """Dilate with a square kernel of side 2 * `radius` + 1."""
    kernel = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
    return cv2.dilate(mask.view(np.uint8), kernel).view(bool)


def pad_roi(roi: Roi, padding: int, image_shape: Sequence[int]) -> Roi:
    """Expand `roi` by `padding` pixels on each side, and clip it to an image of shape (H, W, ...)."""
    rows, columns = (
        slice(max(span.start - padding, 0), min(span.stop + padding, image_shape[axis]))
        for axis, span in enumerate(roi)
    )
    return rows, columns


def compute_relative_roi(roi: Roi, parent_roi: Roi) -> Roi:
    """Express `roi` in the coordinates of a crop at `parent_roi`."""
    rows, columns = (
        slice(span.start - parent.start, span.stop - parent.start) for span, parent in zip(roi, parent_roi, strict=True)
    )
    return rows, columns


def get_roi_shape(roi: Roi) -> tuple[int, int]:
    """Return (height, width)."""
    rows, columns = roi
    return rows.stop - rows.start, columns.stop - columns.start


def build_class_map(
    instances: Sequence[Instance], categories: Sequence[str], domain: DomainName, image_shape: Sequence[int]
) -> IdMap:
    """Rasterize `instances` into an (H, W) uint8 map, in which `categories[i]` has class i + 1.

    As in the paper, the real and the inserted instances of an augmented frame have the same class in the synthetic
    domain. In the real domain, inserted instances are ignored.
    """
    class_map = np.full(image_shape[:2], BACKGROUND_CLASS, np.uint8)
    # Ignore regions are drawn first, so that the instances inside them remain.
    for instance in sorted(instances, key=lambda instance: bool(instance.domains)):
        if domain == "real" and instance.domains == ("synthetic",):
            class_map[instance.roi][instance.mask] = IGNORE_CLASS
        elif instance.category in categories:
            class_index = categories.index(instance.category) + 1 if instance.domains else IGNORE_CLASS
            class_map[instance.roi][instance.mask] = class_index
    return class_map
