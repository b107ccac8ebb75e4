"""Detection of frames that are missing from the shards of a run."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from .....common.errors import SitesynthError
from .....common.run_directory import WORK_DIRECTORY_NAME
from ..directory import list_missing_files
from ..indexing.snapshot import IndexSnapshot
from ..reader import DatasetReader
from ..records import format_frame_name

_MAX_LISTED_NAMES = 10
_SHARD_LOCK_PATTERN = re.compile(r"(?:(?P<split>.+)-)?shard-(?P<index>\d+)-of-(?P<count>\d+)\.lock")


def group_snapshots_by_split(shards: Sequence[DatasetReader]) -> dict[str | None, list[IndexSnapshot]]:
    snapshots: dict[str | None, list[IndexSnapshot]] = {}
    for shard in shards:
        for snapshot in shard.snapshots:
            snapshots.setdefault(snapshot.group.split, []).append(snapshot)
    return snapshots


def find_unrendered_frames(snapshots: Sequence[IndexSnapshot]) -> set[str]:
    """Return the names of the frames that every finished shard of a sharded run records as missing."""
    missing_sets = [set(snapshot.state.missing_frames) for snapshot in snapshots if snapshot.state.missing_frames]
    return set.intersection(*missing_sets) if missing_sets else set()


def check_shards_complete(shards: Sequence[DatasetReader], merged: DatasetReader | None = None, hint: str = "") -> None:
    """Raise SitesynthError, naming what is missing, unless `shards` have all frames of their run.

    Args:
        shards: Directories of one run.
        merged: The output of merging them, which may have further frames from an earlier merge.
        hint: Appended to the message.
    """
    problems: list[str] = []
    merged_snapshots = group_snapshots_by_split([merged] if merged else [])
    is_consecutive = not shards[0].source_format and "merged" not in shards[0].manifest
    for split, snapshots in group_snapshots_by_split(shards).items():
        problems += _iter_missing_frames([*snapshots, *merged_snapshots.get(split, ())], is_consecutive)
        problems += _iter_unfinished_shards(snapshots)
        problems += _iter_missing_legacy_shards(snapshots)
    if problems:
        raise SitesynthError(f"the datasets to merge are incomplete: {'; '.join(problems)}. {hint}".strip())


def _iter_missing_frames(snapshots: Sequence[IndexSnapshot], is_consecutive: bool) -> Iterator[str]:
    deleted_files = {file_name for snapshot in snapshots for file_name in snapshot.deleted_files}
    complete_names = {frame.name for snapshot in snapshots for frame in snapshot.group.complete_frames}
    recorded_names: set[str] = set()
    missing_paths: list[str] = []
    for snapshot in snapshots:
        root = snapshot.group.root
        recorded_names.update(frame.name for frame in snapshot.group.frames)
        file_names = [
            file_name
            for frame in snapshot.group.frames
            if frame.name not in complete_names and frame.file_name not in deleted_files
            for file_name in frame.files
        ]
        file_names += sorted(snapshot.listed_files.difference(snapshot.group.frames_by_file_name))
        missing_paths += [str(root / file_name) for file_name in list_missing_files(root, file_names)]
    if missing_paths:
        yield f"{len(missing_paths)} file(s) are missing or empty: {_format_names(missing_paths)}"

    missing_names = find_unrendered_frames(snapshots)
    if is_consecutive and recorded_names:
        missing_names.update(map(format_frame_name, range(max(map(int, recorded_names)))))
        known_files = deleted_files.union(*(snapshot.listed_files for snapshot in snapshots))
        missing_names -= {PurePosixPath(file_name).stem for file_name in known_files}
    if missing_names := missing_names - recorded_names:
        yield f"{len(missing_names)} frame(s) are missing: {_format_names(sorted(missing_names))}"


def _iter_unfinished_shards(snapshots: Sequence[IndexSnapshot]) -> Iterator[str]:
    indexed_names = {frame.name for snapshot in snapshots if snapshot.digests for frame in snapshot.group.frames}
    for snapshot in snapshots:
        if any(frame.name not in indexed_names for frame in snapshot.group.frames):
            index_path = snapshot.group.root / next(iter(snapshot.group.descriptions))
            yield f"{index_path} is missing, so the command that wrote it did not finish"


def _iter_missing_legacy_shards(snapshots: Sequence[IndexSnapshot]) -> Iterator[str]:
    """Release 0.5.0 stored no list of missing frames, but the names of its lock files give the shards."""
    shard_indices: dict[int, set[int]] = {}
    for snapshot in snapshots:
        lock_paths = (snapshot.group.root / WORK_DIRECTORY_NAME).glob("*.lock")
        matches = [_SHARD_LOCK_PATTERN.fullmatch(path.name) for path in lock_paths]
        shard_matches = [match for match in matches if match and match["split"] == snapshot.group.split]
        if snapshot.has_stored_state or not shard_matches:
            return
        for match in shard_matches:
            shard_indices.setdefault(int(match["count"]), set()).add(int(match["index"]))
    if len(shard_indices) == 1:
        ((shard_count, indices),) = shard_indices.items()
        if missing_shards := [f"{index}/{shard_count}" for index in range(shard_count) if index not in indices]:
            yield f"no input has the shard(s) {_format_names(missing_shards)}"


def _format_names(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MAX_LISTED_NAMES])
    return f"{text}, ..." if len(names) > _MAX_LISTED_NAMES else text
