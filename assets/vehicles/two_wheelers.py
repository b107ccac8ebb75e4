"""Parts shared by motorcycles and bicycles, centred on the plane y = 0. Lengths are in metres."""

import numpy as np

from ...common.arrays import Array, Vector
from ..mesh import Mesh, join_meshes
from ..model import Material
from ..primitives import build_tube, lathe_profile, loft_rings
from .materials import STEEL, TYRE

FRAME_PAINTS = tuple(
    Material("enamel", colour, roughness=0.36, finish="coat")
    for colour in ((0.7, 0.7, 0.68), (0.38, 0.012, 0.014), (0.012, 0.012, 0.014), (0.015, 0.07, 0.3))
)
"""Fixed colours for the vehicle itself, because the instance colours are applied to the rider's clothes."""
WHITE_FRAME_PAINT = FRAME_PAINTS[0]


def build_spoked_wheel(
    radius: float, tyre_width: float, rim_material: Material, spoke_count: int, spoke_radius: float
) -> Mesh:
    """Build a wheel centred on the origin, with its axle on the y axis."""
    tyre_depth = min(tyre_width, 0.085)
    section = [(0.3, 1), (0.5, 0.6), (0.4, 0.2), (0, 0), (-0.4, 0.2), (-0.5, 0.6), (-0.3, 1)]
    profile = [
        (width_fraction * tyre_width, radius - depth_fraction * tyre_depth)
        for width_fraction, depth_fraction in section
    ]
    profile += [(0, radius - tyre_depth - 0.025), profile[0]]
    tyre_and_rim = lathe_profile(
        (0, 0, 0),
        (0, 1, 0),
        profile,
        np.array([*[TYRE] * 6, rim_material, rim_material])[:, None],
        sides=24,
        caps=False,
    )
    hub = lathe_profile(
        (0, -0.04, 0), (0, 0.04, 0), [(0, 0.02 + 0.6 * tyre_width), (1, 0.02 + 0.6 * tyre_width)], STEEL, sides=10
    )
    spoke_ends = _compute_arc_points(radius - tyre_depth, 10, 370, spoke_count + 1)[1:]
    return join_meshes(
        [tyre_and_rim, hub, *(build_tube([(0, 0, 0), end], spoke_radius, rim_material, sides=3) for end in spoke_ends)]
    )


def build_mudguard(radius: float, width: float, start_deg: float, end_deg: float, material: Material) -> Mesh:
    """Build a mudguard over a wheel at the origin. Angles are measured upward from the forward direction."""
    section = [(-0.5, -0.3), (-0.35, -0.06), (0, 0), (0.35, -0.06), (0.5, -0.3), (0, -0.12)]
    edges = [
        _compute_arc_points(radius + radial_offset * width, start_deg, end_deg, 9) + np.array([0, y * width, 0])
        for y, radial_offset in section
    ]
    return loft_rings(np.stack(edges, axis=1), material)


def mirror_point_pair(left: Vector) -> tuple[Vector, Vector]:
    """Return the point `left` and its reflection in the plane y = 0."""
    return left, (left[0], -left[1], left[2])


def _compute_arc_points(radius: float, start_deg: float, end_deg: float, point_count: int) -> Array:
    """Compute (point_count, 3) points on a circular arc about the origin, in the plane y = 0."""
    angles = np.radians(np.linspace(start_deg, end_deg, point_count))
    return radius * np.c_[np.cos(angles), np.zeros(point_count), np.sin(angles)]
