"""The errors that corrected frames reveal in the pseudo-labels."""

from pathlib import Path

import pytest

pytest.importorskip("onnxruntime")

from sitesynth.common.datasets.records import Annotation, Detection, ImageRecord
from sitesynth.headless.pipelines.fit.corrections.pseudo_labels import estimate_label_errors

ROAD_BOX = (10, 10, 20, 20)
SIGN_BOX = (60, 10, 20, 20)


def build_record(*annotations):
    return ImageRecord(0, Path(), (128, 96), annotations)


def detect_cars(*boxes):
    return [Detection(0, "car", box, 0.9) for box in boxes]


def test_deleted_box_is_ignored_elsewhere_unless_a_car_was_labelled_at_its_position():
    records = [build_record(Annotation("car", ROAD_BOX)), build_record()]
    errors = estimate_label_errors(records, [detect_cars(ROAD_BOX), detect_cars(ROAD_BOX, SIGN_BOX)])
    revised = errors.revise_record(build_record(Annotation("car", ROAD_BOX), Annotation("car", SIGN_BOX)))
    assert revised.annotations == [Annotation("car", ROAD_BOX), Annotation("car", SIGN_BOX, ignored=True)]
    assert revised.unlabelled_categories == set()


def test_category_with_missed_objects_is_not_taught_as_background():
    record = build_record(Annotation("car", ROAD_BOX), Annotation("person", SIGN_BOX))
    errors = estimate_label_errors([record], [detect_cars(ROAD_BOX)])
    assert errors.revise_record(build_record()).unlabelled_categories == {"person"}
