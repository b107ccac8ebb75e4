"""The pseudo-labelled COCO dataset."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from support.media import build_numbered_frames, write_image_directory
from support.scenes import build_site
from support.teachers import build_constant_teacher

from sitesynth.common.datasets.records import Detection
from sitesynth.common.footage import Footage
from sitesynth.headless.pipelines.fit.footage_dataset import PseudoLabelCounts, Student, write_pseudo_labels
from sitesynth.headless.pipelines.fit.teacher_inference import TeacherPredictionCache, run_teacher_inference

CONFIDENT_BOX = (10, 10, 40, 30)
UNCERTAIN_BOX = (200, 10, 40, 30)


@pytest.mark.parametrize("has_teacher", [True, False])
def test_write_pseudo_labels_applies_the_scaled_ignore_regions_only_without_a_teacher(has_teacher, tmp_path):
    detections = [
        Detection(0, "car", CONFIDENT_BOX, 0.9),
        Detection(0, "car", UNCERTAIN_BOX, 0.2),
        Detection(0, "person", (12, 11, 40, 30), 0.9),
    ]
    footage = Footage(write_image_directory(tmp_path / "footage", build_numbered_frames(8, size=(400, 260))))
    cache = TeacherPredictionCache(tmp_path / "cache")
    run_teacher_inference(cache, footage, build_constant_teacher(detections), ["car"], 0)
    site = build_site(
        {"size": [800, 520], "tilt": 30},
        objects=[{"model": "sedan", "world": [0, 9]}],
        ignore=[{"pixels": [[100, 200], [299, 200], [299, 259], [100, 259]]}],
    )

    student = None if has_teacher else Student(lambda index: detections, is_teacher_incomplete=False)
    counts = write_pseudo_labels(
        cache, site, student, ["car"] if has_teacher else [], [0], cache.directory / "train.json"
    )

    coco = COCO(cache.directory / "train.json")
    rows = [(entry["iscrowd"], *entry["bbox"]) for entry in coco.imgToAnns[2]]
    assert counts == PseudoLabelCounts(positive_count=7, ignored_count=7)
    assert 1 not in coco.imgs
    scene_rows = [] if has_teacher else [(1, 50, 100, 100, 30)]
    assert "model-labelled" in coco.dataset["info"]["description"]
    np.testing.assert_allclose(rows, [(0, *CONFIDENT_BOX), (1, *UNCERTAIN_BOX), *scene_rows], atol=1)


@pytest.mark.parametrize(("is_teacher_incomplete", "expected_count"), [(False, 8), (True, 16)])
def test_write_pseudo_labels_drops_a_static_detection_that_a_thorough_teacher_never_confirms(
    is_teacher_incomplete, expected_count, tmp_path
):
    car, sign = Detection(0, "car", CONFIDENT_BOX, 0.9), Detection(0, "car", UNCERTAIN_BOX, 0.9)
    footage = Footage(write_image_directory(tmp_path / "footage", build_numbered_frames(8, size=(400, 260))))
    cache = TeacherPredictionCache(tmp_path / "cache")
    run_teacher_inference(cache, footage, build_constant_teacher([car]), ["car"], 0)
    site = build_site({"size": [800, 520], "tilt": 30}, objects=[{"model": "sedan", "world": [0, 9]}])
    student = Student(lambda index: [car, sign], is_teacher_incomplete)
    counts = write_pseudo_labels(cache, site, student, ["car"], [], cache.directory / "train.json")
    assert counts == PseudoLabelCounts(positive_count=expected_count, ignored_count=0)
