"""Exposure and sensor effects on the composited 8-bit image."""

from functools import lru_cache

import cv2
import numpy as np

from ....common.arrays import Array, IdMap, RgbImage
from ..site.frame_spec import PostEffects

_NOISE_OFFSET_COUNT = 1 << 16
_NOISE_UNITS_PER_SIGMA = 32
_SHARPEN_KERNEL_SIZE_PX = (5, 5)
_SHARPEN_SIGMA_PX = 1.1
_THERMAL_TEXTURE_CONTRAST = 0.45
"""The fraction of an object's visible contrast that remains, which imitates clothing and panels."""


def sharpen_objects(image: RgbImage, instance_id_map: IdMap, amount: float) -> None:
    """Apply an unsharp mask to the objects in place. The background already has its camera's sharpening."""
    if not amount or not instance_id_map.any():
        return
    object_mask = cv2.dilate((instance_id_map > 0).view(np.uint8), np.ones(_SHARPEN_KERNEL_SIZE_PX, np.uint8))
    left, top, width, height = cv2.boundingRect(object_mask)
    window = slice(top, top + height), slice(left, left + width)
    blurred = cv2.GaussianBlur(image[window], _SHARPEN_KERNEL_SIZE_PX, _SHARPEN_SIGMA_PX)
    sharpened = cv2.addWeighted(image[window], 1 + amount, blurred, -amount, 0)
    image[window] = cv2.copyTo(sharpened, object_mask[window], image[window].copy())


def apply_thermal_emission(
    image: RgbImage, background: RgbImage, instance_id_map: IdMap, levels: tuple[float, float], seed: int
) -> RgbImage:
    """Draw each object of `image` on `background` at a grey level in `levels`, without shadows or lamps.

    The level depends only on `seed` and the object's value in `instance_id_map`.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    instance_ids = instance_id_map.ravel()
    mean_levels = np.bincount(instance_ids, grey.ravel()) / np.maximum(np.bincount(instance_ids), 1)
    offsets = np.random.default_rng(seed).uniform(*levels, len(mean_levels)) - _THERMAL_TEXTURE_CONTRAST * mean_levels
    emission = np.clip(offsets[instance_id_map] + _THERMAL_TEXTURE_CONTRAST * grey, 0, 255).astype(np.uint8)
    return np.where(instance_id_map[..., None] > 0, emission[..., None], background)


def compute_mean_level(image: RgbImage) -> float:
    return float(image[::8, ::8].mean())


def apply_post_effects(image: RgbImage, effects: PostEffects, seed: int, pivot_level: float | None = None) -> RgbImage:
    """Apply contrast, brightness, blur, noise and conversion to grey. JPEG compression is left to the writer.

    Contrast pivots about `pivot_level`. It defaults to the image's mean, since mid-grey would clip a night scene.
    """
    if effects.contrast != 1 or effects.brightness != 1:
        if pivot_level is None:
            pivot_level = compute_mean_level(image)
        levels = ((np.arange(256) - pivot_level) * effects.contrast + pivot_level) * effects.brightness
        image = cv2.LUT(image, np.clip(levels.round(), 0, 255).astype(np.uint8))
    if effects.blur > 0:
        image = cv2.GaussianBlur(image, (0, 0), effects.blur)
    if effects.noise > 0:
        offset = seed % _NOISE_OFFSET_COUNT
        noise = _get_noise_buffer(image.size)[offset : offset + image.size].reshape(image.shape)
        image = cv2.addWeighted(image, 1, noise, effects.noise / _NOISE_UNITS_PER_SIGMA, 0, dtype=cv2.CV_8U)
    if effects.is_monochrome:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return image


@lru_cache(maxsize=1)
def _get_noise_buffer(value_count: int) -> Array:
    """Return cached int8 Gaussian noise, from which each frame reads `value_count` values at its own offset."""
    noise = np.random.default_rng(0).standard_normal(value_count + _NOISE_OFFSET_COUNT, np.float32)
    return np.clip((noise * _NOISE_UNITS_PER_SIGMA).round(), -127, 127).astype(np.int8)
