"""Posing of the open file's armature: the rest pose, frames of its actions, and procedural poses."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ....common.arrays import Points3D
from ...core.model_import.default_poses import DefaultPose, LimbDirection, build_default_poses
from ...core.model_import.rig import (
    extract_keypoints,
    is_humanoid,
    match_keypoint_bones,
    remove_armature_prefix,
    select_actions,
)

_BONE_NAME_PATTERN = re.compile(r'pose\.bones\["(.*?)"\]')


class Rig:
    """The scene's armature with the most bones. Without an armature, there are no bones and only the rest pose.

    Attributes:
        bone_names: Parents precede their children.
    """

    def __init__(self) -> None:
        armatures = [obj for obj in bpy.context.scene.objects if obj.type == "ARMATURE"]
        self._armature: Any = max(armatures, key=lambda armature: len(armature.data.bones), default=None)
        bones = self._armature.data.bones if self._armature else ()
        self.bone_names = [bone.name for bone in sorted(bones, key=lambda bone: len(bone.parent_recursive))]

    def get_joint_positions(self) -> Points3D:
        """Return the (B, 3) world positions of the bone heads in the current pose."""
        if not self._armature:
            return np.zeros((0, 3))
        armature = self._armature.evaluated_get(bpy.context.evaluated_depsgraph_get())
        heads = [armature.matrix_world @ armature.pose.bones[name].head for name in self.bone_names]
        return np.array(heads).reshape(-1, 3)

    def iter_poses(self, action_patterns: Sequence[str], file_stem: str) -> Iterator[str]:
        """Apply each pose to the scene, starting with the rest pose, and yield the name of its action.

        See `select_actions` for the arguments. If it selects none, a humanoid rig gets procedural poses.
        """
        actions = {action.name: action for action in bpy.data.actions if self._is_bone_action(action)}
        is_humanoid_rig = is_humanoid(self.bone_names)
        pose_counts = select_actions(list(actions), action_patterns, file_stem, is_humanoid_rig)
        if actions:  # without actions, the saved pose serves as the rest pose
            self._armature.data.pose_position = "REST"
        yield "rest"
        if not self._armature:
            return

        default_poses: list[DefaultPose] = []
        if is_humanoid_rig and not pose_counts:
            default_poses = build_default_poses(extract_keypoints(self.bone_names, self.get_joint_positions()))
        self._armature.data.pose_position = "POSE"
        animation_data = self._armature.animation_data_create()
        animation_data.use_tweak_mode = False
        animation_data.use_nla = False
        for name, pose_count in pose_counts.items():
            self._assign_action(actions[name])
            start_frame, end_frame = actions[name].frame_range
            for frame in np.linspace(start_frame, end_frame, pose_count, endpoint=False):
                bpy.context.scene.frame_set(int(frame // 1), subframe=frame % 1)
                yield remove_armature_prefix(name)
        for pose in default_poses:
            animation_data.action = None
            self._reset_pose()
            for limb_direction in pose.limb_directions:
                self._aim_limb(limb_direction)
            yield pose.name

    def _assign_action(self, action: Any) -> None:
        """Activate `action` and, since Blender 4.4, its slot with the most bone channels."""
        self._reset_pose()
        animation_data = self._armature.animation_data
        animation_data.action = action
        if slots := list(getattr(animation_data, "action_suitable_slots", ())):
            animation_data.action_slot = max(slots, key=lambda slot: len(_list_bone_data_paths(action, slot)))

    def _reset_pose(self) -> None:
        """Clear all bone transforms, because an action does not reset the bones that it has no keyframes for."""
        for bone in self._armature.pose.bones:
            bone.matrix_basis = Matrix.Identity(4)

    def _aim_limb(self, limb: LimbDirection) -> None:
        """Rotate the bone at the limb's start keypoint, so that the limb has the given world direction."""
        bone_indices = match_keypoint_bones(self.bone_names)
        if limb.start_keypoint not in bone_indices or limb.end_keypoint not in bone_indices:
            return
        bpy.context.view_layer.update()
        bone = self._armature.pose.bones[self.bone_names[bone_indices[limb.start_keypoint]]]
        end_bone = self._armature.pose.bones[self.bone_names[bone_indices[limb.end_keypoint]]]
        end_position = end_bone.head if bone in end_bone.parent_recursive else bone.tail
        target_direction = self._armature.matrix_world.inverted_safe().to_3x3() @ Vector(limb.direction)
        rotation = (end_position - bone.head).rotation_difference(target_direction)
        matrix = rotation.to_matrix().to_4x4() @ bone.matrix
        matrix.translation = bone.head
        bone.matrix = matrix

    def _is_bone_action(self, action: Any) -> bool:
        """Return whether `action` animates a bone of this rig."""
        animated_bone_names = _BONE_NAME_PATTERN.findall(" ".join(_list_bone_data_paths(action)))
        return not set(self.bone_names).isdisjoint(animated_bone_names)


def _list_bone_data_paths(action: Any, slot: Any = None) -> list[str]:
    """Return the data paths of the action's bone F-curves in `slot`, or in all slots if it is None."""
    if bpy.app.version < (4, 4):
        curves = list(action.fcurves)
    else:
        channel_bags = (bag for layer in action.layers for strip in layer.strips for bag in strip.channelbags)
        curves = [curve for bag in channel_bags if slot in (None, bag.slot) for curve in bag.fcurves]
    return [curve.data_path for curve in curves if curve.data_path.startswith("pose.bones")]
