"""The motion of objects in each type of region."""

import numpy as np
import pytest
import shapely
from support.clips import (
    build_footprints,
    build_lane,
    build_population,
    build_square_area,
    count_appearances_in_view,
    count_intersections,
    list_moving_tracks,
    simulate_clip,
)

NORTHBOUND = build_lane([2, -40], [2, 40])
SOUTHBOUND = build_lane([-2, 40], [-2, -40])
EASTBOUND = build_lane([-40, -2], [40, -2])
BAYS = {"heading": "bays", "world": [[8, -13], [8, 13], [13, 13], [13, -13]], "density": 3}
PEOPLE = build_population("person", 6, models="person-1", stationary=0)
SCENES = {
    "junction": ([NORTHBOUND, SOUTHBOUND, EASTBOUND], [build_population("car", 2), build_population("bus", 1)]),
    "lane that ends in view": ([build_lane([0, -10], [0, 5], [8, 12])], [build_population("car", 2)]),
    "area with yaws": ([build_square_area(22, yaw=[0, 90, 180, 270])], [build_population("car", 2)]),
    "shared area": ([build_square_area(30, categories=["car", "person"])], [build_population("car", 1), PEOPLE]),
    "bays": ([NORTHBOUND, BAYS], [build_population("car", 9)]),
    "custom categories": (
        [build_square_area(30)],
        [build_population("forklift", 3), build_population("robot", 4, speed=5)],
    ),
}


def get_turn_angles_deg(clip):
    return np.array([np.degrees(np.ptp(track.path.headings)) for track in list_moving_tracks(clip)])


@pytest.mark.parametrize("scene", SCENES)
def test_objects_neither_intersect_nor_appear_in_view(scene):
    clip = simulate_clip(*SCENES[scene], duration=10)
    assert len(list_moving_tracks(clip)) >= 3
    assert count_intersections(clip, 10) == 0
    assert count_appearances_in_view(clip, 10) == 0
    assert max(abs(np.diff(track.speeds)).max(initial=0) for track in clip.tracks) <= 0.501


def test_vehicles_follow_a_lane_at_their_speed_and_keep_their_distance():
    clip = simulate_clip([NORTHBOUND], [build_population("car", 2, speed=[30, 40])], duration=40)
    positions, headings, speeds = map(np.concatenate, zip(*(track.step_states for track in clip.tracks), strict=True))
    assert abs(positions[:, 0] - 2).max() <= 0.3
    assert np.degrees(headings) == pytest.approx(90)
    assert 25 < np.median(speeds) * 3.6 < speeds.max() * 3.6 <= 40
    times_s = np.arange(0.0, 40)
    footprints = [build_footprints(track, times_s) for track in clip.tracks]
    assert np.nanmin(shapely.distance(footprints[:-1], footprints[1:])) > 4


def test_mean_number_of_vehicles_in_view_is_the_population_count():
    lanes = [build_lane([x, -40], [x, 40]) for x in range(-20, 21, 4)]
    clip = simulate_clip(lanes, [build_population("car", 4, speed=10)], duration=240, fps=0.25)
    counts = [sum(abs(item.position[1]) < 31 for item in clip.build_frame_spec(index).instances) for index in range(60)]
    assert np.mean(counts) == pytest.approx(4, abs=0.8)


def test_vehicles_queue_at_a_signal_and_move_off():
    clip = simulate_clip([NORTHBOUND | {"queue": 1}], [build_population("car", 2)], duration=60)
    stopped_tracks = [track for track in clip.tracks if track.speeds.min() < 0.1]
    assert len({round(track.arc_lengths[track.speeds.argmin()] / 5) for track in stopped_tracks}) >= 2
    assert any(track.speeds[-1] > 3 for track in stopped_tracks)
    assert count_intersections(clip, 60) == 0


def test_vehicles_turn_slowly_where_a_side_road_ends():
    clip = simulate_clip([NORTHBOUND, build_lane([40, 0], [5, 0])], [build_population("car", 2)], duration=10)
    turning_tracks = [track for track in clip.tracks if track.path.points[0, 0] > 25]
    assert turning_tracks
    for track in turning_tracks:
        assert track.path.points[-1] == pytest.approx((2, 35), abs=4)
        lateral_accelerations = track.speeds[1:] * np.diff(track.step_states.headings) / 0.1
        assert abs(lateral_accelerations).max() < 3


def test_vehicles_keep_right_in_a_two_way_area():
    area = {"world": [[-6, -40], [6, -40], [6, 40], [-6, 40]], "yaw": [90, 270], "queue": 0}
    clip = simulate_clip([area], [build_population("car", 4)], duration=10)
    lane_positions = {90: [], 270: []}
    for track in clip.tracks:
        lane_positions[round(np.degrees(track.path.headings[0])) % 360].append(track.path.points[0, 0])
    assert max(lane_positions[270]) < min(lane_positions[90])


@pytest.mark.parametrize("lanes", [[], [NORTHBOUND]], ids=["assumed aisle", "drawn lane"])
def test_vehicles_drive_into_and_out_of_bays(lanes):
    clip = simulate_clip([*lanes, BAYS], [build_population("car", 7)], duration=90)
    bays = shapely.Polygon(BAYS["world"])
    tracks = list_moving_tracks(clip)
    assert any(bays.contains(shapely.Point(track.step_states.positions[-1])) for track in tracks)
    assert any(bays.contains(shapely.Point(track.step_states.positions[0])) for track in tracks)
    assert count_intersections(clip, 90) == 0
    assert count_appearances_in_view(clip, 90) == 0


def test_vehicles_drive_around_a_wall_beyond_the_end_of_their_lane():
    wall = [[-12, 12], [12, 12]]
    layout = {"walls": [{"world": wall, "height": 2}]}
    clip = simulate_clip([build_lane([0, -40], [0, 0])], [build_population("car", 1)], layout=layout)
    assert get_turn_angles_deg(clip).min() > 30
    assert count_appearances_in_view(clip) == 0
    for track in clip.tracks:
        assert not shapely.intersects(build_footprints(track, np.arange(0, 20, 0.1)), shapely.LineString(wall)).any()


def test_people_wander_in_an_area_that_does_not_reach_the_border():
    clip = simulate_clip([build_square_area(8, categories="person")], [PEOPLE])
    assert len(list_moving_tracks(clip)) >= 5
    assert max(abs(track.step_states.positions).max() for track in clip.tracks) <= 8
    assert count_intersections(clip) == 0


@pytest.mark.parametrize(
    "population",
    [
        build_population("car", 4, stationary=1),
        build_population("robot", 4),
        build_population("person", 4, models="statue"),
    ],
    ids=["stationary", "small custom category", "person without a gait"],
)
def test_objects_that_cannot_or_should_not_move_stand_still(population):
    clip = simulate_clip([build_square_area(20, categories=["car", "person"])], [population])
    assert len(clip.tracks) == 4
    assert not list_moving_tracks(clip)
