"""A set of frame records, and the index files that list them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .....common.categories import CATEGORY_IDS, assign_category_ids, sort_categories
from ..directory import list_missing_files
from ..records import read_record


@dataclass(frozen=True, slots=True)
class StoredFrame:
    """A frame that has a record.

    Attributes:
        name: The stem of a generated frame's files, or the name of an augmented frame in its source dataset.
        record_file: The record, relative to the dataset directory, as are the other files.
        file_name: The image. It identifies the frame in an index, since editing tools may change ids.
        files: All files of the frame except the record.
        index_name: The index file that lists the frame by default.
    """

    name: str
    record_file: str
    file_name: str
    files: tuple[str, ...]
    index_name: str


@dataclass(frozen=True)
class IndexGroup:
    """The index files that are written together: train.json and val.json of `generate`, or a split's of `augment`.

    Attributes:
        root: The dataset directory.
        split: The split of augmented frames, or None for generated frames.
        descriptions: The `info.description` of each index file, by file name.
        frames: In order of name.
    """

    root: Path
    split: str | None
    descriptions: Mapping[str, str]
    frames: Sequence[StoredFrame]

    @property
    def is_augmented(self) -> bool:
        return self.split is not None

    @property
    def contact_sheet_path(self) -> Path:
        return self.root / (f"{self.split}-sheet.jpg" if self.is_augmented else "sheet.jpg")

    @property
    def report_path(self) -> Path:
        return self.root / (f"{self.split}-report.html" if self.is_augmented else "report.html")

    @cached_property
    def frames_by_file_name(self) -> dict[str, StoredFrame]:
        return {frame.file_name: frame for frame in self.frames}

    @cached_property
    def category_ids(self) -> dict[str, int]:
        """The ids that records use, in ascending order: those of the built-in categories and of the custom ones."""
        if not self.frames:
            return CATEGORY_IDS
        category_names = read_record(self.root / self.frames[0].record_file).category_names
        return {name: category_id for category_id, name in category_names.items()}

    def select_category_ids(self, categories: Iterable[str]) -> dict[str, int]:
        """Return the ids of `categories`, in ascending order. Raise KeyError for one that the records do not have."""
        names = sort_categories(categories)
        if not self.frames or CATEGORY_IDS.keys() >= set(names):
            return assign_category_ids(names)
        return {name: self.category_ids[name] for name in names}

    @cached_property
    def complete_frames(self) -> list[StoredFrame]:
        """The frames of which no file is missing or empty."""
        return [frame for frame in self.frames if not list_missing_files(self.root, frame.files)]
