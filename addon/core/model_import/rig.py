"""Mapping of bone names to COCO keypoints, and selection of the actions that suit a pedestrian."""

from collections.abc import Sequence

import numpy as np

from ....assets.keypoints import KEYPOINT_NAMES
from ....common.arrays import Array, Points3D
from ....common.errors import SitesynthError
from .name_matching import has_keyword, matches_any_glob

_SIDE_PATTERNS = {"left": "l|left", "right": "r|right"}
_BONE_PATTERNS = {
    "eye": ("eye",),
    "ear": ("ear",),
    "shoulder": ("up(per)? ?arm|shldr|humerus", "(?<!fore )(?<!lower )arm", "shoulder"),
    "elbow": ("fore ?arm|low(er)? ?arm|elbow",),
    "wrist": ("hand|wrist|palm",),
    "hip": ("thigh|up(per)? ?leg|femur", "hip"),
    "knee": ("shin|calf|low(er)? ?leg|knee", "(?<!up )(?<!upper )leg"),
    "ankle": ("foot|ankle",),
}
"""The names of the bone whose head is at each paired joint, in order of precedence."""
_LIMB_JOINTS = {"arm": ("shoulder", "elbow", "wrist"), "leg": ("hip", "knee", "ankle")}
_HUMANOID_JOINTS = ("shoulder", "elbow", "hip", "knee")
_HELPER_BONE_PATTERN = "twist|roll|end|ik|pole|target|mch|ctrl|tweak|parent|brow|lid"

_POSE_COUNT_BY_GAIT_PATTERN = {"walk(ing)?|walkcycle|stroll": 8, "idle|idling": 2, "run(ning)?|jog(ging)?": 3}
_EXCLUDED_ACTION_PATTERN = (
    "death|dead|die|dying|fall(ing)?|jump(ing)?|roll|sit(ting)?|crouch(ed|ing)?|crawl(ing)?|swim(ming)?|climb(ing)?|"
    "sleep(ing)?|lying|punch|kick|hit|attack|fight(ing)?|shoot(ing)?|aim|gun|pistol|rifle|sword|zombie|dance|dancing|"
    "back(ward)?|strafe|left|right|turn|drive|driving"
)
_GENERIC_ACTION_PATTERN = "anim(ation)?|action|take|mixamo|layer|clip|scene|default"
_GENERIC_ACTION_POSE_COUNT = 8
_MAX_POSES = 64
_MAX_POSES_PER_REQUESTED_ACTION = 6


def extract_keypoints(bone_names: Sequence[str], joint_positions: Points3D) -> Points3D:
    """Select the (17, 3) COCO keypoints from (B, 3) bone head positions. A keypoint without a bone is NaN."""
    bone_indices = match_keypoint_bones(bone_names)
    return np.array(
        [joint_positions[bone_indices[name]] if name in bone_indices else (np.nan,) * 3 for name in KEYPOINT_NAMES]
    )


def match_keypoint_bones(bone_names: Sequence[str]) -> dict[str, int]:
    """Map keypoint names to the index of the bone whose head is at the keypoint. Unmatched keypoints are omitted."""

    def filter_bones(indices: Sequence[int], pattern: str) -> list[int]:
        return [index for index in indices if has_keyword(bone_names[index], pattern)]

    all_bones = range(len(bone_names))
    deform_bones = [index for index in all_bones if not has_keyword(bone_names[index], _HELPER_BONE_PATTERN)]
    bone_indices = {}
    if nose_bones := filter_bones(all_bones, "nose"):
        bone_indices["nose"] = nose_bones[0]
    for side, side_pattern in _SIDE_PATTERNS.items():
        side_bones = filter_bones(deform_bones, side_pattern)
        for joint, patterns in _BONE_PATTERNS.items():
            if matches := [index for pattern in patterns for index in filter_bones(side_bones, pattern)]:
                bone_indices[f"{side}_{joint}"] = matches[0]
        # Some rigs only number the bones along each limb, as in "arm_L_1".
        for limb, joints in _LIMB_JOINTS.items():
            chain = filter_bones(side_bones, limb)
            if f"{side}_{joints[-1]}" not in bone_indices and len(chain) >= len(joints):
                bone_indices |= {f"{side}_{joint}": index for joint, index in zip(joints, chain, strict=False)}
    return bone_indices


def get_keypoint_pair(keypoints: Points3D, joint: str) -> Points3D:
    """Return the (2, 3) left and right keypoints of `joint`, such as "hip"."""
    return keypoints[[KEYPOINT_NAMES.index(f"{side}_{joint}") for side in _SIDE_PATTERNS]]


def compute_spine_vector(keypoints: Points3D) -> Array:
    """Return the body's unnormalized (3,) up direction, from the knees to the shoulders."""
    return (get_keypoint_pair(keypoints, "shoulder") - get_keypoint_pair(keypoints, "knee")).sum(axis=0)


def is_humanoid(bone_names: Sequence[str]) -> bool:
    bone_indices = match_keypoint_bones(bone_names)
    return all(f"{side}_{joint}" in bone_indices for side in _SIDE_PATTERNS for joint in _HUMANOID_JOINTS)


def remove_armature_prefix(action_name: str) -> str:
    """Convert an FBX action name such as "Armature|Walk" to "Walk"."""
    return action_name.rpartition("|")[2]


def select_actions(
    action_names: Sequence[str], patterns: Sequence[str], file_stem: str, is_humanoid_rig: bool
) -> dict[str, int]:
    """Return the number of poses to sample from each selected action.

    Args:
        action_names: The file's actions.
        patterns: The user's glob patterns. If empty, one walk, one idle and one run action are selected.
        file_stem: The file name, which often describes an action that has a generic name.
        is_humanoid_rig: Whether to fall back to an action with a generic name, such as "Take 001".

    Raises:
        SitesynthError: If a pattern matches no action.
    """
    if patterns:
        return _select_requested_actions(action_names, patterns)
    candidates = [
        name
        for name in sorted(action_names, key=len)
        if not has_keyword(remove_armature_prefix(name), _EXCLUDED_ACTION_PATTERN)
    ]
    pose_counts = {}
    for gait_pattern, pose_count in _POSE_COUNT_BY_GAIT_PATTERN.items():
        if matches := [name for name in candidates if has_keyword(remove_armature_prefix(name), gait_pattern)]:
            pose_counts[matches[0]] = pose_count
    if pose_counts or not is_humanoid_rig or has_keyword(file_stem, _EXCLUDED_ACTION_PATTERN):
        return pose_counts
    generic_names = [name for name in candidates if has_keyword(name, _GENERIC_ACTION_PATTERN)]
    return dict.fromkeys(generic_names[:1], _GENERIC_ACTION_POSE_COUNT)


def _select_requested_actions(action_names: Sequence[str], patterns: Sequence[str]) -> dict[str, int]:
    for pattern in patterns:
        if not any(_is_action_requested(name, [pattern]) for name in action_names):
            available_names = ", ".join(map(remove_armature_prefix, action_names)) or "none"
            raise SitesynthError(f"actions: no action matches '{pattern}'; available actions: {available_names}")
    selected_names = [name for name in action_names if _is_action_requested(name, patterns)]
    pose_count = min(_MAX_POSES_PER_REQUESTED_ACTION, max(_MAX_POSES // len(selected_names), 1))
    return dict.fromkeys(selected_names[:_MAX_POSES], pose_count)


def _is_action_requested(action_name: str, patterns: Sequence[str]) -> bool:
    return matches_any_glob(action_name, patterns) or matches_any_glob(remove_armature_prefix(action_name), patterns)
