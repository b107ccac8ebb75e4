import cv2
import numpy as np
import pytest
from support.scenes import build_site

from sitesynth.common.errors import SitesynthError


def test_camera_rvec_and_tvec_agree_with_opencv():
    rvec, tvec = [1.9, 0.2, -0.1], [0.5, 3, 9]
    camera = build_site({"height": None, "rvec": rvec, "tvec": tvec}).camera
    points = np.array([[1.0, 2, 0]])
    expected, _ = cv2.projectPoints(points, np.array(rvec), np.array(tvec), camera.intrinsic_matrix, None)
    assert camera.project_points(points) == pytest.approx(expected[:, 0])


def test_camera_at_half_size_preserves_pixel_centres():
    camera = build_site({"size": [640, 480], "principal_point": [319.5, 239.5]}, output={"size": [320, 240]}).camera
    assert camera.principal_point == (159.5, 119.5)
    assert camera.focal == (500, 500)


def test_output_size_with_another_aspect_ratio_is_rejected():
    with pytest.raises(SitesynthError, match=r"aspect ratio of camera\.size 1080x1920, got 1920x1080"):
        build_site({"size": [1080, 1920]}, output={"size": [1920, 1080]})


def test_non_invertible_distortion_is_rejected():
    with pytest.raises(SitesynthError, match="camera: the lens distortion is not invertible"):
        build_site({"size": [1920, 1080], "distortion": [-0.3, 0]})


def test_distortion_that_is_non_invertible_at_minimum_zoom_is_rejected():
    camera = {"size": [1000, 600], "distortion": [-0.3]}
    build_site(camera)
    with pytest.raises(SitesynthError, match=r"randomize\.camera\.zoom: the lens distortion is not invertible"):
        build_site(camera, randomize={"camera": {"enabled": True, "zoom": [0.7, 1]}})


@pytest.mark.parametrize(
    ("camera", "message"),
    [({"height": -2}, "not above the ground"), ({"height": 0}, "not above the ground"), ({"tilt": -40}, "no ground")],
)
def test_camera_without_visible_ground_is_rejected(camera, message):
    with pytest.raises(SitesynthError, match=message):
        build_site(camera)
