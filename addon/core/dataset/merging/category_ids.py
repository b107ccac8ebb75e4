"""Renumbering of custom categories, whose ids differ between the runs that are merged."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from .....common.datasets.records import IGNORE_INDEX
from .....common.images import encode_image, read_label_image
from ..records import FrameEntries


def renumber_categories(entries: FrameEntries, category_ids: Mapping[str, int]) -> FrameEntries:
    annotations = [entry | {"category_id": category_ids[entries.get_category(entry)]} for entry in entries.annotations]
    category_names = {category_id: name for name, category_id in category_ids.items()}
    return replace(entries, annotations=annotations, category_names=category_names)


def renumber_semantic_mask(path: Path, new_ids: Mapping[int, int]) -> bytes:
    """Return the mask at `path` as a PNG file, with each key of `new_ids` replaced by its value."""
    lookup_table = np.arange(IGNORE_INDEX + 1, dtype=np.uint8)
    lookup_table[list(new_ids)] = list(new_ids.values())
    return encode_image(lookup_table.take(read_label_image(path), mode="clip"), ".png")
