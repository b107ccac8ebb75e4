"""Estimation of the illumination in a background image."""

from dataclasses import dataclass

import numpy as np

from .....assets.colour import srgb_to_linear
from .....common.arrays import Array, Mask, RgbImage, Vector
from ..frame_spec import to_vector
from ..gbuffer import GBuffer
from ..layout.faces import NO_FACE

_SAMPLES_PER_SIDE = 200
_REFERENCE_LUMINANCE = 0.175
"""The mean linear value of a street image whose white level is 1."""
_WHITE_LEVEL_EXPONENT = 1.3
"""At night the road is the best-lit surface in view, so objects darken faster than the image mean."""
_MIN_WHITE_LEVEL = 0.06
"""Keeps a labelled object visible in a black image."""
_MAX_WHITE_LEVEL = 1.25
_NEUTRAL_LOG_CHROMA = 0.22
"""The standard deviation of a pixel's log channel ratios at which its weight in the illuminant colour is halved."""
_BLACK_LEVEL_PERCENTILE = 2
_BLACK_LEVEL_FACTOR = 0.6
_MAX_BLACK_LEVEL = 0.02


@dataclass(frozen=True)
class Illumination:
    white_level: Vector
    """The linear RGB value of white ground."""
    black_level: Vector
    """The linear RGB value of a black surface, raised by lens flare and haze."""


def estimate_illumination(background: RgbImage, gbuffer: GBuffer) -> Illumination:
    stride = max(max(background.shape) // _SAMPLES_PER_SIDE, 1)
    surface_mask = gbuffer.face_index[::stride, ::stride] != NO_FACE
    samples = background[::stride, ::stride]
    if (outside_mask := gbuffer.camera.outside_circle_mask) is not None:
        is_inside = ~outside_mask[::stride, ::stride]
        samples, surface_mask = samples[is_inside], surface_mask[is_inside]
    return estimate_illumination_from_samples(samples, surface_mask)


def estimate_illumination_from_samples(samples: Array, surface_mask: Mask) -> Illumination:
    """Estimate the illumination from a subset of an image's pixels.

    Args:
        samples: (..., 3) uint8 sRGB values. All of them determine the brightness.
        surface_mask: (...) true where a sample is not sky. These determine the colour and the black level.
    """
    pixels = srgb_to_linear(samples) + 1e-4
    relative_luminance = pixels.mean() / _REFERENCE_LUMINANCE
    white_level = np.clip(relative_luminance**_WHITE_LEVEL_EXPONENT, _MIN_WHITE_LEVEL, _MAX_WHITE_LEVEL)
    pixels = pixels[surface_mask] if surface_mask.any() else pixels.reshape(-1, 3)
    luminance = pixels.mean(axis=1)

    # Roads are grey, so the least saturated pixels have the illuminant's colour. Grass and brick get little weight.
    log_chroma = np.log(pixels / luminance[:, None])
    weights = np.sqrt(luminance) / (1 + (log_chroma.std(axis=1) / _NEUTRAL_LOG_CHROMA) ** 4)
    colour = np.exp(weights @ log_chroma / weights.sum())
    colour /= colour.mean()
    black_level = min(_BLACK_LEVEL_FACTOR * np.percentile(luminance, _BLACK_LEVEL_PERCENTILE), _MAX_BLACK_LEVEL)
    return Illumination(to_vector(white_level * colour), to_vector(black_level * colour))
