"""Garment details and carried items: collars, hoods, zips, scarves, bags and phones.

Ribbon paths are (azimuth in degrees, height in metres) coordinates of the torso parameterization.
"""

import numpy as np

from ..mesh import Mesh, Z, join_meshes
from ..model import Material
from ..primitives import build_box, build_superellipsoid, build_tube
from .body import TORSO_AZIMUTHS_DEG
from .clothes import HIP_HEIGHT_M, NECKLINE_HEIGHT_M, SEAT_HEIGHT_M
from .materials import BLACK_LEATHER, TOP, TOP_TRIM
from .skeleton import CHEST, HAND, PELVIS, REST_JOINTS, SIDE_SIGNS, Rig
from .surfaces import SurfaceParameterization, build_grid_surface

_SURFACE_OFFSET_M = 0.004
"""The distance by which details are raised above the cloth."""


def build_garment_details(rig: Rig, torso: SurfaceParameterization, top_type: str) -> list[Mesh]:
    """Build the zip, pockets, collar and hood, where `top_type` has them."""
    parts = []
    if top_type in ("jacket", "padded jacket", "parka", "coat"):
        zip_path = [(0, SEAT_HEIGHT_M), (0, NECKLINE_HEIGHT_M)]
        parts.append(torso.build_ribbon(zip_path, 0.014, TOP_TRIM, _SURFACE_OFFSET_M, subdivisions=12))
    if top_type in ("jacket", "open jacket", "parka", "coat", "hoodie"):
        for sign in SIDE_SIGNS:
            pocket_path = [(sign * 42, 0.99), (sign * 30, 1.11)]
            parts.append(torso.build_ribbon(pocket_path, 0.014, TOP_TRIM, _SURFACE_OFFSET_M, subdivisions=3))
    if top_type in ("jacket", "open jacket", "padded jacket", "coat", "shirt"):
        parts.append(_build_collar(rig, torso, height=0.028 if top_type == "shirt" else 0.045))
    if top_type in ("hoodie", "parka"):
        parts.append(_build_hood(rig, torso))
    return parts


def build_scarf(torso: SurfaceParameterization, material: Material) -> Mesh:
    loop = build_tube(torso.evaluate(np.linspace(0, 360, 11), NECKLINE_HEIGHT_M + 0.012, 0.012), 0.03, material)
    return loop + torso.build_ribbon([(10, NECKLINE_HEIGHT_M), (14, 1.15)], 0.085, material, 0.014, subdivisions=6)


def build_bag(rig: Rig, torso: SurfaceParameterization, bag_type: str, material: Material, side: int) -> Mesh:
    """Build a "backpack", "shoulder bag" or "hand bag". The last two are carried on `side`."""
    if bag_type == "backpack":
        return _build_backpack(rig, torso, material)
    if bag_type == "shoulder bag":
        return _build_shoulder_bag(rig, torso, material, side)
    return _build_hand_bag(rig, material, side)


def build_phone(rig: Rig, side: int) -> Mesh:
    centre = REST_JOINTS[HAND[side]] + (0.01, -SIDE_SIGNS[side] * 0.028, -0.115)
    return rig.transform_mesh(HAND[side], build_box(centre, (0.07, 0.01, 0.145), BLACK_LEATHER))


def _build_backpack(rig: Rig, torso: SurfaceParameterization, material: Material) -> Mesh:
    pack = build_superellipsoid((-0.19, 0, 1.21), (0.18, 0.3, 0.44), material, squareness=0.4)
    pocket = build_superellipsoid((-0.275, 0, 1.14), (0.07, 0.22, 0.22), material, squareness=0.5, sides=8)
    strap_path = np.array([(80, 1.15), (42, 1.27), (36, 1.4), (50, 1.447), (90, 1.453), (135, 1.447), (155, 1.38)])
    straps = [
        torso.build_ribbon(strap_path * (sign, 1), 0.045, material, 2 * _SURFACE_OFFSET_M, subdivisions=2)
        for sign in SIDE_SIGNS
    ]
    return join_meshes([rig.transform_mesh(CHEST, pack + pocket), *straps])


def _build_shoulder_bag(rig: Rig, torso: SurfaceParameterization, material: Material, side: int) -> Mesh:
    sign = SIDE_SIGNS[side]
    strap_path = np.array(
        [(75, 1), (25, 1.17), (-18, 1.36), (-48, 1.447), (-90, 1.453), (-135, 1.447), (-170, 1.33), (-230, 1)]
    )
    strap = torso.build_ribbon(strap_path * (sign, 1), 0.03, material, 2 * _SURFACE_OFFSET_M, subdivisions=3)
    pouch = build_superellipsoid((0, 0, 0), (0.26, 0.09, 0.23), material, squareness=0.6).rotate(Z, sign * 40)
    return pouch.transform(rig.rotations[PELVIS]).translate(torso.evaluate(sign * 128, HIP_HEIGHT_M, 0.025)) + strap


def _build_hand_bag(rig: Rig, material: Material, side: int) -> Mesh:
    sign = SIDE_SIGNS[side]
    handle = build_tube([(-0.07, 0, -0.12), (-0.03, 0, 0), (0.03, 0, 0), (0.07, 0, -0.12)], 0.007, material, sides=4)
    pouch = build_superellipsoid((0, sign * 0.015, -0.24), (0.35, 0.11, 0.29), material, squareness=0.7)
    grip_position = rig.transform_points(HAND[side], REST_JOINTS[HAND[side]] + (0, -sign * 0.02, -0.1))
    return (handle + pouch).translate(grip_position)


def _build_hood(rig: Rig, torso: SurfaceParameterization) -> Mesh:
    """Build a lowered hood: a rim around the neck, and a bulge on the back."""
    rim_path = torso.evaluate(np.linspace(10, 350, 11), NECKLINE_HEIGHT_M - 0.003, 0.012)
    rim_radii = np.interp(abs(np.arange(-5, 6)), (0, 2, 5), (0.045, 0.036, 0.012)) * rig.scales[CHEST, Z]
    bulge = build_superellipsoid((-0.118, 0, 1.435), (0.09, 0.23, 0.16), TOP, sides=8)
    return build_tube(rim_path, rim_radii, TOP) + rig.transform_mesh(CHEST, bulge)


def _build_collar(rig: Rig, torso: SurfaceParameterization, height: float) -> Mesh:
    azimuths = TORSO_AZIMUTHS_DEG[2:-1:2]
    outer_ring = torso.evaluate(azimuths, NECKLINE_HEIGHT_M - 0.008, 0.002)
    inner_ring = torso.evaluate(azimuths, NECKLINE_HEIGHT_M + 0.01)
    rise = rig.rotations[CHEST][:, Z] * height * rig.scales[CHEST, Z]
    rings = [outer_ring, 0.35 * outer_ring + 0.65 * inner_ring + rise * 0.8, inner_ring + rise * 0.7, inner_ring]
    return build_grid_surface(np.stack(rings), TOP, closed=False)
