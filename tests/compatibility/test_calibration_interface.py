"""The Python names that the manual of release 0.5.0 gives for calibration."""

import json

import numpy as np
import pytest

from sitesynth.addon.core.calibration import files, lines, points, world
from sitesynth.addon.core.scene.camera import CameraClues

SIZE = (1920, 1080)
RECTANGLE_CORNERS = np.array([(-3, 15, 0), (3, 15, 0), (3, 30, 0), (-3, 30, 0)], float)


@pytest.fixture(scope="module")
def calibration():
    return CameraClues(size=SIZE, focal=1500, height=8, tilt=20, pan=15).calibrate()


def test_solve_points_result_has_the_documented_attributes(calibration):
    world_points = np.random.default_rng(0).uniform((-10, 15, 0), (2, 35, 3), (12, 3))
    pixels = calibration.camera.project_points(world_points)
    pixels[4] += 80
    result = points.solve_points(pixels, world_points, size=SIZE)
    assert len(result.errors) == 12
    assert result.strays == (4,)
    assert result.notes
    assert result.missing == []
    assert result.camera.position == pytest.approx((0, 0, 8), abs=0.01)


def test_solve_rectangle_and_with_height_are_importable_by_their_documented_names(calibration):
    corners = calibration.camera.project_points(RECTANGLE_CORNERS)
    result = points.solve_rectangle(corners, (6, 15), SIZE)
    assert result.camera.position[2] == pytest.approx(8, abs=0.01)
    assert world.with_height(result, 4).camera.position[2] == pytest.approx(4)


def test_solve_lines_and_with_length_are_importable_by_their_documented_names(calibration):
    corners = calibration.camera.project_points(RECTANGLE_CORNERS)
    segments = {"x": corners[[[0, 1], [3, 2]]], "y": corners[[[0, 3], [1, 2]]]}
    result = world.with_length(lines.solve_lines(segments, SIZE), corners[:2], 6)
    assert result.camera.position[2] == pytest.approx(8, abs=0.01)


def test_read_calibration_is_importable_by_its_documented_name(calibration, tmp_path):
    path = tmp_path / "camera.json"
    path.write_text(json.dumps(calibration.camera.to_json()))
    assert files.read_calibration([path]).camera.position == pytest.approx((0, 0, 8), abs=1e-6)
