import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.box_tracks import IMAGE_SIZE, build_camera, compute_view_centre, simulate_cars, simulate_people

from sitesynth.tracking.calibration.known_scale import KnownHeight, KnownLength, measure_ground_lengths
from sitesynth.tracking.calibration.posterior import PROBE_LENGTH_M, project_probes
from sitesynth.tracking.calibration.refinement import refine_camera

TRUE_CAMERA = build_camera(focal=1100, height=9, tilt=18, roll=1)
WRONG_CAMERA = build_camera(focal=1450, height=10.5, tilt=13, roll=0)
"""It reads lengths along the view about 60% too long."""


def list_tracks(true_tracks):
    return [true_track.track for true_track in true_tracks]


def compute_length_error(camera, yaw_deg):
    pixels = project_probes(TRUE_CAMERA, compute_view_centre(TRUE_CAMERA)[None], np.radians([yaw_deg]))
    return abs(np.log(measure_ground_lengths(camera, pixels)[0] / PROBE_LENGTH_M))


@pytest.fixture(scope="module")
def car_tracks():
    return list_tracks(simulate_cars(TRUE_CAMERA, np.random.default_rng(0), 16, (60, 150), padding_px=2))


def test_refine_camera_corrects_lengths_from_cars(car_tracks):
    posterior = refine_camera(WRONG_CAMERA, car_tracks)
    assert compute_length_error(WRONG_CAMERA, 90) > 0.4
    assert compute_length_error(posterior.camera, 90) < 0.04
    assert compute_length_error(posterior.camera, 0) < 0.04
    assert posterior.padding.height_px == pytest.approx(2, abs=1.3)
    assert json.loads(json.dumps(posterior.to_json(), allow_nan=False))["scale_source"] == "the typical size of: car"


def test_refine_camera_corrects_lengths_from_people():
    posterior = refine_camera(WRONG_CAMERA, list_tracks(simulate_people(TRUE_CAMERA, np.random.default_rng(0), 25)))
    assert compute_length_error(posterior.camera, 90) < 0.08
    assert compute_length_error(posterior.camera, 0) < 0.04


def test_refine_camera_trusts_a_known_length_over_the_sizes_of_cars():
    tracks = list_tracks(simulate_cars(TRUE_CAMERA, np.random.default_rng(0), 12, (90,), scales=1.1))
    start, end = TRUE_CAMERA.project_points([(0, 19, 0), (0, 34, 0)]).tolist()
    posterior = refine_camera(WRONG_CAMERA, tracks, known_scale=KnownLength((start, end), 15))
    assert compute_length_error(posterior.camera, 90) < 0.015
    assert posterior.compute_length_errors(np.array([(0, 26.0)]), np.radians([90])) < 0.015


def test_refine_camera_takes_no_scale_from_objects_of_unknown_size():
    tracks = list_tracks(simulate_people(TRUE_CAMERA, np.random.default_rng(0), 12, "ostrich", scales=1.4))
    assert refine_camera(WRONG_CAMERA, tracks).scale_source is None
    posterior = refine_camera(WRONG_CAMERA, tracks, known_scale=KnownHeight(9))
    assert posterior.camera.position[2] == pytest.approx(9, rel=0.005)
    standard_error = posterior.compute_length_errors(compute_view_centre(posterior.camera)[None], np.zeros(1))
    assert compute_length_error(posterior.camera, 0) < 2 * standard_error < 0.2


def test_refine_camera_keeps_a_calibrated_camera(car_tracks, caplog):
    posterior = refine_camera(TRUE_CAMERA, car_tracks[:8], is_calibrated=True)
    assert posterior.camera is TRUE_CAMERA
    assert posterior.compute_length_errors(np.array([(0, 26.0)]), np.radians([90])) < 0.03
    assert not caplog.records


def test_refine_camera_widens_the_posterior_of_a_calibration_that_tracks_contradict(car_tracks, caplog):
    camera = replace(TRUE_CAMERA, position=np.array([0, 0, 12.0]))
    posterior = refine_camera(camera, car_tracks[:8], is_calibrated=True)
    assert posterior.camera is camera
    assert posterior.compute_length_errors(np.array([(0, 34.0)]), np.radians([90])) > 0.15
    assert "contradict the calibrated camera" in caplog.text


def test_refine_camera_takes_the_focal_length_from_vertical_lines():
    background = np.zeros((*IMAGE_SIZE[::-1], 3), np.uint8)
    for x in (-9, -8, -7, -6, 6, 7, 8, 9):
        ends = np.round(16 * TRUE_CAMERA.project_points([(x, 22, 0), (x, 22, 5)])).astype(int).tolist()
        cv2.line(background, *ends, (255, 255, 255), 3, cv2.LINE_AA, shift=4)
    camera = build_camera(focal=1250, tilt=16)
    tracks = list_tracks(simulate_people(TRUE_CAMERA, np.random.default_rng(0), 4))
    assert refine_camera(camera, tracks, background=background).camera.focal[0] == pytest.approx(1100, rel=0.05)


def test_refine_camera_without_tracks_has_no_scale():
    posterior = refine_camera(WRONG_CAMERA, [])
    assert posterior.scale_source is None
    assert posterior.camera.position == pytest.approx(WRONG_CAMERA.position)
