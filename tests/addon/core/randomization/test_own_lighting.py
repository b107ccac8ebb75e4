"""Validation, exposure matching and randomization of a scene's own suns, lamps and World."""

import numpy as np
import pytest
from support.rendering import build_sunny_hdri_image

from sitesynth.addon.core.config.light import encode_panorama
from sitesynth.addon.core.config.randomization import LightRandomization
from sitesynth.addon.core.config.schema import LightConfig
from sitesynth.addon.core.randomization.lighting import build_base_lighting, direction_to_angles, sample_lighting
from sitesynth.addon.core.site.backgrounds.illumination import Illumination
from sitesynth.common.errors import SitesynthError

SUN = {"azimuth": 100, "elevation": 30, "colour": [1, 0.5, 0.25]}
LAMP = {"position": [1, 2, 6], "power": 800}
PANORAMA = encode_panorama(build_sunny_hdri_image(130, 35))
DUSK = Illumination((0.3, 0.3, 0.3), (0, 0, 0))


def sample_lightings(**light_table):
    base_lighting = build_base_lighting(LightConfig.from_layers(light_table))
    rngs = map(np.random.default_rng, range(50))
    return [sample_lighting(base_lighting, LightRandomization(), np.zeros((1, 3)), (), rng) for rng in rngs]


@pytest.mark.parametrize("strength", [0.1, 1, 1000])
def test_matching_sets_the_exposure_and_keeps_the_colour_of_a_sun(strength):
    lighting = build_base_lighting(LightConfig(suns=SUN | {"strength": strength}, lamps=LAMP), DUSK)
    assert np.mean(lighting.white_level) == pytest.approx(0.3)
    assert np.divide(lighting.lights[0].colour, lighting.lights[0].colour[0]) == pytest.approx(SUN["colour"])
    assert lighting.lamps[0].power == LAMP["power"]


def test_lamps_are_added_to_the_builtin_sun_and_sky():
    assert build_base_lighting(LightConfig(lamps=LAMP)).white_level == build_base_lighting(LightConfig()).white_level


def test_randomization_keeps_a_sun_near_its_direction_and_a_lamp_in_place():
    lightings = sample_lightings(suns=SUN, lamps=LAMP)
    angles = np.array([direction_to_angles(light.position) for lighting in lightings for light in lighting.lights])
    assert angles.min(axis=0) == pytest.approx((90, 25), abs=1.5)
    assert angles.max(axis=0) == pytest.approx((110, 35), abs=1.5)
    assert {lighting.lamps[0].position for lighting in lightings} == {(1, 2, 6)}
    assert np.ptp([lighting.lamps[0].power for lighting in lightings]) > 600


def test_randomization_rotates_a_panorama_with_its_sun():
    for lighting in sample_lightings(world={"panorama": PANORAMA}):
        (sun,) = lighting.lights
        assert direction_to_angles(sun.position)[0] - lighting.environment_rotation == pytest.approx(130, abs=1)


def test_black_panorama_gives_no_light():
    panorama = encode_panorama(0 * build_sunny_hdri_image(0, 45))
    assert build_base_lighting(LightConfig(world={"panorama": panorama}), DUSK).white_level == (0, 0, 0)


@pytest.mark.parametrize(
    ("light_table", "expected_message"),
    [
        ({"world": {"panorama": "sky.hdr"}}, "world.panorama: must be a Radiance image of 256x128"),
        ({"world": {"panorama": ""}}, "world.panorama: must be a Radiance image"),
        ({"world": {"panorama": encode_panorama(np.ones((8, 16, 3)))}}, "world.panorama: must be a Radiance image"),
        ({"world": {}}, "exactly one of colour, panorama"),
        ({"lamps": [LAMP] * 101}, "at most 100 lamps, got 101"),
        ({"suns": SUN | {"elevation": -5}}, "suns.1.elevation"),
    ],
)
def test_invalid_lighting_is_rejected(light_table, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        LightConfig.from_layers(light_table)
