"""Reading of a dataset that `generate`, `augment` or `merge` wrote, with any edits of its index files applied."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from ....common.arrays import Mask, RgbImage
from ....common.categories import CATEGORY_IDS, list_custom_categories, sort_categories
from ....common.datasets.masks import decode_mask
from ....common.errors import SitesynthError
from ....common.images import ImageSize, read_image
from ....common.run_directory import DATASET_MANIFEST_NAME, build_damaged_manifest_error, read_manifest
from ..config.schema import OutputConfig
from .annotations import Annotation
from .directory import DATASET_FORMAT_VERSION, RECORD_DIRECTORY_NAME, resolve_dataset_path
from .indexing.snapshot import IndexedFrame, read_index_snapshot
from .split_records import UNLABELLED_INDEX_SUFFIX, SplitRecords, list_augmented_splits
from .writer import read_generated_group


@dataclass(frozen=True)
class FrameRecord:
    """One frame of a dataset.

    Attributes:
        root: The dataset directory.
        split: Such as "train".
        name: A file stem that is unique within the dataset.
        index: A frame index that is unique within the dataset.
        image: The COCO image entry. That of an image added by hand may have only COCO's standard keys.
        annotations: The COCO annotations. Masks are compressed RLEs.
        category_names: The name of each `category_id`.
        renderer_revision: The revision that rendered the frame, or None for an image added by hand.
    """

    root: Path
    split: str
    name: str
    index: int
    image: dict[str, Any]
    annotations: list[Annotation]
    category_names: Mapping[int, str]
    renderer_revision: int | None

    @property
    def path(self) -> Path:
        """The image file."""
        return resolve_dataset_path(self.root, self.image["file_name"])

    @property
    def size(self) -> ImageSize:
        return self.image["width"], self.image["height"]

    def get_category(self, annotation: Annotation) -> str:
        return self.category_names[annotation["category_id"]]

    def pixels(self) -> RgbImage:
        """Read the (H, W, 3) uint8 RGB image."""
        return read_image(self.path)

    def mask(self, annotation: Annotation) -> Mask:
        """Return the (H, W) bool mask of an annotation's visible pixels, or of its box if it has no segmentation."""
        if "segmentation" in annotation:
            return decode_mask(annotation["segmentation"])
        mask = np.zeros(self.size[::-1], bool)
        corners = np.reshape(annotation["bbox"], (2, 2)).cumsum(axis=0)
        (left, top), (right, bottom) = corners.round().clip(0).astype(int)
        mask[top:bottom, left:right] = True
        return mask


class _NamedFrame(NamedTuple):
    frame: IndexedFrame
    split: str
    name: str
    frame_index: int


class DatasetReader:
    """The frames of a dataset directory, including those of a stopped run that no index lists yet.

    Labels are read one frame at a time, unless an index file was edited, in which case it is held in memory.

    Attributes:
        root: The dataset directory.
        manifest: The content of run.json.
        source_format: The format of the source of an augmented dataset, or None for a generated one.
        snapshots: The index groups: one of a generated dataset, or one per split of an augmented one.
    """

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise SitesynthError(f"{root}: no such directory")
        manifest = read_manifest(root / DATASET_MANIFEST_NAME, DATASET_FORMAT_VERSION)
        if not manifest or not (root / RECORD_DIRECTORY_NAME).is_dir():
            raise SitesynthError(f"{root}: not an output of generate, augment or merge; run.json or frames/ is missing")
        self.root = root
        self.manifest = manifest
        self.source_format: str | None = manifest.get("layout")
        if self.source_format:
            groups = [SplitRecords(root, split).read_group() for split in list_augmented_splits(root)]
        else:
            groups = [read_generated_group(root, self.output)]
        self.snapshots = [read_index_snapshot(group) for group in groups]
        self._frames = self._assign_frame_names()

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[FrameRecord]:
        return map(self.read_frame, range(len(self)))

    @cached_property
    def output(self) -> OutputConfig:
        """The `[output]` table of a generated dataset."""
        try:
            return OutputConfig.model_validate(self.manifest["settings"]["output"])
        except (KeyError, TypeError, ValueError) as error:
            raise build_damaged_manifest_error(self.root / DATASET_MANIFEST_NAME) from error

    @cached_property
    def categories(self) -> list[str]:
        """The category names, in order of id."""
        names = [name for snapshot in self.snapshots for name in snapshot.read_categories()]
        has_index = any(snapshot.digests for snapshot in self.snapshots)
        has_edits = any(snapshot.is_edited for snapshot in self.snapshots)
        if not has_index and self.source_format:
            return [*CATEGORY_IDS, *self.custom_categories]
        if not has_index:
            populations = self.manifest["settings"].get("populations", ())
            names += [population["category"] for population in populations if population["label"]]
        if has_edits or not has_index:  # frames that no index lists may have further categories
            for entries in (named.frame.read_entries() for named in self._frames if not named.frame.document):
                names += sorted(set(map(entries.get_category, entries.annotations)).difference(names))
        return list(dict.fromkeys(names)) if has_edits else sort_categories(names)

    @cached_property
    def custom_categories(self) -> list[str]:
        """The custom categories of the records, in order of id. Edits of the indexes do not affect them."""
        return list_custom_categories(name for snapshot in self.snapshots for name in snapshot.group.category_ids)

    def read_frame(self, position: int) -> FrameRecord:
        """Read the frame at `position` in the order of iteration."""
        frame, split, name, frame_index = self._frames[position]
        entries = frame.read_entries()
        return FrameRecord(
            root=self.root,
            split=split,
            name=name,
            index=frame_index,
            image=entries.image,
            annotations=entries.annotations,
            category_names=entries.category_names,
            renderer_revision=entries.renderer_revision,
        )

    def compute_frame_list_digest(self) -> str | None:
        """Return a digest of the frame names and splits, or None if no frame was added, deleted or moved by hand."""
        record_count = sum(len(snapshot.group.frames) for snapshot in self.snapshots)
        frames = [named.frame for named in self._frames]
        has_default_splits = all(frame.stored and frame.stored.index_name == frame.index_name for frame in frames)
        if len(frames) == record_count and has_default_splits:
            return None
        return hashlib.sha256(repr([named[1:] for named in self._frames]).encode()).hexdigest()

    def _assign_frame_names(self) -> list[_NamedFrame]:
        """Give each frame a unique name and index. Those of a frame with a record do not depend on edits."""
        stored_frames = [
            (snapshot.group.split, frame) for snapshot in self.snapshots for frame in snapshot.group.frames
        ]
        if self.source_format:
            stored_frames.sort(key=lambda item: item[1].record_file.split("/"))
            identities = {
                frame.record_file: (f"{split}_{PurePosixPath(frame.name).name}", position)
                for position, (split, frame) in enumerate(stored_frames)
            }
        else:
            identities = {frame.record_file: (frame.name, int(frame.name)) for _, frame in stored_frames}
        used_names = {name for name, _ in identities.values()}
        free_indices = itertools.count(max((index for _, index in identities.values()), default=-1) + 1)

        named_frames = []
        for snapshot in self.snapshots:
            for frame in snapshot.list_frames():
                if frame.stored and frame.stored.record_file in identities:
                    name, frame_index = identities.pop(frame.stored.record_file)
                else:  # added by hand, or listed a second time
                    name, frame_index = PurePosixPath(frame.file_name).stem, next(free_indices)
                    while name in used_names:
                        name += f"_{frame_index}"
                    used_names.add(name)
                split = frame.index_name.removesuffix(UNLABELLED_INDEX_SUFFIX).removesuffix(".json")
                named_frames.append(_NamedFrame(frame, split, name, frame_index))
        return sorted(named_frames, key=lambda named: named.frame_index)
