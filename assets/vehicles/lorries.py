"""Lorries, from a two-tonne delivery lorry to an articulated one. Lengths are in metres; the front is at x = 0."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...common.arrays import Array
from ..library import LibraryEntry, build_variant_entries
from ..mesh import Mesh, join_meshes
from ..model import Model
from ..primitives import build_superellipsoid, lathe_profile
from ..shapes import build_block, extrude_outline, repeat_mesh, span_around
from . import cargo
from .cabs import build_air_deflector, build_cab
from .coachwork import GREY_PANEL, BodyShell, build_wheels
from .materials import ALLOY, AMBER, STEEL, TAIL_LAMP, TRIM, WHITE, YELLOW
from .parts import build_number_plate, rotate_to_rear

_RANDOM_STREAM = 4


@dataclass(frozen=True)
class _Chassis:
    cab: BodyShell
    length: float
    height: float
    wheel_radius: float
    front_axle_x: float
    rear_axle_fractions: tuple[float, ...]
    """The positions of the rear axles as fractions of the length, from the front."""


_LIGHT = _Chassis(
    cab=BodyShell(
        length=1.62, width=1.72, bottom_z=0.36, belt_z=1.26, top_z=2.0, rake=0.42, tumblehome=0.11, corner_radius=0.2
    ),
    length=5.1,
    height=2.55,
    wheel_radius=0.33,
    front_axle_x=-1.1,
    rear_axle_fractions=(0.75,),
)
_MEDIUM = _Chassis(
    cab=BodyShell(
        length=1.68, width=1.98, bottom_z=0.42, belt_z=1.42, top_z=2.28, rake=0.26, tumblehome=0.1, corner_radius=0.19
    ),
    length=6.4,
    height=3.05,
    wheel_radius=0.4,
    front_axle_x=-1.1,
    rear_axle_fractions=(0.72,),
)
_HEAVY = _Chassis(
    cab=BodyShell(
        length=2.0, width=2.42, bottom_z=0.46, belt_z=1.85, top_z=2.9, rake=0.2, tumblehome=0.1, corner_radius=0.2
    ),
    length=8.8,
    height=3.45,
    wheel_radius=0.52,
    front_axle_x=-1.35,
    rear_axle_fractions=(0.66, 0.81),
)
_ARTICULATED = _Chassis(
    cab=BodyShell(
        length=2.25, width=2.46, bottom_z=0.38, belt_z=2.05, top_z=3.45, rake=0.22, tumblehome=0.08, corner_radius=0.24
    ),
    length=15.7,
    height=3.85,
    wheel_radius=0.52,
    front_axle_x=-1.4,
    rear_axle_fractions=(0.32, 0.72, 0.8, 0.88),
)
_CargoBuilder = Callable[[np.random.Generator, cargo.CargoBay], Mesh]
_DESIGNS: tuple[tuple[_Chassis, _CargoBuilder], ...] = (
    (_MEDIUM, cargo.build_box_body),
    (_LIGHT, cargo.build_ribbed_body),
    (_MEDIUM, cargo.build_tarpaulin_body),
    (replace(_HEAVY, length=7.9, height=3.15), cargo.build_tipper),
    (_LIGHT, cargo.build_flatbed),
    (replace(_HEAVY, height=3.15), cargo.build_tanker),
    (_ARTICULATED, cargo.build_ribbed_body),
    (replace(_HEAVY, length=10.2), cargo.build_tarpaulin_body),
    (replace(_MEDIUM, length=5.6, height=2.45), cargo.build_tipper),
    (replace(_HEAVY, rear_axle_fractions=(0.73,), height=3.7), cargo.build_box_body),
)


def build_entries() -> dict[str, LibraryEntry]:
    return build_variant_entries("lorry", "lorry", len(_DESIGNS), _build_lorry)


def _build_lorry(variant: int) -> Model:
    rng = np.random.default_rng([_RANDOM_STREAM, variant])
    chassis, build_cargo_body = _DESIGNS[variant - 1]
    shell = replace(chassis.cab, rake=chassis.cab.rake * rng.uniform(0.8, 1.2), front_curvature=rng.uniform(0.06, 0.13))
    length, height = np.array([chassis.length, chassis.height]) * rng.uniform(0.96, 1.03, 2)
    wheel_radius = chassis.wheel_radius
    rear_axle_positions = -length * np.array(chassis.rear_axle_fractions)
    cab_gap = 0.55 if chassis is _ARTICULATED else 0.14
    bay = cargo.CargoBay(
        back_x=-length,
        front_x=-shell.length - cab_gap,
        half_width=min(shell.half_width + 0.07, 1.26),
        deck_z=2 * wheel_radius + 0.2,
        top_z=height,
    )

    rim_material = (ALLOY, GREY_PANEL, WHITE)[rng.integers(3)]
    left_parts = [
        build_wheels(
            np.array([chassis.front_axle_x]), shell.half_width - 0.03, wheel_radius, rim_material, is_dual=False
        ),
        build_wheels(rear_axle_positions, bay.half_width - 0.06, wheel_radius, rim_material, is_dual=True),
        _build_chassis_frame(bay, wheel_radius),
        _build_mudguards(bay, rear_axle_positions, wheel_radius),
        _build_rear_end(bay),
        _build_side_equipment(bay, rear_axle_positions, wheel_radius),
    ]
    plate = rotate_to_rear(build_number_plate(rng, YELLOW)).translate((bay.back_x + 0.05, 0, bay.deck_z - 0.25))
    parts = [
        build_cab(rng, shell, chassis.front_axle_x, wheel_radius),
        build_cargo_body(rng, bay),
        join_meshes(left_parts).add_mirror_image(),
        plate,
    ]
    if build_cargo_body is cargo.build_box_body or chassis is _ARTICULATED:
        parts.append(build_air_deflector(shell, height - 0.1))
    return join_meshes(parts).to_model()


def _build_chassis_frame(bay: cargo.CargoBay, wheel_radius: float) -> Mesh:
    rails = build_block((bay.back_x + 0.1, -1), (0, 0.42), (1.15 * wheel_radius, bay.deck_z - 0.08), TRIM)
    cross_members = build_block(
        span_around(bay.compute_post_positions(0.6)[1:-1], 0.07),
        (0, bay.half_width - 0.08),
        (bay.deck_z - 0.09, bay.deck_z),
        TRIM,
    )
    return rails + cross_members


def _build_mudguards(bay: cargo.CargoBay, rear_axle_positions: Array, wheel_radius: float) -> Mesh:
    y_range = (bay.half_width - 1.3 * wheel_radius, bay.half_width - 0.04)
    top_z, bottom_z = 2 * wheel_radius + 0.09, 1.35 * wheel_radius
    half_length = 1.2 * wheel_radius
    front_outline = [
        (0.6 * wheel_radius, top_z),
        (half_length, bottom_z),
        (half_length - 0.03, bottom_z),
        (0.6 * wheel_radius, top_z - 0.04),
    ]
    rear_outline = [(-x, z) for x, z in front_outline]
    mudguard = extrude_outline(front_outline, y_range, TRIM) + extrude_outline(rear_outline, y_range, TRIM)
    mudguard += build_block(span_around(0, 1.2 * wheel_radius), y_range, (top_z - 0.04, top_z), TRIM)
    mud_flap = build_block(span_around(-half_length, 0.02), y_range, (0.2, bottom_z), TRIM)
    return repeat_mesh(mudguard + mud_flap, rear_axle_positions)


def _build_rear_end(bay: cargo.CargoBay) -> Mesh:
    """Build the rear lamps on their board below the body, and the underrun bar."""
    x, half_width, z = bay.back_x + 0.06, bay.half_width, bay.deck_z - 0.23
    board = build_block((x, x + 0.05), (0, half_width - 0.08), span_around(z, 0.2), TRIM)
    tail_lamp = build_block((x - 0.04, x), (half_width - 0.5, half_width - 0.22), span_around(z, 0.13), TAIL_LAMP)
    indicator = build_block((x - 0.04, x), (half_width - 0.22, half_width - 0.1), span_around(z, 0.13), AMBER)
    bracket = build_block((x + 0.01, x + 0.08), (0.34, 0.42), (0.4, z), TRIM)
    underrun_bar = build_block((x - 0.03, x + 0.06), (0, half_width - 0.12), span_around(0.42, 0.1), GREY_PANEL)
    reflector_y = np.array([0.2, 0.5, 0.8]) * (half_width - 0.12)
    reflectors = build_block((x - 0.035, x), span_around(reflector_y, 0.14), span_around(0.42, 0.08), YELLOW)
    return join_meshes([board, tail_lamp, indicator, bracket, underrun_bar, reflectors])


def _build_side_equipment(bay: cargo.CargoBay, rear_axle_positions: Array, wheel_radius: float) -> Mesh:
    """Build a fuel tank and, in the longest gap between the axles, side guards, a locker and an air tank."""
    start_x = bay.front_x + 0.05
    y, z = bay.half_width - 0.15 - 0.6 * wheel_radius, 1.3 * wheel_radius
    fuel_tank_size = (2.2 * wheel_radius, 1.2 * wheel_radius, 1.1 * wheel_radius)
    parts = [build_superellipsoid((start_x - 1.3 * wheel_radius, y, z), fuel_tank_size, GREY_PANEL, 0.65)]

    gap_fronts = np.r_[start_x, rear_axle_positions[:-1] - 1.4 * wheel_radius]
    gap_backs = rear_axle_positions + 1.4 * wheel_radius
    longest_index = np.argmax(gap_fronts - gap_backs)
    front_x, back_x = gap_fronts[longest_index], gap_backs[longest_index]
    rail_z, post_x = np.array([0.95, 1.5]) * wheel_radius, np.array([back_x + 0.15, front_x - 0.15])
    parts.append(
        build_block((back_x, front_x), span_around(bay.half_width - 0.06, 0.03), span_around(rail_z, 0.06), STEEL)
    )
    parts.append(
        build_block(span_around(post_x, 0.05), span_around(bay.half_width - 0.09, 0.03), (rail_z[0], bay.deck_z), TRIM)
    )
    if front_x - back_x > 2:
        parts.append(
            build_block(
                (back_x + 0.1, back_x + 0.7), (0.4, bay.half_width - 0.14), (wheel_radius, 1.9 * wheel_radius), STEEL
            )
        )
        parts.append(lathe_profile((back_x + 0.8, y, z), (back_x + 1.3, y, z), [(0, 0.14), (1, 0.14)], STEEL, sides=10))
    return join_meshes(parts)
