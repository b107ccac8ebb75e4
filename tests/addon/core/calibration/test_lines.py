"""Tests of calibration from vanishing points, and of scaling its result by a height or a known length."""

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

from sitesynth.addon.core.calibration.lines import solve_lines
from sitesynth.addon.core.calibration.world import with_height, with_length
from sitesynth.addon.core.geometry.camera import rotation_to_angles
from sitesynth.common.errors import SitesynthError

SEGMENT_VECTORS_M = {"x": (6, 0, 0), "y": (0, 6, 0), "z": (0, 0, 3)}


def build_converging_lines(offset_x, offset_y):
    """Return two segments whose vanishing point is at the given offset in pixels from the image centre."""
    starts = np.array([(700.0, 1000), (1100, 700)])
    vanishing_point = np.add(IMAGE_CENTRE, (offset_x, offset_y))
    return np.stack([starts, starts + 0.15 * (vanishing_point - starts)], axis=1)


def project_axis_segments(camera, axes, noise_px=0):
    """Return four projected segments for each of `axes`."""
    starts = GROUND_POINTS[:4]
    return {
        axis: project_with_opencv(camera, np.stack([starts, starts + SEGMENT_VECTORS_M[axis]], axis=1), noise_px)
        for axis in axes
    }


X_LINES = build_converging_lines(2000, -200)
Y_LINES = build_converging_lines(-520, -200)
PARALLEL_LINES = [[(0, 900), (800, 900)], [(0, 700), (800, 700)]]
NEARLY_PARALLEL_LINES = [[(0, 900), (800, 899)], [(0, 700), (800, 700)]]


def test_solve_lines_estimates_focal_and_tilt_but_not_scale():
    calibration = solve_lines({"x": X_LINES, "y": Y_LINES}, IMAGE_SIZE)
    _, tilt, roll = rotation_to_angles(calibration.pose.rotation)
    assert calibration.intrinsics.focal == pytest.approx((1000, 1000))
    assert tilt == pytest.approx(11.31, abs=0.005)
    assert roll == pytest.approx(0, abs=0.005)
    with pytest.raises(SitesynthError, match="the scale is unknown"):
        _ = calibration.camera


@pytest.mark.parametrize(
    ("lines", "expected_message"),
    [
        (
            {"x": build_converging_lines(2000, 0), "y": build_converging_lines(500, 0)},
            "on the same side of the principal point",
        ),
        ({"x": PARALLEL_LINES, "y": build_converging_lines(0, -200)}, "along x are parallel"),
        ({"x": NEARLY_PARALLEL_LINES, "y": build_converging_lines(-1, -200)}, "parallel|same side"),
        ({"x": X_LINES}, "two or three of the axes x, y and z, got x$"),
        ({"x": X_LINES[:1], "y": Y_LINES}, "2 to 30 lines along x are required, got 1"),
        ({"x": X_LINES[[0, 0]], "y": Y_LINES}, "along x are collinear"),
    ],
)
def test_solve_lines_rejects_degenerate_lines(lines, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        solve_lines(lines, IMAGE_SIZE)


@pytest.mark.parametrize("axes", ["xy", "xz", "yz", "xyz"])
def test_solve_lines_recovers_camera_with_height_or_known_length(axes):
    for pan, tilt, roll in np.random.default_rng(0).uniform((10, 15, -8), (30, 40, 8), (3, 3)):
        camera = build_camera(pan, tilt, roll)
        ground_segment = project_with_opencv(camera, [(0, 0, 0), (3, 4, 0)])
        vertical_segment = project_with_opencv(camera, [(2, 3, 1.8), (2, 3, 0)])
        calibration = solve_lines(project_axis_segments(camera, axes), IMAGE_SIZE)

        expected_camera = build_camera(pan, tilt, roll, position=(0, 0, 8))  # the origin is below the camera
        assert_recovers_camera(with_height(calibration, 8), expected_camera)
        assert_recovers_camera(with_length(calibration, ground_segment, 5), expected_camera)
        assert_recovers_camera(with_length(calibration, vertical_segment, 1.8, is_vertical=True), expected_camera)


def test_solve_lines_excludes_outlier():
    lines = project_axis_segments(build_camera(pan=30), "xyz", noise_px=0.3)
    lines["y"][1, 1] += (45, 0)
    calibration = solve_lines(lines, IMAGE_SIZE)
    assert calibration.outlier_indices == (5,)
    assert "line 6 is an outlier" in calibration.notes[0]
    assert calibration.intrinsics.focal[0] == pytest.approx(1400, rel=0.02)


@pytest.mark.parametrize(
    ("endpoints", "is_vertical", "expected_message"),
    [([(900, 100), (900, 800)], False, "above the horizon"), ([(500, 790), (900, 800)], True, "not vertical")],
)
def test_scale_to_known_length_rejects_inconsistent_segment(endpoints, is_vertical, expected_message):
    calibration = solve_lines({"x": X_LINES, "y": Y_LINES}, IMAGE_SIZE)
    with pytest.raises(SitesynthError, match=expected_message):
        with_length(calibration, endpoints, 2, is_vertical)
