"""The simulation of one clip: the order in which its lanes, stationary objects and trips are planned."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....assets.library import SHAPE_KIND
from ....common.arrays import Array
from ....common.errors import SitesynthError, prefix_errors
from ..config.clips import ConflictConfig
from ..randomization.frame_sampler import RngStreams, iter_fixed_instances, sample_distractors
from ..site.frame_spec import Instance
from ..site.placement import MIN_CLEARANCE_M, ObjectPlacer
from ..site.regions import Region
from ..site.site import Site
from .conflicts import ScriptedConflict, plan_conflict
from .demand import Flow, build_lane_flow, plan_flows, sample_trip
from .dynamics import TIME_STEP_S
from .lanes import LaneTracer, build_drawn_lanes
from .network import LaneNetwork
from .parking import plan_parking
from .paths import GroundPath, heading_to_direction
from .planner import TrafficPlan
from .populations import Population, build_body
from .tracks import Body, Track
from .view import CameraView
from .walkways import WalkwaySampler

_WARM_UP_S = 15.0
"""Simulated before the first frame, so that gaps and queues have formed."""
_LOOKAHEAD_S = 2.0
"""Simulated after the last frame, since footsteps anticipate the motion."""
_MIN_WALKWAY_COUNT = 16
_WALKWAYS_PER_OBJECT = 3
_MIN_THROUGH_ROUTE_FRACTION = 0.25
"""If fewer of the requested walkways lead out of view, the population wanders within its regions instead."""
_WANDERING_ATTEMPT_COUNT = 5
_CORRIDOR_MARGIN_M = 0.5


class Traffic(NamedTuple):
    """The tracks of all objects of a clip, including stationary ones, and the scripted conflicts among them."""

    tracks: list[Track]
    conflicts: list[ScriptedConflict]


def simulate_traffic(site: Site, view: CameraView, duration_s: float, streams: RngStreams) -> Traffic:
    """Simulate the objects of `site` from time 0 to `duration_s`.

    Raises:
        SitesynthError: If a scripted conflict cannot take place, or the clip has too many objects.
    """
    return _TrafficSimulator(site, view, duration_s, streams).simulate()


class _TrafficSimulator:
    def __init__(self, site: Site, view: CameraView, duration_s: float, streams: RngStreams) -> None:
        self._site = site
        self._view = view
        self._duration_s = duration_s
        self._streams = streams
        self._rng = streams.placement
        steps = range(-round(_WARM_UP_S / TIME_STEP_S), math.ceil((duration_s + _LOOKAHEAD_S) / TIME_STEP_S))
        fixed_bodies = [
            Body(instance, site.library[instance.model].size * instance.scale)
            for instance in iter_fixed_instances(site)
        ]
        self._plan = TrafficPlan(steps, stationary_bodies=fixed_bodies)
        self._populations = [
            Population(site, config, model_names, view, fixed_bodies, streams)
            for config, model_names in zip(site.scene.populations, site.population_models, strict=True)
            if model_names and (site.scene.randomize.distractors.enabled or not config.distractor)
        ]
        self._lane_flows = self._build_lane_flows()

    def simulate(self) -> Traffic:
        plan = self._plan
        conflicts = []
        for index, config in enumerate(self._site.scene.conflicts):
            with prefix_errors(f"conflicts.{index + 1}"):
                conflicts.append(self._plan_conflict(index, config))
        for population in self._populations:
            self._place_parked_objects(population)
        for population in self._populations:
            has_no_lane = population.dynamics.follows_lanes and population not in self._lane_flows
            count = population.stationary_count + (population.moving_count if has_no_lane else 0)
            self._place_bodies(population.sample_instances(count), population.config.category, population.regions)
        if self._site.scene.randomize.distractors.enabled:
            self._place_bodies(sample_distractors(self._site, self._streams), SHAPE_KIND, self._site.regions)

        flows = list(self._lane_flows.values())
        for population in self._populations:
            if population.moving_count and not population.dynamics.follows_lanes:
                flows += self._plan_walkways(population)
        plan_flows(plan, flows, self._rng)
        stationary_tracks = [Track.from_stationary_body(body, plan.steps) for body in plan.stationary_bodies]
        return Traffic(stationary_tracks + plan.tracks, conflicts)

    def _build_lane_flows(self) -> dict[Population, Flow]:
        site = self._site
        populations = [population for population in self._populations if population.dynamics.follows_lanes]
        used_regions = {region for population in populations for region in population.regions}
        lanes = build_drawn_lanes([region for region in site.regions if region in used_regions])
        for population in sorted(populations, key=lambda population: -population.moving_count):
            conflict_positions = [
                position
                for config, position in zip(site.scene.conflicts, site.conflict_positions, strict=True)
                if config.vehicle == population.config.category
            ]
            if population.moving_count or conflict_positions:
                tracer = LaneTracer(population.regions, population.router, self._rng)
                lanes += tracer.trace_lanes(lanes, conflict_positions, max_random_count=population.moving_count + 1)
        itineraries = LaneNetwork(lanes, self._view, self._rng).list_itineraries()
        return {population: flow for population in populations if (flow := build_lane_flow(population, itineraries))}

    def _plan_conflict(self, index: int, config: ConflictConfig) -> ScriptedConflict:
        if config.time_s >= self._duration_s:
            raise SitesynthError(
                f"time must be less than the duration of {self._duration_s:g} s, got {config.time_s:g}"
            )
        flow = self._lane_flows.get(self._get_population(config.vehicle))
        position = self._site.conflict_positions[index]
        return plan_conflict(self._plan, config, position, flow, self._get_population(config.crossing), self._rng)

    def _get_population(self, category: str) -> Population:
        for population in self._populations:
            if population.config.category == category:
                return population
        raise SitesynthError(f"no population has the category '{category}'; add one, whose count may be 0")

    def _place_parked_objects(self, population: Population) -> None:
        instances = population.sample_instances(population.parked_count)
        bodies = self._place_bodies(instances, population.config.category, population.bays, is_in_bays=True)
        if population.dynamics.follows_lanes and population.config.stationary_fraction != 1:
            flow = self._lane_flows.get(population)
            plan_parking(self._plan, population, bodies, flow.routes if flow else (), self._rng)

    def _place_bodies(
        self, instances: Sequence[Instance], kind: str, regions: Sequence[Region], *, is_in_bays: bool = False
    ) -> list[Body]:
        """Place stationary objects as in a still frame, but off the planned tracks and, except in bays, the lanes."""
        if not instances:
            return []
        site, plan = self._site, self._plan
        corridors = [(track.path, track.body.size) for track in plan.tracks]
        if not is_in_bays:
            flows = [flow for flow in self._lane_flows.values() if flow.population.moving_count]
            corridors += [(route.path, flow.population.router.size) for flow in flows for route in flow.routes]
        reserved_shapes = [_build_swept_area(path, size) for path, size in corridors]
        reserved_shapes += [body.footprint for body in plan.stationary_bodies]
        bodies = []

        def validate_pose(instance: Instance) -> Instance | None:
            body = build_body(instance, site.library)
            if shapely.dwithin(reserved_shapes, body.footprint, MIN_CLEARANCE_M).any():
                return None
            reserved_shapes.append(body.footprint)
            bodies.append(body)
            return instance

        placer = ObjectPlacer(regions, site.layout, site.library, self._view.camera, self._rng)
        placer.place_instances(instances, kind, validate_pose)
        plan.stationary_bodies += bodies
        return bodies

    def _plan_walkways(self, population: Population) -> list[Flow]:
        """Return the flow of a population that does not keep to lanes, or else add its wandering objects."""
        sampler = WalkwaySampler(population.regions, population.router, self._rng)
        route_count = max(_MIN_WALKWAY_COUNT, _WALKWAYS_PER_OBJECT * population.moving_count)
        routes = sampler.sample_through_routes(route_count)
        if len(routes) >= _MIN_THROUGH_ROUTE_FRACTION * route_count:
            return [Flow(population, routes, np.ones(len(routes)))]

        start = self._plan.steps.start, 0.0
        min_length = population.speed_range[1] * len(self._plan.steps) * TIME_STEP_S
        for _ in range(population.moving_count):
            body = population.sample_moving_body()
            for _ in range(_WANDERING_ATTEMPT_COUNT):
                route = sampler.sample_wandering_route(min_length)
                if route and self._plan.add_trip(sample_trip(population, body, route, start, self._rng)):
                    break
        return []


def _build_swept_area(path: GroundPath, size: Array) -> BaseGeometry:
    """Build an area that contains a box of `size` anywhere on `path`, including its overhang in curves."""
    ends = heading_to_direction(path.headings) * size[0] / 2
    lines = shapely.MultiLineString([path.points + ends, path.points, path.points - ends])
    return lines.simplify(0.02, preserve_topology=False).buffer(size[1] / 2 + _CORRIDOR_MARGIN_M, quad_segs=2)
