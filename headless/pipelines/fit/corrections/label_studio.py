"""Label Studio's own formats: tasks with predictions and a labelling configuration to import, and its JSON export."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree import ElementTree

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from shapely import affinity, box

from .....common.categories import normalize_category
from .....common.datasets.boxes import validate_box
from .....common.datasets.parsing import locate_errors
from .....common.datasets.records import Annotation, Box, ImageRecord
from .....common.files import write_atomic, write_json
from .....common.images import ImageSize

IMAGE_TAG_NAME = "image"
LABELS_TAG_NAME = "label"
LOCAL_FILES_URL = "/data/local-files/?d="
"""It is followed by a path under LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT."""
UNKNOWN_IMAGE_SIZE = (0, 0)


class _RegionValue(BaseModel):
    """A rectangle, in percent of the image size. It is rotated clockwise about its corner (x, y), in degrees."""

    model_config = ConfigDict(allow_inf_nan=False)

    x: float
    y: float
    width: float
    height: float
    rotation: float = 0
    rectanglelabels: list[str] = Field(min_length=1)


class _Region(BaseModel):
    original_width: PositiveInt
    original_height: PositiveInt
    value: _RegionValue


class _Submission(BaseModel):
    """An "annotation" in Label Studio's terms: all regions that one user submitted for a task."""

    result: list[dict[str, Any]] = []
    was_cancelled: bool = False
    updated_at: str | None = None


class _Task(BaseModel):
    data: dict[str, Any] = Field(min_length=1)
    annotations: list[_Submission] = []


def write_label_studio_config(path: Path, label_names: Sequence[str]) -> None:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name=IMAGE_TAG_NAME, value=f"${IMAGE_TAG_NAME}", zoomControl="true")
    labels = ElementTree.SubElement(
        view, "RectangleLabels", name=LABELS_TAG_NAME, toName=IMAGE_TAG_NAME, canRotate="false"
    )
    for name in label_names:
        ElementTree.SubElement(labels, "Label", value=name)
    ElementTree.indent(view)
    write_atomic(path, ElementTree.tostring(view, encoding="unicode").encode() + b"\n")


def write_label_studio_tasks(path: Path, records: Sequence[ImageRecord], served_directory: str) -> None:
    """Write a task for each record, with its annotations as a prediction.

    Args:
        path: The JSON file.
        records: The pre-labelled images.
        served_directory: The images' directory, relative to the document root of Label Studio's local files.
    """
    tasks = [
        {
            "data": {IMAGE_TAG_NAME: LOCAL_FILES_URL + quote(f"{served_directory}/{record.path.name}")},
            "predictions": [{"model_version": "sitesynth", "result": _build_regions(record)}],
        }
        for record in records
    ]
    write_json(path, tasks, indent=1)


def parse_label_studio_export(content: list[Any], path: Path) -> list[ImageRecord]:
    """Return the latest submission of each task that has one. The paths are the images' URLs.

    An image without regions has UNKNOWN_IMAGE_SIZE.
    """
    records = []
    for index, raw_task in enumerate(content):
        with locate_errors(f"{path}, task {index + 1}"):
            if isinstance(raw_task, dict) and "data" not in raw_task:
                raise ValueError("it has no 'data'; export the project as JSON, not JSON-MIN")
            task = _Task.model_validate(raw_task)
            if submissions := [item for item in task.annotations if not item.was_cancelled]:
                latest_submission = max(reversed(submissions), key=lambda item: item.updated_at or "")
                records.append(_build_record(index + 1, task, latest_submission))
    return records


def _build_regions(record: ImageRecord) -> list[dict[str, Any]]:
    width, height = record.size
    regions = []
    for number, annotation in enumerate(record.annotations, 1):
        percentages = 100 * np.divide(annotation.box, (width, height, width, height))
        value = dict(zip(("x", "y", "width", "height"), percentages.tolist(), strict=True))
        regions.append(
            {
                "id": f"box{number}",
                "type": "rectanglelabels",
                "from_name": LABELS_TAG_NAME,
                "to_name": IMAGE_TAG_NAME,
                "original_width": width,
                "original_height": height,
                "image_rotation": 0,
                "value": value | {"rotation": 0, "rectanglelabels": [annotation.category]},
            }
        )
    return regions


def _build_record(image_id: int, task: _Task, submission: _Submission) -> ImageRecord:
    url = task.data.get(IMAGE_TAG_NAME, next(iter(task.data.values())))
    size = UNKNOWN_IMAGE_SIZE
    annotations = []
    for result in submission.result:
        if "original_width" not in result:  # a choice or a relation
            continue
        if result.get("type") != "rectanglelabels":
            raise ValueError(f"regions must have the type rectanglelabels, got {result.get('type')!r}; export as COCO")
        region = _Region.model_validate(result)
        size = (region.original_width, region.original_height)
        category = normalize_category(region.value.rectanglelabels[0])
        annotations.append(Annotation(category, _compute_pixel_box(region.value, size)))
    return ImageRecord(image_id, Path(unquote(str(url))), size, annotations)


def _compute_pixel_box(value: _RegionValue, image_size: ImageSize) -> Box:
    percentages = validate_box(value.x, value.y, value.width, value.height)
    left, top, width, height = np.multiply(percentages, np.tile(image_size, 2)) / 100
    rectangle = affinity.rotate(box(left, top, left + width, top + height), value.rotation, origin=(left, top))
    left, top, right, bottom = rectangle.bounds
    return left, top, right - left, bottom - top
