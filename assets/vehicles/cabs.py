"""The cab of a cab-over-engine lorry. Lengths are in metres, and the front is at x = 0."""

import numpy as np

from ..mesh import Mesh, X, Y, Z, join_meshes, select_above, select_polygon
from ..primitives import build_superellipsoid
from ..shapes import build_block, build_lettering, extrude_outline, loft_superellipses, span_around
from . import coachwork
from .coachwork import FRONT_VIEW_AXES, GREY_PANEL, SIDE_VIEW_AXES, BodyShell, add_window, build_decal, select_rectangle
from .materials import AMBER, BLACK_GLOSS, CHROME, DASHBOARD, GLASS, PAINT, TRIM, UNLIT_BLACK, WHITE, YELLOW
from .parts import build_number_plate, build_seat

_DOOR_REAR_X_M = -1.5
_MIN_VISOR_CAB_HEIGHT_M = 2.4


def build_cab(rng: np.random.Generator, shell: BodyShell, axle_x: float, wheel_radius: float) -> Mesh:
    """Build a complete cab, with wheel arches for a front axle at `axle_x`."""
    windscreen_top_z = min(shell.top_z - 0.14, shell.belt_z + 0.88)
    bumper_top_z = shell.bottom_z + 0.52 * wheel_radius
    front, flank = shell.build_left_half().split_by_fields(shell.front_region)
    front_details = _build_front_details(rng, front, shell, bumper_top_z)
    surface = add_window(front, BLACK_GLOSS, GLASS, coachwork.select_windscreen(shell, windscreen_top_z, 0.06)) + flank
    corner_x = float(shell.compute_front_x(shell.half_width, shell.belt_z))
    mirror_mount = (corner_x - 0.2, shell.half_width - 0.04, shell.belt_z)
    mirror_centre = (corner_x - 0.1, shell.half_width + 0.15, shell.belt_z + 0.3)
    left_parts = [
        _add_door(surface, shell, windscreen_top_z, axle_x, wheel_radius),
        front_details,
        _build_interior(shell, windscreen_top_z, wheel_radius),
        _build_bumper(rng, shell, bumper_top_z),
        _build_roof_details(rng, shell, windscreen_top_z),
        coachwork.build_mirror(mirror_mount, mirror_centre, 0.75 * wheel_radius),
    ]

    plate = build_number_plate(rng, (WHITE, YELLOW)[rng.integers(2)])
    plate = plate.translate((0.06, 0, (shell.bottom_z + bumper_top_z) / 2))
    driver_y = rng.choice([-0.5, 0.5]) * shell.half_width
    seats = [
        build_seat(is_occupied=y == driver_y).translate((_DOOR_REAR_X_M + 0.28, y, shell.belt_z + 0.36))
        for y in (driver_y, -driver_y)
    ]
    brand_name = build_lettering(rng, 0.3 * shell.width, 0.07, TRIM).translate((0.002, 0, shell.belt_z - 0.12))
    return join_meshes(
        [join_meshes(left_parts).add_mirror_image(), plate, brand_name, coachwork.build_wipers(shell), *seats]
    )


def build_air_deflector(shell: BodyShell, top_z: float) -> Mesh:
    """Build the roof fairing that rises to `top_z`, in front of a cargo body that is taller than the cab."""
    base_z = shell.top_z - 0.15
    front_x = -shell.rake - 0.25
    width = shell.width - 2 * shell.tumblehome - 0.15
    sections = [
        (front_x, shell.top_z - 0.04, 0.7),
        (front_x - 0.4, (shell.top_z + top_z) / 2, 0.95),
        (-shell.length + 0.1, top_z, 1),
    ]
    return loft_superellipses([(x, base_z, x, z, width_scale * width) for x, z, width_scale in sections], PAINT, 0.7)


def _add_door(surface: Mesh, shell: BodyShell, windscreen_top_z: float, axle_x: float, wheel_radius: float) -> Mesh:
    """Add the side window, the wheel arch, and the door's seams, handle and step to the left half of the cab."""
    side, remainder = surface.split_by_fields(select_above(Y, shell.half_width - shell.tumblehome - 0.1))
    sill_z, rear_x = shell.belt_z - 0.1, _DOOR_REAR_X_M
    lower_front_x, upper_front_x = (
        float(shell.compute_front_x(shell.half_width, z)) - 0.17 for z in (sill_z, windscreen_top_z)
    )
    outline = [
        (lower_front_x, sill_z),
        (upper_front_x, windscreen_top_z - 0.02),
        (rear_x + 0.14, windscreen_top_z - 0.02),
        (rear_x + 0.1, shell.belt_z + 0.04),
    ]
    side = add_window(side, BLACK_GLOSS, GLASS, select_polygon(SIDE_VIEW_AXES, outline), 0.03)
    arch_radius = 1.15 * wheel_radius
    side, arch_trim = coachwork.cut_wheel_arch(side, axle_x, wheel_radius, arch_radius, arch_radius + 0.09)

    floor_z = max(1.75 * wheel_radius, shell.belt_z - 0.85)
    trim_rectangles = [
        ((rear_x, rear_x + 0.018), (floor_z, windscreen_top_z)),  # rear seam
        ((lower_front_x, lower_front_x + 0.018), (floor_z, sill_z)),  # front seam
        ((rear_x, lower_front_x), (floor_z - 0.018, floor_z)),  # bottom seam
        ((rear_x + 0.1, rear_x + 0.28), (sill_z - 0.14, sill_z - 0.09)),  # handle
        ((axle_x + arch_radius + 0.06, lower_front_x - 0.02), (shell.bottom_z + 0.05, floor_z - 0.08)),  # step
    ]
    decals = [build_decal(side, TRIM, *select_rectangle(SIDE_VIEW_AXES, *ranges)) for ranges in trim_rectangles]
    return join_meshes([remainder, side, arch_trim.offset_along_normals(0.01), *decals])


def _build_front_details(rng: np.random.Generator, front: Mesh, shell: BodyShell, bumper_top_z: float) -> Mesh:
    """Build the head lamps, the grilles and the strip below the windscreen, as decals on the `front` surface."""
    panel_height = shell.belt_z - bumper_top_z
    has_lower_grille = panel_height > 0.9
    parts = [
        coachwork.build_head_lamps(front, shell, bumper_top_z + 0.03, rng.uniform(0.14, 0.2), rng.uniform(0, 0.12))
    ]

    bar_material = (PAINT, CHROME, GREY_PANEL)[rng.integers(3)]
    half_width = (0.72 if has_lower_grille else 0.54) * shell.half_width
    bottom_z = bumper_top_z + (0.28 if has_lower_grille else 0.04)
    top_z = shell.belt_z - 0.2 - 0.12 * panel_height
    parts.append(coachwork.build_grille(front, half_width, bottom_z, top_z, round(3.5 * panel_height), bar_material))
    if has_lower_grille:
        parts.append(
            coachwork.build_grille(front, 0.5 * shell.half_width, bumper_top_z + 0.03, bottom_z - 0.05, 1, bar_material)
        )

    strip_region = select_rectangle(FRONT_VIEW_AXES, (-1, shell.half_width - 0.1), (shell.belt_z - 0.05, shell.belt_z))
    return join_meshes([*parts, build_decal(front, TRIM, *strip_region)])


def _build_bumper(rng: np.random.Generator, shell: BodyShell, top_z: float) -> Mesh:
    material = (PAINT, TRIM, GREY_PANEL)[rng.integers(3)]
    centre = (-0.17, 0, (shell.bottom_z + top_z) / 2 - 0.02)
    size = (0.46, shell.width + 0.03, top_z - shell.bottom_z + 0.04)
    bumper, _ = build_superellipsoid(centre, size, material, 0.72, sides=16).split_by_fields(select_above(Y, 0))
    fog_lamp_region = select_rectangle(
        FRONT_VIEW_AXES, (0.6 * shell.half_width, 0.76 * shell.half_width), (centre[Z] - 0.035, centre[Z] + 0.035)
    )
    return bumper + build_decal(bumper, CHROME, select_above(X, -0.1), *fog_lamp_region)


def _build_roof_details(rng: np.random.Generator, shell: BodyShell, windscreen_top_z: float) -> Mesh:
    """Build the roof ribs, the marker lamps and, on a tall cab, a sun visor."""
    x = float(shell.compute_front_x(0, windscreen_top_z))
    edge_y = float(shell.compute_side_y(windscreen_top_z)) - 0.12
    ribs = build_block(
        (0.3 - shell.length, -shell.rake - 0.5),
        span_around(np.array([0.15, 0.45]), 0.07),
        span_around(shell.top_z - 0.02, 0.06),
        PAINT,
    )
    markers = build_block(
        span_around(-shell.rake - 0.3, 0.08),
        span_around(edge_y - 0.2, 0.09),
        span_around(shell.top_z - 0.03, 0.08),
        AMBER,
    )
    if shell.top_z < _MIN_VISOR_CAB_HEIGHT_M:
        return ribs + markers
    visor_outline = [
        (x - 0.22, windscreen_top_z + 0.15),
        (x - 0.02, windscreen_top_z + 0.14),
        (x + 0.14, windscreen_top_z - 0.05),
        (x - 0.2, windscreen_top_z + 0.04),
    ]
    return ribs + markers + extrude_outline(visor_outline, (0, edge_y), (BLACK_GLOSS, PAINT)[rng.integers(2)])


def _build_interior(shell: BodyShell, windscreen_top_z: float, wheel_radius: float) -> Mesh:
    """Build the dark blocks that occlude the view through the windows and the wheel arch."""
    back_x = 0.06 - shell.length
    front_x = -shell.front_curvature - 0.12
    edge_y = float(shell.compute_side_y(windscreen_top_z)) - 0.04
    arch_top_z, floor_z = 2.1 * wheel_radius, shell.belt_z - 0.12
    floor = build_block((back_x, front_x), (0, shell.half_width - 0.05), (arch_top_z, floor_z), UNLIT_BLACK)
    engine_y_range = (0, shell.half_width - 0.65 * wheel_radius)
    engine = build_block((back_x, front_x), engine_y_range, (shell.bottom_z, arch_top_z), UNLIT_BLACK)
    rear_wall = build_block((back_x, _DOOR_REAR_X_M + 0.1), (0, edge_y), (floor_z, windscreen_top_z), DASHBOARD)
    ceiling_x_range = (back_x + 0.1, front_x - shell.rake - 0.1)
    ceiling = build_block(ceiling_x_range, (0, edge_y - 0.1), span_around(windscreen_top_z, 0.02), UNLIT_BLACK)
    dashboard = build_block((front_x - 0.35, front_x), (0, edge_y), (floor_z, shell.belt_z + 0.05), DASHBOARD)
    return join_meshes([floor, engine, rear_wall, ceiling, dashboard])
