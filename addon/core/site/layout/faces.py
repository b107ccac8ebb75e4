"""The layout as faces, and ray casting against them. Lengths are in metres."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from .....common.arrays import Array, IdMap, Mask, Points2D, Points3D
from ...geometry.polygons import triangulate_shape
from .obstacles import Obstacle
from .ray_caster import TriangleRayCaster
from .terrain import FLAT_TERRAIN, Terrain
from .triangles import find_boundary_edges

FaceKind = Literal["ground", "wall", "roof", "occluder"]
NO_FACE = -1
GROUND_FACE = 0
_TILE_SIZE = 128
_MIN_WALL_LENGTH_M = 1e-6
_MIN_RECTANGLE_FILL_RATIO = 0.999999
_MAX_OUTLINE_EDGE_COUNT = 1500
_MESH_DISTANCE_BIAS = 1.0001
"""Where a mesh is coplanar with a drawn face, the mesh is hit."""


@dataclass(frozen=True, eq=False)
class Face:
    """A planar polygon in the world."""

    kind: FaceKind
    origin: Array
    """(3,) the world position of the plane's (0, 0)."""
    axes: Array
    """(2, 3) the orthonormal world directions of the plane's x and y."""
    shape: BaseGeometry
    """In plane coordinates."""
    hole: BaseGeometry | None = field(default=None, kw_only=True)
    """A part of `shape` that is absent. It may be all of it."""

    @cached_property
    def normal(self) -> Array:
        return np.cross(*self.axes)

    def to_world(self, points: Points2D) -> Points3D:
        return points @ self.axes + self.origin

    def to_plane(self, points: Points3D) -> Points2D:
        return (points - self.origin) @ self.axes.T

    def compute_uv(self, points: Points3D) -> Points2D:
        """Compute the texture coordinates of (..., 3) points, which are in [0, 1] over the shape's bounding box."""
        lower, upper = np.reshape(self.shape.bounds, (2, 2))
        return (self.to_plane(points) - lower) / (upper - lower)

    def triangulate(self) -> Array:
        """Return the (T, 3, 3) world corners of the face's triangles."""
        return self.to_world(triangulate_shape(self.shape - self.hole if self.hole else self.shape))

    @cached_property
    def outline(self) -> Array:
        """The (E, 2, 3) world end points of the edges of the face's boundary."""
        rings = [shapely.get_coordinates(line) for line in shapely.get_parts(self.shape.boundary)]
        return self.to_world(np.concatenate([np.stack([ring[:-1], ring[1:]], axis=1) for ring in rings]))

    def contains_points(self, x: Array, y: Array) -> Array:
        """Test points in plane coordinates. For a rectangle, the bounding box test suffices."""
        left, bottom, right, top = self.shape.bounds
        is_inside = (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
        if self.shape.area < _MIN_RECTANGLE_FILL_RATIO * (right - left) * (top - bottom):
            shapely.prepare(self.shape)
            is_inside[is_inside] = shapely.contains_xy(self.shape, x[is_inside], y[is_inside])
        if self.hole:
            is_inside[is_inside] = ~shapely.contains_xy(self.hole, x[is_inside], y[is_inside])
        return is_inside


@dataclass(frozen=True, eq=False)
class MeshFace(Face):
    """Triangles of a mesh that share a texture. The plane and the shape are only those of the texture's projection."""

    triangles: Array
    """(T, 3, 3) world corners."""

    def triangulate(self) -> Array:
        return self.triangles

    @cached_property
    def outline(self) -> Array:
        """The longest edges of the boundary, of which foliage has too many to draw."""
        edges = find_boundary_edges(self.triangles)
        return edges[np.argsort(np.linalg.norm(edges[:, 1] - edges[:, 0], axis=1))[-_MAX_OUTLINE_EDGE_COUNT:]]


class RayHits(NamedTuple):
    distances: Array
    """To the first face, in multiples of each ray's length. Infinite for a ray that hits none."""
    face_indices: IdMap
    """`NO_FACE` for a ray that hits none."""


def build_horizontal_face(kind: FaceKind, shape: BaseGeometry, height: float = 0) -> Face:
    return Face(kind, np.array([0.0, 0, height]), np.eye(3)[:2], shape)


def build_wall_faces(polyline: Points3D, height: float) -> Iterator[Face]:
    """Yield a vertical parallelogram of `height` above each segment of an (N, 3) polyline."""
    for start, end in pairwise(polyline):
        offset, rise = (end - start)[:2], (end - start)[2]
        if (length := float(np.linalg.norm(offset))) > _MIN_WALL_LENGTH_M:
            axes = np.array([[*offset / length, 0], [0, 0, 1]])
            shape = shapely.Polygon([(length, rise), (length, rise + height), (0, height), (0, 0)])
            yield Face("wall", start, axes, shape)


class Layout:
    """The static geometry of a scene.

    The few drawn faces are intersected analytically, which is exact and, for the ground, faster than a ray caster.

    Attributes:
        faces: The ground plane, then the other drawn faces, and last the mesh faces.
        obstacles: To the placement of objects.
        terrain: The surface on which objects stand.
        unmarked_ground: See `MeshGeometry.unmarked_ground`.
    """

    def __init__(
        self,
        faces: Sequence[Face],
        obstacles: Sequence[Obstacle] = (),
        terrain: Terrain = FLAT_TERRAIN,
        unmarked_ground: Mapping[str, BaseGeometry] | None = None,
    ) -> None:
        drawn_faces = [face for face in faces if not isinstance(face, MeshFace)]
        self._mesh_faces = [face for face in faces if isinstance(face, MeshFace)]
        self.faces = (*drawn_faces, *self._mesh_faces)
        self.obstacles = tuple(obstacles)
        self.terrain = terrain
        self.unmarked_ground = unmarked_ground or {}
        triangle_counts = np.array([len(face.triangles) for face in self._mesh_faces], int)
        self._triangle_face_indices = np.arange(len(drawn_faces), len(faces), dtype=np.int32).repeat(triangle_counts)
        diagonals = [face.to_world(np.reshape(face.shape.bounds, (2, 2))) for face in drawn_faces]
        self._sphere_centres = np.mean(diagonals, axis=1)
        self._sphere_radii = np.linalg.norm(np.diff(diagonals, axis=1)[:, 0], axis=1) / 2

    def cast_rays(self, origin: Array, rays: Array) -> RayHits:
        """Find the first face along each of an (H, W, 3) grid of rays from `origin`."""
        distances = np.full(rays.shape[:2], np.inf)
        face_indices = np.full(rays.shape[:2], NO_FACE, np.int32)
        for top in range(0, rays.shape[0], _TILE_SIZE):
            for left in range(0, rays.shape[1], _TILE_SIZE):
                tile = slice(top, top + _TILE_SIZE), slice(left, left + _TILE_SIZE)
                tile_rays = np.ascontiguousarray(rays[tile].reshape(-1, 3).T)
                for face_index in self._cull_faces(origin, tile_rays):
                    face_distances = _intersect_face(self.faces[face_index], origin, tile_rays)
                    face_distances = face_distances.reshape(distances[tile].shape)
                    is_nearer = face_distances < distances[tile]
                    np.copyto(distances[tile], face_distances, where=is_nearer)
                    np.copyto(face_indices[tile], face_index, where=is_nearer)
        if self._mesh_faces:
            hits = self._mesh_caster.cast_rays(origin, rays.reshape(-1, 3))
            is_nearer = hits.distances < distances.ravel() * _MESH_DISTANCE_BIAS
            distances.ravel()[is_nearer] = hits.distances[is_nearer]
            face_indices.ravel()[is_nearer] = self._triangle_face_indices[hits.triangle_indices[is_nearer]]
        return RayHits(distances, face_indices)

    def compute_hit_distances(self, origin: Array, rays: Array) -> Array:
        """Return the (N,) distances of `cast_rays` for (N, 3) rays."""
        ray_grid = np.resize(rays, (math.ceil(len(rays) / _TILE_SIZE), _TILE_SIZE, 3))
        return self.cast_rays(origin, ray_grid).distances.ravel()[: len(rays)]

    def compute_normals(self, viewpoint: Array, positions: Points3D, face_indices: IdMap) -> Array:
        """Compute the (N, 3) unit normals, towards `viewpoint`, at (N, 3) `positions` that it sees on the faces."""
        face_normals = np.array([face.normal * np.sign(face.normal @ (viewpoint - face.origin)) for face in self.faces])
        normals = face_normals[face_indices]
        if (is_on_mesh := face_indices >= len(self.faces) - len(self._mesh_faces)).any():
            rays = positions[is_on_mesh] - viewpoint
            mesh_normals = self._mesh_caster.normals[self._mesh_caster.cast_rays(viewpoint, rays).triangle_indices]
            normals[is_on_mesh] = mesh_normals * -np.sign(np.einsum("ij,ij->i", mesh_normals, rays))[:, None]
        return normals

    def is_ground(self, face_indices: IdMap) -> Mask:
        """Check which of `face_indices` are the ground plane or the walkable part of a mesh."""
        return np.isin(face_indices, [index for index, face in enumerate(self.faces) if face.kind == "ground"])

    @cached_property
    def _mesh_caster(self) -> TriangleRayCaster:
        return TriangleRayCaster(np.concatenate([face.triangles for face in self._mesh_faces]))

    def _cull_faces(self, origin: Array, rays: Array) -> Array:
        """Return the indices of the drawn faces whose bounding spheres meet the bounding cone of (3, N) rays."""
        directions = rays / np.sqrt(np.einsum("ij,ij->j", rays, rays))
        cone_axis = directions.mean(axis=1)
        cone_axis /= np.linalg.norm(cone_axis)
        cone_half_angle = np.arccos(np.clip((cone_axis @ directions).min(), -1, 1))
        offsets = self._sphere_centres - origin
        distances = np.maximum(np.linalg.norm(offsets, axis=1), 1e-9)
        off_axis_angles = np.arccos(np.clip(offsets @ cone_axis / distances, -1, 1))
        angular_radii = np.arcsin(np.minimum(self._sphere_radii / distances, 1))
        contains_origin = distances <= self._sphere_radii
        return np.flatnonzero(contains_origin | (off_axis_angles <= cone_half_angle + angular_radii + 1e-6))


def _intersect_face(face: Face, origin: Array, rays: Array) -> Array:
    """Return the (N,) distances to `face` along (3, N) rays, with infinity for a miss."""
    basis = np.vstack([face.axes, face.normal])
    local_origin = basis @ (origin - face.origin)
    local_rays = basis @ rays
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = -local_origin[2] / local_rays[2]
        x = local_origin[0] + distances * local_rays[0]
        y = local_origin[1] + distances * local_rays[1]
        is_hit = (distances > 0) & face.contains_points(x, y)
    return np.where(is_hit, distances, np.inf)
