"""Tests of `extrapolate_distortion`, which implements the `unfold` key of a camera."""

import cv2
import numpy as np
import pytest

from sitesynth.addon.core.geometry.camera import Camera
from sitesynth.addon.core.geometry.distortion import extrapolate_distortion


@pytest.mark.parametrize(
    ("k1", "k2", "k3"), [(-0.3, 0, 0), (-0.43, 0.61, -0.69), (0.1, 0.2, -0.5), (-0.45, 0.2, -0.06)]
)
def test_extrapolate_distortion_preserves_centre_and_is_invertible_at_corners(k1, k2, k3):
    coefficients = (k1, k2, 0.001, 0.0, k3)
    extrapolated_coefficients = extrapolate_distortion(coefficients, corner_radius=1.002)
    camera = Camera((1920, 1080), (1100, 1100), (959.5, 539.5), np.eye(3), np.zeros(3), extrapolated_coefficients)
    points = np.linspace((0, 0, 1), (0.45, 0.25, 1), 20)
    expected_pixels, _ = cv2.projectPoints(
        points, np.zeros(3), np.zeros(3), camera.intrinsic_matrix, np.array(coefficients)
    )
    assert camera.project_points(points) == pytest.approx(expected_pixels[:, 0], abs=0.5)


def test_extrapolate_distortion_keeps_invertible_coefficients():
    coefficients = (-0.2, 0.05, 0.001, -0.002, 0.01)
    assert extrapolate_distortion(coefficients, corner_radius=0.7) == coefficients
