"""The bodywork of scooters, step-throughs, and naked and sport motorcycles.

Lengths are in metres, and the origin is on the ground midway between the wheels. Section lists are in the format of
`loft_superellipses`.
"""

import numpy as np

from ..mesh import Mesh, X, Y, Z, join_meshes, select_above, select_below, select_between, select_polygon
from ..model import Material
from ..primitives import build_superellipsoid, build_tube, lathe_profile
from ..shapes import build_block, loft_superellipses, smooth_path, span_around
from .coachwork import FRONT_VIEW_AXES, build_decal
from .materials import ALLOY, AMBER, BLACK_GLOSS, CHROME, HEAD_LAMP, STEEL, TRIM
from .two_wheelers import WHITE_FRAME_PAINT


def build_scooter_body(paint: Material) -> Mesh:
    apron_sections = [(0.24, 0.2, 0.33, 0.2, 0.36), (0.26, 0.44, 0.4, 0.46, 0.44), (0.27, 0.6, 0.76, 0.58, 0.46)]
    apron_sections += [(0.26, 0.78, 0.58, 0.8, 0.42), (0.28, 0.93, 0.42, 0.96, 0.2)]
    body_sections = [(-0.02, 0.24, -0.06, 0.66, 0.22), (-0.2, 0.25, -0.2, 0.69, 0.38), (-0.55, 0.46, -0.55, 0.76, 0.41)]
    body_sections += [(-0.9, 0.68, -0.88, 0.81, 0.17)]
    footboard = build_superellipsoid((0.08, 0, 0.24), (0.62, 0.42, 0.12), paint, 0.6)
    footboard = footboard.assign_material(TRIM, select_above(Z, 0.27))
    drivetrain = build_superellipsoid((-0.44, 0.1, 0.27), (0.56, 0.16, 0.18), STEEL, 0.4)
    drivetrain += build_superellipsoid((-0.48, 0.12, 0.4), (0.3, 0.12, 0.11), TRIM, 0.5)
    rear_body = loft_superellipses(body_sections, paint, 0.4).assign_material(TRIM, select_below(Z, 0.42))
    leg_shield = _build_leg_shield(apron_sections, paint, lamp_z=0.64)
    seat = _build_seat(front_x=-0.03, back_x=-0.8, rider_z=0.76, pillion_z=0.85)
    return join_meshes([leg_shield, rear_body, footboard, drivetrain, seat, _build_handlebar_cowl(paint)])


def build_step_through_body(paint: Material) -> Mesh:
    apron_sections = [(0.18, 0.26, 0.27, 0.24, 0.34), (0.2, 0.5, 0.34, 0.5, 0.44), (0.25, 0.68, 0.62, 0.66, 0.42)]
    apron_sections += [(0.27, 0.82, 0.53, 0.84, 0.3), (0.29, 0.94, 0.42, 0.96, 0.16)]
    body_sections = [(0.3, 0.45, 0.3, 0.74, 0.13), (0.08, 0.36, 0.08, 0.5, 0.16), (-0.12, 0.36, -0.07, 0.72, 0.26)]
    body_sections += [(-0.5, 0.55, -0.5, 0.75, 0.32), (-0.9, 0.72, -0.88, 0.82, 0.15)]
    engine = build_superellipsoid((-0.04, 0, 0.28), (0.38, 0.32, 0.22), ALLOY, 0.45)
    engine += build_superellipsoid((0.18, 0, 0.32), (0.2, 0.16, 0.15), STEEL, 0.6)
    rear_body = loft_superellipses(body_sections, paint, 0.4).assign_material(TRIM, select_above(X, -0.04))
    leg_shield = _build_leg_shield(apron_sections, paint, lamp_z=0.7)
    seat = _build_seat(front_x=-0.03, back_x=-0.8, rider_z=0.77, pillion_z=0.85)
    return join_meshes([leg_shield, rear_body, engine, seat, _build_handlebar_cowl(paint)])


def build_naked_body(paint: Material) -> Mesh:
    lamp_profile = [(0, 0.04), (0.4, 0.085), (0.9, 0.095), (0.92, 0.085), (1, 0.03)]
    lamp_materials = np.array([BLACK_GLOSS, BLACK_GLOSS, CHROME, HEAD_LAMP])[:, None]
    head_lamp = lathe_profile((0.5, 0, 0.87), (0.66, 0, 0.87), lamp_profile, lamp_materials, sides=12)
    instruments = build_superellipsoid((0.48, 0, 1.01), (0.11, 0.2, 0.07), TRIM, 0.4, sides=8)
    indicators = build_superellipsoid((0.56, 0.17, 0.84), (0.06, 0.07, 0.04), AMBER, sides=6).add_mirror_image()
    return join_meshes([_build_motorbike_base(paint), head_lamp, instruments, indicators])


def build_sport_body(paint: Material) -> Mesh:
    sections = [(-0.22, 0.15, 0.32, 0.15, 0.26), (-0.05, 0.38, 0.33, 0.38, 0.45), (0.15, 0.66, 0.42, 0.66, 0.5)]
    sections += [(0.34, 0.8, 0.95, 0.74, 0.44), (0.46, 0.92, 0.72, 0.94, 0.3)]
    fairing = loft_superellipses(sections, paint, 0.3)
    stripe_outline = [(0, 0.3), (0.5, 0.62), (0.5, 0.72), (0, 0.38)]
    stripe = build_decal(fairing, WHITE_FRAME_PAINT, *select_polygon((X, Z), stripe_outline))
    windscreen = loft_superellipses(
        [(0.48, 0.9, 0.74, 0.91, 0.29), (0.47, 1.02, 0.62, 1.03, 0.25), (0.46, 1.1, 0.5, 1.11, 0.14)], BLACK_GLOSS
    )
    return _build_motorbike_base(paint) + fairing + stripe + windscreen + _build_twin_head_lamps(fairing, 0.77)


def _build_motorbike_base(paint: Material) -> Mesh:
    """Build the tank, frame, engine and seat that naked and sport motorcycles share."""
    tank_sections = [
        (0.4, 0.76, 0.38, 0.9, 0.14),
        (0.26, 0.68, 0.24, 1.0, 0.42),
        (0, 0.7, 0, 0.97, 0.34),
        (-0.12, 0.7, -0.1, 0.82, 0.2),
    ]
    body_sections = [
        (-0.08, 0.5, -0.08, 0.74, 0.24),
        (-0.42, 0.6, -0.42, 0.78, 0.3),
        (-0.7, 0.74, -0.7, 0.88, 0.25),
        (-0.95, 0.86, -0.94, 0.92, 0.11),
    ]
    frame = build_tube(
        smooth_path([(0.42, 0.03, 0.85), (0.1, 0.15, 0.68), (-0.2, 0.14, 0.58), (-0.2, 0.13, 0.28)]), 0.03, TRIM
    )
    fins = build_block(span_around(0, 0.2), span_around(0, 0.3), span_around(np.arange(0, 0.2, 0.04), 0.02), ALLOY)
    cylinder = fins + build_block(span_around(0, 0.16), span_around(0, 0.26), (-0.05, 0.22), TRIM)
    cylinder = cylinder.rotate(Y, 18).translate((0.13, 0, 0.46))
    crankcase = build_superellipsoid((0.02, 0, 0.33), (0.5, 0.32, 0.28), STEEL, 0.5)
    engine_cover = lathe_profile(
        (0.04, -0.19, 0.33), (0.04, 0.19, 0.33), [(0, 0.07), (0.1, 0.09), (0.9, 0.09), (1, 0.07)], ALLOY, 10
    )
    exhaust_pipe = build_tube(
        smooth_path([(0.25, -0.06, 0.56), (0.37, -0.08, 0.45), (0.28, -0.1, 0.17), (-0.3, -0.15, 0.22)]), 0.022, CHROME
    )
    parts = [
        loft_superellipses(tank_sections, paint),
        loft_superellipses(body_sections, paint).assign_material(TRIM, select_above(X, -0.3)),
        _build_seat(front_x=-0.06, back_x=-0.78, rider_z=0.81, pillion_z=0.93),
    ]
    return join_meshes([*parts, frame.add_mirror_image(), cylinder, crankcase, engine_cover, exhaust_pipe])


def _build_leg_shield(sections: list[tuple[float, float, float, float, float]], paint: Material, lamp_z: float) -> Mesh:
    shield = loft_superellipses(sections, paint, 0.2)
    return shield.assign_material(TRIM, select_below(X, 0.32)) + _build_twin_head_lamps(shield, lamp_z)


def _build_twin_head_lamps(nose: Mesh, z: float) -> Mesh:
    """Build a pair of lamps on `nose` at height `z`, which sweep up and back from the centre line."""
    outline = [(0.015, z - 0.02), (0.15, z + 0.04), (0.17, z + 0.12), (0.015, z + 0.04)]
    housing = build_decal(nose, BLACK_GLOSS, select_above(X, 0.45), *select_polygon(FRONT_VIEW_AXES, outline, 0.014))
    return (housing + build_decal(housing, HEAD_LAMP, *select_polygon(FRONT_VIEW_AXES, outline))).add_mirror_image()


def _build_handlebar_cowl(paint: Material) -> Mesh:
    """Build the handlebar cover with its head lamp."""
    cowl = build_superellipsoid((0.34, 0, 1.02), (0.24, 0.42, 0.15), paint, 0.15)
    cowl = cowl.assign_material(TRIM, select_below(X, 0.3))
    return cowl + build_decal(
        cowl, HEAD_LAMP, select_above(X, 0.4), *select_between(Y, -0.085, 0.085), *select_between(Z, 0.98, 1.05)
    )


def _build_seat(front_x: float, back_x: float, rider_z: float, pillion_z: float) -> Mesh:
    """Build a stepped seat, with the rider's part at `rider_z` and the pillion's part at `pillion_z`."""
    # Each row is (fraction of the length, top z, width).
    sections = [
        (0, rider_z - 0.04, 0.12),
        (0.1, rider_z + 0.01, 0.25),
        (0.42, rider_z - 0.01, 0.34),
        (0.6, pillion_z - 0.02, 0.31),
    ]
    sections += [(0.92, pillion_z + 0.01, 0.26), (1, pillion_z - 0.03, 0.14)]
    fractions, top_z, widths = np.array(sections).T
    x = front_x + fractions * (back_x - front_x)
    return loft_superellipses(np.c_[x, top_z - 0.13, x, top_z, widths], TRIM, 0.45)
