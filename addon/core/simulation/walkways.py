"""Routes for people, and for other objects that do not keep to lanes."""

from collections.abc import Sequence

import numpy as np
import shapely

from ....common.arrays import Points2D
from ..site.regions import LaneRegion, Region
from .paths import GroundPath, heading_to_direction
from .routes import Route, Router

_CANDIDATES_PER_ROUTE = 6
_MEANDER_OFFSETS_M = np.arange(-150.0, 151)
_MEANDER_WAVELENGTH_RANGE_M = (25.0, 70.0)
_MAX_MEANDER_DEG = 25.0
"""The amplitude of the heading in an area without yaws. In others it is the region's `jitter`."""
_MAX_STRAY_LENGTH_M = 6.0
"""How far a route may cross ground that is in view but outside the regions."""
_GROUND_MAP_MARGIN_M = 0.5
_WAYPOINT_ATTEMPT_COUNT = 30
_MIN_LEG_LENGTH_M = 2.0
_MIN_TURN_COSINE = -0.7
_CORNER_SIGMA_M = 0.7


class WalkwaySampler:
    """Samples routes through the lanes and free areas `regions`, in proportion to their weights."""

    def __init__(self, regions: Sequence[Region], router: Router, rng: np.random.Generator) -> None:
        self._regions = regions
        self._router = router
        self._rng = rng
        weights = np.array([region.weight for region in regions])
        self._probabilities = weights / weights.sum()
        self._ground_map = shapely.union_all([region.shape for region in regions]).buffer(_GROUND_MAP_MARGIN_M)
        shapely.prepare(self._ground_map)

    def sample_through_routes(self, count: int) -> list[Route]:
        """Sample up to `count` routes that enter and leave the view, and hardly stray from the regions in between."""
        routes: list[Route] = []
        for _ in range(count * _CANDIDATES_PER_ROUTE):
            if len(routes) == count:
                break
            path = self._sample_path()
            if not self._router.is_clear(path.points):
                continue
            route = self._router.build_route(path, allow_detours=False)
            points = route.path.points
            is_astray = self._router.view.contains_points(points) & ~shapely.contains_xy(self._ground_map, *points.T)
            if route.has_entry and route.has_exit and is_astray.sum() * route.path.spacing <= _MAX_STRAY_LENGTH_M:
                routes.append(route)
        return routes

    def sample_wandering_route(self, min_length: float) -> Route | None:
        """Sample a route that stays in the regions. It is shorter than `min_length` metres if it finds no way on."""
        waypoints = [self._sample_region().sample_point(self._rng)]
        length = 0.0
        while length < min_length and (waypoint := self._sample_next_waypoint(waypoints)) is not None:
            length += float(np.linalg.norm(waypoint - waypoints[-1]))
            waypoints.append(waypoint)
        if len(waypoints) < 2:
            return None
        path = GroundPath(waypoints).smooth(_CORNER_SIGMA_M)
        return Route(path, has_entry=False, has_exit=False) if self._router.is_clear(path.points) else None

    def _sample_region(self) -> Region:
        return self._regions[self._rng.choice(len(self._regions), p=self._probabilities)]

    def _sample_path(self) -> GroundPath:
        """Sample a path along a lane, or a meandering one from edge to edge of the ground map."""
        rng, region = self._rng, self._sample_region()
        if isinstance(region, LaneRegion):
            max_offset = max(region.config.width - self._router.size[1], 0) / 2
            path = GroundPath(region.centreline.coords).smooth(_CORNER_SIGMA_M + max_offset)
            return path.shift_left(rng.uniform(-max_offset, max_offset))

        yaw_deg = rng.choice(region.config.yaw) if region.config.yaw else rng.uniform(0, 360)
        amplitude_deg = rng.uniform(0, region.config.jitter if region.config.yaw else _MAX_MEANDER_DEG)
        phases = 2 * np.pi * (_MEANDER_OFFSETS_M / rng.uniform(*_MEANDER_WAVELENGTH_RANGE_M) + rng.random())
        points = heading_to_direction(np.radians(yaw_deg + amplitude_deg * np.sin(phases))).cumsum(axis=0)
        middle_index = len(points) // 2
        points += region.sample_point(rng) - points[middle_index]
        outside_indices = np.flatnonzero(~shapely.contains_xy(self._ground_map, *points.T))
        first_index = outside_indices[outside_indices < middle_index].max(initial=0)
        last_index = outside_indices[outside_indices > middle_index].min(initial=len(points))
        return GroundPath(points[first_index : last_index + 1]).smooth(_CORNER_SIGMA_M)

    def _sample_next_waypoint(self, waypoints: Sequence[Points2D]) -> Points2D | None:
        previous_leg = waypoints[-1] - waypoints[max(len(waypoints) - 2, 0)]
        for _ in range(_WAYPOINT_ATTEMPT_COUNT):
            waypoint = self._sample_region().sample_point(self._rng)
            segment = np.array([waypoints[-1], waypoint])
            leg_length = np.linalg.norm(waypoint - waypoints[-1])
            min_projection = _MIN_TURN_COSINE * leg_length * np.linalg.norm(previous_leg)
            if (
                leg_length >= _MIN_LEG_LENGTH_M
                and (waypoint - waypoints[-1]) @ previous_leg >= min_projection
                and self._ground_map.covers(shapely.linestrings(segment))
                and self._router.is_clear(segment)
            ):
                return waypoint
        return None
