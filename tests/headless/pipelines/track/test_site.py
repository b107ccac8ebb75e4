from pathlib import Path

import numpy as np
import pytest
from support.tracking import SMALL_CAMERA, SMALL_SCENE

from sitesynth.common.errors import SitesynthError
from sitesynth.common.footage import DecodeFailures
from sitesynth.common.images import write_image
from sitesynth.headless.pipelines.track.config import TrackConfig
from sitesynth.headless.pipelines.track.site import load_tracking_site
from sitesynth.headless.pipelines.track.source import FrameSource

FIT_GREY_LEVEL = 50
SCENE_GREY_LEVEL = 200
SOURCE = FrameSource("clip.mp4", (640, 360), 25, 0, iter(()), DecodeFailures())


@pytest.fixture(autouse=True)
def fit_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(Path("fit/scene-files/background-1.png"), np.full((180, 320, 3), FIT_GREY_LEVEL, np.uint8))
    write_image(Path("new.png"), np.full((180, 320, 3), SCENE_GREY_LEVEL, np.uint8))
    Path("fit/fit.json").write_text("{}")


def load_site(model_camera=SMALL_CAMERA, **options):
    config = TrackConfig(model="fit", footage="clip.mp4", output_directory="out", **options)
    return load_tracking_site(config, model_camera, SOURCE)


def test_edited_scene_of_the_fit_replaces_the_camera_of_the_model():
    Path("fit/scene.toml").write_text(SMALL_SCENE.replace("height = 9", "height = 12"))
    site = load_site()
    assert site.camera.position[2] == 12
    assert site.camera.size == SOURCE.size
    assert site.background.mean() == FIT_GREY_LEVEL


@pytest.mark.parametrize(("tilt", "expected_grey_level"), [(18, FIT_GREY_LEVEL), (21, SCENE_GREY_LEVEL)])
def test_scene_with_another_camera_defines_its_own_view(tilt, expected_grey_level):
    text = SMALL_SCENE.replace("tilt = 18", f"tilt = {tilt}")
    Path("scene.toml").write_text(f'{text}[[backgrounds]]\npath = "new.png"\n')
    assert load_site(scene="scene.toml").background.mean() == expected_grey_level


def test_model_without_a_camera_requires_a_scene():
    with pytest.raises(SitesynthError, match=r"fit: the model has no camera.*--scene"):
        load_site(model_camera=None)
