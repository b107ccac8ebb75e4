"""Positions, headings and speeds from tracked boxes, in windows of time so that memory does not grow with a track."""

import copy
import math
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from ..common.arrays import Array
from .association import MAX_LOST_S
from .calibration.observations import BoxTrack, TrackSample, find_hidden_edges
from .calibration.posterior import CameraPosterior
from .calibration.trajectory import Trajectory, estimate_trajectory
from .drift.monitor import View
from .records import TrackedFrame, TrackPoint

SAMPLED_SEGMENT_S = 30.0
MIN_MARGIN_INTERVAL_COUNT = 3


@dataclass(frozen=True)
class Window:
    """The seconds of frames that are measured together, and those on each side that smoothing also uses."""

    duration_s: float
    margin_s: float

    def extend_to_interval(self, interval_s: float) -> "Window":
        """Return a window whose margin has the detections around any interpolated box, at this detection interval."""
        scale = max((MAX_LOST_S + MIN_MARGIN_INTERVAL_COUNT * interval_s) / self.margin_s, 1)
        return Window(scale * self.duration_s, scale * self.margin_s)


FINAL_WINDOW = Window(duration_s=30, margin_s=5)
LIVE_WINDOW = Window(duration_s=4, margin_s=2.5)


@dataclass(frozen=True)
class RegisteredFrame:
    """A frame with the N boxes of its points in the view of the fit.

    Attributes:
        is_registered: If false, the view is unknown, and the frame is not measured.
        boxes: (N, 4) left, top, width and height.
        is_edge_hidden: (N, 4) see `find_hidden_edges`. Only rows of detected points are valid.
    """

    frame: TrackedFrame
    is_registered: bool
    boxes: Array
    is_edge_hidden: Array


class ViewHistory:
    """The view of each frame. Only changes are stored."""

    def __init__(self) -> None:
        self._frame_indices: list[int] = []
        self._views: list[View] = []

    def add_view(self, frame_index: int, view: View) -> None:
        if not self._views or view is not self._views[-1]:
            self._frame_indices.append(frame_index)
            self._views.append(view)

    def get_view(self, frame_index: int) -> View:
        return self._views[bisect_right(self._frame_indices, frame_index) - 1]

    def register_frame(self, frame: TrackedFrame) -> RegisteredFrame:
        view = self.get_view(frame.index)
        boxes = np.array([point.box for point in frame.points]).reshape(-1, 4)
        if not any(point.is_detected for point in frame.points):
            return RegisteredFrame(frame, view.is_registered, boxes, np.zeros_like(boxes, bool))
        is_edge_hidden = find_hidden_edges(boxes, view.motion.camera)
        return RegisteredFrame(frame, view.is_registered, view.motion.map_boxes(boxes), is_edge_hidden)


class TrackSampler:
    """Collects a bounded sample of track segments, from which the camera is refined."""

    def __init__(self, interval_s: float) -> None:
        self._duration_s = Window(SAMPLED_SEGMENT_S, FINAL_WINDOW.margin_s).extend_to_interval(interval_s).duration_s
        self._sample = TrackSample()
        self._frames: list[RegisteredFrame] = []

    def sample_frames(self, frames: Iterable[RegisteredFrame]) -> Iterator[RegisteredFrame]:
        """Yield each frame after adding it."""
        for frame in frames:
            if self._frames and frame.frame.time_s - self._frames[0].frame.time_s > self._duration_s:
                for track in build_box_tracks(self._frames).values():
                    self._sample.add_track(track)
                self._frames.clear()
            if any(point.is_detected for point in frame.frame.points):
                self._frames.append(frame)
            yield frame

    def list_tracks(self) -> list[BoxTrack]:
        sample = copy.deepcopy(self._sample)
        for track in build_box_tracks(self._frames).values():
            sample.add_track(track)
        return sample.tracks


def build_box_tracks(frames: Iterable[RegisteredFrame]) -> dict[int, BoxTrack]:
    """Return the detections of each track id in the registered frames."""
    rows_by_id: dict[int, list[tuple[TrackPoint, Array, Array]]] = defaultdict(list)
    for frame in frames:
        if frame.is_registered:
            for index, point in enumerate(frame.frame.points):
                if point.is_detected:
                    rows_by_id[point.track_id].append((point, frame.boxes[index], frame.is_edge_hidden[index]))
    tracks = {}
    for track_id, rows in rows_by_id.items():
        points, boxes, is_edge_hidden = zip(*rows, strict=True)
        tracks[track_id] = BoxTrack(
            category=points[0].category,
            times_s=np.array([point.time_s for point in points]),
            boxes=np.array(boxes),
            view_yaws_deg=np.array([point.view_yaw_deg for point in points]),
            is_edge_hidden=np.array(is_edge_hidden),
        )
    return tracks


def iter_measured_frames(
    frames: Iterable[RegisteredFrame], get_posterior: Callable[[], CameraPosterior], window: Window
) -> Iterator[TrackedFrame]:
    """Yield each frame with the ground values of its points. `get_posterior` is called once per window."""
    last_yaws_deg: dict[int, float] = {}
    for inner_frames, all_frames in _iter_windows(frames, window):
        posterior = get_posterior()
        tracks = build_box_tracks(all_frames)
        points_by_id = defaultdict(list)
        for frame in inner_frames:
            for point in frame.frame.points:
                if frame.is_registered and point.track_id in tracks:
                    points_by_id[point.track_id].append(point)

        measured_points = {}
        previous_yaws_deg, last_yaws_deg = last_yaws_deg, {}
        for track_id, points in points_by_id.items():
            track = tracks[track_id]
            trajectory = estimate_trajectory(posterior, track)
            # An object that waits keeps the heading with which it arrived.
            if math.isfinite(yaw_deg := previous_yaws_deg.get(track_id, math.nan)) and not track.is_moving:
                trajectory = replace(trajectory, yaws_deg=np.full(len(track), yaw_deg))
            for point in _interpolate_trajectory(trajectory, track.times_s, points):
                measured_points[point.frame_index, track_id] = point
                last_yaws_deg[track_id] = point.yaw_deg
        for frame in inner_frames:
            points = [measured_points.get((point.frame_index, point.track_id), point) for point in frame.frame.points]
            yield replace(frame.frame, points=points)


def _iter_windows(
    frames: Iterable[RegisteredFrame], window: Window
) -> Iterator[tuple[list[RegisteredFrame], list[RegisteredFrame]]]:
    """Yield consecutive runs of frames, each also with the frames of its margins."""
    past_frames: list[RegisteredFrame] = []
    pending_frames: deque[RegisteredFrame] = deque()

    def pop_window() -> tuple[list[RegisteredFrame], list[RegisteredFrame]]:
        start_s = pending_frames[0].frame.time_s
        end_s = start_s + window.duration_s
        all_frames = [
            frame
            for frame in (*past_frames, *pending_frames)
            if start_s - window.margin_s <= frame.frame.time_s <= end_s + window.margin_s
        ]
        inner_frames = list(takewhile(lambda frame: frame.frame.time_s <= end_s, pending_frames))
        past_frames[:] = [pending_frames.popleft() for _ in inner_frames]
        return inner_frames, all_frames

    for frame in frames:
        pending_frames.append(frame)
        while frame.frame.time_s - pending_frames[0].frame.time_s > window.duration_s + window.margin_s:
            yield pop_window()
    while pending_frames:
        yield pop_window()


def _interpolate_trajectory(
    trajectory: Trajectory, times_s: Array, points: Sequence[TrackPoint]
) -> Iterator[TrackPoint]:
    """Yield copies of `points` with the values of a trajectory whose N states are at (N,) `times_s`."""
    point_times_s = [point.time_s for point in points]
    columns = (
        *trajectory.positions_m.T,
        np.unwrap(trajectory.yaws_deg, period=360),
        trajectory.speeds_kmh,
        *trajectory.speed_intervals_kmh.T,
    )
    values = np.column_stack([np.interp(point_times_s, times_s, column) for column in columns])
    for point, (x_m, y_m, yaw_deg, speed_kmh, low_kmh, high_kmh) in zip(points, values.tolist(), strict=True):
        yield replace(
            point,
            x_m=x_m,
            y_m=y_m,
            yaw_deg=yaw_deg % 360,
            speed_kmh=speed_kmh,
            speed_low_kmh=low_kmh,
            speed_high_kmh=high_kmh,
        )
