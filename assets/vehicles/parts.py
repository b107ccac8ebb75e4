"""Parts shared by several vehicle types: wheels, number plates and seats. Lengths are in metres."""

import numpy as np

from ..mesh import Mesh, Y, Z, join_meshes
from ..model import Material
from ..primitives import QUAD_TRIANGULATION, build_box, build_superellipsoid, lathe_profile
from ..shapes import extract_front_faces
from .materials import DASHBOARD, OCCUPANT_SKIN, SEAT, TRIM, TYRE, UNLIT_BLACK, WHITE

SEAM_WIDTH_M = 0.016
"""The width of the gaps between body panels."""
_PLATE_WIDTH_M = 0.5
_PLATE_HEIGHT_M = 0.115


def build_wheel(
    radius: float, width: float, rim_fraction: float, spoke_count: int, spoke_coverage: float, rim_material: Material
) -> Mesh:
    """Build a left car wheel with its axle on the y axis and its outer face at y = 0.

    `rim_fraction` is the rim's radius divided by `radius`. `spoke_coverage` is the fraction of the rim's circumference
    that the spokes occupy.
    """
    inner_centre, outer_centre = (0, -width, 0), (0, 0, 0)
    rim_radius = rim_fraction * radius
    profile = [
        (0, 0.92 * radius),
        (0.12, radius),
        (0.84, radius),
        (0.97, 0.94 * radius),
        (1, (radius + rim_radius) / 2),
    ]
    profile += [(0.96, rim_radius), (0.98, 0.91 * rim_radius), (0.75, 0.88 * rim_radius), (0.75, 0.01)]
    materials = np.array([*[TYRE] * 5, rim_material, UNLIT_BLACK, UNLIT_BLACK])[:, None]
    hub = lathe_profile(
        inner_centre,
        outer_centre,
        [(0.8, 0.3 * rim_radius), (1, 0.26 * rim_radius), (1.02, 0.1 * rim_radius)],
        rim_material,
        sides=8,
    )

    spoke_half_angle = spoke_coverage * np.pi / spoke_count
    angles = (
        np.arange(spoke_count)[:, None] * 2 * np.pi / spoke_count + np.array([-1.5, -0.7, 0.7, 1.5]) * spoke_half_angle
    )
    radii = np.array([0.22, 0.94, 0.94, 0.22]) * rim_radius
    y = np.array([0.01, 0.05, 0.05, 0.01]) * -width
    quads = np.stack(np.broadcast_arrays(radii * np.sin(angles), y, radii * np.cos(angles)), axis=-1)
    positions = quads[:, QUAD_TRIANGULATION].reshape(-1, 3, 3)
    spokes = Mesh.from_triangles(positions, np.broadcast_to([0.0, 1.0, 0.0], positions.shape), rim_material)
    return lathe_profile(inner_centre, outer_centre, profile, materials, sides=24) + hub + spokes


def build_number_plate(rng: np.random.Generator, background: Material = WHITE, width_scale: float = 1.0) -> Mesh:
    """Build a plate with rectangles as characters, centred on the origin and facing +X. Narrower plates are taller."""
    width = _PLATE_WIDTH_M * width_scale
    height = _PLATE_HEIGHT_M / width_scale**0.7
    character_material = WHITE if background is TRIM else TRIM
    character = extract_front_faces(build_box((0.008, 0, 0), (0.004, width / 17, 0.55 * height), character_material))
    character_positions = np.delete(np.linspace(-0.4, 0.4, 8), rng.integers(2, 5)) * width
    plate = build_box((0, 0, 0), (0.016, width, height), background)
    return join_meshes([plate, *(character.translate((0, y, 0)) for y in character_positions)])


def build_seat(is_occupied: bool = False) -> Mesh:
    """Build the part of a seat that is visible through a window, facing +X, with the backrest's top at the origin."""
    parts = [
        build_superellipsoid((0, 0, -0.25), (0.15, 0.48, 0.5), SEAT, 0.5, sides=8).rotate(Y, -14),
        build_superellipsoid((0, 0, 0.1), (0.11, 0.25, 0.19), SEAT, 0.4, sides=8),
    ]
    if is_occupied:
        parts += [
            build_superellipsoid((0.16, 0, -0.2), (0.22, 0.46, 0.42), DASHBOARD, 0.4, sides=8),
            build_superellipsoid((0.17, 0, 0.11), (0.18, 0.15, 0.21), OCCUPANT_SKIN, sides=8),
            build_superellipsoid((0.15, 0, 0.15), (0.19, 0.165, 0.17), UNLIT_BLACK, sides=8),
        ]
    return join_meshes(parts)


def rotate_to_rear(mesh: Mesh) -> Mesh:
    """Rotate a part that faces +X so that it faces -X."""
    return mesh.rotate(Z, 180)
