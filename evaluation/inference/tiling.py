"""Detection in overlapping tiles, for objects that are too small or too many for one pass over the whole image."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ...common.arrays import RgbImage
from ...common.datasets.boxes import compute_pairwise_iou, suppress_duplicates
from ...common.datasets.records import Detection
from ...common.datasets.scores import CONFIDENT_SCORE
from ...common.images import ImageSize, get_image_size

GRID_SIZES = (2, 3, 4)
TILE_ENLARGEMENT = 1.18
"""The side of a tile, relative to that of a tile without overlap."""
BORDER_MARGIN_PX = 3
MATCH_IOU_THRESHOLD = 0.4
MIN_NEW_OBJECT_COUNT = 3

DetectFunction = Callable[[RgbImage], list[Detection]]
"""Returns detections with normalized scores."""


class Tile(NamedTuple):
    """In pixels. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    def contains_point(self, x: float, y: float) -> bool:
        return self.left <= x < self.right and self.top <= y < self.bottom


class TileSelection(NamedTuple):
    tiles: list[Tile]
    detections: list[Detection]
    """In the image on which the tiles were selected, including those of the whole-image pass."""


def build_tile_grid(size: ImageSize, grid_size: int) -> list[Tile]:
    """Cover an image with `grid_size` x `grid_size` overlapping tiles."""
    width, height = (round(length * TILE_ENLARGEMENT / grid_size) for length in size)
    lefts = np.linspace(0, size[0] - width, grid_size).round().astype(int).tolist()
    tops = np.linspace(0, size[1] - height, grid_size).round().astype(int).tolist()
    return [Tile(left, top, left + width, top + height) for top, left in product(tops, lefts)]


def detect_in_tile(detect: DetectFunction, image: RgbImage, tile: Tile) -> list[Detection]:
    """Return the detections in image coordinates, without those that an inner edge of the tile truncates."""
    image_width, image_height = get_image_size(image)
    detections = []
    for detection in detect(np.ascontiguousarray(image[tile.top : tile.bottom, tile.left : tile.right])):
        x, y, width, height = detection.box
        left, top = x + tile.left, y + tile.top
        is_truncated = (
            (tile.left > 0 and x < BORDER_MARGIN_PX)
            or (tile.top > 0 and y < BORDER_MARGIN_PX)
            or (tile.right < image_width and left + width > tile.right - BORDER_MARGIN_PX)
            or (tile.bottom < image_height and top + height > tile.bottom - BORDER_MARGIN_PX)
        )
        if not is_truncated:
            detections.append(replace(detection, box=(left, top, width, height)))
    return detections


def add_tile_detections(
    detect: DetectFunction, image: RgbImage, detections: Sequence[Detection], tiles: Sequence[Tile]
) -> list[Detection]:
    """Merge the whole-image `detections` with those in each tile."""
    return suppress_duplicates([*detections, *(item for tile in tiles for item in detect_in_tile(detect, image, tile))])


def select_tiles(
    detect: DetectFunction,
    image: RgbImage,
    detections: Sequence[Detection],
    categories: Collection[str],
    max_tile_count: int,
    min_gain: float,
) -> TileSelection:
    """Select the tiles that reveal many more objects, trying a finer grid wherever the previous one did.

    Args:
        detect: The detector.
        image: A frame with many objects.
        detections: Those of the whole-image pass.
        categories: The objects that count.
        max_tile_count: A grid that could exceed this total is not tried.
        min_gain: The total size of the new objects that a tile must reveal, relative to that of all known objects.
    """
    selected_tiles: list[Tile] = []
    parent_tiles = [Tile(0, 0, *get_image_size(image))]
    merged_detections = list(detections)
    for grid_size in GRID_SIZES:
        candidates = [
            tile
            for tile in build_tile_grid(get_image_size(image), grid_size)
            if any(
                parent.contains_point((tile.left + tile.right) / 2, (tile.top + tile.bottom) / 2)
                for parent in parent_tiles
            )
        ]
        if len(selected_tiles) + len(candidates) > max_tile_count:
            break
        parent_tiles = []
        for tile in candidates:
            tile_detections = detect_in_tile(detect, image, tile)
            if _compute_gain(tile_detections, merged_detections, categories) >= min_gain:
                parent_tiles.append(tile)
                merged_detections = suppress_duplicates(merged_detections + tile_detections)
        selected_tiles += parent_tiles
    return TileSelection(selected_tiles, merged_detections)


def _compute_gain(
    tile_detections: Sequence[Detection], known_detections: Sequence[Detection], categories: Collection[str]
) -> float:
    """Return the size of the new confident objects relative to that of the known ones, or 0 if they are few."""
    boxes, known_boxes = (
        np.reshape(
            [item.box for item in items if item.category in categories and item.score >= CONFIDENT_SCORE], (-1, 4)
        )
        for items in (tile_detections, known_detections)
    )
    is_new = compute_pairwise_iou(boxes, known_boxes).max(axis=1, initial=0) < MATCH_IOU_THRESHOLD
    new_size, known_size = (np.sqrt(group[:, 2:].prod(axis=1)).sum() for group in (boxes[is_new], known_boxes))
    return float(new_size / max(known_size, 1)) if is_new.sum() >= MIN_NEW_OBJECT_COUNT else 0
