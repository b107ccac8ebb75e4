"""Masking and architecture of the discriminators."""

import pytest

pytest.importorskip("torch")
import torch

from sitesynth.adaptation.config import build_gan_config
from sitesynth.adaptation.models.discriminators import Discriminator, FrozenFeatureExtractor
from sitesynth.adaptation.models.losses import compute_masked_lsgan_loss

pytestmark = pytest.mark.torch

PAPER_CONFIG = build_gan_config("paper")
LIGHT_CONFIG = build_gan_config("default", {"pretrained": False})


@pytest.mark.parametrize("variant", ["paper", "light", "pretrained"])
@pytest.mark.parametrize("seed", range(3))
def test_discriminator_is_independent_of_pixels_outside_mask(variant, seed):
    torch.manual_seed(seed)
    feature_extractor = FrozenFeatureExtractor() if variant == "pretrained" else None
    feature_channels = FrozenFeatureExtractor.OUT_CHANNELS if feature_extractor else ()
    discriminator = Discriminator(PAPER_CONFIG if variant == "paper" else LIGHT_CONFIG, feature_channels)
    masks = torch.nn.functional.interpolate((torch.rand(2, 1, 5, 7) < 0.15).float(), (48, 64))
    masks[:, :, 20:23, 5] = 1
    foreground = torch.rand(2, 3, 48, 64) * 2 - 1

    def compute_scores_and_gradients(images):
        discriminator.zero_grad()
        head_inputs = discriminator.compute_head_inputs(images.requires_grad_(), masks, feature_extractor)
        head_scores = discriminator(head_inputs, masks)
        sum(compute_masked_lsgan_loss(scores, masks, 1) for scores in head_scores).backward()
        return [*head_scores, *(parameter.grad.clone() for parameter in discriminator.parameters()), images.grad]

    first, second = (
        compute_scores_and_gradients(torch.where(masks > 0, foreground, torch.randn_like(foreground))) for _ in range(2)
    )
    pixel_scores, *_, image_gradient = first
    inverted_pixel_scores, *_ = compute_scores_and_gradients(-foreground)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert not (image_gradient * (1 - masks)).any()
    assert (image_gradient * masks).any()
    assert not torch.equal(inverted_pixel_scores, pixel_scores)


def test_discriminator_masks_output_of_every_convolution():
    discriminator = Discriminator(PAPER_CONFIG)
    masks = torch.zeros(1, 1, 64, 64)
    masks[..., :16, :16] = 1
    activations = []
    for layer in discriminator.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.ones_(layer.bias)
            layer.register_forward_pre_hook(lambda _, inputs: activations.append(inputs[0]))
    activations += discriminator([torch.rand(1, 3, 64, 64)], masks)
    assert [activation.shape[-1] for activation in activations] == [64, 32, 16, 8, 7, 6]
    for activation in activations:
        middle = activation.shape[-1] // 2
        assert activation[..., :middle, :middle].any()
        assert not activation[..., middle:, :].any()
        assert not activation[..., middle:].any()


def test_paper_discriminator_has_published_parameter_count():
    parameter_count = sum(parameter.numel() for parameter in Discriminator(PAPER_CONFIG).parameters())
    assert round(parameter_count / 1e6, 3) == 2.765  # as printed by pytorch-CycleGAN-and-pix2pix
