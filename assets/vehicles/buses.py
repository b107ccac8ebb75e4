"""City buses, coaches, a minibus and a double-decker. Lengths are in metres, and the front is at x = 0."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...common.arrays import Array
from ..library import LibraryEntry, build_variant_entries
from ..mesh import Mesh, X, Y, Z, join_meshes, select_above, select_below, select_between, select_polygon
from ..model import Material, Model
from ..primitives import build_superellipsoid
from ..shapes import build_block, build_lettering, repeat_mesh, span_around
from . import coachwork
from .bus_designs import BUS_DESIGNS, BusDesign
from .coachwork import FRONT_VIEW_AXES, GREY_PANEL, SIDE_VIEW_AXES, BodyShell, add_window, build_decal, select_rectangle
from .materials import (
    ALLOY,
    AMBER,
    BLACK_GLOSS,
    CHROME,
    DARK_GLASS,
    DASHBOARD,
    GLASS,
    OCCUPANT_SKIN,
    PAINT,
    SEAT,
    SECONDARY_PAINT,
    TAIL_LAMP,
    TRIM,
    UNLIT_BLACK,
    WHITE,
    YELLOW,
)
from .parts import build_number_plate, build_seat, rotate_to_rear

_DISPLAY = Material("destination", (2.0, 0.9, 0.08), finish="cabin")
_RANDOM_STREAM = 5
_PASSENGER_COUNT = 10


def build_entries() -> dict[str, LibraryEntry]:
    return build_variant_entries("bus", "bus", len(BUS_DESIGNS), _build_bus)


def _build_bus(variant: int) -> Model:
    rng = np.random.default_rng([_RANDOM_STREAM, variant])
    design = BUS_DESIGNS[variant - 1]
    shell = replace(design.shell, length=design.shell.length * rng.uniform(0.97, 1.02))
    design = replace(design, shell=shell)
    axle_positions = -shell.length * np.array(design.axle_fractions)

    surface = shell.build_left_half()
    front_start_x = float(shell.compute_front_x(shell.half_width, design.windscreen_top_z)) - 0.12
    front, remainder = _apply_livery(rng, surface, design).split_by_fields(select_above(X, front_start_x))
    rear, middle = remainder.split_by_fields(select_below(X, 0.4 - shell.length))
    flank, roof = middle.split_by_fields(
        select_above(Y, shell.half_width / 2), select_below(Z, design.window_z_ranges[-1][1] + 0.06)
    )
    wheel_y = shell.half_width - 0.04
    left_parts = [
        _build_front(rng, front, design),
        _build_rear(rear, design),
        _build_flank(flank, design, axle_positions),
        roof,
        _build_interior(design),
        _build_mirror(design),
        coachwork.build_wheels(axle_positions[:1], wheel_y, design.wheel_radius, ALLOY, is_dual=False),
        coachwork.build_wheels(axle_positions[1:], wheel_y, design.wheel_radius, ALLOY, is_dual=True),
    ]
    driver = build_seat(is_occupied=True).translate((-shell.rake - 1.15, shell.half_width / 2, shell.belt_z + 0.55))
    parts = [
        join_meshes(left_parts).add_mirror_image(),
        _build_doors(surface, design),
        driver,
        coachwork.build_wipers(shell),
        _build_passenger_seats(rng, design),
        _build_roof_equipment(rng, design),
        _build_signage(rng, design),
    ]
    return join_meshes(parts).to_model()


def _apply_livery(rng: np.random.Generator, surface: Mesh, design: BusDesign) -> Mesh:
    """Paint the skirt, and add a stripe, a white upper body, or diagonal bands that rise towards the rear."""
    shell, sill_z = design.shell, design.sill_z
    surface = surface.assign_material(SECONDARY_PAINT, select_below(Z, shell.bottom_z + rng.uniform(0.25, 0.4)))
    if not design.is_coach:
        surface = surface.assign_material(WHITE, *select_between(Z, sill_z - 0.34, sill_z - 0.24))
        return surface.assign_material(WHITE, select_above(Z, shell.top_z - 0.2)) if rng.random() < 0.6 else surface
    if design.pillar_material is WHITE:
        return surface.assign_material(WHITE, *select_between(Z, sill_z - 0.5, design.windscreen_top_z + 0.06))
    start_x = -rng.uniform(0.15, 0.35) * shell.length
    for material, offset_x in ((SECONDARY_PAINT, 0), (WHITE, -0.12 * shell.length)):
        band = [
            (start_x + offset_x, shell.bottom_z + 0.3),
            (offset_x - 0.8 * shell.length, sill_z),
            (offset_x - shell.length, sill_z),
        ]
        surface = surface.assign_material(material, *select_polygon(SIDE_VIEW_AXES, band))
    return surface


def _build_front(rng: np.random.Generator, front: Mesh, design: BusDesign) -> Mesh:
    """Add the head lamps, grille, bumper strip, windscreens and destination panel to the `front` surface."""
    shell = design.shell
    lamp_z = max(shell.bottom_z + 0.3, 0.68)
    trim_region = select_rectangle(
        FRONT_VIEW_AXES, (-1, shell.half_width - 0.15), (shell.belt_z - 0.13, shell.belt_z + 0.01)
    )
    parts = [
        coachwork.build_head_lamps(front, shell, lamp_z, height=0.16, slant=rng.uniform(0, 0.14)),
        coachwork.build_grille(front, 0.5 * shell.half_width, lamp_z, lamp_z + 0.16, 1, GREY_PANEL),
        build_decal(front, TRIM, select_below(Z, shell.bottom_z + 0.07)),
        build_decal(front, BLACK_GLOSS, *trim_region),
    ]
    front = add_window(front, BLACK_GLOSS, GLASS, coachwork.select_windscreen(shell, design.windscreen_top_z, 0.04))
    y_range = (-1, float(shell.compute_side_y(shell.top_z)) - 0.08)
    if not design.is_coach:
        display_z_range = (design.windscreen_top_z - 0.03, design.windscreen_top_z + 0.34)
        front = front.assign_material(BLACK_GLOSS, *select_rectangle(FRONT_VIEW_AXES, y_range, display_z_range))
    for z_range in design.window_z_ranges[1:]:
        front = add_window(front, BLACK_GLOSS, GLASS, select_rectangle(FRONT_VIEW_AXES, y_range, z_range))
    return join_meshes([front, *parts])


def _build_rear(rear: Mesh, design: BusDesign) -> Mesh:
    """Add an engine cover with louvres, the lamps, and a window per deck to the `rear` surface."""
    shell = design.shell
    lamp_z = shell.bottom_z + 0.42
    cover_top_z = min(design.sill_z + 0.15, lamp_z + 0.85)
    cover_ranges = (-1, shell.half_width - 0.42), (lamp_z - 0.08, cover_top_z)
    cover_seam = build_decal(rear, TRIM, *select_rectangle(FRONT_VIEW_AXES, *cover_ranges))
    cover = build_decal(cover_seam, PAINT, *select_rectangle(FRONT_VIEW_AXES, *cover_ranges, inset=0.02))
    louvres = [
        build_decal(cover, TRIM, *select_rectangle(FRONT_VIEW_AXES, (-1, shell.half_width - 0.6), (z - 0.04, z)))
        for z in cover_top_z - np.array([0.08, 0.16, 0.24])
    ]
    lamps = _build_rear_lamps(rear, shell, lamp_z)
    for _, top_z in design.window_z_ranges:
        edge_y = float(shell.compute_side_y(top_z)) - 0.18
        sill_z = max(top_z - 0.75, cover_top_z + 0.08)
        outline = [
            (-1, sill_z),
            (edge_y - 0.08, sill_z),
            (edge_y, sill_z + 0.1),
            (edge_y - 0.03, top_z - 0.08),
            (edge_y - 0.14, top_z),
            (-1, top_z),
        ]
        rear = add_window(rear, BLACK_GLOSS, GLASS, select_polygon(FRONT_VIEW_AXES, outline), 0.06)
    return join_meshes([rear, cover_seam, cover, *louvres, lamps])


def _build_rear_lamps(rear: Mesh, shell: BodyShell, base_z: float) -> Mesh:
    """Build a vertical lamp cluster that starts at `base_z`, and an indicator below the roof."""
    half_width = shell.half_width
    housing_region = select_rectangle(
        FRONT_VIEW_AXES, (half_width - 0.3, half_width - 0.09), (base_z - 0.03, base_z + 0.6)
    )
    housing = build_decal(rear, BLACK_GLOSS, *housing_region)
    parts = [housing]
    lens_y_range = (half_width - 0.28, half_width - 0.11)
    lenses = ((TAIL_LAMP, 0, 0.2), (CHROME, 0.22, 0.3), (AMBER, 0.32, 0.42), (TAIL_LAMP, 0.44, 0.57))
    for material, bottom_offset, top_offset in lenses:
        lens_region = select_rectangle(FRONT_VIEW_AXES, lens_y_range, (base_z + bottom_offset, base_z + top_offset))
        parts.append(build_decal(housing, material, *lens_region))
    indicator_region = select_rectangle(
        FRONT_VIEW_AXES, (half_width - 0.55, half_width - 0.4), (shell.top_z - 0.27, shell.top_z - 0.2)
    )
    return join_meshes([*parts, build_decal(rear, AMBER, *indicator_region)])


def _build_flank(flank: Mesh, design: BusDesign, axle_positions: Array) -> Mesh:
    """Add the windows, wheel arches, panel seams, side markers and engine vents to the `flank` surface."""
    shell, wheel_radius = design.shell, design.wheel_radius
    has_tinted_glass = design.is_coach and design.pillar_material is BLACK_GLOSS
    parts = []
    for sill_z, top_z in design.window_z_ranges:
        band, flank = flank.split_by_fields(*select_between(Z, sill_z, top_z), select_above(X, 0.5 - shell.length))
        pane, frame = band.with_material(BLACK_GLOSS).split_by_fields(*select_between(Z, sill_z + 0.05, top_z - 0.06))
        pillar_x = np.linspace(0.54 - shell.length, -shell.rake - 1.35, round(shell.length / 1.55))
        pillar = build_decal(pane, design.pillar_material, *select_between(X, pillar_x[1] - 0.05, pillar_x[1] + 0.05))
        glass = pane.with_material(DARK_GLASS if has_tinted_glass else GLASS)
        parts += [frame, glass, repeat_mesh(pillar, pillar_x - pillar_x[1])]
        if not design.is_coach and design.is_single_deck:
            parts.append(build_decal(pane, BLACK_GLOSS, *select_between(Z, top_z - 0.36, top_z - 0.32), layer=2))
    for axle_x in axle_positions:
        flank, arch_trim = coachwork.cut_wheel_arch(
            flank, axle_x, wheel_radius, wheel_radius + 0.09, wheel_radius + 0.13
        )
        parts.append(arch_trim)

    y_range = span_around(shell.half_width - 0.01, 0.026)
    panel_top_z = min(design.sill_z - 0.4, 1.3)
    seam_x = np.linspace(
        axle_positions[1] + wheel_radius + 0.3, axle_positions[0] - wheel_radius - 0.3, 2 + round(shell.length / 4)
    )
    parts.append(build_block(span_around(seam_x, 0.016), y_range, (shell.bottom_z, panel_top_z), TRIM))
    parts.append(build_block((seam_x[0], seam_x[-1]), y_range, span_around(panel_top_z, 0.016), TRIM))
    parts.append(
        build_block(span_around(seam_x[1:] - 0.3, 0.1), y_range, span_around(shell.bottom_z + 0.2, 0.04), AMBER)
    )
    vent_z = np.arange(shell.bottom_z + 0.3, panel_top_z, 0.08)
    parts.append(build_block(span_around(0.8 - shell.length, 0.7), y_range, span_around(vent_z, 0.04), TRIM))
    return join_meshes([flank, *parts])


def _build_doors(surface: Mesh, design: BusDesign) -> Mesh:
    """Build glazed double doors, or a coach's panelled single door, on the left `surface`. Mirror them to the right."""
    shell = design.shell
    bottom_z, top_z = shell.bottom_z + 0.04, design.window_z_ranges[0][1]
    glass_bottom_z = min(design.sill_z, shell.belt_z) if design.is_coach else bottom_z + 0.1
    panel_material = PAINT if design.is_coach else GREY_PANEL
    parts = []
    for x in -shell.length * np.array(design.door_fractions):
        edges = (x - 0.37, x + 0.37) if design.is_coach else (x - 0.6, x, x + 0.6)
        for x_range in pairwise(edges):
            leaf_region = select_rectangle(SIDE_VIEW_AXES, x_range, (bottom_z, top_z))
            leaf = build_decal(surface, TRIM, select_above(Y, shell.half_width / 2), *leaf_region, layer=3)
            panel = build_decal(
                leaf, panel_material, *select_rectangle(SIDE_VIEW_AXES, x_range, (bottom_z, top_z), 0.02)
            )
            glass = build_decal(
                panel, BLACK_GLOSS, *select_rectangle(SIDE_VIEW_AXES, x_range, (glass_bottom_z, top_z), 0.05)
            )
            parts += [leaf, panel, glass]
    return join_meshes(parts).transform(np.diag([1.0, -1.0, 1.0]))


def _build_interior(design: BusDesign) -> Mesh:
    """Build the floors, the ceilings, the dashboard, and a block that closes the wheel arches."""
    shell = design.shell
    back_x, front_x = 0.32 - shell.length, -shell.front_curvature - 0.2
    parts = [
        build_block(
            (back_x + 0.02, front_x - 0.02), (0, shell.half_width - 0.32), (shell.bottom_z, shell.belt_z), UNLIT_BLACK
        )
    ]
    floor_z = 2 * design.wheel_radius + 0.05
    for sill_z, top_z in design.window_z_ranges:
        y_range = (0, float(shell.compute_side_y(top_z)) - 0.05)
        deck_front_x = float(shell.compute_front_x(shell.half_width, top_z)) - 0.2
        parts.append(
            build_block(
                (back_x, deck_front_x - (1.2 if design.is_coach else 0)), y_range, (floor_z, sill_z - 0.08), DASHBOARD
            )
        )
        parts.append(build_block((back_x, deck_front_x), y_range, span_around(top_z, 0.02), DASHBOARD))
        floor_z = top_z + 0.02
    dashboard = build_block(
        (front_x - 0.5, front_x), (0, shell.half_width - 0.1), (shell.bottom_z + 0.5, shell.belt_z + 0.06), DASHBOARD
    )
    return join_meshes([*parts, dashboard])


def _build_passenger_seats(rng: np.random.Generator, design: BusDesign) -> Mesh:
    """Build rows of double seats, with passengers on a random subset."""
    shell = design.shell
    row_x = np.arange(0.7 - shell.length, -2.3, 0.8)
    seat_y = np.array([-0.58, 0.58]) * shell.half_width
    x, y, z = (grid.ravel() for grid in np.meshgrid(row_x, seat_y, np.array(design.window_z_ranges)[:, 0]))
    occupied_indices = rng.permutation(len(x))[:_PASSENGER_COUNT]
    passenger = build_superellipsoid((0.2, 0, 0.08), (0.22, 0.42, 0.55), SEAT, sides=6)
    passenger += build_superellipsoid((0.22, 0, 0.45), (0.2, 0.17, 0.23), OCCUPANT_SKIN, sides=6)
    backrests = build_block(span_around(x, 0.1), span_around(y, 0.66 * shell.half_width), (z - 0.1, z + 0.32), SEAT)
    return backrests + repeat_mesh(passenger, x[occupied_indices], 1.25 * y[occupied_indices], z[occupied_indices])


def _build_mirror(design: BusDesign) -> Mesh:
    shell, z = design.shell, min(design.windscreen_top_z - 0.1, 2.7)
    x = float(shell.compute_front_x(shell.half_width, z))
    mount_position = (x - 0.15, float(shell.compute_side_y(z)) - 0.05, z)
    return coachwork.build_mirror(mount_position, (x + 0.2, shell.half_width + 0.14, z - 0.32), height=0.38)


def _build_roof_equipment(rng: np.random.Generator, design: BusDesign) -> Mesh:
    """Build the roof hatches and, on a single-decker, an air conditioner with its fans."""
    length, half_width, top_z = design.shell.length, design.shell.half_width, design.shell.top_z
    hatch_x = -length * np.array([0.17, 0.8])
    parts = [
        repeat_mesh(build_superellipsoid((0, 0, top_z), (0.75, 0.6, 0.14), WHITE, 0.75), hatch_x),
        build_block(span_around(hatch_x, 0.82), span_around(0, 0.67), (top_z - 0.05, top_z + 0.008), TRIM),
    ]
    if design.is_single_deck:
        x = -length * rng.uniform(0.38, 0.58)
        size = np.array([0.23 * length, 1.45 * half_width, 0.16 + 0.022 * length])
        parts.append(build_superellipsoid((x, 0, top_z), size, WHITE, 0.75, sides=16))
        fan = build_superellipsoid(
            (x, 0, top_z + size[2] / 2 - 0.01), (0.34 * half_width, 0.34 * half_width, 0.05), TRIM
        )
        parts.append(repeat_mesh(fan, np.array([-0.28, 0, 0.28]) * size[0]))
        vent_y_range = span_around(np.array([-0.3, 0.3]) * size[1], 0.2)
        parts.append(
            build_block(span_around(x, 0.6 * size[0]), vent_y_range, (top_z, top_z + size[2] / 2 + 0.003), GREY_PANEL)
        )
    return join_meshes(parts)


def _build_signage(rng: np.random.Generator, design: BusDesign) -> Mesh:
    """Build the number plates, the operator's name, and the route and destination displays."""
    shell = design.shell
    plate = build_number_plate(rng, YELLOW)
    name_z = design.sill_z - (0.24 if design.is_coach else 0.12)
    operator_name = build_lettering(rng, 0.2 * shell.length, 0.2 if design.is_coach else 0.14, SECONDARY_PAINT).rotate(
        Z, 90
    )
    parts = [
        plate.translate((0.01, 0, shell.bottom_z + 0.18)),
        rotate_to_rear(plate).translate((-shell.length - 0.01, 0, shell.bottom_z + 0.5)),
        operator_name.translate((-0.35 * shell.length, float(shell.compute_side_y(name_z - 0.1)) + 0.006, name_z)),
        coachwork.build_badge(shell, shell.belt_z - 0.12),
    ]
    if not design.is_coach:
        route_z = design.window_z_ranges[0][1] - 0.2
        route_x = float(shell.compute_back_x(0, route_z - 0.12)) - 0.012
        route = build_block((-0.01, -0.004), span_around(0, 0.6), span_around(0, 0.24), UNLIT_BLACK)
        route += build_lettering(rng, 0.45, 0.17, _DISPLAY)
        parts.append(rotate_to_rear(route).translate((route_x, 0, route_z)))

        destination_z = design.windscreen_top_z + 0.15
        destination_x = float(shell.compute_front_x(0, destination_z - 0.09)) + 0.005
        parts.append(build_lettering(rng, 1.4, 0.17, _DISPLAY).translate((destination_x, 0, destination_z)))
    return join_meshes(parts)
