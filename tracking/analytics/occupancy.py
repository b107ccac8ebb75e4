"""Which parking bays are occupied in which frames, and the discovery of bays from where vehicles stand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from ...common.arrays import Array
from .trips import Trip

MIN_BAY_STAY_S = 10.0
MIN_PARKING_DURATION_S = 180.0
"""Outside the scene's bays, a shorter stop may be at a traffic light."""
WHOLE_RECORDING_FRACTION = 0.9
"""In a recording that is shorter than those durations, a stay must last this much of it."""
MAX_BAY_DISTANCE_M = 0.7
SPOT_RADIUS_M = 1.0
MIN_SPOT_SEPARATION_M = 2.0
SPOT_GRID_STEP_M = 0.25
MIN_SPOT_IMAGE_COUNT = 3
MIN_SPOT_IMAGE_FRACTION = 0.2

Stays = Array
"""(N, 4) first frame index, last frame index, and x and y in metres, of vehicles that stand still."""


@dataclass(frozen=True)
class BayOccupancy:
    """The use of one bay.

    Attributes:
        intervals: (N, 2) first and last frame index of each period in which it is occupied, disjoint and ascending.
        occupied_fraction: Of the processed frames.
    """

    name: str
    shape: BaseGeometry
    intervals: Array
    occupied_fraction: float


def list_stays(trips: Sequence[Trip], frame_times_s: Array, min_duration_s: float) -> Stays:
    """Return the stops of vehicles. `frame_times_s` is by frame index, and NaN for a skipped frame."""
    duration_s = np.nanmax(frame_times_s) - np.nanmin(frame_times_s)
    min_duration_s = min(min_duration_s, WHOLE_RECORDING_FRACTION * duration_s)
    stops = [trip.find_stops(min_duration_s) for trip in trips if trip.category != "person"]
    stays = np.vstack([np.empty((0, 4)), *stops])
    stays[:, :2] = find_frame_indices(stays[:, :2], frame_times_s)
    return stays


def find_frame_indices(times_s: ArrayLike, frame_times_s: Array) -> Array:
    """Return the index of the frame at each time."""
    frame_indices = np.flatnonzero(~np.isnan(frame_times_s))
    return np.interp(np.asarray(times_s), frame_times_s[frame_indices], frame_indices).round().astype(int)


def find_parking_spots(stays: Stays, min_frame_count: float) -> dict[str, BaseGeometry]:
    """Return a disc at each peak of the time that vehicles stand, if that is at least `min_frame_count` frames."""
    if not len(stays):
        return {}
    cells, cell_indices = np.unique((stays[:, 2:] / SPOT_GRID_STEP_M).round(), axis=0, return_inverse=True)
    positions = cells * SPOT_GRID_STEP_M
    frame_counts = np.bincount(cell_indices.ravel(), stays[:, 1] - stays[:, 0] + 1)
    tree = KDTree(positions)
    neighbourhoods = tree.query_ball_point(positions, SPOT_RADIUS_M)
    densities = np.array([frame_counts[indices].sum() for indices in neighbourhoods])
    is_candidate = densities >= min_frame_count
    centres = []
    for index in np.argsort(-densities, kind="stable"):
        if is_candidate[index]:
            centre = np.average(positions[neighbourhoods[index]], axis=0, weights=frame_counts[neighbourhoods[index]])
            is_candidate[tree.query_ball_point(centre, MIN_SPOT_SEPARATION_M)] = False
            centres.append(tuple(centre))
    discs = (shapely.Point(centre).buffer(SPOT_RADIUS_M) for centre in sorted(centres))
    return {f"P{number}": disc for number, disc in enumerate(discs, 1)}


def compute_occupancy(bays: Mapping[str, BaseGeometry], stays: Stays, is_observed: Array) -> list[BayOccupancy]:
    """Assign each stay to the nearest bay, if it is in or next to one. `is_observed` flags the processed frames."""
    if not bays:
        return []
    stays = stays[np.argsort(stays[:, 0], kind="stable")]
    stay_indices, bay_indices = shapely.STRtree(list(bays.values())).query_nearest(
        shapely.points(stays[:, 2:]), max_distance=MAX_BAY_DISTANCE_M, all_matches=False
    )
    observed_counts = np.concatenate([[0], np.cumsum(is_observed)])
    occupancies = []
    for bay_index, (name, shape) in enumerate(bays.items()):
        intervals = _merge_intervals(stays[stay_indices[bay_indices == bay_index], :2].astype(int))
        frame_count = (observed_counts[intervals[:, 1] + 1] - observed_counts[intervals[:, 0]]).sum()
        occupancies.append(BayOccupancy(name, shape, intervals, float(frame_count / observed_counts[-1])))
    return occupancies


def count_overlaps(intervals: Array, frame_count: int) -> Array:
    """Count for each frame the (N, 2) inclusive intervals of frame indices that contain it."""
    changes = np.zeros(frame_count + 1, np.int32)
    np.add.at(changes, intervals[:, 0], 1)
    np.add.at(changes, intervals[:, 1] + 1, -1)
    return np.cumsum(changes[:-1], dtype=np.int32)


def _merge_intervals(intervals: Array) -> Array:
    """Merge the overlapping and adjacent ones of (N, 2) inclusive intervals, which are sorted by their start."""
    merged: list[list[int]] = []
    for first, last in intervals.tolist():
        if merged and first <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], last)
        else:
            merged.append([first, last])
    return np.array(merged, int).reshape(-1, 2)
