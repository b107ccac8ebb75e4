import numpy as np
from support.box_tracks import build_camera

from sitesynth.tracking.calibration.observations import (
    MAX_SAMPLED_BOX_COUNT,
    MAX_SAMPLED_TRACK_COUNT,
    BoxTrack,
    TrackSample,
    find_hidden_edges,
)

CAMERA = build_camera().resize((640, 360))


def build_linear_track(start_s, box_count, step_px):
    boxes = np.tile([100.0, 100, 40, 30], (box_count, 1))
    boxes[:, 0] += step_px * np.arange(box_count)
    times_s = start_s + np.arange(box_count) / 10
    return BoxTrack("car", times_s, boxes, np.full(box_count, np.nan), np.zeros((box_count, 4), bool))


def test_find_hidden_edges_marks_edges_at_the_image_border():
    boxes = np.array([(0, 50, 30, 30), (600, 330, 40, 30), (200, 100, 40, 30)])
    assert find_hidden_edges(boxes, CAMERA).tolist() == [
        [True, False, False, False],
        [False, False, True, True],
        [False] * 4,
    ]


def test_find_hidden_edges_marks_only_the_covered_edge_of_the_farther_box():
    far_box, near_box = (100, 100, 40, 30), (90, 125, 60, 45)
    assert find_hidden_edges(np.array([far_box, near_box]), CAMERA).tolist() == [
        [False, False, False, True],
        [False] * 4,
    ]


def test_find_hidden_edges_accepts_an_empty_frame():
    assert find_hidden_edges(np.empty((0, 4)), CAMERA).shape == (0, 4)


def test_track_sample_is_bounded_and_spans_the_footage():
    sample = TrackSample()
    for start_s in range(1000):
        sample.add_track(build_linear_track(start_s, box_count=5, step_px=20))
    start_times = [track.times_s[0] for track in sample.tracks]
    assert len(start_times) == MAX_SAMPLED_TRACK_COUNT
    assert 400 < np.median(start_times) < 600


def test_track_sample_keeps_a_moving_track_among_many_parked_ones():
    sample = TrackSample()
    sample.add_track(build_linear_track(0, box_count=5000, step_px=0.1))
    for start_s in range(500):
        sample.add_track(build_linear_track(start_s, box_count=5, step_px=0))
    (moving_track,) = (track for track in sample.tracks if track.is_moving)
    assert len(moving_track) <= MAX_SAMPLED_BOX_COUNT
