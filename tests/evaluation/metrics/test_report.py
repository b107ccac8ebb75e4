"""The combined metrics and their table."""

from dataclasses import replace

import numpy as np
import pytest
from support.dataset_samples import CAR_BOX, build_dataset, build_perfect_detections

from sitesynth.common.datasets.masks import encode_mask
from sitesynth.common.datasets.records import Annotation, Detection
from sitesynth.common.errors import SitesynthError
from sitesynth.evaluation.metrics.cityscapes_ap import compute_cityscapes_ap
from sitesynth.evaluation.metrics.coco_ap import compute_coco_ap
from sitesynth.evaluation.metrics.pose import compute_pose_metrics
from sitesynth.evaluation.metrics.report import compute_metrics, format_metrics


@pytest.fixture
def dataset():
    """An empty image, and an image with one car."""
    return build_dataset([], [Annotation("car", CAR_BOX, mask=encode_mask(np.tri(48, 64)))])


def build_car_metrics(ap):
    summary = {"AP": ap, "AP50": ap, "AP75": ap}
    return summary | {"classes": {"car": summary}}


def test_compute_metrics_is_100_for_perfect_detections(dataset):
    expected = {"boxes": build_car_metrics(100), "masks": build_car_metrics(100)}
    assert compute_metrics(dataset, build_perfect_detections(dataset)) == expected


def test_average_precision_is_0_without_detections(dataset):
    assert compute_metrics(dataset, []) == {"boxes": build_car_metrics(0)}
    assert compute_coco_ap(dataset, [], "segm")["AP"] == 0
    assert compute_cityscapes_ap(dataset, [])["AP"] == 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"image_id": 3}, "image 3, which is not in the dataset"),
        ({"score": float("nan")}, "not finite"),
        ({"mask": encode_mask(np.ones((4, 4)))}, r"must have the size \[48, 64\], got \[4, 4\]"),
    ],
)
def test_compute_metrics_rejects_invalid_detection(dataset, overrides, message):
    with pytest.raises(SitesynthError, match=message):
        compute_metrics(dataset, [replace(Detection(1, "car", CAR_BOX, 1), **overrides)])


def test_format_metrics_aligns_columns():
    summary = {"AP": 41.26, "AP50": 100.0, "AP75": 0.0}
    metrics = {
        "boxes": summary | {"classes": {"car": summary}},
        "pose_on_given_boxes": compute_pose_metrics([0, 0], [1, 20]),
        "semantic": {"accuracy": 90.0, "mIoU": 50.0, "classes": {"road": 50.0}},
    }
    assert format_metrics(metrics).splitlines() == [
        "Boxes                        AP        AP50        AP75",
        "  all                      41.3       100.0         0.0",
        "  car                      41.3       100.0         0.0",
        "",
        "Pose on given boxes       count      MedErr       Acc10  Acc10_bins",
        "  all                         2        10.5        0.50        0.50",
        "",
        "Semantic               accuracy        mIoU",
        "  all                      90.0        50.0",
        "  road                        -        50.0",
    ]
