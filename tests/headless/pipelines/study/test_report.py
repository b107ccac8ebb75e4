"""The tables and the chart of a study."""

import pytest

pytest.importorskip("matplotlib")

from sitesynth.headless.pipelines.study.fixed_camera import extract_metrics
from sitesynth.headless.pipelines.study.report import write_report


def build_box_scores(**ap50_by_category):
    classes = {category: {"AP": ap50 / 2, "AP50": ap50, "AP75": 0} for category, ap50 in ap50_by_category.items()}
    return {"boxes": {"classes": classes}}


def test_write_report_gives_mean_and_standard_deviation_of_the_selected_categories(tmp_path):
    pose_scores = {"pose_on_given_boxes": {"Acc10": 0.5, "MedErr": 9}}
    scores_by_row = {
        "COCO": [build_box_scores(car=80, bus=0)],
        "Real": [build_box_scores(car=ap50, bus=0) | pose_scores for ap50 in (90, 92, 94)],
    }
    metrics_by_row = {
        row: [extract_metrics(scores, ["car"]) for scores in scores_by_seed]
        for row, scores_by_seed in scores_by_row.items()
    }
    lines = write_report(tmp_path, "comparison", metrics_by_row, ["AP50"], "The method.").splitlines()
    assert lines[0] == "| Model | AP | AP50 | AP75 | Acc10° | MedErr |"
    assert lines[2] == "| COCO | 40.0 | 80.0 | 0.0 |  |  |"
    assert lines[3] == "| Real | 46.0 ± 1.0 | 92.0 ± 2.0 | 0.0 ± 0.0 | 0.50 ± 0.00 | 9.0 ± 0.0 |"
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")
