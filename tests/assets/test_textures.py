"""The contrast, tileability and distinctness of the texture bank."""

import numpy as np
import pytest

from sitesynth.assets.colour import srgb_to_linear
from sitesynth.assets.textures import TEXTURE_COUNT, TEXTURE_SIZE_PX, build_texture_bank

MAX_CORRELATION = 0.75


@pytest.fixture(scope="module")
def grey_textures():
    """The (n, size, size) gamma-encoded luminance of the texture bank."""
    return (srgb_to_linear(build_texture_bank()) @ np.float32([0.2126, 0.7152, 0.0722])) ** (1 / 2.2)


def compute_normalized_spectra(images):
    centred_images = images - images.mean(axis=(1, 2), keepdims=True)
    return np.fft.rfft2(centred_images / np.linalg.norm(centred_images, axis=(1, 2), keepdims=True))


def build_tiled_thumbnails(images, repeat_count):
    """Reduce `images` to 64x64 pixels, with each tile repeated `repeat_count` times along both axes."""
    downsampled_images = images.reshape(-1, 64, 2, 64, 2).mean(axis=(2, 4))
    indices = np.arange(64) * repeat_count % 64
    return downsampled_images[:, indices[:, None], indices]


def compute_cooccurrence_descriptor(image):
    """Compute grey-level co-occurrence histograms with four levels, at several offsets along both axes."""
    levels = np.minimum(4 * (image - image.min()) / np.ptp(image), 3).astype(int)
    pair_codes = [4 * levels + np.roll(levels, offset, axis) for offset in (1, 3, 8, 20) for axis in (0, 1)]
    return np.sqrt([np.bincount(codes.ravel(), minlength=16) / codes.size for codes in pair_codes]).ravel()


def test_texture_bank_has_declared_shape():
    assert build_texture_bank().shape == (TEXTURE_COUNT, TEXTURE_SIZE_PX, TEXTURE_SIZE_PX, 3)


def test_textures_have_luminance_contrast(grey_textures):
    assert np.ptp(grey_textures, axis=(1, 2)).min() > 0.2


@pytest.mark.parametrize("axis", [1, 2])
def test_textures_tile_seamlessly(grey_textures, axis):
    mean_gradients = abs(grey_textures - np.roll(grey_textures, 1, axis)).mean(axis=3 - axis)
    seam_gradients, interior_gradients = mean_gradients[:, 0], mean_gradients[:, 1:]
    assert np.all(seam_gradients <= 1.25 * interior_gradients.max(axis=1))


def test_textures_are_uncorrelated_under_translation_transposition_and_scaling(grey_textures):
    references = build_tiled_thumbnails(grey_textures, 1)
    reference_spectra = compute_normalized_spectra(references).conj()
    scaled_variants = [build_tiled_thumbnails(grey_textures, repeat_count) for repeat_count in (2, 3)]
    for variants in (references, references.swapaxes(1, 2), *scaled_variants):
        spectra = compute_normalized_spectra(variants)
        correlations = np.array(
            [abs(np.fft.irfft2(spectrum * reference_spectra)).max(axis=(1, 2)) for spectrum in spectra]
        )
        np.fill_diagonal(correlations, 0)
        assert correlations.max() < MAX_CORRELATION, np.argwhere(correlations >= MAX_CORRELATION)


def test_texture_halves_are_nearest_neighbours(grey_textures):
    upper_halves, lower_halves = np.split(grey_textures, 2, axis=1)
    upper_descriptors = np.array([compute_cooccurrence_descriptor(image) for image in upper_halves])
    lower_descriptors = np.array([compute_cooccurrence_descriptor(image) for image in lower_halves])
    nearest_indices = np.linalg.norm(upper_descriptors[:, None] - lower_descriptors, axis=2).argmin(axis=1)
    assert np.sum(nearest_indices == np.arange(len(grey_textures))) >= 56
