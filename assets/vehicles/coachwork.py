"""Components shared by lorries and buses: a box-like shell, decals, front details and heavy wheels.

Lengths are in metres. The front is at x = 0, and most parts are built for the left side only.
"""

from dataclasses import dataclass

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
    select_between,
    select_polygon,
)
from ..model import Material
from ..primitives import build_half_isosurface, build_superellipsoid, build_tube, intersect_smoothly, lathe_profile
from ..shapes import build_block, repeat_mesh, span_around
from .materials import AMBER, CHROME, HEAD_LAMP, LAMP_HOUSING, PAINT, TRIM, TYRE, UNLIT_BLACK

FRONT_VIEW_AXES = (Y, Z)
SIDE_VIEW_AXES = (X, Z)
GREY_PANEL = Material("grey panel", (0.3, 0.31, 0.32), roughness=0.55)
_DECAL_LAYER_OFFSET_M = 0.004


@dataclass(frozen=True)
class BodyShell:
    """The rounded outer surface of a bus body or a lorry cab."""

    length: float
    width: float
    bottom_z: float
    belt_z: float
    """The base of the windscreen. Above it, the front and the sides lean inward."""
    top_z: float
    rake: float
    """The setback of the front at `top_z`."""
    tumblehome: float
    """The inset of the sides at `top_z`."""
    corner_radius: float
    front_curvature: float = 0.1
    """The setback of the front corners relative to the centre line."""
    rear_curvature: float = 0.0
    """The inset of the back at `top_z`, which also scales its curvature towards the sides."""

    @property
    def half_width(self) -> float:
        return self.width / 2

    @property
    def front_region(self) -> ScalarField:
        """A field that is negative on the front and its corners."""
        return select_above(X, -self.rake - self.front_curvature - self.corner_radius)

    def compute_front_x(self, y: float | Array, z: float | Array) -> Array:
        return -self.rake * self._compute_lean_fraction(z) - self.front_curvature * (y / self.half_width) ** 2

    def compute_back_x(self, y: float | Array, z: float | Array) -> Array:
        return self.rear_curvature * (self._compute_lean_fraction(z) + 0.6 * (y / self.half_width) ** 2) - self.length

    def compute_side_y(self, z: float | Array) -> Array:
        return self.half_width - self.tumblehome * self._compute_lean_fraction(z)

    def build_left_half(self) -> Mesh:
        """Mesh the half of the shell with y >= 0, without its underside."""
        inset = self.corner_radius + self.tumblehome + 0.05
        core_back_x = inset + 2 * self.rear_curvature - self.length
        core_front_x = -self.rake - self.front_curvature - inset
        core_y, core_top_z = self.half_width - inset, self.top_z - inset
        grid_coordinates = (
            np.r_[np.linspace(-self.length, core_back_x, 5), np.linspace(core_front_x, 0, 8)],
            np.r_[0, core_y / 2, np.linspace(core_y, self.half_width, 5)],
            np.r_[
                self.bottom_z,
                np.linspace(self.belt_z - 0.2, core_top_z, 4)[:-1],
                np.linspace(core_top_z, self.top_z, 5),
            ],
        )
        core_bounds = (core_back_x, 0, self.bottom_z), (core_front_x, core_y, core_top_z)
        return build_half_isosurface(self._compute_distance, grid_coordinates, core_bounds, PAINT)

    def _compute_lean_fraction(self, z: float | Array) -> Array:
        """Compute a smooth ramp that is about 0 below the belt and 1 at the top."""
        relative_z = (z - self.belt_z) / (self.top_z - self.belt_z)
        return (relative_z + np.hypot(relative_z, 0.15)) / 2

    def _compute_distance(self, points: Array) -> Array:
        x, y, z = np.moveaxis(points, -1, 0)
        wall_distance = intersect_smoothly(
            x - self.compute_front_x(y, z), y - self.compute_side_y(z), self.corner_radius
        )
        wall_distance = intersect_smoothly(
            wall_distance, self.compute_back_x(y, z) - x, 0.6 * self.corner_radius + self.rear_curvature
        )
        return intersect_smoothly(wall_distance, z - self.top_z + 0.05 * (y / self.half_width) ** 2, self.corner_radius)


def select_rectangle(
    axes: tuple[int, int], u_range: tuple[float, float], v_range: tuple[float, float], inset: float = 0.0
) -> list[ScalarField]:
    """Return fields that are all negative inside a rectangle in the plane of `axes`, shrunk by `inset` on each side."""
    return [
        *select_between(axes[1], v_range[0] + inset, v_range[1] - inset),
        *select_between(axes[0], u_range[0] + inset, u_range[1] - inset),
    ]


def build_decal(surface: Mesh, material: Material, *fields: ScalarField, layer: int = 1) -> Mesh:
    """Copy the part of `surface` where all `fields` are negative, and raise it above it and any lower `layer`."""
    patch, _ = surface.split_by_fields(*fields)
    return patch.with_material(material).offset_along_normals(_DECAL_LAYER_OFFSET_M * layer)


def add_window(
    surface: Mesh,
    frame_material: Material,
    glass_material: Material,
    region: list[ScalarField],
    frame_width: float = 0.035,
) -> Mesh:
    """Return `surface` with a framed pane in `region`, whose fields must be signed distances."""
    window, remainder = surface.split_by_fields(*region)
    glass_region = [dilate_field(field, -frame_width) for field in region]
    return window.with_material(frame_material).assign_material(glass_material, *glass_region) + remainder


def select_windscreen(shell: BodyShell, top_z: float, pillar_width: float) -> list[ScalarField]:
    """Return the fields of the windscreen's left half in front view, from the belt to `top_z`."""
    lower_y = float(shell.compute_side_y(shell.belt_z)) - pillar_width
    upper_y = float(shell.compute_side_y(top_z)) - pillar_width
    outline = [
        (-1, shell.belt_z),
        (lower_y - 0.08, shell.belt_z),
        (lower_y, shell.belt_z + 0.1),
        (upper_y, top_z - 0.07),
    ]
    return select_polygon(FRONT_VIEW_AXES, [*outline, (upper_y - 0.08, top_z), (-1, top_z)])


def build_wipers(shell: BodyShell) -> Mesh:
    y = np.array([-0.55, -0.2, 0.1]) * shell.half_width
    z = shell.belt_z + np.array([0, 0.1, 0.13])
    return join_meshes(
        build_tube(np.c_[shell.compute_front_x(y + offset_y, z) + 0.02, y + offset_y, z], 0.012, TRIM, 4)
        for offset_y in (0, 0.6 * shell.half_width)
    )


def build_head_lamps(front: Mesh, shell: BodyShell, bottom_z: float, height: float, slant: float) -> Mesh:
    """Build the lamp housing, head lamp and indicator in the corner of `front`. `slant` raises the outer top corner."""
    inner_y, outer_y = 0.56 * shell.half_width, shell.half_width - 0.02
    outline = [
        (inner_y + 0.03, bottom_z),
        (outer_y, bottom_z),
        (outer_y, bottom_z + height + slant),
        (inner_y, bottom_z + height),
    ]
    housing = build_decal(front, LAMP_HOUSING, *select_polygon(FRONT_VIEW_AXES, outline), layer=3)
    lamp = build_decal(housing, HEAD_LAMP, *select_polygon(FRONT_VIEW_AXES, outline, -0.018))
    return housing + lamp.assign_material(AMBER, select_above(Y, outer_y - 0.1))


def build_grille(
    front: Mesh, half_width: float, bottom_z: float, top_z: float, bar_count: int, material: Material
) -> Mesh:
    """Build the left half of a trapezoidal grille with horizontal bars of `material`, as decals on `front`."""
    outline = [(-1, bottom_z), (0.85 * half_width, bottom_z), (half_width, top_z), (-1, top_z)]
    opening = build_decal(front, UNLIT_BLACK, *select_polygon(FRONT_VIEW_AXES, outline), layer=2)
    bar_heights = np.linspace(bottom_z, top_z, bar_count + 2)[1:-1]
    return join_meshes([opening, *(build_decal(opening, material, *select_band(Z, z, 0.032)) for z in bar_heights)])


def build_badge(shell: BodyShell, z: float) -> Mesh:
    return build_superellipsoid((float(shell.compute_front_x(0, z)) + 0.01, 0, z), (0.04, 0.2, 0.12), CHROME, sides=8)


def build_mirror(mount_position: tuple[float, float, float], centre: tuple[float, float, float], height: float) -> Mesh:
    """Build a mirror housing at `centre`, on an arm from `mount_position`."""
    arm = build_tube([mount_position, (centre[0], centre[1], mount_position[2]), centre], 0.016, TRIM, 4)
    return arm + build_superellipsoid(centre, (0.09, 0.19, height), TRIM, 0.55, sides=8)


def cut_wheel_arch(
    surface: Mesh, axle_x: float, axle_z: float, opening_radius: float, trim_radius: float
) -> tuple[Mesh, Mesh]:
    """Cut a wheel arch out of a side `surface`. Return the remaining surface, and the trim between the two radii."""
    arch, remainder = surface.split_by_fields(*_select_arch(axle_x, axle_z, trim_radius))
    _, trim = arch.split_by_fields(*_select_arch(axle_x, axle_z, opening_radius))
    return remainder, trim.with_material(TRIM)


def build_wheels(axle_positions: Array, outer_y: float, radius: float, rim_material: Material, is_dual: bool) -> Mesh:
    """Build a left pressed-steel wheel and half an axle at each x in `axle_positions`, with the face at `outer_y`.

    Dual wheels are dished, and single wheels are domed.
    """
    width = 0.56 * radius
    hub_offset = 0.45 if is_dual else 1.0
    # Profile points are (fraction of the width, fraction of the radius).
    tyre_profile = [(0, 0.9), (0.14, 1), (0.84, 1), (0.97, 0.92), (1, 0.76), (0.94, 0.6)]
    disc_profile = [
        (0.97, 0.56),
        (0.75, 0.52),
        (0.45 + 0.3 * hub_offset, 0.45),
        (0.35 + 0.52 * hub_offset, 0.37),
        (hub_offset, 0.3),
        (hub_offset, 0.2),
    ]
    materials = np.array([*[TYRE] * 5, *[rim_material] * 6, TRIM, TRIM])[:, None].repeat(16, axis=1)
    materials[8, ::2] = UNLIT_BLACK  # ventilation holes
    profile = [
        (width_fraction, radius_fraction * radius)
        for width_fraction, radius_fraction in (*tyre_profile, *disc_profile, (1.05, 0.17), (1.06, 0.05))
    ]
    wheel = lathe_profile((0, -width, 0), (0, 0, 0), profile, materials, sides=16)
    if is_dual:
        wheel += lathe_profile((0, -2.1 * width, 0), (0, -1.1 * width, 0), profile[:4], TYRE, sides=16)
    half_axle = build_block(span_around(0, 0.16), (-outer_y, -width), span_around(0, 0.16), TRIM)
    return repeat_mesh(wheel + half_axle, axle_positions, outer_y, radius)


def _select_arch(axle_x: float, axle_z: float, radius: float) -> list[ScalarField]:
    """Return the fields of an arch in side view: a semicircle about the axle, extended down to the ground."""
    angles = np.linspace(0, np.pi, 8)
    outline = np.c_[axle_x + radius * np.cos(angles), np.r_[0, axle_z + radius * np.sin(angles[1:-1]), 0]]
    return select_polygon(SIDE_VIEW_AXES, outline)
