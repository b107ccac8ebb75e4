"""The left half of a car's greenhouse: the pillars, glass and roof above the belt. Lengths are in metres."""

import numpy as np

from ...common.arrays import Array
from ..mesh import (
    Mesh,
    ScalarField,
    X,
    Y,
    Z,
    dilate_field,
    join_meshes,
    select_above,
    select_band,
    select_below,
    select_between,
)
from ..primitives import build_half_isosurface, build_superellipsoid, build_tube, intersect_smoothly
from . import materials
from .body_sdf import BodySdf


def build_greenhouse(sdf: BodySdf, pillar_positions: list[float], rng: np.random.Generator) -> Mesh:
    """Build the greenhouse and the door mirror. `pillar_positions` are x coordinates, from front to back."""
    style = sdf.style
    is_panel_van = style.rear_type == "doors" and rng.random() < 0.65
    rear_glass = materials.DARK_GLASS if style.rear_type != "boot" and rng.random() < 0.6 else materials.GLASS
    header_height = 0.07 + max(style.height - style.belt_height - 0.72, 0)
    sill_rise = rng.uniform(0, 0.12)
    frame_material = materials.CHROME if rng.random() < 0.35 else materials.BLACK_GLOSS
    side_region = _select_side_windows(sdf, header_height, sill_rise)
    windscreen_region = _select_windscreen(sdf, header_height)
    rear_window_region = _select_rear_window(sdf, header_height)

    windows, surface = _build_cabin_surface(sdf).split_by_fields(
        select_above(X, pillar_positions[0] if is_panel_van else -1), dilate_field(side_region, 0.016)
    )
    windows = (
        windows.with_material(frame_material)
        .assign_material(materials.GLASS, side_region)
        .assign_material(rear_glass, select_below(X, pillar_positions[0]), side_region)
    )
    for pillar_x in pillar_positions:
        windows = windows.assign_material(materials.BLACK_GLOSS, *_select_pillar(sdf, pillar_x, 0.05), side_region)

    roof_centre_x = (style.boot_length + style.rear_window_setback + sdf.cowl_x - style.windscreen_setback) / 2
    front_half, rear_half = select_above(X, roof_centre_x), select_below(X, roof_centre_x)
    surface = surface.assign_material(materials.BLACK_GLOSS, front_half, dilate_field(windscreen_region, 0.012))
    surface = surface.assign_material(
        materials.GLASS,
        front_half,
        dilate_field(windscreen_region, -0.025),
        lambda points: 0.035 - sdf.compute_deck_distance(points),
    )
    if not is_panel_van or rng.random() < 0.5:
        surface = surface.assign_material(materials.BLACK_GLOSS, rear_half, dilate_field(rear_window_region, 0.012))
        surface = surface.assign_material(rear_glass, rear_half, dilate_field(rear_window_region, -0.012))
    if style.rear_type == "doors":
        surface = surface.assign_material(
            materials.SEAM, select_below(X, 0.3), select_below(Y, 0.012), select_below(Z, style.height - 0.1)
        )
    return join_meshes([_add_roof_details(surface, sdf, rng), windows, _build_door_mirror(sdf, rng)])


def _build_cabin_surface(sdf: BodySdf) -> Mesh:
    """Mesh the cabin, dropping the triangles that are hidden inside the lower body."""
    style = sdf.style
    grid_coordinates = (
        _build_grid_axis(style.boot_length - 0.1, sdf.cowl_x + 0.25, 0.11),
        _build_grid_axis(0, sdf.half_width, 0.1),
        _build_grid_axis(style.belt_height - 0.07, style.height, 0.075),
    )
    core_bounds = (
        (style.boot_length + style.rear_window_setback / 2 + 0.3, 0, 0),
        (sdf.cowl_x - style.windscreen_setback / 2 - 0.3, 0.35, style.belt_height),
    )
    surface = build_half_isosurface(sdf.compute_cabin_distance, grid_coordinates, core_bounds, materials.PAINT)
    return surface[(sdf.compute_body_distance(surface.positions) > -0.03).any(axis=1)]


def _select_side_windows(sdf: BodySdf, header_height: float, sill_rise: float) -> ScalarField:
    """Return the field of the side windows, which end `header_height` below the roof.

    Their lower edge curves up by `sill_rise` at the rearmost pillar.
    """

    def compute_distance(points: Array) -> Array:
        rear_distance = sdf.compute_rear_window_distance(points) + sdf.style.pillar_width
        end_distance = np.maximum(sdf.compute_windscreen_distance(points) + 0.075, rear_distance)
        upper_distance = intersect_smoothly(sdf.compute_roof_distance(points) + header_height, end_distance, 0.12)
        sill_distance = sdf.compute_belt_height(points[..., X]) + 0.025 - points[..., Z]
        sill_distance += sill_rise * np.clip(1 + rear_distance / 0.4, 0, 1) ** 2
        return np.maximum(upper_distance, sill_distance)

    return compute_distance


def _select_windscreen(sdf: BodySdf, header_height: float) -> ScalarField:
    def compute_distance(points: Array) -> Array:
        return intersect_smoothly(
            sdf.compute_side_window_distance(points) + 0.07,
            sdf.compute_roof_distance(points) + header_height - 0.03,
            0.04,
        )

    return compute_distance


def _select_rear_window(sdf: BodySdf, header_height: float) -> ScalarField:
    def compute_distance(points: Array) -> Array:
        upper_distance = intersect_smoothly(
            sdf.compute_side_window_distance(points) + 0.075,
            sdf.compute_roof_distance(points) + header_height - 0.025,
            0.07,
        )
        return intersect_smoothly(upper_distance, sdf.compute_belt_height(points[..., X]) + 0.06 - points[..., Z], 0.07)

    return compute_distance


def _select_pillar(sdf: BodySdf, base_x: float, half_width: float) -> tuple[ScalarField, ScalarField]:
    """Return the two fields of a pillar that leans back from `base_x` at the belt. A van's pillars are vertical."""
    slope = 0.0 if sdf.style.rear_type == "doors" else 0.22

    def compute_offset(points: Array) -> Array:
        return points[..., X] - base_x + slope * (points[..., Z] - sdf.style.belt_height)

    return (lambda points: compute_offset(points) - half_width), (lambda points: -compute_offset(points) - half_width)


def _add_roof_details(surface: Mesh, sdf: BodySdf, rng: np.random.Generator) -> Mesh:
    """Add the roof seams and, depending on the style, ribs, a sunroof, a roof rail and a spoiler."""
    style = sdf.style
    front_x = sdf.cowl_x - style.windscreen_setback - 0.12
    rear_x = style.boot_length + style.rear_window_setback + 0.1
    edge_y = sdf.half_width - (0.32 if style.rear_type == "doors" else 0.37)

    def project_to_roof(x: Array, y: float, offset_z: Array | float = 0.0) -> Array:
        points = np.stack(np.broadcast_arrays(x, y, 0.0), axis=-1)
        return points + np.outer(offset_z - sdf.compute_roof_distance(points), (0, 0, 1))

    roof_region = select_above(Z, style.height - 0.2)
    surface = surface.assign_material(
        materials.SHADED_PAINT, roof_region, *select_band(Y, edge_y, 0.03), *select_between(X, rear_x, front_x)
    )
    if style.rear_type == "doors":
        for y in np.arange(0.08, edge_y - 0.1, 0.2):
            surface = surface.assign_material(
                materials.SHADED_PAINT,
                roof_region,
                *select_between(Y, y, y + 0.04),
                *select_between(X, rear_x + 0.2, front_x - 0.6),
            )
    elif rng.random() < 0.3:
        sunroof_length = min(rng.choice([0.45, 0.45, 1.1]), front_x - rear_x - 0.3)
        surface = surface.assign_material(
            materials.BLACK_GLOSS,
            roof_region,
            select_below(Y, edge_y - 0.12),
            *select_between(X, front_x - 0.2 - sunroof_length, front_x - 0.2),
        )
    if style.rear_type == "hatch":
        if rng.random() < style.cladding_probability + 0.1:
            rail_path = project_to_roof(
                np.linspace(rear_x + 0.05, front_x - 0.2, 8), edge_y, np.array([-0.02, *[0.04] * 6, -0.02])
            )
            surface += build_tube(rail_path, 0.019, materials.ALLOY if rng.random() < 0.5 else materials.TRIM)
        spoiler_centre = project_to_roof(np.array([rear_x - 0.2]), 0, -0.045)[0]
        spoiler = build_superellipsoid(spoiler_centre, (0.36, 2 * edge_y + 0.1, 0.06), materials.PAINT, 0.55, sides=16)
        left_spoiler, _ = spoiler.split_by_fields(select_above(Y, 0))
        surface += left_spoiler
    return surface


def _build_door_mirror(sdf: BodySdf, rng: np.random.Generator) -> Mesh:
    height = 0.24 if sdf.style.rear_type == "doors" else 0.125
    centre = np.array([sdf.cowl_x - 0.55, sdf.half_width + 0.005, sdf.style.belt_height + 0.04 + height / 2])
    material = materials.PAINT if rng.random() < 0.65 and height < 0.2 else materials.TRIM
    housing = build_superellipsoid(centre, (0.11, 0.21, height), material, 0.3)
    arm = build_tube([centre - (-0.04, 0.15, 0.02 + height / 2), centre - (0, 0.02, height / 3)], 0.028, materials.TRIM)
    return housing.assign_material(materials.BLACK_GLOSS, select_below(X, centre[X] - 0.03)) + arm


def _build_grid_axis(start: float, stop: float, max_step: float) -> Array:
    return np.linspace(start, stop, int((stop - start) / max_step) + 2)
