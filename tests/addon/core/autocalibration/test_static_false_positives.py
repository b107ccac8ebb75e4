import pytest

from sitesynth.addon.core.autocalibration.detections import FootageDetections
from sitesynth.addon.core.autocalibration.static_false_positives import remove_static_false_positives
from sitesynth.common.datasets.records import Detection

STATIONARY_BOX = (500, 300, 30, 30)
UNCERTAIN_SCORES = [0.05, 0.15, 0.7, 0.1, 0.05, 0.5, 0.1, 0.12]


@pytest.mark.parametrize(
    ("scores", "traffic_step_px", "is_removed"),
    [(UNCERTAIN_SCORES, 50, True), ([0.8] * 8, 50, False), (UNCERTAIN_SCORES, 0, False)],
    ids=["sign beside traffic", "parked car beside traffic", "uncertain car in a car park"],
)
def test_remove_static_false_positives(scores, traffic_step_px, is_removed):
    traffic = [
        [Detection(index, "car", (traffic_step_px * index, top, 40, 30), 0.9) for top in (0, 100)] for index in range(8)
    ]
    frames = {
        index: [*traffic[index], Detection(index, "car", STATIONARY_BOX, score)] for index, score in enumerate(scores)
    }
    result = remove_static_false_positives(FootageDetections((640, 480), frames)).by_frame_index
    assert result == (dict(enumerate(traffic)) if is_removed else frames)
