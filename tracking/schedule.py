"""The choice of the frames on which the detector runs."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Protocol, TypeVar

DEFAULT_DETECTION_RATE_HZ = 6.0


class TimedFrame(Protocol):
    @property
    def time_s(self) -> float: ...


FrameT = TypeVar("FrameT", bound=TimedFrame)


class DetectionSchedule:
    """Selects every n-th frame, for at most `max_rate_hz` detections per second, by timestamps rather than indices.

    Attributes:
        interval_s: The typical time between selected frames.
    """

    def __init__(self, frame_rate: float, max_rate_hz: float = DEFAULT_DETECTION_RATE_HZ) -> None:
        stride = max(math.ceil(round(frame_rate / max_rate_hz, 1)), 1)  # rounding tolerates a rate such as 30.02
        self.interval_s = stride / frame_rate
        self._min_interval_s = (stride - 0.5) / frame_rate if stride > 1 else 0.0

    def iter_selections(self, frames: Iterable[FrameT]) -> Iterator[tuple[FrameT, bool]]:
        """Yield each frame and whether it is selected. The last one is, since boxes are never extrapolated."""
        previous_time_s = selected_time_s = -math.inf
        for frame, next_frame in pairwise(chain(frames, [None])):
            assert frame is not None
            is_due = next_frame is None or frame.time_s - selected_time_s >= self._min_interval_s
            is_selected = is_due and frame.time_s > previous_time_s
            if is_selected:
                selected_time_s = frame.time_s
            previous_time_s = frame.time_s
            yield frame, is_selected
