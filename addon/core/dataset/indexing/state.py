"""indexes.jsonl, which records what was last indexed, so that later changes to an index are recognized as edits.

A frame that has a record but is in no index was either deleted by hand or rendered after the last indexing, and only
this file tells which. It is not hidden, so that copies of a dataset include it. It has one line per index group.
"""

import json
import re
from collections.abc import Set
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

from .....common.errors import SitesynthError
from .....common.files import write_atomic
from ..records import format_frame_name
from .group import IndexGroup, StoredFrame

STATE_FILE_NAME = "indexes.jsonl"

_LEGACY_FRAME_COUNT_PATTERN = re.compile(rb"<p>It has ([\d,]{1,12}) frames\.")


class IndexState(BaseModel, frozen=True):
    """The state of an index group after it was last indexed.

    Attributes:
        split: See `IndexGroup.split`.
        digests: The SHA-256 digest of each index file. Empty if any of them has edits.
        indexed_files: The `file_name` of every image that the indexes list or from which it was deleted by hand.
        missing_frames: The names of the frames of a sharded run that are not in this directory.
    """

    split: str | None
    digests: dict[str, str] = {}
    indexed_files: list[str] = []
    missing_frames: list[str] = []


def read_index_state(group: IndexGroup) -> IndexState | None:
    return _read_states(group.root / STATE_FILE_NAME).get(group.split)


def write_index_state(root: Path, state: IndexState, temporary_directory: Path) -> None:
    """Replace the state of one group. The caller must hold the lock of the shared files."""
    states = _read_states(root / STATE_FILE_NAME)
    if states.get(state.split) == state:
        return
    states[state.split] = state
    lines = sorted(json.dumps(group_state.model_dump()) + "\n" for group_state in states.values())
    write_atomic(root / STATE_FILE_NAME, "".join(lines).encode(), temporary_directory)


def infer_indexed_files(group: IndexGroup, listed_files: Set[str], is_edited: bool) -> set[str]:
    """Infer `IndexState.indexed_files` for a group without a state, such as one that release 0.5.0 wrote.

    The report of that release gives the number of frames that it indexed. Without it, the frames that an edited index
    omits are assumed to have been deleted.

    Args:
        group: The group.
        listed_files: The `file_name` of each image in its index files.
        is_edited: Whether any index file differs from what the records of its frames give.
    """
    unlisted_frames = [frame for frame in group.frames if frame.file_name not in listed_files]
    indexed_count = _read_legacy_frame_count(group.report_path)
    if indexed_count is None:
        return {*listed_files, *(frame.file_name for frame in unlisted_frames if is_edited)}

    report_time_ns = group.report_path.stat().st_mtime_ns

    def is_newer_than_report(frame: StoredFrame) -> bool:
        return (group.root / frame.record_file).stat().st_mtime_ns > report_time_ns

    deleted_count = max(indexed_count - (len(group.frames) - len(unlisted_frames)), 0)
    deleted_frames = sorted(unlisted_frames, key=is_newer_than_report)[:deleted_count]
    indexed_files = {*listed_files, *(frame.file_name for frame in deleted_frames)}
    return indexed_files | _infer_files_without_records(group, indexed_count)


def _infer_files_without_records(group: IndexGroup, indexed_count: int) -> set[str]:
    """Return the images of frames 0 to `indexed_count` - 1, if some of their records were deleted too."""
    is_unsharded = not group.is_augmented and all(int(frame.name) < indexed_count for frame in group.frames)
    if not (is_unsharded and 0 < len(group.frames) < indexed_count):
        return set()
    example_path = PurePosixPath(group.frames[0].file_name)
    return {str(example_path.with_stem(format_frame_name(index))) for index in range(indexed_count)}


def _read_legacy_frame_count(report_path: Path) -> int | None:
    match = _LEGACY_FRAME_COUNT_PATTERN.search(report_path.read_bytes()) if report_path.is_file() else None
    return int(match[1].replace(b",", b"")) if match else None


def _read_states(path: Path) -> dict[str | None, IndexState]:
    if not path.exists():
        return {}
    try:
        states = [IndexState.model_validate_json(line) for line in path.read_bytes().splitlines()]
    except ValidationError as error:
        raise SitesynthError(f"{path}: damaged; delete it, and it is rebuilt from the index files") from error
    return {state.split: state for state in states}
