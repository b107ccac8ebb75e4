"""The built-in pedestrians, compared with anthropometric data."""

import hashlib
import sys
from collections import Counter

import numpy as np
import pytest
from support.commands import run_cli
from support.meshes import compute_winding_number

from sitesynth.assets.keypoints import KEYPOINT_NAMES
from sitesynth.assets.library import AssetLibrary
from sitesynth.assets.people import pedestrians
from sitesynth.assets.people.poses import POSE_FUNCTIONS

LIBRARY = AssetLibrary(pedestrians.build_entries())
EXPECTED_PEDESTRIAN_COUNT = 96

# Slices of KEYPOINT_NAMES.
FACE_KEYPOINTS = slice(0, 5)
JOINT_KEYPOINTS = slice(5, 17)
EAR_KEYPOINTS = slice(3, 5)
WRIST_KEYPOINTS = slice(9, 11)
ANKLE_KEYPOINTS = slice(15, 17)


def list_models(*groups):
    """Return the models that belong to all of `groups`."""
    models = [LIBRARY[name] for name, entry in LIBRARY.entries.items() if set(groups) <= set(entry.groups)]
    assert models
    return models


def get_keypoint(model, name):
    return model.keypoints[KEYPOINT_NAMES.index(name)]


def compute_keypoint_distance(model, first_name, second_name):
    return np.linalg.norm(get_keypoint(model, first_name) - get_keypoint(model, second_name))


def compute_ankle_distances(model, max_height):
    """Return the (n, 3) vertices below `max_height`, and their (n, 2) distances to the ankles."""
    contact_points = model.vertices[model.vertices[:, 2] < max_height]
    return contact_points, np.linalg.norm(contact_points[:, None] - model.keypoints[ANKLE_KEYPOINTS], axis=2)


def test_entries_are_numbered_people():
    expected_names = [f"person-{variant}" for variant in range(1, EXPECTED_PEDESTRIAN_COUNT + 1)]
    assert list(LIBRARY.entries) == expected_names
    assert LIBRARY.list_names("person") == expected_names


def test_entries_have_realistic_group_frequencies():
    counts = Counter(group for entry in LIBRARY.entries.values() for group in entry.groups)
    assert 0.55 < counts["walking"] / EXPECTED_PEDESTRIAN_COUNT < 0.65
    assert 0.06 < counts["child"] / EXPECTED_PEDESTRIAN_COUNT < 0.1
    assert abs(counts["man"] - counts["woman"]) < 8


def test_first_entry_is_walking_adult():
    assert {"walking", "adult"} <= set(LIBRARY.entries["person-1"].groups)


def test_first_16_entries_cover_all_poses_and_ages():
    groups = {group for entry in list(LIBRARY.entries.values())[:16] for group in entry.groups}
    assert {*POSE_FUNCTIONS, "child", "elderly", "man", "woman"} <= groups


def test_models_are_distinct_and_share_materials():
    assert len({model.vertices.tobytes() for model in list_models()}) == EXPECTED_PEDESTRIAN_COUNT
    assert len({material for model in list_models() for material in model.materials}) <= 30


def test_models_are_valid_low_poly_and_paintable():
    for model in list_models():
        assert len(model.triangles) <= 7000
        assert np.isfinite(model.vertices).all()
        assert np.linalg.norm(model.normals, axis=1) == pytest.approx(1, abs=1e-3)
        assert "main" in {material.paint_slot for material in model.materials}


def test_model_is_identical_in_another_process():
    script = (
        "import hashlib; from sitesynth.assets.people.pedestrians import build_entries;"
        "print(hashlib.sha1(build_entries()['person-9'].build().vertices.tobytes()).hexdigest())"
    )
    result = run_cli("-P", "-c", script, program=[sys.executable])
    assert result.stdout.strip() == hashlib.sha1(LIBRARY["person-9"].vertices.tobytes()).hexdigest()


def test_heights_match_population_statistics():
    male_heights, female_heights, child_heights = (
        [model.size[2] for model in list_models("walking", group)] for group in ("man", "woman", "child")
    )
    assert np.mean(male_heights) == pytest.approx(1.76, abs=0.05)
    assert np.mean(female_heights) == pytest.approx(1.63, abs=0.05)
    assert 0.04 < np.std(male_heights) < 0.1
    assert min(child_heights) > 1.0
    assert max(child_heights) < 1.52
    assert np.ptp(child_heights) > 0


def test_adult_proportions_match_anthropometric_data():
    """The expected fractions of stature are from Drillis and Contini."""
    for model in list_models("standing", "adult"):
        height = model.size[2]
        assert get_keypoint(model, "left_eye")[2] / height == pytest.approx(0.936, abs=0.025)
        assert get_keypoint(model, "left_shoulder")[2] / height == pytest.approx(0.818, abs=0.04)
        assert get_keypoint(model, "left_hip")[2] / height == pytest.approx(0.53, abs=0.03)
        assert get_keypoint(model, "left_knee")[2] / height == pytest.approx(0.285, abs=0.02)
        assert compute_keypoint_distance(model, "left_shoulder", "left_elbow") / height == pytest.approx(
            0.186, abs=0.025
        )
        assert compute_keypoint_distance(model, "left_elbow", "left_wrist") / height == pytest.approx(0.146, abs=0.015)


def test_children_have_larger_head_to_height_ratio():
    child_ratios, adult_ratios = (
        [
            compute_keypoint_distance(model, "left_ear", "right_ear") / model.size[2]
            for model in list_models("walking", age)
        ]
        for age in ("child", "adult")
    )
    assert np.mean(child_ratios) > 1.15 * np.mean(adult_ratios)


def test_models_face_forward_with_left_side_at_positive_y():
    for model in list_models():
        for part in ("eye", "ear", "shoulder", "elbow", "hip", "knee", "ankle"):
            assert get_keypoint(model, f"left_{part}")[1] > get_keypoint(model, f"right_{part}")[1]
        assert (
            get_keypoint(model, "nose")[0]
            > (get_keypoint(model, "left_ear")[0] + get_keypoint(model, "right_ear")[0]) / 2
        )


def test_joint_keypoints_are_inside_mesh():
    for model in list_models()[:32]:
        corners = model.vertices[model.triangles]
        assert min(compute_winding_number(corners, joint) for joint in model.keypoints[JOINT_KEYPOINTS]) > 0.7


def test_face_keypoints_are_on_surface():
    for model in list_models()[:32]:
        for keypoint in model.keypoints[FACE_KEYPOINTS]:
            assert np.linalg.norm(model.vertices - keypoint, axis=1).min() < 0.012


def test_only_feet_touch_ground():
    for model in list_models():
        _, ankle_distances = compute_ankle_distances(model, max_height=0.012)
        assert ankle_distances.min(axis=1).max() < 0.26


def test_stationary_poses_have_both_soles_flat_on_ground():
    for model in list_models("standing") + list_models("bending"):
        contact_points, ankle_distances = compute_ankle_distances(model, max_height=0.003)
        nearest_sides = ankle_distances.argmin(axis=1)
        for side in (0, 1):
            assert np.ptp(contact_points[nearest_sides == side, 0]) > 0.1


def test_walking_arms_swing_opposite_to_legs():
    knee_offsets, elbow_offsets = (
        [
            get_keypoint(model, f"left_{part}")[0] - get_keypoint(model, f"right_{part}")[0]
            for model in list_models("walking")
        ]
        for part in ("knee", "elbow")
    )
    assert np.corrcoef(knee_offsets, elbow_offsets)[0, 1] < -0.7


def test_phone_is_held_at_ear_or_in_front_of_chest():
    is_at_ear_values = set()
    for model in list_models("phoning"):
        raised_wrist = max(model.keypoints[WRIST_KEYPOINTS], key=lambda position: position[2])
        is_at_ear = bool(np.linalg.norm(model.keypoints[EAR_KEYPOINTS] - raised_wrist, axis=1).min() < 0.2)
        is_at_ear_values.add(is_at_ear)
        if not is_at_ear:
            assert raised_wrist[0] > get_keypoint(model, "left_shoulder")[0] + 0.12
    assert is_at_ear_values == {True, False}
