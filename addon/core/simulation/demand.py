"""Traffic demand: how often each route is used, and the trips of the objects that arrive on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from ....common.arrays import Array
from ....common.errors import SitesynthError
from .dynamics import TIME_STEP_S
from .network import Itinerary
from .planner import TrafficPlan, Trip
from .populations import Population
from .routes import Route
from .tracks import Body

MAX_TRIPS_PER_CLIP = 5000
_MAX_LANE_FLOW_PER_S = 0.6
"""Slightly above the capacity of a lane."""
_RETRY_DELAYS_S = (0.0, 0.0, 0.7, 1.5)
"""The delay of each attempt of an arrival."""
_DETOUR_ATTEMPT_COUNT = 5
"""Before those attempts, an object that does not keep to lanes tries this many routes on which it need not stop."""
_VIEW_MARGIN_LENGTHS = 1.5
"""Objects within this many of their lengths from the visible ground count as part of the population."""
_MAX_LATERAL_OFFSET_M = 0.3


@dataclass(frozen=True, eq=False)
class Flow:
    """The moving objects of a population.

    Attributes:
        population: The source of the objects.
        routes: At least one.
        weights: The relative number of objects that enter each route.
        max_rate: The most objects that can enter in a second.
    """

    population: Population
    routes: Sequence[Route]
    weights: Array
    max_rate: float = math.inf

    @cached_property
    def probabilities(self) -> Array:
        return self.weights / self.weights.sum()

    def compute_arrival_rate(self) -> float:
        """Compute the arrivals per second that keep `moving_count` objects in the regions, by Little's law."""
        population = self.population
        ground_map = shapely.union_all([region.shape for region in population.regions])
        ground_map &= population.router.view.ground.buffer(_VIEW_MARGIN_LENGTHS * population.router.size[0])
        shapely.prepare(ground_map)
        paths = [route.path for route in self.routes]
        lengths = [shapely.contains_xy(ground_map, *path.points.T).sum() * path.spacing for path in paths]
        mean_length = max(self.probabilities @ lengths, population.router.size[0])
        return min(population.moving_count * population.mean_speed / mean_length, self.max_rate)


def build_lane_flow(population: Population, itineraries: Sequence[Itinerary]) -> Flow | None:
    """Weight the itineraries by the density of the population's regions along them. Return None if it can use none."""
    lane_densities = {}
    for lane in dict.fromkeys(lane for itinerary in itineraries for lane in itinerary.lanes):
        densities = lane.compute_densities(population.regions)
        lane_densities[lane] = densities[densities > 0].mean() if densities.any() else 0.0

    routes, weights, first_lanes = [], [], set()
    for itinerary in itineraries:
        weight = itinerary.probability * min(lane_densities[lane] for lane in itinerary.lanes)
        if weight > 0 and population.router.passes_obstacles(itinerary.path.points):
            lane_width = min(lane.width for lane in itinerary.lanes)
            route = population.router.build_route(itinerary.path)
            routes.append(replace(route, signals=itinerary.signals, lane_width=lane_width))
            weights.append(weight)
            first_lanes.add(itinerary.lanes[0])
    return Flow(population, routes, np.array(weights), _MAX_LANE_FLOW_PER_S * len(first_lanes)) if routes else None


def plan_flows(plan: TrafficPlan, flows: Sequence[Flow], rng: np.random.Generator) -> None:
    """Add Poisson arrivals to `plan`, in order of time. One that does not fit tries other routes, or is dropped."""
    start_s, end_s = plan.steps.start * TIME_STEP_S, plan.steps.stop * TIME_STEP_S
    arrivals: list[tuple[float, Flow]] = []
    for flow in flows:
        first_entry_s = start_s - max(route.path.length for route in flow.routes) / flow.population.mean_speed
        arrival_count = rng.poisson(flow.compute_arrival_rate() * (end_s - first_entry_s))
        arrivals += [(entry_s, flow) for entry_s in rng.uniform(first_entry_s, end_s, arrival_count).tolist()]
    trip_count = sum(entry_s >= start_s for entry_s, _ in arrivals)
    if trip_count > MAX_TRIPS_PER_CLIP:
        raise SitesynthError(
            f"at most {MAX_TRIPS_PER_CLIP:,} objects may enter during a clip, got {trip_count:,}; "
            "reduce --duration or the count of the populations"
        )

    for entry_s, flow in sorted(arrivals, key=lambda arrival: arrival[0]):
        body = None
        detour_count = 0 if flow.population.dynamics.follows_lanes else _DETOUR_ATTEMPT_COUNT
        for attempt_index, delay_s in enumerate((0.0,) * detour_count + _RETRY_DELAYS_S):
            route = flow.routes[rng.choice(len(flow.routes), p=flow.probabilities)]
            start = find_trip_start(plan, flow.population, route, entry_s + delay_s)
            if start is None:
                break
            body = body or flow.population.sample_moving_body()
            route = _shift_within_lane(route, body, flow.population, rng)
            trip = sample_trip(flow.population, body, route, start, rng)
            if plan.add_trip(trip._replace(may_yield=attempt_index >= detour_count)):
                break


def find_trip_start(
    plan: TrafficPlan, population: Population, route: Route, entry_s: float
) -> tuple[int, float] | None:
    """Return the first (time step, arc length) of an object that enters `route` at `entry_s`.

    One that entered before the simulation starts has advanced at the mean speed. The result is None if it has left by
    then, if it enters after the simulation, or if it would appear in view.
    """
    first_step = plan.steps.start if route.has_entry else 0
    entry_step = math.floor(entry_s / TIME_STEP_S)
    if entry_step >= first_step:
        return (entry_step, 0.0) if route.has_entry and entry_step in plan.steps else None
    arc_length = (first_step - entry_step) * TIME_STEP_S * population.mean_speed
    return (first_step, arc_length) if arc_length < route.path.length else None


def sample_trip(
    population: Population, body: Body, route: Route, start: tuple[int, float], rng: np.random.Generator
) -> Trip:
    """Sample the desired speed of a trip from the (time step, arc length) `start`."""
    return Trip(body, population.dynamics, route, rng.uniform(*population.speed_range), *start)


def _shift_within_lane(route: Route, body: Body, population: Population, rng: np.random.Generator) -> Route:
    max_offset = min((route.lane_width - body.size[1]) / 4, _MAX_LATERAL_OFFSET_M)
    if max_offset <= 0:
        return route
    path = route.path.shift_left(rng.uniform(-max_offset, max_offset))
    return replace(route, path=path) if population.router.passes_obstacles(path.points) else route
