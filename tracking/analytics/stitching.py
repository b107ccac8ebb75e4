"""Joining of the tracks into which occlusion breaks an object's trip, so that it is counted once."""

from collections.abc import Sequence

import numpy as np

from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array, Points2D
from .trips import Endpoint, Trip, concatenate_trips

MAX_GAP_S = 8.0
SIZE_TOLERANCE = 0.7
"""The position error that is accepted without a gap, in object sizes."""
TRAVEL_TOLERANCE = 0.25
"""Of the distance that is predicted for the gap."""
MAX_MANOEUVRE_DURATION_S = 2.0
MANOEUVRE_TOLERANCE = 0.4
"""Of the change in velocity times the gap, up to that duration, since a turn may be at any time in the gap."""
DRIFT_TOLERANCE_M_PER_S = 0.3
MIN_RADIAL_WEIGHT = 0.3
MIN_DIRECTED_SPEED_M_PER_S = 0.7
MIN_DIRECTION_COSINE = -0.2
"""It allows a turn in the gap, but not an object that leaves followed by another that enters."""
VIEW_MARGIN_FRACTION = 0.05
"""An object that is further outside the image halfway through a gap has left it."""
CATEGORY_CHANGE_COST = 0.3


def stitch_trips(trips: Sequence[Trip], camera: Camera) -> list[Trip]:
    """Join each trip to the one that best continues it, if any. Return the trips by start time."""
    located = sorted((trip for trip in trips if trip.start), key=lambda trip: trip.waypoints[0, 0])
    successors: dict[int, int] = {}
    continued_indices: set[int] = set()
    for _, index, next_index in sorted(_list_links(located, camera)):
        if index not in successors and next_index not in continued_indices:
            successors[index] = next_index
            continued_indices.add(next_index)

    stitched = [trip for trip in trips if not trip.start]
    for index in range(len(located)):
        if index not in continued_indices:
            chain = [index]
            while chain[-1] in successors:
                chain.append(successors[chain[-1]])
            stitched += map(concatenate_trips, _split_at_reversals([located[member] for member in chain]))
    return sorted(stitched, key=lambda trip: (trip.start_time_s, trip.object_id))


def _split_at_reversals(chain: Sequence[Trip]) -> list[list[Trip]]:
    """Split where the path doubles back. The cost of a link misses that if a slow or very short trip is involved."""
    groups: list[list[Trip]] = [[]]
    last_step = np.zeros(2)
    for trip in chain:
        if len(steps := np.diff(trip.positions, axis=0)):
            if _is_reversal(last_step, steps[0]):
                groups.append([])
            last_step = steps[-1]
        groups[-1].append(trip)
    return groups


def _is_reversal(vectors: Array, next_vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=-1) * np.linalg.norm(next_vectors, axis=-1)
    return (vectors * next_vectors).sum(axis=-1) < MIN_DIRECTION_COSINE * lengths


def _list_links(trips: Sequence[Trip], camera: Camera) -> list[tuple[float, int, int]]:
    """Return (cost, index, index of the later trip) for each plausible pair of `trips`, which are by start time."""
    starts = np.array([trip.start for trip in trips], float).reshape(-1, len(Endpoint._fields))
    start_times_s = starts[:, 0].copy()  # searchsorted would copy the strided column in each call
    categories = np.array([trip.category for trip in trips])
    links = []
    for index, trip in enumerate(trips):
        assert trip.end
        first, stop = np.searchsorted(start_times_s, (trip.end.time_s, trip.end.time_s + MAX_GAP_S), "right")
        if first == stop:
            continue
        costs = _compute_link_costs(trip.end, starts[first:stop], camera)
        costs += CATEGORY_CHANGE_COST * (categories[first:stop] != categories[index])
        costs[(categories[first:stop] == "person") != (categories[index] == "person")] = np.inf
        links += [(costs[offset], index, first + offset) for offset in np.flatnonzero(costs < 1)]
    return links


def _compute_link_costs(end: Endpoint, starts: Array, camera: Camera) -> Array:
    """Compute how far each of `starts`, whose rows are Endpoints, is from where `end` leads. The limit is 1."""
    start_times_s, start_positions, start_velocities, start_sides_px = np.hsplit(starts, [1, 3, 5])
    gaps_s = start_times_s[:, 0] - end.time_s
    end_position, end_velocity = np.array([(end.x_m, end.y_m), (end.velocity_x, end.velocity_y)])
    end_velocities = np.nan_to_num(np.where(np.isnan(end_velocity), start_velocities, end_velocity))
    start_velocities = np.where(np.isnan(start_velocities), end_velocities, start_velocities)
    end_steps, start_steps = end_velocities * gaps_s[:, None] / 2, start_velocities * gaps_s[:, None] / 2
    errors_m = _compute_visible_lengths(start_positions - end_position - end_steps - start_steps, end_position, camera)

    distance_m = np.linalg.norm(np.append(end_position, 0) - camera.position)
    sizes_m = (end.box_side_px + start_sides_px[:, 0]) / 2 * distance_m / camera.focal[0]
    velocity_changes = np.linalg.norm(start_velocities - end_velocities, axis=1)
    tolerances_m = (
        SIZE_TOLERANCE * sizes_m
        + TRAVEL_TOLERANCE * np.linalg.norm(end_steps + start_steps, axis=1)
        + DRIFT_TOLERANCE_M_PER_S * gaps_s
        + MANOEUVRE_TOLERANCE * velocity_changes * np.minimum(gaps_s, MAX_MANOEUVRE_DURATION_S)
    )
    # The second term offsets the looser tolerance of a longer gap.
    costs = np.hypot(errors_m / tolerances_m, gaps_s / MAX_GAP_S)

    is_directed = np.linalg.norm([end_velocities, start_velocities], axis=2).min(axis=0) > MIN_DIRECTED_SPEED_M_PER_S
    is_implausible = (
        _is_reversal(end_velocities, start_velocities)
        | _is_outside_view(end_position + end_steps, camera)
        | _is_outside_view(start_positions - start_steps, camera)
    )
    return np.where(is_directed & is_implausible, np.inf, costs)


def _compute_visible_lengths(offsets: Points2D, position: Array, camera: Camera) -> Array:
    """Compute the lengths of ground offsets at `position`, foreshortened along the line of sight as in the image."""
    sight_line = position - camera.position[:2]
    ground_distance_m = max(float(np.linalg.norm(sight_line)), 1e-9)
    radial_direction = sight_line / ground_distance_m
    radial_weight = max(camera.position[2] / np.hypot(ground_distance_m, camera.position[2]), MIN_RADIAL_WEIGHT)
    radial_parts = np.outer(offsets @ radial_direction, radial_direction)
    return np.linalg.norm(offsets - (1 - radial_weight) * radial_parts, axis=1)


def _is_outside_view(positions: Points2D, camera: Camera) -> Array:
    pixels = camera.project_points(np.pad(positions, ((0, 0), (0, 1))))
    return ~(abs(pixels / camera.size - 0.5) < 0.5 + VIEW_MARGIN_FRACTION).all(axis=1)
