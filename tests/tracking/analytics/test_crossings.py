import pytest
from support.traffic import analyze_paths, break_track, build_track, count_by_direction

LINE = {"name": "gate", "world": [[-6, 25], [0, 25], [6, 25]]}


def count_crossings(*tracks, line=LINE):
    return count_by_direction(analyze_paths(tracks, lines=[line]).line_flows)


def test_count_crossings_gives_direction_and_time():
    tracks = [build_track(1, [(0, 0, 10), (4, 0, 50)]), build_track(2, [(10, -3, 50), (14, -3, 10)])]
    away, towards = analyze_paths(tracks, lines=[LINE]).line_flows
    assert (away.label, towards.label) == ("gate: away", "gate: towards")
    assert [passage.time_s for passage in away.passages] == pytest.approx([1.5], abs=0.3)
    assert [passage.time_s for passage in towards.passages] == pytest.approx([12.5], abs=0.3)


def test_count_crossings_counts_an_object_hidden_on_the_line():
    assert count_crossings(break_track(build_track(1, [(0, 1, 10), (4, 1, 50)]), 1, 2, 2)) == {"away": 1, "towards": 0}


def test_count_crossings_counts_a_stop_on_the_line_once():
    waiting = build_track(1, [(0, 2, 10), (2, 2, 25), (50, 2, 25), (52, 2, 45)], noise_m=0.25)
    parked = build_track(2, [(0, -3, 25), (60, -3, 25)], noise_m=0.25)
    assert count_crossings(waiting, parked) == {"away": 1, "towards": 0}


def test_count_crossings_ignores_only_short_returns():
    wavering = build_track(1, [(0, -5, 24.5), (3, -2, 25.5), (6, 2, 24.5), (9, 5, 24.5)], "person")
    returning = build_track(2, [(20, 0, 20), (28, 0, 30), (36, 0, 20)], "person")
    assert count_crossings(wavering, returning) == {"away": 1, "towards": 1}


def test_count_crossings_ignores_paths_beside_the_line():
    assert count_crossings(build_track(1, [(0, 8, 15), (4, 8, 50)])) == {"away": 0, "towards": 0}


@pytest.mark.parametrize("step", [1, -1])
def test_count_crossings_names_the_directions_of_a_closed_line(step):
    ring = {"world": [[-4, 20], [4, 20], [4, 30], [-4, 30], [-4, 20]][::step]}
    assert count_crossings(build_track(1, [(0, 0, 10), (3, 0, 25)]), line=ring) == {"in": 1, "out": 0}
