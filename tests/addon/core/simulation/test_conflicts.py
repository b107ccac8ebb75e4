import numpy as np
import pytest
from support.clips import (
    BOX_SIZES_M,
    build_lane,
    build_population,
    build_square_area,
    count_appearances_in_view,
    count_intersections,
    simulate_clip,
)

from sitesynth.common.errors import SitesynthError

LANE = build_lane([0, -40], [0, 40])
POPULATIONS = [build_population("car", 1), build_population("person", 0, models="person-1")]
CONFLICT = {"world": [0, 5], "time": 3, "ttc": 1.5}


@pytest.mark.parametrize(
    ("region", "keys"),
    [
        (LANE, {}),
        (LANE, {"time": 0, "ttc": 0.96, "speed": 45, "side": "left"}),
        (build_square_area(30, yaw=90), {"time": 4.25, "ttc": 2}),
        (LANE, {"crossing": "car"}),
    ],
)
def test_conflict_has_its_time_to_collision_and_ends_without_contact(region, keys):
    conflict = CONFLICT | keys
    clip = simulate_clip([region], POPULATIONS, fps=20, conflicts=[conflict])
    spec = clip.build_frame_spec(round(conflict["time"] * 20))
    (label,) = spec.clip_frame.conflicts
    instances = {instance.id: instance for instance in spec.instances}
    vehicle, crossing = instances[label.vehicle_track_id], instances[label.crossing_track_id]
    front = vehicle.to_world(np.array([BOX_SIZES_M["car"][0] / 2, 0, 0]))
    assert label.ttc_s == conflict["ttc"]
    assert front + np.multiply(vehicle.velocity, label.ttc_s) == pytest.approx(
        crossing.position + np.multiply(crossing.velocity, label.ttc_s), abs=0.02
    )
    assert (crossing.position[0] < 0) == (conflict.get("side") == "left")
    assert count_intersections(clip) == 0
    assert count_appearances_in_view(clip) == 0
    assert clip.tracks[vehicle.id - 1].speeds[-1] > 3


@pytest.mark.parametrize(
    ("conflicts", "message"),
    [
        ([CONFLICT | {"ttc": 0.3}], r"conflicts.1: ttc must be >= 0\.\d+ s for a vehicle at 30 km/h"),
        ([CONFLICT | {"time": 20}], "time must be less than the duration of 20 s"),
        ([CONFLICT | {"world": [10, 5]}], "no lane of the category 'car' passes within 3 m"),
        ([CONFLICT | {"crossing": "bus"}], "no population has the category 'bus'"),
        ([CONFLICT, CONFLICT], "conflicts.2: its objects would collide"),
    ],
)
def test_impossible_conflict_is_rejected(conflicts, message):
    with pytest.raises(SitesynthError, match=message):
        simulate_clip([LANE], POPULATIONS, conflicts=conflicts)
