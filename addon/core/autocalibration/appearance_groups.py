"""Grouping of frames by lighting condition, and detection of frames that do not show the view."""

from collections.abc import Sequence

import cv2
import numpy as np

from ....common.arrays import Array, RgbImage
from ..site.backgrounds.footage import compute_temporal_median
from .foreground import compute_gradient_magnitude

MAX_GROUP_COUNT = 5
_MIN_GROUP_SIZE = 4
_THUMBNAIL_SIZE = (32, 18)
_MAX_GROUP_DISTANCE = 14
"""The mean, over the pairs of frames of two groups, of the typical difference in grey levels."""
_DISTANCE_PERCENTILE = 60
"""Objects may cover the remaining pixels without affecting the distance."""
_EDGE_MAP_SIZE = (128, 72)
_MAX_FLAT_STD = 2
_MAX_REPEAT_DIFFERENCE = 1
_REPEAT_PERCENTILE = 95
"""A burnt-in clock may change the remaining pixels of a repeated frame."""
_MIN_VIEW_CORRELATION = 0.15
_MAX_REFERENCE_FRAME_COUNT = 31


def find_blank_frames(frames: Sequence[RgbImage]) -> Array:
    """Flag the black frames and "no signal" cards: those that are flat or repeated, and lack the edges of the view."""
    thumbnails = _build_thumbnails(frames)
    is_repeated = (_compute_distances(thumbnails, _REPEAT_PERCENTILE) <= _MAX_REPEAT_DIFFERENCE).sum(axis=1) > 1
    is_candidate = is_repeated | (thumbnails.std(axis=1) < _MAX_FLAT_STD)
    live_indices = np.flatnonzero(~is_candidate)[:_MAX_REFERENCE_FRAME_COUNT]
    is_blank = np.zeros(len(frames), bool)
    if len(live_indices) and is_candidate.any():
        view_edges = _compute_edge_map(compute_temporal_median([frames[index] for index in live_indices]))
        for index in np.flatnonzero(is_candidate):
            is_blank[index] = _compute_edge_map(frames[index]) @ view_edges < _MIN_VIEW_CORRELATION
    return is_blank


def group_frames(frames: Sequence[RgbImage]) -> list[list[int]]:
    """Cluster the indices of `frames` by brightness and colour. The largest group is first."""
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import

    if len(frames) < 2 * _MIN_GROUP_SIZE:
        return [list(range(len(frames)))]
    distances = _compute_distances(_build_thumbnails(frames), _DISTANCE_PERCENTILE)
    labels = fcluster(linkage(distances[np.triu_indices(len(frames), 1)], "average"), _MAX_GROUP_DISTANCE, "distance")
    groups = sorted((np.flatnonzero(labels == label).tolist() for label in np.unique(labels)), key=len, reverse=True)
    while len(groups) > MAX_GROUP_COUNT or len(groups[-1]) < _MIN_GROUP_SIZE:
        smallest_group = groups.pop()
        min(groups, key=lambda group: distances[np.ix_(group, smallest_group)].mean()).extend(smallest_group)
        groups.sort(key=len, reverse=True)
    return [sorted(group) for group in groups]


def _build_thumbnails(frames: Sequence[RgbImage]) -> Array:
    """Return a flattened int16 thumbnail of each frame."""
    thumbnails = [cv2.resize(frame, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).ravel() for frame in frames]
    return np.array(thumbnails, np.int16)


def _compute_distances(thumbnails: Array, percentile: float) -> Array:
    """Return the (N, N) `percentile` of the absolute differences between thumbnails."""
    rank = int(thumbnails.shape[1] * percentile / 100)
    return np.array([np.partition(abs(thumbnails - thumbnail), rank)[:, rank] for thumbnail in thumbnails], float)


def _compute_edge_map(image: RgbImage) -> Array:
    """Return a flattened gradient magnitude with zero mean and unit norm, so that a dot product is a correlation."""
    edges = np.sqrt(compute_gradient_magnitude(cv2.resize(image, _EDGE_MAP_SIZE, interpolation=cv2.INTER_AREA))).ravel()
    edges -= edges.mean()
    return edges / (np.linalg.norm(edges) + 1e-6)
