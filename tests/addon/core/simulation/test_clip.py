from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from support.clips import build_lane, build_population, simulate_clip

SCENE = [build_lane([0, -40], [0, -5], [10, 5], [40, 5], queue=0.5)], [build_population("car", 2)]


def test_clip_depends_only_on_the_seed_and_its_index():
    instances = simulate_clip(*SCENE, duration=2).build_frame_spec(7).instances
    assert instances
    assert simulate_clip(*SCENE, duration=2).build_frame_spec(7).instances == instances
    assert simulate_clip(*SCENE, duration=2, seed=1).build_frame_spec(7).instances != instances
    assert simulate_clip(*SCENE, duration=2, clip_index=1).build_frame_spec(7).instances != instances


def test_motion_does_not_depend_on_the_frame_rate():
    slow_clip, fast_clip = (simulate_clip(*SCENE, duration=2, fps=fps) for fps in (4, 24))
    assert slow_clip.build_frame_spec(5).instances == fast_clip.build_frame_spec(30).instances


def test_only_poses_and_the_noise_seed_change_within_a_clip():
    clip = simulate_clip(*SCENE, duration=5, fps=2, randomize={"camera": True, "background": True})
    specs = [clip.build_frame_spec(index) for index in range(10)]
    assert len({replace(spec, instances=(), clip_frame=None) for spec in specs}) == 1
    assert len({spec.clip_frame.noise_seed for spec in specs}) == 10
    appearances = {replace(item, position=0, yaw=0, velocity=0) for spec in specs for item in spec.instances}
    assert len(appearances) == len({item.id for item in appearances})


def test_velocity_is_the_derivative_of_the_position():
    clip = simulate_clip(*SCENE, duration=4, fps=25)
    frames = [{item.id: item for item in clip.build_frame_spec(index).instances} for index in range(100)]
    pairs = [(a[key], b[key]) for a, b in pairwise(frames) for key in a.keys() & b.keys()]
    assert len(pairs) > 100
    displacements = np.array([np.subtract(second.position, first.position) for first, second in pairs])
    velocities = np.array([np.add(first.velocity, second.velocity) / 2 for first, second in pairs])
    assert displacements * 25 == pytest.approx(velocities, abs=0.06)
