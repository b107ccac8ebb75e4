import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles, rotation_to_angles

SEEDS = st.integers(0, 10**6)
MAX_COEFFICIENTS = np.array([0.2, 0.05, 0.003, 0.003, 0.01, 0.02, 0.01, 0.005, 0.002, 0.001, 0.002, 0.001])


def sample_camera(rng):
    distortion = (rng.uniform(-1, 1, 12) * MAX_COEFFICIENTS)[: rng.choice([0, 5, 8, 12])]
    rotation = rotation_from_angles(rng.uniform(-180, 180), rng.uniform(5, 90), rng.uniform(-20, 20))
    focal = tuple(rng.uniform(1200, 1500, 2))
    principal_point = tuple(rng.uniform((600, 320), (680, 400)))
    return Camera((1280, 720), focal, principal_point, rotation, rng.uniform(2, 20, 3), tuple(distortion))


@given(SEEDS)
def test_project_points_and_to_json_agree_with_opencv(seed):
    rng = np.random.default_rng(seed)
    camera = sample_camera(rng)
    pixels = np.vstack([rng.uniform(0, camera.size, (50, 2)), camera.image_corners])
    points = camera.position + camera.compute_rays(pixels) * rng.uniform(1, 50, (len(pixels), 1))
    exported = {key: np.array(value) for key, value in camera.to_json().items()}
    rvec, _ = cv2.Rodrigues(exported["R"])
    opencv_pixels, _ = cv2.projectPoints(points, rvec, exported["t"], exported["K"], exported["distortion"])
    assert opencv_pixels[:, 0] == pytest.approx(pixels, abs=0.01)
    assert camera.project_points(points) == pytest.approx(pixels, abs=0.01)


@given(SEEDS)
def test_distortion_is_invertible_far_outside_the_image(seed):
    rng = np.random.default_rng(seed)
    camera = sample_camera(rng)
    pixels = rng.uniform(-3000, 4000, (100, 2))
    assert camera.normalized_to_pixels(camera.pixels_to_normalized(pixels)) == pytest.approx(pixels, abs=0.02)


def test_rotation_from_angles_follows_the_documented_conventions():
    assert rotation_from_angles(0, 0, 0)[2] == pytest.approx((0, 1, 0))
    assert rotation_from_angles(90, 0, 0)[2] == pytest.approx((-1, 0, 0))
    assert rotation_from_angles(0, 90, 0)[2] == pytest.approx((0, 0, -1))
    assert rotation_from_angles(0, 0, 10)[0][2] < 0  # a positive roll lowers the camera's right side


@given(st.floats(-179, 179), st.floats(-89, 89), st.floats(-179, 179))
def test_rotation_to_angles_inverts_rotation_from_angles(pan, tilt, roll):
    assert rotation_to_angles(rotation_from_angles(pan, tilt, roll)) == pytest.approx((pan, tilt, roll), abs=1e-6)
