import numpy as np
import pytest

from sitesynth.addon.core.rendering.post_effects import apply_post_effects, apply_thermal_emission
from sitesynth.addon.core.site.frame_spec import PostEffects

pytestmark = pytest.mark.cycles  # the Blender application has its own version of numpy


@pytest.fixture
def step_image():
    image = np.full((200, 200, 3), 120, np.uint8)
    image[:, 104:] = 140
    return image


def test_apply_post_effects_adds_independent_noise_of_requested_sigma():
    image = np.full((200, 200, 3), 120, np.uint8)
    first_image, second_image = (apply_post_effects(image, PostEffects(noise=4), seed).astype(float) for seed in (1, 2))
    assert first_image.mean() == pytest.approx(120, abs=0.1)
    assert first_image.std() == pytest.approx(4, abs=0.1)
    assert abs(np.corrcoef(first_image.ravel(), second_image.ravel())[0, 1]) < 0.02


def test_apply_post_effects_scales_range_by_contrast_and_brightness(step_image):
    assert np.ptp(apply_post_effects(step_image, PostEffects(contrast=1.5, brightness=0.8), 0)) == 24


def test_apply_post_effects_blurs_edges(step_image):
    blurred_row = apply_post_effects(step_image, PostEffects(blur=1.5), 0)[0, :, 0]
    assert np.count_nonzero(np.diff(blurred_row)) > 3


def test_apply_post_effects_leaves_no_colour_noise_in_a_monochrome_image(step_image):
    image = apply_post_effects(step_image, PostEffects(noise=5, is_monochrome=True), 0)
    assert not np.ptp(image, axis=2).any()
    assert image[:, :50].std() > 1


def test_apply_thermal_emission_draws_dark_and_light_objects_alike_and_drops_their_shadows():
    background = np.full((20, 30, 3), 40, np.uint8)
    instance_id_map = np.zeros((20, 30), np.uint16)
    instance_id_map[:10, :10], instance_id_map[:10, 10:20] = 1, 2
    image = np.choose(instance_id_map[..., None], [background // 2, (10, 10, 60), (250, 240, 240)]).astype(np.uint8)
    result = apply_thermal_emission(image, background, instance_id_map, (150, 170), seed=0)
    assert (result[instance_id_map == 0] == 40).all()
    assert result[instance_id_map > 0] == pytest.approx(160, abs=11)
