"""Yaw estimation as classification into 36 bins, each centred on a multiple of 10 degrees."""

import torch
from torch import Tensor
from torch.nn import functional

YAW_BIN_COUNT = 36
BIN_WIDTH_DEGREES = 360 / YAW_BIN_COUNT
MIN_SIGMA_DEGREES = 0.01
DECODE_RADIUS_DEGREES = 2.5 * BIN_WIDTH_DEGREES


def compute_yaw_loss(logits: Tensor, yaws: Tensor, sigma_degrees: float) -> Tensor:
    """Compute the mean cross-entropy of (N, 36) `logits` with Gaussian targets centred on (N,) `yaws` in degrees.

    Objects whose yaw is NaN are excluded.
    """
    is_known = ~yaws.isnan()
    offsets = _compute_bin_offsets(yaws[is_known])
    targets = (-0.5 * (offsets / max(sigma_degrees, MIN_SIGMA_DEGREES)) ** 2).softmax(1)
    return functional.cross_entropy(logits[is_known], targets, reduction="sum") / is_known.sum().clamp(min=1)


def decode_yaws(probabilities: Tensor) -> Tensor:
    """Convert (N, 36) bin probabilities to (N,) yaws in [0, 360) degrees.

    The yaw is the weighted mean of the five bins around the mode. The mean over all bins would fall between front and
    rear when the distribution is bimodal.
    """
    modes = probabilities.argmax(1) * BIN_WIDTH_DEGREES
    offsets = _compute_bin_offsets(modes)
    weights = probabilities * (offsets.abs() < DECODE_RADIUS_DEGREES)
    yaws = modes + (weights * offsets).sum(1) / weights.sum(1)
    return yaws - 360 * torch.floor(yaws / 360)


def flip_yaw_bins(probabilities: Tensor) -> Tensor:
    """Reorder (N, 36) bin probabilities for a horizontal flip, which maps yaw to 360 - yaw."""
    return probabilities[:, [-index % YAW_BIN_COUNT for index in range(YAW_BIN_COUNT)]]


def _compute_bin_offsets(yaws: Tensor) -> Tensor:
    """Compute the (N, 36) signed angles in [-180, 180] degrees from each of (N,) `yaws` to each bin centre."""
    offsets = torch.arange(YAW_BIN_COUNT, device=yaws.device) * BIN_WIDTH_DEGREES - yaws[:, None]
    return offsets - 360 * torch.round(offsets / 360)
