"""One pass over the tracks, which gives everything that the CSV files, the report and the video show."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array
from ...common.errors import SitesynthError
from ..records import TrackPoint
from . import occupancy
from .crossings import count_crossings
from .flows import Flow
from .movements import find_movements
from .occupancy import BayOccupancy, Stays
from .stitching import stitch_trips
from .trips import Trip, TripBuilder
from .zones import Zones

INTERVAL_CHOICES_S = (1, 5, 15, 60, 300, 900, 3600)
MAX_INTERVAL_COUNT = 48
"""The shortest interval that gives no more is used, or else the longest."""


@dataclass(frozen=True)
class TrafficAnalysis:
    """The statistics of a recording. Stills have no trips and no flows.

    Attributes:
        frame_times_s: By frame index, and NaN for a frame that was skipped.
        presence: The number of objects in each frame, by category.
        positions: (N, 2) points on the ground at which objects were seen, in metres.
        bays: Those of `zones` or, if it has none, the spots where vehicles park.
    """

    camera: Camera
    zones: Zones
    frame_times_s: Array
    is_stills: bool
    presence: Mapping[str, Array]
    positions: Array
    bays: Sequence[BayOccupancy]
    trips: Sequence[Trip] = ()
    movements: Sequence[Flow] = ()
    line_flows: Sequence[Flow] = ()

    @property
    def flows(self) -> list[Flow]:
        return [*self.line_flows, *self.movements]

    @cached_property
    def frame_indices(self) -> Array:
        """The frames that were processed."""
        return np.flatnonzero(~np.isnan(self.frame_times_s))

    @cached_property
    def duration_s(self) -> float:
        return float(self.frame_times_s[self.frame_indices[-1]])

    @cached_property
    def interval_edges_s(self) -> Array:
        """The boundaries of the intervals for counts over time. The last interval may extend beyond the recording."""
        intervals_s = (choice for choice in INTERVAL_CHOICES_S if self.duration_s <= choice * MAX_INTERVAL_COUNT)
        interval_s = next(intervals_s, INTERVAL_CHOICES_S[-1])
        return np.arange(max(math.ceil(self.duration_s / interval_s), 1) + 1) * interval_s

    @cached_property
    def total_presence(self) -> Array:
        return sum(self.presence.values(), np.zeros(len(self.frame_times_s), np.int32))

    @cached_property
    def occupied_bay_counts(self) -> Array:
        """By frame index."""
        intervals = np.vstack([np.empty((0, 2), int), *(bay.intervals for bay in self.bays)])
        return occupancy.count_overlaps(intervals, len(self.frame_times_s))

    def describe(self) -> str:
        counts = self.total_presence[self.frame_indices]
        presence = f"{counts.min()} to {counts.max()} object(s) per frame, with a median of {np.median(counts):g}."
        if self.is_stills:
            return presence
        travelling_count = sum(len(flow.passages) for flow in self.movements)
        return " ".join(
            [
                f"{len(self.trips)} object(s), of which {travelling_count} travelled, in {len(self.movements)} "
                f"movement(s). {presence}",
                *(f"{flow.label}: {len(flow.passages)}." for flow in self.line_flows),
            ]
        )


def analyze_tracks(
    points: Iterable[TrackPoint], camera: Camera, zones: Zones, frame_times_s: ArrayLike, is_stills: bool = False
) -> TrafficAnalysis:
    """Analyze the rows of tracks.csv. Memory grows by a few kB a track, and not with the number of rows of a video.

    Args:
        points: In frame order.
        camera: The camera that located them, at the size of their boxes.
        zones: On that camera's ground.
        frame_times_s: By frame index, and NaN for a frame that was skipped.
        is_stills: Whether the frames are too far apart to track objects. Track ids are then ignored.
    """
    frame_times_s = np.asarray(frame_times_s, float)
    if np.isnan(frame_times_s).all():
        raise SitesynthError("there is no frame to analyze")
    analyze = _analyze_stills if is_stills else _analyze_video
    return analyze(points, camera, zones, frame_times_s)


def _analyze_video(points: Iterable[TrackPoint], camera: Camera, zones: Zones, frame_times_s: Array) -> TrafficAnalysis:
    trips = stitch_trips(_build_trips(points), camera)
    min_stay_s = occupancy.MIN_BAY_STAY_S if zones.bays else occupancy.MIN_PARKING_DURATION_S
    stays = occupancy.list_stays(trips, frame_times_s, min_stay_s)
    return TrafficAnalysis(
        camera=camera,
        zones=zones,
        frame_times_s=frame_times_s,
        is_stills=False,
        presence=_count_present_trips(trips, frame_times_s),
        positions=np.vstack([np.empty((0, 2)), *(trip.positions for trip in trips)]),
        bays=_compute_bay_occupancy(zones, stays, frame_times_s, min_spot_frame_count=1),
        trips=trips,
        movements=find_movements(trips, camera),
        line_flows=[flow for name, line in zones.lines.items() for flow in count_crossings(name, line, trips, camera)],
    )


def _build_trips(points: Iterable[TrackPoint]) -> list[Trip]:
    builders: dict[int, TripBuilder] = {}
    for point in points:
        if point.track_id not in builders:
            builders[point.track_id] = TripBuilder(point)
        builders[point.track_id].add_point(point)
    return [builders.pop(track_id).build_trip() for track_id in list(builders)]


def _count_present_trips(trips: Sequence[Trip], frame_times_s: Array) -> dict[str, Array]:
    """Count an object from its first frame to its last, including those in which it is hidden."""
    times_by_category = defaultdict(list)
    for trip in trips:
        times_by_category[trip.category].append((trip.start_time_s, trip.end_time_s))
    return {
        category: occupancy.count_overlaps(occupancy.find_frame_indices(times_s, frame_times_s), len(frame_times_s))
        for category, times_s in sorted(times_by_category.items())
    }


def _analyze_stills(
    points: Iterable[TrackPoint], camera: Camera, zones: Zones, frame_times_s: Array
) -> TrafficAnalysis:
    presence: dict[str, Array] = defaultdict(lambda: np.zeros(len(frame_times_s), np.int32))
    values = array("f")
    for point in points:
        presence[point.category][point.frame_index] += 1
        if not math.isnan(point.x_m):
            values.extend((point.category != "person", point.frame_index, point.frame_index, point.x_m, point.y_m))
    rows = np.reshape(values, (-1, 5))
    stays = rows[rows[:, 0] > 0, 1:]
    image_count = np.count_nonzero(~np.isnan(frame_times_s))
    min_spot_frame_count = max(occupancy.MIN_SPOT_IMAGE_COUNT, occupancy.MIN_SPOT_IMAGE_FRACTION * image_count)
    bays = _compute_bay_occupancy(zones, stays, frame_times_s, min_spot_frame_count)
    return TrafficAnalysis(camera, zones, frame_times_s, True, dict(sorted(presence.items())), rows[:, 3:], bays)


def _compute_bay_occupancy(
    zones: Zones, stays: Stays, frame_times_s: Array, min_spot_frame_count: float
) -> list[BayOccupancy]:
    bays = zones.bays or occupancy.find_parking_spots(stays, min_spot_frame_count)
    return occupancy.compute_occupancy(bays, stays, ~np.isnan(frame_times_s))
