import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sitesynth.addon.core.insertion.depth import depth_to_disparity, disparity_to_depth


def test_disparity_to_depth_follows_cityscapes_encoding():
    with np.errstate(all="raise"):
        depths = disparity_to_depth(np.array([2561, 0, 1]), 2262, 0.22)
    assert depths.tolist() == pytest.approx([49.764, 0, 0], abs=5e-4)


@given(st.integers(2, 65535), st.floats(300, 3000), st.floats(0.05, 1))
def test_depth_to_disparity_inverts_disparity_to_depth(encoded_disparity, focal_px, baseline_m):
    depth = disparity_to_depth(np.array([encoded_disparity]), focal_px, baseline_m)
    assert depth_to_disparity(depth, focal_px, baseline_m) == encoded_disparity
