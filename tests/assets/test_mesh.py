"""Mesh transforms and clipping, compared with shapely."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from support.meshes import compute_area_vectors, compute_volume

from sitesynth.assets.mesh import X, Y, Z, select_above, select_polygon
from sitesynth.assets.model import Material
from sitesynth.assets.primitives import build_box

BASE_MATERIAL = Material("base")
ASSIGNED_MATERIAL = Material("assigned")


@pytest.mark.parametrize(("axis", "source_axis", "expected_axis"), [(Z, X, Y), (X, Y, Z), (Y, Z, X)])
def test_rotate_is_counter_clockwise(axis, source_axis, expected_axis):
    rotated_box = build_box(np.eye(3)[source_axis], (0.1, 0.1, 0.1), BASE_MATERIAL).rotate(axis, 90)
    assert rotated_box.positions.mean(axis=(0, 1)) == pytest.approx(np.eye(3)[expected_axis], abs=0.02)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_assign_material_covers_polygon_and_preserves_surface(seed):
    polygon = shapely.MultiPoint(np.random.default_rng(seed).uniform(-1.5, 1.5, (6, 2))).convex_hull
    polygon_fields = select_polygon((X, Y), shapely.get_coordinates(polygon)[:-1])
    cube = build_box((0, 0, 0), (2, 2, 2), BASE_MATERIAL)

    mesh = cube.assign_material(ASSIGNED_MATERIAL, select_above(Z, 0.999999), *polygon_fields)

    area_vectors = compute_area_vectors(mesh.positions)
    expected_area = polygon.intersection(shapely.box(-1, -1, 1, 1)).area
    assert area_vectors[mesh.materials == ASSIGNED_MATERIAL, Z].sum() == pytest.approx(expected_area, abs=1e-6)
    assert compute_volume(mesh) == pytest.approx(8)
    assert np.linalg.norm(area_vectors, axis=1).sum() == pytest.approx(24)
