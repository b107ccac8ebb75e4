"""Drawing of a frame's labels on its image. Both are read back from the dataset's files, as a consumer reads them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from ....common.arrays import RgbImage
from ....common.images import read_image, resize_image
from ....common.visualization import (
    GREY,
    YELLOW,
    RgbColour,
    draw_arrow,
    draw_box,
    draw_caption,
    draw_polyline,
    get_category_colour,
)
from .annotations import crop_mask
from .directory import resolve_dataset_path
from .records import FrameEntries, read_record

_FRONT_CORNER_INDICES = [4, 5, 6, 7]


class RecordSource(Protocol):
    """A dataset directory whose records are addressed by frame index."""

    @property
    def root(self) -> Path: ...

    def get_record_path(self, frame_index: int) -> Path: ...


def draw_annotated_frame(dataset: RecordSource, frame_index: int, max_side: int) -> RgbImage:
    """Call `draw_frame_entries` for the record of a frame."""
    return draw_frame_entries(dataset.root, read_record(dataset.get_record_path(frame_index)), max_side)


def draw_frame_entries(root: Path, entries: FrameEntries, max_side: int) -> RgbImage:
    """Return a frame's image, with its longer side scaled to `max_side` pixels and its annotations drawn.

    Rendered objects get a box, a mask outline and a heading arrow, and others only a box. Ignored ones are grey.
    """
    width, height, file_name = (entries.image[key] for key in ("width", "height", "file_name"))
    scale = max_side / max(width, height)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    image = resize_image(read_image(resolve_dataset_path(root, file_name)), size)
    for annotation in entries.annotations:
        colour = GREY if annotation["iscrowd"] else get_category_colour(entries.get_category(annotation))
        draw_box(image, np.multiply(annotation["bbox"], scale), colour)
        if annotation["iscrowd"] or not annotation.get("box_3d"):
            continue
        if "segmentation" in annotation:
            _draw_mask_outline(image, annotation, scale, colour)
        corners = annotation["box_3d"].get("corners_px")
        if corners and None not in corners:
            points = (np.array(corners) + 0.5) * scale - 0.5
            draw_arrow(image, points.mean(axis=0), points[_FRONT_CORNER_INDICES].mean(axis=0), YELLOW)
    draw_caption(image, file_name)
    return image


def _draw_mask_outline(image: RgbImage, annotation: Mapping[str, Any], scale: float, colour: RgbColour) -> None:
    mask, left, top = crop_mask(annotation["segmentation"])
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    for contour in contours:
        draw_polyline(image, (contour[:, 0] + (left + 0.5, top + 0.5)) * scale - 0.5, colour, closed=True)
