"""Classification of a model by its name, proportions and roof profile."""

import numpy as np

from .name_matching import has_keyword, match_material_or_part_names
from .raw_model import RawModel
from .surface_samples import SurfaceSamples
from .up_axis import BodyType

BODY_TYPE_BY_CATEGORY = {
    "car": BodyType.FOUR_WHEELER,
    "van": BodyType.FOUR_WHEELER,
    "lorry": BodyType.FOUR_WHEELER,
    "bus": BodyType.FOUR_WHEELER,
    "motorcycle": BodyType.TWO_WHEELER,
    "bicycle": BodyType.TWO_WHEELER,
    "person": BodyType.PERSON,
}
TITLE_PATTERNS = {
    "bus": "(mini|school|city|auto)?bus|buses|coach",
    "van": "van|ambulance|camper",
    "lorry": "lorry|semi|hgv|tanker|tipper",
    "motorcycle": "motor ?(cycle|bike)|moped|scooter",
    "bicycle": "bicycle|cyclist|bmx",
    "car": "car|sedan|saloon|hatchback|suv|coupe|estate|mpv|minivan|pick ?up|taxi|limo(usine)?",
    "person": "person|people|human|(wo)?m[ae]n|(fe)?male|boy|girl|child|kid|pedestrian|worker",
}
"""In order of precedence."""
_ENGINE_PATTERN = "engine|exhaust|tank|muffler"
_MAX_BICYCLE_TYRE_WIDTH_RATIO = 0.04
"""Relative to the model's length."""


def estimate_category(raw_model: RawModel, samples: SurfaceSamples, body_type: BodyType, title: str) -> str:
    """Return the category of a model whose `samples` are upright and aligned with the X axis.

    A keyword in `title` decides if its category has the same `body_type`. Otherwise the shape decides.
    """
    if body_type is BodyType.PERSON:
        return "person"
    for category, pattern in TITLE_PATTERNS.items():
        if BODY_TYPE_BY_CATEGORY[category] is body_type and has_keyword(title, pattern):
            return category
    if body_type is BodyType.TWO_WHEELER:
        return _classify_two_wheeler(raw_model, samples)
    return _classify_four_wheeler(samples, is_named_truck=has_keyword(title, "truck"))


def _classify_two_wheeler(raw_model: RawModel, samples: SurfaceSamples) -> str:
    if match_material_or_part_names(raw_model, _ENGINE_PATTERN).any():
        return "motorcycle"
    x, _, z = samples.normalized_points.T
    tyre_y = samples.points[(abs(x) > 0.4) & (z < 0.2), 1]
    has_narrow_tyres = len(tyre_y) > 0 and np.ptp(tyre_y) < _MAX_BICYCLE_TYRE_WIDTH_RATIO * samples.size[0]
    return "bicycle" if has_narrow_tyres else "motorcycle"


def _classify_four_wheeler(samples: SurfaceSamples, is_named_truck: bool) -> str:
    length, _, height = samples.size
    width = max(samples.measure_height_band(0.15, 0.45)[1], 1e-6 * length)  # measured below the mirrors
    length_ratio, height_ratio = length / width, height / width

    _, y, z = samples.normalized_points.T
    roof_profile = samples.compute_max_profile(z * (abs(y) < 0.25))
    high_roof_fraction = np.mean(roof_profile > 0.85)
    min_roof_height = roof_profile[4:-4].min()
    # The deepest dip between two higher sections, such as the gap between a cab and a cargo box.
    envelope = np.minimum(np.maximum.accumulate(roof_profile), np.maximum.accumulate(roof_profile[::-1])[::-1])
    roof_gap_depth = np.max(envelope - roof_profile)

    if length_ratio > 3.1 and min_roof_height > 0.91 and roof_gap_depth < 0.04 and not is_named_truck:
        return "bus"
    if (
        height_ratio < 0.99
        or (height_ratio < 1.05 and high_roof_fraction < 0.74)
        or (height_ratio < 1.2 and high_roof_fraction < 0.45)
    ):
        return "car"
    is_cab_over = min_roof_height > 0.72 and (length_ratio > 2.55 or is_named_truck)
    if is_cab_over or roof_gap_depth > 0.08 or length_ratio > 3.4 or height_ratio > 1.5:
        return "lorry"
    return "van"
