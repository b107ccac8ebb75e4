"""The two passes over the tracks: association while the frames are read, and then measurement in metres."""

import math
from array import array
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from ....common.cli import create_progress_bar
from ....tracking.assembly import TrackAssembler
from ....tracking.association import GroundTracker
from ....tracking.calibration.posterior import CameraPosterior
from ....tracking.drift.monitor import DriftMonitor
from ....tracking.measurement import FINAL_WINDOW, LIVE_WINDOW, TrackSampler, ViewHistory, iter_measured_frames
from ....tracking.records import TrackedFrame, TrackWriter, group_by_frame, iter_track_points
from ....tracking.schedule import DetectionSchedule
from .inference import DetectFunction, iter_detected_frames
from .interrupts import InterruptibleIterator
from .live_posterior import LivePosterior
from .site import TrackingSite
from .source import FrameSource


class TrackingSession:
    """Holds what the second pass needs from the first, apart from the boxes, which are on disk.

    Attributes:
        frame_times_s: By frame index, and NaN for a frame that was dropped or undecodable.
        frame_count: The number of other frames.
    """

    def __init__(self, site: TrackingSite, schedule: DetectionSchedule, score_threshold: float) -> None:
        self.site = site
        self.schedule = schedule
        self.monitor = DriftMonitor(site.camera, site.reference_images)
        self.assembler = TrackAssembler(GroundTracker(site.camera, score_threshold, schedule.interval_s))
        self.frame_times_s = array("d")
        self.frame_count = 0
        self._views = ViewHistory()
        self._sampler = TrackSampler(schedule.interval_s)

    def write_provisional_tracks(self, source: FrameSource, detect: DetectFunction, writer: TrackWriter) -> None:
        """Track all frames. Only the rows of a live stream get ground values here, and Ctrl-C ends it normally."""
        with ExitStack() as stack:
            frames = stack.enter_context(InterruptibleIterator(source.frames)) if source.is_live else source.frames
            progress_bar = stack.enter_context(create_progress_bar(frames, total=source.frame_count, unit="frame"))
            selections = self.schedule.iter_selections(progress_bar)
            detected_frames = iter_detected_frames(selections, detect, self.monitor, self._views)
            tracked_frames = self.assembler.iter_tracked_frames(stack.enter_context(closing(detected_frames)))
            registered_frames = self._sampler.sample_frames(map(self._views.register_frame, tracked_frames))
            if source.is_live:
                live = LivePosterior(self.site, self._sampler, stack.enter_context(ThreadPoolExecutor(1)))
                window = LIVE_WINDOW.extend_to_interval(self.schedule.interval_s)
                output_frames = iter_measured_frames(live.watch_frames(registered_frames), live.get_posterior, window)
            else:
                output_frames = (registered.frame for registered in registered_frames)
            for frame in output_frames:
                writer.write_points(frame.points)
                self.frame_times_s.extend([math.nan] * (frame.index - len(self.frame_times_s)) + [frame.time_s])
                self.frame_count += 1

    def refine_camera(self) -> CameraPosterior:
        return self.site.estimate_posterior(self._sampler.list_tracks())

    def write_final_tracks(self, provisional_path: Path, posterior: CameraPosterior, writer: TrackWriter) -> None:
        """Compute the ground values of the stored boxes, with each track's final category."""
        frames = map(self._views.register_frame, self._read_frames(provisional_path))
        window = FINAL_WINDOW.extend_to_interval(self.schedule.interval_s)
        for frame in iter_measured_frames(frames, lambda: posterior, window):
            writer.write_points(frame.points)

    def _read_frames(self, path: Path) -> Iterator[TrackedFrame]:
        categories = self.assembler.revised_categories
        for stored_points in group_by_frame(iter_track_points(path)):
            points = [
                replace(point, category=categories[point.track_id]) if point.track_id in categories else point
                for point in stored_points
            ]
            yield TrackedFrame(points[0].frame_index, points[0].time_s, points)
