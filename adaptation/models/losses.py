"""The loss terms and class weights. Equation numbers refer to section III-B4 of the paper."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .layers import QUANTIZATION_STEP, dilate_masks, downsample_masks

CONTOUR_EPSILON = (2 * QUANTIZATION_STEP) ** 2


def compute_masked_lsgan_loss(scores: Tensor, masks: Tensor, target: float) -> Tensor:
    """Compute one term of Eq. 5: the squared error of (N, 1, h, w) `scores` within `masks`.

    The mean is over the whole score map, so the loss is proportional to the area of the mask.
    """
    return ((scores - target) * downsample_masks(masks, scores)).square().mean()


def compute_multi_head_loss(head_scores: Sequence[Tensor], masks: Tensor, target: float) -> Tensor:
    """Combine the LSGAN losses of a discriminator's heads. The pixel head weighs as much as all feature heads."""
    pixel_loss, *feature_losses = (compute_masked_lsgan_loss(scores, masks, target) for scores in head_scores)
    if not feature_losses:
        return pixel_loss
    return (pixel_loss + torch.stack(feature_losses).mean()) * 2 / 3


def compute_contour_loss(images: Tensor, translated_images: Tensor, instance_masks: Tensor) -> Tensor:
    """Compute the gradient energy of the change on instance contours, relative to that of each input image.

    The normalization protects low-contrast instances, which a small change can erase.
    """
    contours = dilate_masks(instance_masks, 1) * dilate_masks(1 - instance_masks, 1)
    contour_weights = functional.avg_pool2d(contours, 3, stride=1)
    change_energy = _compute_gradient_energy(translated_images - images, contour_weights)
    image_energy = _compute_gradient_energy(images, contour_weights)
    return (change_energy / (image_energy + CONTOUR_EPSILON)).mean()


def _compute_gradient_energy(images: Tensor, weights: Tensor) -> Tensor:
    """Return (N,): the mean squared gradient of the smoothed grey images, under (N, 1, H - 2, W - 2) `weights`."""
    smoothed = functional.avg_pool2d(images.mean(1, keepdim=True), 3, stride=1)
    vertical_energy = (smoothed[..., 2:, 1:-1] - smoothed[..., :-2, 1:-1]) ** 2
    horizontal_energy = (smoothed[..., 1:-1, 2:] - smoothed[..., 1:-1, :-2]) ** 2
    weighted_energy = (vertical_energy + horizontal_energy) * weights[..., 1:-1, 1:-1]
    return weighted_energy.sum((1, 2, 3)) / weights.sum((1, 2, 3)).clamp(min=1)


def compute_class_weights(pixel_counts: Sequence[float], background_weight: float | None = None) -> list[float]:
    """Compute the inverse-frequency weights of Eq. 6. The rarest category has weight 1.

    Args:
        pixel_counts: The count of the background, followed by that of each category.
        background_weight: If set, it replaces the computed weight of the background.
    """
    min_category_count = min(pixel_counts[1:])
    weights = [min_category_count / max(count, 1) for count in pixel_counts]
    if background_weight is not None:
        weights[0] = background_weight
    return weights
