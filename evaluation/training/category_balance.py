"""Sampling weights that show a rare category more often than it occurs."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from ...common.arrays import Array
from ...common.datasets.records import Annotation, Dataset

UNIFORM_FRACTION = 0.3
"""The share of the images that are sampled uniformly, so that those without objects still serve as negatives."""


def compute_mean_sides(objects: Sequence[Annotation]) -> Array:
    """Return the (N,) square roots of the box areas, which are at least 1 pixel."""
    return np.sqrt([width * height + 1 for _, _, width, height in (annotation.box for annotation in objects)])


class CategoryBalance:
    """Weights each object by its size, divided by the square root of the total size of its category in `dataset`."""

    def __init__(self, dataset: Dataset, categories: Collection[str]) -> None:
        objects_by_image = [record.get_objects(categories) for record in dataset.images]
        self._total_sides: dict[str, float] = defaultdict(float)
        for objects in objects_by_image:
            for annotation, side in zip(objects, compute_mean_sides(objects), strict=True):
                self._total_sides[annotation.category] += side
        weights = np.array([self.compute_weights(objects).sum() for objects in objects_by_image])
        weights = (1 - UNIFORM_FRACTION) * weights + UNIFORM_FRACTION * (weights.mean() or 1)
        self.image_probabilities: Array = weights / weights.sum()

    def compute_weights(self, objects: Sequence[Annotation]) -> Array:
        return compute_mean_sides(objects) / np.sqrt([self._total_sides[item.category] for item in objects])
