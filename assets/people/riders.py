"""Riders, posed to fit a motorcycle or a bicycle."""

from dataclasses import replace
from random import Random

import numpy as np

from ...common.arrays import Array, Vector
from ..mesh import Mesh
from .appearance import sample_person_appearance
from .extremities import FOOT_BALL_X_M
from .materials import BLACK_LEATHER, HELMET, RED
from .person import build_person
from .physique import Physique
from .poses import HandState
from .skeleton import (
    ARM,
    CHEST,
    FOOT,
    HAND,
    HEAD,
    NECK,
    PELVIS,
    REST_JOINTS,
    SIDE_SIGNS,
    SIDES,
    THIGH,
    WAIST,
    Rig,
    build_bone_rotation,
)

# Riders must fit the saddle and the handlebars, so their height varies less than that of pedestrians.
_MIN_HEIGHT_M = 1.7
_MAX_HEIGHT_M = 1.82
_PELVIS_OFFSET_M = (0.01, 0, 0.11)
"""The position of the pelvis relative to the saddle."""
_GRIP_OFFSET_M = (0, -0.02, -0.09)
"""The centre of the closed left hand relative to its wrist."""
_MAX_LEAN_DEG = 70
_LEAN_FACTORS = {PELVIS: 0.55, WAIST: 0.95, CHEST: 1.2, NECK: 0.7, HEAD: 0.15}
"""The pitch of each spine bone, as a multiple of the lean angle."""


def build_rider(
    seed: int,
    saddle: Vector,
    grips: tuple[Vector, Vector],
    pedals: tuple[Vector, Vector],
    lean_deg: float,
    has_helmet: bool,
    is_full_face: bool = False,
) -> Mesh:
    """Build a seated adult in the vehicle's coordinate frame.

    Args:
        seed: Determines the physique and the appearance.
        saddle: The point of the saddle below the pelvis.
        grips: The left and right handlebar grips.
        pedals: The left and right pedals or footrests.
        lean_deg: The minimum forward lean of the torso. It increases until the grips are within reach.
        has_helmet: Whether the rider wears a helmet.
        is_full_face: Whether that is a full-face motorcycle helmet rather than a cycling helmet.
    """
    rng = Random(seed)
    physique = Physique(
        age="adult",
        is_female=rng.random() < 0.3,
        height_m=rng.uniform(_MIN_HEIGHT_M, _MAX_HEIGHT_M),
        heaviness=rng.uniform(-0.2, 0.5),
    )
    rig = Rig(physique.compute_bone_scales())
    rig.root_position = np.add(saddle, _PELVIS_OFFSET_M)
    _pose_upper_body(rig, grips, lean_deg)
    for side in SIDES:
        _pose_leg_on_pedal(rig, side, pedals[side])

    appearance = sample_person_appearance(rng, physique, "riding")
    if appearance.bag_type != "backpack":
        appearance = replace(appearance, bag_type=None)
    if has_helmet:
        appearance = replace(
            appearance,
            hat_type="full" if is_full_face else "helmet",
            hairstyle="cropped",
            hat_material=rng.choice((BLACK_LEATHER, HELMET, HELMET, RED)),
        )
    return build_person(rig, physique, appearance, HandState(closed_sides=SIDES), rng)


def _pose_upper_body(rig: Rig, grips: tuple[Vector, Vector], min_lean_deg: float) -> None:
    """Lean the torso forward until both `grips` are within reach, and place the hands on them."""
    hand_rotations = [build_bone_rotation(-65, 0, -80, side) for side in SIDES]
    wrist_positions = [
        grips[side] - hand_rotations[side] @ np.multiply(_GRIP_OFFSET_M, (1, SIDE_SIGNS[side], 1)) for side in SIDES
    ]
    for lean_deg in np.arange(min_lean_deg, max(min_lean_deg, _MAX_LEAN_DEG) + 1, 3):
        for bone, factor in _LEAN_FACTORS.items():
            rig.set_world_rotation(bone, build_bone_rotation(factor * lean_deg))
        if all(_is_reachable(rig, ARM[side], wrist_positions[side]) for side in SIDES):
            break
    for side in SIDES:
        rig.solve_limb_ik(ARM[side], wrist_positions[side], (-0.4, 0.6 * SIDE_SIGNS[side], -1))
        rig.set_world_rotation(HAND[side], hand_rotations[side])


def _pose_leg_on_pedal(rig: Rig, side: int, pedal: Vector) -> None:
    """Place the ball of a foot on `pedal`, raising the heel until the pedal is within reach."""
    thigh, foot = THIGH[side], FOOT[side]
    ankle_to_ball = np.array([FOOT_BALL_X_M, 0, -REST_JOINTS[foot, 2]]) * rig.scales[foot]
    for pitch_deg in range(8, 50, 8):
        ankle_position = pedal - build_bone_rotation(pitch_deg) @ ankle_to_ball
        if _is_reachable(rig, thigh, ankle_position, max_extension=0.98):
            break
    rig.solve_limb_ik(thigh, ankle_position, (1, 0.22 * SIDE_SIGNS[side], 0.4))
    rig.set_world_rotation(foot, build_bone_rotation(pitch_deg))


def _is_reachable(rig: Rig, limb_bone: int, target: Array, max_extension: float = 1.0) -> bool:
    """Return whether `target` is within the fraction `max_extension` of the limb's length from its root joint."""
    distance = np.linalg.norm(target - rig.get_joint_position(limb_bone))
    return bool(distance < max_extension * sum(rig.get_limb_lengths(limb_bone)))
