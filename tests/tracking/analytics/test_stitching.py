import pytest
from support.traffic import analyze_paths, build_track

FIRST_TRACK = [(0, 0, 15), (2, 0, 31)]


@pytest.mark.parametrize(
    ("keyframes", "category", "expected_count"),
    [
        pytest.param([(3, 0, 39), (5, 0, 55)], "car", 1, id="continuation"),
        pytest.param([(3, 0, 39), (5, 0, 55)], "van", 1, id="category change"),
        pytest.param([(3, 0, 39), (5, 0, 55)], "person", 2, id="person"),
        pytest.param([(2.4, 0, 31), (4, 0, 15)], "car", 2, id="opposite direction"),
        pytest.param([(3, 0, 15), (5, 0, 31)], "car", 2, id="next car"),
        pytest.param([(3, 7, 39), (5, 7, 55)], "car", 2, id="another lane"),
    ],
)
def test_stitch_trips_joins_only_plausible_continuations(keyframes, category, expected_count):
    analysis = analyze_paths([build_track(1, FIRST_TRACK), build_track(2, keyframes, category)])
    assert len(analysis.trips) == expected_count


def test_stitch_trips_does_not_join_opposite_trips_through_a_short_one():
    tracks = [FIRST_TRACK, [(2.2, 0, 32), (2.4, 0, 32)], [(2.6, 0, 31), (5, 0, 15)]]
    analysis = analyze_paths([build_track(track_id, keyframes) for track_id, keyframes in enumerate(tracks, 1)])
    assert [trip.track_ids for trip in analysis.trips] == [(1, 2), (3,)]


def test_stitch_trips_continues_a_stop_and_the_presence():
    analysis = analyze_paths([build_track(1, [(0, 3, 20), (20, 3, 20)]), build_track(2, [(24, 3, 20), (60, 3, 20)])])
    (trip,) = analysis.trips
    assert trip.find_stops()[:, :2].tolist() == [[0, 60]]
    assert set(analysis.total_presence) == {1}
