"""The shape of a car as approximate signed distance fields, which are negative inside it.

Lengths are in metres. The tail is at x = 0 and the nose at x = `style.length`.
"""

from dataclasses import dataclass

import numpy as np

from ...common.arrays import Array
from ..mesh import X, Y, Z
from ..primitives import intersect_smoothly
from .styles import BodyStyle

ARCH_GAP_M = 0.045
"""The radial gap between a tyre and its wheel arch."""


@dataclass(frozen=True)
class BodySdf:
    """The surfaces of one car body. Each `compute_*_distance` method maps (..., 3) points to (...) distances."""

    style: BodyStyle
    crease_offset: float
    """The distance from the belt down to the widest line of the flank."""
    scallop_depth: float
    """The depth of the concavity in the lower doors."""
    bulge_height: float
    """The height of the raised centre of the bonnet."""

    @property
    def half_width(self) -> float:
        return self.style.width / 2

    @property
    def axle_positions(self) -> tuple[float, float]:
        """The x coordinates of the rear and the front axle."""
        return self.style.rear_overhang, self.style.length - self.style.front_overhang

    @property
    def cowl_x(self) -> float:
        """The x coordinate of the base of the windscreen."""
        return self.style.length - self.style.bonnet_length

    @property
    def bumper_height(self) -> float:
        """The height at which the car is longest."""
        return 0.45 * self.style.clearance + 0.52 * self.style.nose_height

    def compute_belt_height(self, x: Array | float) -> Array:
        return self.style.belt_height + self.style.belt_rise * np.clip(1 - x / self.cowl_x, 0, 1)

    def compute_wheel_arch_distance(self, points: Array) -> Array:
        """Compute the distance to the nearer wheel arch, in side view."""
        rear_x, front_x = self.axle_positions
        offset_x = abs(points[..., X] - (rear_x + front_x) / 2) - (front_x - rear_x) / 2
        offset_z = np.maximum(points[..., Z] - self.style.wheel_radius, 0)
        return np.hypot(offset_x, offset_z) - self.style.wheel_radius - ARCH_GAP_M

    def compute_body_distance(self, points: Array) -> Array:
        """Compute the distance to the lower body, which excludes the greenhouse."""
        style = self.style
        bonnet_fraction = np.clip((points[..., X] - self.cowl_x) / style.bonnet_length, 0, 1)
        edge_radius = (0.07 + 0.09 * bonnet_fraction) * style.roundness
        return intersect_smoothly(
            self.compute_perimeter_distance(points), self.compute_deck_distance(points), edge_radius
        )

    def compute_perimeter_distance(self, points: Array) -> Array:
        """Compute the distance to the flanks, the nose and the tail."""
        end_distance = np.maximum(self.compute_nose_distance(points), self.compute_tail_distance(points))
        corner_radius = np.where(points[..., X] > self.style.length / 2, 0.3, 0.12 if self.style.is_boxy else 0.24)
        return intersect_smoothly(
            self.compute_flank_distance(points), end_distance, corner_radius * self.style.roundness
        )

    def compute_flank_distance(self, points: Array) -> Array:
        style, x, z = self.style, points[..., X], points[..., Z]
        belt_z = self.compute_belt_height(x)
        relative_z = (z - style.clearance) / (belt_z - style.clearance)
        crease_fraction = 1 - self.crease_offset / (style.belt_height - style.clearance)
        inset = np.interp(
            relative_z,
            [0, 0.13, 0.27, 0.58, crease_fraction - 0.07, crease_fraction, 1, 1.3],
            [0.05, 0.022, 0.022 + self.scallop_depth, 0.012, 0.014, 0.004, 0.05, 0.16],
        )
        arch_flare = np.clip(1.15 - self.compute_wheel_arch_distance(points) / 0.14, 0, 1)
        return (
            abs(points[..., Y])
            - self._compute_tapered_half_width(x)
            + inset
            - (inset + 0.006) * arch_flare * arch_flare * (3 - 2 * arch_flare)
        )

    def compute_deck_distance(self, points: Array) -> Array:
        """Compute the distance to the bonnet, the boot lid and the surface at belt height between them."""
        style, x = self.style, points[..., X]
        relative_y = abs(points[..., Y]) / self.half_width
        bonnet_fraction = np.maximum(x - self.cowl_x + 0.2, 0) / (style.bonnet_length + 0.2)
        nose_drop = style.belt_height + 0.025 - style.nose_height
        deck_z = self.compute_belt_height(x) + 0.055 - nose_drop * bonnet_fraction * (0.35 + 0.65 * bonnet_fraction)
        bulge_mask = np.clip((0.72 - 0.3 * bonnet_fraction - relative_y) * 7, 0, 1)
        deck_z += self.bulge_height * bulge_mask * np.minimum(bonnet_fraction * 4, 1) * (1.1 - bonnet_fraction)
        if style.rear_type == "boot":
            deck_z -= 0.04 * np.clip(1 - x / 0.7, 0, 1) ** 2
        return points[..., Z] - deck_z + (0.06 + 0.025 * np.minimum(bonnet_fraction, 1)) * relative_y * relative_y

    def compute_nose_distance(self, points: Array) -> Array:
        style, relative_y = self.style, abs(points[..., Y]) / self.half_width
        heights = [
            style.clearance,
            style.clearance + 0.07,
            self.bumper_height,
            self.bumper_height + 0.07,
            style.nose_height + 0.2,
        ]
        rake = np.interp(points[..., Z], heights, [0.06, 0.02, 0, 0.02, 0.17 * style.roundness])
        plan_curvature = 0.35 * style.roundness * relative_y * relative_y * (0.6 + 0.4 * relative_y)
        return points[..., X] - style.length + rake + plan_curvature

    def compute_tail_distance(self, points: Array) -> Array:
        style, relative_y = self.style, abs(points[..., Y]) / self.half_width
        bumper_top_z = self.bumper_height + 0.14
        curvature_scale = 0.3 if style.is_boxy else 1
        heights = [
            style.clearance,
            style.clearance + 0.2,
            bumper_top_z - 0.04,
            bumper_top_z + 0.03,
            style.belt_height,
            style.belt_height + 0.2,
        ]
        rake = np.interp(
            points[..., Z], heights, [0.14, 0.02, 0, 0.05, 0.05 + 0.02 * curvature_scale, 0.05 + 0.07 * curvature_scale]
        )
        return rake + 0.2 * curvature_scale * style.roundness * relative_y * relative_y - points[..., X]

    def compute_cabin_distance(self, points: Array) -> Array:
        """Compute the distance to the greenhouse."""
        end_distance = np.maximum(self.compute_windscreen_distance(points), self.compute_rear_window_distance(points))
        profile_distance = intersect_smoothly(
            end_distance, self.compute_roof_distance(points), 0.09 * self.style.roundness
        )
        belt_points = np.minimum(points, (np.inf, np.inf, self.style.belt_height))
        cabin_distance = intersect_smoothly(profile_distance, self.compute_side_window_distance(points), 0.1)
        return np.maximum(cabin_distance, self.compute_perimeter_distance(belt_points) + 0.012)

    def compute_side_window_distance(self, points: Array) -> Array:
        x = points[..., X]
        relative_z = np.maximum(self._compute_greenhouse_fraction(points), -0.1)
        tumblehome = (0.11 if self.style.rear_type == "doors" else 0.19) * relative_z * (0.7 + 0.3 * relative_z)
        rear_taper = 0 if self.style.is_boxy else 0.09 * np.clip(1 - x / self.cowl_x * 2, 0, 1) ** 2
        return abs(points[..., Y]) - self._compute_tapered_half_width(x) + 0.068 + tumblehome + rear_taper

    def compute_roof_distance(self, points: Array) -> Array:
        style = self.style
        front_x, rear_x = self.cowl_x - style.windscreen_setback, style.boot_length + style.rear_window_setback
        peak_x = front_x - min(0.55, 0.45 * (front_x - rear_x))
        offset_x = points[..., X] - peak_x
        drop = np.where(offset_x > 0, 0.12, style.roof_drop / max(peak_x - rear_x, 1.1) ** 2) * offset_x * offset_x
        return points[..., Z] - style.height + drop + 0.07 * (points[..., Y] / self.half_width) ** 2

    def compute_windscreen_distance(self, points: Array) -> Array:
        return self._compute_pane_distance(points, points[..., X] - self.cowl_x, self.style.windscreen_setback, 0.3)

    def compute_rear_window_distance(self, points: Array) -> Array:
        sweep = 0.05 if self.style.is_boxy else 0.27 * self.style.roundness
        return self._compute_pane_distance(
            points, self.style.boot_length - points[..., X], self.style.rear_window_setback, sweep
        )

    def _compute_pane_distance(self, points: Array, base_offset: Array, setback: float, sweep: float) -> Array:
        """Compute the distance to the windscreen or the rear window.

        `base_offset` is the outward distance of `points` from the pane's base, along x. `setback` and `sweep` are how
        far the pane recedes at the roof and at the sides.
        """
        relative_y = points[..., Y] / self.half_width
        relative_z = np.maximum(self._compute_greenhouse_fraction(points) - 0.08, -0.02 if setback < 0.6 else -1)
        gradient_norm = np.hypot(1, setback / (self.style.height - self.style.belt_height))
        return (
            base_offset + setback * relative_z * (0.86 + 0.24 * relative_z) + sweep * relative_y * relative_y
        ) / gradient_norm

    def _compute_greenhouse_fraction(self, points: Array) -> Array:
        """Compute the normalized height of `points`: 0 at the belt and 1 at the roof."""
        belt_z = self.compute_belt_height(points[..., X])
        return (points[..., Z] - belt_z) / (self.style.height - belt_z)

    def _compute_tapered_half_width(self, x: Array) -> Array:
        relative_x = 2 * x / self.style.length - 1
        if self.style.is_boxy:
            relative_x = np.maximum(relative_x, 0)
        return self.half_width - 0.006 - 0.08 * relative_x * relative_x * relative_x * relative_x
