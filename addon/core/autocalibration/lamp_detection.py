"""Detection of pairs of vehicle lamps, which are the only visible part of most cars at night."""

from dataclasses import dataclass

import cv2
import numpy as np

from ....common.arrays import Array, Points2D, RgbImage
from ....common.images import build_disc_kernel
from .foreground import compute_channel_max

_MAX_NIGHT_MEDIAN = 80
_MAX_NIGHT_90TH_PERCENTILE = 140
_MIN_LAMP_CONTRAST = 35
"""These three are in grey levels."""
_MAX_LAMP_COUNT = 80
_TOP_HAT_KERNEL = np.ones((15, 15), np.uint8)
_MIN_SEPARATION_RATIO = 1.6
_MAX_SEPARATION_RATIO = 9.0
"""The separation of a vehicle's lamps, relative to their diameter."""
_MIN_SEPARATION_PX = 4
_MAX_DISSIMILARITY = 1.6


@dataclass(frozen=True)
class _Lamps:
    centres: Points2D
    diameters: Array
    colours: Array
    intensities: Array


def is_night_image(background: RgbImage) -> bool:
    samples = background[::4, ::4]
    return bool(
        np.median(compute_channel_max(samples)) < _MAX_NIGHT_MEDIAN
        and np.percentile(samples, 90) < _MAX_NIGHT_90TH_PERCENTILE
    )


def detect_lamp_pairs(frame: RgbImage, background: RgbImage) -> list[Points2D]:
    """Pair similar bright spots that are horizontally adjacent and absent from `background`.

    Returns:
        The (2, 2) centres of each pair, left first. Of vertically stacked pairs, only the brightest is returned.
    """
    lamps = _detect_lamps(frame, background)
    diameters = lamps.diameters
    dx, dy = np.moveaxis(lamps.centres - lamps.centres[:, None], -1, 0)
    separation_ratios = dx / ((diameters + diameters[:, None]) / 2)
    size_differences = abs(np.log(diameters / diameters[:, None]))
    colour_differences = abs(lamps.colours - lamps.colours[:, None]).max(axis=-1)
    dissimilarities = size_differences / 0.5 + colour_differences / 70 + abs(dy) / (1 + 0.1 * abs(dx))
    is_candidate = (
        (separation_ratios > _MIN_SEPARATION_RATIO)
        & (separation_ratios < _MAX_SEPARATION_RATIO)
        & (dx > _MIN_SEPARATION_PX)
        & (dissimilarities < _MAX_DISSIMILARITY)
    )
    costs = dissimilarities + separation_ratios / 3 - lamps.intensities / 50
    pairs: list[Points2D] = []
    for lamp_indices in np.argwhere(is_candidate)[np.argsort(costs[is_candidate], kind="stable")]:
        pair = lamps.centres[lamp_indices]
        if not any(_is_same_vehicle(pair, accepted_pair) for accepted_pair in pairs):
            pairs.append(pair)
    return pairs


def _detect_lamps(frame: RgbImage, background: RgbImage) -> _Lamps:
    """Detect the brightest spots whose top-hat response exceeds that of the background."""
    intensity = frame.mean(axis=2, dtype=np.float32) / 2 + compute_channel_max(frame) / np.float32(2)
    intensity = cv2.GaussianBlur(intensity, (0, 0), 0.8)
    contrast = cv2.morphologyEx(intensity, cv2.MORPH_TOPHAT, _TOP_HAT_KERNEL)
    background_contrast = cv2.morphologyEx(compute_channel_max(background), cv2.MORPH_TOPHAT, _TOP_HAT_KERNEL)
    is_new = contrast > _MIN_LAMP_CONTRAST + 2.0 * cv2.dilate(background_contrast, build_disc_kernel(1))
    is_near_peak = contrast > 0.75 * cv2.dilate(contrast, build_disc_kernel(3))
    _, _, statistics, centroids = cv2.connectedComponentsWithStats((is_new & is_near_peak).view(np.uint8))
    centres, areas = centroids[1:], statistics[1:, cv2.CC_STAT_AREA]
    x, y = centres.round().astype(int).T
    brightest = np.argsort(-intensity[y, x], kind="stable")[:_MAX_LAMP_COUNT]
    x, y = x[brightest], y[brightest]
    colours = cv2.blur(frame, (3, 3))[y, x].astype(float)
    return _Lamps(centres[brightest], np.sqrt(areas)[brightest], colours, intensity[y, x])


def _is_same_vehicle(pair: Points2D, accepted_pair: Points2D) -> bool:
    """Check whether `pair` is just above or below `accepted_pair`, as fog lamps and reflections on the road are."""
    width = accepted_pair[1, 0] - accepted_pair[0, 0]
    overlap = min(pair[1, 0], accepted_pair[1, 0]) - max(pair[0, 0], accepted_pair[0, 0])
    vertical_distance = abs(pair[:, 1].mean() - accepted_pair[:, 1].mean())
    return bool(overlap >= 0 and vertical_distance < (0.3 + overlap / width) * width)
