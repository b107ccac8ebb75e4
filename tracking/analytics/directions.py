"""Headings on the ground, in degrees counter-clockwise from +X, and their names as seen from the camera."""

import numpy as np
from numpy.typing import ArrayLike

from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array

_DIRECTION_NAMES = ("away", "away-left", "left", "towards-left", "towards", "towards-right", "right", "away-right")


def compute_heading(vector: Array) -> float:
    return float(np.degrees(np.arctan2(vector[1], vector[0])) % 360)


def subtract_headings(headings_deg: ArrayLike, other_headings_deg: ArrayLike) -> Array:
    """Return the differences in [-180, 180). A turn to the left is positive."""
    return (np.subtract(headings_deg, other_headings_deg) + 180) % 360 - 180


def describe_direction(heading_deg: float, camera: Camera) -> str:
    sector_count = len(_DIRECTION_NAMES)
    return _DIRECTION_NAMES[round((heading_deg - camera.heading) / 360 * sector_count) % sector_count]
