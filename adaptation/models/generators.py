"""The generators. Each maps (images, instance masks) to images. Heights and widths must be multiples of the stride."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import GanConfig
from .layers import (
    LEAKY_RELU_SLOPE,
    QUANTIZATION_STEP,
    ResidualBlock,
    append_high_pass_channels,
    initialize_cyclegan_weights,
)

GENERATOR_STRIDE_PX = 4


def build_generator(config: GanConfig) -> nn.Module:
    if config.architecture == "paper":
        return ResnetGenerator()
    return DynamicFilterGenerator(config.max_pixel_delta * QUANTIZATION_STEP)


class ResnetGenerator(nn.Module):
    """The original CycleGAN generator. It synthesizes the whole image, and ignores the masks."""

    BLOCK_COUNT = 9

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_append_norm_and_relu(_build_reflect_convolution(3, 64, 7)),
            *_append_norm_and_relu(nn.Conv2d(64, 128, 3, stride=2, padding=1)),
            *_append_norm_and_relu(nn.Conv2d(128, 256, 3, stride=2, padding=1)),
            *(_build_normalized_block(256) for _ in range(self.BLOCK_COUNT)),
            *_append_norm_and_relu(nn.ConvTranspose2d(256, 128, 3, stride=2, padding=1, output_padding=1)),
            *_append_norm_and_relu(nn.ConvTranspose2d(128, 64, 3, stride=2, padding=1, output_padding=1)),
            _build_reflect_convolution(64, 3, 7),
            nn.Tanh(),
        )
        initialize_cyclegan_weights(self)

    def forward(self, images: Tensor, instance_masks: Tensor) -> Tensor:
        return self.layers(images).float()


def _build_reflect_convolution(in_channels: int, out_channels: int, kernel_size: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, padding_mode="reflect")


def _append_norm_and_relu(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [convolution, nn.InstanceNorm2d(convolution.out_channels), nn.ReLU()]


def _build_normalized_block(channels: int) -> ResidualBlock:
    return ResidualBlock(
        *_append_norm_and_relu(_build_reflect_convolution(channels, channels, 3)),
        _build_reflect_convolution(channels, channels, 3),
        nn.InstanceNorm2d(channels),
    )


class DynamicFilterGenerator(nn.Module):
    """A small ResNet that predicts, per pixel, a colour offset, a gain, and the weights of a few learned filters.

    It is initialized close to the identity. It has no normalization layers, so its output for a crop equals that for
    the whole frame, except within `RECEPTIVE_RADIUS_PX` of the crop's border.

    Args:
        max_delta: The bound on the change of each value, in the units of the images.
    """

    RECEPTIVE_RADIUS_PX = 32
    BASE_CHANNELS = 24
    FILTER_COUNT = 3
    FILTER_SIZE_PX = 7
    OFFSET_SCALE = 0.03
    GAIN_SCALE = 0.1

    opponent_basis: Tensor
    """(3, 3, 1, 1): the orthonormal transform from RGB to luminance and two opponent colour channels."""

    def __init__(self, max_delta: float) -> None:
        super().__init__()
        self._max_delta = max_delta
        self._coefficient_channels = [3, 1, self.FILTER_COUNT]  # colour offset, gain, filter weights
        channels = self.BASE_CHANNELS
        activation = nn.LeakyReLU(LEAKY_RELU_SLOPE)
        upsample = nn.Upsample(scale_factor=2, mode="bilinear")

        blocks = [_build_plain_block(2 * channels), _build_plain_block(2 * channels)]
        output_layer = nn.Conv2d(channels, sum(self._coefficient_channels), 3, padding=1)
        bottleneck = ResidualBlock(
            nn.Conv2d(channels, 2 * channels, 4, stride=2, padding=1),
            activation,
            *blocks,
            nn.Conv2d(2 * channels, channels, 1),
            upsample,
        )
        self.coefficient_network = nn.Sequential(
            nn.Conv2d(7, channels, 4, stride=2, padding=1),  # RGB, its high-pass residual, and the mask
            activation,
            bottleneck,
            activation,
            nn.Conv2d(channels, channels, 3, padding=1),
            activation,
            output_layer,
            upsample,
        )
        filter_shape = (3 * self.FILTER_COUNT, 1, self.FILTER_SIZE_PX, self.FILTER_SIZE_PX)
        self.filters = nn.Parameter(0.01 * torch.randn(filter_shape))
        opponent_basis = functional.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))
        self.register_buffer("opponent_basis", opponent_basis[..., None, None], persistent=False)
        self._initialize_weights(blocks, output_layer)

    @torch.no_grad()
    def _initialize_weights(self, blocks: list[ResidualBlock], output_layer: nn.Conv2d) -> None:
        for layer in self.coefficient_network.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, a=LEAKY_RELU_SLOPE)
                layer.get_parameter("bias").zero_()
        for block in blocks:
            block.get_parameter("2.weight").mul_(0.3)
        output_layer.weight.mul_(0.05)
        # The first filter starts with a weight of 1 everywhere and a zero kernel.
        output_layer.get_parameter("bias")[-self.FILTER_COUNT] = 1
        self.filters[:3] = 0

    def forward(self, images: Tensor, instance_masks: Tensor) -> Tensor:
        inputs = torch.cat([append_high_pass_channels(images, torch.ones_like(instance_masks)), instance_masks], 1)
        coefficients = self.coefficient_network(inputs.contiguous(memory_format=torch.channels_last)).float()
        # 16-bit floats cannot represent a change of one 8-bit level accurately.
        with torch.autocast(images.device.type, enabled=False):
            colour_offset, gain, filter_weights = coefficients.split(self._coefficient_channels, 1)
            opponent_images = functional.conv2d(images, self.opponent_basis)
            padded_images = functional.pad(opponent_images, [self.FILTER_SIZE_PX // 2] * 4, "replicate")
            opponent_delta = self.OFFSET_SCALE * colour_offset
            for kernel, weight in zip(self.filters.split(3), filter_weights.split(1, 1), strict=True):
                zero_mean_kernel = kernel - kernel.mean((2, 3), keepdim=True)
                opponent_delta = opponent_delta + weight * functional.conv2d(padded_images, zero_mean_kernel, groups=3)
            delta = functional.conv2d(opponent_delta, self.opponent_basis.transpose(0, 1))
            delta = delta + self.GAIN_SCALE * gain * (images + 1)
            return images + self._max_delta * torch.tanh(delta / self._max_delta)


def _build_plain_block(channels: int) -> ResidualBlock:
    return ResidualBlock(
        nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU(), nn.Conv2d(channels, channels, 3, padding=1)
    )
