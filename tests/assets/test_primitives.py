"""Mesh primitives, compared with analytic volumes."""

import numpy as np
import pytest
from support.meshes import compute_area_vectors, compute_volume

from sitesynth.assets.mesh import Y
from sitesynth.assets.model import Material
from sitesynth.assets.primitives import (
    build_box,
    build_half_isosurface,
    build_superellipsoid,
    build_tube,
    lathe_profile,
)

MATERIAL = Material("test")


def build_unit_hemisphere():
    grid_coordinates = np.linspace(-1, 1, 40), np.linspace(0, 1, 20), np.linspace(0, 1, 20)
    left_half = build_half_isosurface(
        lambda points: np.linalg.norm(points, axis=-1) - 1, grid_coordinates, ((0, 0, 0), (0, 0, 0)), MATERIAL
    )
    return left_half.add_mirror_image()


@pytest.mark.parametrize(
    ("mesh", "expected_volume"),
    [
        pytest.param(build_box((1, 2, 3), (1, 2, 3), MATERIAL), 6, id="box"),
        pytest.param(build_superellipsoid((1, 0, 0), (2, 4, 6), MATERIAL, sides=64), 8 * np.pi, id="ellipsoid"),
        pytest.param(lathe_profile((0, 0, 0), (0, 3, 0), [(0, 1), (1, 0)], MATERIAL, sides=64), np.pi, id="cone"),
        pytest.param(build_tube([(0, 0, 0), (1, 2, 2)], 0.5, MATERIAL, sides=64), 0.75 * np.pi, id="tube"),
        pytest.param(build_unit_hemisphere(), 2 * np.pi / 3, id="hemisphere"),
    ],
)
def test_primitive_has_analytic_volume_and_outward_normals(mesh, expected_volume):
    for transformed_mesh in (mesh, mesh.rotate(Y, 40), mesh.transform(np.diag([1.0, -1, 1]))):
        face_normals = compute_area_vectors(transformed_mesh.positions)
        shading_normals = transformed_mesh.corners[..., 3:].sum(axis=1)
        assert compute_volume(transformed_mesh) == pytest.approx(expected_volume, rel=0.01)
        assert np.einsum("ij,ij->i", face_normals, shading_normals).min() >= 0
