"""Tileable brightness maps for detail finer than the mesh. Each covers one square metre."""

import numpy as np

from ...common.arrays import Array

_TEXTURE_SIZE_PX = 160
_MAX_SQUARED_FREQUENCY = 3
"""Spectral components beyond this normalized squared frequency are negligible, and are left at zero."""


def build_crease_texture(seed: int, angles_deg: tuple[float, ...]) -> Array:
    """Build a map of patches of folds at `angles_deg` from the horizontal, lit from above."""
    rng = np.random.RandomState(seed)
    relief = 0.18 * _sample_anisotropic_noise(rng, 0.12, 0.08)
    for angle_deg in angles_deg:
        patch_mask = np.clip(_sample_anisotropic_noise(rng, 0.12, 0.12) + 0.1, 0, 1)
        ridges = -np.hypot(_sample_anisotropic_noise(rng, 0.2, 0.035, angle_deg), 0.2)
        relief += 1.5 * patch_mask * (np.roll(ridges, (1, 1), (0, 1)) - ridges)
    return np.clip(0.83 + 0.2 * relief + 0.015 * _sample_anisotropic_noise(rng, 0.01, 0.01), 0.4, 1)


def build_hair_texture() -> Array:
    rng = np.random.RandomState(0)
    return np.clip(
        1
        + 0.24 * _sample_anisotropic_noise(rng, 0.06, 0.004, angle_deg=84)
        + 0.14 * _sample_anisotropic_noise(rng, 0.05, 0.03),
        0.3,
        2,
    )


def _sample_anisotropic_noise(rng: np.random.RandomState, length: float, width: float, angle_deg: float = 0.0) -> Array:
    """Sample noise with zero mean and unit variance, whose features measure about `length` by `width` metres."""
    frequency_u = np.fft.rfftfreq(_TEXTURE_SIZE_PX, 1 / _TEXTURE_SIZE_PX)
    frequency_v = np.fft.fftfreq(_TEXTURE_SIZE_PX, 1 / _TEXTURE_SIZE_PX)[:, None]
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    longitudinal_frequency = (frequency_u * cos + frequency_v * sin) * length
    transverse_frequency = (frequency_v * cos - frequency_u * sin) * width
    squared_frequency = longitudinal_frequency**2 + transverse_frequency**2
    is_in_band = squared_frequency < _MAX_SQUARED_FREQUENCY
    spectrum = np.zeros(squared_frequency.shape, complex)
    spectrum[is_in_band] = np.exp(-2 * squared_frequency[is_in_band] + 2j * np.pi * rng.random_sample(is_in_band.sum()))
    noise = np.fft.irfft2(spectrum)
    return (noise - noise.mean()) / noise.std()
