"""The reflections of the environment and of the sun in a clear coat."""

from dataclasses import replace

import numpy as np
import pytest
from support.rendering import OVERHEAD_CAMERA, build_sunny_hdri_image
from support.scenes import build_site, build_sphere_model, compute_centroid, render_once

from sitesynth.addon.core.config.schema import LightConfig
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.randomization.lighting import build_base_lighting
from sitesynth.addon.core.site.frame_spec import Instance, PostEffects
from sitesynth.addon.core.site.hdri import decompose_hdri
from sitesynth.assets import skies
from sitesynth.assets.colour import srgb_to_linear
from sitesynth.assets.model import Material

pytest.importorskip("bpy")
pytestmark = [pytest.mark.blender, pytest.mark.cycles]

BLACK_COAT = Material("gloss", (0, 0, 0), finish="coat")
CENTRAL_BALL = Instance(1, "ball", "car", (0, 0, 0))


def compute_centre_offset(mask):
    """Return the centroid's offset from the centre of the 400x300 image, as the complex number right + 1j * up."""
    x, y = compute_centroid(mask)
    return complex(x - 199.5, 149.5 - y)


def test_coat_reflects_hdri_in_direction_of_its_sun():
    hdri_image = build_sunny_hdri_image(0, 40)
    hdri_image[skies.PIXEL_DIRECTIONS[..., 0] > 0.7] *= (6, 1, 1)  # a red region around the sun
    models = {"ball": build_sphere_model(2, replace(BLACK_COAT, roughness=1))}
    site = build_site(OVERHEAD_CAMERA, models, randomize={"lights": {"hdri_share": 1}})
    site.hdris = [decompose_hdri(hdri_image)]
    for frame_index in range(3):
        spec = replace(sample_frame_spec(site, 0, frame_index), instances=(CENTRAL_BALL,), effects=PostEffects())
        frame, _ = render_once(site, (), spec=spec)
        image = srgb_to_linear(frame.image)
        reflection_direction = compute_centre_offset(image[..., 0] > 3 * image[..., 1] + 0.01)
        sun_direction = complex(*spec.lighting.lights[0].position[:2])
        assert abs(np.angle(reflection_direction / sun_direction, deg=True)) < 5


@pytest.mark.parametrize("azimuth", [30, 200])
def test_sun_highlight_is_at_half_vector(azimuth):
    site = build_site({"height": 200, "tilt": 90, "focal": 10_000}, {"ball": build_sphere_model(2, BLACK_COAT)})
    lighting = build_base_lighting(LightConfig(azimuth=azimuth, elevation=30, sun=1.5, sky=0))
    frame, _ = render_once(site, [CENTRAL_BALL], lighting)
    interior_mask = np.hypot(*np.ogrid[-150:150, -200:200]) < 80  # excludes the Fresnel reflection at the rim
    levels = frame.image[..., 0] * interior_mask
    expected_offset = 101 * np.sin(np.radians(30)) * np.exp(1j * np.radians(azimuth))
    assert levels.max() > 170
    assert abs(compute_centre_offset(levels >= 0.95 * levels.max()) - expected_offset) < 2


def test_sun_highlight_brightness_is_independent_of_image_position():
    site = build_site(OVERHEAD_CAMERA | {"focal": 300}, {"ball": build_sphere_model(2, BLACK_COAT)})
    lighting = build_base_lighting(LightConfig(elevation=90, sun=0.8, sky=0))
    frame, _ = render_once(site, [CENTRAL_BALL, Instance(2, "ball", "car", (9, 0, 0))], lighting)
    central_peak = int(frame.image[140:160, 190:210].max())
    peripheral_peak = int(frame.image[140:160, 335:360].max())
    assert peripheral_peak == pytest.approx(central_peak, abs=8)
