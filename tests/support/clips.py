"""Sites for simulation tests, whose vehicles are boxes, and measurements of their clips."""

from dataclasses import replace

import numpy as np
import shapely

from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.addon.core.simulation.clip import Clip
from sitesynth.addon.core.site.site import Site
from sitesynth.assets.catalogue import build_builtin_library
from sitesynth.assets.library import AssetLibrary, LibraryEntry
from support.scenes import build_box_model

OVERHEAD_CAMERA = {"size": [400, 400], "focal": 400, "height": 50, "tilt": 90}
"""It sees the ground within 25 m of the origin, in x and in y."""
BOX_SIZES_M = {"car": (4.5, 1.8, 1.5), "bus": (12, 2.5, 3), "forklift": (2.5, 1.2, 2), "robot": (0.7, 0.5, 0.6)}


def build_lane(*points, **keys):
    return {"heading": "lane", "world": points, "queue": 0} | keys


def build_square_area(half_side, **keys):
    return {"world": (half_side * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])).tolist(), "queue": 0} | keys


def build_population(category, count, **keys):
    return {"category": category, "count": count} | keys


def simulate_clip(regions, populations, duration=20, fps=10, seed=0, clip_index=0, camera=None, **tables):
    entries = {name: LibraryEntry(name, lambda size=size: build_box_model(*size)) for name, size in BOX_SIZES_M.items()}
    entries["person-1"] = build_builtin_library().entries["person-1"]
    entries["statue"] = replace(entries["robot"], kind="person")
    scene = {
        "format": 1,
        "camera": camera or OVERHEAD_CAMERA,
        "regions": regions,
        "populations": populations,
        "randomize": {"distractors": False},
        "output": {"duration": duration, "fps": fps},
    }
    return Clip(Site(build_scene_config([scene, tables]), AssetLibrary(entries)), seed, clip_index)


def list_moving_tracks(clip):
    return [track for track in clip.tracks if track.speeds.any()]


def build_footprints(track, times_s):
    """Build the track's box at each of `times_s`, or None where it does not exist."""
    positions, headings, _ = track.interpolate_states(times_s)
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    corners = (corners.real * track.body.size[0] + 1j * corners.imag * track.body.size[1]) / 2
    points = corners * np.exp(1j * headings[:, None]) + (positions @ (1, 1j))[:, None]
    footprints = shapely.polygons(np.stack([points.real, points.imag], axis=-1))
    return np.where((track.start_s <= times_s) & (times_s <= track.end_s), footprints, None)


def count_intersections(clip, duration=20):
    """Count the pairs of boxes that intersect, at times between the steps of the simulation."""
    times_s = np.arange(0.03, duration, 0.17)
    intersection_count = 0
    for footprints in np.column_stack([build_footprints(track, times_s) for track in clip.tracks]):
        first_indices, second_indices = shapely.STRtree(footprints).query(footprints, "intersects")
        intersection_count += np.count_nonzero(first_indices < second_indices)
    return intersection_count


def count_appearances_in_view(clip, duration=20):
    """Count the starts and ends of tracks, during the clip, that the overhead camera would see."""
    visible_ground = shapely.box(-25, -25, 25, 25)
    return sum(
        build_footprints(track, np.array([time_s]))[0].intersects(visible_ground)
        for track in clip.tracks
        for time_s in (track.start_s, track.end_s)
        if 0 < time_s < duration
    )
