"""Variance-driven sampling of the pixels that show an imported shader graph.

The built-in shaders are designed to be nearly noise-free with one ray. An artist's material can be anything, so its
pixels get rounds of full paths until their estimated error is small.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ....common.arrays import Array
from ..geometry.camera import Camera
from .denoise import SampleBuffer
from .pixel_neighbours import PixelNeighbours
from .tracer import MAX_RAY_BATCH_SIZE, RayTracer

_R2_SEQUENCE_STEP = np.array([0.7548776662, 0.5698402910])
"""The step of a low-discrepancy sequence in the unit square, any run of which covers it evenly."""
_DARK_INTENSITY = 0.01
"""Limits the slope of the display curve near black."""


class GraphSampler:
    """Replaces samples in `channel_sums`, the (CHANNEL_COUNT, N) sums of the (N, 2) `pixels`."""

    def __init__(
        self,
        tracer: RayTracer,
        camera: Camera,
        pixels: Array,
        neighbours: PixelNeighbours,
        channel_sums: Array,
        seeds: Iterator[int],
    ) -> None:
        self._tracer = tracer
        self._camera = camera
        self._pixels = pixels
        self._neighbours = neighbours
        self._channel_sums = channel_sums
        self._seeds = seeds
        self._squared_intensity_sums = np.zeros(len(pixels), np.float32)

    def resample_pixels(self, mask: Array, sample_counts: Sequence[int], tolerance: float) -> Array:
        """Resample the pixels in the (N,) `mask`, and return the (N,) variance of their mean intensity.

        The variance is infinite outside `mask`. A pixel takes part in a round after the first only if its standard
        error, as a fraction of display white, exceeds `tolerance`.
        """
        self._channel_sums[:, mask] = 0
        is_active, first_sample_index = mask, 0
        for sample_count in sample_counts:
            sample_indices = first_sample_index + np.arange(sample_count)
            offsets = (sample_indices[:, None] * _R2_SEQUENCE_STEP + 0.5) % 1 - 0.5
            self._add_samples(np.flatnonzero(is_active), offsets - offsets.mean(axis=0))
            first_sample_index += sample_count

            means, variances = self._estimate_intensity(mask)
            # The display curve is about a square root. Neighbours pool their estimates, which are noisy themselves.
            display_variances = variances / (4 * (means + _DARK_INTENSITY))
            is_active = mask & (self._neighbours.apply_box_blur(display_variances) > tolerance**2)
        _, variances = self._estimate_intensity(mask)
        return np.where(mask, self._neighbours.apply_box_blur(variances), np.inf)

    def _add_samples(self, indices: Array, offsets: Array) -> None:
        """Trace one path at each of the (S, 2) subpixel `offsets` through each of `pixels[indices]`."""
        camera, sample_count = self._camera, len(offsets)
        batch_size = MAX_RAY_BATCH_SIZE // sample_count
        for start in range(0, len(indices), batch_size):
            batch = indices[start : start + batch_size]
            directions = camera.compute_rays((self._pixels[batch, None] + offsets).reshape(-1, 2))
            hits = self._tracer.trace_full_paths(camera.position, directions, next(self._seeds), 1 / camera.focal[0])
            ray_channels = SampleBuffer.pack_hits(hits).reshape(-1, len(batch), sample_count)
            self._channel_sums[:, batch] += ray_channels @ np.ones(sample_count, np.float32)
            intensities = hits.colour[:3].mean(axis=0).reshape(-1, sample_count)
            self._squared_intensity_sums[batch] += np.square(intensities).sum(axis=1)

    def _estimate_intensity(self, mask: Array) -> tuple[Array, Array]:
        """Return each pixel's (N,) mean intensity, and the (N,) variance of that mean, which is 0 outside `mask`."""
        samples = SampleBuffer(self._channel_sums)
        means = np.maximum((samples.colour[:3] + samples.emission).mean(axis=0) / samples.ray_counts, 0)
        sample_variances = np.maximum(self._squared_intensity_sums / samples.ray_counts - np.square(means), 0)
        return means, mask * sample_variances / np.maximum(samples.ray_counts - 1, 1)
