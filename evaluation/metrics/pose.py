"""Metrics of yaw estimation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...common.datasets.boxes import compute_pairwise_iou
from ...common.datasets.records import Dataset, Detection
from ...common.errors import SitesynthError
from .grouping import group_detections_by_image

MAX_ERROR_DEG = 10
BIN_WIDTH_DEG = 10
MIN_MATCH_IOU = 0.5


class MatchedYaws(NamedTuple):
    """The yaws, in degrees, of pairs of a ground-truth object and its detection."""

    true_yaws: list[float]
    predicted_yaws: list[float]


def compute_pose_metrics(true_yaws: Sequence[float], predicted_yaws: Sequence[float]) -> dict[str, Any]:
    """Compare pairs of yaws in degrees.

    Returns:
        "count"; "MedErr", the median error in degrees; "Acc10", the fraction of errors <= 10 degrees; and
        "Acc10_bins", the fraction of pairs in the same 10-degree bin. The last three are None if there are no pairs.
    """
    if len(true_yaws) != len(predicted_yaws):
        raise SitesynthError(f"expected {len(true_yaws)} predicted yaws, one per object, got {len(predicted_yaws)}")
    if not len(true_yaws):
        return {"count": 0, "MedErr": None, "Acc10": None, "Acc10_bins": None}
    yaws = np.array([true_yaws, predicted_yaws], float)
    if not np.isfinite(yaws).all():
        raise SitesynthError(f"each yaw must be finite, got {yaws[~np.isfinite(yaws)][0]}")
    errors = np.abs((yaws[1] - yaws[0] + 180) % 360 - 180).round(9)
    true_bins, predicted_bins = np.floor(yaws / BIN_WIDTH_DEG + 0.5) % (360 // BIN_WIDTH_DEG)
    return {
        "count": len(true_yaws),
        "MedErr": float(np.median(errors)),
        "Acc10": float(np.mean(errors <= MAX_ERROR_DEG)),
        "Acc10_bins": float(np.mean(true_bins == predicted_bins)),
    }


def match_poses(dataset: Dataset, detections: Sequence[Detection]) -> MatchedYaws:
    """Greedily match the detections that have a yaw, by descending score, to objects of their category by box IoU."""
    posed_detections = [detection for detection in detections if detection.yaw is not None]
    detections_by_image = group_detections_by_image(dataset, posed_detections)
    matched = MatchedYaws([], [])
    for image in dataset.images:
        if not (image_detections := detections_by_image.get(image.id)):
            continue
        if not (objects := [annotation for annotation in image.annotations if not annotation.ignored]):
            continue
        detection_boxes = np.array([detection.box for detection in image_detections], float)
        object_boxes = np.array([annotation.box for annotation in objects], float)
        object_categories = np.array([annotation.category for annotation in objects])
        iou_matrix = compute_pairwise_iou(detection_boxes, object_boxes)
        for detection, ious in zip(image_detections, iou_matrix, strict=True):
            ious[object_categories != detection.category] = 0
            best_index = int(ious.argmax())
            if ious[best_index] >= MIN_MATCH_IOU:
                iou_matrix[:, best_index] = 0
                true_yaw = objects[best_index].yaw
                if true_yaw is not None and detection.yaw is not None:
                    matched.true_yaws.append(true_yaw)
                    matched.predicted_yaws.append(detection.yaw)
    return matched
