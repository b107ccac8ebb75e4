"""The records of tracks, and streaming access to tracks.csv."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TextIO

from ..common.datasets.records import Box
from ..common.errors import SitesynthError, prefix_errors

TRACKS_FILENAME = "tracks.csv"
# fmt: off
COLUMNS = (
    "frame", "time_s", "track_id", "category", "left", "top", "width", "height", "score",
    "x_m", "y_m", "yaw_deg", "speed_kmh", "speed_low_kmh", "speed_high_kmh", "yaw_view_deg", "detected",
)
# fmt: on

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "'")


@dataclass(frozen=True, slots=True)
class TrackPoint:
    """One object in one frame, which is a row of tracks.csv. An unknown value is NaN, and an empty cell in the file.

    Attributes:
        frame_index: From 0.
        time_s: From the first frame.
        track_id: From 1, in the order of first appearance.
        category: It is the same in all points of a track.
        box: (left, top, width, height) in pixels of the frame.
        score: The detector's score.
        x_m: With `y_m`, the centre of the object's footprint in world coordinates.
        yaw_deg: The heading, counter-clockwise from +X, in [0, 360).
        speed_kmh: It is known only if its 90% interval, from `speed_low_kmh` to `speed_high_kmh`, is.
        view_yaw_deg: The detector's estimate of the yaw from the viewing ray; see `Detection.yaw`.
        is_detected: If false, the box and the score are interpolated between two detections.
    """

    frame_index: int
    time_s: float
    track_id: int
    category: str
    box: Box
    score: float
    x_m: float = math.nan
    y_m: float = math.nan
    yaw_deg: float = math.nan
    speed_kmh: float = math.nan
    speed_low_kmh: float = math.nan
    speed_high_kmh: float = math.nan
    view_yaw_deg: float = math.nan
    is_detected: bool = True


@dataclass(frozen=True)
class TrackedFrame:
    """A frame and its points, by track id."""

    index: int
    time_s: float
    points: list[TrackPoint]


class TrackWriter:
    """Writes the header of tracks.csv, and then rows. `file` must have been opened with `newline=""`."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(COLUMNS)
        file.flush()

    def write_points(self, points: Iterable[TrackPoint]) -> None:
        """Append points, which must be in frame order, and flush them."""
        self._writer.writerows(map(_format_row, points))
        self._file.flush()


def iter_track_points(path: Path) -> Iterator[TrackPoint]:
    """Yield the rows of a tracks.csv that `track` wrote, by frame and then by track id."""
    with prefix_errors(path, OSError, ValueError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file)
        if (header := next(reader, [])) != list(COLUMNS):
            raise SitesynthError(f"the header must be {','.join(COLUMNS)}, got {','.join(header)}")
        for row in filter(None, reader):
            try:
                yield _parse_row(row)
            except ValueError as error:
                raise SitesynthError(f"line {reader.line_num}: {error}") from error


def group_by_frame(points: Iterable[TrackPoint]) -> Iterator[list[TrackPoint]]:
    """Yield the points of each frame that has any. `points` must be in frame order."""
    return (list(frame_points) for _, frame_points in groupby(points, attrgetter("frame_index")))


def escape_cell(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_PREFIXES) else text


def format_cell(value: float, decimals: int) -> str:
    """Format a number for a CSV file, in which NaN is an empty cell."""
    return f"{value:z.{decimals}f}" if math.isfinite(value) else ""


def _format_row(point: TrackPoint) -> list[int | str]:
    speeds_kmh = point.speed_kmh, point.speed_low_kmh, point.speed_high_kmh
    return [
        point.frame_index,
        format_cell(point.time_s, 6),
        point.track_id,
        escape_cell(point.category),
        *(format_cell(value, 2) for value in point.box),
        format_cell(point.score, 3),
        format_cell(point.x_m, 3),
        format_cell(point.y_m, 3),
        _format_angle(point.yaw_deg),
        *(format_cell(value, 2) for value in speeds_kmh),
        _format_angle(point.view_yaw_deg),
        int(point.is_detected),
    ]


def _format_angle(angle_deg: float) -> str:
    return format_cell(round(angle_deg, 1) % 360, 1)


def _parse_row(row: Sequence[str]) -> TrackPoint:
    if len(row) != len(COLUMNS):
        raise ValueError(f"expected {len(COLUMNS)} columns, got {len(row)}")
    frame_index, time_s, track_id, category, *numbers, is_detected = row
    left, top, width, height, score = map(float, numbers[:5])
    x_m, y_m, yaw_deg, speed_kmh, low_kmh, high_kmh, view_yaw_deg = (float(cell or "nan") for cell in numbers[5:])
    return TrackPoint(
        frame_index=int(frame_index),
        time_s=float(time_s),
        track_id=int(track_id),
        category=category.removeprefix("'"),
        box=(left, top, width, height),
        score=score,
        x_m=x_m,
        y_m=y_m,
        yaw_deg=yaw_deg,
        speed_kmh=speed_kmh,
        speed_low_kmh=low_kmh,
        speed_high_kmh=high_kmh,
        view_yaw_deg=view_yaw_deg,
        is_detected=bool(int(is_detected)),
    )
