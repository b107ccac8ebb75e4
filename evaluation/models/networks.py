"""Construction of the network for a model configuration.

Every network returns its losses by name from `forward(images, targets)`, and its outputs by name from `predict`.
"""

from typing import TypeAlias

import torch

from ..config import ModelConfig
from .deeplab import DeepLab
from .one_stage import OneStageDetector
from .pose import PoseNet
from .rcnn import RCNN

Network: TypeAlias = RCNN | OneStageDetector | DeepLab | PoseNet

_NETWORK_CLASSES: dict[str, type[Network]] = {
    "faster-rcnn": RCNN,
    "mask-rcnn": RCNN,
    "one-stage": OneStageDetector,
    "deeplab": DeepLab,
    "pose": PoseNet,
}


def build_network(config: ModelConfig) -> Network:
    """Build a randomly initialized network in channels-last memory format."""
    network = _NETWORK_CLASSES[config.train_config.model](config)
    return network.to(memory_format=torch.channels_last)
