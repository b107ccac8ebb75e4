"""Procedural standing and walking poses for a humanoid rig that is in a T-pose or A-pose and has no usable action."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....assets.mesh import normalize_vectors
from ....common.arrays import Array, Points3D
from .rig import compute_spine_vector, get_keypoint_pair

_LIMBS = (("shoulder", "elbow", 0.14), ("elbow", "wrist", 0.06), ("hip", "knee", 0.02), ("knee", "ankle", 0.0))
"""The start joint, the end joint, and the outward component of the direction."""
_STANDING_ANGLES_DEG = (-2, 10, 0, -2)
"""The forward angle from the downward vertical, for each of `_LIMBS`."""
_STRIDE_ANGLES_DEG = (
    ((-20, -8, 24, 16), (16, 42, -14, -30)),
    ((-8, 6, 2, -8), (6, 24, 14, -34)),
)
"""The same angles for the (left, right) side, in two phases of a step."""
_MIN_LATERAL_ARM_COMPONENT = 0.45


class LimbDirection(NamedTuple):
    """The target (3,) direction from one keypoint to another."""

    start_keypoint: str
    end_keypoint: str
    direction: Array


class DefaultPose(NamedTuple):
    name: str
    limb_directions: list[LimbDirection]


def build_default_poses(keypoints: Points3D) -> list[DefaultPose]:
    """Build one standing and four walking poses from (17, 3) rest keypoints, or none if the arms are lowered."""
    shoulders, hips = get_keypoint_pair(keypoints, "shoulder"), get_keypoint_pair(keypoints, "hip")
    up = normalize_vectors(compute_spine_vector(keypoints))
    left = normalize_vectors(shoulders[0] - shoulders[1] + hips[0] - hips[1])
    forward = np.cross(left, up)
    upper_arm_directions = normalize_vectors(get_keypoint_pair(keypoints, "elbow") - shoulders)
    if not (abs(upper_arm_directions @ left) > _MIN_LATERAL_ARM_COMPONENT).all():
        return []

    def build_pose(name: str, left_angles_deg: Sequence[int], right_angles_deg: Sequence[int]) -> DefaultPose:
        limb_directions = []
        for side, sign, angles_deg in (("left", 1, left_angles_deg), ("right", -1, right_angles_deg)):
            for (start, end, outward), angle in zip(_LIMBS, np.radians(angles_deg), strict=True):
                direction = np.sin(angle) * forward - np.cos(angle) * up + sign * outward * left
                limb_directions.append(LimbDirection(f"{side}_{start}", f"{side}_{end}", direction))
        return DefaultPose(name, limb_directions)

    mirrored_strides = [stride[::-1] for stride in _STRIDE_ANGLES_DEG]
    return [
        build_pose("procedural stance", _STANDING_ANGLES_DEG, _STANDING_ANGLES_DEG),
        *(build_pose("procedural walk", *stride) for stride in (*_STRIDE_ANGLES_DEG, *mirrored_strides)),
    ]
