"""Tensor operations and layers that the networks share.

Throughout the models, images are (N, 3, H, W) RGB in [-1, 1], and masks are (N, 1, H, W) floats in {0, 1}.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...common.arrays import Array

QUANTIZATION_STEP = 2 / 255
"""One 8-bit level, in the range [-1, 1]."""
LEAKY_RELU_SLOPE = 0.2
HIGH_PASS_GAIN = 16
CYCLEGAN_WEIGHT_STD = 0.02


def convert_to_tensor(images: Array, device: torch.device) -> Tensor:
    """Convert (N, H, W, 3) uint8 to (N, 3, H, W) in [-1, 1]."""
    return torch.tensor(images, device=device).permute(0, 3, 1, 2) * QUANTIZATION_STEP - 1


def convert_to_uint8(images: Tensor) -> Array:
    """Convert (N, 3, H, W) in [-1, 1] to (N, H, W, 3) uint8."""
    return quantize_images(images).byte().permute(0, 2, 3, 1).cpu().numpy()


def quantize_images(images: Tensor) -> Tensor:
    """Map [-1, 1] to the nearest integers in [0, 255], keeping the dtype."""
    return ((images + 1) / QUANTIZATION_STEP).round().clamp(0, 255)


def dilate_masks(masks: Tensor, radius: int) -> Tensor:
    """Dilate with a square kernel of side 2 * `radius` + 1, in two separable passes."""
    kernel_size = 2 * radius + 1
    dilated_rows = functional.max_pool2d(masks, (kernel_size, 1), stride=1, padding=(radius, 0))
    return functional.max_pool2d(dilated_rows, (1, kernel_size), stride=1, padding=(0, radius))


def downsample_masks(masks: Tensor, features: Tensor) -> Tensor:
    """Convert `masks` to the resolution and dtype of `features`, by max pooling so that thin limbs are kept."""
    if masks.shape[2:] != features.shape[2:]:
        masks = functional.adaptive_max_pool2d(masks, list(features.shape[2:]))
    return masks.to(features.dtype)


def compute_blend_weights(masks: Tensor, radius: int) -> Tensor:
    """Return feathered masks: 1 on `masks`, and 0 more than `radius` pixels away from them."""
    if radius <= 1:
        return masks
    return functional.avg_pool2d(dilate_masks(masks, radius - 1), 3, stride=1, padding=1, count_include_pad=False)


def append_high_pass_channels(images: Tensor, masks: Tensor) -> Tensor:
    """Return (N, 6, H, W): the masked images and their amplified high-pass residual.

    The residual exposes camera noise and compression artefacts, whose amplitude is only 1 or 2 levels.
    """
    images = images * masks
    mask_coverage = functional.avg_pool2d(masks, 3, stride=1, padding=1).clamp(min=0.1)
    local_mean = functional.avg_pool2d(images, 3, stride=1, padding=1) / mask_coverage
    residual = (images - local_mean) * masks
    # Chroma artefacts are weaker than luma artefacts, so they get three times the gain.
    residual = HIGH_PASS_GAIN * (3 * residual - 2 * residual.mean(1, keepdim=True))
    return torch.cat([2 * images + masks, residual.asinh() / 2], 1)


def initialize_cyclegan_weights(network: nn.Module) -> None:
    """Initialize all convolutions as the original CycleGAN does."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, std=CYCLEGAN_WEIGHT_STD)
            nn.init.zeros_(layer.get_parameter("bias"))


class MaskLayer(nn.Module):
    """Zeroes the cells of a feature map that contain no pixel of the mask."""

    def forward(self, features: Tensor, masks: Tensor) -> Tensor:
        return features * downsample_masks(masks, features)


class ResidualBlock(nn.Sequential):
    """A sequence of layers with a skip connection."""

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)
