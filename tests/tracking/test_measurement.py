import math

import numpy as np
import pytest
from support.tracking import CAMERA, detect_car

from sitesynth.tracking.calibration.refinement import refine_camera
from sitesynth.tracking.drift.monitor import View
from sitesynth.tracking.drift.motion import CameraMotion, build_motion
from sitesynth.tracking.measurement import TrackSampler, ViewHistory, Window, iter_measured_frames
from sitesynth.tracking.records import TrackedFrame, TrackPoint

FRAME_RATE = 10
WINDOW = Window(duration_s=1, margin_s=1)


@pytest.fixture(scope="module")
def posterior():
    return refine_camera(CAMERA, [], is_calibrated=True)


def build_frames(boxes, views):
    """Return the registered frames of one track, of which every second box is a detection."""
    history = ViewHistory()
    for frame_index, view in {0: View(CameraMotion(CAMERA)), **views}.items():
        history.add_view(frame_index, view)
    points = [
        TrackPoint(index, index / FRAME_RATE, 1, "car", tuple(box), 0.9, is_detected=index % 2 == 0)
        for index, box in enumerate(boxes)
    ]
    return [history.register_frame(TrackedFrame(point.frame_index, point.time_s, [point])) for point in points]


def measure_boxes(posterior, boxes, views=None):
    frames = iter_measured_frames(build_frames(boxes, views or {}), lambda: posterior, WINDOW)
    return [point for frame in frames for point in frame.points]


def build_approach_boxes():
    return np.array([detect_car(2, 60 - index).box for index in range(35)])


def test_windows_give_every_point_its_true_position_heading_and_speed(posterior):
    points = measure_boxes(posterior, build_approach_boxes())
    assert [point.y_m for point in points] == pytest.approx(60 - np.arange(35), abs=0.5)
    assert [point.yaw_deg for point in points] == pytest.approx([270] * 35, abs=2)
    assert [point.speed_kmh for point in points] == pytest.approx([36] * 35, abs=1.5)


def test_boxes_of_a_bumped_camera_are_measured_in_the_view_of_the_fit(posterior):
    motion = build_motion(CAMERA, (1, 2, 0))
    boxes = build_approach_boxes()
    boxes[16:] = motion.inverse.map_boxes(boxes[16:])
    points = measure_boxes(posterior, boxes, {16: View(motion)})
    assert [point.speed_kmh for point in points] == pytest.approx([36] * 35, abs=1.5)
    assert np.array([point.box for point in points]) == pytest.approx(boxes)


def test_frames_of_an_unknown_view_have_no_ground_values(posterior):
    points = measure_boxes(posterior, build_approach_boxes(), {20: View(CameraMotion(CAMERA), is_registered=False)})
    assert [math.isnan(point.x_m) for point in points] == [False] * 20 + [True] * 15


def test_waiting_car_keeps_the_heading_of_its_arrival(posterior):
    boxes = [detect_car(2, 30 + 0.02 * max(30 - index, 0) ** 2).box for index in range(81)]
    assert measure_boxes(posterior, boxes)[-1].yaw_deg == pytest.approx(270, abs=10)


def test_sampler_splits_a_long_track_and_includes_its_unfinished_segment():
    sampler = TrackSampler(interval_s=0.2)
    frames = build_frames([detect_car(0, 30).box] * 400, {})
    assert len(list(sampler.sample_frames(frames))) == 400
    assert [len(track) for track in sampler.list_tracks()] == [151, 49]
