"""The summary of average precision (AP) that the COCO and Cityscapes metrics share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...common.arrays import Array
from ...common.datasets.records import Dataset
from ...common.errors import SitesynthError

IOU_THRESHOLDS = np.arange(0.5, 1, 0.05)
_AP50_INDEX = 0
_AP75_INDEX = 5


def summarize_average_precision(ap_by_category: Mapping[str, Array], dataset: Dataset) -> dict[str, Any]:
    """Return the mean "AP", "AP50" and "AP75" in percent, and the same for each category under "classes".

    Args:
        ap_by_category: For each category that has objects, its (10,) AP in [0, 1] at `IOU_THRESHOLDS`.
        dataset: Named in the error if there are no such categories.
    """
    if not ap_by_category:
        raise SitesynthError(f"{dataset.path}: the dataset has no objects to evaluate against")
    mean_summary = _summarize_thresholds(np.mean(list(ap_by_category.values()), axis=0))
    return mean_summary | {"classes": {name: _summarize_thresholds(ap) for name, ap in ap_by_category.items()}}


def _summarize_thresholds(ap: Array) -> dict[str, float]:
    fractions = {"AP": ap.mean(), "AP50": ap[_AP50_INDEX], "AP75": ap[_AP75_INDEX]}
    return {key: round(100 * float(fraction), 10) for key, fraction in fractions.items()}
