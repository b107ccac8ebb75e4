"""Radial distortion, against images that OpenCV distorted."""

import cv2
import numpy as np
import pytest

from sitesynth.addon.core.autocalibration.lens_distortion import estimate_distortion
from sitesynth.addon.core.autocalibration.vanishing_lines import detect_segments
from sitesynth.addon.core.geometry.camera import Camera

SIZE = (640, 400)
CAMERA = Camera(SIZE, (600, 600), (319.5, 199.5), np.eye(3), np.zeros(3))


def project_with_opencv(normalized_points, k1):
    points = np.pad(normalized_points, ((0, 0), (0, 1)), constant_values=1)
    return cv2.projectPoints(points, np.zeros(3), np.zeros(3), CAMERA.intrinsic_matrix, np.array([k1, 0, 0, 0]))[0][
        :, 0
    ]


def estimate_camera_from_lines(k1, seed):
    rng = np.random.default_rng(seed)
    image = np.full((*SIZE[::-1], 3), 90, np.uint8)
    for start, end in rng.uniform((-0.6, -0.38), (0.6, 0.38), (14, 2, 2)):
        pixels = project_with_opencv(np.linspace(start, end, 80), k1)
        cv2.polylines(image, [np.round(16 * pixels).astype(np.int32)], False, (230, 230, 230), 3, cv2.LINE_AA, 4)
    return estimate_distortion(SIZE, detect_segments(image).endpoints).apply_to_camera(CAMERA)


@pytest.mark.parametrize("seed", range(3))
def test_estimate_distortion_recovers_barrel_distortion(seed):
    points = np.array([(0.45, 0.25), (-0.4, 0.1), (0.1, -0.3)])
    camera = estimate_camera_from_lines(-0.3, seed)
    assert camera.normalized_to_pixels(points) == pytest.approx(project_with_opencv(points, -0.3), abs=5)


@pytest.mark.parametrize("seed", range(3))
def test_estimate_distortion_finds_none_in_straight_lines(seed):
    assert estimate_camera_from_lines(0.0, seed).distortion == ()


def test_estimate_distortion_accepts_an_image_without_lines():
    assert estimate_distortion(SIZE, np.empty((0, 2, 2))).strength == 0
