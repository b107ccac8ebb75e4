"""The inference interface of all models, and the conversion of network outputs to detections."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from ...common.arrays import Array, IdMap, RgbImage
from ...common.datasets.masks import encode_mask
from ...common.datasets.records import Box, Detection, Rle
from ...common.errors import SitesynthError
from ...common.images import ImageSize

MASK_THRESHOLD = 0.5
SOFTMAX_CONFIDENT_SCORE = 0.8
"""For a softmax over the classes and the background, as in DETR and R-CNN, which saturates near 1."""
SIGMOID_CONFIDENT_SCORE = 0.45
"""For independent sigmoids trained with a focal or IoU-aware loss, as in RT-DETR, D-FINE and the one-stage model."""


class Predictor:
    """A model that is ready for inference. All coordinates are in pixels of the image that is passed.

    A method is implemented only if the corresponding `can_` attribute is true.
    """

    categories: tuple[str, ...] = ()
    can_detect = True
    can_estimate_yaws = False
    can_segment = False
    confident_score = SIGMOID_CONFIDENT_SCORE
    """The score from which a detection is usually correct. It depends on the type of the classification head."""

    def detect(self, image: RgbImage, image_id: int) -> list[Detection]:
        raise NotImplementedError

    def detect_at_area(self, image: RgbImage, image_id: int, input_area_px: int) -> list[Detection]:
        """Detect with the image scaled to `input_area_px`, unless the model was trained for one input size."""
        return self.detect(image, image_id)

    def estimate_yaws(self, image: RgbImage, boxes: Sequence[Box]) -> list[float]:
        """Estimate the yaw in degrees of the object in each (left, top, width, height) box."""
        raise NotImplementedError

    def segment(self, image: RgbImage) -> IdMap:
        """Return (H, W) uint8 indices into `categories`."""
        raise NotImplementedError


def check_common_categories(
    model_categories: Sequence[str], dataset_categories: Iterable[str], dataset_path: Path
) -> None:
    """Raise SitesynthError unless the model and the dataset have a category other than "background" in common."""
    dataset_categories = list(dict.fromkeys(dataset_categories))
    if set(model_categories).isdisjoint(set(dataset_categories) - {"background"}):
        raise SitesynthError(
            f"{dataset_path}: no category in common with the model: the dataset has {', '.join(dataset_categories)}, "
            f"and the model has {', '.join(model_categories)}"
        )


def build_detections(
    outputs: Mapping[str, Array], category_names: Mapping[int, str], image_id: int, image_size: ImageSize
) -> list[Detection]:
    """Convert a network's outputs to detections that are clipped to the image.

    Args:
        outputs: (N, 4) `boxes` as (x1, y1, x2, y2) in image pixels, (N,) `labels` and `scores`, and optionally
            (N,) `yaws` and (N, 1, M, M) `masks`.
        category_names: By label.
        image_id: It is copied to each detection.
        image_size: (width, height).
    """
    detections = []
    for index, corners in enumerate(outputs["boxes"].astype(float).clip(0, [*image_size, *image_size])):
        left, top, right, bottom = corners.tolist()
        detections.append(
            Detection(
                image_id=image_id,
                category=category_names[int(outputs["labels"][index])],
                box=(left, top, right - left, bottom - top),
                score=float(outputs["scores"][index]),
                mask=_paste_mask(outputs["masks"][index, 0], corners, image_size) if "masks" in outputs else None,
                yaw=float(outputs["yaws"][index]) if "yaws" in outputs else None,
            )
        )
    return detections


def _paste_mask(probabilities: Array, corners: Array, image_size: ImageSize) -> Rle:
    """Resample (M, M) mask probabilities into the box `corners` (x1, y1, x2, y2), and encode the binary image mask."""
    left, top = np.floor(corners[:2]).astype(int).tolist()
    right, bottom = np.ceil(corners[2:]).astype(int).tolist()
    mask = np.zeros(image_size[::-1], np.uint8, order="F")
    if right > left and bottom > top:
        cell_size = (corners[2:] - corners[:2]) / len(probabilities)
        translation = corners[:2] - (left, top) + cell_size / 2 - 0.5
        affine = np.c_[np.diag(cell_size), translation]
        resampled = cv2.warpAffine(probabilities, affine, (right - left, bottom - top), borderMode=cv2.BORDER_REPLICATE)
        mask[top:bottom, left:right] = resampled > MASK_THRESHOLD
    return encode_mask(mask)
