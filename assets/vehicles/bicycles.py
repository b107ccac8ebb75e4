"""Town, mountain and racing bicycles with riders. Lengths are in metres, and the bottom bracket is at x = 0."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...common.arrays import Array, Vector
from ..library import LibraryEntry, build_variant_entries
from ..mesh import Mesh, join_meshes
from ..model import Material, Model
from ..people.riders import build_rider
from ..primitives import build_superellipsoid, build_tube, lathe_profile, loft_rings
from ..shapes import build_block, loft_superellipses, smooth_path, span_around
from .materials import ALLOY, HEAD_LAMP, SECONDARY_PAINT, STEEL, TAIL_LAMP, TRIM
from .two_wheelers import FRAME_PAINTS, build_mudguard, build_spoked_wheel, mirror_point_pair

_RANDOM_STREAM = 7
_RIDER_SEED_OFFSET = 200
_CRANK_LENGTH_M = 0.17
_SEAT_TUBE_AXIS = np.array([-0.29, 0, 0.957])  # 73 degrees from the ground
_STEERING_AXIS = np.array([-0.33, 0, 0.944])  # 71 degrees from the ground


@dataclass(frozen=True)
class _BicycleDesign:
    wheel_radius: float
    tyre_width: float
    tube_radius: float
    handlebar_path: tuple[Vector, ...]
    """The path of the left half, relative to the top of the head tube. The third point is the grip."""
    rider_lean_deg: float
    is_commuter: bool = False
    """Whether it has mudguards and a rack, and its rider has no helmet."""
    is_step_through: bool = False
    has_basket: bool = False
    has_panniers: bool = False

    @property
    def bottom_bracket(self) -> Array:
        return np.array([0, 0, 0.28])

    @property
    def rear_axle(self) -> Array:
        return np.array([-0.09 - self.wheel_radius, 0, self.wheel_radius])

    @property
    def front_axle(self) -> Array:
        return np.array([0.64, 0, self.wheel_radius])

    @property
    def head_tube_top(self) -> Array:
        return self.front_axle + (0.92 - self.wheel_radius) * _STEERING_AXIS - (0.03, 0, 0)


_TOWN = _BicycleDesign(
    wheel_radius=0.345,
    tyre_width=0.04,
    tube_radius=0.018,
    handlebar_path=((-0.02, 0, 0.16), (0, 0.14, 0.19), (-0.13, 0.26, 0.19), (-0.2, 0.28, 0.18)),
    rider_lean_deg=10,
    is_commuter=True,
)
_MOUNTAIN = _BicycleDesign(
    wheel_radius=0.36,
    tyre_width=0.058,
    tube_radius=0.025,
    handlebar_path=((0.04, 0, 0.1), (0.04, 0.14, 0.11), (0.01, 0.3, 0.12), (0, 0.36, 0.12)),
    rider_lean_deg=32,
)
_RACING = _BicycleDesign(
    wheel_radius=0.336,
    tyre_width=0.028,
    tube_radius=0.021,
    handlebar_path=((0.08, 0, 0.04), (0.08, 0.19, 0.04), (0.17, 0.21, 0.04), (0.21, 0.21, -0.1), (0.06, 0.21, -0.1)),
    rider_lean_deg=46,
)
_DESIGNS = (
    replace(_TOWN, is_step_through=True, has_basket=True),
    _MOUNTAIN,
    _RACING,
    replace(
        _MOUNTAIN,
        wheel_radius=0.345,
        tyre_width=0.04,
        tube_radius=0.02,
        rider_lean_deg=24,
        is_commuter=True,
        has_panniers=True,
    ),
    replace(_TOWN, wheel_radius=0.26, tyre_width=0.048, tube_radius=0.024, is_step_through=True),
    replace(_RACING, tyre_width=0.038, rider_lean_deg=38),
    _TOWN,
)


def build_entries() -> dict[str, LibraryEntry]:
    return build_variant_entries("bicycle", "bicycle", len(_DESIGNS), _build_bicycle)


def _build_bicycle(variant: int) -> Model:
    rng = np.random.default_rng([_RANDOM_STREAM, variant])
    design = _DESIGNS[variant - 1]
    paint = FRAME_PAINTS[(variant - 1) % len(FRAME_PAINTS)]
    saddle = design.bottom_bracket + rng.uniform(0.66, 0.7) * _SEAT_TUBE_AXIS
    crank_angle = 2.4 * variant
    pedal_offset = np.array([_CRANK_LENGTH_M * np.cos(crank_angle), 0.12, _CRANK_LENGTH_M * np.sin(crank_angle)])
    pedals = design.bottom_bracket + np.array([pedal_offset, -pedal_offset])
    rim_material = (ALLOY, TRIM)[rng.integers(2)]
    wheel = build_spoked_wheel(
        design.wheel_radius, design.tyre_width, rim_material, spoke_count=14, spoke_radius=0.0035
    )
    handlebars = build_tube(smooth_path(design.head_tube_top + design.handlebar_path), 0.014, TRIM).add_mirror_image()
    rider = build_rider(
        seed=_RIDER_SEED_OFFSET + variant,
        saddle=tuple(saddle),
        grips=mirror_point_pair(tuple(design.head_tube_top + design.handlebar_path[2])),
        pedals=(tuple(pedals[0]), tuple(pedals[1])),
        lean_deg=design.rider_lean_deg,
        has_helmet=not design.is_commuter,
    )
    parts = [
        wheel.translate(design.front_axle),
        wheel.translate(design.rear_axle),
        handlebars,
        _build_frame(design, saddle, paint),
        _build_drivetrain(design, pedals),
        _build_lamps(design, saddle),
        *_build_accessories(design, paint),
        rider,
    ]
    return join_meshes(parts).to_model()


def _build_frame(design: _BicycleDesign, saddle: Array, paint: Material) -> Mesh:
    """Build the frame, the fork, the stem and the saddle."""
    bottom_bracket, head_tube_top, tube_radius = design.bottom_bracket, design.head_tube_top, design.tube_radius
    seat_cluster = bottom_bracket + 0.5 * _SEAT_TUBE_AXIS
    fork_crown = head_tube_top - 0.17 * _STEERING_AXIS
    top_tube_path = [head_tube_top - 0.03 * _STEERING_AXIS, seat_cluster]
    if design.is_step_through:
        top_tube_path = [
            top_tube_path[0],
            np.add(bottom_bracket, (0.16, 0, 0.17)),
            bottom_bracket + 0.18 * _SEAT_TUBE_AXIS,
        ]
    tube_paths: list[ArrayLike] = [
        smooth_path(top_tube_path),
        [fork_crown + 0.03 * _STEERING_AXIS, bottom_bracket],
        [bottom_bracket, seat_cluster],
        [fork_crown, head_tube_top],
    ]
    lateral_offset = np.array([0, 0.055, 0])
    stays = join_meshes(
        build_tube([start + lateral_offset / 3, design.rear_axle + lateral_offset], 0.6 * tube_radius, paint)
        for start in (bottom_bracket, seat_cluster)
    )
    fork = build_tube(
        [fork_crown, fork_crown + lateral_offset - 0.05 * _STEERING_AXIS, design.front_axle + lateral_offset],
        0.75 * tube_radius,
        paint,
    )
    stem_offset = design.handlebar_path[0]
    stem = build_tube(
        [head_tube_top, head_tube_top + stem_offset[2] * _STEERING_AXIS, head_tube_top + stem_offset], 0.015, STEEL
    )
    seat = loft_superellipses(
        [(x, -0.05, x, 0, width) for x, width in ((0.15, 0.03), (0.03, 0.06), (-0.07, 0.18), (-0.12, 0.13))], TRIM
    )
    seat_post = build_tube([seat_cluster, saddle - 0.03 * _SEAT_TUBE_AXIS], 0.014, ALLOY)
    return join_meshes(
        [
            *(build_tube(path, tube_radius, paint) for path in tube_paths),
            (stays + fork).add_mirror_image(),
            stem,
            seat_post,
            seat.translate(saddle),
        ]
    )


def _build_drivetrain(design: _BicycleDesign, pedals: Array) -> Mesh:
    """Build the chainring and the chain on the right side, and the cranks for the (2, 3) `pedals` positions."""
    chainring = np.add(design.bottom_bracket, (0, -0.055, 0))
    sprocket = np.add(design.rear_axle, (0, -0.045, 0))
    parts = [lathe_profile(chainring, chainring - (0, 0.008, 0), [(0, 0.095), (1, 0.095)], STEEL, sides=12)]
    for direction in np.array([(0, 0, 1), (0, 0, -1)]):
        parts.append(build_tube([chainring + 0.09 * direction, sprocket + 0.04 * direction], 0.007, STEEL, sides=4))
    for x, y, z in pedals:
        parts.append(build_tube([(0, 0.55 * y, design.bottom_bracket[2]), (x, 0.6 * y, z)], 0.012, ALLOY, sides=4))
        parts.append(build_block(span_around(x, 0.07), span_around(y, 0.09), (z - 0.02, z), TRIM))
    return join_meshes(parts)


def _build_lamps(design: _BicycleDesign, saddle: Array) -> Mesh:
    head_lamp_position = np.add(design.head_tube_top, (0.34 if design.has_basket else 0.08, 0, -0.1))
    if design.is_commuter:
        tail_lamp_position = np.add(design.rear_axle, (-0.24, 0, design.wheel_radius + 0.04))
    else:
        tail_lamp_position = saddle - (0, 0, 0.14)
    head_lamp = build_superellipsoid(head_lamp_position, (0.06, 0.055, 0.055), HEAD_LAMP, sides=6)
    return head_lamp + build_superellipsoid(tail_lamp_position, (0.04, 0.06, 0.05), TAIL_LAMP, 0.5, sides=6)


def _build_accessories(design: _BicycleDesign, paint: Material) -> list[Mesh]:
    """Build the mudguards, rack, panniers and basket, where `design` has them."""
    parts = []
    if design.is_commuter:
        mudguard_radius = design.wheel_radius + 0.025
        rack_z = mudguard_radius + 0.04
        rack_path = [(0.24, 0.03, rack_z), (-0.22, 0.06, rack_z), (0, 0.065, 0), (0.04, 0.06, rack_z)]
        rack = build_tube(rack_path, 0.008, STEEL, sides=4).add_mirror_image()
        rack += build_block((-0.22, 0.12), span_around(0, 0.1), span_around(rack_z, 0.012), STEEL)
        parts.append((build_mudguard(mudguard_radius, 0.06, 10, 185, paint) + rack).translate(design.rear_axle))
        parts.append(build_mudguard(mudguard_radius, 0.06, 55, 195, paint).translate(design.front_axle))
    if design.has_panniers:
        pannier = build_superellipsoid((-0.07, 0.15, 0.22), (0.33, 0.16, 0.38), SECONDARY_PAINT, 0.6)
        parts.append(pannier.add_mirror_image().translate(design.rear_axle))
    if design.has_basket:
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (0.13, 0.17)
        sections = ((0.8, -0.16), (1, 0.08), (0.92, 0.08), (0.76, -0.13))
        basket = loft_rings(np.array([np.c_[scale * corners, [z] * 4] for scale, z in sections]), STEEL)
        parts.append(basket.translate(np.add(design.head_tube_top, (0.21, 0, 0))))
    return parts
