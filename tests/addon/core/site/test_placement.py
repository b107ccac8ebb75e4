import math
from itertools import combinations

import cv2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.placement import SQUARE_REGION, TILTED_CAMERA, build_car_site, sample_instances
from support.scenes import build_site

from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec


def get_footprints(site, instances):
    """Return OpenCV rotated rectangles: (centre, size, angle)."""
    footprints = []
    for instance in instances:
        length, width, _ = site.library[instance.model].size * instance.scale
        footprints.append((instance.position[:2], (length, width), instance.yaw))
    return footprints


def has_overlap(footprints):
    return any(cv2.rotatedRectangleIntersection(*pair)[0] != cv2.INTERSECT_NONE for pair in combinations(footprints, 2))


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 2**40), st.integers(0, 10**6))
def test_placer_avoids_other_objects_and_layout(seed, frame_index):
    lane = {"heading": "lane", "world": [[-12, 15], [0, 20], [12, 15]], "queue": 0.5}
    box = {"world": [[0, 22], [4, 22], [4, 25]], "height": 2}
    box_footprint = ((2, 23.5), (4, 3), 0)
    site = build_car_site([SQUARE_REGION, lane], 25, layout={"boxes": box}, randomize={})
    footprints = get_footprints(site, sample_frame_spec(site, seed, frame_index).instances)
    assert len(footprints) > 10
    assert not has_overlap([*footprints, box_footprint])


def test_placer_drops_and_counts_objects_that_do_not_fit():
    site = build_car_site({"world": [[0, 15], [5, 15], [5, 20], [0, 20]]}, 50)
    frame_spec = sample_frame_spec(site, 0, 0)
    assert 1 <= len(frame_spec.instances) <= 3
    assert str(frame_spec.placement_counts[0]) == f"car: placed {len(frame_spec.instances)} of 50"
    assert not has_overlap(get_footprints(site, frame_spec.instances))


def test_placer_uses_car_regions_for_unlisted_vehicles():
    populations = [{"category": "van", "count": 2}, {"category": "bicycle", "count": 2, "label": False}]
    site = build_site(TILTED_CAMERA, regions=SQUARE_REGION, populations=populations, randomize={"distractors": False})
    labels = {(instance.model.split("-")[0], instance.category) for instance in sample_instances(site, 3)}
    assert site.categories == ["van"]
    assert labels == {("van", "van"), ("bicycle", None)}


def test_placer_restricts_vehicle_to_regions_that_list_it():
    cycle_path = {"world": [[10, 20], [14, 20], [14, 30], [10, 30]], "categories": "bicycle"}
    population = {"category": "bicycle", "count": 2}
    site = build_site(TILTED_CAMERA, regions=[SQUARE_REGION, cycle_path], populations=population)
    assert min(instance.position[0] for instance in sample_instances(site) if instance.category) > 10


@pytest.mark.parametrize(("group_probability", "expected_fraction"), [(0, 0), (0.5, 0.5), (1, 1)])
def test_placer_puts_groups_side_by_side_without_overlap(group_probability, expected_fraction):
    site = build_site(
        TILTED_CAMERA,
        regions=SQUARE_REGION | {"categories": "person"},
        populations={"category": "person", "count": 2, "groups": group_probability},
        randomize={"distractors": False, "geometry": {"models": 2}},
    )
    frames = [sample_frame_spec(site, 0, index).instances for index in range(150)]
    is_beside = [math.dist(first.position, second.position) < 1.4 for first, second in frames]
    assert sum(is_beside) / len(frames) == pytest.approx(expected_fraction, abs=0.1)
    assert not any(has_overlap(get_footprints(site, instances)) for instances in frames)
