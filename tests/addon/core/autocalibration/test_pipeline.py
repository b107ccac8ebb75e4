"""Scene estimation without a detector, compared with the camera and the traffic from which the footage was rendered."""

import json
import shutil

import cv2
import numpy as np
import pytest
import shapely
from support.commands import run_cli
from support.files import get_real_data_path, save_image
from support.footage import (
    FRAME_SIZE,
    SyntheticCamera,
    SyntheticObject,
    generate_crowd,
    generate_traffic,
    write_frame_directory,
    write_video,
)
from support.media import write_anamorphic_video

from sitesynth.addon.core.autocalibration import frame_sampling
from sitesynth.addon.core.autocalibration.pipeline import estimate_scene
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.geometry.camera import rotation_to_angles
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.site.backgrounds.loader import load_backgrounds
from sitesynth.addon.core.site.site import Site
from sitesynth.common.errors import SitesynthError
from sitesynth.common.images import read_image

ROAD_CAMERA = SyntheticCamera(focal=480, height=10, tilt=22)
PLAZA_CAMERA = SyntheticCamera(focal=380, height=6, tilt=27)
PARKED_CAR = SyntheticObject("suv", 8.5, 30, 60, 0)
WAITING_CAR = SyntheticObject("sedan", -8, 27, 0, 2)
ROAD_FRAME_COUNT = 48
WAITING_FRAME_COUNT = 32


def compute_coverage(mask, car):
    """Return the fraction of the car's silhouette that is inside `mask`."""
    outline = ROAD_CAMERA.project_outline(car).astype(np.int32)
    silhouette = cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), outline, 1)
    return mask[silhouette > 0].mean()


def get_tilt(camera):
    _, tilt, _ = rotation_to_angles(camera.rotation)
    return tilt


def render_traffic(frame_count, rng):
    return [ROAD_CAMERA.render_frame(generate_traffic(index), rng) for index in range(frame_count)]


@pytest.fixture(scope="module")
def road_estimate(tmp_path_factory):
    directory = tmp_path_factory.mktemp("road ü")
    rng = np.random.default_rng(1)
    frames = []
    for index in range(ROAD_FRAME_COUNT):
        stationary_cars = [PARKED_CAR, WAITING_CAR] if index < WAITING_FRAME_COUNT else [PARKED_CAR]
        frames.append(ROAD_CAMERA.render_frame(generate_traffic(index) + stationary_cars, rng))
    return estimate_scene(write_video(directory / "road.avi", frames), None, directory / "scene" / "road.toml")


@pytest.fixture(scope="module")
def road_site(road_estimate, tmp_path_factory):
    """The estimated scene, read from a copy of its directory to check that its paths are relative."""
    directory = shutil.copytree(road_estimate.scene_path.parent, tmp_path_factory.mktemp("copy") / "scene")
    return Site(read_scene_config(directory / "road.toml"))


@pytest.fixture(scope="module")
def road_frame_cars(road_site):
    """The labelled objects in each of 12 generated frames."""
    frame_specs = [sample_frame_spec(road_site, 0, index) for index in range(12)]
    return [[instance for instance in spec.instances if instance.category] for spec in frame_specs]


def test_estimate_scene_infers_car_category(road_estimate, road_site):
    assert road_estimate.categories == ["car"]
    assert road_site.categories == ["car"]
    assert "inferred from the shapes" in road_estimate.notes[0]


def test_estimate_scene_recovers_camera_from_cars(road_site):
    _, tilt, roll = rotation_to_angles(road_site.camera.rotation)
    assert road_site.camera.position[2] == pytest.approx(ROAD_CAMERA.height, rel=0.1)
    assert tilt == pytest.approx(ROAD_CAMERA.tilt, abs=3)
    assert roll == pytest.approx(0, abs=3)


def test_estimate_scene_writes_visualization(road_estimate):
    width, height = FRAME_SIZE
    assert read_image(road_estimate.visualization_path).shape == (2 * height, width, 3)


def test_estimate_scene_matches_car_count(road_frame_cars):
    expected_count = np.mean([len(generate_traffic(index)) for index in range(ROAD_FRAME_COUNT)])
    assert np.mean([len(cars) for cars in road_frame_cars]) == pytest.approx(expected_count, rel=0.35)


def test_estimate_scene_recovers_heading_of_each_lane(road_frame_cars):
    yaw_errors = [abs(car.yaw - (90 if car.position[0] > 0 else 270)) for cars in road_frame_cars for car in cars]
    assert np.mean(np.less(yaw_errors, 12)) > 0.85


def test_estimate_scene_covers_lanes_with_regions(road_site):
    lane_pixels = ROAD_CAMERA.project_points([(x, y, 0) for x in (-3, 3) for y in range(16, 60, 4)])
    rays = road_site.camera.compute_rays(lane_pixels)
    positions = rays[:, :2] * road_site.camera.position[2] / -rays[:, 2:]
    carriageways = shapely.union_all(
        [region.shape for region in road_site.regions if len(region.config.yaw) == 1]
    ).buffer(0.5)
    assert shapely.contains_xy(carriageways, *positions.T).all()


def test_estimate_scene_ignores_parked_car_without_detector(road_estimate, road_site):
    assert compute_coverage(road_site.ignore_mask, PARKED_CAR) > 0.9
    assert road_site.ignore_mask.mean() < 0.15
    assert "No detector was used" in road_estimate.notes[-1]


def test_estimate_scene_removes_waiting_car_from_backgrounds(road_site):
    for background in load_backgrounds(road_site):
        difference_mask = abs(background.astype(int) - ROAD_CAMERA.background).max(axis=2) > 25
        assert compute_coverage(difference_mask, WAITING_CAR) < 0.02


def test_estimate_scene_returns_observations_of_true_cars(road_estimate):
    coverages = []
    for observation in road_estimate.observations:
        if observation.category == "car" and observation.frame_index >= WAITING_FRAME_COUNT:
            mask = (
                cv2.fillPoly(np.zeros(FRAME_SIZE[::-1], np.uint8), [observation.contour.round().astype(np.int32)], 1)
                > 0
            )
            cars = [car for car in generate_traffic(observation.frame_index) if car.y > 14]
            coverages.append(max(compute_coverage(mask, car) for car in cars))
    assert len(coverages) > 40
    assert np.percentile(coverages, 10) > 0.85


def test_estimate_scene_uses_display_size_of_anamorphic_video(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_sampling, "_MAX_WORKING_AREA_PX", 360 * 234)  # so that the backgrounds are upscaled
    frames = render_traffic(24, np.random.default_rng(0))
    path = write_anamorphic_video(tmp_path / "road.mp4", frames, frame_rate=5)
    estimate = estimate_scene(path, None, tmp_path / "road.toml")
    (background,) = load_backgrounds(Site(read_scene_config(estimate.scene_path)))
    assert estimate.categories == ["car"]
    assert estimate.camera.size == FRAME_SIZE
    assert estimate.camera.position[2] == pytest.approx(ROAD_CAMERA.height, rel=0.15)
    assert abs(background.astype(int) - ROAD_CAMERA.background).mean() < 4


@pytest.fixture(scope="module")
def crowd_footage_path(tmp_path_factory):
    rng = np.random.default_rng(2)
    frames = [PLAZA_CAMERA.render_frame(generate_crowd(rng), rng) for _ in range(16)]
    return write_frame_directory(tmp_path_factory.mktemp("crowd") / "frames", frames)


@pytest.fixture(scope="module")
def crowd_estimate(crowd_footage_path, tmp_path_factory):
    """Estimated beside an image directory that already exists."""
    directory = tmp_path_factory.mktemp("crowd scene")
    (directory / "scene-files").mkdir()
    (directory / "scene-files" / "background-1.png").write_text("user data")
    return estimate_scene(crowd_footage_path, None, directory / "scene.toml")


def test_estimate_scene_recovers_camera_from_unordered_frames_of_people(crowd_estimate):
    assert crowd_estimate.categories == ["person"]
    assert not any(observation.is_tracked for observation in crowd_estimate.observations)
    assert crowd_estimate.camera.position[2] == pytest.approx(PLAZA_CAMERA.height, rel=0.1)
    assert get_tilt(crowd_estimate.camera) == pytest.approx(PLAZA_CAMERA.tilt, abs=3)


def test_estimate_scene_preserves_existing_image_directory(crowd_estimate):
    assert (crowd_estimate.scene_path.parent / "scene-files" / "background-1.png").read_text() == "user data"


def test_setup_command_reproduces_scene_without_detector(crowd_footage_path, crowd_estimate, tmp_path):
    result = run_cli("setup", crowd_footage_path, "--no-detector", cwd=tmp_path)
    scene = read_scene_config(tmp_path / "out" / "frames.toml")
    expected_scene = read_scene_config(crowd_estimate.scene_path)
    excluded_keys = {"backgrounds"}
    assert "The category is person" in result.stderr
    assert not scene.ignore
    assert scene.model_dump(exclude=excluded_keys) == expected_scene.model_dump(exclude=excluded_keys)


def test_setup_command_never_overwrites_scene_file(crowd_footage_path, tmp_path):
    scene_path = tmp_path / "edited.toml"
    scene_path.write_text("# user data")
    assert "the file exists" in run_cli("setup", crowd_footage_path, "--out", scene_path, status=1).stderr
    assert scene_path.read_text() == "# user data"


def assert_footage_rejected(footage_path, message):
    output_directory = footage_path.parent / "out"
    with pytest.raises(SitesynthError, match=message) as raised:
        estimate_scene(footage_path, None, output_directory / "scene.toml")
    assert str(footage_path) in str(raised.value)
    assert not output_directory.exists()


def test_estimate_scene_rejects_files_that_are_not_footage(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    assert_footage_rejected(tmp_path / "missing", "no such file")
    assert_footage_rejected(tmp_path / "notes.mp4", "cannot read the video")
    assert_footage_rejected(
        save_image(tmp_path / "photo.png", ROAD_CAMERA.background), "too few frames for background subtraction"
    )


@pytest.mark.parametrize(
    ("transform_frames", "message"),
    [
        (lambda frames: [], "no images"),
        (lambda frames: frames[:4], "too few frames"),
        (lambda frames: [frame[:40] for frame in frames], "must be >= 64 pixels, got 400x40"),
        (lambda frames: [*frames, frames[0][:, :260]], "010.jpg: the image is 260x260"),
        (lambda frames: [*frames, frames[0][::2, ::2]], "010.jpg: expected 400x260 pixels, got 200x130"),
        (
            lambda frames: [frame[:, 6 * index : 6 * index + 340] for index, frame in enumerate(frames)],
            "the camera moves: the image shifts",
        ),
        (lambda frames: [np.zeros_like(frame) for frame in frames], "too little motion"),
    ],
    ids=["empty", "short", "small", "mixed_aspect_ratios", "mixed_sizes", "panning", "black"],
)
def test_estimate_scene_rejects_invalid_frames(tmp_path, transform_frames, message):
    frames = transform_frames(render_traffic(10, np.random.default_rng(3)))
    assert_footage_rejected(write_frame_directory(tmp_path / "frames", frames), message)


def test_estimate_scene_rejects_frames_from_several_cameras(tmp_path):
    rng = np.random.default_rng(3)
    frames = [cv2.resize(rng.integers(0, 255, (5, 8, 3), np.uint8), FRAME_SIZE) for _ in range(10)]
    assert_footage_rejected(write_frame_directory(tmp_path / "frames", frames), "no common background")


def test_estimate_scene_rejects_timestamp_overlay_as_only_motion(tmp_path):
    rng = np.random.default_rng(3)
    frames = [
        cv2.putText(ROAD_CAMERA.render_frame([], rng), f"12:{index * 7:02}", (9, 20), 0, 0.6, (255, 255, 255), 2)
        for index in range(10)
    ]
    assert_footage_rejected(write_frame_directory(tmp_path / "frames", frames), "too little motion")


@pytest.mark.slow
def test_estimate_scene_matches_calibration_of_real_camera(tmp_path):
    directory = get_real_data_path("cameras/campus")
    estimate = estimate_scene(directory / "train", None, tmp_path / "campus.toml")
    calibration = json.loads(run_cli("calibrate", directory / "View_001.xml", "--json").stdout)
    rotation, translation = np.array(calibration["R"]), np.array(calibration["t"])
    assert estimate.categories == ["person"]
    assert estimate.camera.position[2] == pytest.approx((-rotation.T @ translation)[2], rel=0.1)
    assert get_tilt(estimate.camera) == pytest.approx(np.degrees(np.arcsin(-rotation[2, 2])), abs=3)
