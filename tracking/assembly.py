"""Conversion of a tracker's observations to rows, after a delay that allows confirmation and interpolation."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from ..common.arrays import Boxes
from ..common.datasets.records import Box, Detection
from .association import MAX_LOST_S, GroundTracker, Observation, Track
from .records import TrackedFrame, TrackPoint

DELAY_S = 4.0
"""It exceeds the longest gap that is filled, and leaves time to confirm a track whose first detections are weak."""


@dataclass(frozen=True)
class DetectedFrame:
    """The input for one frame.

    Attributes:
        detections: None if the detector skipped the frame.
        registered_boxes: See `GroundTracker.update`.
    """

    index: int
    time_s: float
    detections: Sequence[Detection] | None
    registered_boxes: Boxes | None = None


class TrackAssembler:
    """Gives confirmed tracks consecutive ids and one category, from their first detection, and fills short gaps.

    Attributes:
        track_count: The number of ids so far.
        revised_categories: By id, where later detections outvoted the category of the track's points.
    """

    def __init__(self, tracker: GroundTracker) -> None:
        self.track_count = 0
        self.revised_categories: dict[int, str] = {}
        self._tracker = tracker
        self._max_gap_s = MAX_LOST_S + tracker.interval_s
        self._pending_tracks: dict[Track, Observation | None] = {}
        """The tracks that have unused observations, or may get one in time to fill a gap, and their last used one."""
        self._identities: WeakKeyDictionary[Track, tuple[int, str]] = WeakKeyDictionary()

    def iter_tracked_frames(self, frames: Iterable[DetectedFrame]) -> Iterator[TrackedFrame]:
        """Yield every frame, once DELAY_S of later frames have been read. The points have no ground coordinates."""
        pending_frames: deque[tuple[int, float]] = deque()
        for frame in frames:
            if frame.detections is not None:
                for track in self._tracker.update(frame.time_s, frame.detections, frame.registered_boxes):
                    self._pending_tracks.setdefault(track, None)
            pending_frames.append((frame.index, frame.time_s))
            while frame.time_s - pending_frames[0][1] > DELAY_S + self._tracker.interval_s:
                yield self._build_frame(*pending_frames.popleft())
        for frame_index, time_s in pending_frames:
            yield self._build_frame(frame_index, time_s)

    def _build_frame(self, frame_index: int, time_s: float) -> TrackedFrame:
        points = []
        for track, previous in list(self._pending_tracks.items()):
            if not track.observations:
                del self._pending_tracks[track]
                continue
            following = track.observations[0]
            if following.time_s <= time_s:
                previous = self._pending_tracks[track] = track.observations.popleft()
            elif previous is None or following.time_s - previous.time_s > self._max_gap_s:
                continue
            if track.is_confirmed:
                points.append(self._build_point(track, frame_index, time_s, previous, following))
        return TrackedFrame(frame_index, time_s, sorted(points, key=lambda point: point.track_id))

    def _build_point(
        self, track: Track, frame_index: int, time_s: float, previous: Observation, following: Observation
    ) -> TrackPoint:
        if track not in self._identities:
            self.track_count += 1
            self._identities[track] = self.track_count, track.category
        track_id, category = self._identities[track]
        if previous is not following:
            box, score = _interpolate_detections(previous, following, time_s)
            return TrackPoint(frame_index, time_s, track_id, category, box, score, is_detected=False)
        if track.category != self.revised_categories.get(track_id, category):
            self.revised_categories[track_id] = track.category
        detection = previous.detection
        view_yaw_deg = math.nan if detection.yaw is None else detection.yaw
        return TrackPoint(
            frame_index, time_s, track_id, category, detection.box, detection.score, view_yaw_deg=view_yaw_deg
        )


def _interpolate_detections(previous: Observation, following: Observation, time_s: float) -> tuple[Box, float]:
    """Return the box and the score at `time_s`, for a constant velocity in the world."""
    start, end = previous.detection, following.detection
    # Weighting by depth, to which a box's height is inversely proportional, corrects for perspective.
    start_weight = (following.time_s - time_s) / start.box[3]
    end_weight = (time_s - previous.time_s) / end.box[3]
    fraction = end_weight / (start_weight + end_weight)
    left, top, width, height, score = (
        start_value + fraction * (end_value - start_value)
        for start_value, end_value in zip((*start.box, start.score), (*end.box, end.score), strict=True)
    )
    return (left, top, width, height), score
