"""The optimizer and the learning rate schedule."""

import math

import torch
from torch import nn
from torch.optim import Optimizer

from ..config import TrainConfig

SGD_MOMENTUM = 0.9
MILESTONE_DECAY_FACTOR = 0.1
WARMUP_PROGRESS_OFFSET = 1e-3
"""It makes the learning rate of the first step positive."""


def build_optimizer(network: nn.Module, config: TrainConfig) -> Optimizer:
    """Build an optimizer with parameter groups for the heads and the backbone. Checkpoints depend on that order."""
    head_parameters: list[nn.Parameter] = []
    backbone_parameters: list[nn.Parameter] = []
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            (backbone_parameters if name.startswith("backbone.") else head_parameters).append(parameter)
    groups = [
        {"params": head_parameters, "lr_factor": 1.0},
        {"params": backbone_parameters, "lr_factor": 1.0 if config.init == "scratch" else config.backbone_lr_factor},
    ]
    if config.optimizer == "sgd":
        return torch.optim.SGD(groups, config.learning_rate, momentum=SGD_MOMENTUM, weight_decay=config.weight_decay)
    return torch.optim.AdamW(groups, config.learning_rate, weight_decay=config.weight_decay, fused=True)


def compute_learning_rate(config: TrainConfig, progress: float) -> float:
    """Apply linear warm-up and cosine or step decay. `progress` is the completed fraction of the run."""
    warmup_factor = 1.0
    if config.warmup_fraction:
        warmup_factor = min((progress + WARMUP_PROGRESS_OFFSET) / config.warmup_fraction, 1)
    if config.lr_milestones == "cosine":
        return config.learning_rate * warmup_factor * (1 + math.cos(math.pi * progress)) / 2
    passed_milestone_count = sum(progress >= milestone for milestone in config.lr_milestones)
    return config.learning_rate * warmup_factor * MILESTONE_DECAY_FACTOR**passed_milestone_count


def set_learning_rate(optimizer: Optimizer, learning_rate: float) -> None:
    """Set the learning rate of each parameter group of `build_optimizer`, scaled by the group's factor."""
    for group in optimizer.param_groups:
        group["lr"] = learning_rate * group["lr_factor"]
