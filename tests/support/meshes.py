"""Geometric measurements of meshes and models."""

import numpy as np


def compute_area_vectors(corners):
    """Compute the normals of (n, 3, 3) triangle corners, each scaled by the triangle's area."""
    a, b, c = corners.swapaxes(0, 1)
    return np.cross(b - a, c - a) / 2


def compute_volume(mesh):
    """Compute the signed volume of a closed mesh, which is positive if its faces point outward."""
    return np.sum(mesh.positions[:, 0] * compute_area_vectors(mesh.positions)) / 3


def compute_winding_number(corners, point):
    """Compute the generalized winding number of (n, 3, 3) triangles about `point`: 1 inside and 0 outside."""
    rays = corners - point
    a, b, c = (rays / np.linalg.norm(rays, axis=2, keepdims=True)).swapaxes(0, 1)
    return np.arctan2((a * np.cross(b, c)).sum(1), 1 + (a * b + b * c + c * a).sum(1)).sum() / (2 * np.pi)


def select_corners(model, predicate):
    """Return the (3n, 3) corners of the n triangles of `model` whose material satisfies `predicate`."""
    is_selected = np.array([predicate(material) for material in model.materials])[model.material_indices]
    return model.vertices[model.triangles[is_selected]].reshape(-1, 3)
