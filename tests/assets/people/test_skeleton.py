"""Inverse kinematics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sitesynth.assets.people.skeleton import ARM, FOREARM, HAND, LEFT, REST_JOINTS, Rig


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.tuples(st.floats(0.1, 0.3), st.floats(-0.25, 0.25), st.floats(-0.3, 0.3)))
def test_solve_limb_ik_reaches_target_and_preserves_bone_length(offset):
    rig = Rig(np.ones_like(REST_JOINTS))
    target = rig.get_joint_position(ARM[LEFT]) + offset
    rig.solve_limb_ik(ARM[LEFT], target, pole_direction=(0, 1, -1))
    assert rig.get_joint_position(HAND[LEFT]) == pytest.approx(target)
    assert np.linalg.norm(rig.get_joint_position(FOREARM[LEFT]) - target) == pytest.approx(0.25)
