"""The environment maps that clear coats and windows reflect, and the selection of one for a frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....assets import skies
from ....assets.colour import srgb_to_linear
from ....common.arrays import Array, RgbImage, Vector
from ..site.frame_spec import SUN_DISTANCE_M, Light, Lighting, to_vector
from ..site.hdri import Hdri
from ..site.world import IS_ABOVE_HORIZON, decompose_world

PANORAMA_MAP_INDEX = 0
"""A scene with its own panorama uses no procedural sky, so the panorama replaces the first."""
_SKY_GAIN = 1.7
"""A camera exposes for the ground, so the sky appears brighter than the ambient light on the objects."""
_GROUND_GAIN = 0.55
"""The sides of a vehicle reflect mostly shaded surfaces: walls, trees and the adjacent road."""
_NIGHT_SKY_GAIN = 0.25
_BACKGROUND_STRIDE_PX = 16
_NO_SUN = Light((0, 0, SUN_DISTANCE_M), (0, 0, 0))


@dataclass(frozen=True)
class EnvironmentMap:
    """An environment image, and its parameters for one frame.

    Attributes:
        map_index: An index into the result of `build_environment_images`.
        rotation: Degrees about the z axis.
        gain: A factor on the image's RGB.
        ground_colour: The linear RGB of the parts that the image's alpha channel marks as ground.
        sun_direction: A unit vector towards the brightest sun, which produces the specular highlight.
        sun_colour: The linear RGB of that sun.
    """

    map_index: int
    rotation: float
    gain: Vector
    ground_colour: Vector
    sun_direction: Vector
    sun_colour: Vector


def build_environment_images(hdris: Sequence[Hdri], panorama: str | None = None) -> list[Array]:
    """Build the (H, W, 4) images of the procedural day skies, the night skies and `hdris`, in that order.

    The alpha channel is the coverage of the ground. `panorama` is that of `[light.world]`, if any.
    """
    day_images, night_images = [], []
    for sky_index in range(skies.SKY_COUNT):
        sky_colour, ground_alpha = skies.build_sky(sky_index)
        day_image = np.dstack([sky_colour * (1 - ground_alpha), ground_alpha])
        night_colour = _NIGHT_SKY_GAIN * day_image[..., :3] + skies.build_street_lamp_map(sky_index)
        day_images.append(day_image)
        night_images.append(np.dstack([night_colour, day_image[..., 3]]))
    if panorama:
        world_image = np.dstack([decompose_world(panorama).image, ~IS_ABOVE_HORIZON])
        day_images[PANORAMA_MAP_INDEX] = world_image.astype(np.float32)
    hdri_images = [np.pad(hdri.image, ((0, 0), (0, 0), (0, 1))) for hdri in hdris]
    return [*day_images, *night_images, *hdri_images]


def select_environment_map(lighting: Lighting, background: RgbImage) -> EnvironmentMap:
    """Select the environment map of `lighting`, with the ground colour taken from `background`."""
    if lighting.panorama_gain:
        map_index, gain = PANORAMA_MAP_INDEX, np.array(lighting.panorama_gain)
    elif lighting.hdri_index is None:
        map_index = lighting.skyline_index + skies.SKY_COUNT * round(lighting.night_factor)
        gain = _SKY_GAIN * np.add(lighting.sky, lighting.white_level) / 2
    else:
        map_index = 2 * skies.SKY_COUNT + lighting.hdri_index
        gain = np.full(3, np.mean(lighting.white_level))
    background_samples = background[::_BACKGROUND_STRIDE_PX, ::_BACKGROUND_STRIDE_PX]
    ground_colour = _GROUND_GAIN * srgb_to_linear(background_samples).mean(axis=(0, 1))
    suns = [light for light in lighting.lights if light.is_sun]
    brightest_sun = max(suns, key=lambda sun: sum(sun.colour), default=_NO_SUN)
    sun_direction = np.divide(brightest_sun.position, np.linalg.norm(brightest_sun.position))
    return EnvironmentMap(
        map_index,
        lighting.environment_rotation,
        to_vector(gain),
        to_vector(ground_colour),
        to_vector(sun_direction),
        brightest_sun.colour,
    )
