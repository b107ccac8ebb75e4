"""The built-in street clutter."""

import numpy as np
import pytest

from sitesynth.assets import clutter
from sitesynth.assets.library import CLUTTER_KIND, AssetLibrary

LIBRARY = AssetLibrary(clutter.build_entries())


@pytest.mark.parametrize(
    ("name", "expected_size"),
    [
        ("traffic-cone", (0.42, 0.42, 0.75)),
        ("wheelie-bin", (0.74, 0.58, 1.07)),  # 240 litres
        ("barrel", (0.585, 0.585, 0.88)),  # 200 litres
        ("concrete-barrier", (2, 0.61, 0.81)),  # the Jersey profile
    ],
)
def test_clutter_has_standard_dimensions(name, expected_size):
    assert LIBRARY[name].size == pytest.approx(expected_size, abs=0.02)


def test_clutter_has_at_least_14_families():
    families = {LIBRARY.entries[name].groups for name in LIBRARY.list_names(CLUTTER_KIND)}
    assert len(families) >= 14


def test_clutter_is_low_poly_and_has_no_lamps():
    for name in LIBRARY.list_names(CLUTTER_KIND):
        model = LIBRARY[name]
        assert len(model.triangles) <= 2000, name
        assert 0.4 < model.size.max() < 3.5, name
        assert np.linalg.norm(model.normals, axis=1) == pytest.approx(1, abs=1e-3), name
        assert not any(material.lamp for material in model.materials), name
