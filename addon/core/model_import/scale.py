"""Estimation of a file's length unit from the real-world size range of the model's category."""

from typing import NamedTuple

import numpy as np

from ....common.arrays import Array, Vector
from ....common.errors import SitesynthError
from .category import BODY_TYPE_BY_CATEGORY
from .name_matching import has_keyword
from .up_axis import BodyType

MAX_MODEL_SIZE_M = 60.0
MIN_MODEL_SIZE_M = 0.1
METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
_MIN_ATYPICAL_SIZE_RATIO = 0.3
_MAX_TRUSTED_SIZE_M = 20.0
"""For a format that is in metres. A larger model is more often an export from inches or centimetres."""
_MAX_TRUSTED_UNITLESS_SIZE = MIN_MODEL_SIZE_M / METRES_PER_UNIT["cm"]
"""For a format without a unit. A larger value would be a valid size in centimetres too."""
_CANDIDATE_UNITS_M = (1.0, 0.01, 0.001, 0.0254, 100.0)
"""100 corrects a file to which the conversion from centimetres was applied twice."""


class UnitEstimate(NamedTuple):
    metres_per_unit: float
    is_standard_unit: bool


class _SizePrior(NamedTuple):
    """(length, width, height) in metres, including mirrors."""

    minimum: Vector
    typical: Vector
    maximum: Vector

    def contains(self, size_m: Array) -> bool:
        return bool(((size_m >= self.minimum) & (size_m <= self.maximum)).all())


_SIZE_PRIORS = {
    "car": _SizePrior((3.3, 1.35, 0.95), (4.4, 1.9, 1.5), (6.6, 2.7, 2.3)),
    "city car": _SizePrior((2.3, 1.2, 1.42), (2.8, 1.7, 1.55), (3.3, 1.95, 1.7)),
    "van": _SizePrior((3.3, 1.4, 1.6), (5.3, 2.2, 2.2), (7.8, 3.0, 3.2)),
    "lorry": _SizePrior((4.6, 1.8, 2.0), (8.0, 2.7, 3.3), (26.0, 3.5, 4.8)),
    "bus": _SizePrior((5.5, 2.0, 2.3), (11.5, 2.8, 3.2), (25.0, 3.5, 4.8)),
    "motorcycle": _SizePrior((1.5, 0.4, 0.8), (2.05, 0.8, 1.3), (2.9, 1.3, 2.2)),
    "bicycle": _SizePrior((1.4, 0.3, 0.8), (1.75, 0.6, 1.3), (2.2, 0.9, 2.2)),
    "person": _SizePrior((0, 0, 1.55), (0.3, 0.5, 1.72), (9, 9, 2.1)),
    "child": _SizePrior((0, 0, 0.8), (0.2, 0.4, 1.3), (9, 9, 1.7)),
}
_DIMENSION_WEIGHTS = {
    BodyType.FOUR_WHEELER: (0.5, 0.25, 0.25),
    BodyType.TWO_WHEELER: (1, 0, 0),
    BodyType.PERSON: (0, 0, 1),
}
"""The weights of length, width and height in the geometric mean of their scale factors."""


def estimate_unit(size: Array, category: str, title: str) -> UnitEstimate:
    """Select the standard unit that gives a plausible size, or else scale to the category's typical size.

    Args:
        size: (length, width, height) in the file's unit.
        category: The model's category.
        title: The model's descriptive name. "child" or "kid" in it selects a smaller size range for a person.
    """
    is_child = category == "person" and has_keyword(title, "child|kid")
    prior = _SIZE_PRIORS["child" if is_child else category]
    typical_scale = float(np.prod((prior.typical / size) ** _DIMENSION_WEIGHTS[BODY_TYPE_BY_CATEGORY[category]]))

    accepted_priors = [prior, _SIZE_PRIORS["city car"]] if category == "car" else [prior]
    plausible_units = [
        unit for unit in _CANDIDATE_UNITS_M if any(accepted.contains(size * unit) for accepted in accepted_priors)
    ]
    if not plausible_units:
        return UnitEstimate(typical_scale, is_standard_unit=False)
    return UnitEstimate(min(plausible_units, key=lambda unit: abs(np.log(unit / typical_scale))), is_standard_unit=True)


def is_plausible_in_metres(size: Array, category: str) -> bool:
    """Return whether an atypical member of `category`, such as a forklift among lorries, may have `size` in metres."""
    prior = _SIZE_PRIORS[category]
    return bool(size.max() >= _MIN_ATYPICAL_SIZE_RATIO * max(prior.typical) and (size <= prior.maximum).all())


def check_size_in_metres(size: Array, format_has_unit: bool) -> None:
    """Raise SitesynthError unless the (3,) `size` of a model without a size prior can be taken as metres."""
    max_size = _MAX_TRUSTED_SIZE_M if format_has_unit else _MAX_TRUSTED_UNITLESS_SIZE
    if not MIN_MODEL_SIZE_M <= size.max() <= max_size:
        raise SitesynthError(
            f"the real size is ambiguous: the model measures {' x '.join(f'{side:.3g}' for side in size)} units, and "
            f"only a longest side of {MIN_MODEL_SIZE_M:g} to {max_size:g} is taken as metres; "
            "set its length or height in metres, or its unit"
        )


def format_unit(metres_per_unit: float) -> str:
    """Return the unit's symbol, such as "cm", or else its length in metres."""
    symbols = (symbol for symbol, metres in METRES_PER_UNIT.items() if metres == metres_per_unit)
    return next(symbols, f"{metres_per_unit:.4g} m")
