"""Adding newly rendered frames to the index files of a group, and refreshing its previews."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..directory import list_missing_files
from .coco_writer import GeneratedIndex
from .editor import ImportedEdits, IndexEditor
from .group import IndexGroup
from .report import write_previews
from .snapshot import IndexedFrame, IndexSnapshot, read_index_snapshot
from .state import IndexState, write_index_state


@dataclass(frozen=True)
class IndexSummary:
    """The frames that the index files of a group list, and their objects that are not ignored, by category."""

    frames: list[IndexedFrame]
    object_counts: Counter[str]

    @property
    def frame_count(self) -> int:
        return len(self.frames)


def write_inferred_state(snapshot: IndexSnapshot, temporary_directory: Path) -> None:
    """Store an inferred state before frames are rendered, since new records would change the inference.

    The caller must hold the lock of the shared files.
    """
    if snapshot.digests and not snapshot.has_stored_state:
        write_index_state(snapshot.group.root, snapshot.state, temporary_directory)


def update_indexes(
    group: IndexGroup,
    categories: Sequence[str],
    temporary_directory: Path,
    expected_frames: Iterable[str] = (),
    edits: ImportedEdits | None = None,
) -> IndexSummary:
    """Index the complete frames of `group`, whichever shard rendered them, and write its contact sheet and report.

    Index files without edits are rebuilt from the records. Otherwise, pending frames are appended. A file whose content
    would not change is not written.

    Args:
        group: It must have been listed under `lock_shared_files`, which the caller still holds.
        categories: The categories of new index files.
        temporary_directory: Where files are written before they are renamed.
        expected_frames: The names of the frames of all shards of the run. `merge` reports those that no input has.
        edits: Those of the inputs of `merge`.
    """
    snapshot = read_index_snapshot(group)
    if snapshot.is_edited or edits:
        summary, state = _extend_indexes(snapshot, categories, temporary_directory, edits or ImportedEdits())
    else:
        summary, state = _rebuild_indexes(snapshot, categories, temporary_directory)

    has_previews = group.contact_sheet_path.exists() and group.report_path.exists()
    if not snapshot.has_stored_state and state.digests and state == snapshot.state and has_previews:
        return summary  # a finished dataset of release 0.5.0 stays as it is

    indexed_files = set(state.indexed_files)
    indexed_names = {frame.name for frame in group.frames if frame.file_name in indexed_files}
    missing_frames = sorted({*snapshot.state.missing_frames, *expected_frames} - indexed_names)
    write_index_state(group.root, state.model_copy(update={"missing_frames": missing_frames}), temporary_directory)
    preview_frames = summary.frames
    if not state.digests:  # an edited index may list images that no longer exist
        preview_frames = [frame for frame in preview_frames if not list_missing_files(group.root, [frame.file_name])]
    write_previews(group, preview_frames, temporary_directory)
    return summary


def _rebuild_indexes(
    snapshot: IndexSnapshot, categories: Sequence[str], temporary_directory: Path
) -> tuple[IndexSummary, IndexState]:
    group, frames = snapshot.group, snapshot.group.complete_frames
    categories = [*categories, *snapshot.read_categories()]
    file_names = {frame.file_name for frame in frames}
    digests = {}
    annotation_count = 0
    object_counts: Counter[str] = Counter()
    for name in group.descriptions:
        numbered_frames = [
            (position + 1 if group.is_augmented else int(frame.name) + 1, frame)
            for position, frame in enumerate(frames)
            if frame.index_name == name
        ]
        if group.is_augmented and not numbered_frames and name not in snapshot.digests:
            continue
        first_annotation_id = 1 if group.is_augmented else annotation_count + 1
        index = GeneratedIndex(group, name, categories, numbered_frames, first_annotation_id)
        is_current = file_names == snapshot.listed_files and index.compute_digest() == snapshot.digests.get(name)
        digests[name] = snapshot.digests[name] if is_current else index.write(temporary_directory)
        annotation_count += index.annotation_count
        object_counts += index.object_counts
    indexed_frames = [IndexedFrame(group.root, frame.file_name, frame.index_name, frame) for frame in frames]
    state = IndexState(split=group.split, digests=digests, indexed_files=sorted(file_names))
    return IndexSummary(indexed_frames, object_counts), state


def _extend_indexes(
    snapshot: IndexSnapshot, categories: Sequence[str], temporary_directory: Path, edits: ImportedEdits
) -> tuple[IndexSummary, IndexState]:
    editor = IndexEditor(snapshot, categories)
    editor.import_edits(edits)
    editor.add_pending_frames()
    for document in editor.documents.values():
        if document.is_modified:
            document.write(temporary_directory)

    listed_files = editor.listed_files
    updated = replace(snapshot, documents=editor.documents, listed_files=listed_files)
    frames = [frame for frame in updated.list_frames() if frame.document]
    object_counts = sum((document.count_objects() for document in editor.documents.values()), Counter[str]())
    state = IndexState(split=snapshot.group.split, indexed_files=sorted(listed_files | editor.deleted_files))
    return IndexSummary(frames, object_counts), state
