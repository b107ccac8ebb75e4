import numpy as np
import pytest
import shapely
from support.driving_frames import (
    BOXES,
    CAMERA_POSITION,
    CAR,
    KERB_Y,
    STREET,
    make_cityscapes_path,
    project_point,
    write_cityscapes,
    write_kitti,
)
from support.files import save_image
from support.insertion import (
    MILLIMETRE_DEPTH_SCALE,
    build_model_pool,
    build_stereo_spawn_map,
    read_first_frame,
    sample_instances,
)

from sitesynth.addon.core.insertion.spawn_map import build_spawn_map
from sitesynth.common.categories import CITYSCAPES_CLASS_IDS


@pytest.fixture(scope="module")
def stereo_spawn_map(tmp_path_factory):
    return build_stereo_spawn_map(tmp_path_factory.mktemp("stereo"), noisy_disparity=True)


def build_footprint(instance, library):
    return shapely.MultiPoint(instance.get_box_corners(library[instance.model])[:, :2]).convex_hull


def check_people_on_free_ground(frame, obstacles, max_tilt_error_deg=0):
    """Assert that people stand on the true ground, and overlap neither `obstacles` nor each other."""
    spawn_map, model_pool = build_spawn_map(frame), build_model_pool()
    obstacle_footprint = shapely.union_all([shapely.box(*box.min_corner[:2], *box.max_corner[:2]) for box in obstacles])
    specs = [model_pool.sample_frame_spec(spawn_map, seed) for seed in range(12)]
    assert sum(len(spec.instances) for spec in specs) >= 30
    for spec in specs:
        footprints = [obstacle_footprint, *(build_footprint(person, model_pool.library) for person in spec.instances)]
        assert shapely.union_all(footprints).area == pytest.approx(sum(footprint.area for footprint in footprints))
        for person in spec.instances:
            x, y, z = person.position
            tolerance = 0.15 + np.tan(np.radians(max_tilt_error_deg)) * x
            assert z == pytest.approx(STREET.compute_ground_height(x, y), abs=tolerance)


@pytest.mark.parametrize(
    ("modalities", "max_tilt_error_deg"),
    [
        pytest.param(["disparity"], 0, id="disparity"),
        pytest.param(["disparity", "gtFine"], 0, id="disparity-and-labels"),
        pytest.param(["depth"], 0, id="depth"),
        pytest.param(["gtFine"], 0.5, id="labels"),  # the ground is a plane whose tilt comes from people's heights
    ],
)
def test_people_stand_on_free_ground_in_cityscapes(modalities, max_tilt_error_deg, tmp_path):
    write_cityscapes(tmp_path, modalities=modalities, noisy_disparity=True)
    check_people_on_free_ground(read_first_frame(tmp_path, MILLIMETRE_DEPTH_SCALE), BOXES, max_tilt_error_deg)


@pytest.mark.parametrize(
    ("modalities", "obstacles"),
    [pytest.param(["label_2", "velodyne"], BOXES, id="lidar"), pytest.param(["label_2"], [CAR], id="boxes")],
)
def test_people_stand_on_free_ground_in_kitti(modalities, obstacles, tmp_path):
    check_people_on_free_ground(read_first_frame(write_kitti(tmp_path, modalities=modalities)), obstacles)


@pytest.mark.parametrize("surface", ["road", "pavement"])
def test_surface_is_identified_by_kerb_without_labels(stereo_spawn_map, surface):
    people = sample_instances(build_model_pool(on=surface), stereo_spawn_map, seed_count=6)
    assert len(people) > 10
    assert {"pavement" if person.position[1] > KERB_Y else "road" for person in people} == {surface}


def test_people_match_distance_heading_pose_and_age_settings(stereo_spawn_map):
    model_pool = build_model_pool(distance=(15, 20), heading=90, poses=["walking"], children=1)
    people = sample_instances(model_pool, stereo_spawn_map, seed_count=4)
    assert len(people) > 8
    for person in people:
        assert 15 <= np.hypot(*(person.position - CAMERA_POSITION)[:2]) <= 20
        assert person.yaw == pytest.approx(90, abs=2)
        assert model_pool.library[person.model].size[2] < 1.55
        assert "walking" in model_pool.library.entries[person.model].groups


def test_crossing_people_are_close_ahead_and_side_on(stereo_spawn_map):
    people = sample_instances(build_model_pool(case="crossing", people=2), stereo_spawn_map, seed_count=4)
    assert len(people) == 8
    for person in people:
        x, y, _ = person.position
        assert x < 17
        assert abs(y) < 2.3
        assert abs(np.cos(np.radians(person.yaw))) < 0.3


def test_emerging_people_are_behind_car_and_face_ego_path(tmp_path):
    spawn_map = build_spawn_map(read_first_frame(write_cityscapes(tmp_path, noisy_disparity=True)))
    people = sample_instances(build_model_pool(case="emerging", people=1), spawn_map, seed_count=6)
    assert len(people) == 6
    for person in people:
        x, y, _ = person.position
        assert x > CAR.max_corner[0]
        assert CAR.min_corner[1] < y < CAR.max_corner[1]
        assert 70 < person.yaw < 110


def test_cars_are_on_road_and_aligned_with_it(stereo_spawn_map):
    model_pool = build_model_pool(cars=1, people=0)
    cars = sample_instances(model_pool, stereo_spawn_map, seed_count=3)
    assert len(cars) == 3
    for car in cars:
        *_, max_y = build_footprint(car, model_pool.library).bounds
        assert max_y < 3.9
        assert abs(np.sin(np.radians(car.yaw))) < 0.35


def test_people_do_not_overlap_ego_vehicle(tmp_path):
    ego_vehicle_id = CITYSCAPES_CLASS_IDS["ego vehicle"]
    instance_ids = STREET.camera_view.instance_ids.copy()
    instance_ids[175:, 150:400] = ego_vehicle_id
    save_image(make_cityscapes_path(write_cityscapes(tmp_path), "gtFine", "0", "_instanceIds.png"), instance_ids)
    spawn_map = build_spawn_map(read_first_frame(tmp_path))
    people = sample_instances(build_model_pool(distance=(2, 11)), spawn_map, seed_count=12)
    assert people
    for person in people:
        x, y = project_point(person.position)
        assert instance_ids[round(y), round(x)] != ego_vehicle_id
