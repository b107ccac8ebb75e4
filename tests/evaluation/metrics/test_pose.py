"""Yaw metrics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.dataset_samples import CAR_BOX, build_dataset

from sitesynth.common.datasets.records import Annotation, Detection
from sitesynth.common.errors import SitesynthError
from sitesynth.evaluation.metrics.pose import compute_pose_metrics, match_poses


def test_compute_pose_metrics_wraps_errors_at_360_degrees():
    metrics = compute_pose_metrics([359, 4, 0, 90, 10.1], [1, 6, 180, 100, 0.1])
    assert metrics == {"count": 5, "MedErr": 10, "Acc10": 0.8, "Acc10_bins": 0.2}


def test_compute_pose_metrics_returns_none_without_pairs():
    assert compute_pose_metrics([], []) == {"count": 0, "MedErr": None, "Acc10": None, "Acc10_bins": None}


def test_compute_pose_metrics_rejects_length_mismatch():
    with pytest.raises(SitesynthError, match="expected 2 predicted yaws, one per object, got 1"):
        compute_pose_metrics([1, 2], [1])


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 359), st.integers(-180, 180)), min_size=1), st.integers(-99, 99))
def test_compute_pose_metrics_is_symmetric_and_invariant_to_rotation_by_bins(yaws_and_errors, bin_offset):
    true_yaws, errors = np.array(yaws_and_errors).T
    metrics = compute_pose_metrics(true_yaws, (true_yaws + errors) % 360)
    assert metrics["MedErr"] == np.median(abs(errors))
    assert metrics["Acc10"] == np.mean(abs(errors) <= 10)
    assert metrics["Acc10_bins"] <= metrics["Acc10"]
    assert compute_pose_metrics(true_yaws + errors + 10 * bin_offset, true_yaws + 10 * bin_offset) == metrics


def test_match_poses_uses_highest_scoring_detection_of_each_object():
    ignored_box = (44, 0, 20, 20)
    annotations = [
        Annotation("car", CAR_BOX, yaw=10),
        Annotation("car", ignored_box, ignored=True, yaw=20),
        Annotation("car", (0, 40, 8, 8), yaw=30),
    ]
    detections = [
        Detection(1, "car", CAR_BOX, 0.5, yaw=1),
        Detection(1, "car", (10, 12, 32, 24), 0.8, yaw=2),
        Detection(1, "person", CAR_BOX, 0.9, yaw=3),
        Detection(1, "car", ignored_box, 0.9, yaw=4),
        Detection(1, "car", (0, 40, 8, 3.9), 0.9, yaw=5),
        Detection(1, "car", (0, 40, 8, 4), 0.1, yaw=6),
    ]
    matched = match_poses(build_dataset(annotations), detections)
    assert matched.true_yaws == [10, 30]
    assert matched.predicted_yaws == [2, 6]
