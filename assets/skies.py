"""Procedural environment maps for reflections in paint and glass: clouds above a skyline of buildings and trees.

Maps are equirectangular and linear. Rows run from the zenith to the nadir, and columns span 360 degrees of azimuth.
"""

from functools import cache

import cv2
import numpy as np

from ..common.arrays import Array
from .textures import sample_fractal_noise

SKY_COUNT = 12
SKY_HEIGHT_PX = 128
SKY_WIDTH_PX = 256
_STREET_LAMP_COUNT = 60

ROW_ELEVATIONS_DEG = 90 - (np.arange(SKY_HEIGHT_PX) + 0.5) * 180 / SKY_HEIGHT_PX
_ELEVATIONS_RAD = np.radians(ROW_ELEVATIONS_DEG)[:, None]
_AZIMUTHS_RAD = np.pi - (np.arange(SKY_WIDTH_PX) + 0.5) * 2 * np.pi / SKY_WIDTH_PX
PIXEL_DIRECTIONS = np.dstack(
    np.broadcast_arrays(
        np.cos(_ELEVATIONS_RAD) * np.cos(_AZIMUTHS_RAD),
        np.cos(_ELEVATIONS_RAD) * np.sin(_AZIMUTHS_RAD),
        np.sin(_ELEVATIONS_RAD),
    )
).astype(np.float32)
"""(H, W, 3): the unit direction of each pixel, in Blender's equirectangular convention."""


@cache
def build_sky(sky_index: int) -> tuple[Array, Array]:
    """Build the sky seeded by `sky_index`.

    Returns:
        The (H, W, 3) sky radiance, with a mean of about 1, and the (H, W, 1) fraction of each pixel that the skyline
        and the ground occlude.
    """
    rng = np.random.default_rng([sky_index, 1])
    cloud_cover = np.clip((sample_fractal_noise(rng, 1.9) - rng.uniform(0.35, 0.6)) * 5, 0, 1).repeat(2, axis=1)[
        ..., None
    ]
    horizon_weight = np.exp(-abs(ROW_ELEVATIONS_DEG) / 22)[:, None, None]
    clear_sky = (1 - horizon_weight) * rng.uniform(0.6, 0.9) * np.array([0.6, 0.85, 1.3]) + horizon_weight * 1.5
    radiance = clear_sky + cloud_cover * (rng.uniform(1.1, 2.0) - clear_sky)

    max_elevation_deg = rng.uniform(8, 36)
    building_elevations = (max_elevation_deg * rng.random(32) ** 2)[np.sort(rng.integers(32, size=SKY_WIDTH_PX))]
    tree_elevations = 0.8 * max_elevation_deg * (sample_fractal_noise(rng, 1.2)[0].repeat(2) - 0.25)
    skyline_elevations = np.maximum(building_elevations, tree_elevations)
    occlusion = np.clip((skyline_elevations + 2 - ROW_ELEVATIONS_DEG[:, None]) / 3 + 0.5, 0, 1)
    return radiance.astype(np.float32), occlusion[..., None].astype(np.float32)


@cache
def build_street_lamp_map(sky_index: int) -> Array:
    """Build an (H, W, 3) radiance map of point lights at low elevations on a black background."""
    rng = np.random.default_rng([sky_index, 2])
    radiance = np.zeros((SKY_HEIGHT_PX, SKY_WIDTH_PX, 3), np.float32)
    rows = (SKY_HEIGHT_PX / 2 * (1 - 0.6 * rng.random(_STREET_LAMP_COUNT) ** 2)).astype(int)
    lamp_colours = rng.uniform(50, 300, (_STREET_LAMP_COUNT, 1)) * rng.uniform(0.6, 1, (_STREET_LAMP_COUNT, 3))
    columns = rng.integers(SKY_WIDTH_PX, size=_STREET_LAMP_COUNT)
    radiance[rows, columns] = lamp_colours
    return cv2.GaussianBlur(radiance, (0, 0), 1)
