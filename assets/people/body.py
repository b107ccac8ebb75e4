"""The reference body mesh: one closed quad surface from the crown to the knuckles and the ankles.

The trunk (torso and head) is a stack of rings. Each arm is attached to a hole in it, and its lowest ring is split
between the legs. Lengths are in metres.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from ...common.arrays import Array
from ..mesh import Y
from .skeleton import (
    ARM,
    CHEST,
    FOOT,
    FOREARM,
    HAND,
    HEAD,
    LEFT,
    NECK,
    PELVIS,
    REST_JOINTS,
    RIGHT,
    SHIN,
    SIDE_SIGNS,
    SIDES,
    THIGH,
    WAIST,
    blend_skin_weights,
)
from .surfaces import SurfaceParameterization, build_quad_indices, compute_vertex_normals, evaluate_gaussian

TRUNK, ARMS, LEGS = range(3)

# One row per ring. The height is measured at the front; the back of the ring is higher by back_rise.
# cloth_offset is the distance between the skin and a fully loose garment.
# fmt: off
_TORSO_RINGS = np.array([
    # height, front_x, back_x, half_width, back_rise, cloth_offset
    (0.86,  0.074, -0.104,  0.170,  0.0,    0.010),
    (0.90,  0.088, -0.120,  0.172,  0.0,    0.008),
    (0.94,  0.096, -0.123,  0.169,  0.0,    0.008),
    (0.98,  0.101, -0.113,  0.163,  0.0,    0.012),
    (1.02,  0.104, -0.098,  0.155,  0.0,    0.018),
    (1.06,  0.106, -0.088,  0.148,  0.0,    0.022),
    (1.10,  0.108, -0.085,  0.144,  0.0,    0.023),
    (1.15,  0.110, -0.089,  0.145,  0.0,    0.020),
    (1.20,  0.113, -0.098,  0.149,  0.0,    0.014),
    (1.245, 0.117, -0.108,  0.154,  0.0,    0.008),
    (1.29,  0.118, -0.115,  0.157,  0.0,    0.004),
    (1.33,  0.112, -0.119,  0.160,  0.0,    0.002),
    (1.37,  0.099, -0.118,  0.164,  0.0,    0.002),
    (1.405, 0.082, -0.110,  0.166,  0.005,  0.002),
    (1.435, 0.062, -0.094,  0.158,  0.012,  0.0),
    (1.452, 0.051, -0.076,  0.120,  0.031,  0.0),
    (1.466, 0.047, -0.062,  0.074,  0.036,  0.0),
    (1.482, 0.049, -0.053,  0.056,  0.042,  0.0),
])
_HEAD_RINGS = np.array([
    (1.503, 0.055, -0.051,  0.053,  0.046,  0.0),
    (1.517, 0.070, -0.051,  0.053,  0.050,  0.0),
    (1.521, 0.098, -0.055,  0.058,  0.060,  0.0),
    (1.535, 0.109, -0.061,  0.063,  0.056,  0.0),
    (1.552, 0.108, -0.068,  0.067,  0.048,  0.0),
    (1.567, 0.113, -0.073,  0.069,  0.041,  0.0),
    (1.586, 0.111, -0.078,  0.072,  0.032,  0.0),
    (1.597, 0.110, -0.081,  0.074,  0.028,  0.0),
    (1.617, 0.109, -0.085,  0.075,  0.019,  0.0),
    (1.637, 0.107, -0.088,  0.076,  0.011,  0.0),
    (1.656, 0.110, -0.089,  0.077,  0.005,  0.0),
    (1.685, 0.105, -0.085,  0.075,  0.0,    0.0),
    (1.712, 0.092, -0.073,  0.066,  0.0,    0.0),
    (1.733, 0.069, -0.053,  0.049,  0.0,    0.0),
    (1.746, 0.038, -0.026,  0.026,  0.0,    0.0),
    (1.75,  0.006,  0.005,  0.0005, 0.0,    0.0),
])
# The ring centre is relative to the limb's bone axis. The tilt raises the outer side of the ring.
_ARM_RINGS = np.array([
    # height, centre_x, centre_y, half_depth, half_width, tilt_deg, cloth_offset
    (1.374,  0.0,    0.001, 0.058, 0.054, 62, 0.002),
    (1.35,   0.0,    0.007, 0.057, 0.050, 36, 0.003),
    (1.32,   0.0,    0.008, 0.054, 0.045, 16, 0.005),
    (1.285,  0.0,    0.007, 0.051, 0.043, 5,  0.007),
    (1.245,  0.0,    0.004, 0.050, 0.041, 0,  0.008),
    (1.205,  0.0,    0.002, 0.048, 0.040, 0,  0.009),
    (1.165,  0.0,    0.0,   0.044, 0.038, 0,  0.011),
    (1.13,  -0.001,  0.0,   0.040, 0.037, 0,  0.012),
    (1.10,  -0.003,  0.0,   0.039, 0.038, 0,  0.012),
    (1.07,   0.0,    0.0,   0.042, 0.039, 0,  0.010),
    (1.035,  0.001,  0.0,   0.044, 0.038, 0,  0.008),
    (0.995,  0.001,  0.0,   0.041, 0.034, 0,  0.009),
    (0.95,   0.0,    0.0,   0.035, 0.028, 0,  0.012),
    (0.905,  0.0,    0.0,   0.030, 0.023, 0,  0.014),
    (0.86,   0.0,    0.0,   0.028, 0.019, 0,  0.008),
    (0.825,  0.003,  0.0,   0.037, 0.019, 0,  0.0),
    (0.785,  0.002,  0.002, 0.044, 0.016, 0,  0.0),
    (0.755,  0.002,  0.001, 0.042, 0.012, 0,  0.0),
    (0.748,  0.002,  0.0,   0.034, 0.0,   0,  0.0),
])
_LEG_RINGS = np.array([
    (0.81,  -0.006,  0.0,   0.089, 0.083, 9,  0.006),
    (0.765,  0.002,  0.001, 0.086, 0.080, 4,  0.006),
    (0.715,  0.005,  0.001, 0.082, 0.076, 0,  0.007),
    (0.665,  0.006,  0.0,   0.076, 0.070, 0,  0.009),
    (0.615,  0.006,  0.0,   0.069, 0.063, 0,  0.012),
    (0.565,  0.006,  0.0,   0.061, 0.056, 0,  0.016),
    (0.528,  0.006,  0.0,   0.057, 0.053, 0,  0.018),
    (0.495,  0.006,  0.0,   0.056, 0.052, 0,  0.018),
    (0.46,  -0.001,  0.0,   0.053, 0.050, 0,  0.019),
    (0.42,  -0.009,  0.001, 0.055, 0.052, 0,  0.016),
    (0.37,  -0.014,  0.002, 0.059, 0.055, 0,  0.012),
    (0.32,  -0.014,  0.002, 0.055, 0.052, 0,  0.015),
    (0.27,  -0.011,  0.001, 0.047, 0.044, 0,  0.021),
    (0.22,  -0.008,  0.0,   0.039, 0.036, 0,  0.027),
    (0.175, -0.005,  0.0,   0.034, 0.030, 0,  0.031),
    (0.135, -0.003,  0.0,   0.033, 0.028, 0,  0.032),
    (0.10,   0.0,    0.0,   0.035, 0.029, 0,  0.031),
    (0.068,  0.003,  0.0,   0.037, 0.030, 0,  0.029),
    (0.05,   0.003,  0.0,   0.030, 0.0,   0,  0.0),
])
# fmt: on
_COLUMN_COUNT = 28
TORSO_AZIMUTHS_DEG = np.arange(_COLUMN_COUNT) * 360 / _COLUMN_COUNT
_LEFT_HEAD_AZIMUTHS_DEG = np.array([0, 6, 13, 22, 33, 46, 60, 75, 90, 105, 120, 135, 150, 165, 180])
_HEAD_AZIMUTHS_DEG = np.concatenate([_LEFT_HEAD_AZIMUTHS_DEG, 360 - _LEFT_HEAD_AZIMUTHS_DEG[-2:0:-1]])
_ARMPIT_RING = 11
_SHOULDER_RING = 14
"""The armholes span the rings from `_ARMPIT_RING` to this one."""
_SIDE_COLUMN = _COLUMN_COUNT // 4
"""The column at an azimuth of 90 degrees."""
_CROTCH_POSITION = (-0.008, 0, 0.825)


@dataclass(frozen=True, eq=False)
class BodyMesh:
    """An indexed quad mesh with per-vertex attributes for skinning and clothing."""

    points: Array
    """(v, 3) vertex positions."""
    quads: Array
    """(q, 4) vertex indices."""
    skin_weights: Array
    """(v, bone_count) weights."""
    cloth_offsets: Array
    """(v,) distances between the skin and a fully loose garment."""
    ring_heights: Array
    """(v,) heights of the ring to which each vertex belongs."""
    part_ids: Array
    """(v,) values of `TRUNK`, `ARMS` or `LEGS`."""
    edges: Array
    """(e, 2) vertex indices of the interior edges, in the winding order of the first of their `edge_quads`."""
    edge_quads: Array
    """(e, 2) indices of the two quads adjacent to each edge."""


class _VertexBlock(NamedTuple):
    """The vertex attributes of one body part, as in `BodyMesh`."""

    points: Array
    skin_weights: Array
    cloth_offsets: Array
    ring_heights: Array
    part_ids: Array


def parameterize_torso(points: Array, normals: Array) -> SurfaceParameterization:
    """Parameterize the torso, given the (v, 3) vertex positions and normals of the body in any pose or garment."""
    grid = np.hstack([points, normals])[: len(_TORSO_RINGS) * _COLUMN_COUNT].reshape(-1, _COLUMN_COUNT, 6)
    return SurfaceParameterization(grid, _TORSO_RINGS[:, 0], TORSO_AZIMUTHS_DEG)


@cache
def parameterize_head() -> SurfaceParameterization:
    """Parameterize the head of the reference body."""
    body = build_reference_body()
    vertices = np.hstack([body.points, compute_vertex_normals(body.points, body.quads)])
    start = len(_TORSO_RINGS) * _COLUMN_COUNT
    grid = vertices[start : start + len(_HEAD_RINGS) * _COLUMN_COUNT].reshape(-1, _COLUMN_COUNT, 6)
    return SurfaceParameterization(grid, _HEAD_RINGS[:, 0], _HEAD_AZIMUTHS_DEG)


def compute_leg_weights(heights: Array, side: int) -> Array:
    """Compute the (n, bone_count) skin weights of leg vertices at (n,) `heights`."""
    thigh, shin = THIGH[side], SHIN[side]
    return blend_skin_weights(
        heights, {1.0: PELVIS, 0.78: thigh, 0.56: thigh, 0.43: shin, 0.12: shin, 0.02: FOOT[side]}
    )


@cache
def build_reference_body() -> BodyMesh:
    """Build the mesh of the reference body in its rest pose."""
    trunk_indices = np.arange((len(_TORSO_RINGS) + len(_HEAD_RINGS)) * _COLUMN_COUNT).reshape(-1, _COLUMN_COUNT)
    crotch_index = trunk_indices.size
    is_armhole = np.zeros((len(trunk_indices) - 1, _COLUMN_COUNT), bool)
    for column in (_SIDE_COLUMN, -_SIDE_COLUMN):
        is_armhole[_ARMPIT_RING:_SHOULDER_RING, column - 2 : column + 2] = True
    vertex_blocks = [_build_trunk_vertices()]
    quad_blocks = [build_quad_indices(trunk_indices)[~is_armhole.ravel()]]

    for side in SIDES:
        side_indices = trunk_indices[:, np.arange(_COLUMN_COUNT // 2 + 1) * SIDE_SIGNS[side]]
        arm_loop = _extract_armhole_loop(side_indices)
        arm_angles_deg = np.linspace(0, 360, len(arm_loop), endpoint=False)
        leg_loop = np.concatenate(
            [side_indices[0, _SIDE_COLUMN::-1], [crotch_index], side_indices[0, :_SIDE_COLUMN:-1]]
        )
        front_angles_deg = np.linspace(0, 140, _SIDE_COLUMN + 1)
        leg_angles_deg = np.concatenate([front_angles_deg, [180], -front_angles_deg[:0:-1]])
        for part_id, loop, angles_deg in ((ARMS, arm_loop, arm_angles_deg), (LEGS, leg_loop, leg_angles_deg)):
            limb = _build_limb_vertices(part_id, side, angles_deg)
            first_index = sum(len(block.points) for block in vertex_blocks)
            index_grid = np.vstack([loop, first_index + np.arange(len(limb.points)).reshape(-1, len(loop))])
            vertex_blocks.append(limb)
            quad_blocks.append(build_quad_indices(index_grid)[:, :: SIDE_SIGNS[side]])  # mirroring flips the winding

    vertices = _VertexBlock(*map(np.concatenate, zip(*vertex_blocks, strict=True)))
    quads = np.concatenate(quad_blocks)
    edges, edge_quads = _find_interior_edges(quads)
    points, skin_weights = _smooth_limb_junctions(vertices.points, vertices.skin_weights, edges)
    return BodyMesh(
        points, quads, skin_weights, vertices.cloth_offsets, vertices.ring_heights, vertices.part_ids, edges, edge_quads
    )


def _extract_armhole_loop(side_indices: Array) -> Array:
    """Return the vertex indices around an armhole, starting at the top and passing through the front."""
    hole = side_indices[_ARMPIT_RING : _SHOULDER_RING + 1, _SIDE_COLUMN - 2 : _SIDE_COLUMN + 3]
    return np.concatenate([hole[-1, 2:0:-1], hole[:0:-1, 0], hole[0, :-1], hole[:-1, -1], hole[-1, :2:-1]])


def _build_trunk_vertices() -> _VertexBlock:
    """Build the torso and head rings, followed by the crotch vertex, which has the attributes of the lowest ring."""
    rings = np.vstack([_TORSO_RINGS, _HEAD_RINGS])
    points = np.vstack([_compute_trunk_points(rings).reshape(-1, 3), _CROTCH_POSITION])
    heights, cloth_offsets = (np.append(rings[:, column].repeat(_COLUMN_COUNT), rings[0, column]) for column in (0, -1))
    return _VertexBlock(
        points, _compute_trunk_weights(points, heights), cloth_offsets, heights, np.full(len(points), TRUNK)
    )


def _compute_trunk_points(rings: Array) -> Array:
    """Compute the (ring_count, column_count, 3) points of superelliptic rings, with the nose and the eye sockets."""
    heights, front_x, back_x, half_width, back_rise, _ = rings.T[..., None]
    head_blend = np.clip((heights - 1.48) / 0.035, 0, 1)
    angles = np.radians(TORSO_AZIMUTHS_DEG * (1 - head_blend) + _HEAD_AZIMUTHS_DEG * head_blend)
    cos, sin = np.cos(angles), np.sin(angles)
    exponent = np.interp(heights, (1.43, 1.47, 1.55, 1.62, 1.7), (2.5, 2.0, 2.0, 2.35, 2.15))
    radius = (abs(cos) ** exponent + abs(sin) ** exponent) ** (-1 / exponent)
    x, y = (front_x + back_x) / 2 + (front_x - back_x) / 2 * cos * radius, half_width * sin * radius
    z = heights + back_rise * (1 - cos) / 2
    nose = np.interp(heights, (1.57, 1.586, 1.597, 1.617, 1.637, 1.65), (0, 0.006, 0.023, 0.014, 0.003, 0))
    eye_sockets = 0.007 * evaluate_gaussian(abs(y), 0.031, 0.018) * evaluate_gaussian(heights, 1.636, 0.014)
    return np.stack([x + (cos > 0) * (nose * evaluate_gaussian(y, 0, 0.014) - eye_sockets), y, z], axis=-1)


def _build_limb_vertices(part_id: int, side: int, angles_deg: Array) -> _VertexBlock:
    """Build the rings of an arm or a leg. `angles_deg` start at the outer side and pass through the front."""
    rings, root_bone = (_ARM_RINGS, ARM[side]) if part_id == ARMS else (_LEG_RINGS, THIGH[side])
    centre_z, centre_x, centre_y, half_depth, half_width, tilt_deg, _ = rings.T[..., None]
    angles, tilt = np.radians(angles_deg), np.radians(tilt_deg)
    lateral_offsets = half_width * np.cos(angles)
    x = centre_x + half_depth * np.sin(angles)
    y = centre_y + lateral_offsets * np.cos(tilt)
    z = centre_z + lateral_offsets * np.sin(tilt)
    points = np.stack([x, y, z], axis=-1).reshape(-1, 3) * (1, SIDE_SIGNS[side], 1) + REST_JOINTS[root_bone] * (1, 1, 0)

    heights, cloth_offsets = rings[:, [0, -1]].repeat(len(angles), axis=0).T
    skin_weights = _compute_arm_weights(heights, side) if part_id == ARMS else compute_leg_weights(heights, side)
    return _VertexBlock(points, skin_weights, cloth_offsets, heights, np.full(len(points), part_id))


def _compute_trunk_weights(points: Array, heights: Array) -> Array:
    spine_weights = blend_skin_weights(
        heights, {0.96: PELVIS, 1.13: WAIST, 1.3: CHEST, 1.455: CHEST, 1.495: NECK, 1.522: HEAD}
    )
    left_blend = np.clip(0.5 + points[:, Y, None] / 0.1, 0, 1)
    leg_weights = left_blend * compute_leg_weights(heights, LEFT) + (1 - left_blend) * compute_leg_weights(
        heights, RIGHT
    )
    # Above the hips, leg_weights belong entirely to the pelvis. Subtracting that keeps the sum of the weights at 1.
    spine_weights[:, PELVIS] -= 1
    return spine_weights + leg_weights


def _compute_arm_weights(heights: Array, side: int) -> Array:
    arm, forearm = ARM[side], FOREARM[side]
    return blend_skin_weights(
        heights, {1.44: CHEST, 1.31: arm, 1.15: arm, 1.05: forearm, 0.89: forearm, 0.82: HAND[side]}
    )


def _find_interior_edges(quads: Array) -> tuple[Array, Array]:
    """Return the (e, 2) vertex indices of the edges that two quads share, and the (e, 2) indices of those quads."""
    half_edges = np.stack([quads, np.roll(quads, -1, axis=1)], axis=-1).reshape(-1, 2)
    edge_keys = half_edges.min(axis=1) * len(half_edges) + half_edges.max(axis=1)
    order = np.argsort(edge_keys, kind="stable")
    pair_starts = np.flatnonzero(np.diff(edge_keys[order]) == 0)
    return half_edges[order[pair_starts]], np.column_stack([order[pair_starts], order[pair_starts + 1]]) // 4


def _smooth_limb_junctions(points: Array, weights: Array, edges: Array) -> tuple[Array, Array]:
    """Apply Laplacian smoothing to `points` and their skin `weights` around the shoulders and the crotch."""
    sources, targets = np.vstack([edges, edges[:, ::-1]]).T
    neighbour_mean = csr_matrix((1 / np.bincount(sources)[sources], (sources, targets)), shape=(len(points),) * 2)
    _, y, z = points.T
    shoulder_strength = evaluate_gaussian(abs(y), 0.16, 0.05) * evaluate_gaussian(z, 1.39, 0.08)
    crotch_strength = evaluate_gaussian(y, 0, 0.06) * evaluate_gaussian(z, 0.84, 0.05)
    has_neighbours = np.isin(np.arange(len(points)), sources)
    strength = ((shoulder_strength + crotch_strength) * has_neighbours)[:, None]
    for _ in range(2):
        points = points + 0.45 * strength * (neighbour_mean @ points - points)
        weights = weights + strength * (neighbour_mean @ weights - weights)
    return points, weights
