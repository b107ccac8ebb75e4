"""Colour distributions of real vehicles and clothing."""

import numpy as np

from ..common.arrays import Vector
from .colour import MAX_SAMPLED_SRGB_LEVEL, srgb_triplet_to_linear

Palette = dict[tuple[int, int, int], float]
"""Maps 8-bit sRGB colours to relative frequencies."""

BASELINE_PALETTE: Palette = dict.fromkeys(
    [(232, 232, 230), (22, 22, 24), (170, 173, 176), (88, 91, 95), (165, 25, 28), (30, 58, 130), (35, 85, 55)], 1
)
"""White, black, silver, grey, red, blue and green: the seven colours of the paper's baseline."""
CAR_PALETTE: Palette = {
    (232, 232, 230): 25,  # white
    (14, 14, 16): 20,  # black
    (178, 181, 185): 14,  # silver
    (112, 115, 119): 8,  # grey
    (62, 65, 70): 9,  # dark grey
    (20, 34, 72): 5,  # dark blue
    (30, 78, 158): 3,  # blue
    (125, 155, 182): 1.5,  # light blue
    (170, 16, 20): 5,  # red
    (95, 16, 26): 3,  # maroon
    (170, 157, 132): 2.5,  # beige
    (74, 54, 40): 1,  # brown
    (28, 66, 48): 1.5,  # green
    (226, 182, 24): 0.8,  # yellow
    (206, 92, 22): 0.7,  # orange
}
COMMERCIAL_VEHICLE_PALETTE: Palette = {
    (230, 230, 226): 48,
    (172, 175, 178): 10,
    (40, 42, 46): 7,
    (28, 70, 150): 10,
    (176, 24, 22): 9,
    (228, 182, 28): 7,
    (218, 108, 22): 4,
    (36, 108, 66): 5,
}
"""For vans, lorries and buses."""
TOP_PALETTE: Palette = {
    (24, 24, 27): 24,
    (30, 38, 62): 12,
    (66, 68, 72): 10,
    (140, 142, 145): 7,
    (220, 220, 216): 10,
    (60, 96, 156): 6,
    (150, 180, 208): 4,
    (160, 32, 36): 6,
    (84, 28, 38): 3,
    (74, 82, 56): 5,
    (176, 158, 128): 5,
    (88, 62, 44): 4,
    (212, 150, 164): 2,
    (214, 176, 56): 1.5,
    (50, 124, 96): 1.5,
}
TROUSER_PALETTE: Palette = {
    (22, 22, 25): 32,
    (32, 42, 66): 22,
    (62, 84, 120): 16,
    (118, 142, 170): 5,
    (66, 68, 72): 11,
    (160, 144, 114): 7,
    (70, 58, 46): 4,
    (205, 203, 196): 3,
}


def sample_palette_colour(palette: Palette, rng: np.random.Generator, jitter: float = 0.0) -> Vector:
    """Sample a colour from `palette` by frequency, and return it as linear RGB.

    `jitter` is the maximum relative change in brightness. Each channel also varies independently by a tenth of it.
    """
    cumulative_weights = np.cumsum(list(palette.values()))
    index = np.searchsorted(cumulative_weights, rng.uniform(0, cumulative_weights[-1]))
    srgb = np.array(list(palette)[index]) * (1 + jitter * (rng.uniform(-1, 1) + rng.uniform(-1, 1, 3) / 10))
    return srgb_triplet_to_linear(*np.minimum(srgb.round(), MAX_SAMPLED_SRGB_LEVEL).astype(int))
