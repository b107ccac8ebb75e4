"""Instance masks for annotations that have only a bounding box."""

import cv2
import numpy as np

from ...common.arrays import Mask, RgbImage
from ...common.datasets.records import Box
from .instances import Roi, get_roi_shape, pad_roi

MAX_WORKING_SIZE_PX = 96
MIN_WORKING_SIZE_PX = 4
ITERATION_COUNT = 2
GMM_MODEL_SHAPE = (1, 65)


def compute_box_roi(box: Box, image_shape: tuple[int, ...]) -> Roi:
    """Round (left, top, width, height) to whole pixels, and clip it to the image."""
    left, top, width, height = np.round(box).astype(int).tolist()
    return pad_roi(np.s_[top : max(top + height, 0), left : max(left + width, 0)], 0, image_shape)


def fill_box(box: Box, image_shape: tuple[int, ...]) -> Mask:
    """Return the (H, W) mask of `compute_box_roi`."""
    mask = np.zeros(image_shape[:2], bool)
    mask[compute_box_roi(box, image_shape)] = True
    return mask


def segment_box(image: RgbImage, box: Box) -> Mask:
    """Estimate the (H, W) mask of the object in `box` with GrabCut, at reduced resolution.

    The whole box is returned if it is too small, or if the image has no background around it.
    """
    mask = fill_box(box, image.shape)
    box_roi = compute_box_roi(box, image.shape)
    if min(get_roi_shape(box_roi)) < MIN_WORKING_SIZE_PX:
        return mask
    _, _, box_width, box_height = box
    context = pad_roi(box_roi, round(max(box_width, box_height)) // 6 + 2, image.shape)
    context_size = get_roi_shape(context)[::-1]
    scale = min(MAX_WORKING_SIZE_PX / max(context_size), 1)
    working_size = [max(round(scale * length), MIN_WORKING_SIZE_PX) for length in context_size]
    working_mask = cv2.resize(mask[context].view(np.uint8), working_size, interpolation=cv2.INTER_NEAREST_EXACT)
    if working_mask.all() or not working_mask.any():
        return mask

    labels = np.where(working_mask, cv2.GC_PR_FGD, cv2.GC_BGD).astype(np.uint8)
    working_image = cv2.resize(image[context], working_size, interpolation=cv2.INTER_AREA)
    background_model, foreground_model = np.zeros(GMM_MODEL_SHAPE), np.zeros(GMM_MODEL_SHAPE)
    cv2.setRNGSeed(0)  # GrabCut initializes its mixture models with k-means
    cv2.grabCut(
        working_image, labels, (0, 0, 0, 0), background_model, foreground_model, ITERATION_COUNT, cv2.GC_INIT_WITH_MASK
    )
    mask[context] &= cv2.resize((labels == cv2.GC_PR_FGD).astype(np.float32), context_size) > 0.5
    return mask
