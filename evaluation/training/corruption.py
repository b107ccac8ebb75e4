"""Per-instance augmentation that simulates fog, darkness, motion blur and partial occlusion."""

from collections.abc import Sequence

import cv2
import numpy as np

from ...common.arrays import Array, RgbImage
from ...common.datasets.masks import decode_mask
from ...common.datasets.records import Annotation, Box, Rle

CONTEXT_MARGIN_PX = 6
OCCLUDER_SIZE_RANGES = (
    ((0.1, 1.1), (0.45, 1.5)),  # pole
    ((1.1, 0.08), (1.5, 0.3)),  # rail
    ((0.4, 0.25), (0.9, 0.55)),  # sign
)
"""The minimum and maximum (width, height) of each type of occluder, relative to the object's box."""
FADE_BRIGHTNESS_RANGE = (0.6, 1.05)
FADE_OPACITY_RANGE = (0.2, 0.85)
KEEP_HIGHLIGHTS_PROBABILITY = 0.7
HIGHLIGHT_LEVEL_RANGE = (170, 250)
"""Between these levels, the fading of a pixel decreases to zero, so that lamps stay visible."""
MAX_BASE_BLUR_SIGMA_PX = 2
BLUR_SIGMA_FACTOR_RANGE = (0.3, 1.3)


def apply_instance_corruption(
    image: RgbImage, annotations: Sequence[Annotation], probability: float, rng: np.random.Generator
) -> RgbImage:
    """Return a copy of `image` in which the objects that have a mask are randomly corrupted.

    Each is faded with `probability`, blurred with `probability`, and partly occluded with half of it, independently.
    The annotations remain valid.
    """
    image = image.copy()
    for annotation in annotations:
        should_fade, should_blur, should_occlude = rng.random(3) < (probability, probability, probability / 2)
        if not annotation.mask:
            continue
        if should_fade or should_blur:
            _degrade_instance(image, annotation.box, annotation.mask, should_fade, should_blur, rng)
        if should_occlude:
            _paste_occluder(image, np.array(annotation.box), rng)
    return image


def _degrade_instance(
    image: RgbImage, box: Box, encoded_mask: Rle, should_fade: bool, should_blur: bool, rng: np.random.Generator
) -> None:
    left, top, width, height = box
    rows = slice(max(int(top) - CONTEXT_MARGIN_PX, 0), int(top + height) + CONTEXT_MARGIN_PX)
    columns = slice(max(int(left) - CONTEXT_MARGIN_PX, 0), int(left + width) + CONTEXT_MARGIN_PX)
    mask = np.ascontiguousarray(decode_mask(encoded_mask)[rows, columns], np.float32)
    if not 0 < mask.sum() < mask.size:
        return
    patch = image[rows, columns].astype(np.float32)
    if should_fade:
        patch = _fade_instance(patch, mask, rng)
    if should_blur:
        patch = _blur_instance(patch, mask, rng)
    image[rows, columns] = patch.round()


def _fade_instance(patch: Array, mask: Array, rng: np.random.Generator) -> Array:
    """Blend the (H, W) `mask` region of a float32 `patch` towards the surrounding colour, or a darker one."""
    fade_colour = np.float32(rng.uniform(*FADE_BRIGHTNESS_RANGE)) * np.median(patch[mask == 0][::3], axis=0)
    opacity = np.float32(rng.uniform(*FADE_OPACITY_RANGE)) * cv2.GaussianBlur(mask, (0, 0), 0.6)
    if rng.random() < KEEP_HIGHLIGHTS_PROBABILITY:
        opacity *= np.interp(patch.max(2), HIGHLIGHT_LEVEL_RANGE, (1, 0)).astype(np.float32)
    return (patch + opacity[..., None] * (fade_colour - patch)).clip(0, 255)


def _blur_instance(patch: Array, mask: Array, rng: np.random.Generator) -> Array:
    """Apply an anisotropic Gaussian blur, which grows with the object's size, in and around `mask`."""
    base_sigma = np.minimum(0.03 * np.sqrt(mask.sum()) + 0.5, MAX_BASE_BLUR_SIGMA_PX)
    sigma_x, sigma_y = base_sigma * rng.uniform(*BLUR_SIGMA_FACTOR_RANGE, 2)
    blend_weights = cv2.GaussianBlur(cv2.dilate(mask, np.ones((5, 5))), (0, 0), 1)
    blurred = cv2.GaussianBlur(patch, (0, 0), sigma_x, sigmaY=sigma_y)
    return patch + blend_weights[..., None] * (blurred - patch)


def _paste_occluder(image: RgbImage, box: Array, rng: np.random.Generator) -> None:
    """Cover part of `box` (left, top, width, height) with a rectangle copied from elsewhere in `image`."""
    relative_size = rng.uniform(*OCCLUDER_SIZE_RANGES[rng.integers(len(OCCLUDER_SIZE_RANGES))])
    image_size = np.array(image.shape[1::-1])
    origin = box[:2] + rng.uniform(0, 1, 2) * (1 - relative_size) * box[2:]
    corners = np.array([origin, origin + relative_size * box[2:]]).round().clip(0, image_size).astype(int)
    (left, top), (right, bottom) = corners
    width, height = right - left, bottom - top
    source_left, source_top = rng.integers(image_size - (width, height) + 1)
    image[top:bottom, left:right] = image[source_top : source_top + height, source_left : source_left + width].copy()
