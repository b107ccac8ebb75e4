"""Reduction of each track to a few waypoints, so that memory grows with the distance travelled and not with time."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...common.arrays import Array, Points2D
from ..records import TrackPoint

MIN_STEP_M = 0.5
MIN_STEP_BOX_FRACTION = 0.4
"""A new waypoint needs a step on the ground and one in the image, which neither jitter nor far-range noise gives."""
MIN_TRAVEL_STEP_COUNT = 3
MIN_TRAVEL_DISTANCE_M = 2.0
MIN_MOVING_SPEED_KMH = 2.0
MIN_STOP_DURATION_S = 3.0
MAX_STOP_SPEED_M_PER_S = 0.5
VELOCITY_WINDOW_S = 0.5


class Endpoint(NamedTuple):
    """The state of an object at the start or the end of a track. Velocities are in metres per second."""

    time_s: float
    x_m: float
    y_m: float
    velocity_x: float
    velocity_y: float
    box_side_px: float
    """The square root of the box's area."""


@dataclass(frozen=True, slots=True, eq=False)
class Trip:
    """The passage of one object through the view. It has several tracks if the tracker lost it in between.

    Attributes:
        waypoints: (N, 4) arrival time, departure time, and mean x and y in metres between the two.
        start: With `end`, the first and last known positions. They are None, and N is 0, if there are none.
        speed_sum_kmh: With `speed_count`, over the frames in which the object moves with a known speed.
    """

    track_ids: tuple[int, ...]
    category: str
    start_time_s: float
    end_time_s: float
    waypoints: Array
    start: Endpoint | None
    end: Endpoint | None
    speed_sum_kmh: float
    speed_count: int

    @property
    def object_id(self) -> int:
        return self.track_ids[0]

    @property
    def dwell_s(self) -> float:
        return self.end_time_s - self.start_time_s

    @property
    def positions(self) -> Points2D:
        return self.waypoints[:, 2:]

    @property
    def is_travelling(self) -> bool:
        """Whether the object gets further from its start than the jitter of a parked one does."""
        if len(self.waypoints) <= MIN_TRAVEL_STEP_COUNT:
            return False
        return bool(np.linalg.norm(self.positions - self.positions[0], axis=1).max() >= MIN_TRAVEL_DISTANCE_M)

    @property
    def distance_m(self) -> float:
        """The length of the path, which is 0 for an object that does not travel, and NaN if it has no positions."""
        if not self.is_travelling:
            return 0 if self.start else math.nan
        return float(np.linalg.norm(np.diff(self.build_path(), axis=0), axis=1).sum())

    @property
    def mean_speed_kmh(self) -> float:
        """The mean speed while moving, or NaN."""
        return self.speed_sum_kmh / self.speed_count if self.speed_count and self.is_travelling else math.nan

    def build_path(self) -> Points2D:
        """Return (N + 2, 2) positions: the start, the waypoints and the end."""
        assert self.start and self.end
        return np.vstack([(self.start.x_m, self.start.y_m), self.positions, (self.end.x_m, self.end.y_m)])

    def find_stops(self, min_duration_s: float = MIN_STOP_DURATION_S) -> Array:
        """Return the rows of `waypoints` at which the object stands still for at least `min_duration_s`."""
        durations_s = self.waypoints[:, 1] - self.waypoints[:, 0]
        is_stop = durations_s >= min_duration_s
        if len(self.waypoints) > 1 and is_stop.any():
            # Far from the camera, a waypoint also lasts long because its step is long.
            steps_m = np.linalg.norm(np.diff(self.positions, axis=0), axis=1)
            nearest_m = np.minimum(np.append(steps_m, np.inf), np.insert(steps_m, 0, np.inf))
            is_stop &= nearest_m <= MAX_STOP_SPEED_M_PER_S * durations_s
        return self.waypoints[is_stop]


def concatenate_trips(trips: Sequence[Trip]) -> Trip:
    """Join consecutive trips of one object. The longest gives the category."""
    if len(trips) == 1:
        return trips[0]
    rows = trips[0].waypoints.tolist()
    for trip in trips[1:]:
        first_row, *other_rows = trip.waypoints.tolist()
        if math.dist(rows[-1][2:], first_row[2:]) < 2 * MIN_STEP_M:  # a stop continues
            rows[-1][1] = first_row[1]
        else:
            rows.append(first_row)
        rows += other_rows
    return Trip(
        track_ids=tuple(track_id for trip in trips for track_id in trip.track_ids),
        category=max(trips, key=lambda trip: trip.dwell_s).category,
        start_time_s=trips[0].start_time_s,
        end_time_s=trips[-1].end_time_s,
        waypoints=np.array(rows),
        start=trips[0].start,
        end=trips[-1].end,
        speed_sum_kmh=sum(trip.speed_sum_kmh for trip in trips),
        speed_count=sum(trip.speed_count for trip in trips),
    )


class TripBuilder:
    """Accumulates the points of one track, in time order."""

    def __init__(self, first_point: TrackPoint) -> None:
        self._first_point = self._last_point = first_point
        self._waypoint_values = array("d")
        self._anchor: TrackPoint | None = None  # the first point of the last waypoint
        self._anchor_point_count = 0
        self._speed_sum_kmh = 0.0
        self._speed_count = 0
        self._start: Endpoint | None = None
        self._checkpoints: list[TrackPoint] = []  # the last two, which are VELOCITY_WINDOW_S apart
        self._last_located_point = first_point

    def add_point(self, point: TrackPoint) -> None:
        self._last_point = point
        if point.speed_kmh >= MIN_MOVING_SPEED_KMH:
            self._speed_sum_kmh += point.speed_kmh
            self._speed_count += 1
        if not math.isnan(point.x_m):
            self._last_located_point = point
            self._update_waypoints(point)
            self._update_checkpoints(point)

    def build_trip(self) -> Trip:
        start = end = None
        if self._checkpoints:
            earlier, last = self._checkpoints[0], self._last_located_point
            start = self._start or _build_endpoint(earlier, last)
            end = _build_endpoint(last, earlier)
        first = self._first_point
        return Trip(
            track_ids=(first.track_id,),
            category=first.category,
            start_time_s=first.time_s,
            end_time_s=self._last_point.time_s,
            waypoints=np.reshape(self._waypoint_values, (-1, 4)),
            start=start,
            end=end,
            speed_sum_kmh=self._speed_sum_kmh,
            speed_count=self._speed_count,
        )

    def _update_waypoints(self, point: TrackPoint) -> None:
        values = self._waypoint_values
        if self._anchor is None or _is_step(self._anchor, point):
            values.extend((point.time_s, point.time_s, point.x_m, point.y_m))
            self._anchor, self._anchor_point_count = point, 1
            return
        self._anchor_point_count += 1
        values[-3] = point.time_s
        values[-2] += (point.x_m - values[-2]) / self._anchor_point_count
        values[-1] += (point.y_m - values[-1]) / self._anchor_point_count

    def _update_checkpoints(self, point: TrackPoint) -> None:
        if not self._checkpoints:
            self._checkpoints = [point]
        elif point.time_s - self._checkpoints[-1].time_s >= VELOCITY_WINDOW_S:
            self._start = self._start or _build_endpoint(self._checkpoints[0], point)
            self._checkpoints = [self._checkpoints[-1], point]


def _is_step(anchor: TrackPoint, point: TrackPoint) -> bool:
    if math.hypot(point.x_m - anchor.x_m, point.y_m - anchor.y_m) < MIN_STEP_M:
        return False
    return math.dist(_get_box_centre(anchor), _get_box_centre(point)) >= MIN_STEP_BOX_FRACTION * _get_box_side(point)


def _get_box_centre(point: TrackPoint) -> tuple[float, float]:
    left, top, width, height = point.box
    return left + width / 2, top + height / 2


def _get_box_side(point: TrackPoint) -> float:
    return math.sqrt(point.box[2] * point.box[3])


def _build_endpoint(point: TrackPoint, other: TrackPoint) -> Endpoint:
    """Build the endpoint at `point`, with the mean velocity between it and `other`, which is NaN if they coincide."""
    duration_s = (other.time_s - point.time_s) or math.nan
    velocity = (other.x_m - point.x_m) / duration_s, (other.y_m - point.y_m) / duration_s
    return Endpoint(point.time_s, point.x_m, point.y_m, *velocity, _get_box_side(point))
