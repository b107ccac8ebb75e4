"""Walk and run cycles, leg posing, and foot-ground contact."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...common.arrays import Array
from ..walk_pose import FootPose, WalkPose
from .extremities import FOOT_BALL_X_M, HEEL_X_M
from .skeleton import FOOT, REST_JOINTS, SHIN, SIDES, THIGH, TOES, Rig, build_bone_rotation

_MIN_FOOT_CLEARANCE_M = 0.015
_MAX_TOE_FLEXION_DEG = 55
_MAX_LEG_EXTENSION = 0.997
"""The distance from hip to ankle as a fraction of the leg's length. It leaves the knee bent by 9 degrees."""


class LegAngles(NamedTuple):
    """The pose of one leg in side view."""

    thigh_deg: float
    """Forward from the vertical."""
    knee_deg: float
    """Flexion, with 0 for a straight leg."""
    foot_deg: float
    """The elevation of the toes above the horizontal."""


@dataclass(frozen=True)
class GaitCycle:
    """Curves of `LegAngles`, sampled at each tenth of a stride, starting at foot contact."""

    thigh_deg: tuple[float, ...]
    knee_deg: tuple[float, ...]
    foot_deg: tuple[float, ...]
    stance_fraction: float
    """The fraction of the stride during which the foot is on the ground."""

    def interpolate_angles(self, phase: float, amplitude: float) -> LegAngles:
        """Interpolate the curves at `phase`, which has a period of 1, and scale the angles by `amplitude`."""
        key_phases = np.arange(10) / 10
        curves = (self.thigh_deg, self.knee_deg, self.foot_deg)
        return LegAngles(*(amplitude * float(np.interp(phase, key_phases, curve, period=1)) for curve in curves))


WALK_CYCLE = GaitCycle(
    thigh_deg=(23, 21, 12, 2, -8, -16, -10, 9, 23, 26),
    knee_deg=(4, 17, 16, 9, 6, 11, 36, 61, 52, 18),
    foot_deg=(20, 0, 0, 0, -3, -17, -50, -54, -22, 8),
    stance_fraction=0.61,
)
RUN_CYCLE = GaitCycle(
    thigh_deg=(26, 22, 4, -16, -22, -16, 6, 34, 46, 38),
    knee_deg=(16, 36, 32, 16, 28, 72, 102, 106, 78, 34),
    foot_deg=(8, 0, -8, -42, -72, -105, -110, -72, -24, 5),
    stance_fraction=0.35,
)


def pose_leg(rig: Rig, side: int, angles: LegAngles, abduction_deg: float, toe_out_deg: float) -> None:
    """Pose one leg. `abduction_deg` swings it outward, and `toe_out_deg` turns its toes outward."""
    thigh_deg, knee_deg, foot_deg = angles
    rig.set_world_rotation(THIGH[side], build_bone_rotation(-thigh_deg, abduction_deg, toe_out_deg / 2, side))
    rig.set_local_rotation(SHIN[side], build_bone_rotation(knee_deg))
    rig.set_world_rotation(
        FOOT[side], build_bone_rotation(yaw_deg=toe_out_deg, side=side) @ build_bone_rotation(-foot_deg)
    )
    if foot_deg < 0:
        rig.set_local_rotation(TOES[side], build_bone_rotation(max(foot_deg, -_MAX_TOE_FLEXION_DEG)))


def plant_feet(rig: Rig, planted_sides: Collection[int]) -> None:
    """Bend the knees so that the feet on `planted_sides` are at the same height, and any other clears the ground."""
    sole_points = [[(x, REST_JOINTS[foot, 1], 0) for x in (HEEL_X_M, FOOT_BALL_X_M)] for foot in FOOT]
    sole_heights = [
        rig.transform_points(foot, points)[:, 2].min() for foot, points in zip(FOOT, sole_points, strict=True)
    ]
    ground_height = max(sole_heights[side] for side in planted_sides)
    for side in SIDES:
        lift = ground_height - sole_heights[side] + (0 if side in planted_sides else _MIN_FOOT_CLEARANCE_M)
        if side not in planted_sides:
            rig.set_local_rotation(TOES[side], build_bone_rotation(-8))
            toe_tip = rig.transform_points(TOES[side], REST_JOINTS[TOES[side]] + (0.08, 0, 0.01))
            lift = max(lift, ground_height + _MIN_FOOT_CLEARANCE_M - toe_tip[2])
        if lift > 0:
            foot_rotation = rig.rotations[FOOT[side]].copy()
            ankle_target = rig.get_joint_position(FOOT[side]) + np.array([0, 0, lift])
            rig.solve_limb_ik(THIGH[side], ankle_target, pole_direction=rig.rotations[THIGH[side]][:, 0])
            rig.set_world_rotation(FOOT[side], foot_rotation)


def place_feet(rig: Rig, pose: WalkPose) -> None:
    """Put the feet where `pose` has them, with the pelvis as high above the origin as both legs allow."""
    rotations = [build_bone_rotation(yaw_deg=foot.yaw_deg) @ build_bone_rotation(-foot.pitch_deg) for foot in pose]
    ankles = [_compute_ankle_position(rig, side, pose[side], rotations[side]) for side in SIDES]
    pelvis_heights = []
    for side in SIDES:
        x, y, z = ankles[side] - (rig.get_joint_position(THIGH[side]) - rig.root_position)
        reach = _MAX_LEG_EXTENSION * rig.get_limb_lengths(THIGH[side]).sum()
        pelvis_heights.append(z + math.sqrt(max(reach**2 - x**2 - y**2, reach**2 / 4)))
    rig.root_position = np.array([0, 0, min(pelvis_heights)])

    for side, foot in zip(SIDES, pose, strict=True):
        knee_direction = build_bone_rotation(yaw_deg=foot.yaw_deg / 2)[:, 0]
        rig.solve_limb_ik(THIGH[side], ankles[side], knee_direction)
        rig.set_world_rotation(FOOT[side], rotations[side])
        rig.set_local_rotation(TOES[side], build_bone_rotation(min(foot.pitch_deg, 0)))


def _compute_ankle_position(rig: Rig, side: int, foot: FootPose, rotation: Array) -> Array:
    """Compute the (3,) ankle position of a foot that has rolled about its heel or its ball into `rotation`."""
    scales = rig.scales[FOOT[side]]
    pivot = np.array([HEEL_X_M if foot.pitch_deg > 0 else FOOT_BALL_X_M, 0, 0]) * scales
    ankle = np.array([0, 0, REST_JOINTS[FOOT[side], 2]]) * scales
    return (foot.x, foot.y, foot.lift) + build_bone_rotation(yaw_deg=foot.yaw_deg) @ pivot + rotation @ (ankle - pivot)
