"""Architecture and output bounds of the generators."""

import pytest

pytest.importorskip("torch")
import torch

from sitesynth.adaptation.models.generators import DynamicFilterGenerator, ResnetGenerator

pytestmark = pytest.mark.torch

MAX_DELTA = 0.2


@pytest.fixture
def generator():
    torch.manual_seed(0)
    return DynamicFilterGenerator(MAX_DELTA)


@pytest.fixture
def images(generator):
    return (torch.rand(1, 3, 96, 96) - 0.5).requires_grad_()


def translate_images(generator, images):
    return generator(images, torch.ones_like(images[:, :1]))


def test_resnet_generator_has_published_parameter_count():
    parameter_count = sum(parameter.numel() for parameter in ResnetGenerator().parameters())
    assert round(parameter_count / 1e6, 3) == 11.378  # as printed by pytorch-CycleGAN-and-pix2pix


def test_dynamic_filter_generator_starts_near_identity(generator, images):
    assert (translate_images(generator, images) - images).abs().mean() < 0.02


def test_dynamic_filter_generator_stays_within_receptive_radius(generator, images):
    translate_images(generator, images)[..., 44:48, 44:48].sum().backward()
    rows = images.grad.abs().sum((0, 1, 3)).nonzero()
    assert 44 - generator.RECEPTIVE_RADIUS_PX <= rows.min() < 30
    assert rows.max() < 48 + generator.RECEPTIVE_RADIUS_PX


def test_dynamic_filter_generator_bounds_delta(generator, images):
    for parameter in generator.parameters():
        parameter.data.normal_()
    assert 0.19 < (translate_images(generator, images) - images).abs().max() <= MAX_DELTA + 1e-6
