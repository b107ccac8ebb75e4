import numpy as np
import pytest
from support.traffic import FRAME_RATE, analyze_paths, build_track

from sitesynth.common.video import open_video
from sitesynth.tracking.analytics.video import write_track_video


def test_write_track_video_draws_each_box_in_its_own_frame(tmp_path):
    points = build_track(1, [(0.4, 0, 15), (1, 0, 22)])
    frames = [(index, index / FRAME_RATE, np.zeros((540, 960, 3), np.uint8)) for index in (0, 3, 7)]
    write_track_video(frames, points, analyze_paths([points], 2), tmp_path / "tracks.mp4", FRAME_RATE)
    decoded = list(open_video(tmp_path / "tracks.mp4").iter_frames())
    left, top, _, height = np.round(points[1].box).astype(int)
    assert [frame.timestamp_s for frame in decoded] == pytest.approx([0, 0.6, 1.4])
    assert [frame.image[top + height // 2, left - 1 : left + 1].max() > 60 for frame in decoded] == [False, True, False]
    assert not frames[1][2].any()
