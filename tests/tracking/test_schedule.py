import numpy as np
import pytest

from sitesynth.tracking.assembly import DetectedFrame
from sitesynth.tracking.schedule import DetectionSchedule


def select_indices(schedule, times_s):
    frames = [DetectedFrame(index, time_s, None) for index, time_s in enumerate(times_s)]
    return [frame.index for frame, is_selected in schedule.iter_selections(frames) if is_selected]


@pytest.mark.parametrize(("frame_rate", "stride"), [(0.001, 1), (6, 1), (15, 3), (25, 5), (29.97, 5), (30.02, 5)])
def test_schedule_selects_a_constant_stride_and_the_last_frame(frame_rate, stride):
    schedule = DetectionSchedule(frame_rate, 6)
    assert select_indices(schedule, np.arange(33) / frame_rate) == [*range(0, 32, stride), 32]
    assert schedule.interval_s == pytest.approx(stride / frame_rate)


def test_schedule_follows_timestamps_across_a_gap():
    assert select_indices(DetectionSchedule(30, 6), [0, 0.03, 1, 1.03, 1.07, 1.2, 1.23]) == [0, 2, 5, 6]


def test_schedule_skips_repeated_timestamps():
    assert select_indices(DetectionSchedule(5, 6), [0, 0, 0.2, 0.2]) == [0, 2]
