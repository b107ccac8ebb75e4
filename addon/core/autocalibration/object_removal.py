"""Removal of the detected objects that remain in a background, such as parked cars and queues."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ....common.arrays import Array, Mask, RgbImage
from ....common.datasets.records import Box
from ....common.images import ImageSize, get_image_size
from ..site.backgrounds.inpainting import inpaint_image
from .background_model import BackgroundModel
from .detected_objects import DetectedObject
from .foreground import compensate_illumination, compute_median_residual
from .frame_sampling import FrameSample

_MASK_MARGIN = 0.1
"""Relative to the box. It covers the contact shadow."""
_MIN_MASK_MARGIN_PX = 2
_MIN_OCCUPANCY = 0.35
"""The fraction of the frames in which a pixel must be covered for the temporal median to be unreliable."""
_MAX_SOURCE_FRAME_COUNT = 12
_MAX_SOURCE_RESIDUAL = 12
"""The median difference, in grey levels, up to which a frame can fill a hole in a background."""
_COMPARISON_SIZE = (12, 12)
_COMPARISON_MARGIN = -0.12
_MIN_SAME_OBJECT_CORRELATION = 0.65
_FEATHER_SIZE_PX = (5, 5)


def remove_objects(
    model: BackgroundModel, sample: FrameSample, objects: Sequence[DetectedObject], searched_indices: Sequence[int]
) -> BackgroundModel:
    """Rebuild the often occupied areas from frames in which they are free, and inpaint the objects that still show.

    Args:
        model: A background that may contain objects.
        sample: The stabilized frames.
        objects: The detections of the labelled categories.
        searched_indices: The indices in `sample.frames` of the frames that the detector has seen.
    """
    size = sample.working_size
    masks = {
        index: rasterize_boxes([item.box for item in objects if item.sample_index == index], size, _MASK_MARGIN)
        for index in searched_indices
    }
    own_masks = [mask for index, mask in masks.items() if index in model.sample_indices]
    occupancy = np.mean(own_masks if len(own_masks) > 2 else list(masks.values()), axis=0, dtype=np.float32)
    hole_mask = (occupancy >= _MIN_OCCUPANCY) | _mask_visible_objects(model.image, sample, objects)
    if not hole_mask.any():
        return model

    residuals = {index: compute_median_residual(sample.frames[index], model.image) for index in searched_indices}
    source_indices = sorted(residuals, key=lambda index: residuals[index])[:_MAX_SOURCE_FRAME_COUNT]
    sources = [
        (compensate_illumination(sample.frames[index], model.image), masks[index])
        for index in source_indices
        if residuals[index] <= _MAX_SOURCE_RESIDUAL
    ]
    image, unknown_mask = _fill_from_frames(model.image, hole_mask, sources)
    # A stationary object that the detector missed in some frames has been copied back from those.
    unknown_mask |= _mask_visible_objects(image, sample, objects)
    if unknown_mask.all():
        return model
    temporal_noise = np.where(unknown_mask, 0, model.temporal_noise)
    return replace(model, image=inpaint_image(image, unknown_mask), temporal_noise=temporal_noise)


def rasterize_boxes(boxes: Sequence[Box], size: ImageSize, margin: float = _MASK_MARGIN) -> Mask:
    """Mask the boxes, enlarged on each side by the fraction `margin` of their size, or reduced if it is negative."""
    mask = np.zeros(size[::-1], bool)
    for box in boxes:
        mask[get_box_window(box, margin)] = True
    return mask


def get_box_window(box: Box, margin: float) -> tuple[slice, slice]:
    """Return the rows and columns of `box`. See `rasterize_boxes` for `margin`."""
    origin, size = np.reshape(box, (2, 2))
    margins = margin * size if margin < 0 else np.maximum(margin * size, _MIN_MASK_MARGIN_PX)
    (left, top), (right, bottom) = np.maximum([np.floor(origin - margins), np.ceil(origin + size + margins)], 0).astype(
        int
    )
    return slice(top, bottom), slice(left, right)


def _mask_visible_objects(background: RgbImage, sample: FrameSample, objects: Sequence[DetectedObject]) -> Mask:
    """Mask the boxes in which `background` looks like the frame of the detection."""
    boxes = []
    for detected in objects:
        window = get_box_window(detected.box, _COMPARISON_MARGIN)
        if background[window].size:
            crop, background_crop = (
                cv2.resize(image[window], _COMPARISON_SIZE, interpolation=cv2.INTER_AREA)
                for image in (sample.frames[detected.sample_index], background)
            )
            if cv2.matchTemplate(crop, background_crop, cv2.TM_CCOEFF_NORMED).item() > _MIN_SAME_OBJECT_CORRELATION:
                boxes.append(detected.box)
    return rasterize_boxes(boxes, get_image_size(background))


def _fill_from_frames(
    background: RgbImage, hole_mask: Mask, sources: Sequence[tuple[RgbImage, Mask]]
) -> tuple[RgbImage, Mask]:
    """Fill the holes with the median of the (frame, object mask) `sources` in which they are free.

    Returns:
        The image, and the mask of the pixels that are free in no source.
    """
    if not sources:
        return background, hole_mask
    values = np.array([frame[hole_mask] for frame, _ in sources])
    is_occupied = np.array([mask[hole_mask] for _, mask in sources])
    values[is_occupied] = 255  # sorted last
    free_counts = len(sources) - is_occupied.sum(axis=0)
    medians: Array = np.sort(values, axis=0, kind="stable")[free_counts // 2, np.arange(len(free_counts))]

    filled, unknown_mask = background.copy(), hole_mask.copy()
    filled[hole_mask] = np.where(free_counts[:, None] > 0, medians, background[hole_mask])
    unknown_mask[hole_mask] = free_counts == 0
    alpha = cv2.blur(hole_mask.astype(np.float32), _FEATHER_SIZE_PX)
    return cv2.blendLinear(filled, background, alpha, 1 - alpha), unknown_mask
