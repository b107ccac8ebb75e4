import pytest

from sitesynth.common.errors import SitesynthError
from sitesynth.headless.pipelines.fit.verdict import CategoryValidation, Validation, read_validation

PASSING = Validation(
    has_teacher=True,
    frame_count=4,
    is_held_out=True,
    object_count=30,
    agreement=93.5,
    is_recall_only=False,
    threshold=0.45,
    detections_per_frame=8,
    static_per_frame=0.5,
    tracked_count=40,
    yaw_error=6,
)


def build_bus_result(object_count, agreement, detections_per_frame):
    result = CategoryValidation(
        object_count=object_count, agreement=agreement, detections_per_frame=detections_per_frame
    )
    return {"categories": {"bus": result}}


@pytest.mark.parametrize(
    ("changes", "expected_text", "is_failure"),
    [
        ({}, "Passed validation: the agreement with the teacher is 93.5", False),
        ({"yaw_error": 88}, "Do not rely on the yaws", False),
        ({"is_held_out": False}, "include training frames", False),
        ({"is_recall_only": True}, "recall only", False),
        ({"has_teacher": False, "agreement": None}, "Not validated", False),
        (build_bus_result(20, 31, 1), "Do not rely on bus: its agreement is only 31", False),
        (build_bus_result(3, 100, 1), "Too few objects validate bus (3)", False),
        (build_bus_result(20, 0, 0), "No bus is detected", False),
        (build_bus_result(None, None, 1), "The teacher cannot detect bus", False),
        ({"agreement": 40}, "agreement with the teacher is 40", True),
        ({"static_per_frame": 4}, "4 of its 8 detections per frame never move", True),
        ({"object_count": 3}, "confident of only 3 object", True),
        ({"has_teacher": False, "detections_per_frame": 0}, "detects nothing", True),
    ],
)
def test_describe_verdict_names_the_cause(changes, expected_text, is_failure):
    validation = PASSING.model_copy(update=changes)
    verdict = validation.describe_verdict()
    assert expected_text in verdict
    assert (validation.find_failure() is not None) == is_failure
    assert ("more --minutes" if is_failure else "threshold is 0.45") in verdict


def test_describe_teacher_comparison_claims_no_gain():
    assert "has not been shown to beat its teacher" in PASSING.describe_teacher_comparison()
    assert "did not beat its teacher" in PASSING.model_copy(update={"agreement": 40}).describe_teacher_comparison()
    assert PASSING.model_copy(update={"has_teacher": False}).describe_teacher_comparison() == ""


def test_read_validation_names_a_damaged_file(tmp_path):
    (tmp_path / "validation.json").write_text("{}")
    with pytest.raises(SitesynthError, match=r"validation\.json: damaged"):
        read_validation(tmp_path / "validation.json")
