import numpy as np
import pytest
from support.rendering import ASPHALT_LEVEL, ROAD_CAMERA, get_linear_pixel
from support.scenes import build_box_model, build_site, open_renderer, render_once

from sitesynth.addon.core.site.frame_spec import Instance, Weather
from sitesynth.assets.colour import srgb_to_linear
from sitesynth.assets.model import Material

pytest.importorskip("bpy")
pytestmark = [pytest.mark.blender, pytest.mark.cycles]


def test_wet_road_reflects_object_at_its_mirror_position():
    site = build_site(ROAD_CAMERA, {"post": build_box_model(0.6, 0.6, 3, Material("red", (0.9, 0, 0), roughness=1))})
    post = Instance(1, "post", "car", (1, 20, 0))
    with open_renderer(site, ASPHALT_LEVEL) as render:
        dry_frame, dry_labels = render([post], weather=Weather(wetness=0))
        wet_frame, wet_labels = render([post], weather=Weather(wetness=1))
    mirror_point = (1, 19.7, -2)
    assert get_linear_pixel(wet_frame, mirror_point)[0] > get_linear_pixel(dry_frame, mirror_point)[0] + 0.03
    for point in ((2, 19.7, -2), (1, 19.7, -4.2)):
        assert get_linear_pixel(wet_frame, point) == pytest.approx(get_linear_pixel(dry_frame, point), abs=0.002)
    assert dry_labels.annotations == wet_labels.annotations


def test_haze_is_fraction_of_contrast_lost_per_100_m():
    site = build_site(ROAD_CAMERA, {"block": build_box_model(4, 0.1, 4, Material("black", (0, 0, 0), roughness=1))})
    blocks = [Instance(1, "block", "car", (-5, 25, 0)), Instance(2, "block", "car", (10, 100, 0))]
    frame, _ = render_once(site, blocks, background=200, weather=Weather(haze=0.5))
    airlight = srgb_to_linear(np.array(200))
    assert get_linear_pixel(frame, (-5, 25, 2)).mean() / airlight == pytest.approx(1 - 0.5**0.25, abs=0.03)
    assert get_linear_pixel(frame, (10, 100, 2)).mean() / airlight == pytest.approx(0.5, abs=0.03)
