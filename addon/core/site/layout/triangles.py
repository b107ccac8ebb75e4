"""Geometry of triangles, given as (T, 3, 3) arrays of the (x, y, z) of their corners in metres."""

import numpy as np

from .....common.arrays import Array, Mask

MAX_WALKABLE_SLOPE_DEG = 30
_WELD_DECIMALS = 4


def compute_area_normals(triangles: Array) -> Array:
    """Compute (T, 3) normals whose length is the area of their triangle."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def compute_normals(triangles: Array) -> Array:
    """Compute (T, 3) unit normals. No triangle may be degenerate."""
    area_normals = compute_area_normals(triangles)
    return area_normals / np.linalg.norm(area_normals, axis=1, keepdims=True)


def is_walkable_slope(normals: Array) -> Mask:
    """Check (..., 3) unit normals against `MAX_WALKABLE_SLOPE_DEG`. They may point up or down."""
    return abs(normals[..., 2]) >= np.cos(np.radians(MAX_WALKABLE_SLOPE_DEG)) - 1e-4


def find_boundary_edges(triangles: Array) -> Array:
    """Return the (E, 2, 3) edges that no other triangle traverses in the opposite direction."""
    corners = triangles.reshape(-1, 3)
    starts = index_unique_rows(corners.round(_WELD_DECIMALS)).reshape(-1, 3)
    ends = np.roll(starts, -1, axis=1)
    is_boundary = ~np.isin(starts * len(corners) + ends, ends * len(corners) + starts)
    return np.stack([triangles[is_boundary], np.roll(triangles, -1, axis=1)[is_boundary]], axis=1)


def index_unique_rows(rows: Array) -> Array:
    """Number the distinct rows of an (N, K) array from 0, several times faster than `np.unique(axis=0)`."""
    order = np.lexsort(rows.T)
    sorted_rows = rows[order]
    indices = np.zeros(len(rows), np.int64)
    indices[order[1:]] = np.cumsum((sorted_rows[1:] != sorted_rows[:-1]).any(axis=1))
    return indices
