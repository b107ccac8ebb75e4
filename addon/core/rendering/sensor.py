"""Estimation of a real image's blur, noise and saturation, so that rendered objects can be matched to it."""

import math

import cv2
import numpy as np

from ....common.arrays import Array, GrayImage, Mask, RgbImage

_REBLUR_SIGMA_PX = 1.5
"""The additional blur with which edge widths are measured."""
_RENDERED_EDGE_SIGMA_PX = 0.62
"""The result of `estimate_blur_sigma` for a rendered edge."""
_MIN_BLUR_SIGMA_PX = 0.2
_MAX_BLUR_SIGMA_PX = 2.5
_MIN_EDGE_PIXEL_COUNT = 20
_TILE_SIZE_PX = 16
_MAX_TILE_ROWS = 24
_MAX_TILE_COLUMNS = 32
_UNCLIPPED_LEVEL_RANGE = (2, 220)
_REFERENCE_SATURATION = 0.5
"""The 98th percentile of saturation in a street scene, for a camera with accurate colours."""
_MIN_RELATIVE_SATURATION = 0.55
_LUMINANCE_WEIGHTS = np.array([0.25, 0.65, 0.1])


class SensorModel:
    """The camera response of one image.

    Attributes:
        blur_sigma: The Gaussian blur, in pixels, that makes a rendered edge as soft as the image's sharpest edges.
        saturation: The image's saturation relative to a camera with accurate colours, at most 1.
    """

    def __init__(self, image: RgbImage) -> None:
        central_rows = image[len(image) // 4 : 3 * len(image) // 4]  # objects are inserted in these rows
        edge_sigma = min(estimate_blur_sigma(cv2.cvtColor(central_rows, cv2.COLOR_RGB2GRAY)), _MAX_BLUR_SIGMA_PX)
        self.blur_sigma = float(np.sqrt(max(edge_sigma**2 - _RENDERED_EDGE_SIGMA_PX**2, 0)))
        self.saturation = _estimate_saturation(central_rows[::4, ::4])
        self._noise_tiles = _extract_noise_tiles(image)

    def apply_camera_response(self, colour: Array, gain: Array) -> Array:
        """Apply the saturation, the (3,) RGB `gain` and the blur to (H, W, 4) premultiplied linear RGBA."""
        colour_matrix = np.eye(4)
        saturation_matrix = self.saturation * np.eye(3) + (1 - self.saturation) * _LUMINANCE_WEIGHTS
        colour_matrix[:3, :3] = gain[:, None] * saturation_matrix
        colour = cv2.transform(colour, colour_matrix)
        return cv2.GaussianBlur(colour, (0, 0), self.blur_sigma) if self.blur_sigma > _MIN_BLUR_SIGMA_PX else colour

    def sample_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Sample (H, W, 3) additive noise in 8-bit levels, as a mosaic of tiles of the image's own noise."""
        height, width = shape[:2]
        row_count, column_count = math.ceil(height / _TILE_SIZE_PX), math.ceil(width / _TILE_SIZE_PX)
        tiles = self._noise_tiles[rng.integers(len(self._noise_tiles), size=(row_count, column_count))]
        mosaic = tiles.swapaxes(1, 2).reshape(row_count * _TILE_SIZE_PX, column_count * _TILE_SIZE_PX, 3)
        return mosaic[:height, :width]


def estimate_blur_sigma(image: GrayImage) -> float:
    """Estimate the Gaussian sigma of the sharpest strong edges in pixels, or return 0 if there are too few edges.

    Additional blur reduces the gradient of a sharp edge by a larger ratio than that of a soft edge.
    """
    levels = image.astype(np.float32)
    gradients = abs(np.diff(levels, axis=1))
    reblurred_gradients = abs(np.diff(cv2.GaussianBlur(levels, (0, 0), _REBLUR_SIGMA_PX, sigmaY=0.1), axis=1))
    # Blurring does not move the gradient peak of a step edge, but it moves the peaks beside a thin line.
    is_step_edge = _find_gradient_peaks(gradients) & _find_gradient_peaks(reblurred_gradients)
    min_gradient = max(0.3 * np.percentile(reblurred_gradients[::4, ::4], 99.9), 3)
    is_strong_edge = is_step_edge & (reblurred_gradients > min_gradient)
    if is_strong_edge.sum() < _MIN_EDGE_PIXEL_COUNT:
        return 0.0
    gradient_ratio = float(np.percentile(gradients[is_strong_edge] / reblurred_gradients[is_strong_edge], 60))
    return float(_REBLUR_SIGMA_PX / np.sqrt(max(gradient_ratio**2 - 1, 0.01)))


def _find_gradient_peaks(gradients: Array) -> Mask:
    return gradients >= cv2.dilate(gradients, np.ones((1, 5)))


def _extract_noise_tiles(image: RgbImage) -> Array:
    """Return the (N, 16, 16, 3) high-pass residuals of the least textured sixth of the image's tiles.

    Clipped tiles, such as those of the sky, have no noise and are excluded.
    """
    size = _TILE_SIZE_PX
    row_count, column_count = image.shape[0] // size, image.shape[1] // size
    grid = image[: row_count * size, : column_count * size].reshape(row_count, size, column_count, size, 3)
    row_stride, column_stride = math.ceil(row_count / _MAX_TILE_ROWS), math.ceil(column_count / _MAX_TILE_COLUMNS)
    tiles = grid.swapaxes(1, 2)[::row_stride, ::column_stride].reshape(-1, size, size, 3).astype(np.float32)
    low_pass = _blur_tile_rows(_blur_tile_rows(tiles).swapaxes(1, 2)).swapaxes(1, 2)

    min_level, max_level = _UNCLIPPED_LEVEL_RANGE
    is_unclipped = (tiles.min(axis=(1, 2, 3)) > min_level) & (tiles.max(axis=(1, 2, 3)) < max_level)
    residuals = (tiles - low_pass)[is_unclipped]
    if not len(residuals):
        return np.zeros((1, size, size, 3), np.float32)
    order = np.argsort(residuals.std(axis=(1, 2, 3)), kind="stable")
    return residuals[order[: math.ceil(len(residuals) / 6)]]


def _blur_tile_rows(tiles: Array) -> Array:
    """Blur (N, 16, 16, 3) `tiles` horizontally, without mixing tiles."""
    return cv2.GaussianBlur(tiles.reshape(-1, _TILE_SIZE_PX, 3), (0, 0), 2, sigmaY=0.01).reshape(tiles.shape)


def _estimate_saturation(image: RgbImage) -> float:
    white_balanced = (image + 8.0) / (np.median(image, axis=(0, 1)) + 8)
    red, green, blue = np.moveaxis(white_balanced, -1, 0)
    saturations = 1 - np.minimum(np.minimum(red, green), blue) / np.maximum(np.maximum(red, green), blue)
    return float(np.clip(np.percentile(saturations, 98) / _REFERENCE_SATURATION, _MIN_RELATIVE_SATURATION, 1))
