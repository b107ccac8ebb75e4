"""Ground-truth cameras for the calibration solvers. OpenCV projects the points, independently of `Camera`."""

import cv2
import numpy as np
import pytest

from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles

IMAGE_SIZE = (1920, 1080)
IMAGE_CENTRE = (959.5, 539.5)
GROUND_POINTS = np.array(
    [(-4, 1, 0), (5, 0, 0), (9, 14, 0), (-9, 12, 0), (0, 6, 0), (2, 22, 0), (-6, 25, 0), (3, 3, 0)], float
)


def build_camera(pan=8, tilt=25, roll=2, position=(1, -11, 8), focal=1400, principal_point=IMAGE_CENTRE, distortion=()):
    rotation = rotation_from_angles(pan, tilt, roll)
    return Camera(IMAGE_SIZE, (focal, focal), principal_point, rotation, np.array(position, float), distortion)


def project_with_opencv(camera, world_points, noise_px=0):
    """Project (..., 3) points to (..., 2) pixels, and add Gaussian noise with a fixed seed."""
    world_points = np.array(world_points, float)
    distortion = np.array(camera.distortion or [0.0] * 5)
    translation = -camera.rotation @ camera.position
    pixels, _ = cv2.projectPoints(
        world_points.reshape(-1, 3), camera.rotation, translation, camera.intrinsic_matrix, distortion
    )
    noise = np.random.default_rng(0).normal(0, noise_px, pixels.shape)
    return (pixels + noise).reshape(*world_points.shape[:-1], 2)


def assert_recovers_camera(calibration, expected_camera, tolerance=1e-4):
    assert calibration.camera.focal == pytest.approx(expected_camera.focal, rel=tolerance)
    assert calibration.camera.position == pytest.approx(expected_camera.position, abs=15 * tolerance)
    assert calibration.camera.rotation == pytest.approx(expected_camera.rotation, abs=tolerance)
