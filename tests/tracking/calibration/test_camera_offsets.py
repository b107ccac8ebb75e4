from dataclasses import replace

import numpy as np
import pytest
from support.box_tracks import build_camera

from sitesynth.addon.core.geometry.camera import rotation_from_angles, rotation_to_angles
from sitesynth.tracking.calibration.camera_offsets import CameraOffsets


def test_apply_to_camera_keeps_the_pan_and_the_point_below_the_camera():
    camera = replace(build_camera(), rotation=rotation_from_angles(130, 20, 2), position=np.array([5, -3, 8.0]))
    moved = CameraOffsets(log_height=np.log(1.5), tilt_deg=4).apply_to_camera(camera)
    assert rotation_to_angles(moved.rotation) == pytest.approx((130, 24, 2))
    assert moved.position == pytest.approx((5, -3, 12))


def test_apply_to_camera_keeps_the_distortion_in_pixels_when_zooming():
    camera = build_camera(distortion=(-0.2, 0.05, 0.003, -0.002, 0.01))
    zoomed = CameraOffsets(log_focal=0.3).apply_to_camera(camera)
    pixels = camera.image_corners
    np.testing.assert_allclose(
        zoomed.pixels_to_normalized(pixels) * zoomed.focal,
        camera.pixels_to_normalized(pixels) * camera.focal,
        atol=0.01,
    )
