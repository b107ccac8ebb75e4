"""A cross-bilateral denoiser for sparse images, so that rendering does not depend on Blender's denoiser.

Monte Carlo noise is in the irradiance, not in the albedo. The filter therefore averages irradiance over neighbours on
the same instance with similar albedo and normal, and then multiplies by each pixel's own albedo.
"""

from collections.abc import Sequence

import numpy as np

from ....common.arrays import Array
from .pixel_neighbours import AXIS_OFFSETS, PixelNeighbours, compute_squared_distances, gather_values
from .tracer import RayHits

_ALBEDO_EPSILON = 0.03
"""Added to the albedo, which is a divisor."""
_NORMAL_WEIGHT = 0.8
_GUIDE_WEIGHT = 4.0
_IRRADIANCE_GUIDE_WEIGHT = 1.5
_MAX_GUIDE_IRRADIANCE = 3.0
"""Higher values are specular highlights, which are too noisy to guide the filter."""
_FILTER_WEIGHT = 0.05
"""The weight of each axial neighbour. It widens the box pixel filter to approximately Blender's default filter."""
_SINGLE_SAMPLE_FILTER_WEIGHT = 0.04
"""Additional weight for a pixel with one ray, which is a point sample and not yet a box average."""
_DIRECTIONAL_FILTER_WEIGHT = 0.12
"""Additional weight of the two neighbours in the direction of least change."""
_DIRECTIONAL_FALLOFF_RAY_COUNT = 5
"""The directional weight decreases for pixels with more rays than this."""
_NOISE_TOLERANCE = 6.0
"""The squared difference, in variances, at which a neighbour's weight falls to 1 / e."""
_MAX_NOISE_GUIDED_WEIGHT = 0.25
"""Pixels with a measured variance have many rays, so they need little smoothing."""
_FILTER_OFFSETS = (*AXIS_OFFSETS, (1, 1), (1, -1))


class SampleBuffer:
    """Named views of the (CHANNEL_COUNT, N) sums over the rays of each pixel.

    Attributes:
        colour: (4, N) premultiplied linear RGBA, without the emission.
        surface: (4, N) albedo and coverage, the divisors that demodulate RGB and alpha.
        normal: (3, N) world normals.
        ray_counts: (N,) the number of rays in each sum.
        emission: (3, N) the noise-free part of the colour.
    """

    CHANNEL_COUNT = 15

    def __init__(self, channel_sums: Array) -> None:
        self.colour = channel_sums[:4]
        self.surface = channel_sums[4:8]
        self.normal = channel_sums[8:11]
        self.ray_counts = channel_sums[11]
        self.emission = channel_sums[12:]

    @staticmethod
    def pack_hits(hits: RayHits) -> Array:
        """Return the (CHANNEL_COUNT, N) channels of N individual rays."""
        is_hit = hits.instance_number > 0
        reflected_colour = hits.colour[:3] - hits.emission
        albedo = (hits.albedo + _ALBEDO_EPSILON) * is_hit
        channels = reflected_colour, hits.colour[3], albedo, is_hit, hits.normal, np.ones_like(is_hit), hits.emission
        return np.vstack(channels, dtype=np.float32)

    def compute_guide(self) -> Array:
        """Compute (6, N) albedo and normal features, scaled so that a difference of 1 is large."""
        hit_counts = np.maximum(self.surface[3], 1)
        return np.vstack([np.sqrt(self.surface[:3] / hit_counts), self.normal * (_NORMAL_WEIGHT / hit_counts)])


class _NoiseGuide:
    """Compares the irradiance of pixels relative to their noise."""

    def __init__(self, samples: SampleBuffer, noise_variances: Array) -> None:
        mean_albedo = np.maximum(samples.surface[:3].mean(axis=0) / samples.ray_counts, _ALBEDO_EPSILON)
        self._irradiance = samples.colour[:3].mean(axis=0) / samples.ray_counts / mean_albedo
        self._variances = noise_variances / np.square(mean_albedo)

    def compute_similarity(self, indices: Array) -> Array:
        """Compute the (N,) weights in [0, 1] between each pixel and the pixel at `indices`."""
        squared_differences = compute_squared_distances(self._irradiance[None], indices)
        variances = np.minimum(self._variances, gather_values(self._variances, indices))
        weights = np.exp(-squared_differences / (_NOISE_TOLERANCE * variances + 1e-8))
        return np.where(np.isfinite(variances), _MAX_NOISE_GUIDED_WEIGHT * weights, 1).astype(np.float32)


def denoise_samples(
    samples: SampleBuffer,
    instance_numbers: Array,
    neighbours: PixelNeighbours,
    strengths: Sequence[float],
    noise_variances: Array | None = None,
) -> Array:
    """Denoise the samples within each instance, and return (N, 4) premultiplied linear RGBA.

    Pass k filters horizontally and then vertically, with taps of weight `strengths[k - 1]` at k pixels to each side.
    After the first pass the irradiance is smooth enough to be a guide too, which preserves highlights, reflections
    and shadow edges.

    Where the (N,) `noise_variances` of the pixels' mean intensities are finite, only differences that the noise
    explains are smoothed. That preserves detail which is in neither guide, such as that of a roughness map.
    """
    guide = np.vstack([samples.compute_guide() * np.float32(_GUIDE_WEIGHT), np.zeros_like(samples.ray_counts)])
    filtered_sums = np.vstack([samples.colour, samples.surface])
    noise_guide = None if noise_variances is None else _NoiseGuide(samples, noise_variances)
    for spacing, strength in enumerate(strengths, 1):
        for offset in ((spacing, 0), (0, spacing)):
            next_indices, previous_indices = neighbours.get_neighbour_indices(*offset)
            similarity = np.exp(-compute_squared_distances(guide, next_indices))
            is_same_instance = instance_numbers == gather_values(instance_numbers, next_indices)
            next_weights = similarity * is_same_instance * np.float32(strength)
            if noise_guide:
                next_weights *= noise_guide.compute_similarity(next_indices)
            has_previous = previous_indices != neighbours.identity_indices
            previous_weights = gather_values(next_weights, previous_indices) * has_previous
            for channel in filtered_sums:  # a single channel fits in the CPU cache
                channel += (
                    gather_values(channel, next_indices) * next_weights
                    + gather_values(channel, previous_indices) * previous_weights
                )
        irradiance = np.minimum(_compute_irradiance(filtered_sums), _MAX_GUIDE_IRRADIANCE)
        guide[-1] = np.log(irradiance + 0.3) * (_IRRADIANCE_GUIDE_WEIGHT * spacing)

    colour = filtered_sums[:4] / np.maximum(filtered_sums[4:], 1e-6) * samples.surface / samples.ray_counts
    colour[:3] += samples.emission / samples.ray_counts
    colour[3] = np.minimum(colour[3], 1)
    return _apply_reconstruction_filter(colour, samples.ray_counts, neighbours).T


def _apply_reconstruction_filter(colour: Array, ray_counts: Array, neighbours: PixelNeighbours) -> Array:
    """Antialias a (4, N) `colour` by blending neighbours, most strongly along edges and thin lines."""
    luminance = np.sqrt(np.clip(colour[:3].mean(axis=0), 0, 1)) + 0.3 * colour[3]
    smoothness_scores = []
    for offset in _FILTER_OFFSETS:
        gradient_energy = neighbours.apply_box_blur(neighbours.compute_gradient_energy(luminance[None], *offset))
        smoothness_scores.append(np.square(np.square(1 / (gradient_energy + 1e-4))))

    directional_weight = np.minimum(
        _DIRECTIONAL_FILTER_WEIGHT, _DIRECTIONAL_FALLOFF_RAY_COUNT * _DIRECTIONAL_FILTER_WEIGHT / ray_counts
    )
    weight_per_score = directional_weight / sum(smoothness_scores)
    axial_weight = _FILTER_WEIGHT + _SINGLE_SAMPLE_FILTER_WEIGHT / ray_counts
    weights = [
        score * weight_per_score + (axial_weight if offset in AXIS_OFFSETS else 0)
        for offset, score in zip(_FILTER_OFFSETS, smoothness_scores, strict=True)
    ]

    filtered_colour = colour * (1 - 2 * sum(weights))
    for offset, weight in zip(_FILTER_OFFSETS, weights, strict=True):
        next_indices, previous_indices = neighbours.get_neighbour_indices(*offset)
        for output, channel in zip(filtered_colour, colour, strict=True):
            output += (gather_values(channel, next_indices) + gather_values(channel, previous_indices)) * weight
    return filtered_colour


def _compute_irradiance(sums: Array) -> Array:
    """Divide the colour by the albedo, given (8, N) `sums` of `SampleBuffer.colour` and `SampleBuffer.surface`."""
    return sums[:3].sum(axis=0) / np.maximum(sums[4:7].sum(axis=0), 1e-6)
