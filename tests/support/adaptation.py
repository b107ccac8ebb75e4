"""Tiny datasets and adapters, and in-process execution of the adaptation commands."""

import importlib
import json
from argparse import ArgumentParser

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as mask_utils

from sitesynth.adaptation.config import ADAPTER_FILENAME, GanConfig
from sitesynth.adaptation.data.demonstration import write_demonstration_dataset

TINY_GAN_OPTIONS = ["--device", "cpu", "--set", "pretrained=false", "--set", "crop_size=32", "--set", "batch_size=2"]
TRAFFIC_SIZE = (240, 160)


def run_adaptation(command, *arguments):
    """Run the entry script `command`, which is "train" or "apply", in this process."""
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)  # Accelerate keeps the precision of the first run
    script = importlib.import_module(f"sitesynth.adaptation.{command}")
    parser = ArgumentParser()
    script.add_arguments(parser)
    script.run_from_arguments(parser.parse_args([str(argument) for argument in arguments]))


def write_domain_datasets(directory, frame_count=4):
    """Write the datasets `directory`/synthetic and `directory`/real, and return the options that name them."""
    synthetic = write_demonstration_dataset(directory / "synthetic", "synthetic", frame_count)
    real = write_demonstration_dataset(directory / "real", "real", frame_count)
    return ["--synthetic", synthetic, "--real", real]


def write_random_adapter(directory):
    """Write an untrained adapter for cars and people, amplified so that it changes almost every pixel."""
    import torch

    from sitesynth.adaptation.models.checkpoint import CheckpointMetadata, GanCheckpoint, write_gan_checkpoint
    from sitesynth.adaptation.models.generators import build_generator

    torch.manual_seed(0)
    generator = build_generator(GanConfig())
    generator.coefficient_network[-2].weight.data *= 10
    metadata = CheckpointMetadata(gan_config=GanConfig(), categories=("car", "person"))
    checkpoint = GanCheckpoint(metadata, generator.state_dict(prefix="generators.real."))
    write_gan_checkpoint(checkpoint, directory / ADAPTER_FILENAME)
    return directory


def write_traffic_frames(directory, name_pattern="Frame {:02}.PNG", is_camera_shaking=False):
    """Write 12 frames of a car with its shadow and a person, with varying exposure. Return {category: mask} of each."""
    rng = np.random.default_rng(0)
    width, height = TRAFFIC_SIZE
    background = cv2.resize(rng.uniform(70, 190, (20, 30, 3)), (300, 200), interpolation=cv2.INTER_NEAREST)
    directory.mkdir()
    masks = []
    for index in range(12):
        x, y = rng.integers(0, 40, 2)
        if not is_camera_shaking:
            x = y = 0
        image = background[y : y + height, x : x + width].copy()
        car, person = np.zeros((2, height, width), bool)
        car[100:124, 15 * index : 15 * index + 50] = True
        person[20:60, 210 - 17 * index : 222 - 17 * index] = True
        image[np.roll(car, 12, axis=0)] *= 0.75
        image[car] = (230, 20, 20)
        image[person] = (10, 10, 40)
        image = image * rng.uniform(0.85, 1.1) + rng.normal(0, 2, image.shape)
        Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(directory / name_pattern.format(index + 1))
        masks.append({"car": car, "person": person})
    return masks


def edit_json(path, edit, indent=None):
    """Call `edit` on the parsed content of `path`, and write the content back."""
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content, indent=indent))


def delete_annotations(path, *annotation_ids):
    """Delete annotations from a COCO file and reformat it, as a user would in a text editor."""

    def filter_annotations(coco):
        coco["annotations"] = [entry for entry in coco["annotations"] if entry["id"] not in annotation_ids]

    edit_json(path, filter_annotations, indent=4)


def read_pixels(path):
    """Read (H, W, 3) RGB as signed integers, so that images can be subtracted."""
    with Image.open(path) as image:
        return np.array(image.convert("RGB"), int)


def read_masks(annotation_path, **expected_values):
    """Return {file name: masks} for the annotations that have `expected_values`, decoded by pycocotools."""
    coco = json.loads(annotation_path.read_text())
    return {
        image["file_name"]: [
            mask_utils.decode(annotation["segmentation"]) > 0
            for annotation in coco["annotations"]
            if annotation["image_id"] == image["id"] and expected_values.items() <= annotation.items()
        ]
        for image in coco["images"]
    }


def dilate_union(masks, radius):
    kernel = np.ones((2 * radius + 1, 2 * radius + 1))
    return cv2.dilate(np.any(masks, axis=0).astype(np.uint8), kernel) > 0


def call_before_step(monkeypatch, step, callback):
    """Call `callback(trainer)` when the GAN trainer has completed `step` steps."""
    from sitesynth.adaptation.trainer import GanTrainer

    train_step = GanTrainer.train_step

    def train_step_with_callback(trainer, batch):
        if trainer.step == step:
            callback(trainer)
        return train_step(trainer, batch)

    monkeypatch.setattr(GanTrainer, "train_step", train_step_with_callback)


def train_until_step(monkeypatch, step, *arguments):
    """Run `train`, and interrupt it after `step` steps, leaving the checkpoint of that step."""

    def raise_interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        call_before_step(patch, step, raise_interrupt)
        run_adaptation("train", "--save-every", 0, *arguments)


def read_scalars(run_directory, tag):
    """Return the (step, value) pairs of a TensorBoard curve."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run_directory / "logs")).Reload().Scalars(tag)
    return [(event.step, event.value) for event in events]
