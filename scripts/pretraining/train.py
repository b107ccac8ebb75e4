"""Train the one-stage model's starting weights on the frames of render.py.

    python scripts/pretraining/train.py DIR --out evaluation/models/weights/BACKBONE.safetensors

The file holds the heads, and the change that training made to the backbone's ImageNet weights.
"""

import argparse
from pathlib import Path

import torch
from batches import BatchSampler
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils import parametrize

from sitesynth.common.categories import CATEGORY_IDS
from sitesynth.common.training.device import select_device
from sitesynth.evaluation.config import ModelConfig, build_train_config
from sitesynth.evaluation.models.initialization import BACKBONE_PREFIX, initialize_weights
from sitesynth.evaluation.models.networks import build_network
from sitesynth.evaluation.models.yaw import YAW_BIN_COUNT
from sitesynth.evaluation.training.optimizer import build_optimizer, compute_learning_rate, set_learning_rate

BACKBONE_LR_FACTOR = 0.1
MAX_GRADIENT_NORM = 10.0
YAW_LOSS_FACTOR = 5
YAW_HARMONIC_COUNT = 4
LOG_INTERVAL_STEPS = 200


class HarmonicWeights(nn.Module):
    """Parametrizes the yaw head's rows as a Fourier series over the bins, so that each object trains all of them."""

    basis: Tensor

    def __init__(self) -> None:
        super().__init__()
        angles = torch.arange(YAW_BIN_COUNT) * (2 * torch.pi / YAW_BIN_COUNT)
        phases = torch.outer(angles, torch.arange(1, YAW_HARMONIC_COUNT + 1))
        self.register_buffer("basis", torch.cat([phases.cos(), phases.sin()], 1))

    def forward(self, coefficients: Tensor) -> Tensor:
        return self.basis @ coefficients

    def right_inverse(self, weight: Tensor) -> Tensor:
        return self.basis.pinverse() @ weight


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frame_directory", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--backbone", default="convnext_atto")
    parser.add_argument("--steps", type=int, default=3600)
    parser.add_argument("--batch-size", type=int, default=4)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    device = select_device("auto")
    overrides = {"backbone": arguments.backbone, "backbone_lr_factor": BACKBONE_LR_FACTOR, "freeze_depthwise": True}
    train_config = build_train_config("one-stage", overrides=overrides)
    model_config = ModelConfig(train_config=train_config, categories=tuple(CATEGORY_IDS), has_yaw=True)
    network = build_network(model_config)
    initialize_weights(network, model_config)
    initial_weights = {key: tensor.clone() for key, tensor in network.state_dict().items()}
    assert isinstance(network.yaw_head, nn.Linear)
    parametrize.register_parametrization(network.yaw_head, "weight", HarmonicWeights())
    network.to(device).train()
    optimizer = build_optimizer(network, train_config)
    sampler = BatchSampler(arguments.frame_directory, device)

    loss_sums = torch.zeros(3, device=device)
    for step in range(arguments.steps):
        set_learning_rate(optimizer, compute_learning_rate(train_config, step / arguments.steps))
        images, targets = sampler.sample_batch(arguments.batch_size)
        losses = network(images, targets)
        optimizer.zero_grad()
        (losses["class"] + losses["box"] + YAW_LOSS_FACTOR * losses["pose"]).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        loss_sums += torch.stack(list(losses.values())).detach()
        if (step + 1) % LOG_INTERVAL_STEPS == 0:
            mean_losses = zip(losses, (loss_sums / LOG_INTERVAL_STEPS).tolist(), strict=True)
            print(step + 1, *(f"{name} {loss:.3f}" for name, loss in mean_losses), flush=True)
            loss_sums.zero_()

    parametrize.remove_parametrizations(network.yaw_head, "weight")
    tensors = {
        key: (tensor - initial_weights[key] if key.startswith(BACKBONE_PREFIX) else tensor).half().contiguous()
        for key, tensor in network.cpu().state_dict().items()
        if tensor.is_floating_point() and not tensor.equal(initial_weights[key])
    }
    save_file(tensors, arguments.out)


if __name__ == "__main__":
    main()
