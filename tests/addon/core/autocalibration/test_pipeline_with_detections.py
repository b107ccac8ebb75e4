"""Scene estimation from detections, compared with the camera and the objects from which the footage was drawn."""

import cv2
import numpy as np
import pytest
from support.footage import (
    CAR_MODELS,
    FRAME_SIZE,
    SyntheticCamera,
    SyntheticObject,
    build_oracle_detections,
    generate_crowd,
    generate_traffic,
    write_frame_directory,
)

from sitesynth.addon.core.autocalibration.detections import FootageDetections
from sitesynth.addon.core.autocalibration.pipeline import estimate_scene
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.geometry.camera import rotation_to_angles
from sitesynth.addon.core.model_import.source import ModelSource
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.site.backgrounds.loader import load_backgrounds
from sitesynth.addon.core.site.site import Site
from sitesynth.common.datasets.records import Detection
from sitesynth.common.errors import SitesynthError

CAMERA = SyntheticCamera(focal=480, height=10, tilt=22)
PARKED_CAR = SyntheticObject("suv", 8.5, 30, 60, 0)
FRAME_COUNT = 24
BAR_WIDTH_PX = 20


def estimate_from_objects(directory, objects_by_frame, transform_frame=lambda frame, index: frame, **options):
    """Draw the objects, and estimate the scene with their true boxes in every second frame as the detections."""
    rng = np.random.default_rng(0)
    frames = [
        transform_frame(CAMERA.render_frame(objects, rng), index) for index, objects in enumerate(objects_by_frame)
    ]
    detections = {
        index: build_oracle_detections(CAMERA, objects, rng) for index, objects in enumerate(objects_by_frame)
    }
    detections = FootageDetections(FRAME_SIZE, dict(list(detections.items())[::2]))
    footage_path = write_frame_directory(directory / "frames", frames)
    estimate = estimate_scene(footage_path, None, directory / "scene.toml", detections, **options)
    return estimate, Site(read_scene_config(estimate.scene_path))


def assert_camera_recovered(camera):
    _, tilt, roll = rotation_to_angles(camera.rotation)
    assert camera.position[2] == pytest.approx(CAMERA.height, rel=0.1)
    assert tilt == pytest.approx(CAMERA.tilt, abs=4)
    assert roll == pytest.approx(0, abs=2)


@pytest.fixture(scope="module")
def road(tmp_path_factory):
    """Traffic and a parked car, with black side bars. The last third is at night."""

    def transform_frame(frame, index):
        frame = frame // 4 if index >= 16 else frame
        frame[:, :BAR_WIDTH_PX] = frame[:, -BAR_WIDTH_PX:] = 0
        return frame

    objects_by_frame = [[*generate_traffic(index), PARKED_CAR] for index in range(FRAME_COUNT)]
    return estimate_from_objects(tmp_path_factory.mktemp("road"), objects_by_frame, transform_frame)


def test_estimate_scene_recovers_camera_and_category(road):
    estimate, site = road
    assert_camera_recovered(site.camera)
    assert site.categories == ["car"]
    assert "held-out detections match" in estimate.notes[1]


def test_estimate_scene_builds_a_background_without_the_parked_car_for_each_lighting(road):
    _, site = road
    backgrounds = sorted(load_backgrounds(site), key=np.mean)
    car_mask = cv2.fillConvexPoly(
        np.zeros(FRAME_SIZE[::-1], np.uint8), CAMERA.project_outline(PARKED_CAR).astype(int), 1
    )
    for background, expected in zip(backgrounds, (CAMERA.background // 4, CAMERA.background), strict=True):
        errors = abs(background.astype(int) - expected).max(axis=2)
        assert errors[:, 2 * BAR_WIDTH_PX : -2 * BAR_WIDTH_PX].mean() < 3
        assert errors[car_mask > 0].mean() < 8
    assert not site.ignore_mask[car_mask > 0].any()


def test_estimate_scene_makes_black_bars_occlude(road):
    _, site = road
    is_occluder = site.gbuffer.face_index > 0
    assert is_occluder[2:-2, 2 : BAR_WIDTH_PX - 2].all()
    assert is_occluder[2:-2, 2 - BAR_WIDTH_PX : -2].all()
    assert not is_occluder[:, BAR_WIDTH_PX + 2 : -BAR_WIDTH_PX - 2].any()


def test_estimate_scene_generates_near_cars_as_often_as_the_footage_has_them(road):
    _, site = road
    distances = [
        instance.position[1]
        for index in range(15)
        for instance in sample_frame_spec(site, 0, index).instances
        if instance.category
    ]
    true_distances = [car.y for index in range(FRAME_COUNT) for car in generate_traffic(index)]
    assert np.median(distances) < 1.15 * np.median(true_distances)


def test_estimate_scene_empties_a_car_park_from_three_stills(tmp_path):
    rng = np.random.default_rng(1)
    bays = [(x, y) for x in (-6, -2, 2, 6) for y in (20, 29, 40)]
    stills = [
        [SyntheticObject(rng.choice(CAR_MODELS), x, y, 90, rng.integers(6)) for x, y in bays if rng.random() < 0.85]
        for _ in range(3)
    ]
    frames = [CAMERA.render_frame(objects, rng) for objects in stills]
    detections = {index: build_oracle_detections(CAMERA, objects, rng) for index, objects in enumerate(stills)}
    footage_path = write_frame_directory(tmp_path / "stills", frames)
    estimate = estimate_scene(footage_path, None, tmp_path / "scene.toml", FootageDetections(FRAME_SIZE, detections))
    (background,) = load_backgrounds(Site(read_scene_config(estimate.scene_path)))
    assert estimate.camera.position[2] == pytest.approx(CAMERA.height, rel=0.2)
    assert np.mean(abs(background.astype(int) - CAMERA.background).max(axis=2) > 30) < 0.001


def test_estimate_scene_finds_the_sign_that_cars_pass_behind(tmp_path):
    sign = np.random.default_rng(0).integers(0, 2, (7, 3, 1)).repeat(4, 0).repeat(4, 1) * np.array([200, 60, 60]) + 20
    x, y = CAMERA.project_points([(3, 22, 0.7)])[0].astype(int)
    window = np.s_[y - 14 : y + 14, x - 6 : x + 6]

    def draw_sign(frame, index):
        frame[window] = sign
        return frame

    rng = np.random.default_rng(0)
    objects_by_frame = [
        [SyntheticObject("sedan", *rng.normal((3, 22), 0.15), 90, index // 2), *generate_traffic(index)[-3:]]
        for index in range(FRAME_COUNT)
    ]
    objects_by_frame = [objects[index % 3 > 0 :] for index, objects in enumerate(objects_by_frame)]
    _, site = estimate_from_objects(tmp_path, objects_by_frame, draw_sign)
    is_occluder = site.gbuffer.face_index > 0
    assert is_occluder[y - 2 : y + 2, x - 2 : x + 2].all()
    assert is_occluder.sum() < 1.5 * is_occluder[window].size


def test_estimate_scene_recognizes_thermal_footage_of_people(tmp_path):
    def convert_to_thermal(frame, index):
        is_object = abs(frame.astype(int) - CAMERA.background).max(axis=2, keepdims=True) > 15
        return np.where(is_object, 200, frame[..., :1] // 3).astype(np.uint8).repeat(3, axis=2)

    rng = np.random.default_rng(2)
    crowds = [[person._replace(y=person.y + 10) for person in generate_crowd(rng)] for _ in range(12)]
    _, site = estimate_from_objects(tmp_path, crowds, convert_to_thermal)
    assert site.categories == ["person"]
    assert site.scene.randomize.sensor.thermal_levels == pytest.approx((200, 200), abs=15)


def test_estimate_scene_rejects_boxes_that_no_camera_explains(tmp_path):
    rng = np.random.default_rng(0)
    footage_path = write_frame_directory(tmp_path / "frames", [CAMERA.render_frame([], rng) for _ in range(12)])
    detections = {
        index: [
            Detection(0, "car", (*rng.uniform(5, 140, 2), *np.exp(rng.uniform(2.3, 4.7, 2))), 0.9) for _ in range(5)
        ]
        for index in range(12)
    }
    with pytest.raises(SitesynthError, match=r"no camera explains the detected objects: only \d+ of \d+ held-out"):
        estimate_scene(footage_path, None, tmp_path / "scene.toml", FootageDetections(FRAME_SIZE, detections))
    assert not (tmp_path / "scene.toml").exists()


def test_estimate_scene_rejects_an_empty_road_with_a_wide_clock(tmp_path):
    def draw_clock(frame, index):
        return cv2.putText(frame, f"{index * 7:02} 2027-01-08 12:{index * 13 % 60:02}", (9, 20), 0, 0.8, (255,) * 3, 2)

    with pytest.raises(SitesynthError, match="no objects were found"):
        estimate_from_objects(tmp_path, [[]] * FRAME_COUNT, draw_clock)


def test_estimate_scene_gives_a_custom_category_its_models_and_no_similar_distractor(tmp_path):
    rng = np.random.default_rng(0)
    objects_by_frame = [generate_traffic(index) for index in range(0, FRAME_COUNT, 2)]
    footage_path = write_frame_directory(
        tmp_path / "frames", [CAMERA.render_frame(items, rng) for items in objects_by_frame]
    )
    detections = {index: build_oracle_detections(CAMERA, items, rng) for index, items in enumerate(objects_by_frame)}
    (tmp_path / "taxi.obj").touch()
    model = ModelSource(path=tmp_path / "taxi.obj", category="taxi", length=4.6)

    estimate = estimate_scene(
        footage_path,
        ["taxi", "bus"],
        tmp_path / "scene.toml",
        FootageDetections(FRAME_SIZE, detections),
        models=[model],
        similar_categories=["car"],
    )

    scene = read_scene_config(estimate.scene_path)
    assert scene.models == (model,)
    assert [(item.category, item.label, item.count[0] > 0) for item in scene.populations] == [
        ("taxi", True, True),
        ("bus", True, True),
    ]
