"""Scripted conflicts: an object crosses in front of a vehicle, which brakes and lets it pass.

The time to collision is the time until the front of the vehicle reaches the centre of the crossing object, if both
keep their velocities.
"""

import math
from typing import NamedTuple

import numpy as np
import shapely
from scipy.integrate import cumulative_trapezoid

from ....common.arrays import Array, Points2D
from ....common.errors import SitesynthError
from ..config.clips import ConflictConfig
from .demand import Flow
from .dynamics import KMH_PER_MPS, TIME_STEP_S, Dynamics
from .occupancy import compute_occupancy, find_blocked_samples
from .paths import GroundPath, heading_to_direction
from .planner import TrafficPlan
from .populations import Population
from .routes import Route
from .tracks import Body, Track

MAX_EMERGENCY_DECELERATION = 9.0
"""In m/s², about the most that a car achieves on a dry road."""
_STOPPING_MARGIN_M = 0.6
_MAX_LANE_DISTANCE_M = 3.0
_CROSSING_MARGIN_M = 3.0
"""The crossing object moves in a straight line for this far before its trigger position and after the lane."""


class ScriptedConflict(NamedTuple):
    config: ConflictConfig
    vehicle: Track
    crossing: Track


def plan_conflict(
    plan: TrafficPlan,
    config: ConflictConfig,
    position: Points2D,
    flow: Flow | None,
    crossing_population: Population,
    rng: np.random.Generator,
) -> ScriptedConflict:
    """Add the two tracks of a conflict at the (2,) `position` to `plan`. `flow` is that of the vehicle's population.

    Raises:
        SitesynthError: If no lane passes `position`, the vehicle cannot stop in time, or something is in the way.
    """
    route = _select_route(flow, position) if flow else None
    if flow is None or route is None:
        raise SitesynthError(
            f"no lane of the category '{config.vehicle}' passes within {_MAX_LANE_DISTANCE_M:g} m of "
            f"({position[0]:.1f}, {position[1]:.1f}) m"
        )
    deceleration = _compute_deceleration(config, crossing_population.router.size[1])
    body = flow.population.sample_moving_body()
    collision_distance = body.size[0] / 2 + config.speed_kmh / KMH_PER_MPS * config.time_to_collision_s
    trigger_arc_length = route.path.locate_point(position)[0] - collision_distance
    heading = float(route.path.interpolate_headings(trigger_arc_length))
    collision_point = route.path.interpolate_points(trigger_arc_length) + collision_distance * heading_to_direction(
        heading
    )

    crossing_heading = heading + (np.pi / 2 if config.side == "right" else -np.pi / 2)
    crossing = _build_crossing_track(config, crossing_population, collision_point, crossing_heading, plan.steps, rng)
    _add_scripted_track(plan, crossing)
    occupancy = compute_occupancy(route.path, body.size, [crossing], plan.steps)
    release_step = plan.steps.start + occupancy.step_indices.max(initial=0)
    speeds = _compute_vehicle_speeds(config, flow.population.dynamics, deceleration, release_step, plan.steps)
    vehicle = _build_scripted_track(body, route, speeds, plan.steps, config.time_s, trigger_arc_length)
    _add_scripted_track(plan, vehicle)
    return ScriptedConflict(config, vehicle, crossing)


def _select_route(flow: Flow, position: Points2D) -> Route | None:
    """Select the straightest route of those in the lane that is nearest to `position`."""
    routes = [route for route in flow.routes if route.has_entry and route.has_exit]
    distances = [route.path.locate_point(position)[1] for route in routes]
    max_distance = min(min(distances, default=0) + 0.5, _MAX_LANE_DISTANCE_M)
    nearest_routes = [route for route, distance in zip(routes, distances, strict=True) if distance <= max_distance]
    return min(nearest_routes, key=lambda route: np.ptp(route.path.headings), default=None)


def _compute_deceleration(config: ConflictConfig, crossing_width: float) -> float:
    """Compute the deceleration that stops the vehicle short of the crossing object."""
    speed = config.speed_kmh / KMH_PER_MPS
    # Braking begins at the next time step.
    lost_distance = crossing_width / 2 + _STOPPING_MARGIN_M + speed * TIME_STEP_S
    min_time_to_collision_s = speed / (2 * MAX_EMERGENCY_DECELERATION) + lost_distance / speed
    if config.time_to_collision_s < min_time_to_collision_s:
        raise SitesynthError(
            f"ttc must be >= {math.ceil(min_time_to_collision_s * 100) / 100} s for a vehicle at {config.speed_kmh:g} "
            f"km/h to stop in time, got {config.time_to_collision_s:g}"
        )
    return speed**2 / (2 * (speed * config.time_to_collision_s - lost_distance))


def _build_crossing_track(
    config: ConflictConfig,
    population: Population,
    collision_point: Points2D,
    heading: float,
    steps: range,
    rng: np.random.Generator,
) -> Track:
    speed = rng.uniform(*population.speed_range)
    trigger_distance = speed * config.time_to_collision_s
    offsets = np.array([-trigger_distance - _CROSSING_MARGIN_M, _CROSSING_MARGIN_M])
    path = GroundPath(collision_point + np.outer(offsets, heading_to_direction(heading)))
    if not population.router.passes_obstacles(path.points):
        raise SitesynthError(f"a structure or a fixed object is in the way of the crossing {config.crossing}")
    route = population.router.build_route(path)
    trigger_arc_length = route.path.line.project(shapely.Point(collision_point)) - trigger_distance
    arc_lengths = trigger_arc_length + speed * (np.array(steps) * TIME_STEP_S - config.time_s)
    is_moving = (route.has_entry | (arc_lengths > 0)) & (route.has_exit | (arc_lengths < route.path.length))
    body = population.sample_moving_body()
    return _build_scripted_track(body, route, speed * is_moving, steps, config.time_s, trigger_arc_length)


def _compute_vehicle_speeds(
    config: ConflictConfig, dynamics: Dynamics, deceleration: float, release_step: int, steps: range
) -> Array:
    """Return the speed at each step: constant until the trigger, braking until `release_step`, and then IDM's."""
    speed = desired_speed = config.speed_kmh / KMH_PER_MPS
    speeds = []
    for step in steps:
        speeds.append(speed)
        if step > release_step:
            speed += dynamics.compute_acceleration(speed, desired_speed, math.inf, 0) * TIME_STEP_S
        elif step * TIME_STEP_S >= config.time_s:
            speed = max(speed - deceleration * TIME_STEP_S, 0)
    return np.array(speeds)


def _build_scripted_track(
    body: Body, route: Route, speeds: Array, steps: range, trigger_s: float, trigger_arc_length: float
) -> Track:
    """Build the track that has `speeds` at `steps`, and is at `trigger_arc_length` at the time `trigger_s`."""
    arc_lengths = cumulative_trapezoid(speeds, dx=TIME_STEP_S, initial=0)
    arc_lengths += trigger_arc_length - np.interp(trigger_s / TIME_STEP_S, steps, arc_lengths)
    first_index = max(int(np.searchsorted(arc_lengths, min(trigger_arc_length, 0))) - 1, 0) if route.has_entry else 0
    end_index = np.searchsorted(arc_lengths, route.path.length) + 1 if route.has_exit else len(steps)
    lifetime = slice(first_index, end_index)
    return Track(body, route.path, steps[first_index], arc_lengths[lifetime], speeds[lifetime])


def _add_scripted_track(plan: TrafficPlan, track: Track) -> None:
    path, size = track.path, track.body.size
    sample_indices = np.round(track.arc_lengths / path.spacing)
    occupancy = compute_occupancy(path, size, plan.tracks, track.steps)
    if (sample_indices[occupancy.step_indices] == occupancy.sample_indices).any():
        raise SitesynthError(
            "its objects would collide with each other or with an earlier conflict's; change its time or position"
        )
    if len(find_blocked_samples(path, size, plan.stationary_bodies)):
        raise SitesynthError("a fixed object is in the way; change its position")
    plan.tracks.append(track)
