"""The objective of the masked CycleGAN."""

import numpy as np
import pytest

pytest.importorskip("torch")
import torch

from sitesynth.adaptation.config import build_gan_config
from sitesynth.adaptation.models.cyclegan import DomainBatch, MaskedCycleGan

pytestmark = pytest.mark.torch

BATCH_SIZE = 2
CROP_SIZE = 32


class ScalingGenerator(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, images, _):
        return images * self.gain


class BrightnessHead(ScalingGenerator):
    """A discriminator head whose scores have a closed form."""

    def forward(self, images, masks):
        return self.gain * images.mean(1, keepdim=True) * masks


def build_batches(class_count):
    torch.manual_seed(1)
    batches = {}
    for shift, domain in enumerate(("synthetic", "real")):
        class_maps = torch.zeros(BATCH_SIZE, 1, CROP_SIZE, CROP_SIZE, dtype=torch.uint8)
        for class_index in range(1, class_count):
            class_maps[:, :, 4 + 3 * shift : 22, 10 * class_index - 8 : 10 * class_index - shift] = class_index
        batches[domain] = DomainBatch(torch.rand(BATCH_SIZE, 3, CROP_SIZE, CROP_SIZE) * 2 - 1, class_maps)
    return batches


@pytest.mark.parametrize("class_weights", [(0.2, 1), (0.05, 0.25, 1)])
def test_cyclegan_losses_match_numpy_reference_of_equation_7(class_weights):
    model = MaskedCycleGan(build_gan_config("paper"), class_weights)
    batches = build_batches(len(class_weights))
    gains = {"real": 0.5, "synthetic": -1.5}
    for domain, gain in gains.items():
        model.generators[domain] = ScalingGenerator(gain)
        for class_index, discriminator in enumerate(model.discriminators[domain]):
            discriminator.pixel_head = BrightnessHead(gain + class_index)

    expected = dict.fromkeys(("cycle", "generator", "discriminator", "l2", "contour"), 0)
    pixel_count = BATCH_SIZE * CROP_SIZE**2
    for source, target in (("synthetic", "real"), ("real", "synthetic")):
        source_images, source_classes = (tensor.numpy() for tensor in batches[source])
        target_images, target_classes = (tensor.numpy() for tensor in batches[target])
        expected["cycle"] += 10 * np.abs(gains[source] * gains[target] * source_images - source_images).mean()
        for class_index, weight in enumerate(class_weights):
            head_gain = gains[target] + class_index
            fake_scores = (head_gain * gains[target] * source_images.mean(1))[source_classes[:, 0] == class_index]
            genuine_scores = (head_gain * target_images.mean(1))[target_classes[:, 0] == class_index]
            squared_error = (genuine_scores**2).sum() + ((fake_scores - 1) ** 2).sum()
            expected["discriminator"] += weight * squared_error / pixel_count
            expected["generator"] += weight * (fake_scores**2).sum() / pixel_count

    totals = dict.fromkeys(expected, 0)
    for key, loss in model(batches).items():
        totals[key.partition("/")[0]] += loss.item()
    assert totals == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("discriminators", "expected_count"), [("masked", 3), ("single", 1)])
def test_cyclegan_separates_generator_and_discriminator_gradients(discriminators, expected_count):
    model = MaskedCycleGan(build_gan_config("default", {"discriminators": discriminators}), (0.3, 1, 1))
    assert [len(modules) for modules in model.discriminators.values()] == [expected_count, expected_count]
    for prefix, is_discriminator_loss in (("discriminators", True), ("generators", False)):
        model.zero_grad()
        losses = model(build_batches(3))
        sum(loss for key, loss in losses.items() if key.startswith("discriminator") == is_discriminator_loss).backward()
        names_with_gradient = {name for name, parameter in model.named_parameters() if parameter.grad is not None}
        assert names_with_gradient == {name for name, _ in model.named_parameters() if name.startswith(prefix)}
