"""A triangle soup with transforms, clipping by scalar fields, and conversion to an indexed `Model`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Array
from .model import Material, Model, compute_grounding_offset

ScalarField = Callable[[Array], Array]
"""Maps (..., 3) points to (...) values that are negative inside a region."""
X, Y, Z = range(3)

_WELD_SCALES = (1e5, 1e5, 1e5, 1e3, 1e3, 1e3)
"""Corners are welded if their positions and normals are equal after scaling by these factors and rounding."""
_WELD_HASH_MULTIPLIERS = np.random.default_rng(0).integers(2**62, size=6) * 2 + 1


@dataclass(frozen=True, eq=False)
class Mesh:
    """An immutable, unindexed triangle mesh. `+` concatenates meshes, and indexing selects triangles."""

    corners: Array
    """(n, 3, 6): the position and the normal of each corner. Winding is counter-clockwise, seen from outside."""
    materials: Array
    """(n,) object array: the `Material` of each triangle."""

    @classmethod
    def from_triangles(cls, positions: Array, normals: Array, material: Material | Array) -> "Mesh":
        """Build a mesh from (n, 3, 3) positions and normals, with a single material or one per triangle."""
        corners = np.concatenate([positions, normals], axis=2, dtype=float)
        return cls(corners, np.broadcast_to(np.asarray(material), len(corners)))

    @property
    def positions(self) -> Array:
        """The (n, 3, 3) corner positions."""
        return self.corners[..., :3]

    def __add__(self, other: "Mesh") -> "Mesh":
        return join_meshes([self, other])

    def __getitem__(self, selection: Array) -> "Mesh":
        return Mesh(self.corners[selection], self.materials[selection])

    def with_material(self, material: Material) -> "Mesh":
        return Mesh(self.corners, np.broadcast_to(np.asarray(material), len(self.corners)))

    def translate(self, offset: ArrayLike) -> "Mesh":
        return Mesh(self.corners + np.append(offset, (0, 0, 0)), self.materials)

    def transform(self, matrix: Array) -> "Mesh":
        """Apply a 3x3 linear transform. A reflection also reverses the winding, so that faces keep facing outward."""
        block_matrix = np.zeros((6, 6))
        block_matrix[:3, :3], block_matrix[3:, 3:] = matrix.T, np.linalg.inv(matrix)
        corners = (self.corners.reshape(-1, 6) @ block_matrix).reshape(-1, 3, 6)
        return Mesh(corners if np.linalg.det(matrix) > 0 else corners[:, ::-1], self.materials)

    def rotate(self, axis: int, angle_deg: float) -> "Mesh":
        """Rotate about a coordinate axis, counter-clockwise as seen from its positive end."""
        cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
        return self.transform(np.roll([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], axis, (0, 1)))

    def add_mirror_image(self) -> "Mesh":
        """Return the mesh joined with its reflection in the plane y = 0."""
        return self + self.transform(np.diag([1.0, -1.0, 1.0]))

    def offset_along_normals(self, distance: float) -> "Mesh":
        """Displace every corner by `distance` along its normal, as for a decal."""
        corners = self.corners.copy()
        corners[..., :3] += distance * normalize_vectors(corners[..., 3:])
        return Mesh(corners, self.materials)

    def split_by_fields(self, *fields: ScalarField) -> tuple["Mesh", "Mesh"]:
        """Split the mesh into the part where all `fields` are negative, and the remainder.

        Triangles are clipped at the boundary. The result is exact for fields that are linear over each triangle.
        """
        # Only triangles with a negative corner in every field need clipping.
        candidate_indices = np.arange(len(self.corners))
        positions = self.positions
        for field in fields:
            is_negative = field(positions) < 0
            is_candidate = is_negative[:, 0] | is_negative[:, 1] | is_negative[:, 2]
            candidate_indices, positions = candidate_indices[is_candidate], positions[is_candidate]
        is_outside = np.ones(len(self.corners), bool)
        is_outside[candidate_indices] = False

        inside = self[candidate_indices]
        outside_parts = [self[is_outside]]
        for field in fields:
            inside, clipped_parts = inside._split_at_zero(field(inside.positions))
            outside_parts += clipped_parts
        return inside, join_meshes(outside_parts)

    def assign_material(self, material: Material, *fields: ScalarField) -> "Mesh":
        """Return the mesh with `material` on the part where all `fields` are negative."""
        inside, outside = self.split_by_fields(*fields)
        return inside.with_material(material) + outside

    def weld_corners(self) -> tuple[Array, Array]:
        """Return the flat index of a corner for each vertex of `to_model`, and the vertex index of each corner."""
        hashes = (self.corners.reshape(-1, 6) * _WELD_SCALES).round().astype(np.int64) @ _WELD_HASH_MULTIPLIERS
        _, unique_indices, vertex_indices = np.unique(hashes, return_index=True, return_inverse=True)
        return unique_indices, vertex_indices

    def to_model(self, keypoints: Array | None = None) -> Model:
        """Weld the corners into an indexed model, translated to stand centred on the origin.

        Degenerate triangles are dropped. The optional (17, 3) `keypoints` are translated with the vertices.
        """
        corners = self.corners.reshape(-1, 6)
        unique_indices, vertex_indices = self.weld_corners()
        triangles = vertex_indices.reshape(-1, 3)
        a, b, c = triangles.T
        is_valid = (a != b) & (b != c) & (c != a)

        positions = corners[unique_indices, :3]
        offset = compute_grounding_offset(positions)
        materials = self.materials[is_valid]
        index_by_material = {material: index for index, material in enumerate(dict.fromkeys(materials))}
        return Model(
            vertices=(positions + offset).astype(np.float32),
            normals=normalize_vectors(corners[unique_indices, 3:]).astype(np.float32),
            triangles=triangles[is_valid],
            material_indices=np.fromiter(map(index_by_material.get, materials), np.int32),
            materials=tuple(index_by_material),
            keypoints=None if keypoints is None else keypoints + offset,
        )

    def _split_at_zero(self, values: Array) -> tuple["Mesh", list["Mesh"]]:
        """Clip at the zero level of (n, 3) corner `values`. Return the negative part and the non-negative parts."""
        is_negative = values < 0
        negative_counts = is_negative.sum(axis=1)
        inside, outside = self[negative_counts == 3], self[negative_counts == 0]
        crossed_indices = np.flatnonzero(negative_counts % 3)
        if not len(crossed_indices):
            return inside, [outside]

        # Rotate the corners of each crossed triangle so that the apex, the only corner on its side, comes first.
        is_apex_negative = negative_counts[crossed_indices] == 1
        apex_indices = (is_negative[crossed_indices] == is_apex_negative[:, None]).argmax(axis=1)
        corner_order = crossed_indices[:, None], (apex_indices[:, None] + (0, 1, 2)) % 3
        corners = self.corners[corner_order]
        corner_values = values[corner_order][..., None]
        apexes, apex_values = corners[:, :1], corner_values[:, :1]
        crossings = apexes + (corners[:, 1:] - apexes) * apex_values / (apex_values - corner_values[:, 1:])

        # Each triangle yields three: one at the apex, and two for the remaining quad.
        points = np.concatenate([corners, crossings], axis=1)
        fragments = Mesh(
            points[:, [0, 3, 4, 3, 1, 2, 3, 2, 4]].reshape(-1, 3, 6), self.materials[crossed_indices].repeat(3)
        )
        is_fragment_inside = (is_apex_negative[:, None] == (True, False, False)).ravel()
        return inside + fragments[is_fragment_inside], [outside, fragments[~is_fragment_inside]]


def join_meshes(meshes: Iterable[Mesh]) -> Mesh:
    corners, materials = zip(*((mesh.corners, mesh.materials) for mesh in meshes), strict=True)
    return Mesh(np.concatenate(corners), np.concatenate(materials))


def normalize_vectors(vectors: Array) -> Array:
    """Scale (..., d) vectors to unit length. Zero vectors stay zero."""
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i->...", vectors, vectors)), 1e-12)[..., None]


def select_above(axis: int, threshold: float) -> ScalarField:
    """Return a field that is negative where the coordinate on `axis` is > `threshold`."""
    return lambda points: threshold - points[..., axis]


def select_below(axis: int, threshold: float) -> ScalarField:
    """Return a field that is negative where the coordinate on `axis` is < `threshold`."""
    return lambda points: points[..., axis] - threshold


def select_between(axis: int, minimum: float, maximum: float) -> tuple[ScalarField, ScalarField]:
    """Return two fields that are both negative where the coordinate on `axis` is in (`minimum`, `maximum`)."""
    return select_above(axis, minimum), select_below(axis, maximum)


def select_band(axis: int, centre: float, width: float) -> tuple[ScalarField, ScalarField]:
    """Return two fields that are both negative where the coordinate on `axis` is within `width` / 2 of `centre`."""
    return select_between(axis, centre - width / 2, centre + width / 2)


def dilate_field(field: ScalarField, margin: float) -> ScalarField:
    """Expand the region of a signed distance `field` by `margin`. A negative `margin` shrinks it."""
    return lambda points: field(points) - margin


def select_polygon(
    axes: tuple[int, int], polygon: Sequence[tuple[float, float]] | Array, margin: float = 0.0
) -> list[ScalarField]:
    """Return one signed-distance field per edge of a convex polygon, all negative inside it.

    Args:
        axes: The two coordinate axes of the polygon's plane. The region is unbounded along the third.
        polygon: (n, 2) vertices, in either winding order.
        margin: The distance by which the edges move outward. A negative value moves them inward.
    """
    corners = np.asarray(polygon, float)
    edge_normals = normalize_vectors((np.roll(corners, -1, axis=0) - corners)[:, ::-1] * (1, -1))
    edge_normals *= np.sign(np.sum((corners - corners.mean(axis=0)) * edge_normals))

    def select_half_plane(normal: Array, offset: float) -> ScalarField:
        return lambda points: points[..., axes[0]] * normal[0] + points[..., axes[1]] * normal[1] - offset

    return [
        select_half_plane(normal, normal @ corner + margin)
        for normal, corner in zip(edge_normals, corners, strict=True)
    ]
