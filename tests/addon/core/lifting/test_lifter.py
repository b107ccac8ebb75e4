"""Lifting of boxes that come from OpenCV's projection of whole meshes, or from real labels."""

import json
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support.files import get_real_data_path, save_image
from support.scenes import build_box_model, build_site
from support.terrain import RAMP, build_terrain_site

from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.addon.core.lifting.lifter import lift_detections
from sitesynth.addon.core.site.frame_spec import Instance
from sitesynth.addon.core.site.grounding import ground_instance
from sitesynth.addon.core.site.site import Site
from sitesynth.common.datasets.image_detections import ImageDetections, iter_image_detections
from sitesynth.common.datasets.records import Detection
from sitesynth.common.errors import SitesynthError
from sitesynth.common.video import open_video_writer

CAMERA = {"size": [640, 360], "focal": 600, "height": 7, "tilt": 14, "pan": 30, "roll": 2}
POPULATIONS = [{"category": "car", "count": 0, "models": ["sedan-2", "suv-2"]}]
DETECTION = Detection(0, "car", (300, 200, 90, 60), 0.9)
MIN_SCORE = 0.5


def build_street(camera=None, **tables):
    return build_site(CAMERA | (camera or {}), **{"populations": POPULATIONS} | tables)


@cache
def build_distorted_street():
    return build_street({"distortion": [-0.25, 0.06]})


def place_car(site, pixel, yaw, model="sedan-2"):
    ray = site.camera.compute_rays(pixel)
    return Instance(0, model, "car", tuple(site.camera.position - ray * site.camera.position[2] / ray[2]), yaw)


def project_silhouette(site, instance):
    camera = {key: np.array(value, float) for key, value in site.camera.to_json().items()}
    points = instance.to_world(site.library[instance.model].hull_vertices)
    pixels, _ = cv2.projectPoints(points, cv2.Rodrigues(camera["R"])[0], camera["t"], camera["K"], camera["distortion"])
    return shapely.MultiPoint(pixels[:, 0] + 0.5).convex_hull


def build_detection(site, instance, occluder=None, **changes):
    silhouette = project_silhouette(site, instance) & shapely.box(0, 0, *site.camera.size)
    left, top, right, bottom = (silhouette - occluder if occluder else silhouette).bounds
    x, y, _ = instance.position - site.camera.position
    fields = {"box": (left, top, right - left, bottom - top), "yaw": instance.yaw - np.degrees(np.arctan2(y, x))}
    return replace(DETECTION, **fields | changes)


def run_lifter(site, *detections, path=None, size=None):
    return lift_detections(site, ImageDetections("1", path, None, size, list(detections)), MIN_SCORE)


def compute_distance(instance, expected):
    return np.linalg.norm(np.subtract(instance.position, expected.position))


def compute_yaw_error(instance, expected):
    return abs((instance.yaw - expected.yaw + 180) % 360 - 180)


@settings(max_examples=25)
@given(st.integers(80, 560), st.integers(110, 300), st.integers(0, 359), st.sampled_from(["sedan-2", "suv-2"]))
def test_lift_recovers_pose_with_lens_distortion(x, y, yaw, model):
    site = build_distorted_street()
    car = place_car(site, (x, y), yaw, model)
    assume(project_silhouette(site, car).within(shapely.box(2, 2, 638, 358)))
    (instance,) = run_lifter(site, build_detection(site, car)).instances
    assert compute_distance(instance, car) < 0.15
    assert compute_yaw_error(instance, car) < 0.5


@pytest.mark.parametrize(("pixel", "yaw"), [((5, 200), 30), ((640, 250), 200), ((300, 375), 100), ((20, 350), 60)])
def test_lift_recovers_position_of_truncated_car(pixel, yaw):
    site = build_street()
    car = place_car(site, pixel, yaw)
    silhouette = project_silhouette(site, car)
    assert (silhouette - shapely.box(0, 0, 640, 360)).area > 0.25 * silhouette.area
    assert compute_distance(run_lifter(site, build_detection(site, car)).instances[0], car) < 0.4


def test_lift_accounts_for_occlusion_by_layout():
    site = build_street(layout={"walls": [{"pixels": [[100, 212], [500, 212]], "height": 1.3}]})
    car = place_car(site, (300, 185), 40)
    wall_top = np.flatnonzero(site.gbuffer.face_index[:, 300] > 0)[0]
    detection = build_detection(site, car, shapely.box(0, wall_top, 640, 360))
    assert detection.box[3] < 0.75 * build_detection(site, car).box[3]
    assert compute_distance(run_lifter(site, detection).instances[0], car) < 0.5
    assert compute_distance(run_lifter(build_street(), detection).instances[0], car) > 0.5


@pytest.mark.parametrize("is_amodal", [False, True])
def test_lift_accounts_for_occlusion_by_another_car(is_amodal):
    site = build_street()
    near_car, far_car = place_car(site, (300, 145), 30, "suv-2"), place_car(site, (300, 132), 30)
    occluder = None if is_amodal else project_silhouette(site, near_car).buffer(1)
    result = run_lifter(site, build_detection(site, far_car, occluder), build_detection(site, near_car))
    assert compute_distance(result.instances[0], far_car) < 0.5


def test_lift_without_yaw_uses_nearest_lane_or_box():
    lanes = [{"heading": "lane", "world": ends} for ends in ([[-10, 5], [-10, 60]], [[-13.5, 60], [-13.5, 5]])]
    site = build_street(regions=lanes)
    lane_cars = [Instance(0, "sedan-2", "car", (x, y, 0), yaw) for x, y, yaw in ((-10, 16, 90), (-13.5, 30, 270))]
    cars = [*lane_cars, place_car(site, (560, 220), 0)]
    result = run_lifter(site, *(build_detection(site, car, yaw=None) for car in cars))
    assert list(map(compute_yaw_error, result.instances, lane_cars)) == [0, 0]
    assert max(map(compute_distance, result.instances, cars)) < 0.6
    assert "2 from the ground map, 1 guessed from the box" in str(result)


def test_lift_counts_skipped_detections_by_reason():
    site = build_street()
    car = place_car(site, (300, 220), 30)
    skipped_detections = {
        "duplicating": build_detection(site, car, score=0.8, category="van"),
        "at or above the horizon": replace(DETECTION, box=(300, 2, 20, 10)),
        "empty or outside": replace(DETECTION, box=(700, 200, 20, 10)),
        "too large or too small": replace(DETECTION, box=(520, 280, 12, 9)),
        "with no model": replace(DETECTION, category="dog"),
    }
    detections = [build_detection(site, car), build_detection(site, car, score=0.4), *skipped_detections.values()]
    result = run_lifter(site, *detections)
    assert len(result.instances) == 1
    assert "Lifted 1 of 6" in str(result)
    for reason in skipped_detections:
        assert f"1 {reason}" in str(result)


def test_lift_avoids_collisions():
    site = build_street()
    cars = [place_car(site, (x, 220), 30) for x in (260, 290, 330)]
    instances = run_lifter(site, *(build_detection(site, car) for car in cars)).instances
    corners = [instance.get_box_corners(site.library[instance.model]) for instance in instances]
    footprints = [shapely.Polygon(box_corners[[0, 2, 6, 4], :2]) for box_corners in corners]
    assert len(instances) > 1
    assert shapely.union_all(footprints).area > 0.9 * shapely.area(footprints).sum()


def test_lift_reads_colours_from_the_video_frame_at_another_scale(tmp_path):
    site = build_street()
    car = place_car(site, (300, 220), 30)
    silhouette = (shapely.get_coordinates(project_silhouette(site, car)) / 2).astype(int)
    with open_video_writer(tmp_path / "clip.mp4", 5) as writer:
        for colour, timestamp_s in (((30, 30, 200), 0.0), ((200, 30, 30), 3.0)):
            writer.write(cv2.fillPoly(np.full((180, 320, 3), 90, np.uint8), [silhouette], colour), timestamp_s)
    detection = build_detection(site, car)
    entry = {"category": "car", "bbox": [value / 2 for value in detection.box], "yaw_view": detection.yaw}
    entry |= {"file_name": "clip.mp4", "image_size": [320, 180]}
    entries = [entry | {"image_id": index + 1, "frame": index, "time_s": 3.0 * index} for index in range(3)]
    (tmp_path / "results.json").write_text(json.dumps(entries))
    *frames, missing_frame = iter_image_detections(tmp_path / "results.json")

    blue_car, red_car = (lift_detections(site, frame, MIN_SCORE).instances[0] for frame in frames)
    assert compute_distance(red_car, car) < 0.15
    assert red_car.material.primary_colour[0] > 10 * red_car.material.primary_colour[2]
    assert blue_car.material.primary_colour[2] > 10 * blue_car.material.primary_colour[0]
    with pytest.raises(SitesynthError, match=r"clip\.mp4: frame index .* got 2"):
        lift_detections(site, missing_frame, MIN_SCORE)


def test_lift_rejects_results_that_do_not_suit_the_scene(tmp_path):
    site = build_street()
    square_image = save_image(tmp_path / "square.png", np.zeros((50, 50), np.uint8))
    for message, detections, options in (
        ("aspect ratio", [DETECTION], {"size": (640, 480)}),
        ("aspect ratio", [DETECTION], {"path": square_image}),
        ("fractions of the image size", [replace(DETECTION, box=(0.4, 0.5, 0.1, 0.1))], {}),
        ("left, top, right and bottom", [replace(DETECTION, box=(400, 200, 490, 260))], {}),
        ("the limit is 300", [DETECTION] * 301, {}),
        ("the highest is 0.2", [replace(DETECTION, score=0.2)], {}),
        ("horizon.*Check that the scene's camera", [replace(DETECTION, box=(9, 0, 9, 5))], {}),
    ):
        with pytest.raises(SitesynthError, match=message):
            run_lifter(site, *detections, **options)


def test_lift_takes_size_from_image_file_if_results_have_none(tmp_path):
    path = save_image(tmp_path / "small.png", np.zeros((180, 320), np.uint8))
    result = run_lifter(build_street(), replace(DETECTION, box=(150, 100, 45, 30)), path=path)
    assert result.lifted_detections[0].box == pytest.approx((299.5, 199.5, 389.5, 259.5))


def test_lift_matches_measured_positions_of_real_cars():
    root = get_real_data_path("rope3d")
    camera = {"size": [1920, 1080], "file": [root / name / "frame.txt" for name in ("calib", "denorm")]}
    site = Site(build_scene_config([{"format": 1, "camera": camera}]))
    labels = [line.split() for line in (root / "label_2" / "frame.txt").read_text().splitlines()]
    cars = np.array([fields[3:14] for fields in labels if fields[0] == "car" and float(fields[8]) > 0], float)
    detections = [
        replace(DETECTION, box=(left, top, right - left, bottom - top), yaw=-90 - np.degrees(alpha))
        for alpha, left, top, right, bottom in cars[:, :5]
    ]
    positions = [instance.position for instance in run_lifter(site, *detections).instances]
    expected_positions = cars[:, 8:] @ site.camera.rotation + site.camera.position
    errors = np.linalg.norm((positions - expected_positions)[:, :2], axis=1)
    assert len(errors) == 15
    assert np.median(errors) < 0.8
    assert (errors / cars[:, 10]).max() < 0.06


def test_lift_detections_places_models_of_a_custom_category():
    site = build_street(models={"crate": build_box_model(1.2, 0.8, 1)}, category="crate")
    expected = place_car(site, (300, 260), 40, "crate")
    (instance,) = run_lifter(site, build_detection(site, expected, category="crate")).instances
    assert (instance.model, instance.category) == ("crate", "crate")
    assert compute_distance(instance, expected) < 0.2


@pytest.mark.parametrize(("custom_category", "expected"), [("crate", "bicycle"), ("cyclist", "cyclist")])
def test_lift_detections_takes_cyclist_for_bicycle_unless_it_has_models(custom_category, expected):
    populations = {"category": "bicycle", "count": 0, "models": "bicycle-2"}
    site = build_street(
        models={"box": build_box_model(1.8, 0.6, 1.7)}, category=custom_category, populations=populations
    )
    detection = build_detection(site, place_car(site, (300, 260), 40, "box"), category="cyclist")
    assert [instance.category for instance in run_lifter(site, detection).instances] == [expected]


@pytest.mark.parametrize(("position", "yaw"), [((2, 17, 0), 30), ((-3, 13, 0), 260)], ids=["above z = 0", "below"])
def test_lift_recovers_pose_on_a_ramp(position, yaw):
    site = build_terrain_site(RAMP, camera={"size": [640, 480], "focal": 600}, populations=POPULATIONS)
    car = ground_instance(Instance(0, "sedan-2", "car", position, yaw), site.layout.terrain, site.library)
    (instance,) = run_lifter(site, build_detection(site, car)).instances
    assert compute_distance(instance, car) < 0.15
    assert instance.matrix / instance.scale == pytest.approx(car.matrix, abs=0.01)
