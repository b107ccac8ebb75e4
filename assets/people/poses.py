"""Randomized poses: walking, running, standing, using a phone and bending. Angles are in degrees."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from ...common.arrays import Vector
from ..walk_pose import WalkPose
from .gait import RUN_CYCLE, WALK_CYCLE, GaitCycle, LegAngles, place_feet, plant_feet, pose_leg
from .physique import Physique
from .skeleton import (
    ARM,
    CHEST,
    FOREARM,
    HAND,
    HEAD,
    LEFT,
    NECK,
    PELVIS,
    RIGHT,
    SIDE_SIGNS,
    SIDES,
    THIGH,
    WAIST,
    Rig,
    build_bone_rotation,
)


@dataclass(frozen=True)
class HandState:
    """Which hands are closed, and which carry items. Sides are `LEFT` or `RIGHT`."""

    closed_sides: tuple[int, ...] = ()
    phone_side: int | None = None
    bag_side: int = LEFT
    """Applies only if the person has a bag."""


@dataclass(frozen=True)
class _HandTarget:
    """An inverse-kinematics target for the left hand. It is mirrored for the right hand."""

    bone: int
    wrist_position: Vector
    """In the rest pose of the reference body. It moves with `bone`."""
    elbow_direction: Vector
    twist_deg: float = 0.0
    flexion_deg: float = 0.0
    """Positive towards the palm."""
    is_closed: bool = False


_AT_EAR = _HandTarget(HEAD, (0.105, 0.095, 1.485), (0.2, 0.3, -1))
_READING = _HandTarget(CHEST, (0.27, 0.085, 1.2), (-0.3, 0.5, -1), twist_deg=65)
_IN_POCKET = _HandTarget(PELVIS, (0.065, 0.15, 0.965), (-1, 0.45, 0), twist_deg=-35, flexion_deg=24, is_closed=True)
_ON_HIP = _HandTarget(PELVIS, (0.0, 0.205, 1.04), (-0.45, 1, 0), twist_deg=-40, flexion_deg=-10)
_BEHIND_BACK = _HandTarget(PELVIS, (-0.165, 0.075, 0.94), (-0.6, 1, 0), twist_deg=20, flexion_deg=10)
_IN_FRONT = _HandTarget(PELVIS, (0.165, 0.07, 0.97), (-0.3, 1, 0), twist_deg=-10, flexion_deg=10)
_GESTURE = _HandTarget(CHEST, (0.26, 0.2, 1.15), (-0.5, 0.3, -1), twist_deg=35)


class RigPoser:
    """Applies a randomized pose to a rig in place. Each `pose_*` method returns the resulting hand state."""

    def __init__(self, rig: Rig, physique: Physique, rng: Random, is_carrying_bag: bool) -> None:
        """If `is_carrying_bag`, one arm stays hanging with its hand closed."""
        self._rig = rig
        self._rng = rng
        self._is_elderly = physique.age == "elderly"
        self._stoop_deg = rng.uniform(10, 20) if self._is_elderly else rng.uniform(-1, 5)
        # The abduction at which hanging arms clear the hips.
        self._arm_abduction_deg = 8 + 4 * physique.heaviness + (3 if physique.is_adult_female else 0)
        self._free_side = RIGHT if rng.random() < 0.5 else LEFT
        self._bag_side = 1 - self._free_side
        self._occupied_side = self._bag_side if is_carrying_bag else None
        self._closed_sides = [self._bag_side] if is_carrying_bag else []

    def pose_walking(self) -> HandState:
        self._apply_walk()
        if self._rng.random() < 0.14:
            self._move_hands_to(_IN_POCKET, *SIDES)
        return self._build_hand_state()

    def pose_running(self) -> HandState:
        phase = self._rng.uniform(0.02, RUN_CYCLE.stance_fraction - 0.01) + self._free_side / 2
        self._apply_gait(RUN_CYCLE, phase, amplitude=1.0, lean_deg=9, arm_swing_deg=38, elbow_deg=88)
        return HandState(closed_sides=SIDES)

    def pose_standing(self) -> HandState:
        self._apply_stance()
        target, uses_both_hands = self._rng.choice(
            [
                (None, False),
                (_IN_POCKET, True),
                (_ON_HIP, False),
                (_BEHIND_BACK, True),
                (_IN_FRONT, True),
                (_GESTURE, False),
            ]
        )
        if target:
            self._move_hands_to(target, *(SIDES if uses_both_hands else [self._free_side]))
        return self._build_hand_state()

    def pose_phoning(self) -> HandState:
        if self._rng.random() < 0.5:
            self._apply_walk()
        else:
            self._apply_stance()
        return self._hold_phone()

    def pose_footsteps(self, pose: WalkPose, is_phoning: bool) -> HandState:
        """Pose the body over the feet of `pose`. The random choices are the same for every pose."""
        rng, rig = self._rng, self._rig
        leg_length = rig.get_limb_lengths(THIGH[LEFT]).sum()
        left_lead = math.tanh(1.5 * (pose.left.x - pose.right.x) / leg_length)
        hip_drop_deg = 60 * (pose.right.lift - pose.left.lift) / leg_length
        self._pose_spine(2, self._stoop_deg, hip_drop_deg, twist_deg=-5 * left_lead)
        self._pose_head(pitch_deg=rng.uniform(-2, 12), yaw_deg=rng.triangular(-12, 12))
        self._swing_arms(left_lead, rng.uniform(10, 14 if self._is_elderly else 26), elbow_deg=rng.uniform(14, 26))
        place_feet(rig, pose)
        return self._hold_phone() if is_phoning else self._build_hand_state()

    def pose_bending(self) -> HandState:
        rig = self._rig
        bend_fraction = self._rng.uniform(0.6, 1)
        self._pose_spine(tilt_deg=45 * bend_fraction, curvature_deg=38 * bend_fraction)
        self._pose_head(pitch_deg=60 * bend_fraction, yaw_deg=0)
        for side in SIDES:
            if side == self._free_side:
                thigh_deg, elbow_deg, arm_rotation = 40, 12, build_bone_rotation(-12, 4, -20, side)
            else:
                thigh_deg, elbow_deg, arm_rotation = 28, 45, build_bone_rotation(14, 16, -20, side)
            leg_angles = LegAngles(thigh_deg * bend_fraction, 42 * bend_fraction, 0)
            pose_leg(rig, side, leg_angles, abduction_deg=4, toe_out_deg=12)
            rig.set_world_rotation(ARM[side], arm_rotation)
            rig.set_local_rotation(FOREARM[side], build_bone_rotation(-elbow_deg))
        plant_feet(rig, SIDES)
        return HandState()

    def _hold_phone(self) -> HandState:
        if self._rng.random() < 0.5:
            self._pose_head(pitch_deg=4, yaw_deg=self._rng.uniform(-12, 12))
            self._move_hands_to(_AT_EAR, self._free_side)
            hand_rotation = self._rig.rotations[HEAD] @ build_bone_rotation(152, 6, side=self._free_side)
            self._rig.set_world_rotation(HAND[self._free_side], hand_rotation)
        else:
            self._pose_head(pitch_deg=32, yaw_deg=SIDE_SIGNS[self._free_side] * 6)
            self._move_hands_to(_READING, *(SIDES if self._rng.random() < 0.4 else [self._free_side]))
        return self._build_hand_state(phone_side=self._free_side)

    def _apply_walk(self) -> None:
        rng = self._rng
        motion_scale = 0.7 if self._is_elderly else 1
        amplitude = motion_scale * rng.uniform(0.88, 1.1)
        arm_swing_deg = motion_scale * rng.uniform(12, 24)
        phase = rng.random()
        self._apply_gait(
            WALK_CYCLE, phase, amplitude, lean_deg=2, arm_swing_deg=arm_swing_deg, elbow_deg=rng.uniform(14, 26)
        )

    def _apply_gait(
        self, cycle: GaitCycle, phase: float, amplitude: float, lean_deg: float, arm_swing_deg: float, elbow_deg: float
    ) -> None:
        """Pose the whole body with the left leg at `phase` of `cycle`, and the right leg half a stride later."""
        phases = (phase % 1, (phase + 0.5) % 1)
        leg_angles = [cycle.interpolate_angles(leg_phase, amplitude) for leg_phase in phases]
        # About 1 when the left leg is furthest ahead.
        left_lead = (leg_angles[LEFT].thigh_deg - leg_angles[RIGHT].thigh_deg) / 40
        self._pose_spine(
            lean_deg, self._stoop_deg, hip_drop_deg=3 * math.sin(2 * math.pi * phase), twist_deg=-5 * left_lead
        )
        self._pose_head(pitch_deg=self._rng.uniform(-2, 12), yaw_deg=self._rng.triangular(-35, 35))
        for side in SIDES:
            pose_leg(self._rig, side, leg_angles[side], abduction_deg=-1.2, toe_out_deg=7)
        self._swing_arms(left_lead, arm_swing_deg, elbow_deg)
        plant_feet(self._rig, [side for side in SIDES if phases[side] < cycle.stance_fraction])

    def _swing_arms(self, left_lead: float, swing_deg: float, elbow_deg: float) -> None:
        """Swing each arm against its leg. `left_lead` is about 1 when the left leg is furthest ahead."""
        for side in SIDES:
            arm_lead = -SIDE_SIGNS[side] * left_lead * (0.3 if side == self._occupied_side else 1)
            self._pose_hanging_arm(side, swing_deg * arm_lead - 0.2 * elbow_deg, elbow_deg + 12 * arm_lead)

    def _apply_stance(self) -> None:
        """Pose the body standing, with its weight on both legs or shifted to the bag side."""
        rng, rig = self._rng, self._rig
        weight_shift = rng.choice((0, 0.7, 1))
        abduction_deg = rng.uniform(0.5, 3.5)
        self._pose_spine(0, self._stoop_deg, hip_drop_deg=SIDE_SIGNS[self._bag_side] * 4 * weight_shift)
        self._pose_head(pitch_deg=rng.uniform(-3, 10), yaw_deg=rng.uniform(-35, 35))
        pose_leg(rig, self._bag_side, LegAngles(0, 3, 0), abduction_deg - 4 * weight_shift, rng.uniform(5, 13))
        free_leg_angles = LegAngles(10 * weight_shift, 3 + 8 * weight_shift, 0)
        pose_leg(rig, self._free_side, free_leg_angles, abduction_deg + 4 * weight_shift, 10 + 14 * weight_shift)
        for side in SIDES:
            self._pose_hanging_arm(side, rng.uniform(-6, 1), rng.uniform(10, 24))
        plant_feet(rig, SIDES)

    def _pose_spine(
        self, tilt_deg: float, curvature_deg: float, hip_drop_deg: float = 0.0, twist_deg: float = 0.0
    ) -> None:
        """Pose the pelvis, the waist and the chest.

        `hip_drop_deg` lowers the right hip, and `twist_deg` turns the pelvis left. The shoulders counter both.
        """
        self._rig.set_world_rotation(PELVIS, build_bone_rotation(tilt_deg, hip_drop_deg, twist_deg))
        self._rig.set_world_rotation(WAIST, build_bone_rotation(tilt_deg + 0.35 * curvature_deg))
        self._rig.set_world_rotation(
            CHEST, build_bone_rotation(tilt_deg + curvature_deg, -0.5 * hip_drop_deg, -twist_deg)
        )

    def _pose_head(self, pitch_deg: float, yaw_deg: float) -> None:
        self._rig.set_local_rotation(NECK, build_bone_rotation(2 + 0.3 * min(pitch_deg, 35), yaw_deg=yaw_deg / 2))
        self._rig.set_world_rotation(HEAD, build_bone_rotation(yaw_deg=yaw_deg) @ build_bone_rotation(pitch_deg))

    def _pose_hanging_arm(self, side: int, swing_deg: float, elbow_deg: float) -> None:
        abduction_deg = self._arm_abduction_deg + (4 if side == self._occupied_side else 0)
        self._rig.set_world_rotation(ARM[side], build_bone_rotation(-swing_deg, abduction_deg, -16, side))
        self._rig.set_local_rotation(FOREARM[side], build_bone_rotation(-elbow_deg))
        self._rig.set_local_rotation(HAND[side], build_bone_rotation(0, -4, -12, side))

    def _move_hands_to(self, target: _HandTarget, *sides: int) -> None:
        """Move the hands on `sides` to `target`, except for a hand that carries a bag."""
        for side in sides:
            if side == self._occupied_side:
                continue
            wrist_position, elbow_direction = (
                (x, SIDE_SIGNS[side] * y, z) for x, y, z in (target.wrist_position, target.elbow_direction)
            )
            self._rig.solve_limb_ik(ARM[side], self._rig.transform_points(target.bone, wrist_position), elbow_direction)
            twist = build_bone_rotation(yaw_deg=target.twist_deg, side=side)
            flexion = build_bone_rotation(roll_deg=-target.flexion_deg, side=side)
            self._rig.set_local_rotation(HAND[side], twist @ flexion)
            if target.is_closed:
                self._closed_sides.append(side)

    def _build_hand_state(self, phone_side: int | None = None) -> HandState:
        return HandState(tuple(self._closed_sides), phone_side, self._bag_side)


POSE_FUNCTIONS: dict[str, Callable[[RigPoser], HandState]] = {
    "walking": RigPoser.pose_walking,
    "running": RigPoser.pose_running,
    "standing": RigPoser.pose_standing,
    "phoning": RigPoser.pose_phoning,
    "bending": RigPoser.pose_bending,
}
