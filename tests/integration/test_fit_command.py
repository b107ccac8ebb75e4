"""`sitesynth fit` from footage to a detector, including scene estimation."""

import json
import re
import shutil

import numpy as np
import pytest

pytest.importorskip("torch")

from pycocotools.coco import COCO
from support.commands import run_cli
from support.files import read_directory_contents, read_json
from support.footage import SyntheticCamera, generate_traffic, write_frame_directory
from support.training import TINY_MODEL_OPTIONS, run_entry_script, write_rectangle_dataset

from sitesynth.evaluation.inference.loading import load_predictor

pytestmark = [pytest.mark.blender, pytest.mark.slow, pytest.mark.torch]

# The legacy names of crop_size, image_size and max_steps.
TRAIN_SETTINGS = ("backbone=test_resnet", "init=scratch", "window=64", "size=130", "most_steps=10")
EARLY_STAGE_OUTPUTS = ("generated", "runs/first", "scene")


@pytest.fixture
def footage_directory(tmp_path):
    camera, rng = SyntheticCamera(420, 9, 20), np.random.default_rng(0)
    frames = [camera.render_frame(generate_traffic(frame_index), rng) for frame_index in range(30)]
    return write_frame_directory(tmp_path / "rue é", frames)


@pytest.fixture
def teacher_directory(tmp_path):
    """A training run as the teacher, which needs no download. It is untrained, so it can validate nothing."""
    dataset_path, run_directory = write_rectangle_dataset(tmp_path / "rectangles"), tmp_path / "teacher"
    options = ["--model", "one-stage", "--steps", 1, *TINY_MODEL_OPTIONS]
    run_entry_script("train", "--data", dataset_path, "--out", run_directory, *options)
    return run_directory


def revert_last_stages(output_directory):
    content = read_json(output_directory / "fit.json")
    for name in ("detector training", "validation", "export"):
        del content["stages"][name]
    (output_directory / "fit.json").write_text(json.dumps(content))
    shutil.rmtree(output_directory / "runs" / "last")
    (output_directory / "model.onnx").unlink()
    (output_directory / "model.safetensors").unlink()


def test_fit_trains_a_detector_and_resumes_at_the_unfinished_stage(footage_directory, teacher_directory, tmp_path):
    output_directory = tmp_path / "fit"
    original_footage = read_directory_contents(footage_directory)
    arguments = ["fit", footage_directory, "--out", output_directory, "--minutes", 0.6, "--teacher", teacher_directory]
    arguments += ["--device", "cpu", *(f"--train-set={setting}" for setting in TRAIN_SETTINGS)]

    assert "Failed validation: the teacher is confident of only 0" in run_cli(*arguments, status=1).stderr
    assert read_directory_contents(footage_directory) == original_footage
    assert load_predictor(output_directory / "model.onnx").categories == ("car",)
    assert (output_directory / "report.html").read_text().count("data:image/jpeg") == 15
    assert str(tmp_path).encode() not in (output_directory / "model.onnx").read_bytes()
    assert len(COCO(output_directory / "generated" / "train.json").anns) > 2

    original_outputs = read_directory_contents(output_directory, *EARLY_STAGE_OUTPUTS)
    revert_last_stages(output_directory)
    assert re.findall(r"Stage (\d)", run_cli(*arguments, status=1).stderr) == ["6", "7", "8"]
    assert read_directory_contents(output_directory, *EARLY_STAGE_OUTPUTS) == original_outputs
    assert (output_directory / "model.onnx").exists()
    assert (output_directory / "model.safetensors").exists()
