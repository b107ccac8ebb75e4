"""Lighting that is estimated from a background or from an HDRI."""

import numpy as np
import pytest
from support.files import get_real_data_path
from support.rendering import ROAD_CAMERA, build_sunny_hdri_image
from support.scenes import build_site

from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.site.backgrounds.illumination import estimate_illumination
from sitesynth.addon.core.site.backgrounds.loader import load_backgrounds
from sitesynth.addon.core.site.hdri import decompose_hdri
from sitesynth.assets import skies

pytestmark = pytest.mark.cycles  # the Blender application has its own version of numpy

TRAFFIC_SETTINGS = {
    "regions": {"world": [[-5, 12], [5, 12], [5, 40], [-5, 40]]},
    "populations": {"category": "car", "count": 4},
}
DAY_COLOUR = (118, 118, 118)
SODIUM_NIGHT_COLOUR = (70, 52, 34)


def sample_spec_for_background(site, background):
    return sample_frame_spec(site, 0, 0, 1, lambda _: estimate_illumination(background, site.gbuffer))


def sample_spec_for_colour(background_colour, **settings):
    site = build_site(ROAD_CAMERA, **TRAFFIC_SETTINGS, randomize={"lights": False}, **settings)
    return sample_spec_for_background(site, np.broadcast_to(np.array(background_colour, np.uint8), (240, 320, 3)))


def get_lamp_intensities(spec):
    return np.array([instance.lamp_intensities for instance in spec.instances])


def test_day_background_gives_neutral_lighting_without_lamps():
    spec = sample_spec_for_colour(DAY_COLOUR)
    assert spec.lighting.white_level == pytest.approx([1.05] * 3, abs=0.1)
    assert not get_lamp_intensities(spec).any()


def test_night_background_gives_dim_tinted_lighting_with_lamps():
    spec = sample_spec_for_colour(SODIUM_NIGHT_COLOUR)
    red, green, blue = spec.lighting.white_level
    assert red > 1.5 * green
    assert green > 1.5 * blue
    assert red < 0.3
    assert get_lamp_intensities(spec).all()


def test_explicit_sun_disables_background_matching():
    night_spec = sample_spec_for_colour(SODIUM_NIGHT_COLOUR, light={"sun": 0.9})
    bright_spec = sample_spec_for_colour((200, 200, 200), light={"sun": 0.9})
    assert night_spec.lighting == bright_spec.lighting


def test_explicit_lamp_probability_overrides_night_factor():
    assert not get_lamp_intensities(sample_spec_for_colour(SODIUM_NIGHT_COLOUR, weather={"lamps": 0})).any()


def test_estimate_illumination_is_not_tinted_by_grass():
    background = np.full((240, 320, 3), (60, 110, 35), np.uint8)
    background[:, :60] = 150
    white_level = estimate_illumination(background, build_site(ROAD_CAMERA).gbuffer).white_level
    assert max(white_level) < 1.25 * min(white_level)


@pytest.mark.parametrize(
    ("camera_name", "image_size", "expected_night_factor"),
    [
        ("overhead", [320, 240], 0),
        ("tollroad", [320, 240], 0),
        ("junction", [320, 180], 0),
        ("campus", [320, 240], 0),
        ("night", [320, 240], 1),
    ],
)
def test_night_factor_classifies_real_footage(camera_name, image_size, expected_night_factor):
    footage_path = get_real_data_path(f"cameras/{camera_name}/train")
    site = build_site(ROAD_CAMERA | {"size": image_size}, **TRAFFIC_SETTINGS, backgrounds={"path": footage_path})
    spec = sample_spec_for_background(site, next(load_backgrounds(site)))
    assert spec.lighting.night_factor == expected_night_factor


def test_decompose_hdri_separates_sun_from_sky():
    hdri = decompose_hdri(build_sunny_hdri_image(130, 35))
    assert (hdri.azimuth, hdri.elevation) == pytest.approx((130, 35), abs=1)
    assert hdri.sky == pytest.approx([0.25] * 3, abs=0.01)
    assert hdri.sun * np.sin(np.radians(35)) == pytest.approx([0.75] * 3, abs=0.02)


def test_decompose_hdri_finds_no_sun_in_uniform_sky():
    assert not decompose_hdri(np.ones((skies.SKY_HEIGHT_PX, skies.SKY_WIDTH_PX, 3))).sun.any()
