"""The archive that CVAT imports as a COCO dataset, and its export format "CVAT for images"."""

import json
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from .....common.categories import normalize_category
from .....common.datasets.boxes import rotate_box, validate_box
from .....common.datasets.parsing import locate_errors, parse_finite_float, parse_non_negative_int
from .....common.datasets.records import Annotation, ImageRecord
from .....common.datasets.xml_files import get_location, read_xml
from .....common.errors import SitesynthError
from .....common.files import open_atomic
from ..coco_writer import build_coco_content

CVAT_ROOT_TAG = "annotations"
SUBSET_NAME = "default"


def write_cvat_archive(path: Path, records: Sequence[ImageRecord], label_names: Sequence[str]) -> None:
    """Write the images, which are in one directory, and their annotations as a ZIP file in the format "COCO 1.0"."""
    content = build_coco_content(records, label_names, records[0].path.parent)
    with open_atomic(path) as file, ZipFile(file, "w") as archive:
        archive.writestr(f"annotations/instances_{SUBSET_NAME}.json", json.dumps(content))
        for record in records:
            archive.write(record.path, f"images/{SUBSET_NAME}/{record.path.name}")


def read_cvat_export(path: Path) -> tuple[list[ImageRecord], list[str]]:
    """Return the images, which may not exist, and the normalized label names."""
    root = read_xml(path, CVAT_ROOT_TAG)
    if root.find("track") is not None:
        raise SitesynthError(f"{path}: the format is CVAT for video; export as CVAT for images, or as COCO")
    label_names = [normalize_category(element.text or "") for element in root.iterfind("meta//label/name")]
    records = [_read_record(image_id, element, path) for image_id, element in enumerate(root.iterfind("image"), 1)]
    return records, label_names


def _read_record(image_id: int, element: Element, path: Path) -> ImageRecord:
    with locate_errors(get_location(element)):
        size = parse_non_negative_int(element.get("width", "")), parse_non_negative_int(element.get("height", ""))
    annotations = [_read_annotation(shape) for shape in element if shape.tag != "tag"]
    return ImageRecord(image_id, path.parent / "images" / element.get("name", ""), size, annotations)


def _read_annotation(shape: Element) -> Annotation:
    with locate_errors(get_location(shape)):
        if shape.tag != "box":
            raise ValueError(f"shapes must be boxes, got <{shape.tag}>; export as COCO")
        left, top, right, bottom = (parse_finite_float(shape.get(key, "")) for key in ("xtl", "ytl", "xbr", "ybr"))
        box = validate_box(left, top, right - left, bottom - top)
        rotation_deg = parse_finite_float(shape.get("rotation", "0"))
    return Annotation(normalize_category(shape.get("label", "")), rotate_box(box, rotation_deg))
