"""Neighbourhood operations on a sparse list of pixels, which cost far less than on the full image."""

import numpy as np

from ....common.arrays import Array
from ....common.images import ImageSize

AXIS_OFFSETS = ((1, 0), (0, 1))
_MAX_OFFSET_PX = 16


class PixelNeighbours:
    """A lookup of neighbours within an (N, 2) list of integer (x, y) pixels."""

    def __init__(self, image_size: ImageSize, pixels: Array) -> None:
        width, height = image_size
        self.identity_indices = np.arange(len(pixels))
        self._row_stride = width + _MAX_OFFSET_PX
        self._flat_indices = (pixels[:, 1] + _MAX_OFFSET_PX) * self._row_stride + pixels[:, 0]
        self._index_map = np.full((height + 2 * _MAX_OFFSET_PX) * self._row_stride, -1, np.int32)
        self._index_map[self._flat_indices] = self.identity_indices
        self._cache: dict[tuple[int, int], tuple[Array, Array]] = {}

    def get_neighbour_indices(self, dx: int, dy: int) -> tuple[Array, Array]:
        """Return the (N,) list indices of each pixel's neighbours at (dx, dy) and at (-dx, -dy).

        A neighbour that is not in the list is replaced by the pixel itself.
        """
        if (dx, dy) not in self._cache:
            flat_offset = dy * self._row_stride + dx
            self._cache[dx, dy] = self._find_neighbours(flat_offset), self._find_neighbours(-flat_offset)
        return self._cache[dx, dy]

    def compute_gradient_energy(self, features: Array, dx: int, dy: int) -> Array:
        """Sum the squared distances in (C, N) `features` to the neighbours at (dx, dy) and at (-dx, -dy)."""
        next_indices, previous_indices = self.get_neighbour_indices(dx, dy)
        next_distances = compute_squared_distances(features, next_indices)
        return next_distances + gather_values(next_distances, previous_indices)

    def apply_box_blur(self, values: Array) -> Array:
        """Return the 3x3 mean of (N,) `values`."""
        for offset in AXIS_OFFSETS:
            next_indices, previous_indices = self.get_neighbour_indices(*offset)
            values = values + gather_values(values, next_indices) + gather_values(values, previous_indices)
        return values * np.float32(1 / 9)

    def _find_neighbours(self, flat_offset: int) -> Array:
        indices = gather_values(self._index_map, self._flat_indices + flat_offset)
        return np.where(indices < 0, self.identity_indices, indices)


def gather_values(values: Array, indices: Array) -> Array:
    """Return `values[indices]` for valid indices. The "wrap" mode is numpy's fastest way to skip the bounds check."""
    return values.take(indices, mode="wrap")


def compute_squared_distances(features: Array, indices: Array) -> Array:
    """Compute the (N,) squared Euclidean distances between (C, N) `features` and `features[:, indices]`."""
    distances = np.square(features[0] - gather_values(features[0], indices))
    for channel in features[1:]:
        distances += np.square(channel - gather_values(channel, indices))
    return distances
