"""Image records as a COCO file."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ....common.categories import assign_category_ids
from ....common.datasets.records import Annotation, ImageRecord
from ....common.files import write_json

BOX_DECIMALS = 2


def write_coco_file(path: Path, records: Iterable[ImageRecord], categories: Sequence[str]) -> None:
    """Write `build_coco_content`, with file names that are relative to `path`."""
    write_json(path, build_coco_content(records, categories, path.parent))


def build_coco_content(
    records: Iterable[ImageRecord], categories: Sequence[str], base_directory: Path
) -> dict[str, Any]:
    """Return a COCO document with the annotations of `categories`. The records must have distinct ids."""
    category_ids = assign_category_ids(categories)
    image_entries: list[dict[str, Any]] = []
    annotation_entries: list[dict[str, Any]] = []
    for record in records:
        width, height = record.size
        file_name = Path(os.path.relpath(record.path, base_directory)).as_posix()
        image_entry = {"id": record.id, "file_name": file_name, "width": width, "height": height}
        if record.unlabelled_categories:
            image_entry["labelled_categories"] = sorted(set(categories) - record.unlabelled_categories)
            image_entry["unlabelled_categories"] = sorted(record.unlabelled_categories)
        image_entries.append(image_entry)
        for annotation in record.annotations:
            if annotation.category in category_ids:
                annotation_id = len(annotation_entries) + 1
                ids = {"id": annotation_id, "image_id": record.id, "category_id": category_ids[annotation.category]}
                annotation_entries.append(ids | _build_annotation_fields(annotation))
    return {
        "categories": [{"id": category_id, "name": name} for name, category_id in category_ids.items()],
        "images": image_entries,
        "annotations": annotation_entries,
    }


def _build_annotation_fields(annotation: Annotation) -> dict[str, Any]:
    left, top, width, height = (round(float(value), BOX_DECIMALS) for value in annotation.box)
    fields = {
        "bbox": [left, top, width, height],
        "area": round(width * height, BOX_DECIMALS),
        "iscrowd": int(annotation.ignored),
        "segmentation": annotation.mask or [],
    }
    return fields if annotation.yaw is None else fields | {"yaw_view": annotation.yaw}
