"""Detection and restoration of instances that the generator erased (see section III-B1 of the paper).

An instance is preserved if the image still has gradients across the contour of its mask, and texture inside it. The
sign of the gradients is ignored, so a change of colour passes.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ...common.arrays import Array, Mask, RgbImage
from ..data.instances import Instance, dilate_mask

MIN_CONTOUR_CONTRAST_RATIO = 0.5
MIN_CONTOUR_ALIGNMENT_RATIO = 0.4
MIN_TEXTURE_RATIO = 0.25
ROUNDING_TOLERANCE_LEVELS_PER_PX = 0.25
CONTEXT_MARGIN_PX = 12
MIN_RESTORE_RADIUS_PX = 4
MIN_INTERIOR_AREA_PX = 25
BLUR_SIGMA_RANGE_PX = (0.8, 2)
INSTANCE_SIZE_PER_SIGMA = 50


def restore_erased_instances(
    original: RgbImage, translated: RgbImage, instances: Sequence[Instance], blend_radius: int
) -> list[Instance]:
    """Copy each erased instance, and `blend_radius` pixels around it, from `original` into `translated` in place.

    Returns:
        The restored instances. Ignore regions are not checked.
    """
    restored: list[Instance] = []
    remaining = [instance for instance in instances if instance.domains]
    # Restoring one instance can change the contour of a neighbour, so the check is repeated.
    while erased := [instance for instance in remaining if not is_instance_preserved(original, translated, instance)]:
        for instance in erased:
            roi = instance.get_padded_roi(max(blend_radius, CONTEXT_MARGIN_PX), original.shape)
            mask = dilate_mask(instance.get_mask_in_roi(roi), max(blend_radius, MIN_RESTORE_RADIUS_PX))
            translated[roi][mask] = original[roi][mask]
        restored += erased
        remaining = [instance for instance in remaining if instance not in erased]
    return restored


def is_instance_preserved(original: RgbImage, translated: RgbImage, instance: Instance) -> bool:
    """Return whether `translated` retains the minimum ratio of each gradient statistic of the instance."""
    roi = instance.get_padded_roi(CONTEXT_MARGIN_PX, original.shape)
    if np.array_equal(original[roi], translated[roi]):
        return True
    mask = instance.get_mask_in_roi(roi)
    sigma = float(np.clip(np.sqrt(mask.sum()) / INSTANCE_SIZE_PER_SIGMA, *BLUR_SIGMA_RANGE_PX))
    original_statistics = _compute_gradient_statistics(original[roi], mask, sigma)
    translated_statistics = _compute_gradient_statistics(translated[roi], mask, sigma)
    min_ratios = (MIN_CONTOUR_CONTRAST_RATIO, MIN_CONTOUR_ALIGNMENT_RATIO, MIN_TEXTURE_RATIO)
    thresholds = original_statistics * min_ratios - ROUNDING_TOLERANCE_LEVELS_PER_PX
    return bool((translated_statistics >= thresholds)[original_statistics > 0].all())


def _compute_gradient_statistics(image: RgbImage, mask: Mask, sigma: float) -> Array:
    """Return (contour contrast, contour alignment, texture), in 8-bit levels per pixel.

    The contrast is the mean gradient normal to the contour. The alignment is that minus the mean tangential gradient,
    so it is near 0 for clutter. The texture is the mean gradient magnitude inside the mask.
    """
    gradients = _compute_gradients(image, sigma)
    normals = _compute_gradients(mask[..., None], sigma)
    tangents = normals[..., ::-1] * (1, -1)
    total_weight = max(np.linalg.norm(normals, axis=(2, 3)).sum(), 1e-6)
    normal_gradient, tangential_gradient = (
        np.linalg.norm((gradients * directions).sum(3), axis=2).sum() / total_weight
        for directions in (normals, tangents)
    )
    interior = mask & ~dilate_mask(~mask, round(2 * sigma) + 1)
    texture = np.linalg.norm(gradients[interior], axis=(1, 2)).mean() if interior.sum() >= MIN_INTERIOR_AREA_PX else 0
    return np.array([normal_gradient, normal_gradient - tangential_gradient, texture])


def _compute_gradients(image: Array, sigma: float) -> Array:
    """Return the (H, W, C, 2) Sobel gradients, as (x, y), of the blurred (H, W, C) `image`."""
    blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)
    derivatives = [cv2.Sobel(blurred, -1, dx, dy, scale=1 / 8).reshape(image.shape) for dx, dy in ((1, 0), (0, 1))]
    return np.stack(derivatives, 3)
