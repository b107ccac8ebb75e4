"""The records of one split of an augmented dataset."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....common.arrays import RgbImage
from ....common.images import read_image
from .directory import RECORD_DIRECTORY_NAME
from .indexing.editor import ImportedEdits
from .indexing.group import IndexGroup, StoredFrame
from .indexing.update import update_indexes
from .object_counts import count_objects
from .records import FrameEntries, build_damaged_record_error, read_record, read_record_lines

UNLABELLED_INDEX_SUFFIX = "-inserted-only.json"
"""Follows the split in the name of the index of the frames whose real objects have no labels."""

_LABELLED_DESCRIPTION = (
    "Real frames with objects inserted by sitesynth. Both the real and the inserted objects are labelled"
)
_UNLABELLED_DESCRIPTION = "Real frames with objects inserted by sitesynth. The real objects have NO labels"
_REQUIRED_IMAGE_KEYS = {"file_name", "files", "real_objects_labelled", "source_bytes"}


@dataclass(frozen=True)
class SplitSummary:
    """The content of the indexes of a split.

    Attributes:
        frame_count: All frames.
        inserted_counts: The inserted objects that are not ignored, by category.
        failed_placement_count: The frames in which objects were requested and none was inserted.
        unlabelled_count: The frames whose real objects have no labels.
    """

    frame_count: int
    inserted_counts: Counter[str]
    failed_placement_count: int
    unlabelled_count: int


@dataclass(frozen=True)
class SplitRecords:
    """The records of the frames of `split` in the dataset directory `root`. Frames are named as in their source."""

    root: Path
    split: str

    @property
    def contact_sheet_path(self) -> Path:
        return IndexGroup(self.root, self.split, {}, ()).contact_sheet_path

    @property
    def unlabelled_index_path(self) -> Path:
        return self.root / f"{self.split}{UNLABELLED_INDEX_SUFFIX}"

    def get_record_path(self, name: str) -> Path:
        return self.root / self._get_record_file(name)

    def list_frame_names(self) -> list[str]:
        """List the frames that have a record."""
        directory = self.root / RECORD_DIRECTORY_NAME / self.split
        return sorted(path.relative_to(directory).with_suffix("").as_posix() for path in directory.rglob("[!.]*.jsonl"))

    def read_image_entry(self, name: str) -> dict[str, Any]:
        """Read the image entry of a record, without parsing its annotations."""
        path = self.get_record_path(name)
        try:
            image = json.loads(read_record_lines(path)[0])
        except ValueError as error:
            raise build_damaged_record_error(path) from error
        if not image.keys() >= _REQUIRED_IMAGE_KEYS:
            raise build_damaged_record_error(path)
        return image

    def read_frame_image(self, name: str) -> tuple[RgbImage, int]:
        """Return the image of a complete frame, and the number of objects that were inserted into it."""
        entries = read_record(self.get_record_path(name))
        return read_image(self.root / entries.image["file_name"]), len(
            _select_inserted_annotations(entries).annotations
        )

    def read_group(self) -> IndexGroup:
        labelled_index, unlabelled_index = f"{self.split}.json", self.unlabelled_index_path.name
        frames = []
        for name in self.list_frame_names():
            image = self.read_image_entry(name)
            index_name = labelled_index if image["real_objects_labelled"] else unlabelled_index
            frames.append(
                StoredFrame(name, self._get_record_file(name), image["file_name"], tuple(image["files"]), index_name)
            )
        descriptions = {labelled_index: _LABELLED_DESCRIPTION, unlabelled_index: _UNLABELLED_DESCRIPTION}
        return IndexGroup(self.root, self.split, descriptions, frames)

    def finalize_split(
        self, temporary_directory: Path, expected_names: Iterable[str] = (), edits: ImportedEdits | None = None
    ) -> SplitSummary:
        """Call `update_indexes` for the split. The caller must hold the lock of the shared files."""
        group = self.read_group()
        summary = update_indexes(group, list(group.category_ids), temporary_directory, expected_names, edits)
        inserted_counts: Counter[str] = Counter()
        failed_placement_count = 0
        for frame in summary.frames:
            entries = frame.read_entries()
            inserted_entries = _select_inserted_annotations(entries)
            inserted_counts += count_objects(inserted_entries)
            placement_counts = entries.image.get("placement", ())
            was_edited = frame.document is not None and any(count["placed"] for count in placement_counts)
            was_requested = any(count["asked"] for count in placement_counts)
            if was_requested and not inserted_entries.annotations and not was_edited:
                failed_placement_count += 1
        unlabelled_count = sum(frame.index_name.endswith(UNLABELLED_INDEX_SUFFIX) for frame in summary.frames)
        return SplitSummary(summary.frame_count, inserted_counts, failed_placement_count, unlabelled_count)

    def _get_record_file(self, name: str) -> str:
        return f"{RECORD_DIRECTORY_NAME}/{self.split}/{name}.jsonl"


def list_augmented_splits(root: Path) -> list[str]:
    return sorted(path.name for path in (root / RECORD_DIRECTORY_NAME).glob("[!.]*") if path.is_dir())


def _select_inserted_annotations(entries: FrameEntries) -> FrameEntries:
    return replace(
        entries, annotations=[annotation for annotation in entries.annotations if annotation.get("inserted")]
    )
