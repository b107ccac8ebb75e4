from dataclasses import replace

import numpy as np
import pytest
from support.rendering import ASPHALT_LEVEL, ROAD_CAMERA, get_linear_pixel
from support.scenes import build_site, open_renderer, render_once

from sitesynth.addon.core.site.frame_spec import Instance, Lighting, Weather
from sitesynth.assets.colour import srgb_to_linear

pytest.importorskip("bpy")
pytestmark = [pytest.mark.blender, pytest.mark.cycles]

NIGHT_LIGHTING = Lighting((0.1, 0.1, 0.1), night_factor=1)


def test_lamps_glow_bloom_and_light_road_without_changing_labels():
    site = build_site(ROAD_CAMERA)
    oncoming_car = Instance(1, "sedan", "car", (0, 22, 0), 270, lamp_intensities=(6, 2))
    receding_car = replace(oncoming_car, yaw=90)
    with open_renderer(site, ASPHALT_LEVEL) as render:
        unlit_frame, unlit_labels = render([replace(oncoming_car, lamp_intensities=(0, 0))], NIGHT_LIGHTING)
        lit_frame, lit_labels = render([oncoming_car], NIGHT_LIGHTING)
        no_bloom_frame, _ = render([oncoming_car], NIGHT_LIGHTING, weather=Weather(bloom=0))
        rear_frame, _ = render([receding_car], NIGHT_LIGHTING)

    lamp_positions = site.library["sedan"].lamp_positions
    headlamp = oncoming_car.to_world(lamp_positions["head"][0])
    assert get_linear_pixel(lit_frame, headlamp).min() > 0.9
    assert get_linear_pixel(unlit_frame, headlamp).max() < 0.2

    in_beam, beside_car, in_bloom = (0, 15, 0), (4, 22, 0), np.add(headlamp, (0.35, 0, 0))
    assert get_linear_pixel(lit_frame, in_beam).mean() > 3 * get_linear_pixel(unlit_frame, in_beam).mean()
    expected_colour = get_linear_pixel(unlit_frame, beside_car)
    assert get_linear_pixel(lit_frame, beside_car) == pytest.approx(expected_colour, abs=0.005)
    assert (get_linear_pixel(lit_frame, in_bloom) > get_linear_pixel(no_bloom_frame, in_bloom) + 0.02).all()

    red, green, _ = get_linear_pixel(rear_frame, receding_car.to_world(lamp_positions["tail"][0]))
    assert red > 0.9
    assert green < 0.3
    assert np.array_equal(unlit_labels.instance_mask, lit_labels.instance_mask)
    assert unlit_labels.annotations == lit_labels.annotations


def test_occluded_lamp_has_no_bloom():
    site = build_site(ROAD_CAMERA, layout={"walls": {"world": [[-4, 18], [4, 18]], "height": 3}})
    car = Instance(1, "sedan", "car", (0, 22, 0), 270, lamp_intensities=(10, 0))
    frame, _ = render_once(site, [car], NIGHT_LIGHTING, ASPHALT_LEVEL)
    expected_colour = srgb_to_linear(np.full(3, ASPHALT_LEVEL))
    assert get_linear_pixel(frame, (0.6, 18, 1.7)) == pytest.approx(expected_colour, abs=0.002)
