"""DeepLabv3 for semantic segmentation. The light variant adds the v3+ decoder, since objects are often small."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.segmentation.deeplabv3 import ASPP
from torchvision.ops import Conv2dNormActivation

from ...common.datasets.records import IGNORE_INDEX
from ..config import ModelConfig
from .backbone import Backbone
from .targets import Target

LOW_LEVEL_STRIDE = 4
OUTPUT_STRIDE = 16
LOW_LEVEL_CHANNELS = 24
ASPP_DROPOUT_PROBABILITY = 0.1
"""As in the reference implementation. torchvision's default is 0.5."""


class DeepLab(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        is_light = config.train_config.light_heads
        channels = 64 if is_light else 256
        atrous_rates = (2, 4, 8) if is_light else (6, 12, 18)

        self.backbone = Backbone(config.train_config, (LOW_LEVEL_STRIDE, OUTPUT_STRIDE), output_stride=OUTPUT_STRIDE)
        low_level_channels, high_level_channels = self.backbone.out_channels
        self.aspp = ASPP(high_level_channels, atrous_rates, channels)
        self.aspp.project[-1].p = ASPP_DROPOUT_PROBABILITY
        self.skip_projection = Conv2dNormActivation(low_level_channels, LOW_LEVEL_CHANNELS, 1) if is_light else None
        self.decoder = Conv2dNormActivation(channels + LOW_LEVEL_CHANNELS, channels) if is_light else nn.Identity()
        self.classifier = nn.Conv2d(channels, len(config.categories), 1)

    def forward(self, images: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        """Compute the mean cross-entropy over the labelled pixels of (N, H, W, 3) images."""
        labels = torch.stack([target["semantic"] for target in targets]).long()
        logits = self._compute_logits(images).float()
        loss = functional.cross_entropy(logits, labels, ignore_index=IGNORE_INDEX, reduction="sum")
        return {"class": loss / (labels != IGNORE_INDEX).sum().clamp(min=1)}

    def predict(self, image: Tensor) -> dict[str, Tensor]:
        """Predict (class count, H, W) `logits` for one (H, W, 3) image."""
        return {"logits": self._compute_logits(image[None])[0]}

    def _compute_logits(self, images: Tensor) -> Tensor:
        low_level_features, high_level_features = self.backbone(images)
        features = self.aspp(high_level_features)
        if self.skip_projection is not None:
            upsampled = functional.interpolate(features, low_level_features.shape[2:], mode="bilinear")
            features = torch.cat([upsampled, self.skip_projection(low_level_features)], 1)
        logits = self.classifier(self.decoder(features))
        return functional.interpolate(logits, images.shape[1:3], mode="bilinear")
