"""Randomization of materials, vehicle lamps, weather and sensor effects: the paper's style variation, except lights."""

from dataclasses import replace

import numpy as np

from ....assets import palettes, textures
from ....assets.colour import sample_random_colour
from ....assets.library import is_custom_category
from ..config.randomization import RandomizationConfig, TextureRandomization
from ..config.schema import WeatherConfig
from ..site.frame_spec import MaterialSpec, PostEffects, TextureSpec, Weather

_COMMERCIAL_VEHICLE_PALETTES = (palettes.COMMERCIAL_VEHICLE_PALETTE, palettes.COMMERCIAL_VEHICLE_PALETTE)
_CLOTHING_PALETTES = (palettes.TOP_PALETTE, palettes.TROUSER_PALETTE)
_VEHICLE_PALETTES = {
    "car": (palettes.CAR_PALETTE, palettes.CAR_PALETTE),
    "van": _COMMERCIAL_VEHICLE_PALETTES,
    "lorry": _COMMERCIAL_VEHICLE_PALETTES,
    "bus": _COMMERCIAL_VEHICLE_PALETTES,
}
"""The (primary, secondary) palettes of each kind."""
_PALETTE_JITTER = 0.1
_METALLIC_RANGE = (0.25, 0.6)
_METALLIC_PROBABILITY = 0.7
_MAX_METALLIC_WHITENESS = 0.55
"""Paint is never metallic if all its channels reach this value."""
_NEUTRAL_HUE = 0.5
_HEADLAMP_INTENSITY_RANGE = (4.0, 10.0)
_TAIL_LAMP_INTENSITY_RANGE = (0.8, 2.0)
_BRAKING_PROBABILITY = 0.25
_BRAKE_LAMP_GAIN = 3


def sample_material(
    config: TextureRandomization, kind: str, texture_count: int, rng: np.random.Generator
) -> MaterialSpec:
    """Sample the colours, and optionally a texture, of one instance.

    Args:
        config: The probabilities and ranges.
        kind: The kind of the model, which selects the palettes of natural colours.
        texture_count: The size of the texture bank, in which custom textures follow the built-in ones.
        rng: The random number generator.
    """
    if not config.enabled:
        return MaterialSpec(
            palettes.sample_palette_colour(palettes.BASELINE_PALETTE, rng),
            palettes.sample_palette_colour(palettes.BASELINE_PALETTE, rng),
        )
    if rng.random() < config.probability:
        texture = _sample_texture(config, texture_count, rng)
        return MaterialSpec(sample_random_colour(rng), sample_random_colour(rng), texture)

    if rng.random() < config.natural_colour_probability:
        primary_palette, secondary_palette = _get_palettes(kind)
        primary_colour = palettes.sample_palette_colour(primary_palette, rng, _PALETTE_JITTER)
        secondary_colour = palettes.sample_palette_colour(secondary_palette, rng, _PALETTE_JITTER)
    else:
        primary_colour, secondary_colour = sample_random_colour(rng), sample_random_colour(rng)
    material = MaterialSpec(primary_colour, secondary_colour)
    if min(primary_colour) < _MAX_METALLIC_WHITENESS and rng.random() < _METALLIC_PROBABILITY:
        return replace(material, metallic=rng.uniform(*_METALLIC_RANGE))
    return material


def _get_palettes(kind: str) -> tuple[palettes.Palette, palettes.Palette]:
    """Return the (primary, secondary) palettes. Two-wheelers have those of clothes, since they are mostly a rider."""
    return _VEHICLE_PALETTES.get("car" if is_custom_category(kind) else kind, _CLOTHING_PALETTES)


def _sample_texture(config: TextureRandomization, texture_count: int, rng: np.random.Generator) -> TextureSpec:
    if texture_count > textures.TEXTURE_COUNT and rng.random() < config.custom_texture_probability:
        index, hue = rng.integers(textures.TEXTURE_COUNT, texture_count), _NEUTRAL_HUE
    else:
        index, hue = rng.integers(textures.TEXTURE_COUNT), rng.random()
    return TextureSpec(int(index), rng.uniform(*config.size), rng.uniform(0, 360), hue)


def sample_lamp_intensities(
    config: WeatherConfig, night_factor: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Sample the (headlamp, tail lamp) intensities of one vehicle.

    Unless `config` sets the probability that the lamps are on, it is `night_factor`.
    """
    probability = night_factor if config.vehicle_lights_probability is None else config.vehicle_lights_probability
    if rng.random() >= probability:
        return 0.0, 0.0
    headlamp_intensity = rng.uniform(*_HEADLAMP_INTENSITY_RANGE)
    tail_lamp_intensity = rng.uniform(*_TAIL_LAMP_INTENSITY_RANGE)
    if rng.random() < _BRAKING_PROBABILITY:
        tail_lamp_intensity *= _BRAKE_LAMP_GAIN
    return headlamp_intensity, tail_lamp_intensity


def sample_weather(config: WeatherConfig, rng: np.random.Generator) -> Weather:
    return Weather(rng.uniform(*config.bloom), rng.uniform(*config.wetness), rng.uniform(*config.haze))


def sample_post_effects(config: RandomizationConfig, rng: np.random.Generator) -> PostEffects:
    lights, sensor = config.lights, config.sensor
    # These are sampled even if disabled, so that the sensor's values do not depend on `lights.enabled`.
    contrast, brightness = rng.uniform(*lights.contrast), rng.uniform(*lights.brightness)
    if not lights.enabled:
        contrast = brightness = 1.0
    if not sensor.enabled:
        return PostEffects(contrast, brightness)
    jpeg_quality = int(rng.integers(*sensor.jpeg, endpoint=True))
    blur, noise, sharpen = (rng.uniform(*bounds) for bounds in (sensor.blur, sensor.noise, sensor.sharpen))
    return PostEffects(
        contrast,
        brightness,
        blur,
        noise,
        jpeg_quality,
        sharpen,
        highlight_rolloff=True,
        is_monochrome=sensor.monochrome or sensor.thermal_levels is not None,
        thermal_levels=sensor.thermal_levels,
    )
