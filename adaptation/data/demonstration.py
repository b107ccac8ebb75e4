"""Tiny procedural datasets of stick figures, for trying the commands without any data."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...common.arrays import Array, Mask
from ...common.categories import CATEGORY_IDS
from ...common.datasets.masks import compute_mask_box, encode_mask
from ...common.files import write_json
from ...common.images import write_image
from .instances import DomainName

IMAGE_WIDTH_PX = 192
IMAGE_HEIGHT_PX = 128
FIGURE_X_RANGES_PX = ((25, 70), (120, 165))
SYNTHETIC_EDGE_SIGMA_PX = 0.3
REAL_BLUR_SIGMA_PX = 1.2
REAL_COLOUR_CAST = (-18, 0, 18)
SKIN_COLOUR = (205, 160, 130)


class _Limb(NamedTuple):
    """A line segment, with (x, y) measured from the top of the head. All lengths are in head heights."""

    start: tuple[float, float]
    end: tuple[float, float]
    thickness: float


class _Figure(NamedTuple):
    colours: Array
    """(H, W, 3) float: horizontal bands of skin, shirt and trouser colour across the whole image."""
    mask: Mask


def write_demonstration_dataset(directory: Path, domain: DomainName, frame_count: int = 40) -> Path:
    """Write a COCO dataset with two figures per frame, and return `directory`.

    Synthetic figures have flat colours and sharp edges. "Real" figures are blurred, and have a blue colour cast.
    """
    is_real = domain == "real"
    rng = np.random.default_rng(int(is_real))
    category_id = CATEGORY_IDS["person"]
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id in range(1, frame_count + 1):
        coarse_background = rng.uniform(70, 150, (4, 6, 1)) + rng.normal(0, 6, (4, 6, 3))
        image = cv2.resize(coarse_background, (IMAGE_WIDTH_PX, IMAGE_HEIGHT_PX))
        for x in [int(rng.integers(*x_range)) for x_range in FIGURE_X_RANGES_PX]:
            figure = _sample_figure(x, rng)
            image = _composite_figure(image, figure, is_real)
            rle = encode_mask(figure.mask)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": category_id,
                    "iscrowd": 0,
                    "segmentation": rle,
                    "bbox": compute_mask_box(rle),
                    "area": int(figure.mask.sum()),
                }
            )
        file_name = f"images/{image_id:03}.png"
        write_image(directory / file_name, image.clip(0, 255).astype(np.uint8))
        images.append({"id": image_id, "file_name": file_name, "width": IMAGE_WIDTH_PX, "height": IMAGE_HEIGHT_PX})
    categories = [{"id": category_id, "name": "person"}]
    write_json(directory / "train.json", {"images": images, "annotations": annotations, "categories": categories})
    return directory


def _sample_figure(x: int, rng: np.random.Generator) -> _Figure:
    head_height_px = rng.uniform(6, 11)
    top_px = rng.uniform(8, 30)
    stride = rng.uniform(0.4, 1.4)
    head, torso = _Limb((0, 0.5), (0, 0.6), 1), _Limb((0, 2), (0, 3.6), 1.7)
    legs = [_Limb((0.4 * side, 4), (stride * side, 7.6), 0.7) for side in (-1, 1)]
    arms = [_Limb((0.9 * side, 1.8), (1.4 * side, 4), 0.45) for side in (-1, 1)]
    mask = np.zeros((IMAGE_HEIGHT_PX, IMAGE_WIDTH_PX), np.uint8)
    for limb in (head, torso, *legs, *arms):
        start, end = (np.array([limb.start, limb.end]) * head_height_px + (x, top_px)).astype(int).tolist()
        cv2.line(mask, start, end, (1,), round(limb.thickness * head_height_px))

    colours = np.full((IMAGE_HEIGHT_PX, IMAGE_WIDTH_PX, 3), SKIN_COLOUR, float)
    for garment_top in (1.2, 4.2):  # the shirt and the trousers, in head heights
        colours[round(top_px + garment_top * head_height_px) :] = rng.choice([45, 190]) + rng.uniform(-20, 20, 3)
    return _Figure(colours, mask.view(bool))


def _composite_figure(image: Array, figure: _Figure, is_real: bool) -> Array:
    colours = figure.colours
    if is_real:
        colours = cv2.GaussianBlur(colours, (0, 0), REAL_BLUR_SIGMA_PX) + np.array(REAL_COLOUR_CAST)
    edge_sigma = REAL_BLUR_SIGMA_PX if is_real else SYNTHETIC_EDGE_SIGMA_PX
    alpha = cv2.GaussianBlur(figure.mask.astype(float), (0, 0), edge_sigma)[..., None]
    return image + alpha * (colours - image)
