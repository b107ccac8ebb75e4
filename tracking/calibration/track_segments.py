"""Reduction of tracks to the few boxes on which the camera is refined.

A segment is two boxes of an object, about a second apart. It gives a heading and a speed, as well as two sizes.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array, Mask
from ...common.datasets.boxes import compute_pairwise_iou
from .localization import find_unresolved_boxes
from .observations import BoxTrack, compute_box_centres

MAX_SEGMENT_COUNT = 8
"""Per track."""

_MIN_BOX_SIDE_PX = 14
"""Of the longer side."""
_SEGMENT_DURATION_RANGE_S = (0.3, 1.5)
_MAX_SEGMENT_DURATION_S = 3.5
_MIN_DISPLACEMENT = 0.15
"""Relative to the size of the box."""
_MIN_DISPLACEMENT_PX = 4
_MIN_REPEAT_IOU = 0.7
_MAX_STATIONARY_COUNT = 80
_MAX_CATEGORY_COUNT = 5
"""The most frequent ones are used, since each adds parameters."""


@dataclass(frozen=True, eq=False)
class SegmentBatch:
    """K segments of each of T tracks of one category. A stationary object has one segment, of two equal boxes.

    Attributes:
        category: The category of all tracks.
        is_moving: Whether all tracks move, or none.
        tracks: Their boxes that are large and have no hidden edge.
        boxes: (T, K, 2, 4) at the start and the end of each segment.
        times_s: (T, K, 2).
        is_valid: (T, K) false for the repeated segments that pad a short track.
    """

    category: str
    is_moving: bool
    tracks: Sequence[BoxTrack]
    boxes: Array
    times_s: Array
    is_valid: Mask


def build_segment_batches(camera: Camera, tracks: Sequence[BoxTrack]) -> list[SegmentBatch]:
    """Select the segments of all tracks that have a usable box, and group them by category and motion."""
    moving: defaultdict[str, list[tuple[BoxTrack, Array]]] = defaultdict(list)
    stationary: defaultdict[str, list[BoxTrack]] = defaultdict(list)
    for track in tracks:
        is_usable = ~track.is_edge_hidden.any(axis=1) & (track.boxes[:, 2:].max(axis=1) >= _MIN_BOX_SIDE_PX)
        is_usable &= ~find_unresolved_boxes(camera, track.boxes)
        if not is_usable.any():
            continue
        usable_track = track.select_boxes(is_usable)
        if not usable_track.is_moving:
            stationary[track.category].append(usable_track)
        elif len(indices := _select_segments(usable_track)):
            moving[track.category].append((usable_track, indices))
    categories = sorted({*moving, *stationary}, key=lambda name: (-len(moving[name]) - len(stationary[name]), name))
    batches = []
    for category in categories[:_MAX_CATEGORY_COUNT]:
        if moving[category]:
            batches.append(_build_moving_batch(category, moving[category]))
        if stationary[category]:
            batches.append(_build_stationary_batch(category, stationary[category]))
    return batches


def _select_segments(track: BoxTrack) -> Array:
    """Return (K, 2) indices of the boxes of segments in which the object moves, spread over its path in the image."""
    times = track.times_s
    duration = np.clip((times[-1] - times[0]) / (2 * MAX_SEGMENT_COUNT), *_SEGMENT_DURATION_RANGE_S)
    _, indices = np.unique((times - times[0]) // duration, return_index=True)
    segments = np.c_[indices[:-1], indices[1:]]
    boxes = track.boxes[segments]
    displacements = abs(np.diff(compute_box_centres(boxes), axis=1)[:, 0])
    min_displacements = np.maximum(_MIN_DISPLACEMENT * boxes[:, 0, 2:], _MIN_DISPLACEMENT_PX)
    is_selected = (displacements > min_displacements).any(axis=1)
    is_selected &= np.diff(times[indices]) <= _MAX_SEGMENT_DURATION_S
    segments = segments[is_selected]
    if len(segments) <= MAX_SEGMENT_COUNT:
        return segments
    return segments[np.linspace(0, len(segments) - 1, MAX_SEGMENT_COUNT).round().astype(int)]


def _build_moving_batch(category: str, segmented_tracks: Sequence[tuple[BoxTrack, Array]]) -> SegmentBatch:
    padded = [(track, np.resize(indices, (MAX_SEGMENT_COUNT, 2))) for track, indices in segmented_tracks]
    return SegmentBatch(
        category,
        is_moving=True,
        tracks=[track for track, _ in padded],
        boxes=np.array([track.boxes[indices] for track, indices in padded], float),
        times_s=np.array([track.times_s[indices] for track, indices in padded], float),
        is_valid=np.array([np.arange(MAX_SEGMENT_COUNT) < len(indices) for _, indices in segmented_tracks]),
    )


def _build_stationary_batch(category: str, tracks: Sequence[BoxTrack]) -> SegmentBatch:
    """Keep one track at each place, since a parked object recurs in many pieces of its track."""
    boxes = np.array([np.median(track.boxes, axis=0) for track in tracks])
    is_repeat = np.tril(compute_pairwise_iou(boxes, boxes) > _MIN_REPEAT_IOU, -1).any(axis=1)
    indices = np.flatnonzero(~is_repeat)
    # Distant boxes merge with their neighbours, and are biased. A selection by size would favour large objects.
    indices = indices[np.argsort(-boxes[indices, 1] - boxes[indices, 3], kind="stable")[:_MAX_STATIONARY_COUNT]]
    return SegmentBatch(
        category,
        is_moving=False,
        tracks=[tracks[index] for index in indices],
        boxes=np.tile(boxes[indices, None, None], (1, 1, 2, 1)),
        times_s=np.zeros((len(indices), 1, 2)),
        is_valid=np.ones((len(indices), 1), bool),
    )
