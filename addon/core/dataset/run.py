"""Starting, resuming and finishing a run of `generate` in a dataset directory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ....common.files import write_atomic
from ....common.images import encode_image
from ....common.run_directory import (
    DATASET_MANIFEST_NAME,
    RunManifest,
    build_damaged_manifest_error,
    lock_shared_files,
)
from ..config.schema import SceneConfig
from ..site.backgrounds.loader import load_backgrounds
from ..site.site import Site
from .directory import BACKGROUND_DIRECTORY_NAME, format_background_name, list_missing_files, lock_dataset_shard
from .indexing.snapshot import IndexSnapshot, read_index_snapshot
from .indexing.update import IndexSummary, update_indexes, write_inferred_state
from .records import format_frame_name
from .writer import DatasetWriter, read_generated_group


@dataclass(frozen=True)
class GenerateRun:
    """A run of `generate` whose shard is locked by this process."""

    dataset: DatasetWriter
    categories: Sequence[str]
    background_count: int

    def prepare_frames(self, frame_indices: Iterable[int]) -> list[int]:
        """Check the index files, and return those of `frame_indices` that must be rendered.

        Frames that were deleted from the index by hand are not rendered again.
        """
        with lock_shared_files(self.dataset.root):
            snapshot = read_index_snapshot(read_generated_group(self.dataset.root, self.dataset.output))
            complete_indices = {int(frame.name) for frame in snapshot.group.complete_frames}
            missing_indices = [
                frame_index
                for frame_index in frame_indices
                if frame_index not in complete_indices and not self._is_excluded(frame_index, snapshot)
            ]
            if missing_indices:
                write_inferred_state(snapshot, self.dataset.temporary_directory)
        return missing_indices

    def finalize(self, expected_frames: Iterable[int] = ()) -> IndexSummary:
        """Update the indexes and previews. `expected_frames` are the frame indices of all shards of a sharded run."""
        with lock_shared_files(self.dataset.root):
            group = read_generated_group(self.dataset.root, self.dataset.output)
            expected_names = map(format_frame_name, expected_frames)
            return update_indexes(group, self.categories, self.dataset.temporary_directory, expected_names)

    def _is_excluded(self, frame_index: int, snapshot: IndexSnapshot) -> bool:
        """Return whether the frame was deleted by hand, or would overwrite an image that was added by hand."""
        if not snapshot.is_edited:
            return False
        files = self.dataset.get_frame_files(frame_index)
        file_name = files["file_name"]
        if file_name in snapshot.listed_files and file_name not in snapshot.group.frames_by_file_name:
            existing_files = [name for name in files.values() if (self.dataset.root / name).exists()]
            return existing_files == [file_name]
        return file_name in snapshot.deleted_files


def build_run_manifest(root: Path, scene: SceneConfig, seed: int) -> RunManifest:
    return RunManifest(
        root / DATASET_MANIFEST_NAME,
        settings={"seed": seed} | scene.model_dump(mode="json", context={"digests": True}),
        use_digests=True,
        readable_settings=scene.model_dump(mode="json", exclude_none=True),
    )


@contextmanager
def open_run(root: Path, site: Site, seed: int, shard_name: str, versions: Mapping[str, str]) -> Iterator[GenerateRun]:
    """Lock a shard of the dataset directory `root`, and start or resume a run in it.

    `versions` are stored in a new run.json. They are not part of the run's identity.

    Raises:
        SitesynthError: If the directory has a run with other settings, or other files.
    """
    manifest = build_run_manifest(root, site.scene, seed)
    with lock_dataset_shard(root, shard_name) as temporary_directory:
        with lock_shared_files(root):
            background_count = _initialize_run(manifest, site, versions, temporary_directory)
        yield GenerateRun(
            DatasetWriter(root, site.scene.output, temporary_directory), site.categories, background_count
        )


def _initialize_run(manifest: RunManifest, site: Site, versions: Mapping[str, str], temporary_directory: Path) -> int:
    """Check or write run.json, write the backgrounds if any is missing, and return their number."""
    background_directory = manifest.path.parent / BACKGROUND_DIRECTORY_NAME
    saved_run = manifest.check_resumable()
    if saved_run:
        background_count = saved_run.get("backgrounds")
        if not isinstance(background_count, int):
            raise build_damaged_manifest_error(manifest.path)
        if not list_missing_files(background_directory, map(format_background_name, range(background_count))):
            return background_count

    temporary_paths = []
    for background_index, background in enumerate(load_backgrounds(site)):
        temporary_path = temporary_directory / format_background_name(background_index)
        write_atomic(temporary_path, encode_image(background, ".png"), temporary_directory)
        temporary_paths.append(temporary_path)
    # The manifest is written only now, so that after an invalid background a corrected command can use the directory.
    if not saved_run:
        details = {
            "backgrounds": len(temporary_paths),
            "stand_in_background": not site.scene.backgrounds,
            "versions": dict(versions),
        }
        manifest.write(details, temporary_directory)
    background_directory.mkdir(exist_ok=True)
    for temporary_path in temporary_paths:
        temporary_path.replace(background_directory / temporary_path.name)
    return len(temporary_paths)
