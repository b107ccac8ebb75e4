"""Decomposition of the panorama of `[light.world]` into suns, which cast shadows, and the remaining sky."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ....assets import skies
from ....common.arrays import Array, LinearImage
from ..config.light import MAX_SUNS, SunConfig, decode_panorama
from ..config.randomization import MAX_LIGHTS
from .frame_spec import to_vector
from .hdri import decompose_hdri

_MAX_EXTRACTED_SUNS = MAX_LIGHTS - MAX_SUNS
_SUN_WINDOW_RADIUS_DEG = 20.0
"""Bright areas that are further apart than this become separate suns."""
IS_ABOVE_HORIZON = skies.PIXEL_DIRECTIONS[..., 2] > 0


@dataclass(frozen=True, eq=False)
class WorldPanorama:
    """A decomposed panorama, with its original radiance.

    Attributes:
        image: The panorama without `suns`, and black below the horizon.
        sky: (3,) the linear RGB value of white ground that is lit by `image` alone.
        suns: The brightest areas of the panorama.
    """

    image: LinearImage
    sky: Array
    suns: tuple[SunConfig, ...]


@lru_cache(maxsize=2)
def decompose_world(panorama: str) -> WorldPanorama:
    """Decompose a result of `encode_panorama`. Together, the parts give the ground the panorama's irradiance."""
    image = decode_panorama(panorama) * IS_ABOVE_HORIZON[..., None]
    sky = np.zeros(3)
    suns: list[SunConfig] = []
    while image.any() and len(suns) < _MAX_EXTRACTED_SUNS:
        peak_direction = skies.PIXEL_DIRECTIONS.reshape(-1, 3)[image.sum(axis=2).argmax()]
        sun_mask = skies.PIXEL_DIRECTIONS @ peak_direction > np.cos(np.radians(_SUN_WINDOW_RADIUS_DEG))
        hdri = decompose_hdri(image, sun_mask)
        image, sky = hdri.image * np.float32(hdri.white_level), hdri.sky * hdri.white_level
        if not hdri.sun.any():
            break
        sun = SunConfig(
            colour=to_vector(hdri.sun.clip(0) / hdri.sun.max()),
            strength=np.pi * hdri.sun.max() * hdri.white_level,
            azimuth=hdri.azimuth,
            elevation=hdri.elevation,
            softness=hdri.angular_diameter,
        )
        suns.append(sun)
    return WorldPanorama(image, sky, tuple(suns))
