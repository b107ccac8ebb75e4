import numpy as np
import pytest
from support.footage import write_video

from sitesynth.addon.core.autocalibration.frame_sampling import sample_frames


def test_sample_frames_takes_bursts_from_long_footage(tmp_path):
    frames = [np.full((64, 64, 3), index // 10, np.uint8) for index in range(2000)]
    sample = sample_frames(write_video(tmp_path / "long.avi", frames, fps=25))
    expected_means = [index // 10 for index in sample.frame_indices]
    assert len(sample.frames) == 120
    assert sample.frame_indices[:3] == [0, 5, 10]
    assert sample.frame_indices[-1] == 1999
    assert [frame.mean() for frame in sample.frames] == pytest.approx(expected_means, abs=2)
