"""The gait, measured on the meshes that are rendered."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

from sitesynth.addon.core.simulation.footsteps import Footsteps
from sitesynth.addon.core.simulation.paths import GroundPath
from sitesynth.addon.core.simulation.populations import build_body
from sitesynth.addon.core.simulation.tracks import Track
from sitesynth.addon.core.site.frame_spec import Instance
from sitesynth.assets.catalogue import build_builtin_library

LIBRARY = build_builtin_library()
CURVE = GroundPath([(5 * np.sin(angle), 5 * np.cos(angle)) for angle in np.linspace(0, 3, 200)])
STEP_TIMES_S = np.arange(100) / 10
WALK_AND_STOP_SPEEDS = np.interp(STEP_TIMES_S, (3, 4.2), (1.4, 0))


def iter_posed_instances(model, speeds, times_s):
    body = build_body(Instance(1, model, "person", (0, 0, 0), scale=(1.08, 0.92, 1)), LIBRARY)
    track = Track(body, CURVE, 0, cumulative_trapezoid(speeds, STEP_TIMES_S, initial=0), speeds)
    footsteps = Footsteps(track)
    for time_s in times_s:
        position, heading, _ = track.interpolate_states(time_s)
        instance = replace(body.instance, position=(*position, 0), yaw=np.degrees(heading))
        yield footsteps.pose_instance(time_s, instance)


@pytest.mark.parametrize(("model", "start_s"), [("person-1", 1.5), ("person-7", 3.2)], ids=["walking", "child stops"])
def test_soles_touch_the_ground_and_do_not_slide(model, start_s):
    instances = iter_posed_instances(model, WALK_AND_STOP_SPEEDS, start_s + np.arange(16) / 12)
    vertices = np.array([instance.to_world(LIBRARY[instance.model_key].vertices) for instance in instances])
    assert vertices[..., 2].min(axis=1) == pytest.approx(0, abs=0.006)
    is_on_ground = vertices[..., 2] < 0.002
    displacements = np.linalg.norm(np.diff(vertices, axis=0), axis=-1)
    assert displacements[is_on_ground[1:] & is_on_ground[:-1]].max() < 0.01
    assert displacements.max() > 0.15


def test_cadence_is_that_of_an_adult():
    instances = list(iter_posed_instances("person-1", np.full(100, 1.35), np.arange(2, 8, 0.02)))
    is_left_ahead = [instance.pose.left.x > instance.pose.right.x for instance in instances]
    steps_per_minute = np.count_nonzero(np.diff(is_left_ahead)) * 10
    assert 100 <= steps_per_minute <= 130


def test_feet_come_together_after_stopping():
    first, second = iter_posed_instances("person-1", WALK_AND_STOP_SPEEDS, (6.5, 6.9))
    assert first.pose == second.pose
    assert [(foot.x, foot.lift, foot.pitch_deg) for foot in first.pose] == [pytest.approx((0, 0, 0), abs=1e-6)] * 2
