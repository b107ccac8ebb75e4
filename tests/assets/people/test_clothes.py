"""The topology of clothed bodies."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from support.meshes import compute_winding_number

from sitesynth.assets.people import materials
from sitesynth.assets.people.appearance import sample_person_appearance
from sitesynth.assets.people.clothes import build_clothed_body
from sitesynth.assets.people.physique import Physique
from sitesynth.assets.people.poses import POSE_FUNCTIONS, RigPoser
from sitesynth.assets.people.skeleton import PELVIS, Rig


def count_connected_components(corners):
    """Count the components of (n, 3, 3) triangles, treating coincident corners as one vertex."""
    _, vertex_indices = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
    triangles = vertex_indices.reshape(-1, 3)
    edges = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    component_count, _ = connected_components(coo_matrix((np.ones(triangles.size), edges)))
    return component_count


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["child", "adult", "elderly"]),
    st.booleans(),
    st.sampled_from([*POSE_FUNCTIONS]),
)
def test_build_clothed_body_returns_single_watertight_surface(seed, age, is_female, activity):
    rng = Random(seed)
    physique = Physique.sample(rng, age, is_female)
    rig = Rig(physique.compute_bone_scales())
    POSE_FUNCTIONS[activity](RigPoser(rig, physique, rng, is_carrying_bag=False))
    appearance = sample_person_appearance(rng, physique, activity)
    garments = [garment for garment in appearance.garments if garment.flare is None]  # skirts are open surfaces

    mesh, _ = build_clothed_body(rig, physique.compute_body_points(), materials.SKINS[0], garments, rng)

    interior_point = rig.get_joint_position(PELVIS)
    exterior_point = interior_point + np.array([0, 0.8, 0])
    assert count_connected_components(mesh.positions) == 1
    assert compute_winding_number(mesh.positions, interior_point) == pytest.approx(1, abs=0.01)
    assert compute_winding_number(mesh.positions, exterior_point) == pytest.approx(0, abs=0.01)
