"""Estimation of the local lighting in a driving frame: white and black levels, the sun, and shade."""

from typing import NamedTuple

import cv2
import numpy as np

from ....assets.colour import srgb_to_linear
from ....common.arrays import Array, RgbImage, Vector
from ..randomization.lighting import angles_to_direction
from ..site.backgrounds.illumination import estimate_illumination_from_samples
from ..site.frame_spec import SUN_DISTANCE_M, Light, Lighting, to_vector
from .spawn_map import SpawnMap
from .sun_estimation import MAX_GROUND_DISTANCE_M, build_sun_from_angles, estimate_sun

_SUN_ANGULAR_DIAMETER_DEG = 1.0
# The brighter part of an overcast sky is modelled as one large light.
_OVERCAST_ANGULAR_DIAMETER_DEG = 22.0
_OVERCAST_ELEVATION_RANGE_DEG = (66, 84)
_OVERCAST_DIRECT_FRACTION = 0.45

_GROUND_LUMINANCE_EXPONENT = 0.6
"""Ground luminance varies with albedo as well as with light, so an object's gain follows it only to this power."""
_MAX_LOG_LUMINANCE_OFFSET = 1.5
_NEIGHBOURHOOD_RADIUS_CELLS = 4
_MAX_BLACK_LEVEL = 0.04
_OBJECT_GAIN = 1.1
"""A factor on the frame's white level, which makes inserted people about as bright as nearby real people."""


class LocalLighting(NamedTuple):
    """`lighting` with a white level of 1, and the (3,) RGB `gain` that scales it to the frame."""

    lighting: Lighting
    gain: Array


class LightEstimator:
    """Estimates the lighting at any ground position of one frame.

    Args:
        spawn_map: The ground of the frame.
        sun_angles: The sun's (azimuth, elevation) in degrees. By default they are estimated from its shadows.

    Attributes:
        sun: None if the frame appears to be overcast.
    """

    def __init__(self, spawn_map: SpawnMap, sun_angles: tuple[float, float] | None = None) -> None:
        self._spawn_map = spawn_map
        image = np.ascontiguousarray(spawn_map.cloud.subsample_image(spawn_map.frame.image))
        illumination = estimate_illumination_from_samples(image[::3, ::3], spawn_map.terrain.ground_mask[::3, ::3])
        self._white_level = illumination.white_level
        self._black_level = _estimate_black_level(image[len(image) // 4 : 3 * len(image) // 4 : 2, ::2])

        log_luminance = _compute_log_luminance(image)
        self._cell_log_luminance = spawn_map.sample_image(log_luminance)
        ground_values = self._cell_log_luminance[spawn_map.visible_mask & (spawn_map.distances < MAX_GROUND_DISTANCE_M)]
        self._has_visible_ground = ground_values.size > 0
        self._median_log_luminance = float(np.median(ground_values)) if self._has_visible_ground else 0.0
        self.sun = (
            build_sun_from_angles(*sun_angles, ground_values) if sun_angles else estimate_sun(spawn_map, log_luminance)
        )

    def estimate_lighting(self, position: Array, rng: np.random.Generator) -> LocalLighting:
        """Estimate the lighting at the world `position`. In shade, `rng` sets the direction of the soft light."""
        log_luminance = self._estimate_ground_log_luminance(position)
        log_luminance_offset = np.clip(
            log_luminance - self._median_log_luminance, -_MAX_LOG_LUMINANCE_OFFSET, _MAX_LOG_LUMINANCE_OFFSET
        )
        gain = np.multiply(self._white_level, _OBJECT_GAIN * np.exp(_GROUND_LUMINANCE_EXPONENT * log_luminance_offset))

        if (sun := self.sun) and log_luminance >= (sun.shadow_log_luminance + sun.lit_log_luminance) / 2:
            direction = angles_to_direction(sun.azimuth, sun.elevation)
            direct_fraction = 1 - float(np.exp(sun.shadow_log_luminance - sun.lit_log_luminance))
            angular_diameter = _SUN_ANGULAR_DIAMETER_DEG
        else:
            direction = angles_to_direction(rng.uniform(0, 360), rng.uniform(*_OVERCAST_ELEVATION_RANGE_DEG))
            direct_fraction = _OVERCAST_DIRECT_FRACTION
            angular_diameter = _OVERCAST_ANGULAR_DIAMETER_DEG
        light_colour = to_vector(np.full(3, direct_fraction / direction[2]))
        light = Light(to_vector(SUN_DISTANCE_M * direction), light_colour, angular_diameter)
        sky_colour = to_vector(np.full(3, 1 - direct_fraction))
        return LocalLighting(Lighting(sky_colour, (light,), black_level=self._black_level), gain)

    def compute_sunlit_fraction(self, lighting: Lighting, image: RgbImage) -> Array:
        """Compute the (H, W) weight of an object's shadow, which is low where `image` is already in shadow."""
        if not self.sun or not has_direct_sunlight(lighting):
            return np.ones(image.shape[:2], np.float32)
        log_contrast = self.sun.lit_log_luminance - self.sun.shadow_log_luminance
        sunlit_fraction = (_compute_log_luminance(image) - self.sun.shadow_log_luminance) / log_contrast
        return np.clip(1.4 * sunlit_fraction, 0.2, 1).astype(np.float32)

    def _estimate_ground_log_luminance(self, position: Array) -> float:
        """Return the median over the visible cells around `position`, or over the frame if there are none."""
        radius = _NEIGHBOURHOOD_RADIUS_CELLS
        row, column = map(int, self._spawn_map.get_cell_indices(position[:2]))
        window = slice(max(row - radius, 0), row + radius + 1), slice(max(column - radius, 0), column + radius + 1)
        values = self._cell_log_luminance[window][self._spawn_map.visible_mask[window]]
        return float(np.median(values)) if len(values) and self._has_visible_ground else self._median_log_luminance


def has_direct_sunlight(lighting: Lighting) -> bool:
    """Return whether a result of `LightEstimator.estimate_lighting` is the sun, as opposed to shade or overcast."""
    return lighting.lights[0].angular_diameter == _SUN_ANGULAR_DIAMETER_DEG


def _compute_log_luminance(image: RgbImage) -> Array:
    """Compute the (H, W) natural logarithm of the linear luminance, after a median filter that removes noise."""
    return np.log(srgb_to_linear(cv2.medianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 3)) + 1e-3)


def _estimate_black_level(image: RgbImage) -> Vector:
    """Estimate the linear RGB of a black surface, as a fraction of the mean colour of the darkest pixels."""
    colours = srgb_to_linear(image).reshape(-1, 3)
    order = np.argsort(colours.sum(axis=1), kind="stable")
    darkest_colour = colours[order[len(order) // 200 : len(order) // 30]].mean(axis=0)
    return to_vector(darkest_colour * min(0.75, _MAX_BLACK_LEVEL / max(darkest_colour.mean(), 1e-6)))
