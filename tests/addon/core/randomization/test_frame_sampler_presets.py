"""The seeds, presets and switches of frame sampling."""

from dataclasses import replace

import numpy as np
import pytest
from support.placement import SQUARE_REGION, build_car_site, sample_instances

from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.site.site import Site
from sitesynth.assets.colour import linear_to_srgb

FULL_VARIATION = {
    "textures": True,
    "colours": 8,
    "lights": True,
    "exposure": True,
    "dimensions": True,
    "models": 5,
    "shapes": True,
    "people": True,
    "sensor": False,
}


def measure_variation(preset):
    """Return which properties vary over 12 frames of a built-in scene, with counts capped at `FULL_VARIATION`."""
    site = Site(read_scene_config("virat1", [{"randomize": {"preset": preset}}]))
    specs = [sample_frame_spec(site, 0, index) for index in range(12)]
    instances = [instance for spec in specs for instance in spec.instances]
    cars = [instance for instance in instances if instance.category == "car"]
    return {
        "textures": any(instance.material.texture for instance in instances),
        "colours": min(len({car.material.primary_colour for car in cars}), FULL_VARIATION["colours"]),
        "lights": len({spec.lighting for spec in specs}) > 1,
        "exposure": any((spec.effects.contrast, spec.effects.brightness) != (1, 1) for spec in specs),
        "dimensions": len({car.scale for car in cars}) > 1,
        "models": min(len({car.model for car in cars}), FULL_VARIATION["models"]),
        "shapes": any(instance.category is None for instance in instances),
        "people": any(instance.category == "person" for instance in instances),
        "sensor": any(spec.effects.jpeg_quality or spec.effects.blur or spec.effects.noise for spec in specs),
    }


def test_sample_frame_spec_depends_only_on_seed_and_index():
    site = build_car_site(SQUARE_REGION, [1, 4])
    specs = {(seed, index): sample_frame_spec(site, seed, index) for seed in (0, 1) for index in range(100)}
    arrangements = {tuple(instance.position for instance in spec.instances) for spec in specs.values()}
    isolated_spec = sample_frame_spec(build_car_site(SQUARE_REGION, [1, 4]), 0, 37)
    assert len(arrangements) == 200
    assert replace(isolated_spec, camera=site.camera) == specs[0, 37]


@pytest.mark.parametrize(
    ("preset", "differences"),
    [
        ("full", {}),
        ("default", {"sensor": True}),
        ("no-textures", {"textures": False, "colours": 7}),
        ("no-lights", {"lights": False, "exposure": False}),
        ("no-geometry", {"dimensions": False}),
        ("no-distractors", {"shapes": False, "people": False}),
        ("baseline", dict.fromkeys(FULL_VARIATION, False) | {"colours": 7, "models": 4, "people": True}),
    ],
)
def test_presets_match_ablations_of_paper(preset, differences):
    assert measure_variation(preset) == FULL_VARIATION | differences


def test_appearance_switches_do_not_change_placement():
    def sample_arrangement(**switches):
        instances = sample_instances(build_car_site(SQUARE_REGION, randomize=switches), 3)
        return [(instance.model, instance.position) for instance in instances]

    assert sample_arrangement() == sample_arrangement(textures=False, lights=False, sensor=False)


def test_epfl_scene_randomizes_camera_background_and_yaw():
    site = Site(read_scene_config("epfl"))
    specs = [sample_frame_spec(site, 0, index) for index in range(120)]
    assert np.ptp([spec.camera.position[2] for spec in specs]) > 0.8
    assert {spec.has_random_background for spec in specs} == {True, False}
    assert len({int(spec.instances[0].yaw // 45) for spec in specs}) == 8


def test_natural_preset_samples_mostly_achromatic_paint():
    """Paint manufacturers report that about 80% of cars are white, black or grey."""
    site = build_car_site(SQUARE_REGION, randomize={"preset": "natural", "distractors": False})
    materials = [instance.material for instance in sample_instances(site, 30)]
    chromas = [np.ptp(linear_to_srgb(np.array(material.primary_colour)).astype(int)) for material in materials]
    assert 0.68 < np.mean(np.less(chromas, 22)) < 0.86
    assert not any(material.texture for material in materials)
    assert any(material.metallic for material in materials)


def test_clutter_distractors_are_unscaled_and_unlabelled():
    site = build_car_site(SQUARE_REGION, 0, randomize={"distractors": {"count": 6, "size": 2, "clutter": 0.5}})
    properties = {
        (site.library.entries[instance.model].kind, round(instance.scale[0]), instance.category)
        for instance in sample_instances(site)
    }
    assert properties == {("shape", 2, None), ("clutter", 1, None)}
