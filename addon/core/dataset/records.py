"""Per-frame record files. A record is JSON Lines: the frame's COCO image entry, then its annotations."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....common.categories import CATEGORY_IDS, CATEGORY_NAMES, assign_category_ids
from ....common.errors import SitesynthError
from ....common.files import write_atomic

RENDERER_REVISION = 3
"""Increment this when the same settings and seed give other pixels or labels, and only then."""
DEFAULT_RENDERER_REVISION = 1
"""The revision of records without the key, which release 0.5.0 wrote."""
RENDERER_REVISION_KEY = "renderer_revision"
"""The last key of a record's image entry. It is not copied to the COCO index."""
CUSTOM_CATEGORIES_KEY = "custom_categories"
"""Precedes it in a dataset with custom categories, and lists all of them in order of id. It is not copied either."""

_RECORD_FIELDS_PATTERN = re.compile(
    rb'(, "%s": \[.*\])?, "%s": \d+(?=}$)' % (CUSTOM_CATEGORIES_KEY.encode(), RENDERER_REVISION_KEY.encode())
)
_REQUIRED_IMAGE_KEYS = {"file_name", "instances_file", "width", "height", "camera"}
_REQUIRED_ANNOTATION_KEYS = {"category_id", "bbox", "iscrowd"}


@dataclass(frozen=True)
class FrameEntries:
    """The parsed COCO entries of one frame.

    Attributes:
        image: The entry of `images`.
        annotations: The entries of `annotations`.
        category_names: The name of each `category_id`. A record has all built-in categories, and the custom ones.
        renderer_revision: None for an image that has no record, such as one that was added by hand.
    """

    image: dict[str, Any]
    annotations: list[dict[str, Any]]
    category_names: Mapping[int, str] = field(default_factory=lambda: CATEGORY_NAMES)
    renderer_revision: int | None = RENDERER_REVISION

    def get_category(self, annotation: Mapping[str, Any]) -> str:
        return self.category_names[annotation["category_id"]]


def write_record(
    path: Path,
    image: Mapping[str, Any],
    annotations: Iterable[Mapping[str, Any]],
    temporary_directory: Path,
    renderer_revision: int | None = None,
    custom_categories: Sequence[str] = (),
) -> None:
    """Write a record. `renderer_revision` defaults to the current one."""
    if custom_categories:
        image = {**image, CUSTOM_CATEGORIES_KEY: list(custom_categories)}
    entries = [{**image, RENDERER_REVISION_KEY: renderer_revision or RENDERER_REVISION}, *annotations]
    content = "".join(json.dumps(entry, allow_nan=False) + "\n" for entry in entries)
    write_atomic(path, content.encode(), temporary_directory)


def read_record_lines(path: Path) -> list[bytes]:
    """Return the image entry and the annotations as unparsed JSON, without the keys that only records have."""
    image_line, *annotation_lines = _read_lines(path)
    return [_RECORD_FIELDS_PATTERN.sub(b"", image_line), *annotation_lines]


def read_record(path: Path) -> FrameEntries:
    try:
        image, *annotations = map(json.loads, _read_lines(path))
        category_ids = assign_category_ids([*CATEGORY_IDS, *image.pop(CUSTOM_CATEGORIES_KEY, ())])
    except (ValueError, TypeError) as error:
        raise build_damaged_record_error(path) from error
    category_names = {category_id: name for name, category_id in category_ids.items()}
    has_valid_annotations = all(
        annotation.keys() >= _REQUIRED_ANNOTATION_KEYS and annotation["category_id"] in category_names
        for annotation in annotations
    )
    if not (image.keys() >= _REQUIRED_IMAGE_KEYS and has_valid_annotations):
        raise build_damaged_record_error(path)
    renderer_revision = image.pop(RENDERER_REVISION_KEY, DEFAULT_RENDERER_REVISION)
    return FrameEntries(image, annotations, category_names, renderer_revision)


def build_damaged_record_error(path: Path) -> SitesynthError:
    return SitesynthError(f"{path}: damaged; delete it and repeat the command that wrote it, to render the frame again")


def format_frame_name(frame_index: int) -> str:
    """Return the stem of the files of a generated frame."""
    return f"{frame_index:07d}"


def _read_lines(path: Path) -> list[bytes]:
    lines = path.read_bytes().splitlines()
    if not lines or not all(line.startswith(b"{") and line.endswith(b"}") for line in lines):
        raise build_damaged_record_error(path)
    return lines
