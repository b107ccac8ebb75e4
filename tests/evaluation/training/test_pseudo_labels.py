"""Fusion of teacher and student detections."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from sitesynth.common.datasets.records import Detection
from sitesynth.evaluation.training.pseudo_labels import fuse_detections

BOX = (10, 10, 40, 30)
OVERLAPPING_BOX = (12, 11, 40, 30)
DISJOINT_BOX = (200, 10, 40, 30)
IGNORED_FLAGS = {"object": [False], "ignored": [True], "background": []}


def build_detection(box, score, category="car"):
    return Detection(0, category, box, score)


def fuse_category(category, teacher_detections, student_detections):
    teacher_categories = [] if teacher_detections is None else [category]
    return fuse_detections([category], teacher_categories, teacher_detections or [], student_detections)


BOXES = st.tuples(*[st.floats(0, 60)] * 4)
OPTIONAL_DETECTIONS = st.none() | st.lists(st.builds(build_detection, BOXES, st.floats(0, 1)), max_size=8)


@pytest.mark.parametrize(
    ("teacher_score", "student_score", "expected"),
    [
        (0.7, 0.6, "object"),
        (0.99, 0, "object"),
        (0, 0.8, "object"),
        (0.7, 0, "ignored"),
        (0, 0.42, "ignored"),
        (0.2, 0.15, "background"),
    ],
)
def test_fuse_detections_applies_confidence_thresholds(teacher_score, student_score, expected):
    teacher_detections = [build_detection(BOX, teacher_score), build_detection(DISJOINT_BOX, 1, "person")]
    annotations = fuse_category("car", teacher_detections, [build_detection(OVERLAPPING_BOX, student_score)])
    assert [annotation.ignored for annotation in annotations] == IGNORED_FLAGS[expected]
    assert all(BOX[0] <= annotation.box[0] <= OVERLAPPING_BOX[0] for annotation in annotations)


@pytest.mark.parametrize(
    ("category", "teacher_category", "expected"),
    [("car", "motorcycle", "background"), ("car", "person", "background"), ("person", "motorcycle", "object")],
)
def test_fuse_detections_lets_the_teacher_overrule_the_category_of_the_student(category, teacher_category, expected):
    teacher_detections = [build_detection(BOX, 0.8, teacher_category)]
    annotations = fuse_category(category, teacher_detections, [build_detection(OVERLAPPING_BOX, 0.9, category)])
    assert [annotation.ignored for annotation in annotations] == IGNORED_FLAGS[expected]


@given(OPTIONAL_DETECTIONS, OPTIONAL_DETECTIONS)
def test_fuse_detections_suppresses_duplicate_and_tiny_boxes(teacher_detections, student_detections):
    annotations = fuse_category("car", teacher_detections, student_detections)
    boxes = np.array([annotation.box for annotation in annotations]).reshape(-1, 4)
    iou_matrix = np.reshape(coco_mask.iou(boxes, boxes, [0] * len(boxes)), (len(boxes), len(boxes)))
    assert np.triu(iou_matrix, 1).max(initial=0) <= 0.55
    assert (boxes[:, 2:] >= 2).all()


@pytest.mark.parametrize("student_category", ["car", "lorry"])
def test_fuse_detections_gives_an_object_the_category_that_both_models_support(student_category):
    categories = ["car", "lorry"]
    teacher_detections = [build_detection(BOX, 0.45, category) for category in categories]
    student_detections = [build_detection(OVERLAPPING_BOX, 0.6, student_category)]
    annotations = fuse_detections(categories, categories, teacher_detections, student_detections)
    assert [(item.category, item.ignored) for item in annotations] == [(student_category, False)]


def test_fuse_detections_drops_a_rider_whose_motorcycle_only_the_student_finds():
    categories = ["person", "motorcycle"]
    teacher_detections = [
        build_detection((20, 10, 20, 40), 0.99, "person"),
        build_detection(DISJOINT_BOX, 0.99, "person"),
    ]
    student_detections = [build_detection((10, 10, 40, 60), 0.8, "motorcycle")]
    annotations = fuse_detections(categories, categories, teacher_detections, student_detections)
    assert sorted((item.category, item.box[0]) for item in annotations) == [("motorcycle", 10), ("person", 200)]
