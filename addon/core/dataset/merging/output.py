"""The output directory of a merge, and properties of its inputs that both kinds of merge use."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .....common.categories import CATEGORY_IDS, list_custom_categories, sort_categories
from .....common.errors import SitesynthError
from .....common.files import write_atomic
from ..directory import (
    ADAPTATION_FILE_NAME,
    list_missing_files,
    resolve_dataset_path,
)
from ..indexing.group import IndexGroup
from ..indexing.snapshot import IndexedFrame, read_index_snapshot
from ..indexing.update import write_inferred_state
from ..reader import DatasetReader
from ..thread_pool import ProgressWrapper

_RUN_DIGEST_LENGTH = 16


@dataclass(frozen=True)
class MergeOutput:
    """The locked output directory of a merge."""

    root: Path
    temporary_directory: Path
    progress: ProgressWrapper | None

    def copy_file(self, source_path: Path, file_name: str) -> None:
        """Copy a file, unless the output has it already."""
        target_path = resolve_dataset_path(self.root, file_name)
        if list_missing_files(self.root, [file_name]):
            write_atomic(target_path, source_path.read_bytes(), self.temporary_directory)

    def copy_added_image(self, frame: IndexedFrame, file_name: str) -> None:
        """Copy an image that was added by hand."""
        source_path = resolve_dataset_path(frame.root, frame.file_name)
        self.copy_file(source_path, file_name)
        if (self.root / file_name).read_bytes() != source_path.read_bytes():
            raise SitesynthError(f"{source_path}: {self.root} has another image of that name; rename one of them")

    def check_indexes(self, group: IndexGroup) -> None:
        """Read the indexes that the output has already, before records are added to it."""
        write_inferred_state(read_index_snapshot(group), self.temporary_directory)


def compute_run_digest(dataset: DatasetReader, setting_digests: object) -> str:
    """Return a digest of `setting_digests` and of the adaptation, if any, that was applied to `dataset`."""
    adaptation_path = dataset.root / ADAPTATION_FILE_NAME
    identity = (setting_digests, adaptation_path.exists() and adaptation_path.read_bytes())
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:_RUN_DIGEST_LENGTH]


def list_record_categories(datasets: Iterable[DatasetReader]) -> list[str]:
    """List the custom categories of the records of `datasets`, in the order of their ids in the merged dataset."""
    return list_custom_categories(name for dataset in datasets for name in dataset.custom_categories)


def list_rendered_categories(datasets: Sequence[DatasetReader], custom_categories: Sequence[str]) -> list[str]:
    """List those categories of `datasets` that are built in or in `custom_categories`. Others were added by hand."""
    names = {name for dataset in datasets for name in dataset.categories}
    return sort_categories(names.intersection([*CATEGORY_IDS, *custom_categories]))
