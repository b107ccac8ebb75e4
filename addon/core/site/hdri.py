"""Decomposition of an HDRI into a sun, a uniform sky light, and an environment map for reflections."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ....assets import skies
from ....common.arrays import Array, LinearImage, Mask
from ....common.errors import SitesynthError
from ..model_import.cache import read_cache_entry

_SUN_LUMINANCE_RATIO = 8.0
"""Luminance above this multiple of the sky's median is attributed to the sun."""
_MIN_SUN_ELEVATION_DEG = 5.0
_MIN_SUN_INTENSITY = 0.01
_SUN_DIAMETER_RANGE_DEG = (1, 45)


@dataclass(frozen=True, eq=False)
class Hdri:
    """A decomposed HDRI, normalized so that white ground has the value 1.

    Attributes:
        image: The equirectangular environment map without the sun, in the layout of `assets.skies`.
        sky: (3,) the linear RGB value of white ground that is lit by `image` alone.
        sun: (3,) the linear RGB value of a white surface that faces the sun. Zero if there is no sun.
        azimuth: The direction of the sun, in degrees from +X towards +Y.
        elevation: The angle of the sun above the horizon, in degrees.
        angular_diameter: The angular diameter of the sun, in degrees.
        white_level: The value of white ground before the normalization.
        cache_path: The import cache entry, from which any process can load the HDRI.
    """

    image: LinearImage
    sky: Array
    sun: Array
    azimuth: float
    elevation: float
    angular_diameter: float
    white_level: float
    cache_path: Path | None = None


def load_hdri(cache_path: Path) -> Hdri:
    return replace(decompose_hdri(read_cache_entry(cache_path)["image"]), cache_path=cache_path)


def decompose_hdri(image: LinearImage, sun_mask: Mask | None = None) -> Hdri:
    """Decompose an equirectangular image with the size and layout of `skies.PIXEL_DIRECTIONS`.

    If `sun_mask` is set, only its pixels can be part of the sun.
    """
    image = image.clip(0).astype(float)
    luminance = image.mean(axis=2)
    cos_zenith = skies.PIXEL_DIRECTIONS[..., 2]
    solid_angles = np.sqrt(1 - cos_zenith**2) * (cos_zenith > 0)
    solid_angles /= np.sum(solid_angles * cos_zenith)
    irradiance = float(np.sum(solid_angles * cos_zenith * luminance))
    if irradiance <= 0:
        raise SitesynthError("the upper hemisphere of the HDRI is black, so it emits no light")

    max_sky_luminance = _SUN_LUMINANCE_RATIO * max(float(np.median(luminance[cos_zenith > 0])), irradiance / 100)
    sky_fractions = np.minimum(max_sky_luminance / np.maximum(luminance, 1e-30), 1)
    if sun_mask is not None:
        sky_fractions[~sun_mask] = 1
    sky_image = image * sky_fractions[..., None] / irradiance
    sun_flux = (image / irradiance - sky_image) * solid_angles[..., None]
    sun_direction = np.einsum("ij,ijk->k", sun_flux.mean(axis=2), skies.PIXEL_DIRECTIONS)
    x, y, z = sun_direction
    elevation = max(float(np.degrees(np.arctan2(z, np.hypot(x, y)))), _MIN_SUN_ELEVATION_DEG)
    mean_resultant_length = float(np.linalg.norm(sun_direction)) / max(float(sun_flux.mean(axis=2).sum()), 1e-30)
    angular_diameter = 2 * np.degrees(np.arccos(min(mean_resultant_length, 1)))
    sun = np.einsum("ij,ijk->k", cos_zenith, sun_flux) / np.sin(np.radians(elevation))
    return Hdri(
        image=sky_image.astype(np.float32),
        sky=np.einsum("ij,ijk->k", solid_angles * cos_zenith, sky_image),
        sun=sun if sun.mean() > _MIN_SUN_INTENSITY else np.zeros(3),
        azimuth=float(np.degrees(np.arctan2(y, x))),
        elevation=elevation,
        angular_diameter=float(np.clip(angular_diameter, *_SUN_DIAMETER_RANGE_DEG)),
        white_level=irradiance,
    )
