"""A breadth-first search over circular arcs, for a drivable way around obstacles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....common.arrays import Array, Mask, Points2D
from .paths import heading_to_direction

_HEADING_COUNT = 16
_TURN_STEP_RAD = 2 * np.pi / _HEADING_COUNT
_TURNS = np.array([0, 1, -1])
_MAX_ARC_COUNT = 60
_MAX_FRONTIER_SIZE = 500
_POINTS_PER_ARC = 8

PoseTest = Callable[[Points2D, Array], Mask]
"""Tests (N, 2) positions in metres with their (N,) headings in radians."""


class _Frontier(NamedTuple):
    """The (N, 2) end points of N paths, and their (N, arc_count) turns: 1 for left, -1 for right and 0 for straight."""

    positions: Points2D
    turns: Array


def find_detour(
    start: Points2D, heading: float, radius: float, is_free: PoseTest, is_goal: PoseTest
) -> Points2D | None:
    """Find a short path through free poses to a goal, with turns of `radius` metres. Return its points, or None."""
    arc_length = radius * _TURN_STEP_RAD
    frontier = _Frontier(start[None], np.empty((1, 0), int))
    visited_cells: set[tuple[int, ...]] = set()
    for _ in range(_MAX_ARC_COUNT):
        turns = np.column_stack([frontier.turns.repeat(len(_TURNS), axis=0), np.tile(_TURNS, len(frontier.turns))])
        headings = heading + turns.sum(axis=1) * _TURN_STEP_RAD
        chords = arc_length * heading_to_direction(headings - turns[:, -1] * _TURN_STEP_RAD / 2)
        positions = frontier.positions.repeat(len(_TURNS), axis=0) + chords

        cells = np.column_stack([positions // (arc_length / 2), turns.sum(axis=1) % _HEADING_COUNT]).astype(int)
        steering_changes = np.count_nonzero(np.diff(turns, prepend=0), axis=1)
        order = np.argsort(steering_changes, kind="stable")
        kept_indices: list[int] = []
        for index in order[is_free(positions, headings)[order]]:
            if (cell := tuple(cells[index].tolist())) not in visited_cells and len(kept_indices) < _MAX_FRONTIER_SIZE:
                visited_cells.add(cell)
                kept_indices.append(index)
        if not kept_indices:
            return None
        frontier = _Frontier(positions[kept_indices], turns[kept_indices])
        if (has_arrived := is_goal(frontier.positions, headings[kept_indices])).any():
            return _integrate_turns(start, heading, frontier.turns[has_arrived.argmax()], arc_length)
    return None


def _integrate_turns(start: Points2D, heading: float, turns: Array, arc_length: float) -> Points2D:
    # A final straight arc makes up for the difference between arcs and chords.
    angles = np.append(turns, 0).repeat(_POINTS_PER_ARC) * _TURN_STEP_RAD / _POINTS_PER_ARC
    displacements = heading_to_direction(heading + angles.cumsum() - angles / 2) * arc_length / _POINTS_PER_ARC
    return np.vstack([start, start + displacements.cumsum(axis=0)])
