"""Longitudinal dynamics: the Intelligent Driver Model (IDM) of Treiber, Hennecke and Helbing, and its parameters."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ....common.arrays import Array
from .paths import GroundPath

TIME_STEP_S = 0.1
"""The step of the simulation, which does not depend on the frame rate."""
KMH_PER_MPS = 3.6
_MIN_VEHICLE_LENGTH_M = 1.5
"""Models of a custom category that are shorter than this do not use lanes."""
_MIN_CURVE_SPEED_MPS = 0.8
_MIN_GAP_M = 0.01


@dataclass(frozen=True)
class Dynamics:
    """How one kind of object moves. Accelerations are in m/s².

    Attributes:
        speed_range_kmh: The range of the desired speed.
        max_acceleration: IDM's a.
        comfortable_deceleration: IDM's b.
        max_deceleration: A plan that needs more is rejected.
        lateral_acceleration: Limits the speed in curves.
        time_headway_s: IDM's T.
        standstill_gap_m: IDM's s0.
        safety_margin_s: The least time between two objects at the point where their paths cross.
        follows_lanes: Whether the object uses the lane network. Otherwise it has a route of its own.
        stationary_fraction: The fraction of a population that does not move.
    """

    speed_range_kmh: tuple[float, float]
    max_acceleration: float
    comfortable_deceleration: float
    max_deceleration: float
    lateral_acceleration: float
    time_headway_s: float
    standstill_gap_m: float
    safety_margin_s: float
    follows_lanes: bool = True
    stationary_fraction: float = 0.0

    def compute_acceleration(self, speed: float, desired_speed: float, gap: float, leader_speed: float) -> float:
        """Compute IDM's acceleration behind a leader at `gap` metres, which may be infinite. Speeds are in m/s."""
        braking_scale = 2 * math.sqrt(self.max_acceleration * self.comfortable_deceleration)
        dynamic_gap = speed * self.time_headway_s + speed * (speed - leader_speed) / braking_scale
        desired_gap = self.standstill_gap_m + max(dynamic_gap, 0)
        return self.max_acceleration * (1 - (speed / desired_speed) ** 4 - (desired_gap / max(gap, _MIN_GAP_M)) ** 2)

    def compute_speed_limits(self, path: GroundPath) -> Array:
        """Compute the (N,) highest speeds in m/s from which each curve ahead is reached by comfortable braking."""
        curvatures = np.maximum(abs(np.gradient(path.headings, path.spacing)), 1e-6)
        squared_limits = np.maximum(self.lateral_acceleration / curvatures, _MIN_CURVE_SPEED_MPS**2)
        braking_terms = 2 * self.comfortable_deceleration * path.arc_lengths
        return np.sqrt(np.minimum.accumulate((squared_limits + braking_terms)[::-1])[::-1] - braking_terms)


CAR_DYNAMICS = Dynamics(
    speed_range_kmh=(30, 55),
    max_acceleration=1.8,
    comfortable_deceleration=2.0,
    max_deceleration=5.0,
    lateral_acceleration=2.5,
    time_headway_s=1.1,
    standstill_gap_m=1.8,
    safety_margin_s=1.0,
)
WALKER_DYNAMICS = Dynamics(
    speed_range_kmh=(3.6, 5.8),
    max_acceleration=1.2,
    comfortable_deceleration=1.2,
    max_deceleration=2.5,
    lateral_acceleration=1.0,
    time_headway_s=0.4,
    standstill_gap_m=0.3,
    safety_margin_s=0.3,
    follows_lanes=False,
    stationary_fraction=0.1,
)
_HEAVY_VEHICLE_DYNAMICS = replace(
    CAR_DYNAMICS, speed_range_kmh=(25, 45), max_acceleration=1.0, lateral_acceleration=1.5, time_headway_s=1.6
)
_DYNAMICS_BY_CATEGORY = {
    "car": CAR_DYNAMICS,
    "van": CAR_DYNAMICS,
    "lorry": _HEAVY_VEHICLE_DYNAMICS,
    "bus": _HEAVY_VEHICLE_DYNAMICS,
    "motorcycle": replace(CAR_DYNAMICS, max_acceleration=2.2, time_headway_s=0.8, standstill_gap_m=1.2),
    "bicycle": replace(CAR_DYNAMICS, speed_range_kmh=(12, 24), max_acceleration=1.0, standstill_gap_m=1.0),
    "person": WALKER_DYNAMICS,
}
_CUSTOM_VEHICLE_DYNAMICS = replace(CAR_DYNAMICS, speed_range_kmh=(10, 25))
_SMALL_OBJECT_DYNAMICS = replace(WALKER_DYNAMICS, stationary_fraction=1.0)
"""Nothing tells a traffic cone from a delivery robot, so it moves only if its population says so."""


def select_dynamics(category: str, length_m: float) -> Dynamics:
    """Return the dynamics of a built-in category, or for a custom one those that suit the length of its models."""
    fallback = _SMALL_OBJECT_DYNAMICS if length_m < _MIN_VEHICLE_LENGTH_M else _CUSTOM_VEHICLE_DYNAMICS
    return _DYNAMICS_BY_CATEGORY.get(category, fallback)
