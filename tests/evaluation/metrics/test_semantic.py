"""Semantic segmentation metrics."""

import numpy as np
import pytest
from support.cityscapes_scripts import import_official_evaluator
from support.dataset_samples import sample_cityscapes_dataset, sample_rectangle, write_image

from sitesynth.common.categories import CITYSCAPES_CLASS_IDS, normalize_category
from sitesynth.common.datasets.records import IGNORE_INDEX
from sitesynth.common.errors import SitesynthError
from sitesynth.common.images import read_label_image
from sitesynth.evaluation.metrics.semantic import ConfusionMatrix


def test_confusion_matrix_matches_official_cityscapes_scripts(tmp_path, monkeypatch):
    evaluator, options = import_official_evaluator("evalPixelLevelSemanticLabeling", monkeypatch)
    rng = np.random.default_rng(0)
    dataset = sample_cityscapes_dataset(tmp_path, rng)
    ground_truth_paths = sorted(tmp_path.rglob("*labelIds.png"))
    train_ids = np.array([label.trainId for label in evaluator.labels if label.id >= 0])
    confusion = ConfusionMatrix(dataset.semantic_classes)
    prediction_files = []
    for image, ground_truth_path in zip(dataset.images, ground_truth_paths, strict=True):
        prediction = np.roll(read_label_image(ground_truth_path), 3, axis=1)
        prediction[sample_rectangle(rng)] = CITYSCAPES_CLASS_IDS["sky"]
        prediction_files.append(str(write_image(tmp_path / f"{image.id}.png", prediction)))
        confusion.update(image.read_semantic_map(), train_ids[prediction])
    options.evalPixelAccuracy = True
    reference = evaluator.evaluateImgLists(prediction_files, [str(path) for path in ground_truth_paths], options)

    metrics = confusion.compute_metrics()
    ious = {normalize_category(name): 100 * iou for name, iou in reference["classScores"].items() if not np.isnan(iou)}
    assert metrics["classes"] == pytest.approx(ious)
    assert metrics["classes"]["sky"] == 0
    assert metrics["mIoU"] == pytest.approx(100 * reference["averageScoreClasses"])
    counts = np.array(reference["confMatrix"])
    class_ids = [label.id for label in evaluator.labels if not label.ignoreInEval]
    assert metrics["accuracy"] == pytest.approx(100 * counts.diagonal()[class_ids].sum() / counts[class_ids].sum())


def test_confusion_matrix_counts_out_of_range_prediction_as_error():
    confusion = ConfusionMatrix(["road", "car", "bus"])
    confusion.update(np.array([[0, 0, 1, 1, IGNORE_INDEX]], np.uint8), np.array([[0, -1, 1, 7, 2]]))
    assert confusion.compute_metrics() == {"accuracy": 50, "mIoU": 50, "classes": {"road": 50, "car": 50}}


def test_confusion_matrix_rejects_invalid_input():
    confusion = ConfusionMatrix(["road"])
    with pytest.raises(SitesynthError, match=r"shape of target, \(2, 2\), got \(2, 3\)"):
        confusion.update(np.zeros((2, 2)), np.zeros((2, 3)))
    with pytest.raises(SitesynthError, match="target values must be from 0 to 0, got 1"):
        confusion.update(np.ones((2, 2)), np.zeros((2, 2)))
    with pytest.raises(SitesynthError, match="no labelled pixels"):
        confusion.compute_metrics()
