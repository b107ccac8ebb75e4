"""Synthetic-to-real translation of images of any size with a trained generator."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ...common.arrays import Mask, RgbImage
from ...common.categories import normalize_category
from ...common.cli import logger
from ...common.errors import SitesynthError, prefix_errors
from ...common.files import compute_file_digest
from ...common.run_directory import DIGEST_LENGTH
from ...common.training.checkpoint import CHECKPOINT_FILENAME, find_weights_file, select_by_prefix
from ...common.training.device import select_device
from ..config import ADAPTER_FILENAME
from ..data.instances import (
    BACKGROUND_CLASS,
    IGNORE_CLASS,
    Instance,
    Roi,
    build_class_map,
    compute_relative_roi,
    dilate_mask,
    pad_roi,
)
from ..models.checkpoint import read_gan_checkpoint
from ..models.generators import GENERATOR_STRIDE_PX, DynamicFilterGenerator, build_generator
from ..models.layers import compute_blend_weights, convert_to_tensor, convert_to_uint8

TILE_SIZE_PX = 1024
MIN_INPUT_SIZE_PX = 8


class Translator:
    """The synthetic-to-real generator of an adapter.

    Args:
        adapter: A run directory, or a weights file.
        device: "auto", "cpu" or "gpu".
        whole_frame: Translate all pixels, not only those within `blend_radius` of a target instance.
    """

    def __init__(self, adapter: Path, device: str = "auto", whole_frame: bool = False) -> None:
        self._weights_path = find_weights_file(adapter, ADAPTER_FILENAME)
        checkpoint = read_gan_checkpoint(self._weights_path)
        if self._weights_path.name == CHECKPOINT_FILENAME:
            logger.warning("%s is incomplete; using its checkpoint of step %d.", adapter, checkpoint.metadata.step)
        self.gan_config = checkpoint.metadata.gan_config
        self.categories = tuple(map(normalize_category, checkpoint.metadata.categories))
        self.whole_frame = whole_frame
        self.weights_digest = compute_file_digest(self._weights_path)[:DIGEST_LENGTH]
        self._device = select_device(device)
        self.generator = build_generator(self.gan_config)
        with prefix_errors(self._weights_path, RuntimeError):
            self.generator.load_state_dict(select_by_prefix(checkpoint.weights, "generators.real."))
        self.generator.to(self._device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def select_targets(self, instances: Sequence[Instance]) -> list[Instance]:
        """Return the instances to translate: the synthetic ones of the adapter's categories."""
        return [
            instance
            for instance in instances
            if "synthetic" in instance.domains and instance.category in self.categories
        ]

    @torch.inference_mode()
    def translate_image(self, image: RgbImage, instances: Sequence[Instance]) -> RgbImage:
        """Return a translated copy of `image`, at the same resolution."""
        class_map = build_class_map(instances, self.categories, "synthetic", image.shape)
        instance_mask = (class_map != BACKGROUND_CLASS) & (class_map != IGNORE_CLASS)
        target_map = build_class_map(self.select_targets(instances), self.categories, "synthetic", image.shape)
        target_mask = target_map != BACKGROUND_CLASS
        translated = image.copy()
        for tile in self._list_tiles(target_mask):
            context = _compute_context_roi(tile, image.shape)
            inputs = convert_to_tensor(image[context][None], self._device)
            delta = self._compute_delta(inputs, self._convert_mask(instance_mask[context]))
            if not delta.isfinite().all():
                raise SitesynthError(f"{self._weights_path}: the generator's output is not finite")
            if not self.whole_frame:
                delta *= compute_blend_weights(self._convert_mask(target_mask[context]), self.gan_config.blend_radius)
            translated[tile] = convert_to_uint8(inputs + delta)[0][compute_relative_roi(tile, context)]
        return translated

    def _list_tiles(self, target_mask: Mask) -> list[Roi]:
        """Return tiles that cover the pixels to translate. A generator trained on whole frames gets a single tile."""
        height, width = target_mask.shape
        frame_roi = (slice(0, height), slice(0, width))
        if self.gan_config.image_size:
            return [frame_roi] if self.whole_frame or target_mask.any() else []
        if self.whole_frame:
            rois = [frame_roi]
        else:
            components, _ = ndimage.label(dilate_mask(target_mask, self.gan_config.blend_radius))
            rois = ndimage.find_objects(components)
        return [
            np.s_[top : min(top + TILE_SIZE_PX, rows.stop), left : min(left + TILE_SIZE_PX, columns.stop)]
            for rows, columns in rois
            for top in range(rows.start, rows.stop, TILE_SIZE_PX)
            for left in range(columns.start, columns.stop, TILE_SIZE_PX)
        ]

    def _compute_delta(self, images: Tensor, instance_masks: Tensor) -> Tensor:
        """Return the generator's output minus its input, at the resolution of `images`."""
        height, width = images.shape[2:]
        if image_size := self.gan_config.image_size:
            # Only the delta is resized back, so the frame keeps its own high frequencies.
            resized_images = functional.interpolate(images, image_size[::-1], mode="bilinear", antialias=True)
            resized_masks = functional.interpolate(instance_masks, image_size[::-1], mode="nearest-exact")
            delta = self.generator(resized_images, resized_masks) - resized_images
            return functional.interpolate(delta, (height, width), mode="bilinear", antialias=True)
        padding = (0, _compute_input_padding(width), 0, _compute_input_padding(height))
        padded_images = functional.pad(images, padding, "replicate")
        padded_masks = functional.pad(instance_masks, padding, "replicate")
        return self.generator(padded_images, padded_masks)[..., :height, :width] - images

    def _convert_mask(self, mask: Mask) -> Tensor:
        """Convert (H, W) bool to (1, 1, H, W) float."""
        return torch.tensor(mask, dtype=torch.float32, device=self._device)[None, None]


def _compute_context_roi(tile: Roi, image_shape: Sequence[int]) -> Roi:
    """Pad `tile` by the receptive field, and align its origin with the stride so that tiling is seamless."""
    rows, columns = (
        slice(span.start - span.start % GENERATOR_STRIDE_PX, span.stop)
        for span in pad_roi(tile, DynamicFilterGenerator.RECEPTIVE_RADIUS_PX, image_shape)
    )
    return rows, columns


def _compute_input_padding(length: int) -> int:
    return max(-length % GENERATOR_STRIDE_PX, MIN_INPUT_SIZE_PX - length)
