"""The layout of the index files that sitesynth writes: a header line, then one line per image and per annotation.

Entries are copied from the records as text, so memory use does not depend on the size of the index.
"""

import hashlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .....assets.keypoints import KEYPOINT_NAMES, KEYPOINT_SKELETON
from .....common.categories import CATEGORY_IDS
from .....common.files import open_atomic
from ..directory import DATASET_FORMAT_VERSION
from ..records import read_record_lines
from .group import IndexGroup, StoredFrame

_MAX_LINE_BYTES = 2**20
"""A longer header or image line was not written by sitesynth. A minified index is one line, of any length."""
_ID_FIELD_PATTERN = re.compile(rb'{"id": (\d{1,18}),')
_CATEGORY_FIELD_PATTERN = re.compile(rb'"category_id": (\d{1,18})')
_NOT_IGNORED_FIELD = b'"iscrowd": 0'


@dataclass
class GeneratedIndex:
    """The content of an index file without edits.

    Attributes:
        group: The group of the file.
        name: The file name.
        categories: The category names.
        frames: Pairs of image id and frame.
        first_annotation_id: Annotation ids are consecutive from this one.
        annotation_count: Set by `write` and `compute_digest`.
        object_counts: The annotations that are not ignored, by category. Set with `annotation_count`.
    """

    group: IndexGroup
    name: str
    categories: Sequence[str]
    frames: Sequence[tuple[int, StoredFrame]]
    first_annotation_id: int = 1
    annotation_count: int = 0
    object_counts: Counter[str] = field(default_factory=Counter)

    def write(self, temporary_directory: Path) -> str:
        """Write the file, and return its SHA-256 digest."""
        return write_chunks(self.group.root / self.name, self._iter_chunks(), temporary_directory)

    def compute_digest(self) -> str:
        digest = hashlib.sha256()
        for chunk in self._iter_chunks():
            digest.update(chunk)
        return digest.hexdigest()

    def _iter_chunks(self) -> Iterator[bytes]:
        header = build_header(self.group.descriptions[self.name], self.group.select_category_ids(self.categories))
        return iter_coco_chunks(json.dumps(header), self._iter_image_lines(), self._iter_annotation_lines())

    def _iter_image_lines(self) -> Iterator[bytes]:
        for image_id, frame in self.frames:
            line = read_record_lines(self.group.root / frame.record_file)[0]
            yield _prepend_field(line, "id", image_id) if self.group.is_augmented else line

    def _iter_annotation_lines(self) -> Iterator[bytes]:
        self.annotation_count = 0
        self.object_counts.clear()
        category_ids = self.group.select_category_ids([*CATEGORY_IDS, *self.categories])
        category_names = {category_id: name for name, category_id in category_ids.items()}
        for image_id, frame in self.frames:
            for line in read_record_lines(self.group.root / frame.record_file)[1:]:
                entry = _prepend_field(line, "image_id", image_id) if self.group.is_augmented else line
                yield _prepend_field(entry, "id", self.first_annotation_id + self.annotation_count)
                self.annotation_count += 1
                if _NOT_IGNORED_FIELD in line and (match := _CATEGORY_FIELD_PATTERN.search(line)):
                    self.object_counts[category_names.get(int(match[1]), match[1].decode())] += 1


def build_header(description: str, category_ids: Mapping[str, int]) -> dict[str, Any]:
    """Build the top-level entries of an index other than `images` and `annotations`."""
    return {
        "info": {"description": description, "sitesynth_format": DATASET_FORMAT_VERSION},
        "licenses": [],
        "categories": [build_category_entry(name, category_id) for name, category_id in category_ids.items()],
    }


def build_category_entry(name: str, category_id: int) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": category_id, "name": name, "supercategory": name}
    if name == "person":
        entry |= {"keypoints": KEYPOINT_NAMES, "skeleton": KEYPOINT_SKELETON}
    return entry


def iter_coco_chunks(header: str, images: Iterable[bytes], annotations: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the content of an index file. The header, which must not be empty, and the entries are JSON objects."""
    yield header.removesuffix("}").encode()
    for key, entries in (("images", images), ("annotations", annotations)):
        yield f',\n"{key}": ['.encode()
        for index, entry in enumerate(entries):
            yield (b",\n" if index else b"\n") + entry
        yield b"\n]"
    yield b"}\n"


def write_chunks(path: Path, chunks: Iterable[bytes], temporary_directory: Path) -> str:
    """Write a file atomically, and return its SHA-256 digest."""
    digest = hashlib.sha256()
    with open_atomic(path, temporary_directory) as file:
        for chunk in chunks:
            file.write(chunk)
            digest.update(chunk)
    return digest.hexdigest()


def read_header_categories(path: Path) -> list[str]:
    """Read the category names from the first line of an index without edits."""
    with path.open("rb") as file:
        header = json.loads(file.readline(_MAX_LINE_BYTES).rstrip().removesuffix(b",") + b"}")
    return [category["name"] for category in header["categories"]]


def verify_generated_index(group: IndexGroup, name: str, digest: str) -> list[str] | None:
    """Check whether an index file with this `digest` is exactly what the records of its frames give.

    Returns:
        The file names of its images if so, and None if it was edited.
    """
    with suppress(ValueError, KeyError, TypeError, RecursionError):  # any other layout means an edit
        index = _scan_index(group, name)
        is_default_split = all(frame.index_name == name for _, frame in index.frames)
        if is_default_split and index.compute_digest() == digest:
            return [frame.file_name for _, frame in index.frames]
    return None


def _scan_index(group: IndexGroup, name: str) -> GeneratedIndex:
    """Read the categories, the images and the first annotation id of an index in sitesynth's layout."""
    categories = read_header_categories(group.root / name)
    frames = []
    with (group.root / name).open("rb") as file:
        lines = iter(lambda: file.readline(_MAX_LINE_BYTES), b"")
        for line in itertools.islice(lines, 2, None):
            if line.startswith(b"]"):
                break
            image: Mapping[str, Any] = json.loads(line.rstrip(b",\n"))
            frames.append((int(image["id"]), group.frames_by_file_name[image["file_name"]]))
        first_annotation_line = next(itertools.islice(lines, 1, None), b"")
    match = _ID_FIELD_PATTERN.match(first_annotation_line)
    return GeneratedIndex(group, name, categories, frames, first_annotation_id=int(match[1]) if match else 1)


def _prepend_field(entry: bytes, key: str, value: int) -> bytes:
    return b'{"%s": %d, %s' % (key.encode(), value, entry[1:])
