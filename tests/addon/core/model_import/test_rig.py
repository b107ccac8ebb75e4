import pytest

from sitesynth.addon.core.model_import.rig import match_keypoint_bones, select_actions


@pytest.mark.parametrize(
    "bone_names",
    [
        "rig:LeftShoulder rig:LeftArm rig:LeftForeArm rig:LeftHand rig:LeftUpLeg rig:LeftLeg rig:LeftFoot",
        "clavicle_l upperarm_l lowerarm_l hand_l thigh_l calf_l foot_l",
        "ik_hand.L upper_arm.L forearm.L hand.L thigh.L shin.L foot.L",
        "root arm_L_1 arm_L_2 arm_L_3 leg_L_1 leg_L_2 leg_L_3",
    ],
)
def test_match_keypoint_bones_supports_common_naming_schemes(bone_names):
    joints = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    assert match_keypoint_bones(bone_names.split()) == {f"left_{joint}": index for index, joint in enumerate(joints, 1)}


def test_select_actions_keeps_only_pedestrian_gaits():
    action_names = ["Rig|Death", "Rig|Walk_Back", "Rig|Walking", "Rig|RunningJump", "Rig|Idle", "Rig|Sitting_Idle"]
    assert list(select_actions(action_names, (), "man", is_humanoid_rig=True)) == ["Rig|Walking", "Rig|Idle"]


@pytest.mark.parametrize(("file_stem", "expected_actions"), [("man", ["Take 001"]), ("Falling Death", [])])
def test_select_actions_uses_file_name_for_generic_action(file_stem, expected_actions):
    assert list(select_actions(["Take 001"], (), file_stem, is_humanoid_rig=True)) == expected_actions
