"""Adaptive ray tracing of the objects: one ray through the centre of each candidate pixel, and more rays on edges."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ....common.arrays import Array, Points2D
from ..geometry.camera import Camera
from .amodal_masks import get_candidate_pixels
from .denoise import SampleBuffer, denoise_samples
from .graph_sampling import GraphSampler
from .pixel_neighbours import AXIS_OFFSETS, PixelNeighbours, gather_values
from .tracer import BLOCK_PIXEL_OFFSETS, BLOCK_SIZE, MAX_RAY_BATCH_SIZE, RayTracer


@dataclass(frozen=True)
class QualityPreset:
    """Sampling and denoising settings.

    Attributes:
        flat_sample_count: Rays in addition to the central one, for a pixel that is not on an edge.
        edge_sample_count: Rays in addition to the central one, for a pixel on an edge.
        denoise_strengths: The strength of each pass of the denoiser.
        edge_threshold: The local contrast above which a pixel is on an edge.
        graph_sample_counts: The rays of each round of `GraphSampler`, for pixels with an imported shader graph.
        graph_tolerance: The estimated error, as a fraction of display white, below which such a pixel is complete.
    """

    flat_sample_count: int
    edge_sample_count: int
    denoise_strengths: tuple[float, ...]
    edge_threshold: float = 0.2
    graph_sample_counts: tuple[int, ...] = (16, 32, 128)
    graph_tolerance: float = 0.02


QUALITY_PRESETS = {
    "draft": QualityPreset(
        flat_sample_count=0,
        edge_sample_count=2,
        denoise_strengths=(0.9, 0.9, 0.8),
        edge_threshold=2.3,
        graph_sample_counts=(4,),
    ),
    "default": QualityPreset(
        flat_sample_count=0,
        edge_sample_count=4,
        denoise_strengths=(0.9, 0.9, 0.7),
        edge_threshold=0.8,
        graph_sample_counts=(4, 16, 48),
        graph_tolerance=0.03,
    ),
    "high": QualityPreset(flat_sample_count=16, edge_sample_count=32, denoise_strengths=(0.25,)),
}
_SILHOUETTE_CONTRAST = 0.6
"""The contrast that is added at a boundary between two instances, or between an instance and the background."""
_SAMPLE_PATTERNS = {
    2: np.array([(-1, -1), (1, 1)]) / 3,
    4: np.array([(-2, -1), (-1, 2), (1, -2), (2, 1)]) / 5,
}
"""Subpixel offsets for small sample counts. They avoid the row and column of the central ray."""
_GOLDEN_RATIO_CONJUGATE = 0.618034


@dataclass(frozen=True)
class ObjectLayer:
    """A sparse image of the objects, without the background.

    Attributes:
        pixels: (N, 2) integer (x, y) of the pixels that the objects may touch.
        colour: (N, 4) premultiplied linear RGBA.
        instance_number: (N,) the instance at the pixel's centre, as in `RayHits`. It is never blended or filtered.
        depth: (N,) metres as in `Camera.compute_depths`, at the pixel's centre.
    """

    pixels: Array
    colour: Array
    instance_number: Array
    depth: Array


def trace_objects(
    tracer: RayTracer, camera: Camera, outlines: Sequence[Points2D], quality: QualityPreset, seed: int
) -> ObjectLayer:
    """Trace and denoise the objects in the tracer's scene, only near `outlines`, their projected convex hulls."""
    seeds = itertools.count(seed)
    pixels = _get_block_pixels(camera, outlines)
    channel_sums = np.zeros((SampleBuffer.CHANNEL_COUNT, len(pixels)), np.float32)
    instance_numbers = np.zeros(len(pixels), np.int32)
    has_graph = np.zeros(len(pixels), bool)
    depths = np.zeros(len(pixels))
    for start in range(0, len(pixels), MAX_RAY_BATCH_SIZE):
        batch = slice(start, start + MAX_RAY_BATCH_SIZE)
        hits = tracer.trace_rays(camera.position, camera.compute_rays(pixels[batch]), next(seeds))
        channel_sums[:, batch] = SampleBuffer.pack_hits(hits)
        instance_numbers[batch] = hits.instance_number
        has_graph[batch] = hits.has_graph
        depths[batch] = camera.compute_depths(hits.position.T)

    x, y = pixels.T
    is_kept = camera.contains_pixels(pixels)
    if not quality.flat_sample_count:  # a pixel with no hit in its 3x3 neighbourhood needs no further work
        hit_mask = np.zeros(np.add(camera.size[::-1], BLOCK_SIZE), np.uint8)
        hit_mask[y, x] = instance_numbers > 0
        is_kept &= cv2.dilate(hit_mask, np.ones((3, 3), np.uint8))[y, x] > 0
    pixels, channel_sums = pixels.compress(is_kept, axis=0), channel_sums.compress(is_kept, axis=1)
    instance_numbers, depths = instance_numbers[is_kept], depths[is_kept]

    neighbours = PixelNeighbours(camera.size, pixels)
    samples = SampleBuffer(channel_sums)
    is_edge = _compute_contrast(samples, instance_numbers, neighbours) > quality.edge_threshold
    is_graph_pixel = has_graph[is_kept]
    if is_graph_pixel.any():  # a neighbour whose central ray misses may still be partly covered
        is_graph_pixel |= (neighbours.apply_box_blur(is_graph_pixel.astype(np.float32)) > 0) & (instance_numbers == 0)
    for is_selected, sample_count in ((is_edge, quality.edge_sample_count), (~is_edge, quality.flat_sample_count)):
        if sample_count:
            indices = np.flatnonzero(is_selected & ~is_graph_pixel)
            _add_samples(channel_sums, tracer, camera, pixels, indices, sample_count, seeds)
    noise_variances = None
    if is_graph_pixel.any():
        sampler = GraphSampler(tracer, camera, pixels, neighbours, channel_sums, seeds)
        noise_variances = sampler.resample_pixels(is_graph_pixel, quality.graph_sample_counts, quality.graph_tolerance)
    colour = denoise_samples(samples, instance_numbers, neighbours, quality.denoise_strengths, noise_variances)
    return ObjectLayer(pixels, colour, instance_numbers, depths)


def _add_samples(
    channel_sums: Array,
    tracer: RayTracer,
    camera: Camera,
    pixels: Array,
    indices: Array,
    sample_count: int,
    seeds: Iterator[int],
) -> None:
    """Trace `sample_count` more rays through each of `pixels[indices]`, and add them to `channel_sums` in place."""
    batch_size = MAX_RAY_BATCH_SIZE // sample_count
    offsets = _get_subpixel_offsets(sample_count)
    for start in range(0, len(indices), batch_size):
        batch = indices[start : start + batch_size]
        directions = camera.compute_rays((pixels[batch, None] + offsets).reshape(-1, 2))
        ray_channels = SampleBuffer.pack_hits(tracer.trace_rays(camera.position, directions, next(seeds)))
        for channel_sum, ray_values in zip(channel_sums, ray_channels, strict=True):
            channel_sum[batch] += ray_values.reshape(-1, sample_count) @ np.ones(sample_count, np.float32)


def _get_block_pixels(camera: Camera, outlines: Sequence[Points2D]) -> Array:
    """Return the (N, 2) pixels of every block that an outline touches, block by block. Some may be off the image."""
    block_mask = np.zeros(-(-np.array(camera.size[::-1]) // BLOCK_SIZE), bool)
    for outline in outlines:
        x, y = (get_candidate_pixels(camera, outline) // BLOCK_SIZE).T
        block_mask[y, x] = True
    return (np.argwhere(block_mask)[:, None, ::-1] * BLOCK_SIZE + BLOCK_PIXEL_OFFSETS).reshape(-1, 2)


def _compute_contrast(samples: SampleBuffer, instance_numbers: Array, neighbours: PixelNeighbours) -> Array:
    """Compute the (N,) local contrast in colour, normal and instance.

    It includes the neighbours' contrast, so that it detects a thin line that the pixel's central ray misses.
    """
    uniformly_lit_colour = np.sqrt(np.minimum(1.5 * samples.surface[:3] + samples.emission, 1) / 3)
    features = np.vstack([uniformly_lit_colour, samples.normal * (2 * np.sqrt(samples.surface[1]))])
    contrast = np.zeros_like(samples.ray_counts)
    for offset in AXIS_OFFSETS:
        contrast += neighbours.compute_gradient_energy(features, *offset)
        for neighbour_indices in neighbours.get_neighbour_indices(*offset):
            is_boundary = instance_numbers != gather_values(instance_numbers, neighbour_indices)
            contrast += is_boundary * np.float32(_SILHOUETTE_CONTRAST)
    return contrast / 2 + neighbours.apply_box_blur(contrast)


def _get_subpixel_offsets(sample_count: int) -> Array:
    """Return (sample_count, 2) offsets from a pixel's centre, with no two in the same row or column."""
    if sample_count in _SAMPLE_PATTERNS:
        return _SAMPLE_PATTERNS[sample_count]
    columns = np.arange(sample_count)
    rows = np.argsort(np.argsort((0.4 + columns * _GOLDEN_RATIO_CONJUGATE) % 1))
    return (np.stack([columns, rows], axis=1) - (sample_count - 1) / 2) / sample_count
