"""The entries of a results file."""

from sitesynth.common.datasets.records import Detection
from sitesynth.evaluation.inference.results_file import serialize_detection


def test_serialize_detection_names_a_lorry_as_coco_does():
    entry = serialize_detection(Detection(1, "lorry", (0, 0, 4, 4), 0.9), 4, is_rounded=True)
    assert (entry["category"], entry["category_id"]) == ("truck", 4)
