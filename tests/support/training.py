"""Tiny datasets and models, and in-process calls of the entry scripts of `evaluation`."""

import importlib
import json
import sys
from argparse import ArgumentParser

import numpy as np
import pytest

from .commands import run_cli
from .files import read_json, save_image

TINY_SCENE = """
format = 1

[camera]
size = [128, 96]
focal = 150
height = 6
tilt = 30

[[regions]]
pixels = [[10, 25], [118, 25], [118, 80], [10, 80]]

[[populations]]
category = "car"
count = [1, 2]

[randomize]
preset = "baseline"

[output]
val_share = 0
quality = "draft"
"""
TINY_MODEL_OPTIONS = ["--backbone", "test_resnet", "--init", "scratch", "--device", "cpu", "--precision", "fp32"]
"""timm's test backbone, which needs no download."""


def get_module_command(script_name):
    return [sys.executable, "-P", "-m", f"sitesynth.evaluation.{script_name}"]


def run_entry_script(script_name, *arguments):
    """Run "train", "predict", "score" or "export" in this process. Errors propagate."""
    script = importlib.import_module(f"sitesynth.evaluation.{script_name}")
    parser = ArgumentParser()
    script.add_arguments(parser)
    script.run_from_arguments(parser.parse_args([str(argument) for argument in arguments]))


def build_set_options(**settings):
    return [f"--set={name}={json.dumps(value)}" for name, value in settings.items()]


def compute_scores(model, dataset_path, output_directory):
    run_entry_script("score", model, "--data", dataset_path, "--out", output_directory / "scores.json")
    return read_json(output_directory / "scores.json")["scores"]


def read_logged_scalars(run_directory, tag):
    """Return the (step, value) pairs of a TensorBoard tag."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run_directory / "logs")).Reload().Scalars(tag)
    return [(event.step, event.value) for event in events]


def generate_tiny_dataset(tmp_path_factory):
    """Render six frames once per process, and return the path of their COCO file."""
    pytest.importorskip("bpy")
    directory = tmp_path_factory.getbasetemp() / "données"
    if not (directory / "train.json").exists():
        scene_path = directory.with_name("tiny.toml")
        scene_path.write_text(TINY_SCENE)
        run_cli("generate", "--scene", scene_path, "--frames", 6, "--workers", 1, "--out", directory)
    return directory / "train.json"


def write_rectangle_dataset(directory, suffix=".png", background_level=60):
    """Write four 128x96 images with one rectangular car each, without Blender, and return their COCO file's path."""
    directory.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for image_id in range(1, 5):
        left, top, width, height = 15 * image_id, 10 * image_id, 40, 30
        right, bottom = left + width, top + height
        image = np.full((96, 128, 3), background_level, np.uint8)
        image[top:bottom, left:right] = (230, 40, 40)
        save_image(directory / f"{image_id}{suffix}", image)
        images.append({"id": image_id, "file_name": f"{image_id}{suffix}", "width": 128, "height": 96})
        annotations.append(
            {
                "id": image_id,
                "image_id": image_id,
                "category_id": 1,
                "bbox": [left, top, width, height],
                "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
                "yaw_view": 70.0,
            }
        )
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "car"}]}
    (directory / "train.json").write_text(json.dumps(content))
    return directory / "train.json"
