"""Counts of the trips that cross a line on the ground."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array, Points2D
from .directions import compute_heading, describe_direction
from .flows import Flow, Passage
from .trips import Trip

MIN_RETURN_DISTANCE_M = 1.0
"""Crossing and returning counts only if the object gets so far from the line in between."""


class _Crossing(NamedTuple):
    step_index: int
    is_leftward: bool
    """Whether the object goes to the left side of the line, as seen along it."""


def count_crossings(name: str, line: Points2D, trips: Sequence[Trip], camera: Camera) -> list[Flow]:
    """Return the two flows across an (N, 2) polyline. Stationary objects never count."""
    line_string = shapely.LineString(line)
    passages: dict[bool, list[Passage]] = {True: [], False: []}
    for trip in trips:
        if trip.is_travelling:
            path = trip.build_path()
            # Step i of the path is taken between the departure from waypoint i - 1 and the arrival at waypoint i.
            times_s = trip.waypoints[:, :2].ravel()
            step_times_s = np.pad(times_s, 1, "edge").reshape(-1, 2).mean(axis=1)
            for crossing in _remove_short_returns(_iter_crossings(path, line), path, line_string):
                passages[crossing.is_leftward].append(Passage(float(step_times_s[crossing.step_index]), trip))
    return [
        Flow("line", name, direction, sorted(passages[is_leftward], key=lambda passage: passage.time_s))
        for is_leftward, direction in zip((True, False), _describe_directions(line_string, camera), strict=True)
    ]


def _iter_crossings(path: Points2D, line: Points2D) -> Iterator[_Crossing]:
    is_path_left, is_line_left = _is_left_of_segments(path, line), _is_left_of_segments(line, path).T
    is_crossing = (is_path_left[:-1] != is_path_left[1:]) & (is_line_left[:, :-1] != is_line_left[:, 1:])
    for step_index, segment_index in np.argwhere(is_crossing).tolist():
        yield _Crossing(step_index, bool(is_path_left[step_index + 1, segment_index]))


def _is_left_of_segments(points: Points2D, polyline: Points2D) -> Array:
    """Return (point count, segment count) flags. A point on a segment counts as right, so a crossing counts once."""
    segments, offsets = np.diff(polyline, axis=0), points[:, None] - polyline[:-1]
    return segments[:, 0] * offsets[..., 1] > segments[:, 1] * offsets[..., 0]


def _remove_short_returns(crossings: Iterator[_Crossing], path: Points2D, line: shapely.LineString) -> list[_Crossing]:
    kept: list[_Crossing] = []
    for crossing in crossings:
        if kept and kept[-1].is_leftward != crossing.is_leftward:
            excursion = shapely.points(path[kept[-1].step_index + 1 : crossing.step_index + 1])
            if shapely.distance(excursion, line).max(initial=0) < MIN_RETURN_DISTANCE_M:
                kept.pop()
                continue
        kept.append(crossing)
    return kept


def _describe_directions(line: shapely.LineString, camera: Camera) -> tuple[str, str]:
    """Name the crossing to the line's left side, and the one to its right."""
    if line.is_ring:
        return ("in", "out") if shapely.is_ccw(line) else ("out", "in")
    points = shapely.get_coordinates(line)
    heading_deg = compute_heading(points[-1] - points[0])
    return describe_direction(heading_deg + 90, camera), describe_direction(heading_deg - 90, camera)
