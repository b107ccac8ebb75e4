"""The path-time diagram: when each position on a path is blocked by objects whose motion is already known."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from scipy.spatial import KDTree

from ....common.arrays import Array, Mask, Points2D
from ..site.placement import MIN_CLEARANCE_M
from .paths import GroundPath, heading_to_direction
from .tracks import Body, Track

_MIN_FOLLOWING_COSINE = 0.5
"""An object whose heading differs from the path's by more than 60 degrees is crossing or oncoming traffic."""
_MAX_MONOTONIC_TURN_RAD = np.radians(110)
"""A path that turns by less than this does not come back near itself."""
_MAX_BATCH_SIZE = 20_000
"""Bounds the memory for the pairs of a path sample and a nearby box."""


class Occupancy(NamedTuple):
    """The blocked cells of a path-time diagram, as (K,) arrays. Several objects may block one cell.

    Attributes:
        step_indices: Counted from the start of the diagram.
        sample_indices: The sample of the path at which the body would touch the object.
        track_indices: The object, in the order of the tracks.
        speeds: The object's velocity along the path, in m/s.
        is_crossing: Whether the object faces across or against the path.
    """

    step_indices: Array
    sample_indices: Array
    track_indices: Array
    speeds: Array
    is_crossing: Mask


class _Boxes(NamedTuple):
    """N rectangles on the ground: (N, 2) centres, (N,) headings and (N, 2) halves of their lengths and widths."""

    centres: Points2D
    headings: Array
    half_sizes: Array


def compute_occupancy(path: GroundPath, size: Array, tracks: Sequence[Track], steps: range) -> Occupancy:
    """Find where on `path` a body of `size` would touch any of `tracks`, at each of `steps`."""
    rows = [np.empty((0, 8))]
    for track_index, track in enumerate(tracks):
        first_step, end_step = max(steps.start, track.steps.start), min(steps.stop, track.steps.stop)
        if first_step < end_step and path.line.dwithin(track.path.line, _compute_reach(size, track.body.size)):
            shared_steps = np.arange(first_step, end_step)
            states = [values[shared_steps - track.start_step] for values in track.step_states]
            constants = np.broadcast_to((*track.body.size[:2] / 2, track_index), (len(shared_steps), 3))
            rows.append(np.column_stack([*states, constants, shared_steps - steps.start]))
    x, y, headings, speeds, half_lengths, half_widths, track_indices, step_indices = np.concatenate(rows).T
    boxes = _Boxes(np.column_stack([x, y]), headings, np.column_stack([half_lengths, half_widths]))
    sample_indices, box_indices = _find_overlaps(path, size, boxes)
    cosines = np.cos(headings[box_indices] - path.headings[sample_indices])
    return Occupancy(
        step_indices[box_indices].astype(int),
        sample_indices,
        track_indices[box_indices].astype(int),
        speeds[box_indices] * cosines,
        cosines < _MIN_FOLLOWING_COSINE,
    )


def find_blocked_samples(path: GroundPath, size: Array, stationary_bodies: Iterable[Body]) -> Array:
    """Return the indices of the samples of `path` at which a body of `size` would touch any of the bodies."""
    rows = [
        (*instance.position[:2], np.radians(instance.yaw), *extent[:2] / 2) for instance, extent in stationary_bodies
    ]
    table = np.reshape(rows, (-1, 5))
    return _find_overlaps(path, size, _Boxes(table[:, :2], table[:, 2], table[:, 3:]))[0]


def _compute_reach(size: Array, other_size: Array) -> float:
    """Compute the distance between the centres of two boxes beyond which they cannot touch."""
    return float(np.hypot(*size[:2]) + np.hypot(*other_size[:2])) / 2 + 2 * MIN_CLEARANCE_M


def _is_beside_path(path: GroundPath, path_tree: KDTree, half_size: Array, boxes: _Boxes) -> Mask:
    """Find boxes that are clear to one side of a nearly straight part of `path`, as those in adjacent lanes are."""
    if np.ptp(path.headings) > _MAX_MONOTONIC_TURN_RAD or not len(boxes.centres):
        return np.zeros(len(boxes.centres), bool)
    reach = np.hypot(*half_size) + np.hypot(*boxes.half_sizes.T).max()
    window_size = 2 * math.ceil(2 * reach / path.spacing) + 1
    turn_angles = maximum_filter1d(path.headings, window_size) - minimum_filter1d(path.headings, window_size)
    _, samples = path_tree.query(boxes.centres)
    normals = heading_to_direction(path.headings + np.pi / 2)[samples]
    lateral_offsets = abs(np.sum((boxes.centres - path.points[samples]) * normals, axis=1))
    angles = boxes.headings - path.headings[samples]
    lateral_extents = boxes.half_sizes[:, 0] * abs(np.sin(angles)) + boxes.half_sizes[:, 1] * abs(np.cos(angles))
    return lateral_offsets > half_size[1] + lateral_extents + 3 * reach * turn_angles[samples]


def _find_overlaps(path: GroundPath, size: Array, boxes: _Boxes) -> tuple[Array, Array]:
    """Return the (sample index, box index) pairs at which the body touches a box, by the separating axis test."""
    # The margin in length covers the positions between the samples.
    half_length, half_width = (size[0] + path.spacing) / 2 + MIN_CLEARANCE_M, size[1] / 2 + MIN_CLEARANCE_M
    path_tree = KDTree(path.points)
    sample_indices, box_indices = [np.empty(0, int)], [np.empty(0, int)]
    candidate_indices = np.flatnonzero(~_is_beside_path(path, path_tree, np.array([half_length, half_width]), boxes))
    for start in range(0, len(candidate_indices), _MAX_BATCH_SIZE):
        batch = candidate_indices[start : start + _MAX_BATCH_SIZE]
        reach = np.hypot(half_length, half_width) + np.hypot(*boxes.half_sizes[batch].T).max()
        pairs = path_tree.sparse_distance_matrix(KDTree(boxes.centres[batch]), reach, output_type="ndarray")
        samples, others = pairs["i"], batch[pairs["j"]]
        offset_x, offset_y = (boxes.centres.take(others, axis=0) - path.points.take(samples, axis=0)).T
        cos, sin = np.cos(path.headings)[samples], np.sin(path.headings)[samples]
        other_cos, other_sin = np.cos(boxes.headings)[others], np.sin(boxes.headings)[others]
        parallel, perpendicular = abs(cos * other_cos + sin * other_sin), abs(cos * other_sin - sin * other_cos)
        other_length, other_width = boxes.half_sizes.take(others, axis=0).T
        separating_tests = (
            (offset_x * cos + offset_y * sin, half_length + other_length * parallel + other_width * perpendicular),
            (offset_y * cos - offset_x * sin, half_width + other_length * perpendicular + other_width * parallel),
            (
                offset_x * other_cos + offset_y * other_sin,
                other_length + half_length * parallel + half_width * perpendicular,
            ),
            (
                offset_y * other_cos - offset_x * other_sin,
                other_width + half_length * perpendicular + half_width * parallel,
            ),
        )
        is_overlapping = np.logical_and.reduce([abs(offsets) < limits for offsets, limits in separating_tests])
        sample_indices.append(samples[is_overlapping])
        box_indices.append(others[is_overlapping])
    return np.concatenate(sample_indices), np.concatenate(box_indices)
