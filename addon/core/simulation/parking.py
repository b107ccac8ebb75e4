"""Vehicles that drive into or out of their bays. They drive only forward."""

from collections.abc import Sequence

import numpy as np
import shapely

from ....common.arrays import Points2D
from .demand import find_trip_start, sample_trip
from .dynamics import TIME_STEP_S
from .network import join_paths
from .paths import GroundPath, heading_to_direction
from .planner import TrafficPlan, Trip
from .populations import Population
from .routes import Route
from .tracks import Body

_MANOEUVRES_PER_VEHICLE_PER_S = 1 / 100
"""Far more than in a real car park, so that a short clip shows some."""
_MAX_MANOEUVRES_PER_S = 0.2
_LANE_DISTANCE_RANGE_M = (3.5, 14.0)
"""From the centre of a parked vehicle to a lane that serves its bay."""
_AISLE_DISTANCE_M = 7.0
"""From the centre of a parked vehicle to the aisle that is assumed if no lane serves its bay."""
_TURN_TANGENT_M = 5.0


def plan_parking(
    plan: TrafficPlan,
    population: Population,
    parked_bodies: Sequence[Body],
    routes: Sequence[Route],
    rng: np.random.Generator,
) -> None:
    """Give some of `parked_bodies`, which are stationary in `plan`, a trip. The direction they face selects it."""
    duration_s = plan.steps.stop * TIME_STEP_S
    rate = min(len(parked_bodies) * _MANOEUVRES_PER_VEHICLE_PER_S, _MAX_MANOEUVRES_PER_S)
    remaining_count = rng.poisson(rate * duration_s)
    for body in parked_bodies:
        if remaining_count and (trip := _sample_parking_trip(plan, population, body, routes, rng)):
            plan.stationary_bodies = [other for other in plan.stationary_bodies if other is not body]
            if plan.add_trip(trip):
                remaining_count -= 1
            else:
                plan.stationary_bodies.append(body)


def _sample_parking_trip(
    plan: TrafficPlan, population: Population, body: Body, routes: Sequence[Route], rng: np.random.Generator
) -> Trip | None:
    """Sample the arrival of a vehicle that faces into its bay, or the departure of one that faces out."""
    centre, forward = np.array(body.instance.position[:2]), heading_to_direction(np.radians(body.instance.yaw))
    bay_poses = np.array([pose for region in population.bays for pose in region.get_heading_poses()])
    _, _, bay_yaw_deg = bay_poses[np.linalg.norm(bay_poses[:, :2] - centre, axis=1).argmin()]
    is_arriving = forward @ heading_to_direction(np.radians(bay_yaw_deg)) > 0
    road, corner = _select_road(population, centre, -forward if is_arriving else forward, routes, rng)
    tangent_length = min(_TURN_TANGENT_M, float(np.linalg.norm(corner - centre)) - 1)
    time_s = rng.uniform(0, plan.steps.stop * TIME_STEP_S)

    if is_arriving:
        path = join_paths(road.path, corner, GroundPath([corner, centre]), tangent_length)
        route = Route(path, has_entry=road.has_entry, has_exit=False)
        start = find_trip_start(plan, population, route, time_s - path.length / population.mean_speed)
    else:
        path = join_paths(GroundPath([centre, corner]), corner, road.path, tangent_length)
        route = Route(path, has_entry=False, has_exit=road.has_exit)
        start = plan.steps.start, 0.0
    if start is None or not population.router.passes_obstacles(path.points):
        return None
    return sample_trip(population, body, route, start, rng)._replace(departure_s=None if is_arriving else time_s)


def _select_road(
    population: Population, centre: Points2D, outward: Points2D, routes: Sequence[Route], rng: np.random.Generator
) -> tuple[Route, Points2D]:
    """Select a route that passes in front of a bay, and return it with the point where it crosses the bay's axis."""
    axis = shapely.LineString(centre + np.outer(_LANE_DISTANCE_RANGE_M, outward))
    if serving_routes := [route for route in routes if route.path.line.intersects(axis)]:
        route = serving_routes[rng.integers(len(serving_routes))]
        return route, shapely.get_coordinates(route.path.line.intersection(axis))[0]
    corner = centre + _AISLE_DISTANCE_M * outward
    half_aisle = rng.choice([-1, 1]) * (_TURN_TANGENT_M + 1) * np.array([-outward[1], outward[0]])
    return population.router.build_route(GroundPath([corner - half_aisle, corner + half_aisle])), corner
