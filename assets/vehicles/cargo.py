"""The cargo bodies of lorries: box, ribbed, flatbed, tarpaulin, tipper and tanker. Lengths are in metres."""

from dataclasses import dataclass

import numpy as np

from ...common.arrays import Array
from ..mesh import Mesh, Z, join_meshes
from ..model import Material
from ..primitives import build_tube, lathe_profile, loft_rings
from ..shapes import build_block, build_lettering, extrude_outline, repeat_mesh, span_around
from .coachwork import GREY_PANEL
from .materials import ALLOY, PAINT, SECONDARY_PAINT, STEEL, TRIM, WHITE, YELLOW

_CANVAS = Material("canvas", (0.035, 0.055, 0.05), roughness=0.55)
_TIMBER = Material("timber", (0.36, 0.24, 0.12), roughness=0.8)
_GRAVEL = Material("gravel", (0.19, 0.15, 0.11), roughness=0.9)


@dataclass(frozen=True)
class CargoBay:
    """The bounding box available to a cargo body, which is symmetric about y = 0."""

    back_x: float
    front_x: float
    half_width: float
    deck_z: float
    top_z: float

    @property
    def x_range(self) -> tuple[float, float]:
        return self.back_x, self.front_x

    @property
    def length(self) -> float:
        return self.front_x - self.back_x

    @property
    def centre_x(self) -> float:
        return (self.back_x + self.front_x) / 2

    def compute_post_positions(self, spacing: float) -> Array:
        """Compute evenly spaced x coordinates from the back to the front, about `spacing` apart."""
        return np.linspace(self.back_x + 0.035, self.front_x - 0.035, round(self.length / spacing) + 1)


def build_box_body(rng: np.random.Generator, bay: CargoBay) -> Mesh:
    """Build a smooth white box with a stripe and lettering on both sides."""
    title = build_lettering(rng, 0.62 * bay.length, 0.17 * (bay.top_z - bay.deck_z), SECONDARY_PAINT)
    subtitle = build_lettering(rng, 0.5 * bay.length, 0.13, TRIM)
    lettering = title.translate((0, 0, 0.15)) + subtitle.translate((0, 0, -0.25))
    left_lettering = lettering.rotate(Z, 90).translate((0, bay.half_width - 0.015, (bay.deck_z + bay.top_z) / 2))
    stripe = build_block(
        (bay.back_x + 0.05, bay.front_x - 0.05),
        (0, bay.half_width - 0.014),
        (bay.deck_z + 0.2, bay.deck_z + 0.34),
        PAINT,
    )
    body = (_build_half_closed_body(bay, WHITE, ALLOY) + stripe).add_mirror_image()
    return body + (left_lettering + left_lettering.rotate(Z, 180)).translate((bay.centre_x, 0, 0))


def build_ribbed_body(rng: np.random.Generator, bay: CargoBay) -> Mesh:
    """Build a box of corrugated sheet metal, which is painted on long bodies and bare on short ones."""
    panel_material, frame_material = (SECONDARY_PAINT, SECONDARY_PAINT) if bay.length > 8 else (ALLOY, GREY_PANEL)
    ribs = build_block(
        span_around(bay.compute_post_positions(rng.uniform(0.24, 0.32))[1:-1], 0.09),
        (0, bay.half_width - 0.004),
        (bay.deck_z + 0.01, bay.top_z - 0.006),
        panel_material,
    )
    return (_build_half_closed_body(bay, panel_material, frame_material) + ribs).add_mirror_image()


def build_flatbed(rng: np.random.Generator, bay: CargoBay) -> Mesh:
    """Build a flatbed with low sides, a headboard and strapped crates."""
    headboard_top_z = bay.deck_z + 1.25
    bars = build_block(
        (bay.front_x - 0.06, bay.front_x),
        span_around(np.linspace(0.15, bay.half_width - 0.1, 4), 0.05),
        (bay.deck_z, headboard_top_z),
        PAINT,
    )
    rail = build_block(
        (bay.front_x - 0.07, bay.front_x + 0.01), (0, bay.half_width - 0.06), span_around(headboard_top_z, 0.06), PAINT
    )
    x = bay.compute_post_positions(1.05)[2:, None] - 0.6
    y = np.array([-0.45, 0.45]) * bay.half_width
    heights = rng.uniform(0.3, 1.1, (len(x), 2))
    crates = build_block(
        span_around(x, 0.9), span_around(y, 0.8 * bay.half_width), (bay.deck_z, bay.deck_z + heights), _TIMBER
    )
    straps = build_block(
        span_around(x, 0.05),
        span_around(y, 0.8 * bay.half_width + 0.01),
        (bay.deck_z, bay.deck_z + heights + 0.005),
        TRIM,
    )
    return (_build_half_open_body(bay, 0.45, PAINT, 1.1) + bars + rail).add_mirror_image() + crates + straps


def build_tarpaulin_body(rng: np.random.Generator, bay: CargoBay) -> Mesh:
    """Build a high-sided body under a tarpaulin that sags between its hoops."""
    side_height = 0.55 * (bay.top_z - bay.deck_z)
    hem_z = bay.deck_z + side_height - 0.1
    hoop_x = bay.compute_post_positions(0.8)
    profile_y = np.array([1, 1, 0.99, 0.9, 0.5, 0]) * (bay.half_width + 0.02)
    profile_z = np.array(
        [hem_z, (hem_z + bay.top_z) / 2, bay.top_z - 0.28, bay.top_z - 0.16, bay.top_z - 0.05, bay.top_z]
    )
    x = np.linspace(bay.back_x - 0.02, bay.front_x + 0.02, 2 * len(hoop_x) - 1)[:, None]
    y, z = np.r_[profile_y, -profile_y[-2::-1]], np.r_[profile_z, profile_z[-2::-1]]
    rings = np.stack(np.broadcast_arrays(x, y, z), axis=-1)
    rings[1::2, 1:-1, 1:] -= (0, 0.05)  # every second ring lies between two hoops
    rings[1:-1, :, 1:] += rng.normal(0, (0.007, 0.018), rings[1:-1, :, 1:].shape)
    ropes = build_block(
        span_around(hoop_x[1:-1] + 0.2, 0.018),
        span_around(bay.half_width + 0.03, 0.015),
        (bay.deck_z, hem_z + 0.25),
        WHITE,
    )
    half_body = _build_half_open_body(bay, side_height, (PAINT, GREY_PANEL)[rng.integers(2)], 0.65)
    return (half_body + ropes).add_mirror_image() + loft_rings(rings, (_CANVAS, SECONDARY_PAINT)[rng.integers(2)])


def build_tipper(rng: np.random.Generator, bay: CargoBay) -> Mesh:
    """Build a ribbed steel tipper body with a canopy over the cab and a load of gravel."""
    rim_z, front_x = bay.top_z - 0.4, bay.front_x
    headboard = extrude_outline(
        [(front_x - 0.6, rim_z), (front_x, rim_z), (front_x, bay.top_z), (front_x - 0.15, bay.top_z)],
        (0, bay.half_width - 0.02),
        PAINT,
    )
    canopy = build_block(
        (front_x - 0.1, front_x + 0.7), (0, bay.half_width - 0.15), (bay.top_z - 0.06, bay.top_z + 0.005), PAINT
    )
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    ring_scales = np.linspace(1, 0.1, 6)[:, None]
    x, y = (np.clip(1.4 * component, -1, 1) * ring_scales for component in (np.cos(angles), np.sin(angles)))
    z = rim_z - 0.25 + 0.55 * (1 - ring_scales**1.5) + rng.normal(0, 0.03, x.shape)
    load = loft_rings(
        np.stack([bay.centre_x + x * (bay.length / 2 - 0.1), y * (bay.half_width - 0.1), z], axis=-1), _GRAVEL
    )
    half_body = _build_half_open_body(bay, rim_z - bay.deck_z, PAINT, post_spacing=0.6, post_width=0.11)
    return (half_body + headboard + canopy).add_mirror_image() + load


def build_tanker(rng: np.random.Generator, bay: CargoBay) -> Mesh:
    """Build an elliptical tank on cradles, with a walkway, hatches and a ladder."""
    tank_top_z = bay.top_z - 0.15
    centre_z, half_width = (bay.deck_z + tank_top_z) / 2, bay.half_width - 0.03
    profile = [(0, 0.2), (0.012, 0.6), (0.03, 0.88), (0.05, 1), (0.95, 1), (0.97, 0.88), (0.988, 0.6), (1, 0.2)]
    materials = np.full((len(profile) - 1, 24), (WHITE, ALLOY)[rng.integers(2)])
    materials[3, [0, 11, 12, 23]] = PAINT
    tank = lathe_profile((bay.back_x, 0, 0), (bay.front_x, 0, 0), profile, materials, sides=24)
    hoop_x = bay.compute_post_positions(1.5)[1:-1]
    hoop = lathe_profile((-0.04, 0, 0), (0.04, 0, 0), [(0, 1.015), (1, 1.015)], GREY_PANEL, sides=24)
    tank += repeat_mesh(hoop, hoop_x)
    tank = tank.transform(np.diag([1, half_width, tank_top_z - centre_z])).translate((0, 0, centre_z))
    hatch = lathe_profile((0, 0, tank_top_z - 0.05), (0, 0, bay.top_z - 0.03), [(0, 0.25), (1, 0.25)], STEEL, sides=10)

    walkway_x_range = (bay.back_x + 0.4, bay.front_x - 0.4)
    walkway_rail = build_block(walkway_x_range, (0.38, 0.42), (tank_top_z - 0.1, bay.top_z), GREY_PANEL)
    cradles = build_block(
        span_around(hoop_x, 0.2), (0, 0.75 * bay.half_width), (bay.deck_z - 0.1, bay.deck_z + 0.35), STEEL
    )
    hose_tube = build_tube(
        [(x, bay.half_width - 0.12, bay.deck_z + 0.05) for x in walkway_x_range], 0.09, GREY_PANEL, 8
    )
    ladder_x, rung_z = bay.back_x - 0.02, np.arange(bay.deck_z, tank_top_z, 0.28)
    ladder_rail = build_block(span_around(ladder_x, 0.04), (0.2, 0.24), (bay.deck_z - 0.1, bay.top_z), STEEL)
    rungs = build_block(span_around(ladder_x, 0.03), (0, 0.2), span_around(rung_z, 0.03), STEEL)
    left_half = join_meshes([walkway_rail, cradles, hose_tube, ladder_rail, rungs])
    return tank + repeat_mesh(hatch, hoop_x) + left_half.add_mirror_image()


def _build_half_closed_body(bay: CargoBay, panel_material: Material, frame_material: Material) -> Mesh:
    """Build the left half of a closed body with a frame along its edges and a rear door."""
    half_width, deck_z, top_z = bay.half_width, bay.deck_z, bay.top_z
    post_x = np.array([bay.back_x + 0.03, bay.front_x - 0.03])
    rail_z = np.array([deck_z + 0.05, top_z - 0.045])
    roof_bow_x = bay.compute_post_positions(1.2)[1:-1]
    panels = build_block(bay.x_range, (0, half_width - 0.02), (deck_z, top_z - 0.02), panel_material)
    side_rails = build_block(bay.x_range, (half_width - 0.07, half_width), span_around(rail_z, 0.1), frame_material)
    posts = build_block(
        span_around(post_x, 0.1),
        (half_width - 0.08, half_width + 0.004),
        (deck_z - 0.01, top_z + 0.015),
        frame_material,
    )
    end_rails = build_block(
        span_around(post_x[:, None], 0.09), (0, half_width - 0.01), span_around(rail_z, 0.108), frame_material
    )
    roof_bows = build_block(
        span_around(roof_bow_x, 0.03), (0, half_width - 0.03), span_around(top_z - 0.02, 0.012), frame_material
    )
    return join_meshes(
        [panels, side_rails, posts, end_rails, roof_bows, _build_rear_door_hardware(bay), _build_side_reflectors(bay)]
    )


def _build_rear_door_hardware(bay: CargoBay) -> Mesh:
    x, half_width, deck_z, top_z = bay.back_x, bay.half_width, bay.deck_z, bay.top_z
    lock_rod_y = np.array([0.16, 0.55]) * half_width
    hinge_z = np.linspace(deck_z + 0.3, top_z - 0.3, 4)
    seam = build_block((x - 0.006, x), (0, 0.012), (deck_z, top_z), TRIM)
    lock_rods = build_block((x - 0.04, x), span_around(lock_rod_y, 0.03), (deck_z + 0.02, top_z - 0.02), GREY_PANEL)
    hinges = build_block((x - 0.03, x), (half_width - 0.26, half_width - 0.04), span_around(hinge_z, 0.05), STEEL)
    handle = build_block((x - 0.05, x), (0.16 * half_width, 0.42 * half_width), span_around(deck_z + 0.4, 0.04), STEEL)
    return join_meshes([seam, lock_rods, hinges, handle])


def _build_half_open_body(
    bay: CargoBay, height: float, material: Material, post_spacing: float, post_width: float = 0.06
) -> Mesh:
    """Build the left half of an open body whose walls are stiffened by posts and rails."""
    half_width, deck_z, rim_z = bay.half_width, bay.deck_z, bay.deck_z + height
    back_x, front_x = bay.back_x + 0.07, bay.front_x - 0.07
    end_x = np.array([back_x, front_x])
    rail_count = 3 if height < 1 or post_width > 0.1 else 4
    rail_bottom_z, rail_top_z = span_around(np.linspace(deck_z + 0.04, rim_z, rail_count), 0.07)
    post_x_range = span_around(bay.compute_post_positions(post_spacing), post_width)

    floor = build_block((back_x, front_x), (0, half_width - 0.07), (deck_z - 0.04, deck_z + 0.08), STEEL)
    side_wall = build_block((back_x, front_x), (half_width - 0.09, half_width - 0.06), (deck_z, rim_z), material)
    end_walls = build_block(span_around(end_x, 0.03), (0, half_width - 0.07), (deck_z, rim_z), material)
    side_posts = build_block(post_x_range, (half_width - 0.08, half_width), (deck_z - 0.01, rim_z + 0.04), material)
    side_rails = build_block(
        (back_x, front_x), (half_width - 0.1, half_width - 0.01), (rail_bottom_z, rail_top_z), material
    )
    end_rails = build_block(
        span_around(end_x[:, None], 0.12), (0, half_width - 0.02), (rail_bottom_z - 0.004, rail_top_z - 0.004), material
    )
    tailgate_post = build_block(
        (bay.back_x - 0.004, back_x - 0.015), span_around(0.35 * half_width, post_width), (deck_z, rim_z), material
    )
    return join_meshes(
        [floor, side_wall, end_walls, side_posts, side_rails, end_rails, tailgate_post, _build_side_reflectors(bay)]
    )


def _build_side_reflectors(bay: CargoBay) -> Mesh:
    return build_block(
        span_around(bay.compute_post_positions(0.9)[1:-1], 0.35),
        span_around(bay.half_width, 0.016),
        span_around(bay.deck_z + 0.045, 0.045),
        YELLOW,
    )
