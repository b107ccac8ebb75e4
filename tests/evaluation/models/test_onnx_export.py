import os
import stat
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import onnxruntime
import torch
from support.deployment import compile_with_openvino, extract_tiny_run

from sitesynth.evaluation.inference.loading import load_predictor
from sitesynth.evaluation.models import one_stage
from sitesynth.evaluation.models.checkpoint import read_model_checkpoint, write_model_checkpoint
from sitesynth.evaluation.models.onnx_export import write_onnx

pytestmark = pytest.mark.torch


@pytest.fixture
def tiny_run(tmp_path):
    run_directory, image = extract_tiny_run(tmp_path)
    return read_model_checkpoint(run_directory), image


@pytest.mark.parametrize("bias", [-30, -1e4], ids=["low scores", "scores of zero"])
def test_frame_without_objects_gives_one_finite_row_and_no_detection(tiny_run, tmp_path, bias):
    checkpoint, image = tiny_run
    checkpoint.weights["classifier.bias"][:] = bias
    write_onnx(checkpoint, tmp_path / "model.onnx")
    boxes, _, scores, yaws = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"pixels": image})
    assert scores.tolist() == [0]
    assert np.isfinite([*boxes[0], *yaws]).all()
    assert load_predictor(tmp_path / "model.onnx").detect(image, 1) == []


def test_openvino_matches_onnxruntime_from_its_first_frame(tiny_run, tmp_path, monkeypatch):
    checkpoint, image = tiny_run
    write_onnx(checkpoint, tmp_path / "model.onnx")
    model = compile_with_openvino(tmp_path / "model.onnx", monkeypatch)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for output, expected in zip(model(image).to_tuple(), session.run(None, {"pixels": image}), strict=True):
        np.testing.assert_allclose(output, expected, atol=0.01, equal_nan=False)
    assert all(np.isfinite(output).all() for output in model(np.zeros_like(image)).to_tuple())


@pytest.mark.parametrize("init", ["/home/alice/client/first", r"C:\Users\alice\client\first"])
def test_model_files_have_no_absolute_path_and_follow_the_umask(tiny_run, tmp_path, init):
    checkpoint, _ = tiny_run
    train_config = checkpoint.model_config.train_config.model_copy(update={"init": init})
    model_config = checkpoint.model_config.model_copy(update={"train_config": train_config})
    checkpoint = replace(checkpoint, model_config=model_config)
    previous_umask = os.umask(0o027)
    try:
        write_model_checkpoint(checkpoint, tmp_path / "model.safetensors")
        write_onnx(checkpoint, tmp_path / "model.onnx")
    finally:
        os.umask(previous_umask)
    for path in (tmp_path / "model.safetensors", tmp_path / "model.onnx"):
        assert b"alice" not in path.read_bytes()
        assert load_predictor(path, "cpu").model_config.train_config.init == "first"
        assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_coarse_level_detects_enlarged_objects_in_torch_and_in_onnx(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr(one_stage, "MIN_COARSE_SIZE_PX", 0)  # the tiny model knows only smaller objects
    checkpoint, image = tiny_run
    expected_box = checkpoint.load_network().eval().predict(torch.tensor(image))["boxes"][0].detach().numpy()
    train_config = checkpoint.model_config.train_config.model_copy(update={"coarse_level_count": 2})
    model_config = checkpoint.model_config.model_copy(update={"train_config": train_config})
    checkpoint = replace(checkpoint, model_config=model_config)
    enlarged = image.repeat(4, axis=0).repeat(4, axis=1)

    write_onnx(checkpoint, tmp_path / "model.onnx")
    onnx_boxes, *_ = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"pixels": enlarged})
    torch_boxes = checkpoint.load_network().eval().predict(torch.tensor(enlarged))["boxes"].detach().numpy()
    for boxes in (onnx_boxes, torch_boxes):
        assert np.abs(boxes - 4 * expected_box).max(axis=1).min() < 4
