"""Tracks of objects that follow given paths, as seen by a camera 10 m high that looks along +Y."""

import math
from dataclasses import replace
from itertools import chain
from operator import attrgetter

import numpy as np

from sitesynth.addon.core.config.conversion import build_camera
from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.tracking.analytics.analysis import analyze_tracks
from sitesynth.tracking.analytics.zones import build_zones
from sitesynth.tracking.records import TrackPoint

FRAME_RATE = 5
CAMERA_TABLE = {"size": [960, 540], "focal": 600, "height": 10, "tilt": 25}


def build_scene(**tables):
    return build_scene_config([{"format": 1, "camera": CAMERA_TABLE, **tables}])


CAMERA = build_camera(build_scene().camera)


def build_track(track_id, keyframes, category="car", noise_m=0.0):
    """Interpolate between `keyframes`, which are (time in seconds, x, y), and add seeded noise to the positions."""
    times_s, xs, ys = np.transpose(keyframes)
    frame_indices = np.arange(math.ceil(times_s[0] * FRAME_RATE), math.floor(times_s[-1] * FRAME_RATE) + 1)
    positions = np.column_stack([np.interp(frame_indices / FRAME_RATE, times_s, values) for values in (xs, ys)])
    speeds_kmh = 3.6 * FRAME_RATE * np.linalg.norm(np.gradient(positions, axis=0), axis=1)
    positions += np.random.default_rng(track_id).normal(0, noise_m, positions.shape)
    world_points = np.pad(positions, ((0, 0), (0, 1)))
    sides = (1.0 if category == "person" else 2.5) * CAMERA.focal[0] / CAMERA.world_to_camera(world_points)[:, 2]
    boxes = np.column_stack([CAMERA.project_points(world_points) - np.outer(sides, (0.5, 1)), sides, sides])
    return [
        TrackPoint(index, index / FRAME_RATE, track_id, category, tuple(box), 0.9, x, y, speed_kmh=speed_kmh)
        for index, box, (x, y), speed_kmh in zip(
            frame_indices.tolist(), boxes.tolist(), positions.tolist(), speeds_kmh.tolist(), strict=True
        )
    ]


def break_track(points, start_s, end_s, new_track_id):
    """Remove the points between two times, and give the later ones another id."""
    later_points = [replace(point, track_id=new_track_id) for point in points if point.time_s > end_s]
    return [point for point in points if point.time_s < start_s] + later_points


def merge_tracks(tracks):
    return sorted(chain(*tracks), key=attrgetter("frame_index", "track_id"))


def analyze_paths(tracks, duration_s=60, is_stills=False, **tables):
    frame_times_s = np.arange(duration_s * FRAME_RATE + 1) / FRAME_RATE
    zones = build_zones(build_scene(**tables), CAMERA)
    return analyze_tracks(merge_tracks(tracks), CAMERA, zones, frame_times_s, is_stills)


def count_by_direction(flows):
    return {flow.direction: len(flow.passages) for flow in flows}
