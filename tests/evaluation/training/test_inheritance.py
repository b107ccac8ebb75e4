"""The settings that `train --init RUN` inherits."""

import json
import shutil
from pathlib import Path

import pytest

pytest.importorskip("torch")

from support.files import read_json
from support.tiny_fit import TINY_MODEL_NAME, extract_tiny_model
from support.training import run_entry_script, write_rectangle_dataset

from sitesynth.evaluation.models.checkpoint import read_model_checkpoint
from sitesynth.evaluation.training.inheritance import build_inherited_train_config

pytestmark = pytest.mark.torch
INHERITED_NAMES = {"model", "backbone", "light_heads", "image_size", "crop_size"}


@pytest.fixture(autouse=True)
def tiny_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_tiny_model()


def read_model_config(directory):
    return read_model_checkpoint(Path(directory)).model_config


def test_train_inherits_the_settings_and_the_category_order_and_resumes_without_init():
    dataset_path = write_rectangle_dataset(Path("dataset"))
    content = read_json(dataset_path)
    content["categories"].insert(0, {"id": 0, "name": "bus"})
    dataset_path.write_text(json.dumps(content))
    arguments = ["--data", dataset_path, "--init", TINY_MODEL_NAME, "--out", "run", "--steps", 1, "--set=batch_size=2"]
    run_entry_script("train", *arguments)
    expected_settings = read_model_config(TINY_MODEL_NAME).train_config.model_dump(include=INHERITED_NAMES)
    assert read_model_config("run").train_config.model_dump(include=INHERITED_NAMES) == expected_settings
    assert read_model_config("run").categories == ("car", "bus")

    shutil.rmtree(TINY_MODEL_NAME)
    run_entry_script("train", *arguments)
    assert read_model_checkpoint(Path("run")).trainer_state.step == 1


def test_overrides_take_precedence_over_inherited_settings():
    config = build_inherited_train_config(None, "default", {"init": TINY_MODEL_NAME, "image_size": 200}, Path("run"))
    assert config.model == "one-stage"
    assert config.image_size == 200


def test_another_model_type_inherits_the_backbone_but_not_the_sizes():
    config = build_inherited_train_config("pose", "default", {"init": TINY_MODEL_NAME}, Path("run"))
    assert config.backbone == "test_resnet"
    assert config.crop_size == 112
