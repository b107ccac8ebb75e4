"""Tests of Metashape's calibration XML, against the projection formula of its frame camera."""

import numpy as np
import pytest
from support.calibration_files import read_from_contents

from sitesynth.common.errors import SitesynthError

PARAMETERS = {
    "f": 1400,
    "cx": -21.5,
    "cy": 13,
    "b1": 3,
    "k1": -0.12,
    "k2": 0.08,
    "k3": -0.03,
    "p1": 0.002,
    "p2": -0.001,
}


def format_elements(parameters):
    return "".join(f"<{name}>{value}</{name}>" for name, value in parameters.items())


def format_calibration(**overrides):
    parameters = {"projection": "frame", "width": 1920, "height": 1080} | PARAMETERS | overrides
    return f"<calibration>{format_elements(parameters)}</calibration>"


def project_like_metashape(points, f, cx, cy, b1, k1, k2, k3, k4, p1, p2):
    """Return (N, 2) pixels whose origin is the top-left corner of the image."""
    x, y = points.T
    r2 = x**2 + y**2
    scale = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3 + k4 * r2**4
    distorted_x = x * scale + p1 * (r2 + 2 * x**2) + 2 * p2 * x * y
    distorted_y = y * scale + p2 * (r2 + 2 * y**2) + 2 * p1 * x * y
    return np.column_stack([960 + cx + distorted_x * (f + b1), 540 + cy + distorted_y * f])


@pytest.mark.parametrize("k4", [0, 0.02, -0.03])
def test_metashape_calibration_is_converted(tmp_path, k4):
    camera = read_from_contents(tmp_path, format_calibration(k4=k4)).build_provisional_camera()
    points = np.random.default_rng(0).uniform((-0.7, -0.4), (0.7, 0.4), (200, 2))
    expected_pixels = project_like_metashape(points, k4=k4, **PARAMETERS) - 0.5
    assert camera.normalized_to_pixels(points) == pytest.approx(expected_pixels, abs=0.05)


def test_metashape_sensor_uses_adjusted_calibration(tmp_path):
    calibrations = "".join(
        f'<calibration type="frame" class="{name}"><resolution width="1920" height="1080"/><f>{focal}</f></calibration>'
        for name, focal in (("initial", 1300), ("adjusted", 1400))
    )
    text = f'<document><chunk><sensors><sensor id="0" type="frame">{calibrations}</sensor></sensors></chunk></document>'
    intrinsics = read_from_contents(tmp_path, text).intrinsics
    assert intrinsics.focal == (1400, 1400)
    assert intrinsics.principal_point == (959.5, 539.5)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"projection": "equisolid_fisheye"}, "'equisolid_fisheye' is not supported"),
        ({"b2": -4}, "skew is not supported"),
        ({"p3": 0.2}, "p3 and p4"),
        ({"k4": -3}, "cannot represent the distortion"),
    ],
)
def test_metashape_calibration_without_opencv_equivalent_is_refused(tmp_path, overrides, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        read_from_contents(tmp_path, format_calibration(**overrides))
