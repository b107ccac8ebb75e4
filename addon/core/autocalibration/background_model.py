"""Background estimation: a temporal median for each lighting condition, without temporarily stationary objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from ....common.arrays import GrayImage, RgbImage
from ....common.footage import Footage
from ....common.images import ImageSize, build_disc_kernel, get_image_size, resize_image
from ..site.backgrounds.footage import compute_temporal_median, split_evenly
from .foreground import (
    compensate_illumination,
    compute_channel_max,
    compute_gradient_magnitude,
    compute_median_residual,
    translate_image,
)
from .frame_sampling import FrameSample
from .lamp_detection import is_night_image

_MAX_SEGMENT_COUNT = 4
"""Over all groups. A group is split in time, since a waiting object rarely stays for all segments."""
_MAX_SOURCE_RESIDUAL = 25
"""The median difference, in grey levels, up to which one background can supply patches to another."""
_MIN_SEGMENT_FRAME_COUNT = 24
_MAX_RESIDUAL_FRAME_COUNT = 12
"""The frames per segment from which the temporal noise is measured."""
_MAX_FULL_SIZE_FRAME_COUNT = 11
"""The frames per segment that are read again at the output size."""
_DIFFERENCE_THRESHOLD = 18
"""The difference, in grey levels, above which two medians disagree."""
_MAX_REPLACEMENT_COST_RATIO = 0.85
"""A patch is replaced only by one whose gradient magnitude plus temporal noise is below this fraction of its own."""


@dataclass(frozen=True)
class BackgroundModel:
    image: RgbImage
    temporal_noise: GrayImage
    """The residual, in grey levels, that two thirds of the frames exceed. It is high where the ground rarely shows."""
    sample_indices: Sequence[int]
    """The frames that it models, as indices in `FrameSample.frames`."""


class UpscaledBackgrounds(NamedTuple):
    backgrounds: list[RgbImage]
    """One per model."""
    reference_frames: list[RgbImage]
    """A few frames of the last model, at the same size."""


def estimate_backgrounds(frames: Sequence[RgbImage], groups: Sequence[Sequence[int]]) -> list[BackgroundModel]:
    """Estimate a background model for each segment of each group of `frames`.

    Where similarly lit medians disagree, each model takes the smoothest patch, adjusted to its own illumination. A
    waiting car has more edges than the road under it, so it is removed even if it is present in most frames.
    """
    segment_models = []
    for group in groups:
        segment_count = max(min(len(group) // _MIN_SEGMENT_FRAME_COUNT, _MAX_SEGMENT_COUNT // len(groups)), 1)
        for segment in split_evenly(len(group), segment_count):
            segment_models.append(_fit_background_model(frames, [group[index] for index in segment]))
    if len(segment_models) == 1:
        return segment_models
    candidates = [_fit_background_model(frames, range(0, len(frames), 2)), *segment_models]
    merged_models = []
    for segment_model in segment_models:
        merged = segment_model
        for candidate in candidates:
            if candidate is not segment_model and _has_similar_lighting(merged.image, candidate.image):
                compensated_image = compensate_illumination(candidate.image, merged.image)
                merged = _merge_backgrounds(merged, replace(candidate, image=compensated_image))
        merged_models.append(merged)
    return merged_models


def upscale_backgrounds(sample: FrameSample, models: Sequence[BackgroundModel], size: ImageSize) -> UpscaledBackgrounds:
    """Build the backgrounds at `size`. If that is not the working size, a few frames are read again for detail."""
    if size == sample.working_size:
        reference_frames = [sample.frames[index] for index in models[-1].sample_indices[::-3][:3]]
        return UpscaledBackgrounds([model.image for model in models], reference_frames)
    footage = Footage(sample.path)
    shifts = dict(zip(sample.frame_indices, sample.shifts * np.divide(size, sample.working_size), strict=True))
    backgrounds = []
    for model in models:
        stride = math.ceil(len(model.sample_indices) / _MAX_FULL_SIZE_FRAME_COUNT)
        frame_indices = [sample.frame_indices[index] for index in model.sample_indices[::stride]]
        frames = [
            translate_image(frame.image, -shifts[frame.index]) for frame in footage.iter_frames(frame_indices, size)
        ]
        backgrounds.append(_remove_residual_objects(compute_temporal_median(frames), model.image))
    return UpscaledBackgrounds(backgrounds, frames[::4])


def _remove_residual_objects(median: RgbImage, small_background: RgbImage) -> RgbImage:
    """Blend in the upscaled `small_background` where `median`, which is of fewer frames, retains objects."""
    size = get_image_size(median)
    small_median = resize_image(median, get_image_size(small_background))
    residual_mask = _compute_difference(small_median, small_background) > _DIFFERENCE_THRESHOLD / 2
    dilated_mask = cv2.dilate(residual_mask.view(np.uint8), build_disc_kernel(4))
    alpha = resize_image(cv2.blur(dilated_mask.astype(np.float32), (5, 5)), size).clip(0, 1)
    return cv2.blendLinear(resize_image(small_background, size), median, alpha, 1 - alpha)


def _fit_background_model(all_frames: Sequence[RgbImage], sample_indices: Sequence[int]) -> BackgroundModel:
    frames = [all_frames[index] for index in sample_indices]
    median = compute_temporal_median(frames)
    residuals = [
        cv2.blur(compute_channel_max(cv2.absdiff(frame, compensate_illumination(median, frame))), (3, 3))
        for frame in frames[:: math.ceil(len(frames) / _MAX_RESIDUAL_FRAME_COUNT)]
    ]
    padding = [np.zeros_like(residuals[0])] * (len(residuals) // 3)  # shifts the median to the 33rd percentile
    temporal_noise = compute_temporal_median(residuals + padding).astype(np.float32)
    return BackgroundModel(median, cv2.blur(temporal_noise, (3, 3)), sample_indices)


def _has_similar_lighting(image: RgbImage, other_image: RgbImage) -> bool:
    """Night is smoother than day nearly everywhere, so its patches would replace every detail of a day background."""
    if is_night_image(image) != is_night_image(other_image):
        return False
    return compute_median_residual(image, other_image) <= _MAX_SOURCE_RESIDUAL


def _merge_backgrounds(model: BackgroundModel, candidate: BackgroundModel) -> BackgroundModel:
    """Replace each patch of `model` that differs from `candidate`, if the candidate's patch is smoother."""
    difference_mask = _compute_difference(model.image, candidate.image) > _DIFFERENCE_THRESHOLD
    patch_mask = cv2.morphologyEx(difference_mask.view(np.uint8), cv2.MORPH_OPEN, build_disc_kernel(1))
    label_count, labels = cv2.connectedComponents(cv2.dilate(patch_mask, build_disc_kernel(6)))
    is_in_patch = labels > 0
    model_costs, candidate_costs = (
        np.bincount(
            labels[is_in_patch],
            (compute_gradient_magnitude(background.image) + background.temporal_noise)[is_in_patch],
            label_count,
        )
        for background in (model, candidate)
    )
    is_replaced = candidate_costs < _MAX_REPLACEMENT_COST_RATIO * model_costs
    alpha = cv2.blur(is_replaced[labels].astype(np.float32), (5, 5))
    image = cv2.blendLinear(candidate.image, model.image, alpha, 1 - alpha)
    temporal_noise = model.temporal_noise + alpha * (candidate.temporal_noise - model.temporal_noise)
    return BackgroundModel(image, temporal_noise, model.sample_indices)


def _compute_difference(image: RgbImage, other_image: RgbImage) -> GrayImage:
    """Compute the smoothed absolute difference, as its maximum over the channels."""
    return compute_channel_max(cv2.blur(cv2.absdiff(image, other_image), (3, 3)))
