"""Pixel accuracy and intersection over union (IoU) of semantic segmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...common.arrays import IdMap
from ...common.datasets.records import IGNORE_INDEX
from ...common.errors import SitesynthError


class ConfusionMatrix:
    """Pixel counts accumulated over the images of a dataset.

    Attributes:
        class_names: The C classes.
        counts: (C, C + 1), by true class and predicted class. The last column counts predictions outside [0, C).
    """

    def __init__(self, class_names: Sequence[str]) -> None:
        self.class_names = tuple(class_names)
        self.counts = np.zeros((len(class_names), len(class_names) + 1), np.int64)

    def update(self, target: IdMap, prediction: IdMap) -> None:
        """Add a pair of (H, W) maps of class indices. Pixels where `target` is `IGNORE_INDEX` are skipped."""
        if target.shape != prediction.shape:
            raise SitesynthError(f"prediction must have the shape of target, {target.shape}, got {prediction.shape}")
        class_count = len(self.class_names)
        is_labelled = target != IGNORE_INDEX
        rows = target[is_labelled].astype(np.intp)
        columns = prediction[is_labelled].astype(np.intp)
        if (invalid_values := rows[(rows < 0) | (rows >= class_count)]).size:
            raise SitesynthError(f"target values must be from 0 to {class_count - 1}, got {invalid_values[0]}")
        columns[(columns < 0) | (columns > class_count)] = class_count
        flat_counts = np.bincount(rows * (class_count + 1) + columns, minlength=self.counts.size)
        self.counts += flat_counts.reshape(self.counts.shape)

    def compute_metrics(self) -> dict[str, Any]:
        """Return "accuracy", "mIoU", and the IoU of each present or predicted class under "classes", in percent."""
        if not self.counts.any():
            raise SitesynthError("there are no labelled pixels to evaluate against")
        intersections = self.counts.diagonal()
        unions = self.counts.sum(axis=1) + self.counts.sum(axis=0)[:-1] - intersections
        ious = {
            name: float(100 * intersection / union)
            for name, intersection, union in zip(self.class_names, intersections, unions, strict=True)
            if union
        }
        accuracy = float(100 * intersections.sum() / self.counts.sum())
        return {"accuracy": accuracy, "mIoU": sum(ious.values()) / len(ious), "classes": ious}
