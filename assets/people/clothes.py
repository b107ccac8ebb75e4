"""Garment meshes.

Each garment is a copy of the body surface, displaced along its normals and creased. Only the outermost layer of each
quad is kept. Lengths are in metres.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from ...common.arrays import Array
from ..mesh import Mesh, join_meshes, normalize_vectors
from ..model import Material
from .body import ARMS, LEGS, TORSO_AZIMUTHS_DEG, TRUNK, build_reference_body, compute_leg_weights, parameterize_torso
from .skeleton import PELVIS, REST_JOINTS, SIDES, THIGH, Rig
from .surfaces import (
    SurfaceParameterization,
    build_grid_surface,
    build_quad_mesh,
    compute_quad_normals,
    compute_vertex_normals,
    evaluate_gaussian,
)

# The heights on the reference body at which garments end.
NECKLINE_HEIGHT_M = 1.466
LOW_NECKLINE_HEIGHT_M = 1.452
WAISTLINE_HEIGHT_M = 1.02
HIP_HEIGHT_M = 0.94
SEAT_HEIGHT_M = 0.9
ABOVE_KNEE_HEIGHT_M = 0.565
ANKLE_HEIGHT_M = 0.1
SHOE_HEIGHT_M = 0.068
SLEEVELESS_HEIGHT_M = 1.5
SHORT_SLEEVE_HEIGHT_M = 1.205
ROLLED_SLEEVE_HEIGHT_M = 1.035
LONG_SLEEVE_HEIGHT_M = 0.86

_CREASE_WAVE_COUNT = 4


@dataclass(frozen=True)
class Garment:
    """The cut and the material of one layer of clothing. Heights refer to the reference body."""

    material: Material
    top_height: float
    hem_height: float
    """Below `SEAT_HEIGHT_M`, the garment wraps each leg separately, or both together if it has a `flare`."""
    sleeve_height: float = SLEEVELESS_HEIGHT_M
    thickness: float = 0.004
    looseness: float = 0.5
    """From 0 for a tight fit to 1 for a loose one."""
    flare: float | None = None
    """How much wider it gets for each metre that it falls."""
    """The increase in a skirt's radius per metre of length, or None for a garment without a skirt."""
    opening_half_width: float = 0.0
    """Half the width of the open front, or 0 if it is closed."""
    is_quilted: bool = False


def build_clothed_body(
    rig: Rig, body_points: Array, skin: Material, garments: Sequence[Garment], rng: Random
) -> tuple[Mesh, SurfaceParameterization]:
    """Build the posed body with its garments.

    Args:
        rig: The posed skeleton.
        body_points: (v, 3) rest positions, from `Physique.compute_body_points`.
        skin: The material of uncovered areas.
        garments: Ordered from the innermost to the outermost.
        rng: The source of creases and pleats.

    Returns:
        The mesh, and the parameterization of the outermost garment's torso.
    """
    body = build_reference_body()
    body_normals = compute_vertex_normals(body_points, body.quads)
    creases = _sample_creases(rng)
    garment_layers = [
        body_points + body_normals * _compute_cloth_offsets(garment, creases)[:, None] for garment in garments
    ]
    layers = rig.skin_points(np.stack([body_points, *garment_layers]), body.skin_weights)
    normals = np.stack([compute_vertex_normals(layer, body.quads) for layer in layers])
    materials = np.array([skin, *(garment.material for garment in garments)])

    visible_layers = np.zeros(len(body.quads), int)
    skirts = []
    for layer_index, garment in enumerate(garments, 1):
        visible_layers[_compute_coverage_mask(garment)] = layer_index
        if garment.flare is not None:
            torso = parameterize_torso(layers[layer_index], normals[layer_index])
            skirts.append(_build_skirt(rig, garment, garment.flare, torso, rng))

    corner_indices = visible_layers[:, None], body.quads
    surface = build_quad_mesh(layers[corner_indices], normals[corner_indices], materials[visible_layers])
    hems = _build_hems(layers, visible_layers, materials)
    return join_meshes([surface, hems, *skirts]), parameterize_torso(layers[-1], normals[-1])


def _compute_coverage_mask(garment: Garment) -> Array:
    """Compute which quads of the reference body `garment` covers."""
    body = build_reference_body()
    part_ids = body.part_ids[body.quads].max(axis=1)
    heights = body.ring_heights[body.quads].mean(axis=1)
    x, y, _ = body.points[body.quads].mean(axis=1).T
    # The thighs under a skirt take its material, so no skin shows where they penetrate it.
    hem_height = garment.hem_height if garment.flare is None else garment.hem_height + 0.08
    is_covered = np.where(
        part_ids == ARMS, heights > garment.sleeve_height, (hem_height < heights) & (heights < garment.top_height)
    )
    is_in_opening = (x > 0) & (abs(y) < garment.opening_half_width)
    return is_covered & ~is_in_opening


def _sample_creases(rng: Random) -> Array:
    """Sample (v,) crease displacements of order 1, largest at the elbows, cuffs, waist, knees and ankles."""
    body = build_reference_body()
    heights = body.ring_heights
    amplitudes = np.select(
        [body.part_ids == ARMS, body.part_ids == LEGS],
        [
            0.5 + 0.7 * evaluate_gaussian(heights, 1.1, 0.08) + 0.4 * evaluate_gaussian(heights, 0.92, 0.05),
            0.45 + 0.5 * evaluate_gaussian(heights, 0.5, 0.09) + 0.9 * evaluate_gaussian(heights, 0.14, 0.08),
        ],
        0.9 * evaluate_gaussian(heights, 1.08, 0.25),
    )
    creases = np.zeros(len(heights))
    for _ in range(_CREASE_WAVE_COUNT):
        wave_vector = [rng.uniform(-32, 32), rng.uniform(-32, 32), rng.uniform(12, 36)]
        creases += 0.64 - abs(np.sin(body.points @ wave_vector + rng.uniform(0, np.pi)))
    return amplitudes * creases


def _compute_cloth_offsets(garment: Garment, creases: Array) -> Array:
    """Compute the (v,) distances between the skin and `garment`."""
    body = build_reference_body()
    heights = body.ring_heights
    lumbar_offsets = (
        0.012
        * (body.part_ids == TRUNK)
        * evaluate_gaussian(heights, 1.09, 0.1)
        * evaluate_gaussian(body.points[:, 0], -0.09, 0.05)
    )
    offsets = garment.thickness * np.interp(heights, (1.3, 1.45), (1, 0.65))
    offsets += garment.looseness * (body.cloth_offsets + lumbar_offsets)
    if garment.is_quilted:
        ring_indices = np.searchsorted(np.unique(heights[body.part_ids == TRUNK]), heights)
        offsets += 0.005 * (-1) ** ring_indices * (heights < 1.4)
    return np.maximum(offsets + 0.0055 * (0.25 + garment.looseness) * creases, garment.thickness / 4)


def _build_hems(layers: Array, visible_layers: Array, materials: Array) -> Mesh:
    """Build the quads that bridge adjacent faces of different layers, so that the surface stays closed."""
    body = build_reference_body()
    layer_pairs = visible_layers[body.edge_quads]
    is_boundary = layer_pairs[:, 0] != layer_pairs[:, 1]
    layer_pairs = layer_pairs[is_boundary]
    corners = layers[layer_pairs[:, [0, 0, 1, 1]], body.edges[is_boundary][:, [1, 0, 0, 1]]]
    normals = compute_quad_normals(corners)[:, None].repeat(4, axis=1)
    return build_quad_mesh(corners, normals, materials[layer_pairs.max(axis=1)])


def _build_skirt(rig: Rig, garment: Garment, flare: float, torso: SurfaceParameterization, rng: Random) -> Mesh:
    """Build a skirt by blending two wide tubes, one skinned to each leg, so that it follows the stride."""
    heights = np.linspace(garment.hem_height, SEAT_HEIGHT_M - 0.1, 6)
    angles = np.radians(TORSO_AZIMUTHS_DEG)
    drops = (SEAT_HEIGHT_M - heights)[:, None]
    pleats = np.array([rng.uniform(-1, 1) + 0.6 * (-1) ** column for column in range(len(angles))])
    radii = 0.092 + garment.thickness + drops * (flare + 0.022 * pleats)
    radial_directions = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    tube = radii[..., None] * radial_directions * (1.1, 0.95, 1) + heights[:, None, None] * (0, 0, 1) - (0.008, 0, 0)
    points = np.concatenate([tube.reshape(-1, 3) + REST_JOINTS[THIGH[side]] * (1, 1, 0) for side in SIDES])
    weights = np.concatenate([compute_leg_weights(heights.repeat(len(angles)), side) for side in SIDES])
    left_tube, right_tube = rig.skin_points(points, weights).reshape(2, *tube.shape)

    separation = normalize_vectors((left_tube - right_tube).mean(axis=1)) @ rig.rotations[PELVIS]
    left_blend = (0.5 + 0.5 * np.clip(2.2 * separation @ radial_directions.T, -1, 1))[..., None]
    hip_rings = torso.evaluate(
        TORSO_AZIMUTHS_DEG,
        np.array([[SEAT_HEIGHT_M], [HIP_HEIGHT_M], [HIP_HEIGHT_M + 0.04]]),
        np.array([[0.008], [0.003], [-0.002]]),
    )
    rings = np.concatenate([left_tube * left_blend + right_tube * (1 - left_blend), hip_rings])

    # Cloth hangs from the seat or a raised knee, and does not follow the leg back inward.
    radial_extents = (rings * radial_directions).sum(axis=-1)
    undercuts = np.maximum.accumulate(radial_extents[::-1])[::-1] - radial_extents
    return build_grid_surface(rings + 0.8 * undercuts[..., None] * radial_directions, garment.material)
