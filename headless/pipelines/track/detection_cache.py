"""Stored detections, with which a repeated command resumes, or applies other lines or another scale, in little time."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ....common.arrays import RgbImage
from ....common.datasets.records import Detection
from ....common.errors import SitesynthError
from .inference import DetectFunction, TrackingDetector


@contextmanager
def open_detection_cache(path: Path, detector: TrackingDetector) -> Iterator[DetectFunction]:
    """Yield a thread-safe `detector.detect` that reuses the result for the same frame, pixels and model."""
    lock = threading.Lock()

    def detect(image: RgbImage, frame_index: int) -> list[Detection]:
        digest = hashlib.sha256(detector.digest.encode() + image.tobytes()).digest()
        with lock:
            query = "SELECT detections FROM frames WHERE frame_index = ? AND digest = ?"
            row = database.execute(query, (frame_index, digest)).fetchone()
        if row:
            return [
                Detection(frame_index, category, tuple(box), score, yaw=yaw)
                for category, box, score, yaw in json.loads(row[0])
            ]
        detections = detector.detect(image, frame_index)
        content = json.dumps([(item.category, item.box, item.score, item.yaw) for item in detections])
        with lock, database:
            database.execute("REPLACE INTO frames VALUES (?, ?, ?)", (frame_index, digest, content))
        return detections

    with (
        _convert_database_errors(path),
        closing(sqlite3.connect(path, check_same_thread=False)) as database,
    ):
        database.execute("PRAGMA synchronous = OFF")  # a killed process still loses nothing
        database.execute("CREATE TABLE IF NOT EXISTS frames (frame_index INTEGER PRIMARY KEY, digest, detections)")
        yield detect


@contextmanager
def _convert_database_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise SitesynthError(f"{path}: {error}; the file is a cache, and may be deleted") from error
