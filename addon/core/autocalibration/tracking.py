"""Estimation of blob velocities, by association across three consecutive frames."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....common.arrays import Array
from .blobs import ForegroundBlob
from .frame_sampling import FrameSample

_MIN_RELATIVE_DISPLACEMENT = 0.08
_MAX_RELATIVE_DISPLACEMENT = 4.0
"""Relative to the size of the blob."""
_MIN_DISPLACEMENT_PX = 1.5
_CANDIDATE_COUNT = 3
_MAX_MATCH_COST = 2.2
_MAX_MOTION_COST = 1.5
_MAX_EXCESS_COST = 2
"""The margin by which a track's cost may exceed that of the best matches without the motion constraint."""
_MIN_RATIO_TO_SPURIOUS = 2.0
_MIN_TRACK_COUNT = 10
"""Tracks are used if they exceed this multiple of the spurious tracks between distant frames by this count."""


class _FrameTriplet(NamedTuple):
    previous_blobs: list[ForegroundBlob]
    blobs: list[ForegroundBlob]
    next_blobs: list[ForegroundBlob]


def associate_blobs(blobs: Sequence[ForegroundBlob], sample: FrameSample) -> None:
    """Set the `velocity` of the blobs that can be tracked. None can if the frames are unordered or too far apart."""
    triplets = _build_triplets(blobs, sample)
    velocities = {}
    for triplet in triplets:
        velocities.update(_estimate_velocities(triplet))
    offset = len(triplets) // 3
    shuffled_triplets = [
        _FrameTriplet(triplets[index - offset].blobs, triplet.blobs, triplets[index - 2 * offset].blobs)
        for index, triplet in enumerate(triplets)
    ]
    spurious_track_count = sum(len(_estimate_velocities(triplet)) for triplet in shuffled_triplets)
    if len(velocities) >= _MIN_RATIO_TO_SPURIOUS * spurious_track_count + _MIN_TRACK_COUNT:
        for blob, velocity in velocities.items():
            blob.velocity = velocity


def _build_triplets(blobs: Sequence[ForegroundBlob], sample: FrameSample) -> list[_FrameTriplet]:
    """Group the untruncated blobs by frame, for each run of three consecutive frames that all have some."""
    blobs_by_frame = defaultdict(list)
    for blob in blobs:
        if not blob.is_truncated:
            blobs_by_frame[sample.frame_indices[blob.sample_index]].append(blob)
    stride = sample.frame_stride
    return [
        _FrameTriplet(blobs_by_frame[index - stride], frame_blobs, blobs_by_frame[index + stride])
        for index, frame_blobs in blobs_by_frame.items()
        if index - stride in blobs_by_frame and index + stride in blobs_by_frame
    ]


def _estimate_velocities(triplet: _FrameTriplet) -> dict[ForegroundBlob, Array]:
    """Track each blob that has a similar blob in both adjacent frames, at a nearly constant velocity."""
    blobs = triplet.blobs
    previous_offsets, previous_costs = _find_match_candidates(blobs, triplet.previous_blobs)
    next_offsets, next_costs = _find_match_candidates(blobs, triplet.next_blobs)
    # The arrays below are indexed by (blob, previous candidate, next candidate).
    incoming = -previous_offsets[:, :, None]
    outgoing = next_offsets[:, None]
    incoming_speeds = np.linalg.norm(incoming, axis=-1) + 1e-6
    outgoing_speeds = np.linalg.norm(outgoing, axis=-1) + 1e-6
    direction_changes = np.linalg.norm(
        incoming / incoming_speeds[..., None] - outgoing / outgoing_speeds[..., None], axis=-1
    )
    motion_costs = direction_changes / 0.3 + abs(np.log(incoming_speeds / outgoing_speeds)) / 0.6
    sizes = np.array([blob.size for blob in blobs])[:, None, None]
    min_speeds = np.maximum(_MIN_RELATIVE_DISPLACEMENT * sizes, _MIN_DISPLACEMENT_PX)
    is_valid = (motion_costs < _MAX_MOTION_COST) & (np.minimum(incoming_speeds, outgoing_speeds) > min_speeds)
    costs = np.where(is_valid, previous_costs[:, :, None] + next_costs[:, None] + motion_costs, np.inf)

    costs = costs.reshape(len(blobs), -1)
    velocities = ((incoming + outgoing) / 2).reshape(len(blobs), -1, 2)
    max_costs = previous_costs.min(axis=1) + next_costs.min(axis=1) + _MAX_EXCESS_COST
    return {
        blob: velocities[index, costs[index].argmin()]
        for index, blob in enumerate(blobs)
        if costs[index].min() < max_costs[index]
    }


def _find_match_candidates(
    blobs: Sequence[ForegroundBlob], candidates: Sequence[ForegroundBlob]
) -> tuple[Array, Array]:
    """Return the (N, K, 2) offsets and (N, K) costs of the K best candidates for each blob. Costs may be infinite."""
    centres, sizes, descriptors = _stack_features(blobs)
    candidate_centres, candidate_sizes, candidate_descriptors = _stack_features(candidates)
    offsets = candidate_centres - centres[:, None]
    distance_costs = np.linalg.norm(offsets, axis=-1) / sizes[:, None] / _MAX_RELATIVE_DISPLACEMENT
    appearance_costs = abs(candidate_descriptors - descriptors[:, None]).mean(axis=-1) / 25
    size_costs = abs(np.log(candidate_sizes / sizes[:, None])) / 0.4
    costs = appearance_costs + size_costs + distance_costs
    costs[(distance_costs > 1) | (costs > _MAX_MATCH_COST)] = np.inf
    rows = np.arange(len(blobs))[:, None]
    columns = np.argsort(costs, axis=1, kind="stable")[:, :_CANDIDATE_COUNT]
    return offsets[rows, columns], costs[rows, columns]


def _stack_features(blobs: Sequence[ForegroundBlob]) -> tuple[Array, Array, Array]:
    centres = np.array([blob.centre for blob in blobs])
    sizes = np.array([blob.size for blob in blobs])
    descriptors = np.array([blob.descriptor for blob in blobs])
    return centres, sizes, descriptors
