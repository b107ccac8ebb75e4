"""Merging of different runs of `generate`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from .....common.categories import CATEGORY_IDS, MAX_CUSTOM_CATEGORIES, assign_category_ids
from .....common.errors import SitesynthError
from .....common.files import write_atomic
from .....common.run_directory import (
    DATASET_MANIFEST_NAME,
    RunManifest,
    lock_shared_files,
)
from ..annotations import Annotation, build_keypoint_fields
from ..directory import (
    BACKGROUND_DIRECTORY_NAME,
    format_background_name,
)
from ..indexing.editor import ImportedEdits, ImportedFrame
from ..indexing.group import IndexGroup, StoredFrame
from ..indexing.snapshot import IndexedFrame, IndexSnapshot
from ..indexing.update import update_indexes
from ..reader import DatasetReader
from ..records import FrameEntries, read_record, write_record
from ..thread_pool import map_in_threads
from ..writer import SPLITS, DatasetWriter, read_generated_group
from .category_ids import renumber_categories, renumber_semantic_mask
from .completeness import check_shards_complete
from .output import MergeOutput, compute_run_digest, list_record_categories, list_rendered_categories

_MATCHING_OUTPUT_KEYS = ("images", "depth", "val_share")
"""The keys of `[output]` in which different runs must agree."""


def merge_runs(runs: Sequence[Sequence[DatasetReader]], output: MergeOutput) -> int:
    """Merge different runs, each a list of shards. Frames are renumbered, and keep their splits."""
    first_shards = [shards[0] for shards in runs]
    custom_categories = list_record_categories(itertools.chain(*runs))
    if (category_count := len(custom_categories)) > MAX_CUSTOM_CATEGORIES:
        raise SitesynthError(f"at most {MAX_CUSTOM_CATEGORIES} custom categories can be merged, got {category_count}")
    categories = list_rendered_categories(first_shards, custom_categories)
    _check_runs_compatible(first_shards, categories)
    for shards in runs:
        check_shards_complete(shards)
    _open_merged_manifest(runs, output)
    # Each frame takes the next index that belongs to its split, so the length of the runs' clips no longer matters.
    still_output = first_shards[0].output.model_copy(update={"clip_duration_s": None})
    writer = DatasetWriter(output.root, still_output, output.temporary_directory)
    free_indices = {split: _iter_split_indices(writer, split) for split in SPLITS}

    with lock_shared_files(output.root):
        existing_group = read_generated_group(output.root, writer.output)
        output.check_indexes(existing_group)
        complete_indices = {int(frame.name) for frame in existing_group.complete_frames}
        edits = ImportedEdits()
        background_offset = clip_offset = 0
        for run_index, shards in enumerate(runs):
            stored_frames = sorted(
                {frame for shard in shards for frame in _get_group(shard).frames}, key=attrgetter("name")
            )
            labelled_categories = list_rendered_categories(shards, custom_categories)
            importer = _RunImporter(
                writer,
                output,
                frame_indices={frame.name: next(free_indices[Path(frame.index_name).stem]) for frame in stored_frames},
                background_offset=background_offset,
                clip_offset=clip_offset,
                custom_categories=custom_categories,
                labelled_categories=labelled_categories,
                new_categories=[name for name in categories if name not in labelled_categories],
                added_directory=f"added/{run_index}",
            )
            background_offset += importer.copy_backgrounds(shards[0])
            clip_offset += _count_clips(shards)
            importer.copy_frames(shards, complete_indices)
            for shard in shards:
                importer.collect_edits(shard.snapshots[0], edits)
        group = read_generated_group(output.root, writer.output)
        return update_indexes(group, categories, output.temporary_directory, edits=edits).frame_count


def _get_group(generated_dataset: DatasetReader) -> IndexGroup:
    return generated_dataset.snapshots[0].group


def _count_clips(shards: Sequence[DatasetReader]) -> int:
    """Return one more than the highest clip index of a run, or of an earlier merge, whose manifest records it."""
    output = shards[0].output
    if output.clip_duration_s is None:
        return shards[0].manifest.get("clips", 0)
    last_index = max((int(frame.name) for shard in shards for frame in _get_group(shard).frames), default=-1)
    return last_index // output.frames_per_clip + 1


def _iter_split_indices(writer: DatasetWriter, split: str) -> Iterator[int]:
    return (frame_index for frame_index in itertools.count() if writer.get_split(frame_index) == split)


def _check_runs_compatible(datasets: Sequence[DatasetReader], categories: Sequence[str]) -> None:
    for dataset in datasets:
        if dataset.source_format:
            raise SitesynthError(f"{dataset.root}: augmented frames merge only with other shards of the same run")
    expected_settings = datasets[0].output.model_dump()
    for dataset in datasets:
        settings = dataset.output.model_dump()
        for key in _MATCHING_OUTPUT_KEYS:
            if settings[key] != expected_settings[key]:
                raise SitesynthError(
                    f"{dataset.root}: output.{key} must be {expected_settings[key]}, as in {datasets[0].root}, "
                    f"got {settings[key]}"
                )
        for name in _list_unlabelled_categories(dataset):
            if name in categories and name not in dataset.categories:
                raise SitesynthError(f"{dataset.root}: it shows a {name} with no label, which another dataset labels")


def _list_unlabelled_categories(dataset: DatasetReader) -> list[str]:
    populations = dataset.manifest["settings"].get("populations", ())
    return sorted({population["category"] for population in populations if not population["label"]})


def _open_merged_manifest(runs: Sequence[Sequence[DatasetReader]], output: MergeOutput) -> None:
    """Write the run.json of merged runs, or check that an existing one is of the same runs and frames."""
    first_shards = [shards[0] for shards in runs]
    record_names = [
        sorted({Path(frame.record_file).name for shard in shards for frame in _get_group(shard).frames})
        for shards in runs
    ]
    run_digests = [compute_run_digest(shard, shard.manifest.get("digests")) for shard in first_shards]
    unlabelled_populations = [
        {"category": name, "label": False} for shard in first_shards for name in _list_unlabelled_categories(shard)
    ]
    manifest = RunManifest(
        output.root / DATASET_MANIFEST_NAME,
        settings={"seed": None, "merged runs": run_digests, "merged frames": record_names},
        use_digests=True,
        readable_settings={
            "output": first_shards[0].output.model_dump(mode="json", exclude={"size", "clip_duration_s", "frame_rate"}),
            "populations": unlabelled_populations,
        },
    )
    if not manifest.check_resumable():
        details: dict[str, Any] = {"merged": [shard.manifest for shard in first_shards]}
        if clip_count := sum(map(_count_clips, runs)):
            details["clips"] = clip_count
        manifest.write(details, output.temporary_directory)


@dataclass(frozen=True)
class _RunImporter:
    """Copies one of several runs to the output.

    Attributes:
        writer: The writer of the output.
        output: The output directory.
        frame_indices: The new index of each frame, by its name in the run.
        background_offset: The new index of the run's first background.
        clip_offset: The new index of the run's first clip.
        custom_categories: Those of the output, in order of id.
        labelled_categories: The categories of the run. Its backgrounds may show unlabelled objects of any other.
        new_categories: The categories that only other runs have.
        added_directory: Where the images that were added by hand are copied, relative to the output.
    """

    writer: DatasetWriter
    output: MergeOutput
    frame_indices: dict[str, int]
    background_offset: int
    clip_offset: int
    custom_categories: Sequence[str]
    labelled_categories: list[str]
    new_categories: Sequence[str]
    added_directory: str

    def copy_backgrounds(self, shard: DatasetReader) -> int:
        """Copy the backgrounds of the run, and return their number."""
        paths = sorted((shard.root / BACKGROUND_DIRECTORY_NAME).glob("*.png"))
        for background_index, path in enumerate(paths, self.background_offset):
            self.output.copy_file(path, f"{BACKGROUND_DIRECTORY_NAME}/{format_background_name(background_index)}")
        return len(paths)

    def copy_frames(self, shards: Sequence[DatasetReader], complete_indices: set[int]) -> None:
        """Copy each complete frame once, unless its new index is in `complete_indices`."""
        frames = {
            frame.name: (shard.root, frame)
            for shard in shards
            for frame in _get_group(shard).complete_frames
            if self.frame_indices[frame.name] not in complete_indices
        }
        map_in_threads(lambda item: self._copy_frame(*item), list(frames.values()), self.output.progress)

    def collect_edits(self, snapshot: IndexSnapshot, edits: ImportedEdits) -> None:
        if not snapshot.is_edited:
            return
        for stored in snapshot.group.frames:
            if stored.file_name in snapshot.deleted_files:
                edits.deleted_files.add(self._get_new_files(stored)["file_name"])
        for frame in snapshot.list_frames():
            if frame.stored:
                file_name = self._get_new_files(frame.stored)["file_name"]
            else:
                file_name = f"{self.added_directory}/{frame.file_name}"
                self.output.copy_added_image(frame, file_name)
            read_entries = partial(self._read_edited_entries, frame, file_name)
            edits.frames.append(ImportedFrame(file_name, frame.index_name, read_entries))

    def _get_new_files(self, frame: StoredFrame) -> dict[str, str]:
        return self.writer.get_frame_files(self.frame_indices[frame.name])

    def _copy_frame(self, root: Path, frame: StoredFrame) -> None:
        entries = read_record(root / frame.record_file)
        category_ids = assign_category_ids([*CATEGORY_IDS, *self.custom_categories])
        changed_ids = {
            old_id: category_ids[name]
            for old_id, name in entries.category_names.items()
            if old_id != category_ids[name]
        }
        for file_name, (key, new_file_name) in zip(frame.files, self._get_new_files(frame).items(), strict=True):
            if key == "semantic_file" and changed_ids:
                content = renumber_semantic_mask(root / file_name, changed_ids)
                write_atomic(self.output.root / new_file_name, content, self.output.temporary_directory)
            else:
                self.output.copy_file(root / file_name, new_file_name)
        entries = self._renumber_entries(frame, renumber_categories(entries, category_ids))
        record_path = self.writer.get_record_path(self.frame_indices[frame.name])
        write_record(
            record_path,
            entries.image,
            entries.annotations,
            self.output.temporary_directory,
            entries.renderer_revision,
            self.custom_categories,
        )

    def _read_edited_entries(self, frame: IndexedFrame, file_name: str) -> FrameEntries:
        entries = frame.read_entries()
        if frame.stored:
            return self._renumber_entries(frame.stored, entries)
        return replace(entries, image=self._add_labelled_categories(entries.image) | {"file_name": file_name})

    def _add_labelled_categories(self, image: dict[str, Any]) -> dict[str, Any]:
        """Add the run's categories to an image entry, unless an earlier merge has recorded the image's own."""
        labelled_categories = image.get("labelled_categories", self.labelled_categories)
        image = image | {"labelled_categories": labelled_categories}
        # Readers cannot otherwise tell a custom category of another run from one that was added by hand.
        if unlabelled_categories := [name for name in self.custom_categories if name not in labelled_categories]:
            image["unlabelled_categories"] = unlabelled_categories
        return image

    def _renumber_entries(self, frame: StoredFrame, entries: FrameEntries) -> FrameEntries:
        image_id = self.frame_indices[frame.name] + 1
        background_index = entries.image["background"]
        if background_index is not None:
            background_index += self.background_offset
        image = self._add_labelled_categories(entries.image)
        image |= self._get_new_files(frame) | {"id": image_id, "background": background_index}
        if "clip" in image:
            image["clip"] += self.clip_offset
        category_names = dict(entries.category_names)
        existing_ids = {name: category_id for category_id, name in category_names.items()}
        category_ids = {}
        for name in self.new_categories:  # only an edited index lacks some, and its ids are resolved by name later
            category_id = existing_ids.get(name, max(category_names, default=0) + 1)
            category_ids[name], category_names[category_id] = category_id, name
        annotations = [*entries.annotations, *_iter_ignore_regions(entries.annotations, category_ids)]
        return replace(
            entries,
            image=image,
            annotations=[annotation | {"image_id": image_id} for annotation in annotations],
            category_names=category_names,
        )


def _iter_ignore_regions(annotations: Sequence[Annotation], category_ids: dict[str, int]) -> Iterator[Annotation]:
    """Yield a frame's ignore regions for further categories, since a scene's regions apply to every category."""
    regions = {
        annotation["segmentation"]["counts"]: annotation
        for annotation in annotations
        if annotation["iscrowd"] and "segmentation" in annotation and "instance_id" not in annotation
    }
    for region in regions.values():
        fields = {key: region[key] for key in ("bbox", "area", "segmentation", "iscrowd") if key in region}
        for name, category_id in category_ids.items():
            yield fields | {"category_id": category_id} | build_keypoint_fields(name, None)
