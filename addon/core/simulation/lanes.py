"""The lanes of a clip: those of the scene file, and others that are traced through its free areas."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....common.arrays import Array, Points2D
from ..site.regions import LaneRegion, Region
from .paths import GroundPath, heading_to_direction, wrap_angles
from .routes import Router

_CORNER_SIGMA_M = 1.5
_TRACE_STEP_M = 2.0
_MAX_TRACE_STEPS = 500
_MAX_TRACE_TURN_RAD = np.radians(3)
"""For each step, which gives a radius of 38 m."""
_MAX_HEADING_DEVIATION_RAD = np.radians(30)
"""A region's yaw applies to the lanes that are within this angle of it."""
_TRACE_ATTEMPT_COUNT = 12
_STREAMLINE_SIGMA_M = 6.0
_QUARTER_TURN_PROBABILITIES = (0.4, 0.1, 0.4, 0.1)
_MAX_LANES_PER_SIDE = 4
_ONE_WAY_DENSITY_RATIO = 1.5
_CORRIDOR_FRACTION = 0.95
_LANE_WIDTH_FACTOR = 1.45
"""The width of a traced lane, as a multiple of the width of its widest vehicle."""
_MAX_OVERLAP_LANE_WIDTHS = 3.5
"""Two lanes that overlap for longer than this are closer to parallel than 35 degrees."""
_MAX_STRAY_FRACTION = 0.25
"""How much more of a traced lane's length in the image may be off the ground map than of the best one's."""


@dataclass(frozen=True, eq=False)
class Lane:
    """A one-way lane.

    Attributes:
        path: The centreline.
        width: In metres.
        region: The lane region that it is, or the free area in which it was started.
    """

    path: GroundPath
    width: float
    region: Region

    def compute_densities(self, regions: Sequence[Region]) -> Array:
        """Compute the (N,) total density along the lane of those of `regions` that allow its heading."""
        densities = np.zeros(len(self.path.points))
        for region in regions:
            if region is self.region and isinstance(region, LaneRegion):
                densities += region.config.density
            elif region.config.heading == "any":
                is_allowed = shapely.contains_xy(region.shape, *self.path.points.T)
                if region.config.yaw:
                    deviations = _compute_yaw_deviations(region, self.path.headings[:, None])
                    is_allowed &= abs(deviations).min(axis=1) < _MAX_HEADING_DEVIATION_RAD
                densities += region.config.density * is_allowed
        return densities


class _Candidate(NamedTuple):
    """A lane, its centreline extended out of view, and the area that a parallel centreline must not enter."""

    lane: Lane
    line: shapely.LineString
    corridor: BaseGeometry
    stray_fraction: float


def build_drawn_lanes(regions: Sequence[Region]) -> list[Lane]:
    return [
        Lane(GroundPath(region.centreline.coords).smooth(_CORNER_SIGMA_M), region.config.width, region)
        for region in regions
        if isinstance(region, LaneRegion)
    ]


class LaneTracer:
    """Traces lanes along the yaws of the free areas of one population.

    Args:
        regions: The population's regions of all types.
        router: The population's router.
        rng: The source of the start points.
    """

    def __init__(self, regions: Sequence[Region], router: Router, rng: np.random.Generator) -> None:
        free_areas = [region for region in regions if region.config.heading == "any"]
        self._areas = sorted(free_areas, key=lambda region: -region.config.density)
        self._shapes = np.array([region.shape for region in self._areas])
        self._router = router
        self._rng = rng
        self._lane_width = _LANE_WIDTH_FACTOR * router.size[1]
        self._ground_map = shapely.union_all([region.shape for region in regions]).buffer(self._lane_width / 2)
        shapely.prepare(self._ground_map)

    def trace_lanes(
        self, existing_lanes: Sequence[Lane], required_points: Sequence[Points2D], max_random_count: int
    ) -> list[Lane]:
        """Trace roads that run beside or across `existing_lanes` and each other, first through `required_points`.

        A road is a traced lane, and parallel copies of it as far as the ground map extends to each side.
        """
        if not self._areas:
            return []
        required_lanes = [
            self._trace_lane(self._areas[indices[0]], point, existing_lanes)
            for point in required_points
            if len(indices := np.flatnonzero(shapely.contains_xy(self._shapes, *point)))
        ]
        candidates = [self._build_candidate(lane) for lane in self._iter_random_lanes(existing_lanes)]
        max_stray_fraction = min(candidate.stray_fraction for candidate in candidates) + _MAX_STRAY_FRACTION
        corridors = [self._build_candidate(lane).corridor for lane in existing_lanes]

        def is_usable(candidate: _Candidate) -> bool:
            overlaps = shapely.length(shapely.intersection(corridors, candidate.line))
            has_room = not (overlaps > _MAX_OVERLAP_LANE_WIDTHS * self._lane_width).any()
            return has_room and candidate.stray_fraction <= max_stray_fraction and candidate.stray_fraction < 1

        lanes: list[Lane] = []
        max_count = len(required_lanes) + max_random_count
        required_candidates = [self._build_candidate(lane)._replace(stray_fraction=0) for lane in required_lanes]
        for index, candidate in enumerate(required_candidates + candidates):
            if len(lanes) < max_count and is_usable(candidate):
                remaining_count = max_count - len(lanes) - max(len(required_lanes) - index - 1, 0)
                road = self._widen_road(candidate, is_usable, remaining_count)
                corridors += [member.corridor for member in road]
                lanes += self._assign_directions([member.lane for member in road])
        return lanes

    def _build_candidate(self, lane: Lane) -> _Candidate:
        route = self._router.build_route(lane.path, allow_detours=False)
        is_clear = self._router.is_clear(lane.path.points)
        stray_fraction = self._router.compute_stray_fraction(route, self._ground_map) if is_clear else 1.0
        corridor = route.path.line.buffer(_CORRIDOR_FRACTION * (lane.width + self._lane_width) / 2, quad_segs=2)
        return _Candidate(lane, route.path.line, corridor, stray_fraction)

    def _widen_road(
        self, first: _Candidate, is_usable: Callable[[_Candidate], bool], max_count: int
    ) -> list[_Candidate]:
        """Return `first` and its usable parallel copies, from right to left."""
        members = {0: first}
        for offset in sorted(range(-_MAX_LANES_PER_SIDE, _MAX_LANES_PER_SIDE + 1), key=abs)[1:]:
            if len(members) < max_count and (offset - 1 in members or offset + 1 in members):
                path = first.lane.path.shift_left(offset * self._lane_width)
                candidate = self._build_candidate(replace(first.lane, path=path))
                if is_usable(candidate):
                    members[offset] = candidate
        return [members[offset] for offset in sorted(members)]

    def _assign_directions(self, lanes: Sequence[Lane]) -> Iterator[Lane]:
        """Direct `lanes`, ordered from right to left, as the denser areas do. In a tie, traffic keeps right."""
        for index, lane in enumerate(lanes):
            reversed_lane = replace(lane, path=lane.path.reverse())
            usual, opposite = (lane, reversed_lane) if index < len(lanes) / 2 else (reversed_lane, lane)
            usual_density, opposite_density = (item.compute_densities(self._areas).sum() for item in (usual, opposite))
            yield opposite if opposite_density > _ONE_WAY_DENSITY_RATIO * usual_density else usual

    def _iter_random_lanes(self, existing_lanes: Sequence[Lane]) -> Iterator[Lane]:
        weights = np.array([region.weight for region in self._areas])
        for index in self._rng.choice(len(weights), _TRACE_ATTEMPT_COUNT, p=weights / weights.sum()):
            yield self._trace_lane(self._areas[index], self._areas[index].sample_point(self._rng), existing_lanes)

    def _trace_lane(self, region: Region, point: Points2D, existing_lanes: Sequence[Lane]) -> Lane:
        heading = self._sample_heading(region, point, existing_lanes)
        points = [*self._trace_streamline(point, heading, -1)[::-1], point, *self._trace_streamline(point, heading, 1)]
        return Lane(GroundPath(points).smooth(_STREAMLINE_SIGMA_M), self._lane_width, region)

    def _sample_heading(self, region: Region, point: Points2D, existing_lanes: Sequence[Lane]) -> float:
        """Sample one of the region's yaws, or else a direction along or across the nearest lane or the region."""
        if region.config.yaw:
            return float(np.radians(self._rng.choice(region.config.yaw)))
        if existing_lanes:
            path = min((lane.path for lane in existing_lanes), key=lambda path: path.locate_point(point)[1])
            heading = path.interpolate_headings(path.locate_point(point)[0])
        else:
            sides = np.diff(shapely.get_coordinates(shapely.oriented_envelope(region.shape))[:3], axis=0)
            heading = np.arctan2(*max(sides, key=lambda side: side @ side)[::-1])
        return float(heading + np.pi / 2 * self._rng.choice(4, p=_QUARTER_TURN_PROBABILITIES))

    def _trace_streamline(self, point: Points2D, heading: float, direction: int) -> list[Points2D]:
        """Follow the yaws forward (`direction` 1) or backward (-1) from `point`, until no area allows the heading."""
        points = []
        for _ in range(_MAX_TRACE_STEPS):
            point = point + direction * _TRACE_STEP_M * heading_to_direction(heading)
            points.append(point)
            deviation = self._find_heading_deviation(point, heading)
            if deviation is None:
                break
            heading += min(max(deviation, -_MAX_TRACE_TURN_RAD), _MAX_TRACE_TURN_RAD)
        return points

    def _find_heading_deviation(self, point: Points2D, heading: float) -> float | None:
        """Return the angle to the nearest yaw of the densest area at `point` that allows `heading`, if any does."""
        for index in np.flatnonzero(shapely.contains_xy(self._shapes, *point)):
            region = self._areas[index]
            deviation = min(_compute_yaw_deviations(region, heading), key=abs, default=0.0)
            if abs(deviation) < _MAX_HEADING_DEVIATION_RAD:
                return float(deviation)
        return None


def _compute_yaw_deviations(region: Region, headings: Array | float) -> Array:
    return wrap_angles(np.radians(region.config.yaw) - headings)
