"""Photometric augmentation: random changes of colour, contrast and sharpness."""

import cv2
import numpy as np

from ...common.arrays import Array, RgbImage

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
HUE_CHANGE_PROBABILITY = 0.7
"""Of conversion to grey or a channel shuffle. Without it, a model takes any car that shows red for a rear view."""
GREYSCALE_PROBABILITY = 0.4
"""Given that the hue changes."""
MAX_CHANNEL_GAIN = 1.12
MAX_SATURATION_FACTOR = 1.8
MAX_GAMMA = 1.5
MAX_CONTRAST_FACTOR = 1.5
MAX_BRIGHTNESS_FACTOR = 1.25
BLUR_WEIGHT_RANGE = (-1.2, 1)
"""A negative weight sharpens."""


def apply_colour_jitter(image: RgbImage, strength: float, rng: np.random.Generator) -> RgbImage:
    """Return a randomly changed copy of `image`, or `image` itself if `strength`, in [0, 1], is 0."""
    if not strength:
        return image
    image = cv2.transform(image, _sample_colour_matrix(strength, rng))
    image = cv2.LUT(image, _sample_tone_curve(int(image.mean()), strength, rng))
    blur_weight = strength * rng.uniform(*BLUR_WEIGHT_RANGE)
    return cv2.addWeighted(image, 1 - blur_weight, cv2.GaussianBlur(image, (0, 0), 1), blur_weight, 0)


def _sample_colour_matrix(strength: float, rng: np.random.Generator) -> Array:
    """Sample a (3, 3) matrix that changes the hue, saturation and white balance of RGB values."""
    greyscale_matrix = np.tile(LUMA_WEIGHTS, (3, 1))
    hue_matrix = np.eye(3)
    if rng.random() < strength * HUE_CHANGE_PROBABILITY:
        hue_matrix = greyscale_matrix if rng.random() < GREYSCALE_PROBABILITY else hue_matrix[rng.permutation(3)]
    channel_gains = _sample_factors(MAX_CHANNEL_GAIN, strength, rng, count=3)
    saturation = _sample_factors(MAX_SATURATION_FACTOR, strength, rng)
    return channel_gains[:, None] * (greyscale_matrix + saturation * (hue_matrix - greyscale_matrix))


def _sample_tone_curve(mean_level: int, strength: float, rng: np.random.Generator) -> Array:
    """Sample a (256,) uint8 lookup table that changes the gamma, the contrast around `mean_level`, and brightness."""
    levels = (np.arange(256) / 255) ** _sample_factors(MAX_GAMMA, strength, rng)
    pivot = levels[mean_level]
    contrast = _sample_factors(MAX_CONTRAST_FACTOR, strength, rng)
    brightness = _sample_factors(MAX_BRIGHTNESS_FACTOR, strength, rng)
    levels = ((levels - pivot) * contrast + pivot) * brightness
    return np.round(255 * levels.clip(0, 1)).astype(np.uint8)


def _sample_factors(max_factor: float, strength: float, rng: np.random.Generator, count: int = 1) -> Array:
    """Sample (count,) log-uniform factors, which lie in [1 / max_factor, max_factor] at a `strength` of 1."""
    return max_factor ** (strength * rng.uniform(-1, 1, count))
