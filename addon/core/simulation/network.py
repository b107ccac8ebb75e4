"""The road network: the turns between lanes, their signals, and the itineraries through them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from ....common.arrays import Points2D
from .lanes import Lane
from .paths import GroundPath, heading_to_direction, join_with_turn, wrap_angles
from .routes import Signal
from .view import CameraView

_TURN_TANGENT_M = 7.0
"""A turn begins and ends this far from the point where the centrelines cross."""
_MAX_JUNCTION_GAP_M = 15.0
"""Lanes are also joined if they would cross within this distance beyond their ends."""
_MAX_CONTINUATION_OFFSET_M = 1.5
_TURN_ANGLE_RANGE_RAD = np.radians([30, 135])
_TURN_WEIGHT = 0.2
"""The weight of each optional turn, where going straight has 1."""
_MAX_ITINERARY_LANES = 6
_MAX_ITINERARIES_PER_LANE = 16
_SIGNAL_PHASE_RANGE_S = (10.0, 25.0)
_STOP_LINE_RANGE = (0.4, 0.8)
"""Where a lane without a junction has its stop line, as a fraction of its length in the image."""
_SMOOTHING_SIGMA_M = 1.0


class _Turn(NamedTuple):
    """A connection at the (2,) `corner`, which is at `exit_arc_length` of one lane and `entry_arc_length` of `lane`."""

    lane: Lane
    corner: Points2D
    exit_arc_length: float
    entry_arc_length: float
    side: int
    """1 for left, -1 for right, and 0 for a lane that continues the other."""


@dataclass(frozen=True, eq=False)
class Itinerary:
    """A way through the network.

    Attributes:
        lanes: In the order of travel.
        path: From the start of the first lane to the end of the last.
        probability: Among the itineraries that begin with the same lane.
        signals: The stop lines that it passes.
    """

    lanes: tuple[Lane, ...]
    path: GroundPath
    probability: float
    signals: tuple[Signal, ...]


class LaneNetwork:
    """Lanes that are joined where they meet in view. Each has a signal with its region's `queue` probability."""

    def __init__(self, lanes: Sequence[Lane], view: CameraView, rng: np.random.Generator) -> None:
        self._lanes = lanes
        self._view = view
        self._turns = {lane: self._find_turns(lane) for lane in lanes}
        self._signals = {
            lane: self._sample_signal(lane, rng)
            for lane in lanes
            if rng.random() < lane.region.config.traffic_jam_probability
        }

    def list_itineraries(self) -> list[Itinerary]:
        """List the ways from each lane that no other lane feeds, with at most one optional turn each."""
        fed_lanes = {
            turn.lane for turns in self._turns.values() for turn in turns if turn.entry_arc_length < _TURN_TANGENT_M
        }
        itineraries = []
        for lane in [lane for lane in self._lanes if lane not in fed_lanes] or self._lanes:
            choices = zip(range(_MAX_ITINERARIES_PER_LANE), self._iter_turn_sequences((lane,), 0, 1.0), strict=False)
            itineraries += [self._build_itinerary(lane, turns, probability) for _, (turns, probability) in choices]
        return itineraries

    def _find_turns(self, lane: Lane) -> list[_Turn]:
        """Find the lane that continues `lane`, and on each side the first lane into which it can turn."""
        turns = [turn for other in self._lanes if other is not lane and (turn := _find_connection(lane, other))]
        visible_turns = [turn for turn in turns if self._view.contains_points(turn.corner[None])[0]]
        visible_turns.sort(key=lambda turn: -turn.exit_arc_length)
        return list({turn.side: turn for turn in visible_turns}.values())

    def _sample_signal(self, lane: Lane, rng: np.random.Generator) -> Signal:
        if turns := self._turns[lane]:
            arc_length = min(turn.exit_arc_length for turn in turns) - _TURN_TANGENT_M
        else:
            pixel_lengths = self._view.compute_pixel_lengths(lane.path.points).cumsum()
            pixel_length = rng.uniform(*_STOP_LINE_RANGE) * pixel_lengths[-1]
            arc_length = lane.path.arc_lengths[np.searchsorted(pixel_lengths, pixel_length)]
        red_s, green_s = rng.uniform(*_SIGNAL_PHASE_RANGE_S, 2)
        return Signal(lane.path.interpolate_points(arc_length), rng.uniform(0, red_s + green_s), red_s, red_s + green_s)

    def _iter_turn_sequences(
        self, lanes: tuple[Lane, ...], arc_length: float, probability: float, may_turn: bool = True
    ) -> Iterator[tuple[tuple[_Turn, ...], float]]:
        """Yield each sequence of turns from `arc_length` on the last of `lanes`, with its probability."""
        lane = lanes[-1]
        turns = [
            turn
            for turn in self._turns[lane]
            if turn.lane not in lanes and len(lanes) < _MAX_ITINERARY_LANES and turn.exit_arc_length > arc_length
        ]
        final_turns = [turn for turn in turns if turn.exit_arc_length > lane.path.length - _TURN_TANGENT_M]
        if not may_turn:
            turns = [turn for turn in final_turns if not turn.side] or final_turns
        weights = [_TURN_WEIGHT if turn.side else 1 for turn in turns]
        total_weight = sum(weights) + (0 if final_turns else 1)
        if not final_turns:
            yield (), probability / total_weight
        for turn, weight in zip(turns, weights, strict=True):
            next_arc_length = turn.entry_arc_length + 2 * _TURN_TANGENT_M * abs(turn.side)
            sequences = self._iter_turn_sequences(
                (*lanes, turn.lane), next_arc_length, probability * weight / total_weight, may_turn and not turn.side
            )
            for later_turns, sequence_probability in sequences:
                yield (turn, *later_turns), sequence_probability

    def _build_itinerary(self, first_lane: Lane, turns: Sequence[_Turn], probability: float) -> Itinerary:
        lanes = (first_lane, *(turn.lane for turn in turns))
        path = first_lane.path
        for turn in turns:
            path = join_paths(path, turn.corner, turn.lane.path, _TURN_TANGENT_M * max(abs(turn.side), 0.5))
        signals = [self._signals[lane] for lane in lanes if lane in self._signals]
        signals = [signal for signal in signals if path.locate_point(signal.position)[1] < _MAX_CONTINUATION_OFFSET_M]
        return Itinerary(lanes, path, probability, tuple(signals))


def join_paths(incoming: GroundPath, corner: Points2D, outgoing: GroundPath, tangent_length: float) -> GroundPath:
    """Join two paths by a turn that begins and ends `tangent_length` from the (2,) point where they would cross."""
    exit_arc_length = _locate_corner(incoming, corner) - tangent_length
    entry_arc_length = _locate_corner(outgoing, corner) + tangent_length
    points = join_with_turn(
        incoming.slice_points(min(exit_arc_length - 1, 0), exit_arc_length),
        corner,
        outgoing.slice_points(entry_arc_length, max(entry_arc_length + 1, outgoing.length)),
    )
    return GroundPath(points).smooth(_SMOOTHING_SIGMA_M)


def _locate_corner(path: GroundPath, corner: Points2D) -> float:
    """Return the arc length of a point on `path` or on its straight continuation."""
    arc_length, _ = path.locate_point(corner)
    direction = heading_to_direction(path.interpolate_headings(arc_length))
    return arc_length + float((corner - path.interpolate_points(arc_length)) @ direction)


def _find_connection(lane: Lane, other: Lane) -> _Turn | None:
    """Find where `other` continues `lane` or first crosses it."""
    end, start = lane.path.points[-1], other.path.points[0]
    along, across = heading_to_direction(lane.path.headings[-1] + np.array([0, np.pi / 2])) @ (start - end)
    is_aligned = abs(wrap_angles(other.path.headings[0] - lane.path.headings[-1])) < _TURN_ANGLE_RANGE_RAD[0]
    if is_aligned and abs(across) < _MAX_CONTINUATION_OFFSET_M and -_TURN_TANGENT_M < along < 2 * _MAX_JUNCTION_GAP_M:
        return _Turn(other, (end + start) / 2, lane.path.length + along / 2, -along / 2, side=0)

    line = shapely.LineString(
        [*lane.path.line.coords, lane.path.interpolate_points(lane.path.length + _MAX_JUNCTION_GAP_M)]
    )
    other_line = shapely.LineString([other.path.interpolate_points(-_MAX_JUNCTION_GAP_M), *other.path.line.coords])
    for corner in shapely.get_coordinates(line.intersection(other_line)):
        exit_arc_length, entry_arc_length = _locate_corner(lane.path, corner), _locate_corner(other.path, corner)
        angle = wrap_angles(
            other.path.interpolate_headings(entry_arc_length) - lane.path.interpolate_headings(exit_arc_length)
        )
        has_room = exit_arc_length > _TURN_TANGENT_M and entry_arc_length < other.path.length - _TURN_TANGENT_M
        if has_room and _TURN_ANGLE_RANGE_RAD[0] <= abs(angle) <= _TURN_ANGLE_RANGE_RAD[1]:
            return _Turn(other, corner, exit_arc_length, entry_arc_length, side=int(np.sign(angle)))
    return None
