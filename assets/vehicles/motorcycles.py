"""Scooters, step-throughs and motorbikes with riders.

Lengths are in metres, and the origin is on the ground midway between the wheels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...common.arrays import Vector
from ..library import LibraryEntry, build_variant_entries
from ..mesh import Mesh, Y, Z, join_meshes, select_above, select_between
from ..model import Material, Model
from ..people.riders import build_rider
from ..primitives import build_superellipsoid, build_tube, lathe_profile
from ..shapes import loft_superellipses, smooth_path
from .coachwork import GREY_PANEL
from .materials import ALLOY, AMBER, BLACK_GLOSS, CHROME, SECONDARY_PAINT, STEEL, TAIL_LAMP, TRIM, WHITE
from .motorcycle_bodies import build_naked_body, build_scooter_body, build_sport_body, build_step_through_body
from .parts import build_number_plate, rotate_to_rear
from .two_wheelers import FRAME_PAINTS, WHITE_FRAME_PAINT, build_mudguard, build_spoked_wheel, mirror_point_pair

_RANDOM_STREAM = 6
_RIDER_SEED_OFFSET = 10
_PILLION_SEED_OFFSET = 100


@dataclass(frozen=True)
class _MotorcycleDesign:
    """The layout of one motorcycle. `grip` and `footrest` are those of the left side."""

    build_body: Callable[[Material], Mesh]
    wheelbase: float
    wheel_radius: float
    tyre_width: float
    saddle: Vector
    grip: Vector
    footrest: Vector
    rider_lean_deg: float
    tail_position: Vector
    """The top of the rear end of the bodywork."""
    has_pillion: bool = False
    has_top_box: bool = False


_SCOOTER = _MotorcycleDesign(
    build_body=build_scooter_body,
    wheelbase=1.27,
    wheel_radius=0.255,
    tyre_width=0.095,
    saddle=(-0.25, 0, 0.76),
    grip=(0.25, 0.28, 1.02),
    footrest=(0.19, 0.13, 0.3),
    rider_lean_deg=5,
    tail_position=(-0.9, 0, 0.81),
)
_STEP_THROUGH = replace(
    _SCOOTER,
    build_body=build_step_through_body,
    wheelbase=1.24,
    wheel_radius=0.29,
    tyre_width=0.075,
    footrest=(0.02, 0.22, 0.29),
    rider_lean_deg=8,
)
_NAKED = _MotorcycleDesign(
    build_body=build_naked_body,
    wheelbase=1.38,
    wheel_radius=0.305,
    tyre_width=0.115,
    saddle=(-0.27, 0, 0.8),
    grip=(0.3, 0.32, 1.04),
    footrest=(-0.12, 0.22, 0.33),
    rider_lean_deg=16,
    tail_position=(-0.95, 0, 0.92),
)
_SPORT = replace(
    _NAKED,
    build_body=build_sport_body,
    tyre_width=0.13,
    grip=(0.36, 0.28, 0.92),
    footrest=(-0.27, 0.21, 0.38),
    rider_lean_deg=38,
)
_DESIGNS = (
    _SCOOTER,
    _STEP_THROUGH,
    replace(_SCOOTER, has_pillion=True),
    _SPORT,
    replace(_STEP_THROUGH, has_top_box=True),
    replace(_SCOOTER, wheel_radius=0.28, wheelbase=1.32, has_top_box=True),
    _NAKED,
    replace(_STEP_THROUGH, has_pillion=True),
    replace(_SCOOTER, wheel_radius=0.225, tyre_width=0.11, wheelbase=1.22),
    replace(_NAKED, tyre_width=0.09, wheelbase=1.3, rider_lean_deg=8),
)


def build_entries() -> dict[str, LibraryEntry]:
    return build_variant_entries("motorcycle", "motorcycle", len(_DESIGNS), _build_motorcycle)


def _build_motorcycle(variant: int) -> Model:
    rng = np.random.default_rng([_RANDOM_STREAM, variant])
    design = _DESIGNS[variant - 1]
    paint = FRAME_PAINTS[(variant - 1) % len(FRAME_PAINTS)]
    parts = [
        design.build_body(paint),
        _build_running_gear(rng, design, paint),
        _build_handlebars(design),
        _build_tail(rng, design),
    ]
    rider = build_rider(
        seed=_RIDER_SEED_OFFSET + variant,
        saddle=design.saddle,
        grips=mirror_point_pair(design.grip),
        pedals=mirror_point_pair(design.footrest),
        lean_deg=design.rider_lean_deg + rng.uniform(-3, 5),
        has_helmet=True,
        is_full_face=True,
    )
    parts.append(rider)
    is_odd_variant = variant % 2 == 1
    if design.has_pillion:
        parts.append(
            _build_pillion(_PILLION_SEED_OFFSET + variant, design.saddle, WHITE if is_odd_variant else GREY_PANEL)
        )
    if design.has_top_box:
        parts.append(_build_top_box(is_courier_box=is_odd_variant).translate(design.tail_position))
    return join_meshes(parts).to_model()


def _build_pillion(seed: int, saddle: Vector, top_material: Material) -> Mesh:
    """Build a passenger behind `saddle`. Their top has `top_material`, so that it differs from the rider's."""
    x, _, z = saddle
    grips = mirror_point_pair((x - 0.02, 0.21, z + 0.24))
    footrests = mirror_point_pair((x - 0.14, 0.27, 0.36))
    body = build_rider(seed, (x - 0.34, 0, z + 0.05), grips, footrests, lean_deg=4, has_helmet=True, is_full_face=True)
    is_top = np.array([material.paint_slot == "main" for material in body.materials])
    return body[is_top].with_material(top_material) + body[~is_top]


def _build_running_gear(rng: np.random.Generator, design: _MotorcycleDesign, paint: Material) -> Mesh:
    """Build the wheels, the suspension, the footrests and the silencer."""
    radius, x = design.wheel_radius, design.wheelbase / 2
    rim_material = (ALLOY, TRIM)[rng.integers(2)]
    spoke_count = int(rng.choice([5, 6]))
    front_wheel = build_spoked_wheel(radius, design.tyre_width, rim_material, spoke_count, 0.014)
    front_wheel += build_mudguard(radius + 0.045, design.tyre_width + 0.06, 42, 150, paint)
    brake_disc = lathe_profile((0, 0.05, 0), (0, 0.056, 0), [(0, 0.4 * radius), (1, 0.4 * radius)], ALLOY, sides=12)
    rear_wheel = build_spoked_wheel(radius, 1.25 * design.tyre_width, rim_material, spoke_count, 0.014)
    rear_wheel += build_mudguard(radius + 0.04, 0.15, 50, 140, TRIM)

    fork_top = np.array([design.grip[0] + 0.08, 0.075, design.grip[2] - 0.06])
    axle = np.array([x, 0.085, radius])
    fork = build_tube([axle, (axle + fork_top) / 2], 0.024, STEEL) + build_tube([axle, fork_top], 0.017, CHROME)
    swingarm = build_tube([(-x, 0.11, radius), (-0.15, 0.11, radius + 0.04)], 0.028, STEEL, sides=4)
    shock_absorber = build_tube([(0.04 - x, 0.12, radius), (0.14 - x, 0.11, 0.66)], 0.024, STEEL)
    foot_peg = build_tube(
        [np.multiply(design.footrest, (1, 0, 1)), np.add(design.footrest, (0, 0.04, -0.015))], 0.015, TRIM, sides=4
    )
    silencer_profile = [(0, 0.025), (0.2, 0.055), (0.93, 0.06), (1, 0.025)]
    silencer = lathe_profile(
        (-0.25, -0.15, 0.22), (-0.2 - x, -0.18, 0.38), silencer_profile, (CHROME, TRIM)[rng.integers(2)], sides=10
    )
    wheels = (front_wheel + brake_disc).translate((x, 0, radius)) + rear_wheel.translate((-x, 0, radius))
    return wheels + (fork + swingarm + shock_absorber + foot_peg).add_mirror_image() + silencer


def _build_handlebars(design: _MotorcycleDesign) -> Mesh:
    grip = np.array(design.grip)
    clamp_position = np.array([grip[0] + 0.08, 0, grip[2] - 0.03])
    mirror_mount = np.add(grip, (0.04, -0.1, 0))
    mirror_centre = np.add(mirror_mount, (0.03, 0.1, 0.19))
    bar = build_tube([clamp_position, mirror_mount, np.add(grip, (-0.015, 0.06, 0))], 0.017, TRIM)
    mirror_stem = build_tube(
        [mirror_mount, np.add(mirror_centre, (0, -0.07, -0.05)), mirror_centre], 0.008, TRIM, sides=4
    )
    mirror = build_superellipsoid(mirror_centre, (0.04, 0.13, 0.085), BLACK_GLOSS, 0.2, sides=8)
    return (bar + mirror_stem + mirror).add_mirror_image()


def _build_tail(rng: np.random.Generator, design: _MotorcycleDesign) -> Mesh:
    lamp = build_superellipsoid((0.02, 0, -0.07), (0.13, 0.2, 0.1), TAIL_LAMP, 0.4, sides=8)
    indicator = build_superellipsoid((0.02, 0.125, -0.09), (0.08, 0.07, 0.05), AMBER, sides=6)
    grab_rail = build_tube(
        smooth_path([(0.32, 0.17, -0.04), (0.2, 0.18, 0.03), (0.02, 0.12, 0.05), (0.02, 0, 0.05)]), 0.013, STEEL
    )
    mud_flap = loft_superellipses(
        [(0.1, -0.1, 0.02, -0.1, 0.15), (0, -0.24, -0.04, -0.23, 0.14), (-0.07, -0.42, -0.09, -0.41, 0.11)], TRIM, 0.6
    )
    plate = rotate_to_rear(build_number_plate(rng, width_scale=0.4).transform(np.diag([1, 1, 0.65])).rotate(Y, -18))
    parts = [lamp, (indicator + grab_rail).add_mirror_image(), mud_flap, plate.translate((-0.065, 0, -0.23))]
    return join_meshes(parts).translate(design.tail_position)


def _build_top_box(is_courier_box: bool) -> Mesh:
    """Build a square courier's box or a moulded case, relative to the tail position."""
    if is_courier_box:
        box = build_superellipsoid((0.05, 0, 0.26), (0.42, 0.44, 0.42), SECONDARY_PAINT, 0.85)
        return box.assign_material(WHITE_FRAME_PAINT, *select_between(Z, 0.3, 0.35))
    box = build_superellipsoid((0.03, 0, 0.2), (0.4, 0.44, 0.3), TRIM, 0.5)
    return box.assign_material(BLACK_GLOSS, select_above(Z, 0.22))
