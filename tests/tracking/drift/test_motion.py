from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.views import CAMERA, build_homography

from sitesynth.tracking.drift.motion import build_motion, fit_motion

PIXELS = np.random.default_rng(0).uniform(0, CAMERA.size, (30, 2))


def test_build_motion_has_the_documented_signs():
    centre, top = np.array([CAMERA.principal_point]), np.array([(CAMERA.principal_point[0], 0)])
    assert np.sign(build_motion(CAMERA, (2, 1, 0)).map_points(centre) - centre).tolist() == [[1, 1]]
    assert build_motion(CAMERA, (0, 0, 2)).map_points(top)[0, 0] > top[0, 0]


def test_fit_motion_recovers_rotation_and_zoom_through_a_distorting_lens():
    camera = replace(CAMERA, distortion=(-0.2, 0.05, 0, 0, 0))
    rays = np.column_stack([CAMERA.pixels_to_normalized(PIXELS) * 0.8, np.ones(len(PIXELS))])
    reference_points, frame_points = (
        cv2.projectPoints(rays, np.radians(angles), np.zeros(3), camera.intrinsic_matrix, camera.distortion)[0][:, 0]
        for angles in ([0, 0, 0], [-2, -3, -1])
    )
    motion = fit_motion(camera, frame_points, reference_points)
    assert (*motion.rotation_deg, motion.zoom) == pytest.approx((3, -2, 1, 1), abs=0.01)
    assert motion.inverse.map_points(reference_points) == pytest.approx(frame_points, abs=0.01)


def test_fit_motion_maps_points_despite_a_wrong_focal_length():
    frame_points = cv2.perspectiveTransform(PIXELS[None], build_homography(pan=5, tilt=3, zoom=1.1))[0]
    motion = fit_motion(CAMERA.zoom(1.5), frame_points, PIXELS)
    assert motion.map_points(frame_points) == pytest.approx(PIXELS, abs=0.3)


def test_map_boxes_keeps_the_size_under_roll():
    boxes = np.array([(230.0, 85, 20, 100)])
    assert build_motion(CAMERA, (0, 0, 5)).map_boxes(boxes) == pytest.approx(boxes, abs=0.5)
