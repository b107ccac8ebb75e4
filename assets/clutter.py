"""Street furniture and other roadside objects at real-world size, used as unlabelled distractors.

Every `_build_<object>` function takes a random generator and a 1-based variant number. Dimensions are in metres.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..common.arrays import Vector
from .library import CLUTTER_KIND, LibraryEntry, build_variant_entries
from .mesh import Mesh, X, Y, Z, join_meshes, normalize_vectors, select_polygon
from .model import Material, Model
from .primitives import build_superellipsoid, build_tube, lathe_profile, loft_rings
from .shapes import build_block, build_lettering, repeat_mesh, span_around
from .vehicles.materials import ALLOY, SECONDARY_PAINT, STEEL, TRIM, UNLIT_BLACK, WHITE, YELLOW

_PAINT = Material("painted", roughness=0.5, paint_slot="main")
_ORANGE = Material("orange", (0.8, 0.13, 0.015))
_RED = Material("red", (0.5, 0.02, 0.02))
_CONCRETE = Material("concrete", (0.38, 0.37, 0.34), roughness=0.9)
_WOOD = Material("wood", (0.3, 0.18, 0.09), roughness=0.8)
_CARDBOARD = Material("cardboard", (0.45, 0.31, 0.17), roughness=0.9)
_LEAF_MATERIALS = np.array(
    [Material("leaves", (0.035 * gain, 0.07 * gain, 0.016 * gain), roughness=0.8) for gain in (0.7, 1.8)]
)
_LEAF_COUNT = 1400
_RANDOM_STREAM = 8

_MeshBuilder = Callable[[np.random.Generator, int], Mesh]


def build_entries() -> dict[str, LibraryEntry]:
    entries: dict[str, LibraryEntry] = {}
    for name, (build_mesh, variant_count) in _FAMILIES.items():
        entries |= build_variant_entries(CLUTTER_KIND, name, variant_count, partial(_build_model, build_mesh))
    return entries


def _build_model(build_mesh: _MeshBuilder, variant: int) -> Model:
    return build_mesh(np.random.default_rng([_RANDOM_STREAM, variant]), variant).to_model()


def _lathe_about_z(profile: Sequence[tuple[float, float]], *materials: Material, sides: int = 14) -> Mesh:
    """Revolve a (z, radius) `profile` about the z axis, with a single material or one per profile segment."""
    return lathe_profile((0, 0, 0), (0, 0, 1), profile, np.array(materials)[:, None], sides)


def _loft_rectangles(sections: Sequence[tuple[float, float, float]], material: Material) -> Mesh:
    """Loft horizontal rectangles centred on the z axis. Each of `sections` is (z, length, width)."""
    corners = ((-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5))
    rings = np.array([[(x * length, y * width, z) for x, y in corners] for z, length, width in sections])
    return loft_rings(rings, material)


def _build_foliage(rng: np.random.Generator, size: Vector, centre_z: float, squareness: float = 0.0) -> Mesh:
    """Scatter leaf triangles over a dark superellipsoid centred at `centre_z`, and drop those below the ground."""
    half_size = np.array(size) / 2
    directions = normalize_vectors(rng.normal(size=(_LEAF_COUNT, 3)))
    radial_scales = 0.9 + 0.05 * np.sin(directions @ rng.normal(0, 4, (3, 3))).sum(axis=1)
    radial_scales += rng.normal(0, 0.04, _LEAF_COUNT)
    surface_points = directions / np.linalg.norm(directions, 2 / (1 - squareness), axis=1, keepdims=True)
    centres = surface_points * half_size * radial_scales[:, None]

    normals = normalize_vectors(directions + rng.normal((0, 0, 0.3), 0.5, (_LEAF_COUNT, 3)))
    tangents = normalize_vectors(np.cross(normals, rng.normal(size=(_LEAF_COUNT, 3)))) * 0.09 * half_size.mean() ** 0.7
    bitangents = 0.7 * np.cross(normals, tangents)
    positions = centres[:, None] + np.stack([tangents, bitangents - tangents, -bitangents - tangents], axis=1)
    leaves = Mesh.from_triangles(
        positions, normals[:, None].repeat(3, axis=1), rng.choice(_LEAF_MATERIALS, _LEAF_COUNT)
    )

    core = build_superellipsoid((0, 0, 0), 1.55 * half_size, _LEAF_MATERIALS[0], squareness)
    foliage = (leaves + core).translate((0, 0, centre_z))
    return foliage[foliage.positions[..., Z].min(axis=1) > 0]


def _build_traffic_cone(rng: np.random.Generator, variant: int) -> Mesh:
    height, base_material = (0.75, TRIM) if variant == 1 else (0.5, _ORANGE)
    profile = [(fraction * height, (0.19 - 0.155 * fraction) * height) for fraction in (0.03, 0.3, 0.45, 0.58, 0.78, 1)]
    base_range = span_around(0, 0.55 * height)
    base = build_block(base_range, base_range, (0, 0.04), base_material)
    return base + _lathe_about_z(profile, _ORANGE, WHITE, _ORANGE, WHITE, _ORANGE)


def _build_bollard(rng: np.random.Generator, variant: int) -> Mesh:
    if variant == 1:
        profile = [
            (0, 0.1),
            (0.14, 0.1),
            (0.17, 0.07),
            (0.74, 0.06),
            (0.82, 0.06),
            (0.86, 0.085),
            (0.93, 0.075),
            (0.98, 0.02),
        ]
        return _lathe_about_z(profile, TRIM, TRIM, TRIM, YELLOW, TRIM, TRIM, TRIM)
    profile = [(0, 0.1), (0.05, 0.045), *((z, 0.04) for z in (0.4, 0.48, 0.58, 0.66, 0.78))]
    return _lathe_about_z(profile, _ORANGE, _ORANGE, WHITE, _ORANGE, WHITE, _ORANGE)


def _build_litter_bin(rng: np.random.Generator, variant: int) -> Mesh:
    profile = [(0, 0.26), (0.07, 0.26), (0.08, 0.24), (0.68, 0.24), (0.72, 0.24), (0.86, 0.24), (0.9, 0.26), (1, 0.12)]
    materials = np.full((len(profile) - 1, 16), _PAINT)
    materials[3] = YELLOW
    materials[4, np.arange(16) % 4 > 0] = UNLIT_BLACK  # four openings
    return lathe_profile((0, 0, 0), (0, 0, 1), profile, materials)


def _build_wheelie_bin(rng: np.random.Generator, variant: int) -> Mesh:
    container = _loft_rectangles([(0, 0.44, 0.42), (0.93, 0.62, 0.54), (0.94, 0.67, 0.58), (0.99, 0.67, 0.58)], _PAINT)
    lid = _loft_rectangles([(1, 0.69, 0.59), (1.03, 0.69, 0.59), (1.07, 0.54, 0.46)], SECONDARY_PAINT)
    wheel = lathe_profile((-0.25, 0.23, 0.1), (-0.25, 0.28, 0.1), [(0, 0.1), (1, 0.1)], TRIM, sides=12)
    handle = build_tube([(-0.3, 0.22, 0.97), (-0.39, 0.22, 1), (-0.39, 0.18, 1), (-0.39, 0, 1)], 0.015, _PAINT)
    return container + lid + (wheel + handle).add_mirror_image()


def _build_skip(rng: np.random.Generator, variant: int) -> Mesh:
    container = _loft_rectangles(
        [(0, 1.9, 1.5), (0.95, 3.1, 1.6), (0.96, 3.2, 1.72), (1.05, 3.2, 1.72), (1.05, 3, 1.55), (0.6, 2.5, 1.5)],
        _PAINT,
    )
    rib_x_range = span_around(np.array([-0.75, 0.75]), 0.1)
    ribs = build_block(rib_x_range, span_around(0, 1.7), (0.01, 0.59), _PAINT)
    ribs += build_block(rib_x_range, (0.79, 0.85), (0.59, 0.95), _PAINT).add_mirror_image()
    rubble = [
        build_block(
            span_around(0, rng.uniform(0.4, 1.1)),
            span_around(0, rng.uniform(0.15, 0.5)),
            span_around(0, rng.uniform(0.05, 0.3)),
            material,
        )
        .rotate(Y, rng.uniform(-30, 30))
        .rotate(Z, rng.uniform(0, 180))
        .translate(rng.uniform((-0.95, -0.3, 0.75), (0.95, 0.3, 1)))
        for material in (_WOOD, _CONCRETE, _CARDBOARD, WHITE, TRIM) * 2
    ]
    return join_meshes([container, ribs, *rubble])


def _build_bench(rng: np.random.Generator, variant: int) -> Mesh:
    slats = build_block(span_around(np.linspace(-0.14, 0.2, 4), 0.09), span_around(0, 1.8), (0.42, 0.455), _WOOD)
    backrest = build_block(
        span_around(0, 0.03), span_around(0, 1.8), span_around(np.array([0.13, 0.25, 0.37]), 0.09), _WOOD
    )
    armrest = build_tube([(0.24, 0.8, 0), (0.22, 0.8, 0.6), (0.16, 0.8, 0.65), (-0.26, 0.8, 0.65)], 0.022, TRIM)
    leg = build_tube([(-0.3, 0.8, 0), (-0.22, 0.8, 0.42), (-0.32, 0.8, 0.86)], 0.024, TRIM)
    seat_support = build_block((-0.22, 0.22), span_around(0.8, 0.04), (0.38, 0.42), TRIM)
    return (
        slats + backrest.rotate(Y, -13).translate((-0.19, 0, 0.45)) + (armrest + leg + seat_support).add_mirror_image()
    )


def _build_road_sign(rng: np.random.Generator, variant: int) -> Mesh:
    """Build a speed-limit sign (variant 1), a give-way sign (2) or a direction sign (3)."""
    if variant == 3:
        board = build_block((0, 0.02), span_around(0, 1.1), span_around(0, 0.6), SECONDARY_PAINT)
        board += join_meshes(build_lettering(rng, 0.9, 0.13, WHITE).translate((0.024, 0, z)) for z in (-0.12, 0.12))
    else:
        sides, radius = (24, 0.3) if variant == 1 else (3, 0.43)
        profile = [(0, radius), (1, radius), (1, 0.75 * radius), (1, 0.01)]
        materials = np.array([ALLOY, _RED, WHITE])[:, None]
        board = lathe_profile((0, 0, 0), (0.02, 0, 0), profile, materials, sides).rotate(X, 90)
        if variant == 1:
            board += build_lettering(rng, 0.34, 0.2, TRIM).translate((0.024, 0, 0))
    return board.translate((0.04, 0, 2.4)) + _lathe_about_z([(0, 0.036), (2.65, 0.036)], ALLOY, sides=8)


def _build_barrier(rng: np.random.Generator, variant: int) -> Mesh:
    """Build a roadworks barrier: two striped boards between two posts."""
    boards = build_block(span_around(0.03, 0.02), span_around(0, 1.8), span_around(np.array([0.5, 0.9]), 0.2), WHITE)
    for y in np.arange(-1, 0.8, 0.45):
        stripe = [(y - 0.3, 0), (y - 0.08, 0), (y + 0.52, 1.1), (y + 0.3, 1.1)]
        boards = boards.assign_material(_RED, *select_polygon((Y, Z), stripe))
    post = build_block(span_around(0, 0.04), span_around(0.75, 0.04), (0, 1.05), ALLOY)
    base = build_block(span_around(0, 0.6), span_around(0.75, 0.2), (0, 0.09), TRIM)
    return boards + (post + base).add_mirror_image()


def _build_concrete_barrier(rng: np.random.Generator, variant: int) -> Mesh:
    return _loft_rectangles([(0, 2, 0.6), (0.08, 2, 0.6), (0.33, 2, 0.25), (0.81, 2, 0.15)], _CONCRETE)


def _build_railing(rng: np.random.Generator, variant: int) -> Mesh:
    half_frame_path = [(1.1, 0, 0), (1.1, 0, 1), (1.07, 0, 1.07), (1, 0, 1.1)]
    frame = build_tube([*half_frame_path, *((-x, y, z) for x, y, z in half_frame_path[::-1])], 0.02, ALLOY)
    bars = build_block(span_around(np.linspace(-0.96, 0.96, 15), 0.016), span_around(0, 0.016), (0.2, 1.1), ALLOY)
    feet = build_block(span_around(np.array([-1.1, 1.1]), 0.05), span_around(0, 0.55), (0, 0.02), ALLOY)
    bottom_rail = build_block(span_around(0, 2.2), span_around(0, 0.03), span_around(0.2, 0.03), ALLOY)
    return frame + bars + feet + bottom_rail


def _build_planter(rng: np.random.Generator, variant: int) -> Mesh:
    container = _loft_rectangles(
        [
            (0, 0.65, 0.65),
            (0.48, 0.8, 0.8),
            (0.48, 0.87, 0.87),
            (0.55, 0.87, 0.87),
            (0.55, 0.72, 0.72),
            (0.45, 0.7, 0.7),
        ],
        _CONCRETE,
    )
    return container + _build_foliage(rng, (0.9, 0.9, 0.75), 0.8)


def _build_bush(rng: np.random.Generator, variant: int) -> Mesh:
    """Build a round bush (variant 1) or a clipped hedge (2)."""
    if variant == 1:
        return _build_foliage(rng, (1.5, 1.35, 1.3), centre_z=0.45)
    return _build_foliage(rng, (2.1, 0.85, 1.1), centre_z=0.48, squareness=0.5)


def _build_hydrant(rng: np.random.Generator, variant: int) -> Mesh:
    profile = [
        (0, 0.14),
        (0.04, 0.14),
        (0.05, 0.09),
        (0.54, 0.09),
        (0.55, 0.13),
        (0.58, 0.13),
        (0.59, 0.1),
        (0.68, 0.07),
    ]
    body = _lathe_about_z([*profile, (0.71, 0.025), (0.76, 0.02)], _RED)
    outlet_profile = [(0, 0.05), (0.7, 0.05), (0.7, 0.065), (0.87, 0.065), (0.87, 0.02), (1, 0.02)]
    outlet = lathe_profile((0, 0, 0.43), (0, 0.19, 0.43), outlet_profile, _RED, sides=10)
    return body + outlet.add_mirror_image() + outlet.rotate(Z, -90).translate((0, 0, -0.06))


def _build_cabinet(rng: np.random.Generator, variant: int) -> Mesh:
    enclosure = _loft_rectangles(
        [(0.1, 0.4, 1.1), (1.25, 0.4, 1.1), (1.25, 0.46, 1.16), (1.29, 0.46, 1.16), (1.33, 0.2, 1)], _PAINT
    )
    door_x_range = (0.19, 0.205)
    vent_y = np.array([[-0.28], [0.28]])
    vent_z = np.array([0.24, 0.29, 0.34, 1.08, 1.13])
    plinth = build_block(span_around(0, 0.48), span_around(0, 1.18), (0, 0.1), _CONCRETE)
    door_seams = build_block(door_x_range, span_around(np.array([-0.51, 0, 0.51]), 0.014), (0.14, 1.21), TRIM)
    vents = build_block(door_x_range, span_around(vent_y, 0.3), span_around(vent_z, 0.02), TRIM)
    handle = build_block((0.2, 0.23), span_around(0.06, 0.03), span_around(0.7, 0.14), STEEL)
    warning_label = build_block(door_x_range, span_around(-0.27, 0.15), span_around(0.85, 0.15), YELLOW)
    return join_meshes([enclosure, plinth, door_seams, vents, handle, warning_label])


def _build_pallet(rng: np.random.Generator, variant: int) -> Mesh:
    """Build a pallet with a 3x2 grid of carton stacks, each one to three cartons high."""
    runner_y = np.array([-0.35, 0, 0.35])
    pallet = build_block(span_around(0, 1.2), span_around(np.linspace(-0.35, 0.35, 5), 0.1), (0.122, 0.144), _WOOD)
    pallet += build_block(span_around(0, 1.2), span_around(runner_y, 0.1), (0, 0.022), _WOOD)
    pallet += build_block(span_around(1.5 * runner_y[:, None], 0.14), span_around(runner_y, 0.1), (0.022, 0.122), _WOOD)
    carton = build_block(span_around(0, 0.36), span_around(0, 0.36), (0, 0.29), _CARDBOARD)
    carton += build_block(span_around(0, 0.368), span_around(0, 0.05), (0.2, 0.294), _WOOD)  # tape
    carton += build_block((0.04, 0.14), span_around(0, 0.368), (0.08, 0.16), WHITE)  # label
    column, row, layer = np.nonzero(np.arange(3) < rng.integers(1, 4, (3, 2, 1)))
    x, y = np.array([0.39 * column - 0.39, 0.39 * row - 0.195]) + rng.uniform(-0.01, 0.01, (2, len(row)))
    return pallet + repeat_mesh(carton, x, y, 0.144 + 0.3 * layer)


def _build_barrel(rng: np.random.Generator, variant: int) -> Mesh:
    hoops = [(z + dz, radius) for z in (0.29, 0.59) for dz, radius in ((-0.02, 0.28), (0, 0.3), (0.02, 0.28))]
    profile = [(0, 0.29), (0.02, 0.28), *hoops, (0.86, 0.28), (0.88, 0.295), (0.88, 0.275), (0.86, 0.27)]
    bung = _lathe_about_z([(0.86, 0.035), (0.875, 0.035)], ALLOY, sides=8).translate((0.18, 0, 0))
    return _lathe_about_z(profile, _PAINT, sides=20) + bung


def _build_rubbish_bags(rng: np.random.Generator, variant: int) -> Mesh:
    profile = np.array([(0, 0.18), (0.1, 0.28), (0.25, 0.29), (0.4, 0.21), (0.52, 0.03), (0.62, 0.08)])
    heights, mean_radii = profile.T[..., None]
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    bags = []
    for x, y, material in ((0, 0, TRIM), (0.45, 0.15, TRIM), (0.15, -0.42, SECONDARY_PAINT), (-0.35, 0.3, WHITE)):
        radii = mean_radii * rng.uniform(0.8, 1.1, (len(profile), len(angles)))
        rings = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=-1)
        bags.append(loft_rings(rings * rng.uniform(0.8, 1.15) + (x, y, 0), material))
    return join_meshes(bags)


_FAMILIES: dict[str, tuple[_MeshBuilder, int]] = {
    "traffic-cone": (_build_traffic_cone, 2),
    "bollard": (_build_bollard, 2),
    "litter-bin": (_build_litter_bin, 1),
    "wheelie-bin": (_build_wheelie_bin, 1),
    "skip": (_build_skip, 1),
    "bench": (_build_bench, 1),
    "road-sign": (_build_road_sign, 3),
    "barrier": (_build_barrier, 1),
    "concrete-barrier": (_build_concrete_barrier, 1),
    "railing": (_build_railing, 1),
    "planter": (_build_planter, 1),
    "bush": (_build_bush, 2),
    "hydrant": (_build_hydrant, 1),
    "cabinet": (_build_cabinet, 1),
    "pallet": (_build_pallet, 1),
    "barrel": (_build_barrel, 1),
    "rubbish-bags": (_build_rubbish_bags, 1),
}
"""The mesh builder and the variant count of each family."""
