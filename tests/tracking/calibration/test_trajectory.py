from dataclasses import replace

import numpy as np
import pytest
from support.box_tracks import FRAME_RATE, build_camera, build_track, integrate_path, sample_car, simulate_cars

from sitesynth.tracking.calibration.camera_offsets import CameraOffsets
from sitesynth.tracking.calibration.observations import BoxTrack
from sitesynth.tracking.calibration.posterior import CameraPosterior
from sitesynth.tracking.calibration.trajectory import estimate_trajectory

CAMERA = build_camera()


def build_posterior(scale_source="the calibration", **stds):
    return CameraPosterior(CAMERA, np.diag(np.square(CameraOffsets(**stds)) + 1e-10), scale_source)


def simulate_car(speeds, yaws_rad):
    rng = np.random.default_rng(0)
    return build_track(CAMERA, "car", sample_car(rng), integrate_path((0, 27), speeds, yaws_rad), yaws_rad, rng)


def compute_yaw_errors(trajectory, truth):
    return abs((trajectory.yaws_deg - truth.yaws_deg + 180) % 360 - 180)


def test_estimate_trajectory_is_accurate_and_its_intervals_cover_the_truth():
    rows = []
    for truth in simulate_cars(CAMERA, np.random.default_rng(0), 12, road_yaws_deg=(10, 70)):
        trajectory = estimate_trajectory(build_posterior(), truth.track)
        lows, highs = trajectory.speed_intervals_kmh.T
        is_covered = (lows < truth.speeds_kmh) & (truth.speeds_kmh < highs)
        distances = np.linalg.norm(trajectory.positions_m - truth.positions, axis=1)
        rows.append(np.c_[abs(trajectory.speeds_kmh / truth.speeds_kmh - 1), distances, is_covered])
    has_speed = np.isfinite(np.vstack(rows)[:, 0])
    speed_errors, position_errors, coverage = np.vstack(rows)[has_speed].T
    assert has_speed.mean() > 0.9
    assert np.median(speed_errors) < 0.02
    assert np.median(position_errors) < 0.25
    assert coverage.mean() > 0.85


def test_estimate_trajectory_follows_a_turn_with_missing_boxes():
    truth = simulate_car(np.full(60, 5.0), np.radians(np.interp(np.arange(60), (15, 45), (90, 180))))
    is_kept = np.random.default_rng(0).random(len(truth.track)) < 0.6
    trajectory = estimate_trajectory(build_posterior(), truth.track.select_boxes(is_kept))
    assert np.median(abs(trajectory.yaws_deg - truth.yaws_deg[is_kept])) < 4
    assert np.median(trajectory.speeds_kmh) == pytest.approx(18, rel=0.04)


def test_estimate_trajectory_holds_the_heading_of_a_waiting_car():
    truth = simulate_car(np.interp(np.arange(12 * FRAME_RATE), (0, 30), (7, 0)), np.full(12 * FRAME_RATE, 2.0))
    trajectory = estimate_trajectory(build_posterior(), truth.track)
    assert compute_yaw_errors(trajectory, truth)[-50:].max() < 12
    assert np.median(trajectory.speeds_kmh[-50:]) < 1


def test_estimate_trajectory_takes_the_yaw_of_a_parked_car_from_the_detector():
    truth = simulate_car(np.zeros(30), np.full(30, np.radians(220)))
    track = replace(truth.track, view_yaws_deg=np.full(30, 220.0 - 90))
    trajectory = estimate_trajectory(build_posterior(), track)
    assert compute_yaw_errors(trajectory, truth).max() < 15
    assert np.median(trajectory.speed_intervals_kmh[:, 0]) == 0


@pytest.mark.parametrize(("yaw_deg", "expected_half_width"), [(90, 0.165), (0, 0.03)])
def test_uncertain_focal_length_widens_only_intervals_along_the_view(yaw_deg, expected_half_width):
    truth = simulate_car(np.full(30, 12.0), np.full(30, np.radians(yaw_deg)))
    covariance = build_posterior().covariance
    # The horizon stays in place while the focal length changes.
    offsets = CameraOffsets(log_focal=0.1, log_height=0.01, tilt_deg=-0.1 * np.degrees(np.sin(np.radians(36)) / 2))
    posterior = replace(build_posterior(), covariance=covariance + np.outer(offsets, offsets))
    trajectory = estimate_trajectory(posterior, truth.track)
    half_widths = np.diff(trajectory.speed_intervals_kmh)[:, 0] / trajectory.speeds_kmh / 2
    assert np.median(half_widths) == pytest.approx(expected_half_width, abs=0.025)


@pytest.mark.parametrize(
    ("posterior", "box_count"),
    [(build_posterior(scale_source=None), 30), (build_posterior(log_height=0.6), 30), (build_posterior(), 1)],
)
def test_estimate_trajectory_gives_positions_but_no_speed_of_unknown_uncertainty(posterior, box_count):
    track = simulate_car(np.full(30, 8.0), np.full(30, 1.0)).track.select_boxes(np.arange(box_count))
    trajectory = estimate_trajectory(posterior, track)
    assert np.isfinite(trajectory.positions_m).all()
    assert np.isnan(trajectory.speeds_kmh).all()
    assert np.isnan(trajectory.speed_intervals_kmh).all()


@pytest.mark.filterwarnings("error")
def test_estimate_trajectory_accepts_arbitrary_boxes():
    rng = np.random.default_rng(0)
    posterior = replace(build_posterior(log_focal=0.05), camera=build_camera(tilt=4))
    for _ in range(80):
        count = rng.choice([1, 2, 3, 5, 40])
        times_s = np.cumsum(rng.choice([0, 0.04, 0.2, 3, 3600]) * rng.random(count))
        boxes = rng.uniform(0, 500, 4) * rng.choice([0, 0.01, 1], 4) + rng.choice([0, 2, 200]) * rng.random((count, 4))
        is_edge_hidden = rng.random((count, 4)) < rng.choice([0, 0.5, 1])
        track = BoxTrack(rng.choice(["car", "person", "bus", "goat"]), times_s, boxes, times_s * np.nan, is_edge_hidden)
        trajectory = estimate_trajectory(posterior, track)
        has_speed = np.isfinite(trajectory.speeds_kmh)
        lows, highs = trajectory.speed_intervals_kmh[has_speed].T
        assert np.all(lows <= trajectory.speeds_kmh[has_speed])
        assert np.all(highs > trajectory.speeds_kmh[has_speed])


@pytest.mark.parametrize(("tilt", "has_speed"), [(4, False), (60, True)])
def test_estimate_trajectory_gives_small_boxes_a_speed_unless_the_ground_is_foreshortened(tilt, has_speed):
    boxes = np.c_[np.linspace(400, 460, 20), np.tile([255, 18, 14], (20, 1))]
    track = BoxTrack("car", np.arange(20) / 5, boxes, np.full(20, np.nan), np.zeros((20, 4), bool))
    camera = build_camera(tilt=tilt, height=150 * np.sin(np.radians(tilt)))
    trajectory = estimate_trajectory(replace(build_posterior(), camera=camera), track)
    assert np.isfinite(trajectory.speeds_kmh).tolist() == [has_speed] * 20


def test_estimate_trajectory_gives_no_position_above_the_horizon():
    boxes = np.c_[np.linspace(100, 400, 20), np.tile([20, 40, 30], (20, 1))]
    track = BoxTrack("car", np.arange(20) / 5, boxes, np.full(20, np.nan), np.zeros((20, 4), bool))
    trajectory = estimate_trajectory(replace(build_posterior(), camera=build_camera(tilt=4)), track)
    assert np.isnan(trajectory.positions_m).all()
    assert np.isnan(trajectory.speeds_kmh).all()
