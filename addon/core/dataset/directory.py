"""Locking of a dataset directory, and access to the files that its records name."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ....common.errors import SitesynthError
from ....common.run_directory import lock_shard

DATASET_FORMAT_VERSION = 1
RECORD_DIRECTORY_NAME = "frames"
BACKGROUND_DIRECTORY_NAME = "backgrounds"
ADAPTATION_FILE_NAME = "adaptation.json"
"""Marks a copy of a dataset that `adaptation.apply` wrote."""


@contextmanager
def lock_dataset_shard(root: Path, shard_name: str) -> Iterator[Path]:
    """Call `lock_shard`, unless `root` is an adapted copy, in which new frames would lack the adaptation."""
    if (root / ADAPTATION_FILE_NAME).exists():
        raise SitesynthError(f"{root}: cannot write to an adapted copy; extend the dataset that it was made from")
    with lock_shard(root, shard_name) as temporary_directory:
        yield temporary_directory


def resolve_dataset_path(root: Path, file_name: str) -> Path:
    """Return `root / file_name`. Raise SitesynthError if that is outside `root`, since datasets are untrusted input."""
    relative_path = Path(file_name)
    if relative_path.anchor or ".." in relative_path.parts:
        raise SitesynthError(f"{root}: an image entry names {file_name}, which is outside the dataset directory")
    return root / relative_path


def list_missing_files(root: Path, file_names: Iterable[str]) -> list[str]:
    """Return those of `file_names` that do not exist or are empty. A KITTI label file (.txt) may be empty."""
    missing_files = []
    for file_name in file_names:
        try:
            is_missing = (root / file_name).stat().st_size == 0 and not file_name.endswith(".txt")
        except (FileNotFoundError, NotADirectoryError):
            is_missing = True
        if is_missing:
            missing_files.append(file_name)
    return missing_files


def format_background_name(background_index: int) -> str:
    return f"{background_index:03d}.png"
