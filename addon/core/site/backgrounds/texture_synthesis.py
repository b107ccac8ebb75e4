"""Filling of holes with real pixels from elsewhere in the image, which keeps texture and road markings."""

import cv2
import numpy as np

from .....common.arrays import Array, Mask, RgbImage
from .....common.images import get_image_size, limit_size, resize_image, shrink_mask
from .inpainting import blend_seam, inpaint_image, interpolate_holes
from .source_search import find_source

_SEARCH_MARGIN = 2.0
_BLEND_MARGIN = 0.25
"""Both are relative to the longer side of the hole."""
_MIN_MARGIN_PX = 16
_MAX_COPY_COUNT = 6
"""For each hole. The remainder is interpolated."""
_MIN_COPY_AREA_PX = 30
_CUBIC_SUPPORT = np.ones((5, 5), np.uint8)
_ALIGNMENT_SIDE_PX = 80
_ALIGNMENT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
_MIN_ALIGNMENT_CORRELATION = 0.7
_MAX_ALIGNMENT_STRAIN = 0.25

_Window = tuple[slice, slice]


def synthesize_texture(image: RgbImage, hole_mask: Mask, excluded_mask: Mask) -> RgbImage:
    """Return a copy of `image` with `hole_mask` filled from the pixels outside both masks."""
    result = image.copy()
    source_mask = ~(hole_mask | excluded_mask)
    remaining_mask = np.zeros_like(hole_mask)
    _, label_map, statistics, _ = cv2.connectedComponentsWithStats(hole_mask.view(np.uint8))
    for label, bounds in enumerate(statistics[1:, :4], 1):
        window = _get_window(bounds, _SEARCH_MARGIN)
        remaining_mask[window] |= _fill_hole(result[window], label_map[window] == label, source_mask[window])
    if remaining_mask.any():
        unknown_mask = remaining_mask | (excluded_mask & ~hole_mask) if source_mask.any() else remaining_mask
        result[remaining_mask] = inpaint_image(result, unknown_mask)[remaining_mask]
    return result


def _fill_hole(image: RgbImage, hole_mask: Mask, source_mask: Mask) -> Mask:
    """Fill one hole of `image` in place, largest part first, and return the part for which no source was found."""
    remaining_mask, context_mask = hole_mask.copy(), source_mask.copy()
    for _ in range(_MAX_COPY_COUNT):
        if not remaining_mask.any():
            break
        _, label_map, statistics, _ = cv2.connectedComponentsWithStats(remaining_mask.view(np.uint8))
        label = 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
        if statistics[label, cv2.CC_STAT_AREA] < _MIN_COPY_AREA_PX:
            break
        window = _get_window(statistics[label, :4], _SEARCH_MARGIN)
        filled_mask = _copy_source(image[window], label_map[window] == label, context_mask[window], source_mask[window])
        if not filled_mask.any():
            break
        remaining_mask[window] &= ~filled_mask
        context_mask[window] |= filled_mask
    return remaining_mask


def _copy_source(image: RgbImage, hole_mask: Mask, context_mask: Mask, source_mask: Mask) -> Mask:
    """Copy the best source into a connected hole of `image`, in place, and return the pixels that it covers."""
    filled_mask = np.zeros_like(hole_mask)
    transform = find_source(image, hole_mask, context_mask, source_mask)
    if transform is None:
        return filled_mask
    window = _get_window(cv2.boundingRect(hole_mask.view(np.uint8)), _BLEND_MARGIN)
    target, is_context = image[window], context_mask[window]
    transform = transform @ np.array([[1, 0, window[1].start], [0, 1, window[0].start], [0, 0, 1]])
    interior_mask = cv2.erode(source_mask.view(np.uint8), _CUBIC_SUPPORT, borderValue=[0])

    def warp_source(transform: Array) -> tuple[RgbImage, Mask]:
        size = get_image_size(target)
        source = cv2.warpAffine(image, transform, size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
        validity = cv2.warpAffine(interior_mask, transform, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
        return source, validity > 0

    source, is_valid = warp_source(transform)
    source, is_valid = warp_source(transform @ _estimate_alignment(target, source, is_context & is_valid))
    filled_mask[window] = is_filled = hole_mask[window] & is_valid
    target[is_filled] = blend_seam(target, source, hole_mask[window], is_context & is_valid)[is_filled]
    return filled_mask


def _estimate_alignment(target: RgbImage, source: RgbImage, overlap_mask: Mask) -> Array:
    """Estimate the (3, 3) affine map from `target` to `source` that absorbs the shear of perspective."""
    size = limit_size(get_image_size(target), _ALIGNMENT_SIDE_PX)
    target_grey, source_grey = (
        cv2.cvtColor(resize_image(image, size), cv2.COLOR_RGB2GRAY).astype(np.float32) for image in (target, source)
    )
    is_overlap = shrink_mask(overlap_mask, size)
    target_grey, source_grey = interpolate_holes(np.dstack([target_grey, source_grey]), ~is_overlap).transpose(2, 0, 1)
    try:
        correlation, warp = cv2.findTransformECC(
            target_grey,
            source_grey,
            np.eye(2, 3, dtype=np.float32),
            cv2.MOTION_AFFINE,
            _ALIGNMENT_CRITERIA,
            is_overlap.view(np.uint8),
            3,
        )
    except cv2.error:  # no convergence, as on a plain road
        return np.eye(3)
    if correlation < _MIN_ALIGNMENT_CORRELATION or abs(warp[:, :2] - np.eye(2)).max() > _MAX_ALIGNMENT_STRAIN:
        return np.eye(3)
    scaling = np.diag([*np.divide(size, get_image_size(target)), 1])
    return np.linalg.inv(scaling) @ np.vstack([warp, [0, 0, 1]]) @ scaling


def _get_window(bounds: Array | cv2.typing.Rect, relative_margin: float) -> _Window:
    """Return the rows and columns of the (left, top, width, height) `bounds`, enlarged on each side."""
    left, top, width, height = bounds
    margin = round(relative_margin * max(width, height)) + _MIN_MARGIN_PX
    return np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
