"""Derived properties of a model."""

import numpy as np
import pytest

from sitesynth.assets.mesh import normalize_vectors
from sitesynth.assets.model import Material
from sitesynth.assets.primitives import build_box, build_superellipsoid


def test_hull_vertices_match_model_extent_in_every_direction():
    material = Material("test")
    mesh = build_superellipsoid((0, 0, 0), (4, 2, 1), material, squareness=0.5, sides=32)
    model = (mesh + build_box((0, 1, 1), (0.1, 0.1, 0.1), material)).to_model()
    directions = normalize_vectors(np.random.default_rng(0).standard_normal((500, 3))).T
    expected_extents = (model.vertices @ directions).max(axis=0)
    assert (model.hull_vertices @ directions).max(axis=0) == pytest.approx(expected_extents, abs=1e-5)
    assert len(model.hull_vertices) < len(model.vertices)
