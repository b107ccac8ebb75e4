"""Detection and registration of frames, with inference in threads while the caller's thread decodes and tracks."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ....common.arrays import RgbImage
from ....common.cpu import count_compute_threads
from ....common.datasets.records import Detection
from ....common.files import compute_file_digest
from ....tracking.assembly import DetectedFrame
from ....tracking.association import MIN_SCORE_RATIO
from ....tracking.drift.monitor import DriftMonitor
from ....tracking.measurement import ViewHistory
from ..detector import Detector
from ..fit.layout import FitLayout
from .source import SourceFrame

MAX_WORKER_COUNT = 4
"""Frames in parallel use the cores better than one frame's operators do, but each needs its own activations."""

DetectFunction: TypeAlias = Callable[[RgbImage, int], list[Detection]]
"""From an image and its frame index."""


class TrackingDetector:
    """A detector that also returns the weak detections that can continue a track.

    Attributes:
        score_threshold: The score from which a detection is usually correct.
        camera: The fit's camera, if the model has one.
        digest: It identifies the model and the threshold.
    """

    def __init__(self, path: Path, score_threshold: float | None) -> None:
        # The workers share one pool, in which each caller also counts as a thread.
        pool_size = count_compute_threads() - count_workers() + 1
        self._detector = Detector(path, threshold=score_threshold, thread_count=pool_size)
        self.camera = self._detector.camera
        self.score_threshold = self._detector.threshold
        self._detector.threshold *= MIN_SCORE_RATIO
        onnx_path = FitLayout(path).onnx_path if path.is_dir() else path
        self.digest = f"{compute_file_digest(onnx_path)} {self.score_threshold}"

    def detect(self, image: RgbImage, frame_index: int) -> list[Detection]:
        detections = self._detector.detect(image)
        yaws = [None] * len(detections) if detections.yaws is None else detections.yaws.tolist()
        columns = detections.categories.tolist(), detections.boxes.tolist(), detections.scores.tolist(), yaws
        return [
            Detection(frame_index, category, (left, top, right - left, bottom - top), score, yaw=yaw)
            for category, (left, top, right, bottom), score, yaw in zip(*columns, strict=True)
        ]


def count_workers() -> int:
    """Return the number of frames to detect at once."""
    return min(count_compute_threads(), MAX_WORKER_COUNT)


def iter_detected_frames(
    selections: Iterable[tuple[SourceFrame, bool]],
    detect: DetectFunction,
    monitor: DriftMonitor,
    views: ViewHistory,
) -> Generator[DetectedFrame, None, None]:
    """Yield all frames in order. The selected ones are detected, and their views are added to `views`."""
    pending_frames: deque[tuple[int, float, Future[list[Detection]] | None]] = deque()

    def pop_frame() -> DetectedFrame:
        frame_index, time_s, future = pending_frames.popleft()
        if future is None:
            return DetectedFrame(frame_index, time_s, None)
        detections = future.result()
        boxes = np.array([detection.box for detection in detections]).reshape(-1, 4)
        return DetectedFrame(frame_index, time_s, detections, views.get_view(frame_index).motion.map_boxes(boxes))

    worker_count = count_workers()
    with ThreadPoolExecutor(worker_count, "detector") as executor:
        for frame, is_selected in selections:
            future = None
            if is_selected:
                future = executor.submit(detect, frame.image, frame.index)
                views.add_view(frame.index, monitor.update(frame.image, frame.time_s))
            pending_frames.append((frame.index, frame.time_s, future))
            while is_selected and sum(item is not None for *_, item in pending_frames) > worker_count:
                yield pop_frame()
        while pending_frames:
            yield pop_frame()
