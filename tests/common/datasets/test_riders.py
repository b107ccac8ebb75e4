import pytest

from sitesynth.common.datasets.records import Detection
from sitesynth.common.datasets.riders import merge_riders

MOTORCYCLE_BOX = (100, 100, 60, 40)
RIDER_BOX = (115, 75, 25, 55)


def build_frame(person_boxes, offset=0):
    boxes = [("motorcycle", MOTORCYCLE_BOX), *(("person", box) for box in person_boxes)]
    return [Detection(0, category, (box[0] + offset, *box[1:]), 0.9) for category, box in boxes]


def list_boxes(detections):
    return [(item.category, item.box) for item in detections]


def test_a_rider_and_a_passenger_become_part_of_the_vehicle():
    merged = merge_riders({0: build_frame([RIDER_BOX, (132, 70, 22, 55)])})
    assert list_boxes(merged[0]) == [("motorcycle", (100, 70, 60, 70))]


@pytest.mark.parametrize(
    "person_box", [(155, 80, 20, 58), (120, 105, 20, 60), (120, 45, 20, 58)], ids=["beside", "in front", "behind"]
)
def test_a_pedestrian_near_a_two_wheeler_remains_a_person(person_box):
    frame = build_frame([person_box])
    assert merge_riders({0: frame}) == {0: frame}


@pytest.mark.parametrize(("speed_px", "expected_count"), [(0, 2), (80, 1)], ids=["parked", "moving"])
def test_a_parked_two_wheeler_has_no_rider(speed_px, expected_count):
    merged = merge_riders({index: build_frame([RIDER_BOX], speed_px * index) for index in range(5)})
    assert {len(detections) for detections in merged.values()} == {expected_count}
