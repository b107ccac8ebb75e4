"""Background subtraction that is robust to changes of illumination. Intensities are grey levels from 0 to 255."""

from collections.abc import Sequence

import cv2
import numpy as np

from ....common.arrays import Array, GrayImage, RgbImage
from ....common.images import build_disc_kernel, get_image_size

_MIN_DIFFERENCE = 12.0
_MIN_GRADIENT_PER_PX = 4.0
_NOISE_FACTOR = 3.0
"""The multiple of its temporal noise by which a pixel must change, so that foliage and sensor noise are background."""
_GRADIENT_FACTOR = 1.6
"""The multiple of the background's gradient above which an edge belongs to the foreground."""
_MAX_SHADOW_CHROMA = 0.15
_MAX_SHADOW_GRADIENT = 0.05
_SHADOW_ATTENUATION_RANGE = (0.3, 0.8)
_SHADOW_BIN_COUNT = 10
_SHADOW_BIN_HALF_WIDTH = 0.025
_ILLUMINATION_GRID_WIDTH = 40
_OFFSET_FILTER_RADIUS = 8
_GAIN_ITERATIONS = 3
_GAIN_INLIER_PERCENTILE = 60
_GAIN_REGULARIZATION = 1000
_GAIN_RANGE = (0.4, 2.5)


class BackgroundSubtractor:
    """Segments objects from a static background.

    Args:
        background: The image without objects.
        temporal_noise: The typical deviation of each pixel from `background` when no object covers it.
    """

    def __init__(self, background: RgbImage, temporal_noise: GrayImage) -> None:
        self._background = _smooth_image(background)
        noise_threshold = _NOISE_FACTOR * np.minimum(temporal_noise, _MIN_DIFFERENCE)
        self._difference_threshold = np.maximum(_MIN_DIFFERENCE, noise_threshold)
        background_gradient = cv2.dilate(compute_gradient_magnitude(self._background), build_disc_kernel(1))
        self._gradient_threshold = np.maximum(_GRADIENT_FACTOR * background_gradient, _MIN_GRADIENT_PER_PX)

    def compute_foreground_mask(self, frame: RgbImage) -> Array:
        """Return an (H, W) uint8 mask of 0 and 1.

        It includes hard shadows, which colour alone cannot distinguish from dark paint and clothing.
        """
        frame = _smooth_image(frame)
        difference = compute_channel_max(cv2.absdiff(frame, compensate_illumination(self._background, frame)))
        # Blur spreads a strong contrast further than a weak one, so the threshold is also relative to the local peak.
        local_peak = cv2.dilate(difference, build_disc_kernel(2))
        change_mask = ((difference > self._difference_threshold) & (difference > local_peak // 4)).view(np.uint8)
        # Glare and soft shadows change the intensity, but add no edges.
        is_near_change = cv2.dilate(change_mask, build_disc_kernel(1)) > 0
        edge_mask = ((compute_gradient_magnitude(frame) > self._gradient_threshold) & is_near_change).view(np.uint8)
        mask = change_mask & _fill_contours(cv2.morphologyEx(edge_mask, cv2.MORPH_CLOSE, build_disc_kernel(6)))
        mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, build_disc_kernel(1))
        return _fill_contours(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, build_disc_kernel(2)))


def estimate_shadow_attenuation(frames: Sequence[RgbImage], background: RgbImage) -> float:
    """Estimate the ratio of shadowed to lit pixel values, as the mode of the uniform and achromatic darkening."""
    attenuations = []
    for frame in frames:
        expected = compensate_illumination(background, frame)
        ratios = cv2.blur((frame + np.float32(2)) / (expected + np.float32(2)), (3, 3))
        gradient = cv2.morphologyEx(ratios[..., 1].copy(), cv2.MORPH_GRADIENT, build_disc_kernel(1))
        chroma = compute_channel_max(ratios) + compute_channel_max(-ratios)
        attenuations.append(ratios[(gradient < _MAX_SHADOW_GRADIENT) & (chroma < _MAX_SHADOW_CHROMA), 1])
    counts, bin_edges = np.histogram(np.concatenate(attenuations), _SHADOW_BIN_COUNT, _SHADOW_ATTENUATION_RANGE)
    return float(bin_edges[counts.argmax()] + _SHADOW_BIN_HALF_WIDTH)


def compensate_illumination(image: RgbImage, reference: RgbImage) -> RgbImage:
    """Match `image` to `reference`, which shows the same view, with a global gain and a low-frequency offset."""
    width, height = get_image_size(image)
    grid_size = _ILLUMINATION_GRID_WIDTH, max(round(_ILLUMINATION_GRID_WIDTH * height / width), 1)
    source = cv2.resize(image, grid_size, interpolation=cv2.INTER_LINEAR).astype(float)
    target = cv2.resize(reference, grid_size, interpolation=cv2.INTER_LINEAR).astype(float)
    gain = _estimate_gain(source, target)
    offset = cv2.resize(_smooth_offsets(target - gain * source), (width, height))
    return cv2.addWeighted(image, gain, offset, 1, 0, dtype=cv2.CV_8U)


def compute_median_residual(frame: RgbImage, background: RgbImage) -> float:
    """Compute the typical difference in grey levels that remains after `compensate_illumination`."""
    frame, background = (np.ascontiguousarray(image[::3, ::3]) for image in (frame, background))
    residual = cv2.absdiff(frame, compensate_illumination(background, frame))
    return float(np.median(compute_channel_max(cv2.blur(residual, (2, 2)))))


def translate_image(image: RgbImage, offset: Array) -> RgbImage:
    """Shift by (x, y) pixels, replicating the border."""
    if not offset.any():
        return image
    return cv2.warpAffine(image, np.c_[np.eye(2), offset], get_image_size(image), borderMode=cv2.BORDER_REPLICATE)


def compute_gradient_magnitude(image: RgbImage) -> GrayImage:
    """Compute the Sobel gradient magnitude, in grey levels per pixel."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    gradient_x = cv2.Sobel(grey, cv2.CV_32F, 1, 0, scale=1 / 8)
    gradient_y = cv2.Sobel(grey, cv2.CV_32F, 0, 1, scale=1 / 8)
    return cv2.magnitude(gradient_x, gradient_y)


def compute_channel_max(image: Array) -> GrayImage:
    red, green, blue = cv2.split(image)
    return cv2.max(cv2.max(red, green), blue)


def _estimate_gain(source: Array, target: Array) -> float:
    """Fit the slope of `target` against `source` by trimmed least squares, regularized towards 1."""
    gain = 1.0
    for _ in range(_GAIN_ITERATIONS):
        residuals = target - gain * source
        deviations = abs(residuals - np.median(residuals, axis=(0, 1)))
        is_inlier = deviations <= np.percentile(deviations, _GAIN_INLIER_PERCENTILE)
        x = source[is_inlier] - source[is_inlier].mean()
        y = target[is_inlier] - target[is_inlier].mean()
        gain = float(np.clip((x @ y + _GAIN_REGULARIZATION) / (x @ x + _GAIN_REGULARIZATION), *_GAIN_RANGE))
    return gain


def _smooth_offsets(offsets: Array) -> Array:
    """Remove objects from an (H, W, 3) grid of offsets with a median filter. OpenCV's large ones take only uint8."""
    radius = _OFFSET_FILTER_RADIUS
    global_offset = np.median(offsets, axis=(0, 1))
    quantized = np.clip(offsets - global_offset + 128, 0, 255).round().astype(np.uint8)
    padded = np.pad(quantized, ((radius, radius), (radius, radius), (0, 0)), "reflect")
    filtered = cv2.medianBlur(padded, 2 * radius + 1)[radius:-radius, radius:-radius]
    return (cv2.blur(filtered.astype(np.float32), (3, 3)) + global_offset - 128).astype(np.float32)


def _smooth_image(image: RgbImage) -> RgbImage:
    return cv2.GaussianBlur(image, (3, 3), 0.6)


def _fill_contours(mask: Array) -> Array:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(mask.copy(), contours, -1, (1,), cv2.FILLED)
