"""The masked multi-discriminator CycleGAN and its objective (section III-B4 of the paper)."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ..config import GanConfig
from ..data.instances import BACKGROUND_CLASS, DOMAIN_NAMES, IGNORE_CLASS, DomainName
from .discriminators import Discriminator, FrozenFeatureExtractor
from .generators import build_generator
from .layers import QUANTIZATION_STEP, compute_blend_weights, dilate_masks, quantize_images
from .losses import compute_contour_loss, compute_multi_head_loss

TRANSLATION_DIRECTIONS: tuple[tuple[DomainName, DomainName], ...] = (("synthetic", "real"), ("real", "synthetic"))
GENUINE_TARGET = 0
TRANSLATED_TARGET = 1
DITHER_RANGE = 1.7 * QUANTIZATION_STEP
"""The range of the uniform noise on a light discriminator's input. Without it, imperceptible artefacts decide."""


class DomainBatch(NamedTuple):
    """(N, 3, H, W) images of one domain, and their (N, 1, H, W) uint8 class maps."""

    images: Tensor
    class_maps: Tensor

    @property
    def instance_masks(self) -> Tensor:
        return ((self.class_maps != BACKGROUND_CLASS) & (self.class_maps != IGNORE_CLASS)).float()


class MaskedImages(NamedTuple):
    images: Tensor
    masks: Tensor


class AdversarialLosses(NamedTuple):
    generator: Tensor
    discriminator: Tensor


class MaskedCycleGan(nn.Module):
    """Two generators and their discriminators, keyed by the domain that they translate into or classify.

    Args:
        config: The architecture and loss weights.
        class_weights: The weight of the background, followed by that of each category. It is not used with a single
            discriminator.
    """

    def __init__(self, config: GanConfig, class_weights: Sequence[float]) -> None:
        super().__init__()
        self._config = config
        self._is_masked = config.discriminators == "masked"
        self._class_weights = list(class_weights) if self._is_masked else [1.0]
        self.feature_extractor = FrozenFeatureExtractor() if config.pretrained else None
        self.generators = nn.ModuleDict({domain: build_generator(config) for domain in DOMAIN_NAMES})
        self.discriminators = nn.ModuleDict({domain: self._build_discriminators(domain) for domain in DOMAIN_NAMES})

    def _build_discriminators(self, domain: DomainName) -> nn.ModuleList:
        discriminators = nn.ModuleList()
        for class_index in range(len(self._class_weights)):
            uses_features = self._config.pretrained and self._is_primary_discriminator(domain, class_index)
            feature_channels = FrozenFeatureExtractor.OUT_CHANNELS if uses_features else ()
            discriminators.append(Discriminator(self._config, feature_channels))
        return discriminators

    def forward(self, batches: Mapping[DomainName, DomainBatch]) -> dict[str, Tensor]:
        """Compute the weighted terms of Eq. 7 and the discriminator losses.

        Returns:
            Scalars under "cycle/SOURCE", "l2/SOURCE", "contour/SOURCE", "generator/TARGET/CLASS_INDEX" and
            "discriminator/TARGET/CLASS_INDEX". The last kind has gradients only for the discriminators, and the
            others only for the generators, so their sum trains both in one backward pass.
        """
        config = self._config
        class_masks = {domain: self._build_class_masks(batch.class_maps) for domain, batch in batches.items()}
        full_batch, auxiliary_batch = slice(None), slice(config.auxiliary_batch_size)
        losses = {}
        for source, target in TRANSLATION_DIRECTIONS:
            samples = full_batch if target == "real" else auxiliary_batch
            images, instance_masks = batches[source].images[samples], batches[source].instance_masks[samples]
            translated = self.generators[target](images, instance_masks)
            reconstructed = self.generators[source](translated[auxiliary_batch], instance_masks[auxiliary_batch])
            cycle_loss = (reconstructed - images[auxiliary_batch]).abs().mean()
            losses[f"cycle/{source}"] = config.cycle_loss_weight * cycle_loss
            losses[f"l2/{source}"] = config.l2_loss_weight * (translated - images).square().mean()
            contour_loss = compute_contour_loss(images, translated, instance_masks)
            losses[f"contour/{source}"] = config.contour_loss_weight * contour_loss

            # Instances are discriminated as at inference: blended into their untranslated surroundings.
            blended = torch.lerp(images, translated, compute_blend_weights(instance_masks, config.blend_radius))
            for class_index, discriminator in enumerate(self.discriminators[target].children()):
                samples = full_batch if self._is_primary_discriminator(target, class_index) else auxiliary_batch
                fake_images = translated if class_index == BACKGROUND_CLASS else blended
                fake = MaskedImages(fake_images[samples], class_masks[source][class_index][samples])
                genuine = MaskedImages(batches[target].images[samples], class_masks[target][class_index][samples])
                generator_loss, discriminator_loss = self._compute_adversarial_losses(discriminator, fake, genuine)
                class_weight = self._class_weights[class_index]
                losses[f"generator/{target}/{class_index}"] = class_weight * generator_loss
                losses[f"discriminator/{target}/{class_index}"] = class_weight * discriminator_loss
        return losses

    def _is_primary_discriminator(self, domain: DomainName, class_index: int) -> bool:
        """Return whether the discriminator sees real instances. Those get the full batch and pretrained features."""
        return domain == "real" and (class_index != BACKGROUND_CLASS or not self._is_masked)

    def _build_class_masks(self, class_maps: Tensor) -> list[Tensor]:
        """Return the mask of each discriminator: the background's, followed by each category's dilated mask."""
        if not self._is_masked:
            return [torch.ones_like(class_maps, dtype=torch.float32)]
        category_masks = [
            dilate_masks((class_maps == class_index).float(), self._config.mask_dilation)
            for class_index in range(1, len(self._class_weights))
        ]
        return [(class_maps == BACKGROUND_CLASS).float(), *category_masks]

    def _compute_adversarial_losses(
        self, discriminator: nn.Module, fake: MaskedImages, genuine: MaskedImages
    ) -> AdversarialLosses:
        """Compute the discriminator's loss (Eq. 5), and the generator's, which has the opposite target for `fake`."""
        assert isinstance(discriminator, Discriminator)
        fake_inputs, genuine_inputs = (
            discriminator.compute_head_inputs(self._simulate_quantization(images), masks, self.feature_extractor)
            for images, masks in (fake, genuine)
        )
        frozen_parameters = {name: parameter.detach() for name, parameter in discriminator.named_parameters()}
        generator_scores = functional_call(discriminator, frozen_parameters, (fake_inputs, fake.masks))
        generator_loss = compute_multi_head_loss(generator_scores, fake.masks, GENUINE_TARGET)

        genuine_scores = discriminator(genuine_inputs, genuine.masks)
        genuine_loss = compute_multi_head_loss(genuine_scores, genuine.masks, GENUINE_TARGET)
        fake_scores = discriminator([head_input.detach() for head_input in fake_inputs], fake.masks)
        fake_loss = compute_multi_head_loss(fake_scores, fake.masks, TRANSLATED_TARGET)
        return AdversarialLosses(generator_loss, genuine_loss + fake_loss)

    def _simulate_quantization(self, images: Tensor) -> Tensor:
        """Round to 8 bits with a straight-through gradient, and add dither.

        A light discriminator could otherwise identify translated images by their unquantized values alone.
        """
        if self._config.architecture == "paper":
            return images
        quantized = quantize_images(images) * QUANTIZATION_STEP - 1
        return images + (quantized - images).detach() + DITHER_RANGE * (torch.rand_like(images) - 0.5)
