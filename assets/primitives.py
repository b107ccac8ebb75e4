"""Mesh primitives: lofts, boxes, superellipsoids, surfaces of revolution, tubes and isosurfaces."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Array
from .mesh import Mesh, ScalarField, normalize_vectors
from .model import Material

QUAD_TRIANGULATION = [0, 1, 2, 0, 2, 3]
"""The corner indices of the two triangles of a quad."""

_MIN_SMOOTH_COSINE = np.cos(np.radians(40))
"""Adjacent faces whose normals have a smaller dot product meet in a sharp edge."""
_MIN_TRIANGLE_AREA_M2 = 1e-12
_BISECTION_STEP_COUNT = 12
_GRADIENT_STEP_M = 0.006


def loft_rings(rings: Array, material: Material | Array, caps: bool = True) -> Mesh:
    """Loft a surface through a sequence of closed outlines. Faces point outward for either winding order.

    Args:
        rings: (ring_count, point_count, 3) positions.
        material: A single material, or an object array that broadcasts to (ring_count - 1, point_count) quads.
        caps: Whether to close both ends with triangle fans.
    """
    ring_count, point_count, _ = rings.shape
    start_centre, end_centre = (
        np.broadcast_to(ring.mean(axis=0), (1, point_count, 3)) for ring in (rings[0], rings[-1])
    )
    grid = np.concatenate([start_centre, rings, end_centre])
    quads = _extract_quads(np.concatenate([grid, grid[:, :1]], axis=1))
    area_vectors = np.cross(quads[..., 2, :] - quads[..., 0, :], quads[..., 3, :] - quads[..., 1, :])
    is_inverted = np.sum((quads[..., 0, :] - rings[0, 0]) * area_vectors) < 0
    if is_inverted:
        area_vectors *= -1
    materials = np.broadcast_to(np.asarray(material), (ring_count - 1, point_count))
    if caps:
        materials = materials[[0, *range(ring_count - 1), -1]]
    else:
        quads, area_vectors = quads[1:-1], area_vectors[1:-1]

    face_normals = normalize_vectors(area_vectors)
    padded_normals = np.zeros((len(face_normals) + 2, point_count + 2, 3))
    padded_normals[1:-1] = face_normals[:, [-1, *range(point_count), 0]]
    adjacent_normals = _extract_quads(_extract_quads(padded_normals))  # of the four faces at each quad corner
    is_smooth = np.einsum("ijklm,ijm->ijkl", adjacent_normals, face_normals) > _MIN_SMOOTH_COSINE
    normals = normalize_vectors(np.einsum("ijklm,ijkl->ijkm", adjacent_normals, is_smooth))

    corner_order = QUAD_TRIANGULATION[::-1] if is_inverted else QUAD_TRIANGULATION
    mesh = Mesh.from_triangles(
        quads[:, :, corner_order].reshape(-1, 3, 3), normals[:, :, corner_order].reshape(-1, 3, 3), materials.repeat(2)
    )
    a, b, c = mesh.positions.swapaxes(0, 1)
    return mesh[abs(np.cross(b - a, c - a)).sum(axis=1) > _MIN_TRIANGLE_AREA_M2]


def build_box(centre: ArrayLike, size: ArrayLike, material: Material) -> Mesh:
    corners = np.array([[(x, y, z) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))] for z in (-1, 1)])
    return loft_rings(corners * np.asarray(size) / 2 + np.asarray(centre), material)


def build_superellipsoid(
    centre: ArrayLike, size: ArrayLike, material: Material, squareness: float = 0.0, sides: int = 12
) -> Mesh:
    """Build an ellipsoid of extent `size`, which approaches a rounded box as `squareness` goes from 0 to 1."""
    azimuths, elevations = np.meshgrid(
        np.linspace(0, 2 * np.pi, sides + 1), np.linspace(-np.pi / 2, np.pi / 2, sides // 2 + 1)
    )
    sphere = np.stack(
        [np.cos(elevations) * np.cos(azimuths), np.cos(elevations) * np.sin(azimuths), np.sin(elevations)], axis=-1
    ).round(9)
    positions = np.sign(sphere) * abs(sphere) ** (1 - squareness) * np.asarray(size) / 2 + np.asarray(centre)
    normals = normalize_vectors(np.sign(sphere) * abs(sphere) ** (1 + squareness) / np.asarray(size))
    return Mesh.from_triangles(_triangulate_grid(positions), _triangulate_grid(normals), material)


def lathe_profile(
    start: ArrayLike,
    end: ArrayLike,
    profile: Sequence[tuple[float, float]],
    material: Material | Array,
    sides: int = 16,
    caps: bool = True,
) -> Mesh:
    """Build a surface of revolution about the axis from `start` to `end`.

    Each point of `profile` is (fraction of the axis, radius). `material` and `caps` are as in `loft_rings`.
    """
    axis = np.subtract(end, start, dtype=float)
    fractions, radii = np.array(profile).T[..., None, None]
    circle = _build_unit_circle(normalize_vectors(axis), _compute_perpendicular(axis), sides)
    return loft_rings(np.asarray(start) + fractions * axis + radii * circle, material, caps)


def build_tube(path: ArrayLike, radius: ArrayLike, material: Material, sides: int = 6) -> Mesh:
    """Build a capped tube along an (n >= 2, 3) `path`, with a single `radius` or one per point.

    Normals are radial, so the shading is smooth for any number of `sides`.
    """
    points = np.asarray(path, float)
    tangents = normalize_vectors(np.gradient(points, axis=0))
    circles = []
    frame_normal = _compute_perpendicular(tangents[0])
    for tangent in tangents:
        frame_normal = normalize_vectors(frame_normal - tangent * (frame_normal @ tangent))
        circles.append(_build_unit_circle(tangent, frame_normal, sides))
    normals = np.array(circles)[:, [*range(sides), 0]]
    positions = points[:, None] + normals * np.reshape(radius, (-1, 1, 1))
    cap_positions, cap_tangents = np.broadcast_to(np.stack([points, tangents])[:, [0, -1], None], (2, 2, sides + 1, 3))
    positions = np.concatenate([cap_positions[:1], positions, cap_positions[1:]])
    normals = np.concatenate([-cap_tangents[:1], normals, cap_tangents[1:]])
    return Mesh.from_triangles(_triangulate_grid(positions), _triangulate_grid(normals), material)


def build_half_isosurface(
    field: ScalarField, grid_coordinates: Sequence[Array], core_bounds: tuple[ArrayLike, ArrayLike], material: Material
) -> Mesh:
    """Mesh the left half (y >= 0) of the zero isosurface of `field`, without its underside.

    Grid points on the front, back, left and top faces of an enclosing box are projected onto the surface by bisection,
    each along the ray from its nearest point in a core box.

    Args:
        field: Negative inside the surface.
        grid_coordinates: The x, y and z coordinates of the grid on the enclosing box. The y coordinates start at 0.
        core_bounds: The minimum and maximum corners of a box inside the surface.
        material: The material of all triangles.
    """
    x, y, z = grid_coordinates
    grid = np.stack(np.meshgrid(x, y, z, indexing="ij"), axis=-1)
    faces = [grid[-1].swapaxes(0, 1), grid[0], grid[:, -1], grid[:, :, -1].swapaxes(0, 1)]
    grid_points = np.concatenate([face.reshape(-1, 3) for face in faces])
    ray_origins = np.clip(grid_points, np.asarray(core_bounds[0]), np.asarray(core_bounds[1]))
    ray_directions = grid_points - ray_origins
    ray_parameters = np.full(len(grid_points), 0.75)
    for iteration in range(1, _BISECTION_STEP_COUNT + 1):
        ray_parameters -= np.sign(field(ray_origins + ray_parameters[:, None] * ray_directions)) * 0.75 / 2**iteration
    positions = ray_origins + ray_parameters[:, None] * ray_directions
    gradients = [field(positions + step) - field(positions - step) for step in np.eye(3) * _GRADIENT_STEP_M]
    normals = normalize_vectors(np.stack(gradients, axis=-1))

    split_indices = np.cumsum([face.size // 3 for face in faces])[:-1]
    vertices_by_face = np.split(np.hstack([positions, normals]), split_indices)
    corners = np.concatenate(
        [
            _triangulate_grid(vertices.reshape(*face.shape[:2], 6))
            for face, vertices in zip(faces, vertices_by_face, strict=True)
        ]
    )
    return Mesh.from_triangles(corners[..., :3], corners[..., 3:], material)


def intersect_smoothly(distance_a: Array, distance_b: Array, radius: float | Array) -> Array:
    """Intersect two signed distances with a polynomial smooth maximum, which rounds the edge over `radius`."""
    blend = np.maximum(radius - abs(distance_a - distance_b), 0)
    return np.maximum(distance_a, distance_b) + blend * blend / (4 * radius)


def _extract_quads(grid: Array) -> Array:
    """Convert a (rows, columns, ...) vertex grid to (rows - 1, columns - 1, 4, ...) quad corners."""
    return np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2)


def _triangulate_grid(grid: Array) -> Array:
    """Convert a (rows, columns, d) vertex grid to (n, 3, d) triangle corners."""
    return _extract_quads(grid)[:, :, QUAD_TRIANGULATION].reshape(-1, 3, grid.shape[-1])


def _compute_perpendicular(axis: Array) -> Array:
    reference = (1, 0, 0) if abs(normalize_vectors(axis)[0]) < 0.9 else (0, 0, 1)
    return normalize_vectors(np.cross(axis, reference))


def _build_unit_circle(axis: Array, start_direction: Array, sides: int) -> Array:
    """Return (sides, 3) points on the unit circle about the unit vector `axis`, beginning at `start_direction`."""
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)[:, None]
    return np.cos(angles) * start_direction + np.sin(angles) * np.cross(axis, start_direction)
