"""The ground truth of one training sample, as the networks receive it."""

from typing import TypedDict

from torch import Tensor


class Target(TypedDict, total=False):
    """Detectors need the first five keys, DeepLab only `semantic`, and the pose network only `yaws`.

    It is a dictionary because torchvision's heads read `boxes`, `labels` and `masks` by key.
    """

    boxes: Tensor
    """(N, 4) float32, as (x1, y1, x2, y2) in pixels."""
    labels: Tensor
    """(N,) int64 class indices, starting at 1. Index 0 is the background."""
    yaws: Tensor
    """(N,) float32, in degrees. NaN if unknown."""
    ignore_boxes: Tensor
    """(M, 4) float32 regions that are neither object nor background, as (x1, y1, x2, y2)."""
    unlabelled_classes: Tensor
    """(1 + class count,) bool: the classes that the sample's dataset does not annotate."""
    masks: Tensor
    """(N, H, W) uint8, for Mask R-CNN."""
    semantic: Tensor
    """(H, W) uint8 class indices."""
