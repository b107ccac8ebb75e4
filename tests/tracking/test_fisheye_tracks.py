"""Association and metric positions under a fisheye, from boxes that `cv2.fisheye` projects."""

import numpy as np
import pytest
from support.box_tracks import sample_person
from support.fisheye import build_fisheye_camera, compute_opencv_box

from sitesynth.tracking.calibration.observations import BoxTrack, find_hidden_edges
from sitesynth.tracking.calibration.refinement import refine_camera
from sitesynth.tracking.calibration.trajectory import estimate_trajectory
from sitesynth.tracking.drift.motion import build_motion, fit_motion
from sitesynth.tracking.motion import build_motion_model

CAMERA = build_fisheye_camera().resize((1280, 960))
TIMES_S = np.arange(60) / 5
SPEED_M_PER_S = 1.4


def observe_walk(middle, yaw_rad, seed=0):
    """Return the (N, 2) positions of a straight walk, and its track."""
    direction = np.array([np.cos(yaw_rad), np.sin(yaw_rad)])
    positions = middle + np.outer(SPEED_M_PER_S * (TIMES_S - TIMES_S.mean()), direction)
    rotation = np.array([(*direction, 0), (-direction[1], direction[0], 0), (0, 0, 1)])
    vertices = sample_person(np.random.default_rng(seed)) @ rotation
    boxes = np.array([compute_opencv_box(CAMERA, vertices + np.append(position, 0)) for position in positions])
    is_edge_hidden = np.vstack([find_hidden_edges(box, CAMERA) for box in boxes])
    return positions, BoxTrack("person", TIMES_S, boxes, np.full(len(boxes), np.nan), is_edge_hidden)


def test_filter_follows_a_person_below_the_camera():
    model, (_, track) = build_motion_model(CAMERA), observe_walk((0.3, 0), 1)
    edges, is_truncated = model.compute_edges(track.boxes), np.zeros((1, 4), bool)
    means, covariances = model.initialize_states(edges[:1])
    for index in range(1, len(edges)):
        means, covariances = model.predict_states(means, covariances, np.array([0.2]), is_truncated)
        if index > 3:
            assert abs(means[0, :4] - edges[index]).max() * CAMERA.focal[0] < 0.3 * track.boxes[index, 2:].max()
        means, covariances = model.update_states(means, covariances, edges[index : index + 1], is_truncated)
    assert np.arctan2(means[0, 5], means[0, 4]) == pytest.approx(1, abs=0.15)


def test_positions_and_speeds_are_metric_all_around_the_camera():
    walks = [
        observe_walk(middle, yaw, seed) for seed, (*middle, yaw) in enumerate([(0, 0.4, 0), (-4, 0, 2), (2, -5, 4)])
    ]
    posterior = refine_camera(CAMERA, [track for _, track in walks], is_calibrated=True)
    for positions, track in walks:
        trajectory = estimate_trajectory(posterior, track)
        assert np.median(np.linalg.norm(trajectory.positions_m - positions, axis=1)) < 0.25
        assert np.nanmedian(trajectory.speeds_kmh) == pytest.approx(3.6 * SPEED_M_PER_S, rel=0.05)


def test_camera_rotation_is_recovered_out_to_the_image_circle():
    pixels = np.random.default_rng(0).uniform(-320, 320, (40, 2)) + CAMERA.principal_point
    motion = fit_motion(CAMERA, pixels, build_motion(CAMERA, (1, -0.5, 3)).map_points(pixels))
    assert motion.rotation_deg == pytest.approx((1, -0.5, 3), abs=0.02)
