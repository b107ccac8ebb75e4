"""Discovery of movements, as in a turning movement count: groups of trips with the same entry and exit direction.

Directions, unlike paths, are the same in all lanes, and do not depend on the scale of an estimated camera.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array, Points2D
from .directions import compute_heading, describe_direction, subtract_headings
from .flows import Flow, Passage
from .trips import Trip

END_STEP_COUNT = 3
END_LENGTH_FRACTION = 0.2
"""The entry or exit direction is measured over at least so many steps, and this fraction of all."""
MIN_TURN_DEG = 40
MIN_U_TURN_DEG = 145
DIRECTION_BANDWIDTH_DEG = 12
MIN_DIRECTION_SEPARATION_DEG = 45


def find_movements(trips: Sequence[Trip], camera: Camera) -> list[Flow]:
    """Assign each travelling object to one movement. Return those of vehicles and then of people, busiest first."""
    travelling = [trip for trip in trips if trip.is_travelling]
    vehicles = [trip for trip in travelling if trip.category != "person"]
    people = [trip for trip in travelling if trip.category == "person"]
    flows: list[Flow] = []
    for group in filter(None, (vehicles, people)):  # people cross in directions that would blur those of the road
        for (entry_deg, exit_deg), members in _group_by_directions(group):
            passages = [Passage(_get_midway_time(trip), trip) for trip in members]
            passages.sort(key=lambda passage: passage.time_s)
            flows.append(
                Flow("movement", f"M{len(flows) + 1}", _describe_movement(entry_deg, exit_deg, camera), passages)
            )
    return flows


def _group_by_directions(trips: Sequence[Trip]) -> list[tuple[tuple[float, float], list[Trip]]]:
    headings_deg = np.array([_estimate_end_headings(trip.positions) for trip in trips])
    directions_deg = _find_main_directions(headings_deg.ravel())
    nearest_indices = abs(subtract_headings(headings_deg[..., None], directions_deg)).argmin(axis=-1)
    groups = defaultdict(list)
    for trip, (entry_deg, exit_deg) in zip(trips, directions_deg[nearest_indices].tolist(), strict=True):
        groups[entry_deg, exit_deg].append(trip)
    return sorted(groups.items(), key=lambda item: -len(item[1]))


def _estimate_end_headings(positions: Points2D) -> tuple[float, float]:
    """Return the entry and exit headings. They are equal unless the path turns, so that a lane change is no turn."""
    step_count = min(max(END_STEP_COUNT, round(END_LENGTH_FRACTION * len(positions))), len(positions) - 1)
    entry_deg = compute_heading(positions[step_count] - positions[0])
    exit_deg = compute_heading(positions[-1] - positions[-1 - step_count])
    if abs(subtract_headings(exit_deg, entry_deg)) < MIN_TURN_DEG:
        entry_deg = exit_deg = compute_heading(positions[-1] - positions[0])
    return entry_deg, exit_deg


def _find_main_directions(headings_deg: Array) -> Array:
    """Return the peaks of the density of `headings_deg`, so that each heading is near one and no two are close."""
    degrees = np.arange(360)
    separations_deg = abs(subtract_headings(degrees[:, None], degrees))
    kernel = np.exp(-0.5 * (separations_deg / DIRECTION_BANDWIDTH_DEG) ** 2)
    counts = np.bincount(headings_deg.round().astype(int) % 360, minlength=360)
    directions_deg = []
    while counts.any():
        direction_deg = int((kernel @ counts).argmax())
        directions_deg.append(direction_deg)
        counts[separations_deg[direction_deg] < MIN_DIRECTION_SEPARATION_DEG] = 0
    return np.array(directions_deg)


def _describe_movement(entry_deg: float, exit_deg: float, camera: Camera) -> str:
    name = describe_direction(entry_deg, camera)
    turn_deg = subtract_headings(exit_deg, entry_deg)
    if abs(turn_deg) >= MIN_U_TURN_DEG:
        return f"{name}, turning back"
    return f"{name}, turning {'left' if turn_deg > 0 else 'right'}" if turn_deg else name


def _get_midway_time(trip: Trip) -> float:
    return float(trip.waypoints[len(trip.waypoints) // 2, 0])
