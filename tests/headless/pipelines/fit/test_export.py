import shutil

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

from support.tiny_fit import extract_archive

from sitesynth import api
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.site.site import Site
from sitesynth.evaluation.inference.loading import load_predictor
from sitesynth.headless.pipelines.fit.export import export_detector
from sitesynth.headless.pipelines.fit.layout import FitLayout
from sitesynth.headless.pipelines.fit.verdict import Validation, write_validation

pytestmark = pytest.mark.torch

REGION_PIXELS = [(8, 16), (88, 16), (88, 54), (8, 54)]


def test_exported_files_carry_the_camera_region_and_threshold_when_moved(tmp_path):
    extract_archive("fit/fits.tar.xz", tmp_path)
    layout = FitLayout(tmp_path / "fit")
    layout.student_directory.mkdir(parents=True)
    shutil.copy(tmp_path / "finished" / "model.safetensors", layout.student_directory)
    measurements = {name: 0 for name, field in Validation.model_fields.items() if field.is_required()}
    measurements["threshold"] = 0.65
    write_validation(layout.validation_path, Validation(**measurements))
    site = Site(read_scene_config(tmp_path / "scene.toml", [{"camera": {"distortion": [-0.1, 0, 0, 0]}}]))

    export_detector(layout, site)

    assert load_predictor(layout.model_path, "cpu").confident_score == 0.65
    world_points = np.array([(0, 10, 0), (2, 8, 1.5)])
    for path in (layout.onnx_path, layout.yolo_path):
        assert str(tmp_path).encode() not in path.read_bytes()
        detector = api.Detector(shutil.copy(path, tmp_path / "moved.onnx"))
        assert detector.threshold == 0.65
        np.testing.assert_allclose(
            detector.camera.project_points(world_points), site.camera.project_points(world_points)
        )
        (outline,) = detector.region_of_interest
        distances = [cv2.pointPolygonTest(outline.astype(np.float32), pixel, True) for pixel in REGION_PIXELS]
        assert distances == pytest.approx([0] * 4, abs=0.6)
