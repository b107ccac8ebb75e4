from dataclasses import replace

import numpy as np
import pytest
from support.box_tracks import build_camera
from support.tracking import build_assembler, detect_car, track_detections

LANES_X_M = (-5.2, -1.7, 1.8, 5.3)


def add_noise(detection, rng):
    offsets = rng.normal(0, 0.02, 4) * np.tile(detection.box[2:], 2)
    return replace(detection, box=tuple(np.add(detection.box, offsets)))


def crop_width(detection, visible_fraction):
    left, top, width, height = detection.box
    return replace(detection, box=(left, top, visible_fraction * width, height))


@pytest.mark.parametrize(("seed", "interval_s", "camera_height_m"), [(0, 0.17, 9), (1, 0.5, 9), (2, 0.17, 90)])
def test_tracks_follow_traffic_at_irregular_times_with_misses(seed, interval_s, camera_height_m):
    rng = np.random.default_rng(seed)
    speeds = rng.uniform(7, 11, len(LANES_X_M)) * (-1, -1, 1, 1)
    # The yaw carries each detection's true identity through the tracker.
    cars = [(x, speed, offset) for x, speed in zip(LANES_X_M, speeds, strict=True) for offset in (0, 18)]

    def detect(time_s):
        return [
            replace(add_noise(detect_car(x, 48 + offset + speed * (time_s - 2.5)), rng), yaw=identity)
            for identity, (x, speed, offset) in enumerate(cars)
            if rng.random() > 0.1
        ]

    times_s = np.cumsum(rng.uniform(0.5, 1.5, round(5 / interval_s)) * interval_s)
    tracks = track_detections(times_s, detect, build_assembler(interval_s, build_camera(height=camera_height_m)))
    identities = [{point.view_yaw_deg for point in points if point.is_detected} for points in tracks.values()]
    assert sorted(map(sorted, identities)) == [[identity] for identity in range(len(cars))]


def test_track_continues_across_dropped_frames():
    times_s = np.r_[np.arange(0, 1.5, 0.1), np.arange(3.3, 4, 0.1)]
    assert len(track_detections(times_s, lambda time_s: [detect_car(2, 70 - 12 * time_s)])) == 1


def test_track_enters_and_leaves_through_the_image_border():
    def detect(time_s):
        return [detect_car(-16 + 8 * time_s, 28, yaw_deg=0)]

    assert len(track_detections(np.arange(0.2, 3.9, 0.17), detect)) == 1


def test_outage_ends_moving_tracks_and_keeps_parked_ones():
    def detect(time_s):
        return [detect_car(-6, 30), detect_car(3, 60 - 8 * (time_s % 100))]

    tracks = track_detections(np.r_[np.arange(0, 4, 0.2), np.arange(100, 104, 0.2)], detect)
    assert sorted(len(points) for points in tracks.values()) == [20, 20, 40]


def test_parked_car_keeps_its_id_through_a_gradual_occlusion_of_minutes():
    def detect(time_s):
        visible_fraction = np.interp(time_s, (10, 12, 300, 302), (1, 0, 0, 1))
        return [crop_width(detect_car(0, 30, yaw_deg=0), visible_fraction)] if visible_fraction > 0.2 else []

    (points,) = track_detections(np.arange(0, 310, 0.25), detect).values()
    assert points[0].time_s == 0
    assert points[-1].time_s > 309


def test_car_that_drives_into_a_vacated_bay_gets_a_new_id():
    def detect(time_s):
        if time_s < 10:
            return [detect_car(0, 30)]
        return [detect_car(0, max(50 - 4 * (time_s - 20), 30))] if time_s >= 20 else []

    first, second = track_detections(np.arange(0, 35, 0.25), detect).values()
    assert first[-1].time_s < 10
    assert (second[0].time_s, second[-1].time_s) == (20, 34.75)


def test_time_lapse_reports_every_car_and_matches_those_that_stay():
    bays_by_day = [(-6, -3), (-3, 0), (-3, 3)]
    tracks = track_detections(
        np.arange(3) * 86400, lambda time_s: [detect_car(x, 30) for x in bays_by_day[time_s // 86400]]
    )
    assert [[point.frame_index for point in points] for points in tracks.values()] == [[0], [0, 1, 2], [1], [2]]


def test_weak_detections_continue_a_track_briefly_and_start_none():
    def detect(time_s):
        return [detect_car(0, 30, score=0.9 if time_s < 2 else 0.3), detect_car(6, 40, score=0.3)]

    (points,) = track_detections(np.arange(0, 20, 0.25), detect).values()
    assert 6 < points[-1].time_s < 7


def test_duplicates_in_other_categories_give_one_track():
    def detect(time_s):
        return [detect_car(0, 30, category="delivery van", score=0.7), detect_car(0, 30.1, category="taxi")]

    (points,) = track_detections(np.arange(0, 2, 0.2), detect).values()
    assert {point.category for point in points} == {"taxi"}


def test_overlapping_object_of_another_category_gets_its_own_track():
    def detect(time_s):
        cart = detect_car(0, 30, category="cart")
        return [cart, crop_width(replace(cart, category="person"), 0.5)] if time_s > 1 else [cart]

    tracks = track_detections(np.arange(0, 3, 0.2), detect)
    assert [points[0].category for points in tracks.values()] == ["cart", "person"]


@pytest.mark.parametrize(("interval_s", "expected_track_count"), [(0.2, 0), (600, 1)])
def test_score_just_above_the_threshold_suffices_only_in_a_time_lapse(interval_s, expected_track_count):
    tracks = track_detections(np.arange(10) * interval_s, lambda time_s: [detect_car(0, 30, score=0.55)])
    assert len(tracks) == expected_track_count
