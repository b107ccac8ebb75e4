"""Conversion between sRGB and linear RGB. Images are 8-bit sRGB; lighting, blending and shading are linear."""

import colorsys

import numpy as np

from ..common.arrays import Array, Vector

MAX_SAMPLED_SRGB_LEVEL = 240

_SRGB_LEVELS = np.arange(256) / 255
_DECODING_TABLE = np.where(
    _SRGB_LEVELS <= 0.04045, _SRGB_LEVELS / 12.92, ((_SRGB_LEVELS + 0.055) / 1.055) ** 2.4
).astype(np.float32)
_ENCODING_STEP_COUNT = 16383  # sufficient for a lossless round trip of all 256 levels
_ENCODING_TABLE = np.searchsorted(
    (_DECODING_TABLE[1:] + _DECODING_TABLE[:-1]) / 2, np.arange(_ENCODING_STEP_COUNT + 1) / _ENCODING_STEP_COUNT
).astype(np.uint8)


def srgb_to_linear(srgb: Array) -> Array:
    """Decode 8-bit sRGB values of any shape to linear float32 in [0, 1]."""
    return _DECODING_TABLE.take(srgb)


def linear_to_srgb(linear: Array) -> Array:
    """Encode linear values of any shape as uint8 sRGB, clipping them to [0, 1]."""
    return _ENCODING_TABLE.take((np.clip(linear, 0, 1) * _ENCODING_STEP_COUNT + 0.5).astype(np.uint16))


def srgb_triplet_to_linear(red: int, green: int, blue: int) -> Vector:
    return float(_DECODING_TABLE[red]), float(_DECODING_TABLE[green]), float(_DECODING_TABLE[blue])


def sample_random_colour(rng: np.random.Generator) -> Vector:
    """Sample a linear colour with uniform hue, from grey to saturated and from near-black to near-white."""
    hue, saturation, value = rng.random(3)
    srgb = colorsys.hsv_to_rgb(hue, saturation**1.3, 0.08 + 0.92 * value)
    return srgb_triplet_to_linear(*(int(MAX_SAMPLED_SRGB_LEVEL * channel) for channel in srgb))
