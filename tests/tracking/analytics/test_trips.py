import math
from dataclasses import replace

import pytest
from support.traffic import analyze_paths, build_track


def test_trip_measures_dwell_stops_distance_and_moving_speed():
    (trip,) = analyze_paths([build_track(1, [(5, 0, 12), (7, 0, 32), (27, 0, 32), (29, 0, 52)], noise_m=0.05)]).trips
    ((arrival_s, departure_s, _, y_m),) = trip.find_stops()
    assert trip.dwell_s == 24
    assert (arrival_s, departure_s, y_m) == pytest.approx((7, 27, 32), abs=0.5)
    assert trip.distance_m == pytest.approx(40, rel=0.01)
    assert trip.mean_speed_kmh == pytest.approx(36, rel=0.06)


def test_trip_of_parked_object_has_constant_size():
    (trip,) = analyze_paths([build_track(1, [(0, 0, 20), (600, 0, 20)], noise_m=0.1)], duration_s=600).trips
    assert len(trip.waypoints) == 1
    assert trip.distance_m == 0


def test_trip_without_positions_is_present_but_not_counted():
    points = build_track(1, [(0, 0, 12), (4, 0, 52)])
    analysis = analyze_paths([[replace(point, x_m=math.nan, y_m=math.nan, speed_kmh=math.nan) for point in points]])
    assert analysis.movements == []
    assert analysis.total_presence.sum() == len(points)
    assert math.isnan(analysis.trips[0].distance_m)
