"""Finger and shoe meshes."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..mesh import Mesh, join_meshes
from ..model import Material
from ..primitives import build_tube
from .materials import SKINS
from .skeleton import FOOT, HAND, REST_JOINTS, SIDE_SIGNS, TOES, Rig, blend_skin_weights
from .surfaces import build_grid_surface

# fmt: off
_SHOE_SECTIONS = np.array([
    # x, half_width, top_z, sole_z
    (-0.066, 0.001, 0.05,  0.006),
    (-0.058, 0.026, 0.085, 0.0),
    (-0.025, 0.038, 0.092, 0.0),
    (0.03,   0.041, 0.098, 0.0),
    (0.08,   0.047, 0.072, 0.0),
    (0.13,   0.051, 0.052, 0.0),
    (0.175,  0.043, 0.044, 0.003),
    (0.203,  0.026, 0.036, 0.008),
    (0.212,  0.001, 0.024, 0.012),
])
# fmt: on
_HALF_SHOE_OUTLINE = np.array([(0.9, 0), (1, 0.04), (1, 0.24), (0.88, 0.62), (0.5, 0.94)])
_SHOE_OUTLINE = np.vstack([_HALF_SHOE_OUTLINE, _HALF_SHOE_OUTLINE[::-1] * (-1, 1)])
"""The normalized (y, z) outline of a section: y in half widths, and z from 0 at the sole to 1 at the top."""
_MAX_SOLE_HEIGHT_FRACTION = 0.3
HEEL_X_M = _SHOE_SECTIONS[1, 0]
FOOT_BALL_X_M = _SHOE_SECTIONS[5, 0]
_FINGERS = (0.033, 0.078), (0.012, 0.086), (-0.009, 0.08), (-0.028, 0.064)
"""The forward offset from the wrist and the length of each finger, in metres."""


@dataclass(frozen=True)
class ShoeMaterials:
    upper: Material
    sole: Material


def build_shoe(rig: Rig, side: int, shoes: ShoeMaterials) -> Mesh:
    x, half_width, top_z, sole_z = _SHOE_SECTIONS.T[..., None]
    outline_y, outline_z = _SHOE_OUTLINE.T
    y = REST_JOINTS[FOOT[side], 1] + half_width * outline_y
    z = sole_z + (top_z - sole_z) * outline_z
    rest_points = np.stack(np.broadcast_arrays(x, y, z), axis=-1).reshape(-1, 3)
    weights = blend_skin_weights(
        rest_points[:, 0], {FOOT_BALL_X_M - 0.04: FOOT[side], FOOT_BALL_X_M + 0.01: TOES[side]}
    )
    points = rig.skin_points(rest_points, weights)
    is_sole = np.maximum(outline_z, np.roll(outline_z, -1)) < _MAX_SOLE_HEIGHT_FRACTION
    materials = np.array([shoes.upper, shoes.sole])[np.tile(is_sole, len(x) - 1).astype(int)]
    return build_grid_surface(points.reshape(*y.shape, 3), materials)


def build_fingers(rig: Rig, side: int, skin: Material, is_closed: bool) -> Mesh:
    return rig.transform_mesh(HAND[side], _build_rest_fingers(side, is_closed)).with_material(skin)


@cache
def _build_rest_fingers(side: int, is_closed: bool) -> Mesh:
    """Build the fingers and the thumb of the reference body, with a placeholder material."""
    curl_angles = np.radians([50, 140] if is_closed else [14, 52])
    unit_path = np.cumsum([(0, 0, 0), *((0, -np.sin(angle) / 2, -np.cos(angle) / 2) for angle in curl_angles)], axis=0)
    parts = [
        build_tube((offset_x, 0.002, -0.085) + length * unit_path, (0.012, 0.0115, 0.009), SKINS[0], sides=4)
        for offset_x, length in _FINGERS
    ]
    thumb_path = (0.015, -0.004, -0.015), (0.046, -0.018, -0.06), (0.05, -0.032, -0.108)
    hand = join_meshes([*parts, build_tube(thumb_path, (0.018, 0.014, 0.009), SKINS[0], sides=5)])
    return hand.transform(np.diag([1, SIDE_SIGNS[side], 1])).translate(REST_JOINTS[HAND[side]])
