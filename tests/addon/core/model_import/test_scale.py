import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sitesynth.addon.core.model_import.scale import estimate_unit


@pytest.mark.parametrize(
    ("category", "size_m", "axis", "min_extent_m", "max_extent_m"),
    [("car", (4.4, 1.8, 1.5), 0, 3.3, 6.6), ("person", (0.3, 0.5, 1.8), 2, 1.55, 2.1)],
)
@given(units_per_metre=st.floats(1e-4, 1e5))
def test_estimate_unit_gives_plausible_size(category, size_m, axis, min_extent_m, max_extent_m, units_per_metre):
    size = np.array(size_m) * units_per_metre
    assert min_extent_m <= estimate_unit(size, category, "a").metres_per_unit * size[axis] <= max_extent_m
