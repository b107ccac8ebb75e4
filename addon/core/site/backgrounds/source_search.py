"""Search for the part of an image that best continues the surroundings of a hole.

The whole ring around the hole is matched, so solid lines, dashes and crossings are continued in phase.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from .....common.arrays import Array, Mask, RgbImage
from .....common.images import get_image_size, resize_image, shrink_mask

_HOLE_SIDE_PX = 36
"""The search runs at the resolution at which the hole is at most this large. The lengths below refer to it."""
_RING_WIDTH_PX = 16
_RING_DECAY_LENGTHS_PX = (1.5, 6.0)
"""The weight of a ring pixel is a sum of exponentials of its distance: one for the seam, and one for the context."""
_DETAIL_SIGMA_PX = 2
_SCALES = (1.0, 0.9, 1.11, 0.8, 1.25)
_FORESHORTENING_EXPONENT = 1.5
"""The ground's vertical scale is the square of its horizontal one, while a wall's are equal."""
_MIN_RING_COVERAGE = 0.4
_MIN_HOLE_COVERAGE = 0.35
_BRIGHTNESS_TOLERANCE = 0.8
"""The fraction of a difference in mean brightness that is free, since blending removes it."""
_UNMATCHED_RING_WEIGHT = 0.5
_MAX_DETAIL_RATIO = 1.5
"""A source is penalized for more detail than this times the ring's, since that is probably an object."""
_BLOB_FILTER_SIZE_PX = 9
_BLOB_CONTRAST_PENALTY = 1.0
"""Contrast that survives a median filter needs a closer match, or else a neighbouring car would be cloned."""
_COVERAGE_EXPONENT = 0.3
_SCALE_PENALTY = 0.5
_NOISE_VARIANCE = 1.0


@dataclass(frozen=True)
class _Template:
    """The surroundings of a hole, as (H, W) maps. Both weight maps sum to 1."""

    colours: Array
    ring_weights: Array
    hole_weights: Array
    mean_detail: float


def find_source(image: RgbImage, hole_mask: Mask, context_mask: Mask, source_mask: Mask) -> Array | None:
    """Return the (2, 3) affine map from the pixels of `hole_mask` to their source, or None if there is none.

    Args:
        image: The image around the hole.
        hole_mask: One connected hole.
        context_mask: The pixels whose colours the source must continue.
        source_mask: The pixels that may be copied. They cover at least a third of the mapped hole.
    """
    hole_side = max(cv2.boundingRect(hole_mask.view(np.uint8))[2:])
    full_size = np.array(get_image_size(image))
    width, height = np.ceil(full_size / max(1, hole_side / _HOLE_SIDE_PX)).astype(int).tolist()
    small_image = resize_image(image, (width, height))
    colours: Array = cv2.GaussianBlur(small_image.astype(np.float32), (3, 3), 0)
    is_hole = ~shrink_mask(~hole_mask, (width, height))
    distances = cv2.distanceTransform((~is_hole).view(np.uint8), cv2.DIST_L2, 3)
    is_ring = (distances < _RING_WIDTH_PX) & shrink_mask(context_mask, (width, height))
    if not is_ring.any():
        return None
    ring_weights = is_ring * np.sum([np.exp(-distances / length) for length in _RING_DECAY_LENGTHS_PX], axis=0)
    ring_weights /= ring_weights.sum()
    colours -= np.tensordot(ring_weights, colours)  # small values keep the float32 correlations accurate
    detail = np.mean((colours - cv2.GaussianBlur(colours, (0, 0), _DETAIL_SIGMA_PX)) ** 2, axis=2)

    left, top, template_width, template_height = cv2.boundingRect((is_ring | is_hole).view(np.uint8))
    window = np.s_[top : top + template_height, left : left + template_width]
    hole_weights = is_hole[window] / is_hole.sum(dtype=np.float32)
    template = _Template(colours[window], ring_weights[window], hole_weights, float((detail * ring_weights).sum()))
    blobs = cv2.medianBlur(cv2.cvtColor(small_image, cv2.COLOR_RGB2GRAY), _BLOB_FILTER_SIZE_PX)
    layers = np.dstack([colours, detail, blobs, shrink_mask(source_mask, (width, height))])

    best_cost, best_transform = np.inf, None
    for scale in _SCALES:
        scaled_size = (max(1, round(width * scale)), max(1, round(height * scale**_FORESHORTENING_EXPONENT)))
        costs = _compute_costs(cv2.resize(layers, scaled_size), template) * (1 + _SCALE_PENALTY * abs(np.log(scale)))
        if costs.min() < best_cost:
            row, column = np.unravel_index(costs.argmin(), costs.shape)
            offset = np.array([column + 1 - template_width - left, row + 1 - template_height - top])
            factors = np.divide((width, height), scaled_size)
            translation = factors * (0.5 + offset * full_size / (width, height)) - 0.5
            best_cost, best_transform = costs.min(), np.column_stack([np.diag(factors), translation])
    return best_transform


def _compute_costs(layers: Array, template: _Template) -> Array:
    """Compute the cost of each position of the template's last pixel. The weighted sums are correlations by FFT.

    Args:
        layers: (H, W, 6) red, green, blue, detail energy, median-filtered brightness, and validity as a source.
        template: The ring to match.
    """
    from scipy import fft  # slow to import, and most scenes remove no area

    planes = layers.transpose(2, 0, 1)
    colours, detail, blobs, is_valid = planes[:3], planes[3], planes[4], planes[5] > 0.999
    shape = [fft.next_fast_len(side, True) for side in np.add(is_valid.shape, template.hole_weights.shape) - 1]

    def transform_source(values: Array) -> Array:
        return fft.rfft2(values * is_valid, shape)

    def transform_kernel(values: Array) -> Array:
        return fft.rfft2(values[..., ::-1, ::-1], shape)

    ring_colours = template.colours.transpose(2, 0, 1)
    ring_variances = template.ring_weights * np.mean(ring_colours**2, axis=0)
    validity, source = transform_source(np.ones_like(detail)), transform_source(colours)
    ring, hole = transform_kernel(template.ring_weights), transform_kernel(template.hole_weights)
    target = transform_kernel(template.ring_weights * ring_colours)
    ring_coverage = np.maximum(fft.irfft2(validity * ring, shape), 1e-3)
    hole_coverage = np.maximum(fft.irfft2(validity * hole, shape), 1e-3)

    def average_over_hole(values: Array) -> Array:
        return fft.irfft2(transform_source(values) * hole, shape) / hole_coverage

    # The squared error over the valid part of the ring, plus a fraction of the variance of its other part.
    error_spectrum = (
        transform_source(np.mean(colours**2, axis=0)) * ring
        - 2 * np.mean(source * target, axis=0)
        + (1 - _UNMATCHED_RING_WEIGHT) * validity * transform_kernel(ring_variances)
    )
    errors = fft.irfft2(error_spectrum, shape) + _UNMATCHED_RING_WEIGHT * ring_variances.sum()
    brightness_sums = fft.irfft2(source.mean(axis=0) * ring - validity * target.mean(axis=0), shape)
    blob_variances = np.maximum(average_over_hole(blobs**2) - average_over_hole(blobs) ** 2, 0)

    costs = errors - _BRIGHTNESS_TOLERANCE * brightness_sums**2 / ring_coverage + _NOISE_VARIANCE
    costs *= 1 + _BLOB_CONTRAST_PENALTY * blob_variances / (ring_variances.sum() + _NOISE_VARIANCE)
    costs += np.maximum(average_over_hole(detail) - _MAX_DETAIL_RATIO * template.mean_detail, 0)
    costs /= (ring_coverage * hole_coverage) ** _COVERAGE_EXPONENT
    return np.where((ring_coverage >= _MIN_RING_COVERAGE) & (hole_coverage >= _MIN_HOLE_COVERAGE), costs, np.inf)
