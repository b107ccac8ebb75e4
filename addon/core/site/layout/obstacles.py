"""The obstacles that meshes and the terrain present to the placement and the routing of objects."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy.ndimage import morphological_gradient
from shapely.geometry.base import BaseGeometry

from .....common.arrays import Array
from ...geometry import polygons
from .terrain import Terrain
from .triangles import MAX_WALKABLE_SLOPE_DEG, index_unique_rows, is_walkable_slope

GROUND_TOLERANCE_M = 0.02
"""Geometry up to this height above the terrain counts as lying on it."""
MAX_STEP_HEIGHT_M = 0.25
"""A higher step in the terrain is an obstacle."""
_SEAM_TOLERANCE_M = 1e-3
_CLEARANCE_BAND_LIMITS_M = (GROUND_TOLERANCE_M, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)
"""The triangles of a mesh whose clearances are in one band form obstacles together."""
_MIN_CLUSTER_SIZE_M = 0.25
_MAX_CLUSTER_COUNT = 6000
"""Bounds the time for the union of their footprints."""
_MIN_HEIGHT_MAP_CELL_M = 0.05
_MAX_HEIGHT_MAP_SIDE = 640
_BANK_WINDOW_M = 1.0
"""A steep face is a bank, and not a bevelled kerb, if the terrain rises by more than a step within this length."""


class Obstacle(NamedTuple):
    """A structure with which objects must not collide."""

    footprint: BaseGeometry
    base_height: float
    """Above the terrain. Objects that are lower than this may stand below the structure."""


def build_mesh_obstacles(triangles: Array, clearances: Array) -> list[Obstacle]:
    """Return the footprints of (T, 3, 3) triangles, and the ground that they both enclose and roof.

    `clearances` has the (T,) height above the terrain of each one's lowest corner. An arch stays passable.
    """
    if not len(triangles):
        return []
    bands = np.searchsorted(_CLEARANCE_BAND_LIMITS_M, clearances)
    clusters = _cluster_triangles(triangles, bands)
    order = np.argsort(clusters, kind="stable")
    corner_lists = shapely.linestrings(triangles[order, :, :2].reshape(-1, 2), indices=clusters[order].repeat(3))
    hulls = np.asarray(shapely.buffer(shapely.convex_hull(corner_lists), _SEAM_TOLERANCE_M, quad_segs=1))
    obstacles = []
    for band in np.unique(bands):
        footprint = shapely.union_all(hulls[np.unique(clusters[bands == band])]).simplify(_SEAM_TOLERANCE_M / 2)
        base_height = float(clearances[bands == band].min()) if band else 0.0
        obstacles += [Obstacle(part, base_height) for part in polygons.extract_polygons(footprint)]

    walls = [obstacle.footprint for obstacle in obstacles if obstacle.base_height == 0]
    enclosed_area = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(walls))) if walls else None
    roofs = [obstacle.footprint for obstacle in obstacles if obstacle.base_height > 0]
    interiors = polygons.extract_polygons(shapely.union_all(shapely.intersection(roofs, enclosed_area)))
    return obstacles + [Obstacle(interior, 0.0) for interior in interiors]


def build_terrain_obstacles(terrain: Terrain, triangles: Array) -> list[Obstacle]:
    """Return the steep banks and the high steps of `terrain` around the (T, 3, 3) triangles of one of its meshes."""
    lower, upper = triangles[..., :2].min(axis=(0, 1)), triangles[..., :2].max(axis=(0, 1))
    cell_size = max(_MIN_HEIGHT_MAP_CELL_M, (upper - lower).max() / _MAX_HEIGHT_MAP_SIDE)
    origin = lower - 1.5 * cell_size  # the margin includes the step at the mesh's edge
    x, y = (np.arange(start, stop + 2 * cell_size, cell_size) for start, stop in zip(origin, upper, strict=True))
    surface = terrain.sample_surface(np.stack(np.meshgrid(x, y), axis=-1))

    max_walkable_rise = 2 * np.sqrt(2) * cell_size * np.tan(np.radians(MAX_WALKABLE_SLOPE_DEG))
    is_step = morphological_gradient(surface.heights, 3) > max(MAX_STEP_HEIGHT_M, max_walkable_rise)
    relief = morphological_gradient(surface.heights, max(round(_BANK_WINDOW_M / cell_size), 3))
    is_bank = ~is_walkable_slope(surface.normals) & (relief > MAX_STEP_HEIGHT_M)
    shape = shapely.transform(polygons.mask_to_shape(is_step | is_bank), lambda cells: origin + cells * cell_size)
    return [Obstacle(part, 0.0) for part in polygons.extract_polygons(shape)]


def _cluster_triangles(triangles: Array, bands: Array) -> Array:
    """Return (T,) cluster indices, equal for the triangles of a band whose corners are in the same cells of a grid.

    The grid is the finest that gives few enough clusters, so the footprint of a simple mesh is exact.
    """
    offsets = triangles[..., :2] - triangles[..., :2].min(axis=(0, 1))
    cell_size = _MIN_CLUSTER_SIZE_M
    while True:
        columns, rows = (offsets // cell_size).astype(np.int64).transpose(2, 0, 1)
        cells = np.sort(rows * (columns.max() + 1) + columns, axis=1)
        clusters = index_unique_rows(np.column_stack([cells, bands]))
        if clusters.max() < _MAX_CLUSTER_COUNT:
            return clusters
        cell_size *= max(1.5, np.sqrt(clusters.max() / _MAX_CLUSTER_COUNT) / 2)
