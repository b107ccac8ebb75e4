"""`setup` with the pretrained detector, on real footage with a published calibration."""

import json

import numpy as np
import pytest
from support.commands import run_cli
from support.files import get_real_data_path

from sitesynth.addon.core.geometry.camera import rotation_to_angles
from sitesynth.common.footage import Footage
from sitesynth.headless.pipelines import setup

pytest.importorskip("torch")
pytest.importorskip("transformers")
pytestmark = [pytest.mark.torch, pytest.mark.network, pytest.mark.slow]


def test_run_setup_matches_the_calibration_of_a_real_camera(tmp_path, monkeypatch):
    directory = get_real_data_path("cameras/campus")
    monkeypatch.setattr(setup, "DETECTION_BUDGET_SECONDS", 0)  # the minimum of eight frames, on any machine
    estimate = setup.run_setup(setup.SetupConfig(footage=directory / "train", output_path=tmp_path / "campus.toml"))
    calibration = json.loads(run_cli("calibrate", directory / "View_001.xml", "--json").stdout)
    rotation, translation = np.array(calibration["R"]), np.array(calibration["t"])
    _, tilt, _ = rotation_to_angles(estimate.camera.rotation)
    assert estimate.categories == ["person"]
    assert "held-out detections" in estimate.notes[1]
    assert estimate.camera.position[2] == pytest.approx((-rotation.T @ translation)[2], rel=0.07)
    assert tilt == pytest.approx(np.degrees(np.arcsin(-rotation[2, 2])), abs=2)


def test_detect_in_footage_returns_none_without_weights(tmp_path, monkeypatch):
    footage = Footage(get_real_data_path("cameras/campus/train"))
    monkeypatch.setattr(setup, "DEFAULT_DETECTOR", str(tmp_path / "missing"))
    assert setup.detect_in_footage(footage, None) is None
