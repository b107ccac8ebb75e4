"""Cars, pickups and vans: the lower body with its doors, wheels and seats, and the assembly of the whole model.

Lengths are in metres. The tail is at x = 0. Symmetric parts are built for the left side and then mirrored.
"""

from functools import partial
from itertools import zip_longest

import numpy as np

from ...common.arrays import Array
from ..library import LibraryEntry, build_variant_entries
from ..mesh import Mesh, ScalarField, X, Y, Z, join_meshes, select_above, select_band, select_below, select_between
from ..model import Material, Model
from ..primitives import build_box, build_half_isosurface, build_superellipsoid, lathe_profile
from . import fascia, materials
from .body_sdf import ARCH_GAP_M, BodySdf
from .greenhouse import build_greenhouse
from .parts import SEAM_WIDTH_M, build_number_plate, build_seat, build_wheel, rotate_to_rear
from .styles import BODY_STYLES, sample_style_variant

_VARIANT_COUNTS = {"sedan": 7, "hatchback": 7, "suv": 7, "estate": 3, "mpv": 4, "coupe": 2, "pickup": 2, "van": 6}
"""Roughly proportional to the frequency of each family in real traffic."""
_RECESS_DEPTH_M = 0.36


def build_entries() -> dict[str, LibraryEntry]:
    """Build the entries interleaved by family: the first variant of every family, then the second, and so on."""
    families = [
        build_variant_entries("van" if family == "van" else "car", family, count, partial(build_car, family)).items()
        for family, count in _VARIANT_COUNTS.items()
    ]
    return dict(entry for round_entries in zip_longest(*families) for entry in round_entries if entry)


def build_car(family: str, variant: int) -> Model:
    """Build the 1-based `variant` of a family in `BODY_STYLES`. Variant 1 has the family's nominal proportions."""
    rng = np.random.default_rng([list(BODY_STYLES).index(family), variant])
    style = BODY_STYLES[family] if variant == 1 else sample_style_variant(BODY_STYLES[family], rng)
    sdf = BodySdf(
        style,
        crease_offset=rng.uniform(0.1, 0.2),
        scallop_depth=rng.uniform(0, 0.022),
        bulge_height=rng.uniform(0, 0.035),
    )
    has_cladding = rng.random() < style.cladding_probability
    pillar_positions = _compute_pillar_positions(sdf)
    left_half = _build_lower_body(sdf, pillar_positions, has_cladding, rng)
    left_half += build_greenhouse(sdf, pillar_positions, rng)
    left_half += _build_running_gear(sdf, rng)
    seats = _build_seats(sdf, pillar_positions, rng)
    return join_meshes([left_half.add_mirror_image(), seats, _build_number_plates(sdf, rng)]).to_model()


def _compute_pillar_positions(sdf: BodySdf) -> list[float]:
    """Compute the x coordinates of the pillars between the side windows, from front to back."""
    style = sdf.style
    b_pillar_x = sdf.cowl_x - (1.62 if style.rear_type == "boot" and style.doors_per_side == 1 else 1.42)
    if style.rear_type == "doors":
        return list(np.linspace(b_pillar_x, style.boot_length, 4)[:-1])
    if style.doors_per_side == 1 or style.rear_type == "bed":
        return [b_pillar_x]
    rear_axle_x, _ = sdf.axle_positions
    return [b_pillar_x, max(b_pillar_x - 0.92, rear_axle_x + 0.02)]


def _build_body_surface(sdf: BodySdf) -> Mesh:
    """Mesh the left half of the lower body, with the wheel arches cut out."""
    style = sdf.style
    rear_axle_x, front_axle_x = sdf.axle_positions
    # The grid is denser at both ends, where the curvature is higher.
    grid_x = np.r_[
        np.linspace(0, rear_axle_x + 0.55, 16),
        np.linspace(rear_axle_x + 0.55, front_axle_x - 0.55, 7)[1:-1],
        np.linspace(front_axle_x - 0.55, style.length, 17),
    ]
    grid_y = np.linspace(0, sdf.half_width, 9)
    grid_z = np.linspace(style.clearance, style.belt_height + style.belt_rise + 0.06, 16)
    core_bounds = (0.55, 0, 0), (style.length - 0.7, sdf.half_width - 0.4, style.nose_height - 0.2)
    surface = build_half_isosurface(sdf.compute_body_distance, (grid_x, grid_y, grid_z), core_bounds, materials.PAINT)
    _, surface = surface.split_by_fields(sdf.compute_wheel_arch_distance)
    return surface


def _build_lower_body(
    sdf: BodySdf, pillar_positions: list[float], has_cladding: bool, rng: np.random.Generator
) -> Mesh:
    style = sdf.style
    nose, surface = _build_body_surface(sdf).split_by_fields(select_above(X, style.length - 0.95))
    tail, surface = surface.split_by_fields(select_below(X, 0.6))
    surface = join_meshes(
        [
            fascia.add_front_fascia(nose, sdf, rng, has_cladding),
            fascia.add_rear_fascia(tail, sdf, rng, has_cladding),
            _add_doors(surface, sdf, pillar_positions),
        ]
    )
    surface = _add_bonnet_seams(surface, sdf)
    if has_cladding:
        surface = surface.assign_material(
            materials.TRIM, lambda points: sdf.compute_wheel_arch_distance(points) - 0.055
        )
    surface = surface.assign_material(
        materials.TRIM, select_below(Z, style.clearance + (0.12 if has_cladding else 0.03))
    )

    def compute_footwell_distance(points: Array) -> Array:
        return np.maximum(sdf.compute_side_window_distance(points) + 0.05, points[..., X] - sdf.cowl_x + 0.55)

    cabin_floor, surface = surface.split_by_fields(
        select_above(Z, style.belt_height - 0.05), lambda points: sdf.compute_cabin_distance(points) + 0.004
    )
    surface += _recess_surface(cabin_floor, materials.DASHBOARD, compute_footwell_distance)
    return _add_pickup_bed(surface, sdf, rng) if style.rear_type == "bed" else surface


def _add_doors(surface: Mesh, sdf: BodySdf, pillar_positions: list[float]) -> Mesh:
    """Add the door seams and the handles."""
    style = sdf.style
    _, front_axle_x = sdf.axle_positions
    sill_z = style.clearance + 0.1
    leading_edge_x = min(sdf.cowl_x - 0.28, front_axle_x - style.wheel_radius - 0.12)
    if style.rear_type == "doors":
        trailing_edges = pillar_positions[:2]
    else:
        rear_door_edge_x = pillar_positions[-1] if len(pillar_positions) == 2 else style.boot_length + 0.2
        trailing_edges = [pillar_positions[0], rear_door_edge_x][: style.doors_per_side]

    flank_region = select_above(Y, sdf.half_width - 0.13)
    for x in (leading_edge_x, *trailing_edges):
        seam_region = select_band(X, x, SEAM_WIDTH_M)
        surface = surface.assign_material(materials.SEAM, *seam_region, flank_region, select_above(Z, sill_z))
    sill_region = select_band(Z, sill_z, SEAM_WIDTH_M)
    surface = surface.assign_material(
        materials.SEAM, *sill_region, flank_region, *select_between(X, trailing_edges[-1], leading_edge_x)
    )

    for x in trailing_edges:
        handle_position = np.array([x + 0.17, sdf.half_width, sdf.compute_belt_height(x) - 0.13])
        handle_position[Y] -= sdf.compute_flank_distance(handle_position)
        surface += build_superellipsoid(handle_position, (0.19, 0.045, 0.036), materials.PAINT, 0.4, sides=8)
        recess_region = (
            *select_between(X, x + 0.1, x + 0.24),
            *select_between(Z, handle_position[Z] - 0.04, handle_position[Z]),
        )
        surface = surface.assign_material(materials.SEAM, *recess_region, flank_region)
    return surface


def _add_bonnet_seams(surface: Mesh, sdf: BodySdf) -> Mesh:
    """Add the seam along the bonnet's edge, and the black cowl panel between the bonnet and the windscreen."""
    style = sdf.style

    def compute_edge_distance(points: Array) -> Array:
        return points[..., Y] - sdf.half_width + 0.15 + 0.14 * (points[..., X] - sdf.cowl_x) / style.bonnet_length

    def compute_top_distance(points: Array) -> Array:
        return -0.03 - sdf.compute_deck_distance(points)

    bonnet, surface = surface.split_by_fields(
        select_above(X, sdf.cowl_x - 0.4), select_above(Z, style.nose_height - 0.1)
    )
    bonnet = bonnet.assign_material(
        materials.SEAM,
        lambda points: compute_edge_distance(points) - SEAM_WIDTH_M / 2,
        lambda points: -compute_edge_distance(points) - SEAM_WIDTH_M / 2,
        compute_top_distance,
    )
    return surface + bonnet.assign_material(
        materials.TRIM,
        compute_edge_distance,
        lambda points: sdf.compute_windscreen_distance(points) - 0.04,
        compute_top_distance,
    )


def _add_pickup_bed(surface: Mesh, sdf: BodySdf, rng: np.random.Generator) -> Mesh:
    bed_region = select_below(Y, sdf.half_width - 0.14), *select_between(X, 0.17, sdf.style.boot_length - 0.07)
    bed, surface = surface.split_by_fields(select_above(Z, sdf.style.belt_height - 0.05), *bed_region)
    has_cover = rng.random() < 0.3
    if has_cover:
        return surface + bed.with_material(materials.TRIM)
    return surface + _recess_surface(
        bed, materials.STEEL, lambda points: np.max([field(points) for field in bed_region], axis=0)
    )


def _recess_surface(surface: Mesh, material: Material, region: ScalarField) -> Mesh:
    """Lower the part of a horizontal `surface` where `region` is negative, and give it flat shading."""
    positions = surface.positions.copy()
    positions[..., Z] -= _RECESS_DEPTH_M * np.clip(-region(positions) / 0.03, 0, 1)
    face_normals = np.cross(positions[:, 1] - positions[:, 0], positions[:, 2] - positions[:, 0])
    # The scale keeps the normals of small faces distinct when `Mesh.to_model` rounds them for welding.
    return Mesh.from_triangles(positions, face_normals[:, None].repeat(3, axis=1) * 1e4, material)


def _build_running_gear(sdf: BodySdf, rng: np.random.Generator) -> Mesh:
    """Build the underbody, the wheels and the wheel wells of the left side."""
    style = sdf.style
    rim_fraction = rng.uniform(0.62, 0.75) - (0.05 if style.is_boxy else 0)
    spoke_count = int(rng.choice([5, 5, 6, 7, 8, 10]))
    rim_material = materials.STEEL if rng.random() < 0.15 else materials.ALLOY
    spoke_coverage = rng.uniform(0.32, 0.7)
    wheel = build_wheel(style.wheel_radius, 0.22, rim_fraction, spoke_count, spoke_coverage, rim_material)

    rear_axle_x, front_axle_x = sdf.axle_positions
    underbody_height = style.nose_height - 0.2 - style.clearance
    underbody = build_box(
        (style.length / 2, sdf.half_width / 2 - 0.14, style.clearance + underbody_height / 2),
        (style.length - 0.5, sdf.half_width - 0.28, underbody_height),
        materials.UNLIT_BLACK,
    )
    sill = build_box(
        ((rear_axle_x + front_axle_x) / 2, sdf.half_width - 0.2, style.clearance + 0.03),
        (front_axle_x - rear_axle_x - 2 * style.wheel_radius - 0.1, 0.28, 0.06),
        materials.UNLIT_BLACK,
    )
    parts = [underbody, sill]
    well_radius = style.wheel_radius + ARCH_GAP_M + 0.004
    for x in sdf.axle_positions:
        well = lathe_profile(
            (x, sdf.half_width - 0.3, style.wheel_radius),
            (x, sdf.half_width - 0.045, style.wheel_radius),
            [(0, 0), (0, well_radius), (1, well_radius)],
            materials.UNLIT_BLACK,
            sides=16,
            caps=False,
        )
        upper_well, _ = well.split_by_fields(select_above(Z, style.clearance + 0.02))
        parts += [wheel.translate((x, sdf.half_width - 0.012, style.wheel_radius)), upper_well]
    return join_meshes(parts)


def _build_seats(sdf: BodySdf, pillar_positions: list[float], rng: np.random.Generator) -> Mesh:
    style = sdf.style
    backrest_top_z = min(style.belt_height + 0.12, style.height - 0.36)
    driver_sign = rng.choice([-1, 1]) if rng.random() < 0.7 else None
    row_positions = [pillar_positions[0] - 0.02, pillar_positions[0] - 0.85][: style.doors_per_side]
    seats = []
    for row, x in enumerate(row_positions):
        for sign in (-1, 1):
            seat = build_seat(is_occupied=row == 0 and sign == driver_sign)
            seats.append(seat.translate((x, sign * 0.4 * sdf.half_width, backrest_top_z - 0.05 * row)))
    return join_meshes(seats)


def _build_number_plates(sdf: BodySdf, rng: np.random.Generator) -> Mesh:
    style = sdf.style
    background = [*[materials.WHITE] * 4, materials.YELLOW, materials.TRIM][rng.integers(6)]
    plate = build_number_plate(rng, background, width_scale=rng.choice([1, 1, 0.7]))
    rear_z = sdf.bumper_height + 0.06
    is_raised = style.rear_type != "bed" and rng.random() < 0.65
    if is_raised:
        rear_z = rear_z + 0.22 if style.rear_type == "doors" else style.belt_height + style.belt_rise - 0.24
    rear_position = np.array([0, 0, rear_z])
    rear_position[X] = sdf.compute_tail_distance(rear_position) - 0.004
    return plate.translate((style.length, 0, sdf.bumper_height - 0.02)) + rotate_to_rear(plate).translate(rear_position)
