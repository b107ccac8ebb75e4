import numpy as np
from support.tracking import build_assembler, detect_car, track_detections

from sitesynth.common.datasets.boxes import compute_pairwise_iou
from sitesynth.tracking.assembly import DELAY_S, DetectedFrame


def test_short_gap_is_interpolated_in_perspective():
    def detect_exactly(time_s):
        return detect_car(2, 70 - 12 * time_s)

    (points,) = track_detections(
        np.arange(0, 4.1, 0.25), lambda time_s: [] if 2 < time_s < 3.75 else [detect_exactly(time_s)]
    ).values()
    overlaps = [compute_pairwise_iou([point.box], [detect_exactly(point.time_s).box]).item() for point in points]
    assert [point.frame_index for point in points] == list(range(17))
    assert [point.frame_index for point in points if not point.is_detected] == list(range(9, 15))
    assert min(overlaps) > 0.85


def test_flicker_is_not_reported_and_uses_no_id():
    def detect(time_s):
        return [detect_car(-5, 30)] if time_s == 0 else [detect_car(5, 40)]

    tracks = track_detections(np.arange(0, 2, 0.2), detect)
    assert {track_id: points[0].frame_index for track_id, points in tracks.items()} == {1: 1}


def test_points_keep_one_category_and_a_later_majority_is_recorded():
    assembler = build_assembler(0.25)
    tracks = track_detections(
        np.arange(0, 20, 0.25), lambda time_s: [detect_car(0, 30, category="car" if time_s < 6 else "van")], assembler
    )
    assert {point.category for point in tracks[1]} == {"car"}
    assert assembler.revised_categories == {1: "van"}


def test_frames_are_yielded_after_a_bounded_delay():
    frames = (DetectedFrame(index, index / 4, [detect_car(0, 30)]) for index in range(1000))
    first_frame = next(build_assembler(0.25).iter_tracked_frames(frames))
    assert len(first_frame.points) == 1
    assert next(frames).time_s < DELAY_S + 1
