"""Merging of the shards of one run of `generate` or `augment`."""

import itertools
from collections.abc import Sequence
from functools import partial

from .....common.errors import SitesynthError
from .....common.run_directory import (
    DATASET_MANIFEST_NAME,
    get_setting_digests,
    lock_shared_files,
    read_manifest,
)
from ..directory import (
    ADAPTATION_FILE_NAME,
    BACKGROUND_DIRECTORY_NAME,
    RECORD_DIRECTORY_NAME,
    list_missing_files,
    resolve_dataset_path,
)
from ..indexing.editor import ImportedEdits, ImportedFrame
from ..indexing.group import IndexGroup, StoredFrame
from ..indexing.snapshot import IndexSnapshot
from ..indexing.update import update_indexes
from ..reader import DatasetReader
from ..records import read_record
from ..split_records import SplitRecords
from ..thread_pool import map_in_threads
from ..writer import read_generated_group
from .completeness import check_shards_complete, find_unrendered_frames, group_snapshots_by_split
from .output import MergeOutput, list_record_categories, list_rendered_categories

_SHARED_FILE_PATTERNS = (f"{BACKGROUND_DIRECTORY_NAME}/*.png", "ImageSets/*.txt")


def merge_shards(shards: Sequence[DatasetReader], output: MergeOutput) -> int:
    """Merge shards of one run. Every file keeps its name, so the result is that of a single process."""
    first_shard = shards[0]
    if (first_shard.root / ADAPTATION_FILE_NAME).exists():
        raise SitesynthError(f"{first_shard.root}: cannot merge adapted shards; merge first, then adapt the result")
    saved_run = read_manifest(output.root / DATASET_MANIFEST_NAME)
    if saved_run and get_setting_digests(saved_run) != get_setting_digests(first_shard.manifest):
        raise SitesynthError(f"{output.root}: the directory has another run than {first_shard.root}; choose a new one")
    output.copy_file(first_shard.root / DATASET_MANIFEST_NAME, DATASET_MANIFEST_NAME)
    (output.root / RECORD_DIRECTORY_NAME).mkdir(exist_ok=True)
    for shard, pattern in itertools.product(shards, _SHARED_FILE_PATTERNS):
        for path in shard.root.glob(pattern):
            output.copy_file(path, path.relative_to(shard.root).as_posix())

    def read_output_group(split: str | None) -> IndexGroup:
        if split is None:
            return read_generated_group(output.root, first_shard.output)
        return SplitRecords(output.root, split).read_group()

    frame_count = 0
    categories = list_rendered_categories(shards, list_record_categories(shards))
    for split, snapshots in group_snapshots_by_split(shards).items():
        with lock_shared_files(output.root):
            output.check_indexes(read_output_group(split))
            edits = ImportedEdits()
            for snapshot in snapshots:
                copy_frame = partial(_copy_shard_frame, snapshot.group, output)
                map_in_threads(copy_frame, snapshot.group.complete_frames, output.progress)
                _collect_shard_edits(snapshot, output, edits)
            group, expected_names = read_output_group(split), find_unrendered_frames(snapshots)
            summary = update_indexes(group, categories, output.temporary_directory, expected_names, edits)
        frame_count += summary.frame_count

    hint = f"{output.root} has the other {frame_count} frame(s). Merge again with all shards, or render the rest in it"
    check_shards_complete(shards, DatasetReader(output.root), hint)
    return frame_count


def _copy_shard_frame(group: IndexGroup, output: MergeOutput, frame: StoredFrame) -> None:
    record_path, target_path = group.root / frame.record_file, output.root / frame.record_file
    image = read_record(record_path).image
    if target_path.exists() and read_record(target_path).image.get("source_bytes") != image.get("source_bytes"):
        raise SitesynthError(f"{record_path}: {output.root} has a frame of that name that was made from other files")
    for file_name in (*frame.files, frame.record_file):
        output.copy_file(resolve_dataset_path(group.root, file_name), file_name)


def _collect_shard_edits(snapshot: IndexSnapshot, output: MergeOutput, edits: ImportedEdits) -> None:
    edits.deleted_files |= snapshot.deleted_files
    if not snapshot.is_edited:
        return
    complete_frames = set(snapshot.group.complete_frames)
    for frame in snapshot.list_frames():
        if frame.stored is None and not list_missing_files(frame.root, [frame.file_name]):
            output.copy_added_image(frame, frame.file_name)
        elif frame.stored not in complete_frames:
            continue
        edits.frames.append(ImportedFrame(frame.file_name, frame.index_name, frame.read_entries))
