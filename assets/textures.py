"""The texture bank for domain randomization: tileable procedural patterns, each with its own random palette."""

import colorsys
from collections.abc import Callable
from functools import cache

import numpy as np

from ..common.arrays import Array
from .colour import linear_to_srgb

TEXTURE_COUNT = 64
TEXTURE_SIZE_PX = 128

# The coordinates of pixel centres within the tile, in [0, 1].
_X = (np.arange(TEXTURE_SIZE_PX, dtype=np.float32)[None] + 0.5) / TEXTURE_SIZE_PX
_Y = _X.T
_PALETTE_LUMINANCES = (0.035, 0.16, 0.42)
"""Ascending, so that a pattern is visible for any choice of hues."""
_REC709_LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)

_Pattern = Callable[[np.random.Generator], Array]
"""Returns a scalar field of any range that broadcasts to (TEXTURE_SIZE_PX, TEXTURE_SIZE_PX)."""


@cache
def build_texture_bank() -> Array:
    """Build the (TEXTURE_COUNT, TEXTURE_SIZE_PX, TEXTURE_SIZE_PX, 3) sRGB textures. The result is deterministic."""
    return np.stack([_build_texture(seed, pattern) for seed, pattern in enumerate(_PATTERNS.values())])


def sample_fractal_noise(rng: np.random.Generator, falloff: float = 1.6) -> Array:
    """Sample a tile of noise in [0, 1] with a 1 / f^`falloff` spectrum. A higher `falloff` gives less fine detail."""
    return _sample_filtered_noise(rng, lambda u, v: (np.hypot(u, v) + 1) ** -falloff)


def _build_texture(seed: int, pattern: _Pattern) -> Array:
    """Map `pattern` through a random three-colour ramp."""
    rng = np.random.default_rng(seed)
    field = np.broadcast_to(_normalize_range(1.0 * pattern(rng)), (TEXTURE_SIZE_PX, TEXTURE_SIZE_PX))
    palette = np.array([_sample_colour(rng, luminance * rng.uniform(0.7, 1.4)) for luminance in _PALETTE_LUMINANCES])
    ramp = np.stack([np.interp(np.linspace(0, 2, 256), (0, 1, 2), channel) for channel in palette.T], axis=-1)
    return linear_to_srgb(ramp).take((255 * field).astype(np.uint8), axis=0)


def _sample_colour(rng: np.random.Generator, luminance: float) -> Array:
    tint = np.array(colorsys.hsv_to_rgb(rng.random(), rng.random() ** 0.8, 1))
    return np.minimum(tint * luminance / (tint @ _REC709_LUMINANCE_WEIGHTS), 0.85)


def _normalize_range(field: Array) -> Array:
    return (field - field.min()) / np.ptp(field)


def _sample_filtered_noise(rng: np.random.Generator, frequency_response: Callable[[Array, Array], Array]) -> Array:
    """Filter white noise and normalize it to [0, 1]. `frequency_response` takes cycles per tile along x and y."""
    frequency_x = np.fft.rfftfreq(TEXTURE_SIZE_PX, 1 / TEXTURE_SIZE_PX)
    frequency_y = np.fft.fftfreq(TEXTURE_SIZE_PX, 1 / TEXTURE_SIZE_PX)[:, None]
    spectrum = np.fft.rfft2(rng.standard_normal((TEXTURE_SIZE_PX, TEXTURE_SIZE_PX)))
    return _normalize_range(np.fft.irfft2(spectrum * frequency_response(frequency_x, frequency_y)))


def _sample_band_noise(rng: np.random.Generator, frequency: float, bandwidth: float, y_stretch: float = 1.0) -> Array:
    """Sample band-pass noise with zero mean and unit variance. `frequency` and `bandwidth` are in cycles per tile."""
    field = _sample_filtered_noise(
        rng, lambda u, v: np.exp(-(((np.hypot(u, v * y_stretch) - frequency) / bandwidth) ** 2))
    )
    return (field - field.mean()) / field.std()


def _evaluate_sawtooth(phase: Array) -> Array:
    return phase - np.floor(phase)


def _evaluate_sine(phase: Array) -> Array:
    return 0.5 + 0.5 * np.sin(2 * np.pi * phase)


def _evaluate_triangle(phase: Array) -> Array:
    """Evaluate a triangle wave: the distance, in [0, 0.5], from the centre of each unit period."""
    return abs(_evaluate_sawtooth(phase) - 0.5)


def _compute_cell_coordinates(cell_count: int, stagger: float = 0.0) -> Array:
    """Compute each pixel's position within its cell of a square grid, as x + iy with 0 at the cell's centre.

    Each row of cells is shifted by `stagger` cells relative to the previous row.
    """
    return (
        _evaluate_sawtooth(_X * cell_count + stagger * np.floor(_Y * cell_count))
        - 0.5
        + 1j * (_evaluate_sawtooth(_Y * cell_count) - 0.5)
    )


def _compute_max_norm(points: Array) -> Array:
    return np.maximum(abs(points.real), abs(points.imag))


def _compute_angle_turns(points: Array) -> Array:
    return np.angle(points) / (2 * np.pi)


def _draw_checkerboard(cell_count: int) -> Array:
    return (np.floor(_X * cell_count) + np.floor(_Y * cell_count)) % 2


def _sample_cell_values(rng: np.random.Generator, columns: int, rows: int, row_shift: Array | float = 0.0) -> Array:
    """Sample a uniform value for each cell of a grid. `row_shift` offsets the rows horizontally, in cells."""
    return rng.random((rows, columns))[
        (_Y * rows).astype(int), np.floor(_X * columns + row_shift).astype(int) % columns
    ]


def _sample_site_distances(rng: np.random.Generator, count: int) -> Array:
    """Sample `count` Voronoi sites, and return the (count, H, W) squared toroidal distance of each pixel to each."""
    x, y = rng.random((2, count, 1, 1), np.float32)
    return _evaluate_triangle(_X - x + 0.5) ** 2 + _evaluate_triangle(_Y - y + 0.5) ** 2


def _scatter_shapes(rng: np.random.Generator, count: int, radius_px: int, is_inside: Callable[[Array], Array]) -> Array:
    """Draw `count` overlapping copies of a shape with random position, scale, rotation and intensity.

    `is_inside` takes points as complex numbers, and must be false outside the unit circle.
    """
    field = np.zeros((TEXTURE_SIZE_PX, TEXTURE_SIZE_PX))
    offsets = np.arange(-radius_px, radius_px + 1)
    for _ in range(count):
        points = (offsets + 1j * offsets[:, None]) / radius_px * rng.uniform(1, 1.7) * np.exp(2j * np.pi * rng.random())
        rows, columns = np.nonzero(is_inside(points))
        intensity = rng.uniform(0.25, 1)
        rows = (rows + rng.integers(TEXTURE_SIZE_PX)) % TEXTURE_SIZE_PX
        columns = (columns + rng.integers(TEXTURE_SIZE_PX)) % TEXTURE_SIZE_PX
        field[rows, columns] = intensity
    return field


def _draw_bricks(rng: np.random.Generator) -> Array:
    row_shift = np.floor(_Y * 8) / 2
    is_mortar = (_evaluate_sawtooth(_Y * 8) < 0.16) | (_evaluate_sawtooth(_X * 3 + row_shift) < 0.06)
    return np.where(is_mortar, 1, 0.45 * _sample_cell_values(rng, 3, 8, row_shift))


def _draw_cracks(rng: np.random.Generator) -> Array:
    distances = _sample_site_distances(rng, 14)
    nearest = distances.min(axis=0)
    second_nearest = np.where(distances == nearest, 1, distances).min(axis=0)
    return np.minimum((np.sqrt(second_nearest) - np.sqrt(nearest)) * 30, 1)


def _draw_honeycomb(rng: np.random.Generator) -> Array:
    hexagon_distances = []
    for offset in (0, 0.5):
        x, y = _evaluate_triangle(_X * 5 + offset), _evaluate_triangle(_Y * 3 + offset)
        hexagon_distances.append(np.maximum(x, x / 2 + 1.5 * y))
    return np.minimum(*hexagon_distances) > 0.42


def _draw_truchet_arcs(rng: np.random.Generator) -> Array:
    points = np.where(
        _sample_cell_values(rng, 6, 6) < 0.5, _compute_cell_coordinates(6), _compute_cell_coordinates(6).conj()
    )
    return abs(np.minimum(abs(points - 0.5 - 0.5j), abs(points + 0.5 + 0.5j)) - 0.5) < 0.11


def _draw_scales(rng: np.random.Generator) -> Array:
    row = np.floor(_Y * 8)
    row_offset = _evaluate_sawtooth(_Y * 8) / 2
    upper_distance = np.hypot(_evaluate_triangle(_X * 4 + row / 2), row_offset)
    lower_distance = np.hypot(_evaluate_triangle(_X * 4 + row / 2 + 0.5), row_offset - 0.5)
    return -(np.where(upper_distance < 0.5, upper_distance, lower_distance) ** 2)


def _draw_houndstooth(rng: np.random.Generator) -> Array:
    x, y = np.floor(_X * 32), np.floor(_Y * 32)
    return np.where((x + y) % 4 < 2, x % 8 < 4, y % 8 < 4)


def _draw_writing(rng: np.random.Generator) -> Array:
    strokes = (_sample_cell_values(rng, 64, 24) < 0.6) & (_evaluate_sawtooth(_X * 16) < 0.75)
    return ~(strokes & (_evaluate_sawtooth(_Y * 6) < 0.75) & (_sample_cell_values(rng, 16, 6) < 0.8))


def _draw_leopard_spots(rng: np.random.Generator) -> Array:
    spot_distances = np.sqrt(_sample_site_distances(rng, 30).min(axis=0)) + 0.008 * _sample_band_noise(rng, 12, 5)
    return np.where(spot_distances < 0.035, 0.5, spot_distances > 0.062)


# The index of a pattern seeds its texture, so new patterns must be appended.
_PATTERNS: dict[str, _Pattern] = {
    "stripes": lambda rng: np.floor(_evaluate_sawtooth(_X * 3) * 3),
    "bar code": lambda rng: _sample_cell_values(rng, 48, 1) < 0.5,
    "hazard": lambda rng: _evaluate_sawtooth(3 * (_X + _Y)) < 0.5,
    "corrugation": lambda rng: _evaluate_sine(8 * _Y),
    "checks": lambda rng: _draw_checkerboard(4),
    "tartan": lambda rng: (
        1.0 * (_evaluate_triangle(_X * 2) < 0.2)
        + (_evaluate_triangle(_Y * 2) < 0.2)
        + (_compute_max_norm(_compute_cell_coordinates(2)) > 0.47)
    ),
    "graph paper": lambda rng: (
        -1.0 * (_compute_max_norm(_compute_cell_coordinates(16)) > 0.4)
        - (_compute_max_norm(_compute_cell_coordinates(2)) > 0.48)
    ),
    "argyle": lambda rng: (
        1.0 * (_evaluate_triangle(_X * 3) + _evaluate_triangle(_Y * 2) < 0.5)
        + (abs(_evaluate_triangle(_X * 3) - _evaluate_triangle(_Y * 2)) < 0.03) / 2
    ),
    "houndstooth": _draw_houndstooth,
    "basket": lambda rng: (
        np.where(_draw_checkerboard(4), _evaluate_triangle(_X * 12), _evaluate_triangle(_Y * 12)) < 0.36
    ),
    "weave": lambda rng: (
        -(np.where(_draw_checkerboard(8), _evaluate_triangle(_X * 8), _evaluate_triangle(_Y * 8)) ** 2)
    ),
    "herringbone": lambda rng: (
        _evaluate_sawtooth(_Y * 8 + np.where(_evaluate_sawtooth(_X * 2) < 0.5, 8 * _X, 0.5 - 8 * _X))
        * (_evaluate_triangle(_X * 4) < 0.42)
    ),
    "zigzag": lambda rng: _evaluate_sawtooth(_Y * 3 + _evaluate_triangle(_X * 4)) < 0.5,
    "waves": lambda rng: _evaluate_sawtooth(4 * _Y + _evaluate_sine(2 * _X)),
    "ogee": lambda rng: abs(_evaluate_triangle(_X * 3) - 0.04 - 0.42 * _evaluate_sine(2 * _Y)) < 0.06,
    "chain link": lambda rng: np.minimum(_evaluate_triangle(5 * (_X + _Y)), _evaluate_triangle(5 * (_X - _Y))) < 0.07,
    "dots": lambda rng: abs(_compute_cell_coordinates(4, 0.5)) < 0.27,
    "halftone": lambda rng: abs(_compute_cell_coordinates(14)) > 0.12 + 0.5 * _evaluate_sine(_X + _Y),
    "targets": lambda rng: _evaluate_sine(6 * abs(_compute_cell_coordinates(2))),
    "circles": lambda rng: (
        1.0 * (abs(_compute_cell_coordinates(3)) < 0.5)
        + (np.hypot(_evaluate_triangle(_X * 3 + 0.5), _evaluate_triangle(_Y * 3 + 0.5)) < 0.5)
    ),
    "spirals": lambda rng: (
        _evaluate_sawtooth(4 * abs(_compute_cell_coordinates(2)) + _compute_angle_turns(_compute_cell_coordinates(2)))
        < 0.5
    ),
    "sunburst": lambda rng: _evaluate_sawtooth(12 * _compute_angle_turns(_compute_cell_coordinates(1)) + 0.25) < 0.5,
    "pinwheels": lambda rng: _evaluate_sawtooth(4 * _compute_angle_turns(_compute_cell_coordinates(3))),
    "flowers": lambda rng: (
        (
            abs(_compute_cell_coordinates(2, 0.5))
            < 0.2 + 0.25 * _evaluate_sine(6 * _compute_angle_turns(_compute_cell_coordinates(2, 0.5)))
        )
        * 1.0
        - (abs(_compute_cell_coordinates(2, 0.5)) < 0.1) / 2
    ),
    "frames": lambda rng: np.floor(_compute_max_norm(_compute_cell_coordinates(2)) * 12) % 3,
    "crosses": lambda rng: (
        (_compute_max_norm(_compute_cell_coordinates(4)) > 0.36)
        | (np.minimum(_evaluate_triangle(_X * 4), _evaluate_triangle(_Y * 4)) > 0.11)
    ),
    "triangles": lambda rng: _evaluate_triangle(_X * 4 + np.floor(_Y * 4) / 2) < _evaluate_sawtooth(_Y * 4) / 2,
    "pyramids": lambda rng: np.floor(4 * _compute_angle_turns(_compute_cell_coordinates(4)) + 0.5) % 4,
    "quilt": lambda rng: np.where(
        _compute_cell_coordinates(5).real < _compute_cell_coordinates(5).imag,
        _sample_cell_values(rng, 5, 5),
        _sample_cell_values(rng, 5, 5),
    ),
    "honeycomb": _draw_honeycomb,
    "scales": _draw_scales,
    "rivets": lambda rng: (
        (abs(_compute_cell_coordinates(10)) < 0.26) * (_compute_max_norm(_compute_cell_coordinates(2)) > 0.3)
        - (_compute_max_norm(_compute_cell_coordinates(2)) > 0.48) / 2
    ),
    "bricks": _draw_bricks,
    "planks": lambda rng: (
        (_sample_cell_values(rng, 6, 1) + 0.6 + 0.12 * _sample_band_noise(rng, 20, 20, 10))
        * (_evaluate_triangle(_X * 6) < 0.45)
    ),
    "windows": lambda rng: np.where(
        (_evaluate_triangle(_X * 6) < 0.3) & (_evaluate_triangle(_Y * 4) < 0.33),
        _sample_cell_values(rng, 6, 4) > 0.7,
        0.45,
    ),
    "mosaic": lambda rng: _sample_cell_values(rng, 12, 12),
    "matrix code": lambda rng: _sample_cell_values(rng, 25, 25) < 0.5,
    "dashes": lambda rng: (
        _sample_cell_values(rng, 5, 16, 5 * _sample_cell_values(rng, 1, 16)) ** 2 * (_evaluate_triangle(_Y * 16) < 0.25)
    ),
    "writing": _draw_writing,
    "maze": lambda rng: (
        np.where(_sample_cell_values(rng, 10, 10) < 0.5, _evaluate_sawtooth(_X * 10), _evaluate_sawtooth(_Y * 10))
        > 0.25
    ),
    "arcs": _draw_truchet_arcs,
    "clouds": lambda rng: sample_fractal_noise(rng, 1.9),
    "sand": lambda rng: rng.random((TEXTURE_SIZE_PX, TEXTURE_SIZE_PX)),
    "marble": lambda rng: _evaluate_triangle(2 * _X + _Y + sample_fractal_noise(rng, 2)) ** 0.4,
    "wood": lambda rng: _evaluate_sawtooth(9 * _X + 0.9 * _sample_band_noise(rng, 1, 2, 1.6)),
    "brushed": lambda rng: _sample_band_noise(rng, 0, 45, 25).T,
    "linen": lambda rng: _sample_band_noise(rng, 20, 25, 14) + _sample_band_noise(rng, 20, 25, 14).T,
    "camouflage": lambda rng: np.where(_sample_band_noise(rng, 3, 4) > 0.6, 0, 1 + (_sample_band_noise(rng, 3, 4) > 0)),
    "cow": lambda rng: _sample_band_noise(rng, 2, 2) + sample_fractal_noise(rng, 1.3) < 0.85,
    "zebra": lambda rng: (
        _evaluate_sawtooth(7 * _X + 0.35 * _sample_band_noise(rng, 3, 2)) < 0.5 + 0.2 * _sample_band_noise(rng, 4, 3)
    ),
    "leopard": _draw_leopard_spots,
    "coral": lambda rng: np.tanh(3 * _sample_band_noise(rng, 11, 1.2)),
    "contours": lambda rng: _evaluate_triangle(1.3 * _sample_band_noise(rng, 1, 1.5)) > 0.1,
    "caustics": lambda rng: np.exp(-3 * abs(_sample_band_noise(rng, 5, 2))),
    "rust": lambda rng: np.clip(sample_fractal_noise(rng, 1.1), 0.48, 0.58),
    "stars": lambda rng: np.exp(-12000 * _sample_site_distances(rng, 45).min(axis=0)),
    "cells": lambda rng: rng.random(18)[_sample_site_distances(rng, 18).argmin(axis=0)],
    "cobbles": lambda rng: -np.minimum(_sample_site_distances(rng, 45).min(axis=0), 0.012),
    "cracks": _draw_cracks,
    "bubbles": lambda rng: _scatter_shapes(rng, 30, 18, lambda points: abs(abs(points) - 0.9) < 0.1),
    "straw": lambda rng: _scatter_shapes(
        rng, 70, 22, lambda points: (abs(points.real) < 0.05) & (abs(points.imag) < 1)
    ),
    "leaves": lambda rng: _scatter_shapes(rng, 60, 17, lambda points: abs(points.real) < 0.4 * (1 - points.imag**2)),
    "terrazzo": lambda rng: (
        -_scatter_shapes(rng, 110, 5, lambda points: (abs(points.real) < 0.6 - points.imag / 2) & (abs(points) < 1))
    ),
    "collage": lambda rng: _scatter_shapes(rng, 35, 30, lambda points: _compute_max_norm(points) < 0.68),
}
