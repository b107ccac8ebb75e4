"""Objects on the terrain, measured on the meshes that are rendered."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.clips import build_lane, build_population, simulate_clip
from support.rendering import build_sun
from support.scenes import render_once
from support.terrain import (
    RAMP,
    RAMP_GRADIENT,
    build_box_mesh,
    build_grid_mesh,
    build_terrain_site,
    compute_clearances,
    compute_contact_error,
    compute_ramp_heights,
)

from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.site.frame_spec import Instance, Lighting
from sitesynth.addon.core.site.grounding import ground_instance, is_supported
from sitesynth.common.datasets.kitti_labels import format_kitti_label

PAVEMENT = build_box_mesh((0, 5, 0), (10, 25, 0.15), walkable=True)
RAMP_NORMAL = np.append(-RAMP_GRADIENT, 1) * np.cos(np.radians(10))


def stand_model(site, model, x, y, yaw, scale=(1, 1, 1)):
    instance = Instance(1, model, site.library.entries[model].kind, (x, y, 0), yaw, scale)
    return ground_instance(instance, site.layout.terrain, site.library)


@pytest.mark.parametrize("model", ["sedan", "person-1"])
def test_feet_and_wheels_touch_the_ramp(model):
    site, rng = build_terrain_site(RAMP), np.random.default_rng(0)
    for x, y, yaw, *scale in rng.uniform((-3, 11, 0, 0.8, 0.8, 0.8), (3, 17, 360, 1.2, 1.2, 1.2), (12, 6)):
        instance = stand_model(site, model, x, y, yaw, tuple(scale))
        forward, _, up = (instance.matrix / scale).T
        assert compute_contact_error(site, instance) < 0.002
        assert up == pytest.approx(RAMP_NORMAL if model == "sedan" else (0, 0, 1), abs=1e-3)
        assert np.degrees(np.arctan2(forward[1], forward[0])) % 360 == pytest.approx(yaw)


def test_bicycle_pitches_but_does_not_roll():
    site = build_terrain_site(RAMP)
    instance = stand_model(site, site.library.list_names("bicycle")[0], 0, 14, 90)
    assert instance.contact.pitch == pytest.approx(np.degrees(np.arctan(RAMP_GRADIENT[1])), abs=0.05)
    assert instance.contact.roll == 0


def test_car_may_straddle_a_kerb_but_a_person_may_not():
    site = build_terrain_site(PAVEMENT)
    car = stand_model(site, "sedan", 0, 14, 90)
    assert car.contact.roll == pytest.approx(-5.5, abs=1)
    assert is_supported(car, site.layout.terrain, site.library)
    assert not is_supported(stand_model(site, "sedan", -1, 14, 45), site.layout.terrain, site.library)
    assert not is_supported(stand_model(site, "person-1", 0, 14, 0), site.layout.terrain, site.library)


def test_sampled_objects_avoid_the_steep_part_of_a_mesh():
    def compute_heights(points):
        return np.interp(points[..., 1], (8, 14, 17, 20), (0, 1, 4, 4))

    site = build_terrain_site(
        build_grid_mesh(compute_heights, cell_count=4),
        regions={"world": [[-5, 9], [5, 9], [5, 19], [-5, 19]], "categories": "person"},
        populations={"category": "person", "count": 30, "models": "person-1"},
        objects={"model": "person-1", "world": [0, 10], "base": 2},
        randomize={"distractors": False},
    )
    raised_person, *people = sample_frame_spec(site, 0, 0).instances
    rows = np.array([person.position[1] for person in people])
    assert compute_clearances(site, raised_person, compute_heights)[:, 2].min() == pytest.approx(2, abs=0.002)
    assert max(compute_contact_error(site, person, compute_heights) for person in people) < 0.002
    assert not ((rows > 14) & (rows < 17)).any()
    assert (rows > 17).any()


def test_clip_objects_follow_the_slope():
    slope = build_grid_mesh(compute_ramp_heights, (-60, -60), (60, 60))
    regions = [build_lane((-20, 0), (20, 0)), build_lane((0, 5), (0, 20), categories="person")]
    populations = [build_population("car", 2), build_population("person", 1, models="person-1", speed=5)]
    clip = simulate_clip(regions, populations, duration=2, fps=2, layout={"meshes": slope})
    site = build_terrain_site()
    instances = [instance for index in range(4) for instance in clip.build_frame_spec(index).instances]
    assert {instance.category for instance in instances} == {"car", "person"}
    for instance in instances:
        assert instance.position[2] == pytest.approx(compute_ramp_heights(np.array(instance.position[:2])), abs=0.002)
        assert instance.velocity @ RAMP_NORMAL == pytest.approx(0, abs=1e-4)
        if instance.category == "car":
            assert instance.matrix[:, 2] / instance.scale[2] == pytest.approx(RAMP_NORMAL, abs=1e-3)
        else:
            assert compute_clearances(site, instance)[:, 2].min() == pytest.approx(0, abs=0.006)


@pytest.mark.cycles
def test_labels_and_shadows_on_a_ramp():
    site = build_terrain_site(RAMP)
    car, person = stand_model(site, "sedan", 2, 16, 30), stand_model(site, "person-1", -3, 13, 50)
    sun_direction = np.array([0.7, 0.1, 0.7])
    lighting = Lighting((0.3, 0.3, 0.3), (build_sun(sun_direction),))
    frame, labels = render_once(site, [car, person], lighting, background=200)
    car_label, person_label = labels.annotations
    assert person.position[2] < -0.4
    assert [label["occlusion"] for label in labels.annotations] == pytest.approx([0, 0], abs=0.02)
    assert person_label["num_keypoints"] == 17

    box = car_label["box_3d"]
    rotation = Rotation.from_euler("ZYX", [car_label["yaw"], -box["pitch"], box["roll"]], degrees=True)
    y, x = np.nonzero(frame.instance_id_map == 1)
    points = site.camera.position + site.camera.compute_rays(np.column_stack([x, y])) * frame.depth[y, x, None]
    assert (abs(rotation.inv().apply(points - box["centre"])) < np.divide(box["size"], 2) + 0.005).all()
    kitti_fields = format_kitti_label("car", car_label, site.camera.size, site.camera.rotation, site.camera.position)
    assert list(map(float, kitti_fields.split()[11:14])) == pytest.approx(
        site.camera.world_to_camera(car.position), abs=0.01
    )

    roof = car.to_world(np.array([0, 0, 1.3]))
    shadow_point = roof - sun_direction * ((roof - car.position) @ RAMP_NORMAL) / (sun_direction @ RAMP_NORMAL)
    (shadow_x, shadow_y), (lit_x, lit_y) = site.camera.project_points([shadow_point, (-4, 19, 0.3)]).round().astype(int)
    assert frame.image[shadow_y, shadow_x, 1] < 130
    assert frame.image[lit_y, lit_x, 1] == 200
