from dataclasses import replace

import numpy as np
import pytest
from support.traffic import FRAME_RATE, analyze_paths, build_track

ROW = {"heading": "bays", "world": [[-3.9, 20], [3.9, 20], [3.9, 25], [-3.9, 25]]}


def test_scene_bays_are_occupied_only_by_standing_vehicles():
    parking = build_track(1, [(0, -2.6, 10), (3, -2.6, 22.5), (33, -2.6, 22.5), (36, -2.6, 10)], noise_m=0.1)
    passing = build_track(2, [(40, 0, 10), (46, 0, 40)])
    person = build_track(3, [(0, 2.6, 22), (60, 2.6, 22)], "person")
    analysis = analyze_paths([parking, passing, person], regions=[ROW])
    assert [bay.occupied_fraction for bay in analysis.bays] == pytest.approx([0.5, 0, 0], abs=0.03)
    assert analysis.occupied_bay_counts[[0, 20 * FRAME_RATE, 43 * FRAME_RATE]].tolist() == [0, 1, 0]


def test_parking_spots_exclude_a_wait_at_a_traffic_light():
    parked = build_track(1, [(0, 8, 20), (300, 8, 20)], noise_m=0.1)
    waiting = build_track(2, [(0, 0, 10), (3, 0, 25), (90, 0, 25), (93, 0, 50)])
    (spot,) = analyze_paths([parked, waiting], duration_s=400).bays
    assert spot.shape.centroid.coords[0] == pytest.approx((8, 20), abs=0.2)
    assert spot.occupied_fraction == pytest.approx(0.75, abs=0.01)


def test_stills_give_counts_and_spots_whatever_the_track_ids():
    rng = np.random.default_rng(0)
    is_occupied = rng.random((8, 51)) < 0.6
    tracks = [
        build_track(index, [(0, 2.6 * index - 9, 25), (10, 2.6 * index - 9, 25)], noise_m=0.2) for index in range(8)
    ]
    tracks = [
        [replace(point, track_id=1) for point, is_present in zip(points, flags, strict=True) if is_present]
        for points, flags in zip(tracks, is_occupied, strict=True)
    ]
    analysis = analyze_paths(tracks, duration_s=10, is_stills=True)
    assert analysis.presence["car"].tolist() == is_occupied.sum(axis=0).tolist()
    assert [bay.occupied_fraction for bay in analysis.bays] == pytest.approx(is_occupied.mean(axis=1))
    assert analysis.flows == []
