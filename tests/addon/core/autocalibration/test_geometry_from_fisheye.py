"""`setup` on footage that has an image circle."""

import numpy as np
import pytest
from support.box_tracks import sample_person
from support.files import save_image
from support.fisheye import SIZE, build_fisheye_camera, compute_opencv_box, draw_circular_image

from sitesynth.addon.core.autocalibration.detections import FootageDetections
from sitesynth.addon.core.autocalibration.pipeline import estimate_scene
from sitesynth.addon.core.calibration.image_circle import get_image_circle
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.site.site import Site
from sitesynth.common.datasets.records import Detection
from sitesynth.common.errors import SitesynthError
from sitesynth.tracking.calibration.provenance import is_camera_calibrated

CAMERA = build_fisheye_camera(tilt=85, field_of_view=184, height=3.2)
FRAME_COUNT = 8


@pytest.fixture
def footage_directory(tmp_path):
    directory = tmp_path / "footage"
    directory.mkdir()
    for index in range(FRAME_COUNT):
        save_image(directory / f"{index}.jpg", draw_circular_image(SIZE, get_image_circle(CAMERA)))
    return directory


def test_camera_is_estimated_from_the_image_circle_and_the_boxes_of_people(tmp_path, footage_directory):
    rng = np.random.default_rng(0)

    def detect_person():
        vertices = sample_person(rng) + np.append(rng.uniform(-6, 6, 2), 0)
        return Detection(0, "person", compute_opencv_box(CAMERA, vertices), 0.9)

    detections = FootageDetections(SIZE, {index: [detect_person() for _ in range(6)] for index in range(FRAME_COUNT)})
    scene_path = estimate_scene(footage_directory, None, tmp_path / "scene.toml", detections).scene_path

    site = Site(read_scene_config(scene_path))
    assert site.categories == ["person"]
    assert site.camera.position[2] == pytest.approx(3.2, rel=0.08)
    assert site.camera.rotation[:, 2] @ CAMERA.rotation[:, 2] > np.cos(np.radians(3))
    assert np.mean(site.camera.outside_circle_mask != CAMERA.outside_circle_mask) < 0.01
    assert not is_camera_calibrated(scene_path.read_text(), site.scene.camera)


def test_footage_without_objects_is_refused_with_the_remedy(tmp_path, footage_directory):
    with pytest.raises(SitesynthError, match=r"image circle of a fisheye lens.*--model fisheye"):
        estimate_scene(footage_directory, None, tmp_path / "scene.toml")
