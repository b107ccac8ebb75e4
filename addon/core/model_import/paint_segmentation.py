"""Segmentation of one paint colour in a texture with baked shading. All colours are linear RGB."""

import cv2
import numpy as np

from ....assets.colour import srgb_to_linear
from ....common.arrays import Array, Mask, Points2D, RgbImage
from .raw_model import sample_texture

MIN_COLOUR_SIMILARITY = 0.5

_BLACK_OFFSET = 0.02
"""Added to every channel, because the chromaticity of a nearly black colour is unstable."""
_EDGE_LOG_GRADIENT_THRESHOLD = 0.22
_MIN_LARGE_REGION_FRACTION = 0.004
_MIN_PAINTED_FRACTION = 0.3
_SHADING_EXPONENT = 0.6
"""Attenuates baked shading, because the renderer lights the paint again."""
_COLOUR_SAMPLE_COUNT = 2000
_CANDIDATE_COLOUR_COUNT = 100
_KERNEL = np.ones((3, 3), np.uint8)


def estimate_dominant_colour(colours: Array, weights: Array) -> Array:
    """Return the (3,) median of the cluster with the highest weight among (N, 3) colours with (N,) weights."""
    stride = max(len(colours) // _COLOUR_SAMPLE_COUNT, 1)
    colours, weights = colours[::stride], weights[::stride]
    candidates = colours[:: max(len(colours) // _CANDIDATE_COLOUR_COUNT, 1)]
    mode = max(candidates, key=lambda candidate: weights @ compute_colour_similarity(colours, candidate))
    return np.median(colours[compute_colour_similarity(colours, mode) > MIN_COLOUR_SIMILARITY], axis=0)


def compute_colour_similarity(colours: Array, reference: Array, intensity_tolerance: float = 1.0) -> Array:
    """Compute the similarity in [0, 1] of (..., 3) colours to a (3,) reference.

    A saturated reference matches by chromaticity even in deep shadow. A grey one matches only at a similar intensity.
    `intensity_tolerance` scales the accepted range of log intensity.
    """
    chromaticity, intensity = _decompose_colours(colours)
    reference_chromaticity, reference_intensity = _decompose_colours(reference)
    saturation = min(float(np.ptp(reference_chromaticity)) / 0.25, 1)
    chromaticity_error = abs(chromaticity - reference_chromaticity) @ np.ones(3, np.float32) / (0.1 + 0.22 * saturation)
    intensity_error = abs(np.log(intensity / reference_intensity)) / (intensity_tolerance * (0.75 + 1.1 * saturation))
    return np.clip(3.5 - 3 * np.maximum(chromaticity_error, intensity_error), 0, 1)


def compute_paint_map(texture: RgbImage, paint_colour: Array, uv: Points2D, heights: Array | None) -> Array:
    """Compute `Material.paint_map`: the (H, W, 2) float32 paint coverage and shading factor of a texture.

    Sharp intensity edges divide the texture into regions. A region that has the paint colour is matched with a wider
    intensity tolerance, so that its shaded texels are included.

    Args:
        texture: The base colour texture.
        paint_colour: The (3,) colour to segment.
        uv: (N, 2) texture coordinates of visible surface samples.
        heights: (N,) heights of the samples, as fractions of a vehicle's height. If not None, regions that lie
            entirely at window height are excluded, whatever their colour.
    """
    colours = srgb_to_linear(texture)
    _, intensity = _decompose_colours(colours)
    gradient = cv2.morphologyEx(np.log(intensity), cv2.MORPH_GRADIENT, _KERNEL)
    is_smooth = (gradient < _EDGE_LOG_GRADIENT_THRESHOLD).astype(np.uint8)
    region_count, region_map = cv2.connectedComponents(is_smooth, connectivity=4)
    sample_regions = sample_texture(region_map, uv)
    sample_counts = np.bincount(sample_regions, minlength=region_count)

    def compute_region_fractions(sample_mask: Array) -> Array:
        """Return the fraction of each region's samples in `sample_mask`. It is 0 for region 0, the edges."""
        selected_counts = np.bincount(sample_regions, sample_mask & (sample_regions > 0), region_count)
        return selected_counts / np.maximum(sample_counts, 1)

    def build_dilated_mask(region_mask: Array) -> Mask:
        return cv2.dilate(region_mask[region_map].astype(np.uint8), _KERNEL) > 0

    coverage = compute_colour_similarity(colours, paint_colour)
    is_paint_sample = sample_texture(coverage, uv) > MIN_COLOUR_SIMILARITY
    shaded_similarity = compute_colour_similarity(sample_texture(colours, uv), paint_colour, intensity_tolerance=2)
    is_large = sample_counts > _MIN_LARGE_REGION_FRACTION * len(sample_regions)
    is_painted = compute_region_fractions(is_paint_sample) > _MIN_PAINTED_FRACTION
    is_shaded_paint = compute_region_fractions(shaded_similarity > MIN_COLOUR_SIMILARITY) > _MIN_PAINTED_FRACTION
    tolerant_coverage = compute_colour_similarity(colours, paint_colour, intensity_tolerance=4)
    coverage = np.where(build_dilated_mask(is_painted | (is_large & is_shaded_paint)), tolerant_coverage, coverage)
    if heights is not None:
        is_window = (
            (compute_region_fractions(heights > 0.55) > 0.98)
            & (compute_region_fractions(heights > 0.8) > 0.1)
            & (compute_region_fractions(heights < 0.9) > 0.5)
        )
        coverage[build_dilated_mask(is_large & is_window)] = 0

    _, paint_intensity = _decompose_colours(paint_colour)
    shading = np.minimum(intensity / paint_intensity, 1) ** _SHADING_EXPONENT
    return np.stack([coverage, shading], axis=-1).astype(np.float32)


def _decompose_colours(colours: Array) -> tuple[Array, Array]:
    """Split (..., 3) colours into (..., 3) chromaticity and (...) intensity, the sum of the channels."""
    intensity = colours @ np.ones(3, np.float32) + 3 * _BLACK_OFFSET
    return (colours + _BLACK_OFFSET) / intensity[..., None], intensity
