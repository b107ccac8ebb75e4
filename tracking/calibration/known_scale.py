"""A measurement by the user that fixes the scale: the height of the camera, or a length on the ground."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...addon.core.geometry.camera import Camera
from ...addon.core.geometry.ground_plane import backproject_points
from ...common.arrays import Array
from ...common.errors import SitesynthError, prefix_errors

LENGTH_RANGE_M = (0.05, 5000)

_MEASUREMENT_STD = 0.005
"""Relative to the length."""
_PIXEL_STD = 1.0
_MIN_SPAN_PX = 10
_MIN_RAY_DESCENT = 1e-4


@dataclass(frozen=True)
class KnownHeight:
    """The height of the camera above the ground."""

    metres: float
    description: ClassVar[str] = "the known camera height"

    def __post_init__(self) -> None:
        _check_metres(self.description, self.metres)

    def check_camera(self, camera: Camera) -> None:
        """Do nothing: any camera has a height."""

    def measure_metres(self, camera: Camera) -> float:
        """Return the value of `metres` that `camera` implies."""
        return float(camera.position[2])

    def compute_relative_std(self, camera: Camera) -> float:
        return _MEASUREMENT_STD


@dataclass(frozen=True)
class KnownLength:
    """The distance between two points on the ground, which are given as (x, y) pixels."""

    pixels: tuple[tuple[float, float], tuple[float, float]]
    metres: float
    description: ClassVar[str] = "the known length"

    def __post_init__(self) -> None:
        _check_metres(self.description, self.metres)
        if not (span := math.dist(*self.pixels)) >= _MIN_SPAN_PX:
            raise SitesynthError(f"{self.description} must span >= {_MIN_SPAN_PX} px, got {span:.1f} px")

    def check_camera(self, camera: Camera) -> None:
        """Raise SitesynthError unless both pixels are in the image of `camera`, and on its ground."""
        width, height = camera.size
        with prefix_errors(self.description):
            for x, y in self.pixels:
                if not (-1 <= x <= width and -1 <= y <= height):
                    raise SitesynthError(f"the pixel ({x:g}, {y:g}) is outside the frames of {width}x{height}")
            backproject_points(camera, np.array(self.pixels))

    def measure_metres(self, camera: Camera) -> float:
        """Return the value of `metres` that `camera` implies."""
        return float(measure_ground_lengths(camera, np.array(self.pixels)))

    def compute_relative_std(self, camera: Camera) -> float:
        """Propagate the error of the pixels, which is large near the horizon."""
        shifted_pixels = np.array(self.pixels) + _PIXEL_STD * np.eye(4).reshape(4, 2, 2)
        errors = np.log(measure_ground_lengths(camera, shifted_pixels) / self.measure_metres(camera))
        return math.hypot(_MEASUREMENT_STD, *errors)


KnownScale = KnownHeight | KnownLength


def parse_known_length(text: str) -> KnownLength:
    """Parse "X1,Y1,X2,Y2,METRES"."""
    try:
        start_x, start_y, end_x, end_y, metres = map(float, text.split(","))
    except ValueError:
        raise SitesynthError(f"the known length must be five numbers, X1,Y1,X2,Y2,METRES, got {text!r}") from None
    return KnownLength(((start_x, start_y), (end_x, end_y)), metres)


def _check_metres(description: str, metres: float) -> None:
    minimum, maximum = LENGTH_RANGE_M
    if not minimum <= metres <= maximum:
        raise SitesynthError(f"{description} must be from {minimum} to {maximum} m, got {metres:g}")


def measure_ground_lengths(camera: Camera, pixels: Array) -> Array:
    """Measure between (..., 2, 2) pairs of pixels. A trial camera may put one above the horizon, so it never raises."""
    rays = camera.compute_rays(pixels)
    points = camera.position[2] * rays[..., :2] / np.maximum(-rays[..., 2:], _MIN_RAY_DESCENT)
    return np.linalg.norm(points[..., 1, :] - points[..., 0, :], axis=-1)
