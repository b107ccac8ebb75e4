"""Choosing output paths that replace no earlier results."""

from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from ....common.errors import OutputConflictError
from .steps import Steps


def iter_numbered_paths(directory: Path, stem: str, suffix: str = "") -> Iterator[Path]:
    """Yield STEM, STEM-2, STEM-3, ... with `suffix`, in `directory`."""
    yield directory / f"{stem}{suffix}"
    for number in count(2):
        yield directory / f"{stem}-{number}{suffix}"


def find_unused_path(directory: Path, stem: str, suffix: str = "") -> Path:
    return next(path for path in iter_numbered_paths(directory, stem, suffix) if not path.exists())


def run_in_usable_directory(parent_directory: Path, stem: str, run: Callable[[Path], Steps[object]]) -> Steps[Path]:
    """Call `run` with each numbered directory until one is new or can be resumed, and return that directory."""
    for directory in iter_numbered_paths(parent_directory, stem):
        is_new = not directory.exists()
        try:
            yield from run(directory)
            break
        except OutputConflictError:
            if is_new:  # no other directory would do better
                raise
    return directory
