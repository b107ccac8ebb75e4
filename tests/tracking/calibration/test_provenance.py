import tomllib
from types import SimpleNamespace

import pytest
from support.box_tracks import build_camera

from sitesynth.addon.core.autocalibration.camera_estimation import CameraEstimate
from sitesynth.addon.core.autocalibration.objective import CameraHypothesis
from sitesynth.addon.core.autocalibration.scene_writer import build_camera_section, format_scene_file
from sitesynth.addon.core.autocalibration.summary import describe_camera
from sitesynth.addon.core.config.camera import CameraConfig
from sitesynth.tracking.calibration.provenance import is_camera_calibrated


@pytest.fixture
def estimated_text():
    camera = build_camera(height=7.34, tilt=18.26)
    estimate = CameraEstimate(camera, CameraHypothesis(0, 0, 0, 0), None, 0.06, 1.8)
    geometry = SimpleNamespace(estimate=estimate, verification="", is_verified=False)
    return format_scene_file([describe_camera(geometry)], [build_camera_section(camera)])


def classify_text(text):
    return is_camera_calibrated(text, CameraConfig.model_validate(tomllib.loads(text)["camera"]))


def test_camera_that_setup_wrote_is_not_calibrated(estimated_text):
    assert not classify_text(estimated_text)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("height = 7.34", "height = 8"),
        ("tilt = 18.26", "tilt = 17"),
        ("roll =", "principal_point = [470, 280]\nroll ="),
        ("# The camera height", "# Measured"),
    ],
)
def test_camera_that_the_user_changed_is_calibrated(estimated_text, old, new):
    assert classify_text(estimated_text.replace(old, new))
