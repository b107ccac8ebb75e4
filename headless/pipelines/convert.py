"""The `export` and `merge` pipelines, which write a dataset from existing ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ...addon.core.dataset.export import export_dataset
from ...addon.core.dataset.exporters.source import ExportSource, open_dataset_source, open_pseudo_label_source
from ...addon.core.dataset.merge import merge_datasets
from ...addon.core.dataset.object_counts import format_object_counts
from ...common.cli import logger
from ...common.config import CaseInsensitive, OneOrMany
from ...common.errors import SitesynthError
from ...common.files import check_paths_disjoint, sort_naturally
from ...common.status import report_status
from .fit.layout import FitLayout
from .options import AnyPath, CommandConfig
from .render_session import create_frame_progress_bar


class ExportConfig(CommandConfig):
    """The configuration of `run_export`.

    Attributes:
        dataset: The output directory of `generate`, `augment`, `merge` or `fit`, or one pseudo-label file of a fit.
        output_directory: A new directory outside `dataset`.
        labels: The label type of a COCO or YOLO dataset. Defaults to boxes, the only type of the other formats.
        categories: Defaults to all.
        allow_unlabelled: Also export the frames that may show unlabelled objects of `categories`.
    """

    dataset: AnyPath
    output_directory: AnyPath
    format: CaseInsensitive[Literal["coco", "yolo", "kitti", "voc", "mot", "mp4"]]
    labels: CaseInsensitive[Literal["boxes", "masks", "keypoints"]] | None = None
    categories: OneOrMany[str] = ()
    allow_unlabelled: bool = False


class MergeConfig(CommandConfig):
    """The configuration of `run_merge`.

    Attributes:
        datasets: Shards of one run, or different runs.
        output_directory: A new directory, or that of a merge to resume.
    """

    datasets: Annotated[OneOrMany[AnyPath], Field(min_length=1)]
    output_directory: AnyPath


@dataclass(frozen=True)
class ConversionResult:
    output_directory: Path
    frame_count: int
    skipped_frame_count: int = 0
    """The frames that were not exported because they may show unlabelled objects."""


def run_export(config: ExportConfig) -> ConversionResult:
    """Write a copy of a dataset, or of a fit's pseudo-labelled frames, in another format."""
    result = export_dataset(
        _open_export_source(config),
        config.output_directory,
        config.format,
        config.labels,
        categories=config.categories,
        allow_unlabelled=config.allow_unlabelled,
        progress=create_frame_progress_bar,
    )
    if result.skipped_frame_count:
        logger.warning(
            "Skipped %d frame(s) that may show unlabelled objects; see --categories and --allow-unlabelled.",
            result.skipped_frame_count,
        )
    if config.format == "yolo" and not result.frame_counts["val"]:
        logger.warning("One frame or clip cannot be divided into train and val, and Ultralytics requires both.")
    splits = ", ".join(f"{split}: {count:,}" for split, count in result.frame_counts.items())
    objects = format_object_counts(result.object_counts)
    logger.info("%s contains %d frames (%s) with %s.", config.output_directory, result.frame_count, splits, objects)
    report_status(frame_count=result.frame_count, skipped_frame_count=result.skipped_frame_count)
    return ConversionResult(config.output_directory, result.frame_count, result.skipped_frame_count)


def _open_export_source(config: ExportConfig) -> ExportSource:
    path = _find_pseudo_label_file(config.dataset)
    if path is None:
        return open_dataset_source(config.dataset)
    check_paths_disjoint(config.output_directory, path.parent)
    logger.info("Exporting the model-labelled frames of %s.", path)
    return open_pseudo_label_source(path)


def _find_pseudo_label_file(path: Path) -> Path | None:
    """Return the pseudo-labels of a fit that `path` refers to, or None if it refers to something else.

    `path` may be one round's file, or, for the last round's, the fit's directory or its footage directory.
    """
    path = path.resolve()
    fit = next((layout for layout in map(FitLayout, (path, *path.parents)[:3]) if layout.manifest_path.is_file()), None)
    if fit and path.is_file() and path.parent == fit.footage_directory:
        return path
    if not fit or path not in (fit.root, fit.footage_directory):
        return None
    paths = [fit.pseudo_labels_path, *sort_naturally(fit.footage_directory.glob("train-[0-9]*.json"))]
    if not paths[-1].is_file():
        raise SitesynthError(
            f"{fit.root}: the fit has no pseudo-labels; its synthetic frames are in {fit.synthetic_directory}"
        )
    return paths[-1]


def run_merge(config: MergeConfig) -> ConversionResult:
    """Combine several datasets into one."""
    frame_count = merge_datasets(config.datasets, config.output_directory, create_frame_progress_bar)
    logger.info("%s contains %d frames.", config.output_directory, frame_count)
    return ConversionResult(config.output_directory, frame_count)
