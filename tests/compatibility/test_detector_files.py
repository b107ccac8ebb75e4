"""Models, training runs and ONNX files that release 0.5.0 wrote.

The networks were trained by 0.5.0 on four images of rectangles, from random weights of which all but eight channels
per layer were zero. Those channels receive no gradient, so the files compress well.

runs.tar.xz has the dataset, a finished one-stage run with its ONNX export, and the same run stopped after 57 of 60
steps. models.tar.xz has the four other models. expected_outputs.json has 0.5.0's predictions for data/0.png.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

import onnx
import torch
from support.files import RELEASE_0_5_0_DATA, read_json
from support.training import build_set_options, run_entry_script

from sitesynth.common.errors import SitesynthError
from sitesynth.common.images import read_image
from sitesynth.evaluation.config import LEGACY_SETTING_NAMES
from sitesynth.evaluation.inference.loading import load_predictor
from sitesynth.evaluation.models.checkpoint import read_model_checkpoint

pytestmark = pytest.mark.torch

DATA_DIRECTORY = RELEASE_0_5_0_DATA / "detector"
EXPECTED_OUTPUTS = read_json(DATA_DIRECTORY / "expected_outputs.json")
TRAIN_OPTIONS = [
    *("--data", "data/train.json", "--model", "one-stage", "--backbone", "test_resnet"),
    *("--init", "start.safetensors", "--steps", 60, "--device", "cpu", "--precision", "fp32"),
]
LEGACY_SETTINGS = {
    "frozen": 0,
    "window": 64,
    "batch": 4,
    "rate": 0.01,
    "wear": 0.2,
    "slack": 1,
    "at_once": 2,
    "colour": 0.1,
    "drops": [0.8],
}
CURRENT_SETTINGS = {LEGACY_SETTING_NAMES[name]: value for name, value in LEGACY_SETTINGS.items()}


def extract_archive(name):
    with tarfile.open(DATA_DIRECTORY / name) as archive:
        archive.extractall(filter="data")


@pytest.fixture(autouse=True)
def extracted_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_archive("runs.tar.xz")


@pytest.fixture
def image(extracted_runs):
    return read_image(Path("data/0.png"))


def detect_top_three(model, image):
    """Return (left, top, width, height, score, yaw) rows."""
    detections = load_predictor(model, "cpu").detect(image, 1)[:3]
    return np.array([(*detection.box, detection.score, detection.yaw) for detection in detections])


def read_onnx_configuration(path):
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    return json.loads(metadata["blueprint"])


@pytest.mark.parametrize("model", ["finished", "finished/model.onnx", "stopped"])
def test_one_stage_detector_predicts_the_same_detections(model, image):
    np.testing.assert_allclose(detect_top_three(model, image), EXPECTED_OUTPUTS[model], atol=0.01)


@pytest.mark.parametrize("model", ["models/faster-rcnn.safetensors", "models/mask-rcnn.safetensors"])
def test_rcnn_predicts_the_same_scores_and_yaws(model, image):
    """These models are barely trained, so their scores tie and the order of their boxes is arbitrary."""
    extract_archive("models.tar.xz")
    expected = np.array(EXPECTED_OUTPUTS[model])
    np.testing.assert_allclose(detect_top_three(model, image)[:, 4:], expected[:, 4:], atol=0.001)


def test_pose_network_predicts_the_same_yaws(image):
    extract_archive("models.tar.xz")
    yaws = load_predictor("models/pose.safetensors", "cpu").estimate_yaws(image, [(2, 3, 20, 30), (40, 9, 30, 20)])
    assert yaws == pytest.approx(EXPECTED_OUTPUTS["models/pose.safetensors"], abs=0.01)


def test_deeplab_predicts_the_same_logits(image):
    extract_archive("models.tar.xz")
    network = read_model_checkpoint(Path("models/deeplab.safetensors")).load_network()
    logits = network.predict(torch.tensor(image))["logits"][:, 32, 48].tolist()
    assert logits == pytest.approx(EXPECTED_OUTPUTS["models/deeplab.safetensors"], abs=1e-4)


@pytest.mark.parametrize("settings", [LEGACY_SETTINGS, CURRENT_SETTINGS], ids=["legacy names", "current names"])
def test_stopped_run_resumes_to_the_weights_of_the_finished_run(settings):
    run_entry_script("train", *TRAIN_OPTIONS, *build_set_options(**settings), "--out", "stopped")
    resumed = read_model_checkpoint(Path("stopped/model.safetensors"))
    assert resumed.trainer_state.step == 60
    # Each of the three steps moves a weight by up to 1e-3, so lost optimizer state would exceed the tolerance.
    torch.testing.assert_close(resumed.weights, read_model_checkpoint(Path("finished")).weights, rtol=1e-3, atol=1e-4)


def test_finished_run_is_not_trained_again():
    original_model = Path("finished/model.safetensors").read_bytes()
    run_entry_script("train", *TRAIN_OPTIONS, *build_set_options(**LEGACY_SETTINGS), "--out", "finished")
    assert Path("finished/model.safetensors").read_bytes() == original_model


def test_stopped_run_rejects_a_changed_setting_that_was_renamed():
    settings = CURRENT_SETTINGS | {"corruption_probability": 0.3}
    with pytest.raises(SitesynthError, match=r"corruption_probability is 0\.3, but the saved run used 0\.2"):
        run_entry_script("train", *TRAIN_OPTIONS, *build_set_options(**settings), "--out", "stopped")


def test_stopped_run_rejects_changed_labels():
    content = read_json(Path("data/train.json"))
    content["annotations"][0]["yaw_view"] = 10
    Path("data/train.json").write_text(json.dumps(content))
    with pytest.raises(SitesynthError, match="label_digest is"):
        run_entry_script("train", *TRAIN_OPTIONS, *build_set_options(**LEGACY_SETTINGS), "--out", "stopped")


def test_finished_run_initializes_a_new_run():
    options = ["--init", "finished", "--steps", 1, *build_set_options(learning_rate=1e-9, crop_size=64, batch_size=2)]
    run_entry_script("train", *TRAIN_OPTIONS, *options, "--out", "fine-tuned")
    source_weights = read_model_checkpoint(Path("finished")).weights
    weights = read_model_checkpoint(Path("fine-tuned")).weights
    for key in ("classifier.weight", "box_tower.0.weight", "yaw_head.weight"):
        torch.testing.assert_close(weights[key], source_weights[key])


def test_export_replaces_the_onnx_file_with_the_same_outputs_and_metadata(image):
    original_configuration = read_onnx_configuration("finished/model.onnx")
    run_entry_script("export", "finished")
    np.testing.assert_allclose(detect_top_three("finished/model.onnx", image), EXPECTED_OUTPUTS["finished"], atol=0.01)
    assert read_onnx_configuration("finished/model.onnx") == original_configuration
