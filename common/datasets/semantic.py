"""Semantic segmentation maps, read from id map files or rasterized from instance masks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pycocotools import mask as mask_utils

from ..arrays import IdMap
from ..images import read_label_image
from .masks import decode_mask, rasterize_box
from .records import IGNORE_INDEX, Annotation, Dataset, Rle


def read_semantic_map(path: Path, image_size: tuple[int, int], class_indices: Mapping[int, int]) -> IdMap:
    """Read a map of category ids and convert it with `remap_ids`."""
    return remap_ids(read_label_image(path, image_size), class_indices)


def remap_ids(id_map: IdMap, class_indices: Mapping[int, int]) -> IdMap:
    """Return the (H, W) uint8 map of `class_indices[id]`, with `IGNORE_INDEX` for the ids that it lacks."""
    lookup_table = [class_indices.get(value, IGNORE_INDEX) for value in range(int(id_map.max()) + 1)]
    return np.array(lookup_table, np.uint8).take(id_map)


def build_semantic_classes(category_ids: Mapping[str, int]) -> tuple[str, ...]:
    """Return "background" and the categories, or no classes if their indices would not fit below `IGNORE_INDEX`."""
    return ("background", *category_ids) if len(category_ids) < IGNORE_INDEX else ()


def add_semantic_maps(dataset: Dataset) -> Dataset:
    """Rasterize the missing semantic maps from the annotations, lazily, if the dataset has any mask or map."""
    classes = build_semantic_classes(dataset.category_ids)
    if not classes or not (dataset.has_masks() or any(image.read_semantic_map for image in dataset.images)):
        return dataset
    images = []
    for image in dataset.images:
        if not image.read_semantic_map:
            rasterize = partial(_rasterize_semantic_map, image.annotations, image.size, classes)
            image = replace(image, read_semantic_map=rasterize)
        images.append(image)
    return replace(dataset, images=images, semantic_classes=classes)


def _rasterize_semantic_map(
    annotations: Sequence[Annotation], image_size: tuple[int, int], classes: tuple[str, ...]
) -> IdMap:
    """Draw ignore regions and the boxes of objects without masks as `IGNORE_INDEX`, then objects by descending area."""
    ignored_masks: list[Rle] = []
    object_masks: list[tuple[int, Rle]] = []
    for annotation in annotations:
        if annotation.mask and not annotation.ignored:
            object_masks.append((classes.index(annotation.category), annotation.mask))
        else:
            ignored_masks.append(annotation.mask or rasterize_box(annotation.box, image_size))

    semantic_map = np.zeros(image_size[::-1], np.uint8)
    for mask in ignored_masks:
        semantic_map[decode_mask(mask)] = IGNORE_INDEX
    for class_index, mask in sorted(object_masks, key=lambda item: -int(mask_utils.area(item[1]))):
        semantic_map[decode_mask(mask)] = class_index
    return semantic_map
