"""Tests of calibration from point correspondences and from a rectangle."""

import runpy

import numpy as np
import pytest
from support.calibration_views import (
    GROUND_POINTS,
    IMAGE_CENTRE,
    IMAGE_SIZE,
    assert_recovers_camera,
    build_camera,
    project_with_opencv,
)
from support.files import ROOT

from sitesynth.addon.core.calibration.points import solve_points, solve_rectangle
from sitesynth.addon.core.calibration.result import Intrinsics
from sitesynth.common.errors import SitesynthError

CAMERA = build_camera()
NON_COPLANAR_POINTS = GROUND_POINTS + np.outer([0, 2, 0, 3, 0, 4, 0, 1], (0, 0, 1))
DENSE_POINTS = np.vstack([NON_COPLANAR_POINTS, NON_COPLANAR_POINTS * (0.8, 0.6, -0.1) + (1, -1, 0.5)])
RECTANGLE_CORNERS = project_with_opencv(CAMERA, [(0, 0, 0), (5, 0, 0), (5, 12, 0), (0, 12, 0)])


def run_benchmark_trials(trial_count, max_point_height_m, outlier_count):
    """Solve random views of 8 points with 1 px of noise, and return the benchmark's result for each."""
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "calibration.py"))
    condition = benchmark["Condition"]("", max_point_height_m, outlier_count)
    rng = np.random.default_rng(0)
    return [benchmark["run_trial"](rng, condition, point_count=8, noise_px=1) for _ in range(trial_count)]


def test_solve_points_estimates_focal_and_height_from_noisy_ground_points():
    trials = run_benchmark_trials(100, max_point_height_m=0, outlier_count=0)
    assert np.median([trial.focal_error for trial in trials]) < 0.03
    assert np.median([trial.height_error for trial in trials]) < 0.03
    assert sum(trial.has_correct_outliers for trial in trials) >= 99


@pytest.mark.parametrize("outlier_count", [1, 2])
def test_solve_points_is_robust_to_outliers(outlier_count):
    trials = run_benchmark_trials(10, max_point_height_m=3, outlier_count=outlier_count)
    assert sum(trial.has_correct_outliers for trial in trials) >= 9
    assert np.median([trial.focal_error for trial in trials]) < 0.01
    assert np.median([trial.height_error for trial in trials]) < 0.01


def test_solve_points_reports_reprojection_errors_and_outlier():
    pixels = project_with_opencv(CAMERA, GROUND_POINTS)
    pixels[2] += (30, -40)
    calibration = solve_points(pixels, GROUND_POINTS[:, :2], IMAGE_SIZE)
    assert calibration.errors == pytest.approx([0, 0, 50, 0, 0, 0, 0, 0], abs=1e-3)
    assert calibration.outlier_indices == (2,)
    assert calibration.to_json()["strays"] == [2]
    assert calibration.rms_error == pytest.approx(0, abs=1e-3)
    assert "point 3 is an outlier (reprojection error 50.0 px)" in calibration.notes[0]
    assert_recovers_camera(calibration, CAMERA)


def test_solve_points_gives_finite_error_to_outlier_behind_camera():
    mistyped_points = GROUND_POINTS.copy()
    mistyped_points[5] *= -10
    calibration = solve_points(project_with_opencv(CAMERA, GROUND_POINTS), mistyped_points, IMAGE_SIZE)
    assert calibration.outlier_indices == (5,)
    assert np.isfinite(calibration.errors).all()
    assert_recovers_camera(calibration, CAMERA)


def test_solve_points_estimates_distortion_and_principal_point():
    camera = build_camera(principal_point=(1010, 500), distortion=(-0.12, 0, 0, 0, 0))
    calibration = solve_points(project_with_opencv(camera, DENSE_POINTS, noise_px=0.1), DENSE_POINTS, IMAGE_SIZE)
    assert calibration.outlier_indices == ()
    assert calibration.camera.principal_point == pytest.approx(camera.principal_point, abs=4)
    assert calibration.camera.distortion[0] == pytest.approx(-0.12, abs=0.01)
    assert_recovers_camera(calibration, camera, tolerance=0.005)


def test_solve_points_does_not_fit_distortion_to_noise():
    calibration = solve_points(project_with_opencv(CAMERA, DENSE_POINTS, noise_px=1), DENSE_POINTS, IMAGE_SIZE)
    assert calibration.intrinsics.distortion == ()


def test_solve_points_solves_top_down_view_with_known_intrinsics():
    camera = build_camera(0, 90, 0, (0, 12, 50), distortion=(-0.1, 0.02, 0.001, 0, 0))
    intrinsics = Intrinsics(camera.focal, camera.principal_point, camera.distortion)
    world_points = GROUND_POINTS[:4]
    calibration = solve_points(project_with_opencv(camera, world_points), world_points, IMAGE_SIZE, intrinsics)
    assert calibration.intrinsics == intrinsics
    assert_recovers_camera(calibration, camera)


def test_solve_points_needs_no_image_size_for_non_coplanar_points():
    calibration = solve_points(project_with_opencv(CAMERA, NON_COPLANAR_POINTS), NON_COPLANAR_POINTS, size=None)
    assert calibration.intrinsics.focal == pytest.approx((1400, 1400), abs=0.01)
    assert calibration.intrinsics.principal_point == pytest.approx(IMAGE_CENTRE, abs=0.01)


def test_solve_points_requires_image_size_for_coplanar_points():
    with pytest.raises(SitesynthError, match="image size is unknown"):
        solve_points(project_with_opencv(CAMERA, GROUND_POINTS), GROUND_POINTS, size=None)


def test_solve_points_moves_distant_origin():
    map_points = GROUND_POINTS + np.array([500_000, 5_400_000, 0])
    calibration = solve_points(project_with_opencv(CAMERA, GROUND_POINTS), map_points, IMAGE_SIZE)
    assert "x = 500000, y = 5400010" in calibration.notes[0]
    assert_recovers_camera(calibration, build_camera(position=(1, -21, 8)))


@pytest.mark.parametrize(
    ("camera", "world_points", "expected_message"),
    [
        (CAMERA, GROUND_POINTS[:3], "4 to 1000 points .* got 3"),
        (CAMERA, GROUND_POINTS[[0, 1, 2, 2, 1]], "4 distinct world points are required, got 3"),
        (CAMERA, np.outer(range(8), (0.5, 2, 0)), "the points are collinear; add"),
        (CAMERA, [(0, 0, 0), (0, 4, 0), (0, 8, 0), (0, 15, 0), (5, 5, 0)], "all points but one are collinear"),
        (build_camera(0, 90, 0, (0, 12, 50)), GROUND_POINTS, "top-down.*ambiguous; add points above the ground"),
        (build_camera(principal_point=(1919, 1079), focal=2800), GROUND_POINTS, "outside the 1920x1080 image"),
    ],
)
def test_solve_points_rejects_ill_posed_problem(camera, world_points, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        solve_points(project_with_opencv(camera, world_points, noise_px=0.5), world_points, IMAGE_SIZE)


@pytest.mark.parametrize(
    ("true_points", "input_points", "expected_message"),
    [
        (GROUND_POINTS, GROUND_POINTS[:, [1, 0, 2]], "left-handed.*swap x and y"),
        (NON_COPLANAR_POINTS, NON_COPLANAR_POINTS * (-1, 1, 1), "left-handed"),
        (GROUND_POINTS, GROUND_POINTS[[3, 6, 0, 5, 7, 1, 4, 2]], "no camera fits|reprojection error .* too large"),
        (GROUND_POINTS, GROUND_POINTS * np.nan, "not finite"),
    ],
)
def test_solve_points_rejects_incorrect_world_points(true_points, input_points, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        solve_points(project_with_opencv(CAMERA, true_points, noise_px=0.5), input_points, IMAGE_SIZE)


@pytest.mark.parametrize("corner_order", [[0, 1, 2, 3], [1, 0, 3, 2]])
def test_solve_rectangle_accepts_either_winding_order(corner_order):
    corners = RECTANGLE_CORNERS[corner_order]
    camera = solve_rectangle(corners, (5, 12), IMAGE_SIZE).camera
    assert camera.focal[0] == pytest.approx(1400)
    assert camera.position[2] == pytest.approx(8)
    assert camera.project_points([(0, 0, 0), (5, 0, 0)]) == pytest.approx(corners[:2], abs=1e-3)


def test_solve_rectangle_rejects_self_intersecting_outline():
    with pytest.raises(SitesynthError, match="must form a convex quadrilateral"):
        solve_rectangle(RECTANGLE_CORNERS[[0, 2, 1, 3]], (5, 12), IMAGE_SIZE)
