"""Removal of back faces from models in which each face has a reversed twin, as ShapeNet's and SketchUp's do.

The renderer shades both sides of a face. A ray that leaves one twin hits the other, which ruins the lighting.
"""

from dataclasses import replace

import numpy as np

from ....assets.mesh import normalize_vectors
from ....common.arrays import Array, Points3D
from .raw_model import RawModel
from .surface_samples import SurfaceSamples, compute_area_vectors
from .topology import hash_columns, label_connected_vertices

_POSITION_STEPS = 1e6
"""Positions are equal if they agree to this fraction of the model's size."""
_NORMAL_STEPS = 50
_GRID_SIZE = 40
_MIN_NORMAL_COSINE = 0.1
_CENTRE_OFFSET_WEIGHT = 0.2
"""The offset from the centre of the whole model decides for a surface that is alone in its column."""
_REFERENCE_DIRECTION = np.array([0.31, 0.57, 0.76])
"""It tells a plane's two sides apart, and is parallel to no plane that a modeller would choose."""


def remove_twin_faces(raw_model: RawModel) -> RawModel:
    """Keep the outer one of each two coincident, opposite surfaces, even if they are triangulated differently."""
    # Faces that touch at rest but separate in another pose are not twins.
    positions = raw_model.vertices.mean(axis=0, dtype=float)
    area_vectors = compute_area_vectors(positions[raw_model.triangles])
    signs = np.sign(area_vectors @ _REFERENCE_DIRECTION)
    plane_normals = normalize_vectors(area_vectors * signs[:, None])

    # A node is a position on a plane. Twins have the same nodes, and opposite signs.
    position_keys = hash_columns((positions * _POSITION_STEPS / np.ptp(positions, axis=0).max()).T)
    corner_keys = position_keys[raw_model.triangles] ^ hash_columns((plane_normals * _NORMAL_STEPS).T)[:, None]
    node_keys, node_indices = np.unique(corner_keys.ravel(), return_inverse=True)
    node_indices = node_indices.reshape(-1, 3)
    has_front, has_back = np.zeros((2, len(node_keys)), bool)
    has_front[node_indices[signs > 0]] = True
    has_back[node_indices[signs < 0]] = True
    is_twin = (has_front & has_back)[node_indices].all(axis=1)
    if not is_twin.any():
        return raw_model

    # One side is chosen for each flat patch, since a choice for each triangle could leave holes.
    _, node_patches = label_connected_vertices(node_indices[is_twin], len(node_keys))
    patch_indices = node_patches[node_indices[is_twin, 0]]
    votes = _compute_outward_offsets(raw_model, is_twin, plane_normals[is_twin])
    patch_votes = np.bincount(patch_indices, votes * np.linalg.norm(area_vectors[is_twin], axis=1))
    is_kept = ~is_twin
    is_kept[is_twin] = signs[is_twin] == np.where(patch_votes >= 0, 1, -1)[patch_indices]
    return _repair_normals(raw_model, is_twin & is_kept).select_triangles(is_kept)


def _compute_outward_offsets(raw_model: RawModel, mask: Array, normals: Points3D) -> Array:
    """Compute how far each triangle in `mask` is from the middle of the model, along the axis nearest to its normal.

    The middle is that of the column through the triangle, so a bonnet is above it even if it is low on the car.
    """
    vertices = raw_model.vertices[0]
    extents = np.maximum(np.ptp(vertices, axis=0), np.finfo(np.float32).tiny)
    centroids = (vertices[raw_model.triangles[mask]].mean(axis=1) - vertices.min(axis=0)) / extents
    sample_points = SurfaceSamples.from_raw_model(raw_model).normalized_points + np.array([0.5, 0.5, 0])
    points = np.concatenate([centroids, sample_points])
    cells = np.clip(points * _GRID_SIZE, 0, _GRID_SIZE - 1).astype(int)
    normal_axes = abs(normals).argmax(axis=1)
    offsets = _CENTRE_OFFSET_WEIGHT * ((centroids - 0.5) * normals).sum(axis=1)
    for axis in range(3):
        column_indices = np.delete(cells, axis, axis=1) @ (_GRID_SIZE, 1)
        lower_bounds, upper_bounds = np.ones(_GRID_SIZE**2), np.zeros(_GRID_SIZE**2)
        np.minimum.at(lower_bounds, column_indices, points[:, axis])
        np.maximum.at(upper_bounds, column_indices, points[:, axis])
        middles = (lower_bounds + upper_bounds)[column_indices[: len(centroids)]] / 2
        offsets += np.where(normal_axes == axis, (centroids[:, axis] - middles) * normals[:, axis], 0)
    return offsets


def _repair_normals(raw_model: RawModel, mask: Array) -> RawModel:
    """Give flat normals to the triangles in `mask` whose normals are their twin's, or the average with their twin's."""
    triangle_indices = np.flatnonzero(mask)
    triangles = raw_model.triangles[triangle_indices]
    face_normals = np.array([normalize_vectors(compute_area_vectors(pose[triangles])) for pose in raw_model.vertices])
    cosines = np.einsum("tci,ti->tc", raw_model.normals[0][triangles], face_normals[0])
    is_invalid = cosines.min(axis=1) < _MIN_NORMAL_COSINE
    copied_indices = triangles[is_invalid].ravel()
    new_triangles = raw_model.triangles.copy()
    new_triangles[triangle_indices[is_invalid]] = len(raw_model.uv) + np.arange(len(copied_indices)).reshape(-1, 3)
    return replace(
        raw_model,
        vertices=np.concatenate([raw_model.vertices, raw_model.vertices[:, copied_indices]], axis=1),
        normals=np.concatenate([raw_model.normals, face_normals[:, is_invalid].repeat(3, axis=1)], axis=1),
        uv=np.concatenate([raw_model.uv, raw_model.uv[copied_indices]]),
        attributes={
            name: np.concatenate([values, values[copied_indices]]) for name, values in raw_model.attributes.items()
        },
        triangles=new_triangles,
    )
