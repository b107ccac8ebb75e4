"""A yaw classifier for object crops. It converges faster than a detector's yaw head, since it sees only objects."""

import torch
from torch import Tensor, nn

from ..config import ModelConfig
from .backbone import Backbone
from .targets import Target
from .yaw import YAW_BIN_COUNT, compute_yaw_loss, decode_yaws, flip_yaw_bins

FEATURE_STRIDE = 32
DROPOUT_PROBABILITY = 0.3


class PoseNet(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self._yaw_sigma = config.train_config.yaw_sigma
        self.backbone = Backbone(config.train_config, (FEATURE_STRIDE,))
        (features,) = self.backbone(torch.zeros(2, config.square_crop_size, config.square_crop_size, 3))
        self.yaw_head = nn.Sequential(
            nn.Flatten(), nn.Dropout(DROPOUT_PROBABILITY), nn.Linear(features[0].numel(), YAW_BIN_COUNT)
        )

    def forward(self, crops: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        """Compute the loss for (N, crop_size, crop_size, 3) crops."""
        yaws = torch.cat([target["yaws"] for target in targets])
        return {"pose": compute_yaw_loss(self._compute_logits(crops).float(), yaws, self._yaw_sigma)}

    def predict(self, crops: Tensor) -> dict[str, Tensor]:
        """Predict (N,) `yaws` in degrees for (N, crop_size, crop_size, 3) crops, with flip test-time augmentation."""
        probabilities = self._compute_logits(crops).softmax(1)
        flipped_probabilities = self._compute_logits(crops.flip(2)).softmax(1)
        return {"yaws": decode_yaws(probabilities + flip_yaw_bins(flipped_probabilities))}

    def _compute_logits(self, crops: Tensor) -> Tensor:
        (features,) = self.backbone(crops)
        return self.yaw_head(features)
