"""Smooth-shaded quad meshes, and the parameterization of surfaces made of stacked rings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...common.arrays import Array
from ..mesh import Mesh, normalize_vectors
from ..model import Material
from ..primitives import QUAD_TRIANGULATION


def build_quad_indices(grid: Array) -> Array:
    """Build the (n, 4) quads of a (rows, columns) grid of vertex indices whose rows are closed rings."""
    next_columns = np.roll(grid, -1, axis=1)
    return np.stack([grid[:-1], next_columns[:-1], next_columns[1:], grid[1:]], axis=-1).reshape(-1, 4)


def compute_quad_normals(corners: Array) -> Array:
    """Compute the normals of (n, 4, 3) quad corners. The length of each is twice the quad's area."""
    return np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])


def compute_vertex_normals(points: Array, quads: Array) -> Array:
    """Compute the (v, 3) area-weighted unit normals of an indexed quad mesh."""
    area_vectors = compute_quad_normals(points[quads]).repeat(4, axis=0)
    return normalize_vectors(
        np.column_stack([np.bincount(quads.ravel(), component, len(points)) for component in area_vectors.T])
    )


def build_quad_mesh(corners: Array, normals: Array, material: Material | Array) -> Mesh:
    """Triangulate (n, 4, 3) quad corners and normals, with a single material or one per quad."""
    positions, normals = (array[:, QUAD_TRIANGULATION].reshape(-1, 3, 3) for array in (corners, normals))
    return Mesh.from_triangles(positions, normals, material if isinstance(material, Material) else material.repeat(2))


def build_grid_surface(grid: Array, material: Material | Array, closed: bool = True) -> Mesh:
    """Build a smooth-shaded surface from a (rows, columns, 3) grid. If `closed`, each row is a ring.

    Seen from outside, row indices increase upward and column indices increase to the right.
    """
    rows, columns, _ = grid.shape
    quads = build_quad_indices(np.arange(rows * columns).reshape(rows, columns))
    if not closed:
        quads = quads[quads[:, 1] > quads[:, 0]]
    points = grid.reshape(-1, 3)
    return build_quad_mesh(points[quads], compute_vertex_normals(points, quads)[quads], material)


def evaluate_gaussian(values: Array, centre: float, width: float) -> Array:
    """Evaluate a Gaussian that is 1 at `centre` and 1/e at a distance of `width`."""
    return np.exp(-(((values - centre) / width) ** 2))


@dataclass(frozen=True, eq=False)
class SurfaceParameterization:
    """Maps (azimuth, height) coordinates to points on a surface of stacked rings, for attaching details to it.

    Azimuths are in degrees, from the front towards the left. Heights are in metres on the reference body.
    """

    grid: Array
    """(ring_count, column_count, 6) positions and normals."""
    ring_heights: Array
    azimuths: Array

    def evaluate(self, azimuth: ArrayLike, height: ArrayLike, normal_offset: ArrayLike = 0.0) -> Array:
        """Return the (..., 3) points at the given coordinates, displaced by `normal_offset` metres."""
        samples = self._interpolate_grid(azimuth, height)
        return samples[..., :3] + np.asarray(normal_offset)[..., None] * normalize_vectors(samples[..., 3:])

    def build_ribbon(
        self, path: ArrayLike, width: ArrayLike, material: Material, normal_offset: float, subdivisions: int = 1
    ) -> Mesh:
        """Build a flat strip that follows the surface.

        Args:
            path: (n, 2) points as (azimuth, height).
            width: In metres, as a scalar or one value per point.
            material: The material of the strip.
            normal_offset: The distance above the surface, in metres.
            subdivisions: The number of quads per path segment.
        """
        knots = np.asarray(path, float)
        parameters = np.linspace(0, len(knots) - 1, (len(knots) - 1) * subdivisions + 1)
        channels = (*knots.T, np.broadcast_to(width, len(knots)))
        azimuths, heights, widths = (np.interp(parameters, range(len(knots)), channel) for channel in channels)
        samples = self._interpolate_grid(azimuths, heights)
        normals = normalize_vectors(samples[:, 3:])
        centreline = samples[:, :3] + normal_offset * normals
        half_widths = normalize_vectors(np.cross(normals, np.gradient(centreline, axis=0))) * widths[:, None] / 2
        return build_grid_surface(
            np.stack([centreline - half_widths, centreline + half_widths]), material, closed=False
        )

    def _interpolate_grid(self, azimuth: ArrayLike, height: ArrayLike) -> Array:
        """Interpolate (..., 6) positions and normals bilinearly."""
        ring_count, column_count, _ = self.grid.shape
        row = np.interp(np.asarray(height, float), self.ring_heights, range(ring_count))
        column = np.interp(np.asarray(azimuth) % 360, [*self.azimuths, 360], range(column_count + 1))
        row_index = np.minimum(row.astype(int), ring_count - 2)
        column_index = column.astype(int)
        row_blend = (row - row_index)[..., None]
        column_blend = (column - column_index)[..., None]
        lower, upper = (
            self.grid[ring, column_index % column_count] * (1 - column_blend)
            + self.grid[ring, (column_index + 1) % column_count] * column_blend
            for ring in (row_index, row_index + 1)
        )
        return lower * (1 - row_blend) + upper * row_blend
