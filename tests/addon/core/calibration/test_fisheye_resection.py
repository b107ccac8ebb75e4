"""Tests that the solvers recover a fisheye camera."""

import cv2
import numpy as np
import pytest
from support.fisheye import COEFFICIENTS, FOCAL, MATRIX, PRINCIPAL_POINT, SIZE, build_fisheye_camera, sample_rays

from sitesynth.addon.core.calibration.fisheye_resection import project_fisheye_points
from sitesynth.addon.core.calibration.lines import solve_lines
from sitesynth.addon.core.calibration.points import solve_points, solve_rectangle
from sitesynth.addon.core.calibration.result import Intrinsics

INTRINSICS = Intrinsics(FOCAL, PRINCIPAL_POINT, COEFFICIENTS, "fisheye", 190)


def sample_correspondences(camera, count, max_angle_deg):
    rays = sample_rays(10 * count, max_angle_deg, seed=1) @ camera.rotation
    rays = rays[rays[:, 2] < -0.15][:count]
    heights = np.resize([0, 0, 1.8], (count, 1))
    points = camera.position - rays * (camera.position[2] - heights) / rays[:, 2:]
    return camera.project_points(points) + np.random.default_rng(0).normal(0, 0.3, (count, 2)), points


def test_pixels_and_jacobian_match_opencv():
    points, rotation_vector, translation = sample_rays(20, 60) * 5, np.array([0.1, -0.2, 0.3]), np.array([0.2, 0.1, 1])
    parameters = np.concatenate([rotation_vector, translation, FOCAL, PRINCIPAL_POINT, COEFFICIENTS])
    pixels, jacobian = project_fisheye_points(points, parameters)
    expected_pixels, expected_jacobian = cv2.fisheye.projectPoints(
        points[None], rotation_vector, translation, np.array(MATRIX), np.array(COEFFICIENTS)
    )
    np.testing.assert_allclose(pixels, expected_pixels[0], atol=1e-8)
    np.testing.assert_allclose(jacobian, expected_jacobian[:, np.r_[8:14, :8]], atol=1e-6)


@pytest.mark.parametrize(("tilt", "max_angle_deg"), [(90, 85), (20, 95)])
def test_points_select_the_fisheye_model_and_reject_an_outlier(tilt, max_angle_deg):
    camera = build_fisheye_camera(tilt, pan=25)
    pixels, points = sample_correspondences(camera, 14, max_angle_deg)
    pixels[3] += 25
    calibration = solve_points(pixels, points, SIZE)
    assert calibration.intrinsics.model == "fisheye"
    assert calibration.outlier_indices == (3,)
    assert calibration.rms_error < 1
    np.testing.assert_allclose(calibration.camera.position, camera.position, atol=0.15)


def test_rectangle_gives_the_pose_of_a_known_fisheye():
    camera = build_fisheye_camera(70)
    corners = np.array([(-9.0, -6, 0), (9, -6, 0), (9, 8, 0), (-9, 8, 0)])
    calibration = solve_rectangle(camera.project_points(corners), (18, 14), SIZE, INTRINSICS)
    np.testing.assert_allclose(calibration.camera.position, camera.position - corners[0], atol=1e-3)
    assert calibration.intrinsics == INTRINSICS


def test_lines_give_the_rotation_of_a_known_fisheye():
    camera = build_fisheye_camera(50, pan=20, roll=4)
    lines = {
        "x": camera.project_points([[(-9, y, 0), (8, y, 0)] for y in (-3, 2, 9)]),
        "z": camera.project_points([[(x, 3, 0), (x, 3, 6)] for x in (-7, 2, 6)]),
    }
    np.testing.assert_allclose(solve_lines(lines, SIZE, INTRINSICS).pose.rotation, camera.rotation, atol=1e-5)
