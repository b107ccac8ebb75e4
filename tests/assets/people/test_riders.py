"""The fit of a rider to a two-wheeler."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sitesynth.assets.people.riders import build_rider


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 1000), st.floats(0.75, 0.95), st.floats(5, 40), st.booleans(), st.booleans())
def test_build_rider_touches_saddle_grips_and_pedals(seed, saddle_z, lean_deg, has_helmet, is_full_face):
    saddle = (-0.25, 0, saddle_z)
    grips = (0.38, 0.28, 1.02), (0.38, -0.28, 1.02)
    pedals = (0.1, 0.13, 0.4), (-0.15, -0.13, 0.2)
    positions = build_rider(seed, saddle, grips, pedals, lean_deg, has_helmet, is_full_face).positions.reshape(-1, 3)
    for contact_point in (saddle, *grips, *pedals):
        assert np.linalg.norm(positions - contact_point, axis=1).min() < 0.06
    assert 0.6 < positions[:, 2].max() - saddle_z < 1.08
