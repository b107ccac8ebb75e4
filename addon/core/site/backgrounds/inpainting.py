"""Fast, smooth inpainting and seam blending by push-pull interpolation."""

import cv2
import numpy as np

from .....common.arrays import Array, Mask, RgbImage

_GRAIN_BLUR_SIGMA_PX = 2
_MAX_GRAIN_AMPLITUDE = 7.0
"""In grey levels. Stronger detail, such as a road marking, is not copied into a hole."""
_SEAM_KERNEL = np.ones((9, 9), np.uint8)
_MAX_SEAM_CORRECTION = 35
"""In grey levels. A larger step is a misaligned edge, which would be smeared over the hole."""


def interpolate_holes(values: Array, hole_mask: Mask) -> Array:
    """Interpolate the (H, W, C) `values` in `hole_mask` smoothly from their surroundings, and return them as float32.

    The interpolation uses an image pyramid, so its cost does not depend on the size of the holes.
    """
    known_weight = (~hole_mask).astype(np.float32)
    pyramid = [cv2.merge([*(channel * known_weight for channel in cv2.split(values)), known_weight])]
    while max(pyramid[-1].shape[:2]) > 1:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    filled = np.zeros_like(pyramid[-1])
    for level in reversed(pyramid):
        if filled.shape != level.shape:
            filled = cv2.pyrUp(filled, dstsize=level.shape[1::-1])
        weight = level[..., -1:]
        alpha = np.minimum(2 * weight, 1) if level is not pyramid[-1] else np.float32(1)
        filled = level * (alpha / np.maximum(weight, 1e-30)) + filled * (1 - alpha)
    return np.where(hole_mask[..., None], filled[..., :-1], values)


def fill_holes(image: RgbImage, hole_mask: Mask) -> RgbImage:
    """Apply `interpolate_holes` to an 8-bit image."""
    return cv2.convertScaleAbs(interpolate_holes(image, hole_mask)) if hole_mask.any() else image


def inpaint_image(image: RgbImage, hole_mask: Mask) -> RgbImage:
    """Apply `fill_holes`, and mirror the surrounding grain into the holes so that they do not stand out as blurred."""
    if not hole_mask.any():
        return image
    filled = fill_holes(image, hole_mask)
    _, nearest_labels = cv2.distanceTransformWithLabels(
        hole_mask.astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    nearest_flat_indices = np.flatnonzero(~hole_mask)[nearest_labels[hole_mask].astype(int) - 1]
    nearest_pixels = np.stack(np.divmod(nearest_flat_indices, hole_mask.shape[1]), axis=1)
    mirrored_pixels = 2 * nearest_pixels - np.argwhere(hole_mask)
    y, x = np.clip(mirrored_pixels, 0, np.subtract(hole_mask.shape, 1)).T
    grain = filled[y, x] - cv2.GaussianBlur(filled, (0, 0), _GRAIN_BLUR_SIGMA_PX)[y, x].astype(np.float32)
    grain[abs(grain).max(axis=1) > _MAX_GRAIN_AMPLITUDE] = 0
    filled[hole_mask] = np.clip(filled[hole_mask] + grain, 0, 255)
    return filled


def blend_seam(image: RgbImage, source: RgbImage, hole_mask: Mask, context_mask: Mask) -> RgbImage:
    """Return `source` plus the smooth offset that makes it equal `image` where `context_mask` borders `hole_mask`."""
    is_seam = context_mask & (cv2.dilate(hole_mask.view(np.uint8), _SEAM_KERNEL) > 0)
    steps = np.clip(image.astype(np.float32) - source, -_MAX_SEAM_CORRECTION, _MAX_SEAM_CORRECTION)
    return np.clip(source + interpolate_holes(steps, ~is_seam) + 0.5, 0, 255).astype(np.uint8)
