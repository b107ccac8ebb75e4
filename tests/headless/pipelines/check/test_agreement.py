import pytest

from sitesynth.headless.pipelines.check.agreement import compare_agreement
from sitesynth.headless.pipelines.fit.verdict import Validation


def build_validation(agreement, object_count=400, is_recall_only=False):
    return Validation(
        has_teacher=True,
        frame_count=20,
        is_held_out=True,
        object_count=object_count,
        agreement=agreement,
        is_recall_only=is_recall_only,
        threshold=0.4,
        detections_per_frame=5,
        static_per_frame=0,
        tracked_count=0,
        yaw_error=None,
    )


@pytest.mark.parametrize(
    ("validation", "fit_validation", "expected_status"),
    [
        (build_validation(88), build_validation(97), "unchanged"),
        (build_validation(85), build_validation(97), "dropped"),
        (build_validation(75, object_count=12), build_validation(97), "unchanged"),
        (build_validation(20, object_count=12), build_validation(97), "dropped"),
        (build_validation(65), build_validation(70), "unchanged"),
        (build_validation(85), build_validation(100, is_recall_only=True), "unchanged"),
        (build_validation(85), None, "unchanged"),
        (build_validation(75), None, "dropped"),
        (build_validation(0, object_count=7), build_validation(97), "unchecked"),
        (build_validation(None, object_count=0), build_validation(97), "unchecked"),
    ],
)
def test_compare_agreement_reports_only_significant_drops(validation, fit_validation, expected_status):
    assert compare_agreement(validation, fit_validation).status == expected_status
