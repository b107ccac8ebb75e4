"""Tests of the conversion between rotation matrices and pan, tilt and roll at its singularity."""

import pytest

from sitesynth.addon.core.geometry.camera import rotation_from_angles, rotation_to_angles


def test_rotation_to_angles_preserves_pan_of_top_down_camera():
    assert rotation_to_angles(rotation_from_angles(40, 90, 0)) == pytest.approx((40, 90, 0))
