"""Routes: paths that begin and end out of view, so that no object appears or disappears in the image."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....common.arrays import Array, Mask, Points2D
from .detours import find_detour
from .paths import GroundPath, heading_to_direction
from .view import CameraView

_EXTENSION_DISTANCES_M = np.concatenate([np.arange(0, 40, 0.5), np.arange(40, 1000, 4)])
_DETOUR_RADIUS_FACTOR = 0.9
"""The radius of a detour's turn, as a multiple of the object's length."""


class Stop(NamedTuple):
    """An arc length that the centre of an object does not pass during [start_s, end_s)."""

    arc_length: float
    start_s: float
    end_s: float


class Signal(NamedTuple):
    """A stop line at the (2,) `position`. Its red phases last `red_s`, and begin at `offset_s` plus whole periods."""

    position: Points2D
    offset_s: float
    red_s: float
    period_s: float


@dataclass(frozen=True, eq=False)
class Route:
    """The path of an object's centre.

    Attributes:
        path: The whole path.
        has_entry: Whether it starts out of view. If not, only an object that exists from the start can use it.
        has_exit: Whether it ends out of view. If not, an object stops at its end and stays.
        signals: The stop lines on it.
        lane_width: The width in metres of the corridor that the object may use, or 0 to keep to the path.
    """

    path: GroundPath
    has_entry: bool = True
    has_exit: bool = True
    signals: tuple[Signal, ...] = ()
    lane_width: float = 0.0


class Router:
    """Extends paths until they are out of view.

    Args:
        view: The view of the clip.
        size: The (length, width, height) of the largest object, in metres.
        obstacles: The footprints of structures and fixed objects.
        avoided_ground: Ground that only a drawn lane or a parking vehicle may enter.
    """

    def __init__(self, view: CameraView, size: Array, obstacles: BaseGeometry, avoided_ground: BaseGeometry) -> None:
        self.view = view
        self.size = size
        self._blocked_ground = obstacles.buffer(size[1] / 2)
        self._closed_ground = self._blocked_ground.union(avoided_ground.buffer(size[1] / 2))
        shapely.prepare([self._blocked_ground, self._closed_ground])

    def passes_obstacles(self, points: Points2D) -> bool:
        """Check that an object which follows the polyline touches no obstacle."""
        return not self._blocked_ground.intersects(shapely.linestrings(points))

    def is_clear(self, points: Points2D) -> bool:
        """Check that an object which follows the polyline touches neither an obstacle nor avoided ground."""
        return not self._closed_ground.intersects(shapely.linestrings(points))

    def build_route(self, path: GroundPath, *, allow_detours: bool = True) -> Route:
        """Extend `path` at both ends, straight on if possible. An end that obstacles enclose stays in view."""
        points, heading = path.points, path.headings[0] + np.pi
        with_entry = self._extend_points(points[::-1], heading, allow_detours)
        points = points if with_entry is None else with_entry[::-1]
        with_exit = self._extend_points(points, path.headings[-1], allow_detours)
        points = points if with_exit is None else with_exit
        return Route(GroundPath(points), has_entry=with_entry is not None, has_exit=with_exit is not None)

    def compute_stray_fraction(self, route: Route, area: BaseGeometry) -> float:
        """Compute the fraction of the route's length in the image that is outside `area`, or 1 if it has none."""
        points = route.path.points
        pixel_lengths = self.view.compute_pixel_lengths(points)
        if not pixel_lengths.any():
            return 1.0
        return float(np.average(~shapely.contains_xy(area, *points.T), weights=pixel_lengths))

    def _extend_points(self, points: Points2D, heading: float, allow_detours: bool) -> Points2D | None:
        """Continue a polyline that ends with `heading` until it is out of view, or return None if that is blocked."""
        extension = points[-1] + np.outer(_EXTENSION_DISTANCES_M, heading_to_direction(heading))
        hidden_indices = np.flatnonzero(self._is_hidden(extension, np.full(len(extension), heading)))
        extension = extension[: max(hidden_indices[0], 1) + 1] if len(hidden_indices) else extension
        if self.is_clear(extension):
            return np.vstack([points, extension])
        if not allow_detours:
            return None

        path, radius = GroundPath(points), _DETOUR_RADIUS_FACTOR * self.size[0]
        # A path that ends just before an obstacle leaves no room to turn, so the detour may begin earlier.
        for arc_length in np.maximum(path.length - radius * np.arange(3), path.length / 2):
            start, heading = path.interpolate_points(arc_length), float(path.interpolate_headings(arc_length))
            if (detour := find_detour(start, heading, radius, self._is_free, self._is_hidden)) is not None:
                return np.vstack([path.slice_points(0, arc_length), detour])
        return None

    def _is_hidden(self, positions: Points2D, headings: Array) -> Mask:
        return ~self.view.is_noticeable(positions, headings, self.size)

    def _is_free(self, positions: Points2D, headings: Array) -> Mask:
        """Check the centres, and points towards the front and the rear."""
        half_axis_length = max(self.size[0] - self.size[1], 0) / 2
        offsets = np.linspace(-half_axis_length, half_axis_length, 5)[:, None, None] * heading_to_direction(headings)
        return ~shapely.contains_xy(self._closed_ground, *np.moveaxis(positions + offsets, -1, 0)).any(axis=0)
