"""Ray casting against triangles, with Embree's bounding volume hierarchy."""

from typing import NamedTuple

import numpy as np

from .....common.arrays import Array, IdMap, Mask, Points3D
from .....common.errors import SitesynthError
from .triangles import compute_normals

NO_TRIANGLE = -1
_BOUNDING_SPHERE_MARGIN_M = 1.0


class TriangleHits(NamedTuple):
    distances: Array
    """(N,) to the first triangle, in multiples of each ray's length. Infinite for a miss."""
    triangle_indices: IdMap
    """(N,) `NO_TRIANGLE` for a miss."""

    @property
    def is_hit(self) -> Mask:
        return self.triangle_indices != NO_TRIANGLE


class TriangleRayCaster:
    """Intersects rays with either side of (T, 3, 3) `triangles`.

    Embree computes in float32. Coordinates are therefore relative to the centre of the triangles, and each ray starts
    at their bounding sphere, so that a ray from the sun is as precise as one from nearby.

    Attributes:
        normals: (T, 3) unit normals.
    """

    def __init__(self, triangles: Array) -> None:
        try:
            from embreex import mesh_construction, rtcore_scene  # only scenes with meshes need it
        except ImportError as error:
            raise SitesynthError(
                f"layout meshes require embreex, which has no build for Linux or Windows on Arm: {error}"
            ) from error
        self.normals = compute_normals(triangles)
        lower, upper = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
        self._centre = (lower + upper) / 2
        self._radius = np.linalg.norm(upper - lower) / 2 + _BOUNDING_SPHERE_MARGIN_M
        self._scene = rtcore_scene.EmbreeScene(robust=True)  # otherwise rays can pass between adjacent triangles
        mesh_construction.TriangleMesh(self._scene, (triangles - self._centre).astype(np.float32))

    def cast_rays(self, origins: Array, rays: Points3D) -> TriangleHits:
        """Find the first triangle along each of (N, 3) `rays`, from (3,) or (N, 3) `origins`. A NaN ray misses."""
        offsets = np.broadcast_to(origins - self._centre, rays.shape)
        squared_lengths = np.einsum("ij,ij->i", rays, rays)
        with np.errstate(divide="ignore", invalid="ignore"):
            midpoints = -np.einsum("ij,ij->i", offsets, rays) / squared_lengths
            clearances = np.einsum("ij,ij->i", offsets, offsets) - self._radius**2
            half_chords = np.sqrt(midpoints**2 - clearances / squared_lengths)
        ray_indices = np.flatnonzero(midpoints + half_chords > 0)

        distances = np.full(len(rays), np.inf)
        triangle_indices = np.full(len(rays), NO_TRIANGLE, np.int32)
        if len(ray_indices):
            starts = np.maximum(midpoints - half_chords, 0)[ray_indices]
            directions = rays.take(ray_indices, axis=0)
            start_points = offsets[ray_indices] + starts[:, None] * directions
            hits = self._scene.run(start_points.astype(np.float32), directions.astype(np.float32), output=True)
            triangle_indices[ray_indices] = hits["primID"]
            distances[ray_indices] = np.where(hits["primID"] == NO_TRIANGLE, np.inf, starts + hits["tfar"])
        return TriangleHits(distances, triangle_indices)
