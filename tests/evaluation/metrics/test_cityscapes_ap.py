"""Cityscapes average precision."""

import numpy as np
import pytest
from support.cityscapes_scripts import import_official_evaluator
from support.dataset_samples import sample_cityscapes_dataset, sample_noisy_detections, write_image, write_text

from sitesynth.common.categories import normalize_category
from sitesynth.common.datasets.masks import decode_mask
from sitesynth.evaluation.metrics.cityscapes_ap import compute_cityscapes_ap


def write_official_predictions(directory, dataset, detections):
    """Write a mask image for each detection and a list file for each image. Return the paths of the list files."""
    lines_by_image = {image.id: "" for image in dataset.images}
    for index, detection in enumerate(detections):
        write_image(directory / f"{index}.png", decode_mask(detection.mask))
        class_id = dataset.category_ids[detection.category]
        lines_by_image[detection.image_id] += f"{index}.png {class_id} {detection.score}\n"
    return [str(write_text(directory / f"{image_id}.txt", lines)) for image_id, lines in lines_by_image.items()]


@pytest.mark.parametrize("seed", range(3))
def test_compute_cityscapes_ap_matches_official_scripts(tmp_path, monkeypatch, seed):
    evaluator, options = import_official_evaluator("evalInstanceLevelSemanticLabeling", monkeypatch)
    rng = np.random.default_rng(seed)
    dataset = sample_cityscapes_dataset(tmp_path, rng)
    detections = sample_noisy_detections(dataset, rng)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(evaluator, "writeDict2JSON", lambda *_: None)  # writing its cache files fails on numpy 2.3
    options.predictionPath = str(tmp_path)
    options.gtInstancesFile = "instances.json"
    prediction_files = write_official_predictions(tmp_path, dataset, detections)
    ground_truth_files = [str(image.instances_path) for image in dataset.images]
    reference = evaluator.evaluateImgLists(prediction_files, ground_truth_files, options)

    metrics = compute_cityscapes_ap(dataset, detections)
    assert 2 < metrics["AP"] < metrics["AP50"] < 95
    assert metrics["AP"] == pytest.approx(100 * reference["averages"]["allAp"])
    assert metrics["classes"] == {
        normalize_category(name): pytest.approx({"AP": ap.mean(), "AP50": ap[0], "AP75": ap[5]})
        for name, ap in zip(reference["instLabels"], 100 * np.array(reference["resultApMatrix"][0]), strict=True)
        if not np.isnan(ap[0])
    }
