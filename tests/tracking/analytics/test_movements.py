import numpy as np
import pytest
from support.traffic import analyze_paths, break_track, build_track, count_by_direction

ROUTES = {
    "away": [(0, 2, 10), (5, 2, 60)],
    "towards": [(0, -2, 60), (5, -2, 10)],
    "away, turning right": [(0, 5, 10), (2.5, 5, 26), (3.2, 8, 29), (6, 25, 29)],
    "left, turning right": [(0, 25, 34), (3, 8, 34), (3.7, 5, 37), (7, 5, 62)],
}


@pytest.mark.parametrize("seed", range(3))
def test_find_movements_counts_each_object_once_despite_gaps_and_noise(seed):
    rng = np.random.default_rng(seed)
    tracks, expected = [], dict.fromkeys(ROUTES, 0)
    for track_id in range(1, 31):
        direction = list(ROUTES)[rng.integers(len(ROUTES))]
        expected[direction] += 1
        start_s, gap_start_s = 1.5 * track_id, rng.uniform(1, 3)
        points = build_track(track_id, np.add(ROUTES[direction], (start_s, rng.uniform(-1, 1), 0)), noise_m=0.15)
        tracks.append(break_track(points, start_s + gap_start_s, start_s + gap_start_s + 1, track_id + 100))
    analysis = analyze_paths(tracks)
    assert count_by_direction(analysis.movements) == expected
    assert {trip.track_ids for trip in analysis.trips} == {(index, index + 100) for index in range(1, 31)}


def test_find_movements_ignores_parked_objects_and_lane_changes():
    parked = build_track(1, [(0, 8, 50), (60, 8, 50)], noise_m=0.4)
    straight = build_track(2, [(0, 2, 10), (5, 2, 60)])
    changing = build_track(3, [(9, 2, 10), (11, 5.5, 30), (14, 5.5, 60)])
    assert count_by_direction(analyze_paths([parked, straight, changing]).movements) == {"away": 2}


def test_find_movements_separates_people_from_vehicles():
    car = build_track(1, [(0, -10, 20), (3, 10, 20)])
    person = build_track(2, [(0, -5, 15), (8, 5, 15)], "person")
    movements = analyze_paths([car, person]).movements
    assert [(flow.label, *flow.group_by_category()) for flow in movements] == [
        ("M1: right", "car"),
        ("M2: right", "person"),
    ]
