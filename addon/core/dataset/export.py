"""Export of a dataset for other trainers, which need no knowledge of ignore regions to train on it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from ....common.errors import SitesynthError
from ....common.files import check_paths_disjoint, open_atomic
from ....common.run_directory import DATASET_MANIFEST_NAME, RunManifest
from .directory import lock_dataset_shard
from .exporters.base import Exporter, FileContents, encode_lines
from .exporters.coco import CocoExporter
from .exporters.ignored_pixels import encode_exported_image
from .exporters.kitti import KittiExporter, check_pinhole_cameras
from .exporters.mot import build_sequence_maps, check_clips_complete, iter_sequence_files
from .exporters.mp4 import write_clip_video
from .exporters.plan import ExportPlan, build_export_plan, check_image_exists, drop_ignored_annotations
from .exporters.source import ExportSource
from .exporters.voc import VocExporter
from .exporters.yolo import YoloExporter
from .object_counts import format_object_counts
from .thread_pool import ProgressWrapper, map_in_threads

_EXPORTERS: dict[str, type[Exporter]] = {
    "coco": CocoExporter,
    "yolo": YoloExporter,
    "kitti": KittiExporter,
    "voc": VocExporter,
}
_CLIP_FORMATS = ("mot", "mp4")
_BOX_ONLY_FORMATS = ("kitti", "voc", *_CLIP_FORMATS)


@dataclass(frozen=True)
class ExportResult:
    """What was exported.

    Attributes:
        frame_counts: By split.
        object_counts: By category.
        skipped_frame_count: The frames that were left out because they may show unlabelled objects.
    """

    frame_counts: Counter[str]
    object_counts: Counter[str]
    skipped_frame_count: int

    @property
    def frame_count(self) -> int:
        return self.frame_counts.total()


def export_dataset(
    source: ExportSource,
    output_directory: Path,
    format: str,
    labels: str | None = None,
    *,
    categories: Sequence[str] = (),
    allow_unlabelled: bool = False,
    progress: ProgressWrapper | None = None,
) -> ExportResult:
    """Write the frames of `source` in another format, with ignored objects and regions removed from the images.

    The formats for clips keep the images unchanged, since inpainting would flicker.

    Args:
        source: The frames.
        output_directory: A new directory, or that of an export of the same frames in the same format.
        format: "coco", "yolo", "kitti" or "voc", or for clips also "mot" or "mp4".
        labels: "boxes", which is the default, or for COCO and YOLO also "masks" or "keypoints".
        categories: Defaults to all.
        allow_unlabelled: Also export the frames that may show unlabelled objects of `categories`.
        progress: Wraps the iteration over the frames.
    """
    check_paths_disjoint(output_directory, source.path)
    labels = labels or "boxes"
    plan = build_export_plan(
        source,
        categories,
        allow_unlabelled=allow_unlabelled,
        requires_validation=format == "yolo",
        requires_clips=format in _CLIP_FORMATS,
    )
    _check_label_type(plan, format, labels)
    if format == "mot":
        check_clips_complete(plan)
    if format == "kitti":
        check_pinhole_cameras(plan)
    details = {"export": format, "labels": labels}
    # The files of a frame that is no longer exported, or is now in another split, would remain in the directory.
    identity = {
        **source.identity,
        "categories": list(plan.categories) if categories else None,
        "skipped frames": plan.skipped_positions or None,
        "held-out frames": plan.reassigned_positions or None,
    }
    manifest = RunManifest(output_directory / DATASET_MANIFEST_NAME, identity | details, use_digests=True)
    result = ExportResult(Counter(plan.splits.values()), plan.object_counts, len(plan.skipped_positions))

    with lock_dataset_shard(output_directory, "export") as temporary_directory:
        if not manifest.check_resumable():
            manifest.write(details, temporary_directory)
        write_files = partial(_write_files, output_directory, temporary_directory)
        write_files({"README.md": _build_readme(source, result, format)})
        if format == "mp4":
            for clip in _iter_clips(plan, progress):
                write_clip_video(plan, clip, output_directory)
        elif format == "mot":
            for contents in chain.from_iterable(
                iter_sequence_files(plan, clip) for clip in _iter_clips(plan, progress)
            ):
                write_files(contents)
            write_files(build_sequence_maps(plan))
        else:
            exporter = _EXPORTERS[format](plan, labels)
            map_in_threads(
                lambda position: write_files(_build_frame_files(plan, exporter, position)), list(plan.splits), progress
            )
            write_files(exporter.build_shared_files())
    return result


def _iter_clips(plan: ExportPlan, progress: ProgressWrapper | None) -> Iterable[Any]:
    return progress(plan.clips, total=len(plan.clips), unit="clip") if progress else plan.clips


def _check_label_type(plan: ExportPlan, format: str, labels: str) -> None:
    path = plan.source.path
    if labels != "boxes" and format in _BOX_ONLY_FORMATS:
        raise SitesynthError(f"--labels {labels} requires --format coco or yolo, got --format {format}")
    if labels == "keypoints" and "person" not in plan.categories:
        categories = ", ".join(plan.categories)
        raise SitesynthError(f"{path}: --labels keypoints requires the category person, got {categories}")
    if labels == "masks" and plan.box_only_count:
        raise SitesynthError(f"{path}: {plan.box_only_count} of its objects have no masks; export with --labels boxes")


def _build_frame_files(plan: ExportPlan, exporter: Exporter, position: int) -> FileContents:
    """Build the files of a frame. The image is last, so that no reader finds it without its labels."""
    frame = plan.read_frame(position)
    check_image_exists(frame)
    image_file = exporter.get_image_file(frame)
    image = encode_exported_image(frame, PurePosixPath(image_file).suffix)
    return exporter.build_label_files(drop_ignored_annotations(frame)) | {image_file: [image]}


def _build_readme(source: ExportSource, result: ExportResult, format: str) -> list[bytes]:
    lines = [
        f"{source.description}.",
        f"It has {result.frame_count:,} frames with {format_object_counts(result.object_counts)}.",
    ]
    if format not in _CLIP_FORMATS:
        lines.append("Ignored objects and regions were inpainted, and have no annotations.")
    return encode_lines(lines)


def _write_files(output_directory: Path, temporary_directory: Path, contents: FileContents) -> None:
    for file_name, chunks in contents.items():
        with open_atomic(output_directory / file_name, temporary_directory) as file:
            file.writelines(chunks)
