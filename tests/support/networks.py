"""Configurations and inputs for tests of the networks in `evaluation.models`. Requires torch."""

import torch

from sitesynth.evaluation.config import ModelConfig, build_train_config


def build_test_model_config(model="faster-rcnn", preset="default", categories=("car",), **settings):
    if preset == "default":
        settings = {"backbone": "test_resnet", "init": "scratch"} | settings
    return ModelConfig(train_config=build_train_config(model, preset, settings), categories=categories, has_yaw=True)


def build_target(boxes=(), ignore_boxes=(), unlabelled_classes=(False, False)):
    return {
        "boxes": torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
        "labels": torch.ones(len(boxes), dtype=torch.int64),
        "yaws": torch.full([len(boxes)], 30.0),
        "ignore_boxes": torch.tensor(ignore_boxes, dtype=torch.float32).view(-1, 4),
        "unlabelled_classes": torch.tensor(unlabelled_classes),
    }


def sample_noise_images(*shape):
    """Reset torch's seed, and return random uint8 images of shape (*shape, 3)."""
    torch.manual_seed(0)
    return torch.randint(256, (*shape, 3), dtype=torch.uint8)
