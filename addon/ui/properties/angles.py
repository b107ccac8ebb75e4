"""Angle fields. Blender shows a unit only for radians, but scene files and scripts use degrees."""

import math
from typing import Any

import numpy as np
from bpy import props

from .tooltips import UNIT_PRECISION, Tooltip

RADIANS_SUFFIX = "_radians"
_DEGREE_STEP = 100
"""Blender's `step` is in hundredths of a degree."""
_DEGREE_DECIMALS = 4
"""The rounding that removes the float32 error of the conversion."""


def create_radians_property(
    key: str, tooltip: Tooltip, size: int, limits_degrees: tuple[float, float], default_degrees: Any
) -> dict[str, Any]:
    """Return the property `KEY_radians`, which reads and writes the property `KEY` of the same group.

    Args:
        size: The length of a vector property, or 0 for a scalar.
    """

    def set_radians(group: Any, radians: Any) -> None:
        degrees, previous_degrees = np.degrees(radians), np.array(getattr(group, key))
        is_edited = abs(degrees - previous_degrees) > 10**-_DEGREE_DECIMALS
        setattr(group, key, np.where(is_edited, degrees.round(_DEGREE_DECIMALS), previous_degrees).tolist())

    options: dict[str, Any] = {"size": size} if size else {}
    if default_degrees is not None:
        options["default"] = np.radians(default_degrees).tolist()
    radians_property = (props.FloatVectorProperty if size else props.FloatProperty)(
        name=tooltip.label,
        description=tooltip.description,
        unit="ROTATION",
        min=math.radians(limits_degrees[0]),
        max=math.radians(limits_degrees[1]),
        step=_DEGREE_STEP,
        precision=UNIT_PRECISION,
        options=set(),
        get=lambda group: np.radians(getattr(group, key)).tolist(),
        set=set_radians,
        **options,
    )
    return {key + RADIANS_SUFFIX: radians_property}
