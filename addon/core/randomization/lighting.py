"""The lighting of a frame: the site's base lighting, a random variation of it, or a user's HDRI."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....assets import skies
from ....common.arrays import Array, Points3D, Vector
from ..config.light import LampConfig, SunConfig
from ..config.randomization import LightRandomization
from ..config.schema import LightConfig
from ..site.backgrounds.illumination import Illumination
from ..site.frame_spec import SUN_DISTANCE_M, Light, Lighting, to_vector
from ..site.hdri import Hdri
from ..site.world import decompose_world

_POINT_LIGHT_DISTANCE_RANGE_M = (20.0, 50.0)
_ANGULAR_DIAMETER_RANGE_DEG = (0.5, 8.0)
_DUSK_WHITE_LEVEL_RANGE = (0.45, 0.65)
"""The night factor falls from 1 to 0 over this range of the mean white level."""
_MIN_JITTERED_ELEVATION_DEG = 5.0
_ELEVATION_JITTER_FRACTION = 0.5
"""The elevation has half the range of the azimuth."""
_MAX_SUN_DIAMETER_DEG = 60.0
"""A larger sun is beyond the range of the shadow maps' penumbra."""
_MAX_MATCHED_SUN_LEVEL = 4.0
"""Limits the exposure under a low sun and a dark sky, where the ground receives almost no light."""


def build_base_lighting(config: LightConfig, illumination: Illumination | None = None) -> Lighting:
    """Build the lighting of `config`, without randomization.

    If `illumination` is set, the suns and the sky are scaled so that together they produce its white level. The
    built-in ones are scaled per channel, and the scene's own keep their colours. Lamps keep their power.
    """
    if config.suns or config.world:
        lighting = _build_own_lighting(config)
        if illumination:
            lighting = _match_exposure(lighting, illumination)
    else:
        lighting = _build_builtin_lighting(config, illumination)
    return replace(
        lighting,
        lamps=config.lamps,
        black_level=illumination.black_level if illumination else (0, 0, 0),
        night_factor=float(np.interp(np.mean(lighting.white_level), _DUSK_WHITE_LEVEL_RANGE, (1, 0))),
    )


def sample_lighting(
    base_lighting: Lighting,
    config: LightRandomization,
    target_positions: Points3D,
    hdris: Sequence[Hdri],
    rng: np.random.Generator,
) -> Lighting:
    """Sample a variation of `base_lighting`. Each point light is aimed at one of the (N, 3) `target_positions`."""
    if not config.enabled:
        return base_lighting
    lighting = replace(
        base_lighting,
        skyline_index=int(rng.integers(skies.SKY_COUNT)),
        environment_rotation=rng.uniform(0, 360),
        lamps=tuple(_jitter_lamp(lamp, config, rng) for lamp in base_lighting.lamps),
    )
    if hdris and rng.random() < config.hdri_probability:
        return _build_hdri_lighting(lighting, hdris, int(rng.integers(len(hdris))), rng.uniform(*config.strength))
    if lighting.has_own_suns:
        return _jitter_own_lighting(lighting, config, rng)

    sun_colour = np.array(lighting.lights[0].colour if lighting.lights else (0, 0, 0))
    sky_colour = _jitter_colour(np.multiply(lighting.sky, rng.uniform(*config.sky)), config.tint, rng)
    light_count = rng.integers(*config.count, endpoint=True)
    weights = rng.uniform(0.1, 1, light_count) ** 2
    strengths = rng.uniform(*config.strength) * weights / weights.sum()
    lights = [_sample_light(sun_colour * strength, config, target_positions, rng) for strength in strengths]
    return replace(lighting, sky=sky_colour, lights=tuple(light for light in lights if any(light.colour)))


def _build_builtin_lighting(config: LightConfig, illumination: Illumination | None = None) -> Lighting:
    sun_colour = config.sun * np.array(config.sun_colour)
    sky_colour = config.sky * np.array(config.sky_colour)
    sun_direction = angles_to_direction(config.azimuth, config.elevation)
    ground_irradiance = np.maximum(sun_colour * sun_direction[2] + sky_colour, 1e-6)
    gain = np.divide(illumination.white_level, ground_irradiance) if illumination else 1
    sun = Light(to_vector(SUN_DISTANCE_M * sun_direction), to_vector(sun_colour * gain), config.sun_angle)
    return Lighting(to_vector(sky_colour * gain), (sun,) if config.sun > 0 else ())


def _build_own_lighting(config: LightConfig) -> Lighting:
    """Build the scene's own suns and World, with the built-in sun or sky for the one that it lacks."""
    lighting, suns = _build_builtin_lighting(config), config.suns
    if config.panorama:
        panorama = decompose_world(config.panorama)
        lighting = replace(lighting, sky=to_vector(panorama.sky), panorama_gain=(1.0, 1.0, 1.0))
        suns += panorama.suns
    elif config.world and config.world.colour:
        lighting = replace(lighting, sky=config.world.colour)
    if not (suns or config.panorama):
        return lighting
    return replace(lighting, lights=tuple(_convert_sun(sun) for sun in suns if sun.strength), has_own_suns=True)


def _convert_sun(sun: SunConfig) -> Light:
    return Light(
        to_vector(SUN_DISTANCE_M * angles_to_direction(sun.azimuth, sun.elevation)),
        to_vector(np.multiply(sun.colour, sun.strength / np.pi)),
        min(sun.angular_diameter, _MAX_SUN_DIAMETER_DEG),
        casts_shadow=sun.casts_shadow,
    )


def _match_exposure(lighting: Lighting, illumination: Illumination) -> Lighting:
    sun_levels = [float(np.mean(light.colour)) / _MAX_MATCHED_SUN_LEVEL for light in lighting.lights]
    level = max(float(np.mean(lighting.white_level)), *sun_levels, 1e-6)
    gain = np.full(3, np.mean(illumination.white_level) / level)
    lights = tuple(replace(light, colour=to_vector(gain * light.colour)) for light in lighting.lights)
    return replace(_scale_sky(lighting, gain), lights=lights)


def _scale_sky(lighting: Lighting, gain: Array) -> Lighting:
    panorama_gain = lighting.panorama_gain and to_vector(gain * lighting.panorama_gain)
    return replace(lighting, sky=to_vector(gain * lighting.sky), panorama_gain=panorama_gain)


def _jitter_own_lighting(lighting: Lighting, config: LightRandomization, rng: np.random.Generator) -> Lighting:
    """Vary the strengths and colours, and rotate the suns and the panorama together."""
    azimuth_offset, elevation_offset = config.direction_jitter * rng.uniform(-1, 1, 2) * (1, _ELEVATION_JITTER_FRACTION)
    lighting = _scale_sky(lighting, np.array(_jitter_colour(np.full(3, rng.uniform(*config.sky)), config.tint, rng)))
    strength = rng.uniform(*config.strength)
    lights = []
    for light in lighting.lights:
        azimuth, elevation = direction_to_angles(np.array(light.position))
        elevation = np.clip(elevation + elevation_offset, min(elevation, _MIN_JITTERED_ELEVATION_DEG), 90)
        position = to_vector(SUN_DISTANCE_M * angles_to_direction(azimuth + azimuth_offset, elevation))
        colour = _jitter_colour(np.multiply(light.colour, strength), config.tint, rng)
        lights.append(replace(light, position=position, colour=colour))
    rotation = azimuth_offset if lighting.panorama_gain else lighting.environment_rotation
    return replace(lighting, lights=tuple(lights), environment_rotation=rotation)


def _jitter_lamp(lamp: LampConfig, config: LightRandomization, rng: np.random.Generator) -> LampConfig:
    colour = _jitter_colour(np.array(lamp.colour), config.tint, rng)
    return lamp.model_copy(update={"colour": colour, "power": lamp.power * rng.uniform(*config.strength)})


def _sample_light(
    colour: Array, config: LightRandomization, target_positions: Points3D, rng: np.random.Generator
) -> Light:
    direction = angles_to_direction(rng.uniform(*config.azimuth), rng.uniform(*config.elevation))
    angular_diameter = float(np.exp(rng.uniform(*np.log(_ANGULAR_DIAMETER_RANGE_DEG))))
    if rng.random() < config.point_light_probability and len(target_positions):
        target = target_positions[rng.integers(len(target_positions))]
        offset = direction * rng.uniform(*_POINT_LIGHT_DISTANCE_RANGE_M)
        position = target + offset
        position[2] = max(position[2], offset[2] / 2)
        # The colour and the size of a point light are defined beneath it at z = 0, so convert them from the target.
        height_ratio = float(offset[2] / position[2])
        light_colour = _jitter_colour(colour / direction[2] ** 2 * height_ratio**2, config.tint, rng)
        return Light(to_vector(position), light_colour, angular_diameter * height_ratio, is_sun=False)
    return Light(to_vector(SUN_DISTANCE_M * direction), _jitter_colour(colour, config.tint, rng), angular_diameter)


def _jitter_colour(colour: Array, max_tint: float, rng: np.random.Generator) -> Vector:
    return to_vector(colour * (1 + max_tint * rng.uniform(-1, 1, 3)))


def _build_hdri_lighting(base_lighting: Lighting, hdris: Sequence[Hdri], hdri_index: int, strength: float) -> Lighting:
    hdri = hdris[hdri_index]
    gain = float(np.mean(base_lighting.white_level)) * strength**0.5
    sun_direction = angles_to_direction(hdri.azimuth + base_lighting.environment_rotation, hdri.elevation)
    sun = Light(to_vector(SUN_DISTANCE_M * sun_direction), to_vector(hdri.sun * gain), hdri.angular_diameter)
    lights = (sun,) if any(sun.colour) else ()
    sky = to_vector(hdri.sky * gain)
    return replace(base_lighting, sky=sky, lights=lights, hdri_index=hdri_index, panorama_gain=None)


def angles_to_direction(azimuth: float, elevation: float) -> Array:
    """Convert angles in degrees to a (3,) unit vector. The azimuth is anticlockwise from +X."""
    azimuth, elevation = np.radians([azimuth, elevation])
    return np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])


def direction_to_angles(direction: Array) -> tuple[float, float]:
    """Convert a (3,) vector to an azimuth in [0, 360) and an elevation, in degrees."""
    x, y, z = direction
    return float(np.degrees(np.arctan2(y, x)) % 360), float(np.degrees(np.arctan2(z, np.hypot(x, y))))
