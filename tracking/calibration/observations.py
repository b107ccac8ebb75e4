"""The boxes of tracked objects, which are the input of camera refinement and of trajectory estimation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...addon.core.geometry.camera import Camera
from ...addon.core.geometry.image_boxes import compute_nearness, find_border_edges
from ...common.arrays import Array, Boxes

MAX_SAMPLED_TRACK_COUNT = 150
"""Of moving tracks, and again of stationary ones."""
MAX_SAMPLED_BOX_COUNT = 200
"""Per track."""

_BORDER_MARGIN_FRACTION = 0.006
"""Relative to the longer image side."""
_EDGE_SAMPLE_FRACTIONS = np.array([0.25, 0.5, 0.75])
_EDGE_SAMPLE_OFFSET = 0.04
"""How far outside a box its edges are tested for occlusion, relative to its size."""
_MIN_COVERED_SAMPLE_COUNT = 2
_MIN_MOVING_EXTENT = 0.7
"""The extent of a moving object's path in the image, relative to its box."""


@dataclass(frozen=True, eq=False)
class BoxTrack:
    """The N detections of one object, in order of time.

    Attributes:
        category: Any category name.
        times_s: (N,).
        boxes: (N, 4) left, top, width and height, as in `Detection.box`.
        view_yaws_deg: (N,) the detector's yaws relative to the viewing ray, or NaN.
        is_edge_hidden: (N, 4) see `find_hidden_edges`.
    """

    category: str
    times_s: Array
    boxes: Boxes
    view_yaws_deg: Array
    is_edge_hidden: Array

    def __len__(self) -> int:
        return len(self.times_s)

    @cached_property
    def is_moving(self) -> bool:
        """Whether the boxes leave their place. The jitter of a parked object's box does not count."""
        lower, upper = np.percentile(compute_box_centres(self.boxes), (5, 95), axis=0)
        return bool(np.any(upper - lower > _MIN_MOVING_EXTENT * np.median(self.boxes[:, 2:], axis=0)))

    def select_boxes(self, selection: Array) -> "BoxTrack":
        """Select by a boolean mask or by indices."""
        arrays = self.times_s, self.boxes, self.view_yaws_deg, self.is_edge_hidden
        return BoxTrack(self.category, *(array[selection] for array in arrays))

    def subsample_boxes(self, max_count: int) -> "BoxTrack":
        """Keep at most `max_count` boxes, at a constant stride."""
        return self.select_boxes(np.arange(0, len(self), -(-len(self) // max_count)))


class TrackSample:
    """A uniform reservoir sample of tracks, whose size does not depend on the length of the footage.

    Moving and stationary tracks have a reservoir each, so that parked cars do not displace the traffic.
    """

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._reservoirs: dict[bool, list[BoxTrack]] = {True: [], False: []}
        self._added_counts = {True: 0, False: 0}

    @property
    def tracks(self) -> list[BoxTrack]:
        return self._reservoirs[True] + self._reservoirs[False]

    def add_track(self, track: BoxTrack) -> None:
        if not len(track):
            return
        track = track.subsample_boxes(MAX_SAMPLED_BOX_COUNT)
        is_moving = track.is_moving
        reservoir = self._reservoirs[is_moving]
        self._added_counts[is_moving] += 1
        if len(reservoir) < MAX_SAMPLED_TRACK_COUNT:
            reservoir.append(track)
        elif (index := self._rng.integers(self._added_counts[is_moving])) < MAX_SAMPLED_TRACK_COUNT:
            reservoir[index] = track


def compute_box_centres(boxes: Boxes) -> Array:
    """Convert (..., 4) boxes to their (..., 2) centres, in the pixel coordinates of `Camera`."""
    return boxes[..., :2] + boxes[..., 2:] / 2 - 0.5


def find_hidden_edges(boxes: Boxes, camera: Camera) -> Array:
    """Find the box edges beyond which an object may continue: at the image border, or behind a nearer box.

    Args:
        boxes: (N, 4) left, top, width and height of the objects in one frame.
        camera: The camera of that frame.

    Returns:
        (N, 4) booleans for the left, top, right and bottom edge.
    """
    boxes = np.reshape(boxes, (-1, 4))
    top_lefts, bottom_rights = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    is_hidden = find_border_edges(camera, boxes, _BORDER_MARGIN_FRACTION * max(camera.size))
    nearness = compute_nearness(camera, boxes)

    overlaps = np.minimum(bottom_rights[:, None], bottom_rights) - np.maximum(top_lefts[:, None], top_lefts)
    is_adjacent = (overlaps > -_EDGE_SAMPLE_OFFSET * boxes[:, None, 2:]).all(axis=2)
    far_indices, near_indices = np.nonzero(is_adjacent & (nearness[:, None] < nearness))
    # (pairs, edges, samples, 2)
    samples = sample_edge_points(boxes[far_indices], _EDGE_SAMPLE_FRACTIONS, _EDGE_SAMPLE_OFFSET)
    is_covered = (samples > top_lefts[near_indices, None, None]) & (samples < bottom_rights[near_indices, None, None])
    np.logical_or.at(is_hidden, far_indices, is_covered.all(axis=3).sum(axis=2) >= _MIN_COVERED_SAMPLE_COUNT)
    return is_hidden


def sample_edge_points(boxes: Boxes, fractions: Array, offset: float = 0) -> Array:
    """Return (..., 4, F, 2) points at F `fractions` along the left, top, right and bottom edge of (..., 4) boxes.

    Each edge is traversed clockwise, at `offset` times the size of the box outside it.
    """
    low, high = np.full_like(fractions, -offset), np.full_like(fractions, 1 + offset)
    unit_points = np.array([(low, 1 - fractions), (fractions, low), (high, fractions), (1 - fractions, high)])
    return boxes[..., None, None, :2] + boxes[..., None, None, 2:] * unit_points.swapaxes(1, 2)
