"""The skeleton: forward and inverse kinematics, and skinning.

All parts of a person are modelled on one reference body: a 1.75 m man standing with his limbs straight down. A rig
scales that body bone by bone to a person's proportions, and then poses it.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ...common.arrays import Array
from ..mesh import Mesh, normalize_vectors

REFERENCE_HEIGHT_M = 1.75
LEFT, RIGHT = SIDES = 0, 1
SIDE_SIGNS = 1, -1
"""The sign of y on each side."""
PELVIS, WAIST, CHEST, NECK, HEAD = range(5)
ARM, FOREARM, HAND, THIGH, SHIN, FOOT, TOES = ((bone, bone + 1) for bone in range(5, 19, 2))
"""Each is a (left, right) pair of bone indices."""

_SPINE_JOINTS = (0, 0, 0.94), (-0.02, 0, 1.06), (-0.02, 0, 1.22), (-0.015, 0, 1.47), (0.005, 0, 1.575)
_LEFT_JOINTS = (
    (-0.012, 0.182, 1.395),
    (-0.012, 0.182, 1.1),
    (-0.012, 0.182, 0.85),
    (0, 0.088, 0.915),
    (0, 0.088, 0.495),
    (0, 0.088, 0.08),
    (0.13, 0.088, 0.0),
)
REST_JOINTS = np.array([*_SPINE_JOINTS, *((x, sign * y, z) for x, y, z in _LEFT_JOINTS for sign in SIDE_SIGNS)])
"""(bone_count, 3): the root joint of each bone of the reference body, in metres."""
_PARENT_BONES = (PELVIS, PELVIS, WAIST, CHEST, NECK, CHEST, CHEST, *ARM, *FOREARM, PELVIS, PELVIS, *THIGH, *SHIN, *FOOT)


def build_bone_rotation(pitch_deg: float = 0.0, roll_deg: float = 0.0, yaw_deg: float = 0.0, side: int = LEFT) -> Array:
    """Build a 3x3 rotation matrix from Euler angles, mirrored in y if `side` is `RIGHT`.

    Positive pitch tilts an upright bone forward and swings a hanging bone backward. Positive roll swings a hanging bone
    to the left. Positive yaw turns to the left.
    """
    pitch, roll, yaw = map(math.radians, (pitch_deg, roll_deg * SIDE_SIGNS[side], yaw_deg * SIDE_SIGNS[side]))
    pitch_matrix = np.array([[math.cos(pitch), 0, math.sin(pitch)], [0, 1, 0], [-math.sin(pitch), 0, math.cos(pitch)]])
    roll_matrix = np.array([[1, 0, 0], [0, math.cos(roll), -math.sin(roll)], [0, math.sin(roll), math.cos(roll)]])
    yaw_matrix = np.array([[math.cos(yaw), -math.sin(yaw), 0], [math.sin(yaw), math.cos(yaw), 0], [0, 0, 1]])
    return pitch_matrix @ roll_matrix @ yaw_matrix


def blend_skin_weights(coordinates: Array, bones_by_knot: dict[float, int]) -> Array:
    """Compute (n, bone_count) skin weights for vertices at (n,) `coordinates` along a bone chain.

    `bones_by_knot` gives the bone that has weight 1 at each knot coordinate. Weights follow a smoothstep between knots.
    """
    knots = sorted(bones_by_knot)
    fractional_indices = np.interp(coordinates, knots, range(len(knots)))
    indices = np.minimum(fractional_indices.astype(int), len(knots) - 2)
    blend = (fractional_indices - indices)[..., None]
    blend = blend * blend * (3 - 2 * blend)
    knot_weights = np.eye(len(REST_JOINTS))[[bones_by_knot[knot] for knot in knots]]
    return knot_weights[indices] * (1 - blend) + knot_weights[indices + 1] * blend


class Rig:
    """A scaled skeleton with a mutable pose.

    Attributes:
        scales: (bone_count, 3) scale of each bone along x, y and z, relative to the reference body.
        rotations: (bone_count, 3, 3) world rotation of each bone.
        root_position: (3,) world position of the pelvis, in metres.
    """

    def __init__(self, scales: Array) -> None:
        self.scales = scales
        self.rotations = np.tile(np.eye(3), (len(REST_JOINTS), 1, 1))
        self.root_position = np.zeros(3)
        self._scaled_rest_joints = np.array([self.get_joint_position(bone) for bone in range(len(REST_JOINTS))])

    def get_joint_position(self, bone: int) -> Array:
        """Return the world position of the root joint of `bone`."""
        return self.root_position if bone == PELVIS else self.transform_points(_PARENT_BONES[bone], REST_JOINTS[bone])

    def transform_points(self, bone: int, points: ArrayLike) -> Array:
        """Transform (..., 3) points of the reference body to world space, rigidly attached to `bone`."""
        local_points = (np.asarray(points) - REST_JOINTS[bone]) * self.scales[bone]
        return self.get_joint_position(bone) + local_points @ self.rotations[bone].T

    def transform_mesh(self, bone: int, mesh: Mesh) -> Mesh:
        """Transform a mesh on the reference body to world space, rigidly attached to `bone`."""
        translation = self.transform_points(bone, (0, 0, 0))
        return mesh.transform(self.rotations[bone] * self.scales[bone]).translate(translation)

    def set_world_rotation(self, bone: int, rotation: Array) -> None:
        """Set the 3x3 world rotation of `bone`. Its descendants keep their local rotations."""
        subtree = [bone]
        for candidate in range(bone + 1, len(REST_JOINTS)):
            if _PARENT_BONES[candidate] in subtree:
                subtree.append(candidate)
        self.rotations[subtree] = rotation @ self.rotations[bone].T @ self.rotations[subtree]

    def set_local_rotation(self, bone: int, rotation: Array) -> None:
        """Set the 3x3 rotation of `bone` relative to its parent."""
        self.set_world_rotation(bone, self.rotations[_PARENT_BONES[bone]] @ rotation)

    def get_limb_lengths(self, limb_bone: int) -> Array:
        """Return the lengths of an upper arm and its forearm, or of a thigh and its shin, given the upper bone."""
        return -np.diff(self._scaled_rest_joints[limb_bone : limb_bone + 5 : 2, 2])

    def solve_limb_ik(self, limb_bone: int, target: Array, pole_direction: ArrayLike) -> None:
        """Solve two-bone inverse kinematics for the arm or leg whose upper bone is `limb_bone`.

        The wrist or ankle moves as close to `target` as possible, and the elbow or knee points along `pole_direction`.
        """
        upper_length, lower_length = self.get_limb_lengths(limb_bone)
        to_target = target - self.get_joint_position(limb_bone)
        distance = np.clip(
            np.linalg.norm(to_target), abs(upper_length - lower_length) + 0.01, upper_length + lower_length
        )
        direction = normalize_vectors(to_target)
        bend_direction = normalize_vectors(np.asarray(pole_direction) - direction * (direction @ pole_direction))
        axial_offset = (upper_length**2 - lower_length**2 + distance**2) / (2 * distance)
        upper_vector = axial_offset * direction + math.sqrt(max(upper_length**2 - axial_offset**2, 0)) * bend_direction
        hinge_axis = np.cross(bend_direction, direction) * (1 if limb_bone in THIGH else -1)
        for bone, bone_vector in ((limb_bone, upper_vector), (limb_bone + 2, distance * direction - upper_vector)):
            z_axis = -normalize_vectors(bone_vector)
            self.set_world_rotation(bone, np.column_stack([np.cross(hinge_axis, z_axis), hinge_axis, z_axis]))

    def skin_points(self, points: Array, weights: Array) -> Array:
        """Transform (..., n, 3) points of the reference body to world space, given (n, bone_count) `weights`.

        Dual quaternion skinning preserves the volume of a bent elbow or knee.
        """
        scaled_points = points * (weights @ self.scales) + weights @ (
            self._scaled_rest_joints - REST_JOINTS * self.scales
        )
        real = Rotation.from_matrix(self.rotations).as_quat()
        # q and -q are the same rotation. Blending requires each bone to be in its parent's hemisphere.
        for bone, parent in enumerate(_PARENT_BONES):
            real[bone] *= math.copysign(1, real[bone] @ real[parent])
        bone_translations = [
            self.get_joint_position(bone) - rotation @ self._scaled_rest_joints[bone]
            for bone, rotation in enumerate(self.rotations)
        ]
        dual = np.column_stack(
            [
                real[:, 3:] * bone_translations + np.cross(bone_translations, real[:, :3]),
                -(real[:, :3] * bone_translations).sum(1),
            ]
        )

        real, dual = weights @ real, weights @ dual
        translations = real[:, 3:] * dual[:, :3] - dual[:, 3:] * real[:, :3] + np.cross(real[:, :3], dual[:, :3])
        rotated_points = Rotation.from_quat(real).as_matrix() @ scaled_points[..., None]
        return rotated_points[..., 0] + translations / (real * real).sum(axis=1, keepdims=True)
