"""Compensation of camera jitter and drift, and rejection of footage from a moving camera."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from ....common.arrays import Array, GrayImage, Points2D, RgbImage
from ....common.errors import SitesynthError
from ....common.footage import sample_evenly
from ....common.images import get_image_size, limit_size, resize_image
from ..site.backgrounds.footage import compute_temporal_median
from .appearance_groups import find_blank_frames, group_frames
from .foreground import compute_gradient_magnitude, compute_median_residual, translate_image
from .frame_sampling import FrameSample

_CHECK_FRAME_COUNT = 16
_MAX_DRIFT_FRACTION = 0.06
"""The maximum displacement of a fixed camera, relative to the longer image side."""
_GRID_SIZE = 8
_MIN_MOVING_CELL_COUNT = 9
"""Coherent motion in fewer grid cells is attributed to a large vehicle, and not to the camera."""
_MAX_RESIDUAL_TO_CONTRAST_RATIO = 0.3
_MIN_RESIDUAL_THRESHOLD = 12
_REGISTRATION_SIDE_PX = 480
_TILE_GRID_SIZE = (4, 3)
_MIN_AGREEING_TILE_COUNT = 4
_MAX_TILE_DISAGREEMENT_PX = 1.0
_MIN_SHIFT_PX = 0.35
"""These two are at the registration size."""


class StabilizedSample(NamedTuple):
    sample: FrameSample
    groups: list[list[int]]
    """The indices in `sample.frames` of each lighting condition, with the most frequent first."""


class _Features(NamedTuple):
    keypoints: Sequence[cv2.KeyPoint]
    descriptors: Array | None


def stabilize_frames(sample: FrameSample) -> StabilizedSample:
    """Drop the blank frames, group the others by lighting, and register them by translation.

    Raises:
        SitesynthError: If the camera is not fixed.
    """
    kept_indices = np.flatnonzero(~find_blank_frames(sample.frames))
    frames = [sample.frames[index] for index in kept_indices]
    sample = replace(sample, frames=frames, frame_indices=[sample.frame_indices[index] for index in kept_indices])
    _check_camera_static(sample, sample_evenly(range(len(frames)), _CHECK_FRAME_COUNT))
    groups = group_frames(frames)
    shifts = _estimate_shifts(frames, groups)
    frames = [translate_image(frame, -shift) for frame, shift in zip(frames, shifts, strict=True)]
    sample = replace(sample, frames=frames, shifts=shifts)
    _check_common_background(sample, sample_evenly(groups[0], _CHECK_FRAME_COUNT))
    return StabilizedSample(sample, groups)


def _check_common_background(sample: FrameSample, check_indices: Sequence[int]) -> None:
    median = compute_temporal_median([sample.frames[index] for index in check_indices])
    residual = np.median([compute_median_residual(sample.frames[index], median) for index in check_indices])
    max_residual = max(_MAX_RESIDUAL_TO_CONTRAST_RATIO * _to_greyscale(median).std(), _MIN_RESIDUAL_THRESHOLD)
    if residual > max_residual:
        raise SitesynthError(
            f"{sample.path}: the frames have no common background: they differ from their median by {residual:.0f} "
            f"grey levels, and the maximum is {max_residual:.0f}; the camera moves, or they are from several cameras"
        )


def _check_camera_static(sample: FrameSample, check_indices: Sequence[int]) -> None:
    """Raise SitesynthError if more than one checked frame is displaced from either of two reference frames."""
    detector = cv2.ORB.create(700, nlevels=4, edgeThreshold=16, patchSize=21, fastThreshold=8)
    full_mask = np.full(sample.working_size[::-1], 255, np.uint8)
    features = {
        index: _Features(*detector.detectAndCompute(_to_greyscale(sample.frames[index]), full_mask))
        for index in check_indices
    }
    for reference_index in (check_indices[len(check_indices) // 4], check_indices[3 * len(check_indices) // 4]):
        displacements = {
            index: _estimate_global_motion(features[reference_index], features[index], max(sample.working_size))
            for index in check_indices
        }
        if sum(displacement > 0 for displacement in displacements.values()) > 1:
            worst_index = max(displacements, key=lambda index: displacements[index])
            displacement_px = displacements[worst_index] * sample.source_size[0] / sample.working_size[0]
            first, second = sorted(sample.frame_indices[index] + 1 for index in (reference_index, worst_index))
            raise SitesynthError(
                f"{sample.path}: the camera moves: the image shifts by {displacement_px:.0f} pixels between frames "
                f"{first} and {second}; use a segment in which the camera is static"
            )


def _estimate_global_motion(source: _Features, target: _Features, image_side_px: int) -> float:
    """Return the displacement of the image in pixels, or 0 if more of it is static than moves coherently."""
    if source.descriptors is None or target.descriptors is None:
        return 0
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(source.descriptors, target.descriptors)
    source_points = np.array([source.keypoints[match.queryIdx].pt for match in matches])
    target_points = np.array([target.keypoints[match.trainIdx].pt for match in matches])
    displacements = np.linalg.norm(target_points - source_points, axis=1)
    is_moving = displacements > _MAX_DRIFT_FRACTION * image_side_px
    if is_moving.sum() < 2 * _MIN_MOVING_CELL_COUNT:
        return 0
    _, inlier_flags = cv2.estimateAffinePartial2D(
        source_points[is_moving], target_points[is_moving], ransacReprojThreshold=3, maxIters=500
    )
    is_inlier = inlier_flags.ravel() > 0
    moving_cell_count = _count_occupied_cells(source_points[is_moving][is_inlier], image_side_px)
    static_cell_count = _count_occupied_cells(source_points[~is_moving], image_side_px)
    if moving_cell_count < max(_MIN_MOVING_CELL_COUNT, static_cell_count):
        return 0
    return float(np.median(displacements[is_moving][is_inlier]))


def _count_occupied_cells(points: Points2D, image_side_px: int) -> int:
    return len(np.unique(points * _GRID_SIZE // image_side_px, axis=0))


def _estimate_shifts(frames: Sequence[RgbImage], groups: Sequence[Sequence[int]]) -> Points2D:
    """Register each frame to the middle one of its group, and that to the first group's. The median shift is zero."""
    size = limit_size(get_image_size(frames[0]), _REGISTRATION_SIDE_PX)
    edge_maps = [np.sqrt(compute_gradient_magnitude(resize_image(frame, size))) for frame in frames]
    references = [edge_maps[group[len(group) // 2]] for group in groups]
    shifts = np.zeros((len(frames), 2))
    for group, reference in zip(groups, references, strict=True):
        group_shift = _estimate_translation(references[0], reference)
        shifts[group] = [group_shift + _estimate_translation(reference, edge_maps[index]) for index in group]
    shifts -= np.median(shifts, axis=0)
    shifts[np.linalg.norm(shifts, axis=1) < _MIN_SHIFT_PX] = 0
    return shifts * np.divide(get_image_size(frames[0]), size)


def _estimate_translation(reference: GrayImage, image: GrayImage) -> Array:
    """Return the phase correlation shift on which the most tiles agree, or zero if too few do.

    Voting discards the tiles that show a large vehicle, or a burnt-in overlay, which does not move with the view.
    """
    width, height = np.floor_divide(get_image_size(reference), _TILE_GRID_SIZE).tolist()
    window = cv2.createHanningWindow((width, height), cv2.CV_32F)
    tile_shifts = []
    for column, row in product(*map(range, _TILE_GRID_SIZE)):
        tile = np.s_[row * height : (row + 1) * height, column * width : (column + 1) * width]
        shift, _ = cv2.phaseCorrelate(*(window * (edges[tile] - edges[tile].mean()) for edges in (reference, image)))
        tile_shifts.append(shift)
    shifts = np.array(tile_shifts)
    agreements = np.linalg.norm(shifts - shifts[:, None], axis=2) < _MAX_TILE_DISAGREEMENT_PX
    is_inlier = agreements[agreements.sum(axis=1).argmax()]
    return np.median(shifts[is_inlier], axis=0) if is_inlier.sum() >= _MIN_AGREEING_TILE_COUNT else np.zeros(2)


def _to_greyscale(image: RgbImage) -> GrayImage:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
