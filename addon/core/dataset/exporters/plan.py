"""The selection of the categories and frames of an export, and their assignment to splits."""

import math
import shlex
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from .....common.categories import list_exported_names, normalize_category
from .....common.datasets.partial_labels import find_unlabelled_categories
from .....common.errors import SitesynthError
from ..directory import list_missing_files
from ..reader import FrameRecord
from .source import ExportSource

VALIDATION_FRACTION = 0.2
"""Of the frames of a split that has to be divided into train and val."""

_TRAINING_SPLIT_RANKS = {"train": -1, "val": 1, "test": 2}
"""The split of the lowest rank is trained on. Others, such as KITTI's "trainval", have rank 0."""


@dataclass(frozen=True)
class ExportClip:
    """The exported frames of one clip.

    Attributes:
        index: The index of the clip in the dataset.
        split: That of its first frame.
        frame_rate: In frames per second.
        positions: The position in the source of each frame, by its index in the clip.
    """

    index: int
    split: str
    frame_rate: float
    positions: dict[int, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"clip-{self.index:04d}"


@dataclass
class ExportPlan:
    """What is exported from `source`.

    Attributes:
        source: The input.
        categories: The exported categories, in order of class index.
        splits: The output split of each exported frame, by its position in `source`, in ascending order.
        object_counts: The number of exported objects by category.
        box_only_count: The number of those objects that have no mask.
        skipped_positions: The frames that may show unlabelled objects of `categories`.
        reassigned_positions: The frames whose output split differs from that in `source`.
        clips: The clips that exported frames belong to.
    """

    source: ExportSource
    categories: Sequence[str]
    splits: dict[int, str] = field(default_factory=dict)
    object_counts: Counter[str] = field(default_factory=Counter)
    box_only_count: int = 0
    skipped_positions: list[int] = field(default_factory=list)
    reassigned_positions: list[int] = field(default_factory=list)
    clips: list[ExportClip] = field(default_factory=list)

    @cached_property
    def class_names(self) -> dict[str, str]:
        """The name that each of `categories` has in the exported files."""
        return dict(zip(self.categories, list_exported_names(self.categories), strict=True))

    @property
    def split_names(self) -> list[str]:
        return list(dict.fromkeys(self.splits.values()))

    def read_frame(self, position: int) -> FrameRecord:
        """Read a frame with its output split, and with the annotations of `categories`, including ignored ones."""
        frame = self.source.read_frame(position)
        annotations = [entry for entry in frame.annotations if frame.get_category(entry) in self.categories]
        return replace(frame, split=self.splits[position], annotations=annotations)

    def iter_split_frames(self, split: str) -> Iterator[FrameRecord]:
        """Yield the frames of an output split, without their ignored annotations."""
        for position, frame_split in self.splits.items():
            if frame_split == split:
                yield drop_ignored_annotations(self.read_frame(position))

    def iter_clip_frames(self, clip: ExportClip) -> Iterator[FrameRecord]:
        """Yield the frames of a clip in order of time, with their ignored annotations."""
        for _, position in sorted(clip.positions.items()):
            frame = self.read_frame(position)
            check_image_exists(frame)
            yield frame


def check_image_exists(frame: FrameRecord) -> None:
    if list_missing_files(frame.path.parent, [frame.path.name]):
        raise SitesynthError(f"{frame.path}: the image is missing or empty")


def drop_ignored_annotations(frame: FrameRecord) -> FrameRecord:
    return replace(frame, annotations=[annotation for annotation in frame.annotations if not annotation["iscrowd"]])


def build_export_plan(
    source: ExportSource,
    categories: Sequence[str],
    *,
    allow_unlabelled: bool,
    requires_validation: bool,
    requires_clips: bool = False,
) -> ExportPlan:
    """Read the labels of all frames, and select those in which every object of `categories` has an annotation.

    Args:
        source: The input.
        categories: Defaults to all categories of `source`.
        allow_unlabelled: Also select the frames that may show objects without an annotation.
        requires_validation: Whether the format needs both a train and a val split.
        requires_clips: Whether the format has only clips, so that other frames are left out.

    Raises:
        SitesynthError: If a category does not exist, or no frame is selected.
    """
    plan = ExportPlan(source, _select_categories(source, categories))
    labelled_category_sets = set()
    clips: dict[int, ExportClip] = {}
    for position in range(source.frame_count):
        frame = source.read_frame(position)
        clip_index = frame.image.get("clip")
        if requires_clips and clip_index is None:
            continue
        unlabelled_categories = find_unlabelled_categories(
            plan.categories,
            frame.image.get("labelled_categories"),
            frame.image.get("real_objects_labelled"),
            frame.image.get("unlabelled_categories", ()),
        )
        if unlabelled_categories and not allow_unlabelled:
            plan.skipped_positions.append(position)
            labelled_category_sets.add(tuple(name for name in plan.categories if name not in unlabelled_categories))
            continue
        plan.splits[position] = frame.split
        if clip_index is not None:
            clip = clips.setdefault(clip_index, ExportClip(clip_index, frame.split, frame.image["fps"]))
            clip.positions[frame.image["clip_frame"]] = position
        for annotation in drop_ignored_annotations(frame).annotations:
            if (category := frame.get_category(annotation)) in plan.categories:
                plan.object_counts[category] += 1
                plan.box_only_count += "segmentation" not in annotation

    plan.clips = list(clips.values())

    if not source.frame_count:
        raise SitesynthError(f"{source.path}: the dataset has no frames")
    if requires_clips and not plan.splits and not plan.skipped_positions:
        raise SitesynthError(f"{source.path}: the dataset has no clips; create them with generate --clips")
    if not plan.splits:
        options = [f"--categories {shlex.join(names)}" for names in sorted(labelled_category_sets) if names]
        remedy = f"Export with {' or with '.join(options)}" if options else "Augment frames that have labels"
        raise SitesynthError(
            f"{source.path}: the dataset has no frame whose objects are all labelled, and other trainers would learn "
            f"unlabelled ones as background. {remedy}, or add --allow-unlabelled if the frames show no such object"
        )
    if requires_validation or not source.has_splits:
        _ensure_train_and_val_splits(plan)
    return plan


def _select_categories(source: ExportSource, requested_names: Sequence[str]) -> list[str]:
    names = {normalize_category(name): name for name in source.categories}
    for name in requested_names:
        if normalize_category(name) not in names:
            raise SitesynthError(f"{source.path}: there is no category '{name}', only {', '.join(source.categories)}")
    return list(dict.fromkeys(names[normalize_category(name)] for name in requested_names)) or list(source.categories)


def _ensure_train_and_val_splits(plan: ExportPlan) -> None:
    """Make one split "train" if there is none, and hold out its last frames if there is no other "val".

    The last frames are taken, since evenly spaced frames of a recording are near-duplicates of training frames.
    For the same reason a clip is never divided.
    """
    training_split = min(plan.split_names, key=lambda name: _TRAINING_SPLIT_RANKS.get(name, 0))
    positions = [position for position, split in plan.splits.items() if split == training_split]
    training_count = len(positions)
    if training_split == "val" or "val" not in plan.split_names:
        training_count = max(training_count - math.ceil(VALIDATION_FRACTION * len(positions)), 1)
        training_count = _move_to_clip_boundary(training_count, positions, plan.clips)
    for index, position in enumerate(positions):
        split = "train" if index < training_count else "val"
        if split != training_split:
            plan.splits[position] = split
            plan.reassigned_positions.append(position)


def _move_to_clip_boundary(index: int, positions: Sequence[int], clips: Sequence[ExportClip]) -> int:
    """Move an index in `positions` that is inside a clip to the clip's start or, for the first clip, past its end."""
    for clip in clips:
        first_index = bisect_left(positions, min(clip.positions.values()))
        end_index = bisect_right(positions, max(clip.positions.values()))
        if first_index < index < end_index:
            return first_index or end_index
    return index
