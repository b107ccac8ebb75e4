"""The front and rear fascias of a car: lamps, grilles and bumpers, cut into the left half of its body.

Lengths are in metres. Lamp outlines are in wrap-around coordinates: the approximate distance from the centre line
around the corner, and the depth below the deck.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ...common.arrays import Array
from ..mesh import Mesh, ScalarField, X, Y, Z, select_above, select_band, select_below, select_between, select_polygon
from ..model import Material
from . import materials
from .body_sdf import BodySdf
from .parts import SEAM_WIDTH_M

Polygon = Sequence[tuple[float, float]]
_Projection = Callable[[Array], Array]
"""Maps (..., 3) points to (..., 2) coordinates."""


def add_front_fascia(surface: Mesh, sdf: BodySdf, rng: np.random.Generator, has_cladding: bool) -> Mesh:
    """Return the nose `surface` with a head lamp, a grille, air intakes and a badge."""
    style = sdf.style
    lamp_inner_y = rng.uniform(0.42, 0.55) * sdf.half_width
    top_depth = 0.04 * style.roundness
    surface = _add_head_lamp(surface, sdf, rng, lamp_inner_y, top_depth)

    fascia, surface = surface.split_by_fields(
        select_above(X, style.length - 0.5), lambda points: sdf.compute_deck_distance(points) + top_depth
    )
    grille_top_z = style.nose_height - rng.uniform(0.055, 0.08)
    fascia = _add_grille(fascia, sdf, rng, lamp_inner_y, grille_top_z)
    if has_cladding:
        cladding_top_z = sdf.bumper_height + 0.04 if style.rear_type == "doors" else style.clearance + 0.1
        fascia = fascia.assign_material(materials.TRIM, select_below(Z, cladding_top_z))
    fascia = _add_air_intakes(fascia, sdf, rng)
    badge = _build_hexagon(0, grille_top_z - 0.05, 0.05, 0.04)
    return surface + _paint_polygon(fascia, _project_to_front_view, badge, materials.CHROME)


def add_rear_fascia(surface: Mesh, sdf: BodySdf, rng: np.random.Generator, has_cladding: bool) -> Mesh:
    """Return the tail `surface` with a lamp cluster, the boot lid's seams, a lower valance and a reflector."""
    style, half_width = sdf.style, sdf.half_width
    has_vertical_lamps = style.is_boxy or (style.rear_type == "hatch" and rng.random() < 0.3)
    if has_vertical_lamps:
        lamp_inner_y = half_width - rng.uniform(0.17, 0.27)
        lid_edge_y = lamp_inner_y - 0.02
    else:
        lamp_inner_y = rng.uniform(0.35, 0.58) * half_width
        lid_edge_y = 0.68 * half_width
    surface = _add_tail_lamp(surface, sdf, rng, lamp_inner_y, has_vertical_lamps)

    rear_region = select_below(X, 0.3)
    lid_bottom_z = sdf.bumper_height + 0.16
    bottom_seam = (*select_band(Z, lid_bottom_z, SEAM_WIDTH_M), select_below(Y, lid_edge_y))
    side_seam = (*select_band(Y, lid_edge_y, SEAM_WIDTH_M), *select_between(Z, lid_bottom_z, style.belt_height - 0.13))
    surface = surface.assign_material(materials.SEAM, rear_region, *bottom_seam)
    surface = surface.assign_material(materials.SEAM, rear_region, *side_seam)

    valance_top_z = lid_bottom_z - 0.05 if style.is_boxy else style.clearance + (0.24 if has_cladding else 0.16)

    def compute_valance_distance(points: Array) -> Array:
        return points[..., Z] - valance_top_z + (valance_top_z - style.clearance) * (points[..., X] / 0.6) ** 3

    surface = surface.assign_material(materials.TRIM, compute_valance_distance)
    reflector = _build_hexagon(0.72 * half_width, valance_top_z + 0.02, 0.08, 0.016)
    reflector_material = materials.TAIL_LAMP if has_vertical_lamps else materials.REFLECTOR
    return surface.assign_material(reflector_material, rear_region, *select_polygon((Y, Z), reflector))


def _add_head_lamp(surface: Mesh, sdf: BodySdf, rng: np.random.Generator, inner_y: float, top_depth: float) -> Mesh:
    def project_around_corner(points: Array) -> Array:
        setback = np.maximum(sdf.style.length - 0.2 - points[..., X], 0)
        return np.stack([points[..., Y] + setback, -sdf.compute_deck_distance(points)], axis=-1)

    height = rng.uniform(0.12, 0.18)
    outer_y = sdf.half_width + rng.uniform(0.22, 0.5)
    slant = rng.uniform(0.02, 0.12)
    outline = [
        (inner_y, top_depth + 0.025),
        (outer_y, top_depth - 0.015),
        (outer_y - 0.16, top_depth + 0.85 * height),
        (inner_y + slant, top_depth + height),
    ]
    housing_material = materials.LAMP_HOUSING if rng.random() < 0.4 else materials.CHROME
    surface = _paint_polygon(surface, project_around_corner, outline, materials.BLACK_GLOSS, margin=0.008)
    surface = _paint_polygon(surface, project_around_corner, outline, housing_material, margin=-0.008)
    for centre_y in inner_y + np.array([0.14, 0.3]):
        bulb = _build_hexagon(centre_y, top_depth + 0.52 * height, 0.07, 0.3 * height)
        surface = _paint_polygon(surface, project_around_corner, bulb, materials.HEAD_LAMP)
    return surface


def _add_grille(fascia: Mesh, sdf: BodySdf, rng: np.random.Generator, half_width: float, top_z: float) -> Mesh:
    is_full_height = rng.random() < 0.3
    if is_full_height:
        bottom_z = sdf.style.clearance + 0.08
    else:
        bottom_z = max(top_z - rng.uniform(0.1, 0.24), sdf.bumper_height + 0.03)
    outline = [
        (-0.1, top_z),
        (half_width - 0.03, top_z),
        (half_width * rng.uniform(0.7, 1.1), bottom_z),
        (-0.1, bottom_z),
    ]
    surround_material = materials.CHROME if rng.random() < 0.5 else materials.BLACK_GLOSS
    fascia = _paint_polygon(fascia, _project_to_front_view, outline, surround_material, margin=0.018)
    fascia = _paint_polygon(fascia, _project_to_front_view, outline, materials.UNLIT_BLACK)
    bar_material = materials.CHROME if rng.random() < 0.55 else materials.STEEL
    for z in np.arange(top_z - 0.045, bottom_z + 0.02, -rng.uniform(0.05, 0.08)):
        fascia = fascia.assign_material(bar_material, *select_band(Z, z, 0.018), *select_polygon((Y, Z), outline))
    return fascia


def _add_air_intakes(fascia: Mesh, sdf: BodySdf, rng: np.random.Generator) -> Mesh:
    """Add the central intake below the bumper, and a side vent with an optional fog lamp."""
    half_width, bottom_z = sdf.half_width, sdf.style.clearance
    intake_y = rng.uniform(0.45, 0.6) * half_width
    top_z = sdf.bumper_height - rng.uniform(0.06, 0.1)
    intake = [
        (-0.1, top_z),
        (intake_y + rng.uniform(-0.1, 0.06), top_z),
        (intake_y, bottom_z + 0.06),
        (-0.1, bottom_z + 0.06),
    ]
    fascia = _paint_polygon(fascia, _project_to_front_view, intake, materials.UNLIT_BLACK)
    vent = [
        (intake_y + 0.1, top_z - 0.04),
        (0.88 * half_width, top_z + rng.uniform(0, 0.08)),
        (0.88 * half_width, bottom_z + 0.09),
        (intake_y + 0.07, bottom_z + 0.09),
    ]
    fascia = _paint_polygon(fascia, _project_to_front_view, vent, materials.TRIM)
    if rng.random() < 0.6:
        fog_lamp = _build_hexagon(0.77 * half_width, (top_z + bottom_z) / 2 + 0.03, 0.04, 0.028)
        fascia = _paint_polygon(fascia, _project_to_front_view, fog_lamp, materials.CHROME)
    return fascia


def _add_tail_lamp(surface: Mesh, sdf: BodySdf, rng: np.random.Generator, inner_y: float, is_vertical: bool) -> Mesh:
    """Add the tail and reversing lamps and, for a horizontal lamp, a strip that extends to the centre line."""

    def project_around_corner(points: Array) -> Array:
        setback = np.maximum(points[..., X] - 0.17, 0)
        return np.stack([points[..., Y] + setback, -sdf.compute_deck_distance(points)], axis=-1)

    if is_vertical:
        outer_y = sdf.half_width + 0.02
        top_depth = 0.03
        height = rng.uniform(0.28, 0.38)
        slant = 0.0
    else:
        outer_y = sdf.half_width + rng.uniform(0.08, 0.28)
        top_depth = rng.uniform(0.06, 0.09)
        height = rng.uniform(0.11, 0.16)
        slant = rng.uniform(0.03, 0.14)
    outline = [
        (inner_y, top_depth + 0.01),
        (outer_y, top_depth),
        (outer_y - slant - 0.02, top_depth + height),
        (inner_y + slant / 2, top_depth + height),
    ]
    surface = _paint_polygon(surface, project_around_corner, outline, materials.BLACK_GLOSS, margin=0.012)
    surface = _paint_polygon(surface, project_around_corner, outline, materials.TAIL_LAMP)
    reversing_lamp = _build_hexagon(inner_y + 0.13, top_depth + 0.7 * height, 0.07, 0.02)
    surface = _paint_polygon(surface, project_around_corner, reversing_lamp, materials.CHROME)
    if not is_vertical:
        strip_material = [materials.TAIL_LAMP, materials.CHROME, materials.BLACK_GLOSS, materials.SEAM][rng.integers(4)]
        strip = [
            (-0.1, top_depth + 0.03),
            (inner_y, top_depth + 0.03),
            (inner_y, top_depth + 0.065),
            (-0.1, top_depth + 0.065),
        ]
        surface = _paint_polygon(surface, project_around_corner, strip, strip_material)
    return surface


def _project_to_front_view(points: Array) -> Array:
    return points[..., [Y, Z]]


def _paint_polygon(
    surface: Mesh, project: _Projection, polygon: Polygon, material: Material, margin: float = 0.0
) -> Mesh:
    """Assign `material` to the part of `surface` that projects into the convex `polygon`, dilated by `margin`."""

    def compose_with_projection(field: ScalarField) -> ScalarField:
        return lambda points: field(project(points))

    return surface.assign_material(material, *map(compose_with_projection, select_polygon((0, 1), polygon, margin)))


def _build_hexagon(centre_u: float, centre_v: float, half_width: float, half_height: float) -> Polygon:
    corners = [(-1, 0), (-0.6, 1), (0.6, 1), (1, 0), (0.6, -1), (-0.6, -1)]
    return [(centre_u + u * half_width, centre_v + v * half_height) for u, v in corners]
