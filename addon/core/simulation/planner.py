"""Prioritized planning: each object follows and yields to those that were planned before it.

A plan is accepted only if it touches no earlier one, so objects never intersect. None waits for a later one, so there
is no deadlock.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from .dynamics import TIME_STEP_S, Dynamics
from .occupancy import compute_occupancy, find_blocked_samples
from .routes import Route, Stop
from .tracks import Body, Track

_MAX_DELAY_S = 90.0
"""A trip that takes this much longer than at its desired speed is rejected, which limits the length of a queue."""
_BASE_YIELD_COUNT = 8
"""A trip is rejected after this many yields, plus one for each `_STEPS_PER_EXTRA_YIELD` of its time steps."""
_STEPS_PER_EXTRA_YIELD = 400
_LOOKAHEAD_M = 120.0
_CROSSING_WINDOW_S = 3.0
"""An object does not wait where other traffic crosses within this time of the conflict that it waits for."""
_ENCOUNTER_WINDOW_S = 6.0
"""People may meet repeatedly, so only their positions within this time of a conflict belong to it."""
_STOP_LINE_DECELERATION_FRACTION = 0.7
"""Of the maximum deceleration. An object that would need more than this passes a stop line that has just turned red."""
_INITIAL_SPEED_FRACTIONS = np.linspace(1, 0, 21)
_MIN_LEADER_SPEED_FRACTION = 0.8
"""An object enters only where it has room for this fraction of its leader's speed, or it would start a jam."""


class Trip(NamedTuple):
    """The request for a track.

    Attributes:
        body: The object.
        dynamics: How it moves.
        route: Where it moves.
        desired_speed: In m/s.
        start_step: When it begins to exist.
        start_arc_length: Where it begins to exist.
        departure_s: If set, the object is at rest until this time.
        may_yield: Whether the object may stop for crossing traffic.
    """

    body: Body
    dynamics: Dynamics
    route: Route
    desired_speed: float
    start_step: int
    start_arc_length: float = 0.0
    departure_s: float | None = None
    may_yield: bool = True


class _Conflict(NamedTuple):
    step_index: int
    sample_index: int


@dataclass
class TrafficPlan:
    """The objects of a clip that are planned so far.

    Attributes:
        steps: The simulated time steps, which begin before the clip and end after it.
        tracks: The moving objects, in order of priority.
        stationary_bodies: The objects that stay at the pose of their instance.
    """

    steps: range
    tracks: list[Track] = field(default_factory=list)
    stationary_bodies: list[Body] = field(default_factory=list)

    def add_trip(self, trip: Trip) -> bool:
        """Plan `trip` and add its track, or return False if it cannot be made without a collision."""
        path = trip.route.path
        blocked_samples = find_blocked_samples(path, trip.body.size, self.stationary_bodies)
        if (path.arc_lengths[blocked_samples] >= trip.start_arc_length - path.spacing).any():
            return False
        end_step = self.steps.stop
        if trip.route.has_exit:
            start_s = trip.start_step * TIME_STEP_S if trip.departure_s is None else trip.departure_s
            end_s = start_s + (path.length - trip.start_arc_length) / trip.desired_speed + _MAX_DELAY_S
            end_step = min(end_step, math.ceil(end_s / TIME_STEP_S))
        # Most trips that fail have no room at their start, which is much faster to find.
        if _TripPlanner(trip, self.tracks, range(trip.start_step, trip.start_step + 1)).is_start_blocked():
            return False
        track = _TripPlanner(trip, self.tracks, range(trip.start_step, end_step)).plan_track()
        if track is None or (track.arc_lengths[-1] < path.length and track.steps.stop < self.steps.stop):
            return False
        self.tracks.append(track)
        return True


class _TripPlanner:
    """Integrates IDM along a route. At each conflict with crossing traffic, it adds a stop and starts again."""

    def __init__(self, trip: Trip, tracks: Sequence[Track], steps: range) -> None:
        self._trip = trip
        self._steps = steps
        self._path = trip.route.path
        self._spacing = self._path.spacing
        self._speed_limits = trip.dynamics.compute_speed_limits(self._path).tolist()
        self._occupancy = occupancy = compute_occupancy(self._path, trip.body.size, tracks, steps)
        self._margin_steps = round(trip.dynamics.safety_margin_s / TIME_STEP_S)

        shape = len(steps), len(self._path.points)
        leader_cells = occupancy.step_indices[~occupancy.is_crossing], occupancy.sample_indices[~occupancy.is_crossing]
        self._has_leader = np.zeros(shape, bool)
        self._has_leader[leader_cells] = True
        self._leader_speeds = np.zeros(shape, np.float16)
        self._leader_speeds[leader_cells] = occupancy.speeds[~occupancy.is_crossing]

        # A cell is reserved shortly before any object reaches it, and also shortly after crossing traffic has left it.
        is_occupied = np.zeros(shape, bool)
        is_occupied[occupancy.step_indices, occupancy.sample_indices] = True
        self._is_reserved = is_occupied.copy()
        is_crossed = is_occupied & ~self._has_leader
        for shift in range(1, self._margin_steps + 1):
            self._is_reserved[:-shift] |= is_occupied[shift:]
            self._is_reserved[shift:] |= is_crossed[:-shift]

    def is_start_blocked(self) -> bool:
        return self._select_initial_speed(list(self._iter_route_stops())) is None

    def plan_track(self) -> Track | None:
        stops = list(self._iter_route_stops())
        max_yield_count = _BASE_YIELD_COUNT + len(self._steps) // _STEPS_PER_EXTRA_YIELD
        for _ in range(max_yield_count if self._trip.may_yield else 1):
            initial_speed = self._select_initial_speed(stops)
            if initial_speed is None:
                break
            result = self._integrate_motion(initial_speed, stops)
            if isinstance(result, Track):
                return result
            stop = self._find_yield_stop(result)
            if stop is None or stop in stops:
                break
            stops.append(stop)
        return None

    def _iter_route_stops(self) -> Iterator[Stop]:
        trip = self._trip
        if trip.departure_s is not None:
            yield Stop(trip.start_arc_length, -math.inf, trip.departure_s)
        if not trip.route.has_exit:
            yield Stop(self._path.length, -math.inf, math.inf)
        for signal in trip.route.signals:
            arc_length = self._path.locate_point(signal.position)[0] - trip.body.size[0] / 2
            first_cycle = math.floor((self._steps.start * TIME_STEP_S - signal.offset_s) / signal.period_s)
            first_start_s = signal.offset_s + first_cycle * signal.period_s
            for start_s in np.arange(first_start_s, self._steps.stop * TIME_STEP_S, signal.period_s).tolist():
                yield Stop(arc_length, start_s, start_s + signal.red_s)

    def _integrate_motion(self, speed: float, stops: Sequence[Stop]) -> Track | _Conflict:
        trip, path = self._trip, self._path
        arc_length = trip.start_arc_length
        arc_lengths, speeds = [], []
        for step_index, step in enumerate(self._steps):
            arc_lengths.append(arc_length)
            speeds.append(speed)
            if trip.route.has_exit and arc_length >= path.length:
                break
            sample_index = self._get_sample_index(arc_length)
            acceleration, leader_index = self._follow_leader(step_index, arc_length, speed)
            if leader_index is not None and max(acceleration, -speed / TIME_STEP_S) < -trip.dynamics.max_deceleration:
                return _Conflict(step_index, leader_index)
            acceleration = min(acceleration, self._approach_stops(stops, step * TIME_STEP_S, arc_length, speed))
            speed_limit = self._speed_limits[self._get_sample_index(arc_length + speed * TIME_STEP_S)]
            next_speed = max(min(speed + acceleration * TIME_STEP_S, speed_limit), 0)
            arc_length += (speed + next_speed) / 2 * TIME_STEP_S
            speed = next_speed
            is_reserved = self._is_reserved[step_index, sample_index : self._get_sample_index(arc_length) + 1]
            if is_reserved.any():
                return _Conflict(step_index, sample_index + int(is_reserved.argmax()))
        return Track(trip.body, path, self._steps.start, np.array(arc_lengths), np.array(speeds))

    def _get_sample_index(self, arc_length: float) -> int:
        return min(round(arc_length / self._spacing), len(self._speed_limits) - 1)

    def _select_initial_speed(self, stops: Sequence[Stop]) -> float | None:
        """Return the highest speed that needs no more than comfortable braking, or None if there is no room."""
        trip, time_s = self._trip, self._steps.start * TIME_STEP_S
        if trip.departure_s is not None:
            return 0.0
        arc_length = trip.start_arc_length
        max_speed = min(trip.desired_speed, self._speed_limits[self._get_sample_index(arc_length)])
        for stop in stops:
            if stop.start_s <= time_s < stop.end_s and (gap := stop.arc_length - arc_length) >= 0:
                max_speed = min(max_speed, math.sqrt(2 * trip.dynamics.comfortable_deceleration * gap))
        for speed in (max_speed * _INITIAL_SPEED_FRACTIONS).tolist():
            acceleration, leader_index = self._follow_leader(0, arc_length, speed)
            if leader_index is None:
                return speed
            if speed < _MIN_LEADER_SPEED_FRACTION * min(self._leader_speeds[0, leader_index], max_speed):
                break
            if acceleration >= -trip.dynamics.comfortable_deceleration:
                return speed
        return None

    def _follow_leader(self, step_index: int, arc_length: float, speed: float) -> tuple[float, int | None]:
        """Return IDM's acceleration, and the first sample ahead that a leader blocks, if there is one."""
        trip, start_index = self._trip, self._get_sample_index(arc_length)
        has_leader = self._has_leader[step_index, start_index : self._get_sample_index(arc_length + _LOOKAHEAD_M) + 1]
        leader_index = start_index + int(has_leader.argmax())
        if not has_leader[leader_index - start_index]:
            return trip.dynamics.compute_acceleration(speed, trip.desired_speed, math.inf, 0), None
        gap = leader_index * self._spacing - arc_length
        leader_speed = float(self._leader_speeds[step_index, leader_index])
        return trip.dynamics.compute_acceleration(speed, trip.desired_speed, gap, leader_speed), leader_index

    def _approach_stops(self, stops: Sequence[Stop], time_s: float, arc_length: float, speed: float) -> float:
        """Return the acceleration towards the nearest active stop at which the object can halt, or infinity."""
        dynamics = self._trip.dynamics
        max_deceleration = _STOP_LINE_DECELERATION_FRACTION * dynamics.max_deceleration
        # The tolerance keeps an object at a stop that it has overshot slightly.
        min_gap = speed**2 / (2 * max_deceleration) - dynamics.standstill_gap_m / 2
        gaps = [stop.arc_length - arc_length for stop in stops if stop.start_s <= time_s < stop.end_s]
        gap = min((gap for gap in gaps if gap >= min_gap), default=None)
        if gap is None:
            return math.inf
        acceleration = dynamics.compute_acceleration(
            speed, self._trip.desired_speed, gap + dynamics.standstill_gap_m, 0
        )
        return max(acceleration, -max_deceleration)

    def _find_yield_stop(self, conflict: _Conflict) -> Stop | None:
        """Return where and until when to wait for the objects of `conflict` to pass, or None if there is no room."""
        occupancy = self._occupancy
        step_offsets = abs(occupancy.step_indices - conflict.step_index)
        is_at_conflict = occupancy.sample_indices == conflict.sample_index
        track_indices = occupancy.track_indices[is_at_conflict & (step_offsets <= self._margin_steps)]
        is_opponent = np.isin(occupancy.track_indices, track_indices)
        if not self._trip.dynamics.follows_lanes:
            is_opponent &= step_offsets <= _ENCOUNTER_WINDOW_S / TIME_STEP_S
        is_nearby_crossing = occupancy.is_crossing & (step_offsets <= _CROSSING_WINDOW_S / TIME_STEP_S)

        is_unsafe = np.zeros(len(self._path.points), bool)
        is_unsafe[occupancy.sample_indices[is_opponent | is_nearby_crossing]] = True
        clearance = math.ceil(self._trip.dynamics.standstill_gap_m / 2 / self._spacing)
        is_unsafe = maximum_filter1d(is_unsafe, 2 * clearance + 1)
        safe_arc_lengths = self._path.arc_lengths[np.flatnonzero(~is_unsafe[: conflict.sample_index])]
        if not len(safe_arc_lengths) or safe_arc_lengths[-1] < self._trip.start_arc_length:
            return None
        last_step = self._steps.start + occupancy.step_indices[is_opponent & is_at_conflict].max()
        return Stop(float(safe_arc_lengths[-1]), -math.inf, float(last_step + 1) * TIME_STEP_S)
