"""A video of the footage with its tracks, counting lines and running counts drawn on it."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely

from ...common.arrays import RgbImage
from ...common.images import get_image_size
from ...common.video import open_video_writer
from ...common.visualization import WHITE, YELLOW, RgbColour, draw_box, draw_polyline, draw_text, get_category_colour
from ..records import TrackPoint, group_by_frame
from .analysis import TrafficAnalysis
from .trips import MIN_MOVING_SPEED_KMH

TRAIL_DURATION_S = 2.0
LINE_STEP_M = 0.5
"""Lens distortion bends the counting lines, so they are subdivided."""
REFERENCE_SIDE_PX = 960
"""Text and lines are enlarged in a larger frame."""
FONT_SCALE = 0.42
TEXT_HEIGHT_PX = 15
MAX_LISTED_FLOW_COUNT = 8


def write_track_video(
    frames: Iterable[tuple[int, float, RgbImage]],
    points: Iterable[TrackPoint],
    analysis: TrafficAnalysis,
    path: Path,
    frame_rate: float,
) -> None:
    """Write an MP4 file.

    Args:
        frames: The index, time in seconds and image of each frame, in order.
        points: The rows of tracks.csv, in frame order.
        analysis: That of `points`.
        path: The output file.
        frame_rate: The typical one. Frames are shown at their own times, except that stills are shown at this rate.
    """
    overlay = TrackOverlay(analysis)
    with open_video_writer(path, frame_rate) as writer:
        for time_s, image, frame_points in _join_points(frames, points):
            writer.write(overlay.render_frame(image, time_s, frame_points), None if analysis.is_stills else time_s)


class TrackOverlay:
    """Draws consecutive frames, and keeps the trail of each track between them."""

    def __init__(self, analysis: TrafficAnalysis) -> None:
        self._analysis = analysis
        self._trails: dict[int, deque[tuple[float, float, float]]] = {}
        flows = (analysis.line_flows or analysis.movements)[:MAX_LISTED_FLOW_COUNT]
        self._passage_times_s = {flow.label: [passage.time_s for passage in flow.passages] for flow in flows}
        self._lines = {
            name: np.pad(shapely.get_coordinates(shapely.LineString(line).segmentize(LINE_STEP_M)), ((0, 0), (0, 1)))
            for name, line in analysis.zones.lines.items()
        }

    def render_frame(self, image: RgbImage, time_s: float, points: Sequence[TrackPoint]) -> RgbImage:
        image = image.copy()
        scale = max(round(max(image.shape) / REFERENCE_SIDE_PX), 1)
        camera = self._analysis.camera.resize(get_image_size(image))
        for name, line in self._lines.items():
            pixels = camera.project_points(line)
            draw_polyline(image, pixels, YELLOW, thickness=2 * scale)
            x, y = pixels[len(pixels) // 2]
            _draw_label(image, name, x, y, YELLOW, scale)

        self._trails = {point.track_id: self._extend_trail(point) for point in points}
        for point in points:
            colour = get_category_colour(point.category)
            draw_box(image, point.box, colour, scale)
            if not self._analysis.is_stills:
                draw_polyline(image, np.array(self._trails[point.track_id])[:, 1:], colour, thickness=scale)
                speed = f": {point.speed_kmh:.0f} km/h" if point.speed_kmh >= MIN_MOVING_SPEED_KMH else ""
                _draw_label(image, f"#{point.track_id}{speed}", point.box[0], point.box[1] - 3, colour, scale)

        counts = {"In view": len(points)}
        counts |= {label: bisect_right(times_s, time_s) for label, times_s in self._passage_times_s.items()}
        for row, (label, count) in enumerate(reversed(counts.items())):
            _draw_label(image, f"{label} = {count}", 6, len(image) - 8 - row * TEXT_HEIGHT_PX * scale, WHITE, scale)
        return image

    def _extend_trail(self, point: TrackPoint) -> deque[tuple[float, float, float]]:
        trail = self._trails.get(point.track_id, deque())
        left, top, width, height = point.box
        trail.append((point.time_s, left + width / 2, top + height))
        while point.time_s - trail[0][0] > TRAIL_DURATION_S:
            trail.popleft()
        return trail


def _join_points(
    frames: Iterable[tuple[int, float, RgbImage]], points: Iterable[TrackPoint]
) -> Iterator[tuple[float, RgbImage, Sequence[TrackPoint]]]:
    groups = group_by_frame(points)
    group = next(groups, None)
    for frame_index, time_s, image in frames:
        while group and group[0].frame_index < frame_index:
            group = next(groups, None)
        yield time_s, image, group if group and group[0].frame_index == frame_index else []


def _draw_label(image: RgbImage, text: str, x: float, y: float, colour: RgbColour, scale: int) -> None:
    """Draw text over its own shadow, so that it is legible on any background."""
    if math.isfinite(x + y):
        draw_text(image, text, (round(x) + scale, round(y) + scale), (0, 0, 0), FONT_SCALE * scale, 2 * scale)
        draw_text(image, text, (round(x), round(y)), colour, FONT_SCALE * scale, scale)
