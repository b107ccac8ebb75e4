"""The proportions of each family of cars and vans."""

from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class BodyStyle:
    """The dimensions, in metres, and the configuration of a car body."""

    length: float
    width: float
    """Excluding the mirrors."""
    height: float
    wheel_radius: float
    clearance: float
    """The ground clearance."""
    front_overhang: float
    rear_overhang: float
    nose_height: float
    """The height of the bonnet's leading edge."""
    belt_height: float
    """The height of the lower edge of the side windows, at the cowl."""
    belt_rise: float
    """The increase in belt height from the cowl to the tail."""
    bonnet_length: float
    """From the nose to the base of the windscreen."""
    windscreen_setback: float
    """The horizontal distance from the base of the windscreen to its top."""
    boot_length: float
    """From the tail to the base of the rear window."""
    rear_window_setback: float
    roof_drop: float
    """From the roof's highest point to its rear end."""
    pillar_width: float
    """The width of the rearmost pillar."""
    doors_per_side: int = 2
    rear_type: Literal["boot", "hatch", "bed", "doors"] = "hatch"
    cladding_probability: float = 0.0
    """The probability of black cladding, which also makes roof rails more likely."""
    roundness: float = 1.0
    """A multiplier on corner radii and curvatures."""

    @property
    def is_boxy(self) -> bool:
        """Whether the rear half is square, for carrying cargo."""
        return self.rear_type in ("bed", "doors")


# fmt: off
_DIMENSIONS = {
    # The columns are the first 16 fields of BodyStyle.
    "sedan":     (4.62, 1.80, 1.45, 0.325, 0.17, 0.92, 0.98, 0.75, 0.93, 0.10, 1.12, 0.84, 0.44, 0.76, 0.05, 0.11),
    "hatchback": (4.02, 1.74, 1.48, 0.305, 0.17, 0.84, 0.64, 0.76, 0.92, 0.10, 0.92, 0.86, 0.11, 0.46, 0.07, 0.20),
    "suv":       (4.55, 1.85, 1.66, 0.365, 0.24, 0.94, 0.93, 0.90, 1.08, 0.13, 1.12, 0.84, 0.10, 0.52, 0.08, 0.17),
    "estate":    (4.68, 1.80, 1.47, 0.325, 0.17, 0.92, 1.02, 0.75, 0.93, 0.09, 1.16, 0.86, 0.11, 0.52, 0.06, 0.13),
    "mpv":       (4.45, 1.79, 1.64, 0.320, 0.18, 0.88, 0.84, 0.82, 1.00, 0.12, 0.90, 0.98, 0.09, 0.38, 0.07, 0.15),
    "coupe":     (4.48, 1.83, 1.35, 0.335, 0.14, 0.90, 0.90, 0.68, 0.89, 0.09, 1.34, 0.86, 0.38, 1.10, 0.05, 0.11),
    "pickup":    (5.30, 1.86, 1.80, 0.385, 0.33, 0.94, 1.24, 1.07, 1.21, 0.06, 1.24, 0.68, 1.60, 0.16, 0.02, 0.15),
    "van":       (5.10, 1.94, 2.05, 0.335, 0.22, 0.94, 0.98, 0.98, 1.22, 0.02, 0.72, 0.86, 0.03, 0.10, 0.00, 0.16),
}
# fmt: on
BODY_STYLES = {
    "sedan": BodyStyle(*_DIMENSIONS["sedan"], rear_type="boot"),
    "hatchback": BodyStyle(*_DIMENSIONS["hatchback"]),
    "suv": BodyStyle(*_DIMENSIONS["suv"], cladding_probability=0.8),
    "estate": BodyStyle(*_DIMENSIONS["estate"], cladding_probability=0.3),
    "mpv": BodyStyle(*_DIMENSIONS["mpv"], cladding_probability=0.2),
    "coupe": BodyStyle(*_DIMENSIONS["coupe"], doors_per_side=1, rear_type="boot"),
    "pickup": BodyStyle(*_DIMENSIONS["pickup"], rear_type="bed", cladding_probability=0.6),
    "van": BodyStyle(*_DIMENSIONS["van"], doors_per_side=1, rear_type="doors", cladding_probability=0.5),
}
_RELATIVE_JITTER = {
    "length": 0.05,
    "width": 0.035,
    "wheel_radius": 0.04,
    "bonnet_length": 0.1,
    "windscreen_setback": 0.13,
    "boot_length": 0.14,
    "front_overhang": 0.05,
    "rear_overhang": 0.06,
    "clearance": 0.1,
    "rear_window_setback": 0.25,
    "belt_rise": 0.35,
    "roof_drop": 0.35,
    "pillar_width": 0.35,
    "roundness": 0.25,
    "height": 0.02,
    "nose_height": 0.03,
}
"""The maximum relative deviation of each field between the variants of a family."""


def sample_style_variant(style: BodyStyle, rng: np.random.Generator) -> BodyStyle:
    """Sample a variant of `style` with jittered dimensions. A van may also get a high roof and a longer body."""
    height_scale = rng.uniform(0.97, 1.03)
    jittered_values = {
        field.name: getattr(style, field.name) * (1 + _RELATIVE_JITTER[field.name] * rng.uniform(-1, 1))
        for field in fields(style)
        if field.name in _RELATIVE_JITTER
    }
    style = replace(style, **jittered_values)
    extra_roof_height = rng.choice([0, 0, 0.2, 0.45]) if style.rear_type == "doors" else 0
    return replace(
        style,
        length=style.length + 1.5 * extra_roof_height,
        height=style.height * height_scale + extra_roof_height,
        belt_height=style.belt_height * height_scale,
        nose_height=style.nose_height * height_scale,
    )
