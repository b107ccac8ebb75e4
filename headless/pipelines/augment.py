"""The `augment` pipeline: insert people, vehicles and custom objects into the frames of a driving dataset."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import Field

from ...addon.core.dataset.directory import lock_dataset_shard
from ...addon.core.dataset.object_counts import format_object_counts
from ...addon.core.dataset.split_records import SplitSummary
from ...addon.core.insertion.augmenter import ModelPool
from ...addon.core.insertion.scenario import Scenario
from ...addon.core.insertion.sources.base import SourceDataset
from ...addon.core.insertion.sources.discovery import open_source_dataset
from ...addon.core.insertion.writer import AugmentedDatasetWriter, check_output_disjoint
from ...addon.core.model_import.importer import ImportedModel
from ...common.cli import logger
from ...common.config import OneOrMany
from ...common.errors import SitesynthError, prefix_errors
from ...common.run_directory import DATASET_MANIFEST_NAME, RunManifest, lock_shared_files
from ..workers.file_import import import_models
from ..workers.messages import AugmentJob, AugmentTask, TaskFailure
from .defaults import DEFAULT_SPLIT
from .option_parsing import parse_category_count, parse_model_table, parse_placement, parse_range, parse_sun_angles
from .options import AnyPath, CommandConfig, FrameSeed, RenderOptions, TextOrNumber, omit_unset_options
from .render_session import RenderSession, WorkerAllocation, allocate_workers, open_render_session

MAX_REPORTED_FAILURES = 10

_CITYSCAPES_PIXEL_COUNT = 2048 * 1024
"""Assumed for the memory estimate, since the frames are read only by the workers."""
_TEXT_PARSERS: dict[str, Callable[[str], Any]] = {
    "people": parse_range,
    "cars": parse_range,
    "distance": parse_range,
    "sun": parse_sun_angles,
}


class AugmentConfig(CommandConfig):
    """The configuration of `run_augment`.

    Attributes:
        source_directory: The directory that contains Cityscapes' leftImg8bit, or KITTI's training.
        output_directory: A new directory outside `source_directory`, or that of a run to resume.
        frame_patterns: Frame names or wildcard patterns. Defaults to all frames of the split.
        scenario: What is inserted, and where. See `build_scenario`.
    """

    source_directory: Annotated[AnyPath, Field(alias="root")]
    output_directory: AnyPath
    split: str = DEFAULT_SPLIT
    frame_patterns: Annotated[OneOrMany[TextOrNumber], Field(alias="only")] = ()
    scenario: Scenario = Scenario()
    seed: FrameSeed = 0
    render: RenderOptions = RenderOptions()


@dataclass(frozen=True)
class AugmentResult:
    """The counts cover the whole split in the output directory, including earlier runs and other shards."""

    output_directory: Path
    frame_count: int
    inserted_counts: Counter[str]
    """The inserted objects that are not ignored, by category."""


def build_scenario(**options: Any) -> Scenario:
    """Build a Scenario from options that are named as its keys. Those that are None or False keep their defaults.

    Ranges and `sun` may be in text form. `place` is a placement or a list of placements, each a mapping,
    "MODEL,X,Y[,YAW[,SCALE]]" or a tuple of those values. `models` is one or a list of paths, [[models]] tables or texts
    for `parse_model_table`. `objects` maps categories to counts, or is one or a list of "CATEGORY=N-M".
    """
    settings = omit_unset_options(options)
    for key, parse in _TEXT_PARSERS.items():
        if isinstance(settings.get(key), str):
            with prefix_errors(key, ValueError):
                settings[key] = parse(settings[key])
    if "place" in settings:
        placements = settings["place"] if isinstance(settings["place"], list) else [settings["place"]]
        with prefix_errors("place", ValueError):
            settings["place"] = [_normalize_placement(placement) for placement in placements]
    if "models" in settings:
        models = settings["models"] if isinstance(settings["models"], list | tuple) else [settings["models"]]
        with prefix_errors("models", ValueError):
            settings["models"] = [_normalize_model(model) for model in models]
    if "objects" in settings:
        with prefix_errors("objects", ValueError):
            settings["objects"] = _normalize_populations(settings["objects"])
    return Scenario.from_layers(settings)


def _normalize_model(model: Any) -> Any:
    if isinstance(model, str):
        return parse_model_table(model)
    return model if isinstance(model, Mapping) else {"path": model}


def _normalize_populations(objects: Any) -> list[Any]:
    if isinstance(objects, Mapping):
        return [{"category": category, "count": count} for category, count in objects.items()]
    items = objects if isinstance(objects, list | tuple) else [objects]
    return [parse_category_count(item) if isinstance(item, str) else item for item in items]


def _normalize_placement(placement: Any) -> Any:
    if isinstance(placement, tuple):
        return parse_placement(",".join(map(str, placement)))
    return parse_placement(placement) if isinstance(placement, str) else placement


def run_augment(config: AugmentConfig) -> AugmentResult:
    """Augment the frames that the output directory lacks, and write the split's index.

    Raises:
        SitesynthError: If an input is invalid. Unreadable frames are reported after all others have been written.
    """
    source = open_source_dataset(config.source_directory.absolute(), config.split, config.scenario.depth_scale)
    frame_names = _select_frame_names(source, config.frame_patterns)
    shard_names = [frame_names[index] for index in config.render.select_frame_indices(len(frame_names))]
    check_output_disjoint(source, frame_names, config.output_directory)
    import_result = import_models(config.scenario.models, config.render.blender)
    import_result.check_complete()
    model_count = len(ModelPool(config.scenario, import_result.models).models)

    root = config.output_directory.absolute()
    manifest = _build_manifest(config, source)
    with lock_dataset_shard(root, f"{source.split}-{config.render.shard_name}") as temporary_directory:
        manifest.check_resumable()
        writer = AugmentedDatasetWriter(root, source, temporary_directory)
        missing_names = writer.prepare_frames(shard_names)
        allocation = allocate_workers(config.render, len(missing_names), _CITYSCAPES_PIXEL_COUNT)
        # In a run with this many objects, each worker is likely to need every model.
        object_count = len(missing_names) * sum(map(sum, config.scenario.count_ranges.values())) / 2
        preload_models = object_count >= allocation.worker_count * model_count
        job = _build_job(config, source, import_result.models, allocation, preload_models)

        with open_render_session(job, config.render, allocation.worker_count) as session:
            _ensure_manifest(manifest, source, session, temporary_directory)
            tasks = (
                AugmentTask(output_directory=root, temporary_directory=temporary_directory, frame_name=name)
                for name in missing_names
            )
            failures = session.render_frames(tasks, len(missing_names), len(shard_names))
        summary = writer.finalize_split(expected_names=frame_names if config.render.is_sharded else ())

    _log_summary(writer, summary)
    _check_no_failures(failures, len(shard_names))
    return AugmentResult(config.output_directory, summary.frame_count, summary.inserted_counts)


def _select_frame_names(source: SourceDataset, patterns: Sequence[str]) -> list[str]:
    """Return, sorted, the frames whose full name equals a pattern or whose last component matches one."""
    names = source.list_frame_names()
    if not names:
        raise SitesynthError(f"{source.root}: the split '{source.split}' has no {source.FORMAT_NAME} frames")
    selected_names: set[str] = set()
    for pattern in patterns or ("*",):
        matches = {name for name in names if name == pattern or fnmatchcase(PurePosixPath(name).name, pattern)}
        if not matches:
            raise SitesynthError(f"--only {pattern}: no frame matches; the first is {PurePosixPath(names[0]).name}")
        selected_names |= matches
    return sorted(selected_names)


def _build_manifest(config: AugmentConfig, source: SourceDataset) -> RunManifest:
    settings = {"seed": config.seed, "layout": source.FORMAT_NAME}
    settings |= config.scenario.model_dump(mode="json", context={"digests": True})
    return RunManifest(
        config.output_directory.absolute() / DATASET_MANIFEST_NAME,
        settings,
        use_digests=True,
        readable_settings=config.scenario.model_dump(mode="json"),
    )


def _ensure_manifest(
    manifest: RunManifest, source: SourceDataset, session: RenderSession, temporary_directory: Path
) -> None:
    """Write the manifest of a new run, unless another shard writes it while the workers start."""
    versions = None if manifest.path.exists() else session.query_versions()
    with lock_shared_files(manifest.path.parent):
        if not manifest.check_resumable():
            manifest.write({"layout": source.FORMAT_NAME, "versions": versions}, temporary_directory)


def _build_job(
    config: AugmentConfig,
    source: SourceDataset,
    imported_models: Sequence[ImportedModel],
    allocation: WorkerAllocation,
    preload_models: bool,
) -> AugmentJob:
    return AugmentJob(
        scenario=config.scenario,
        imported_models=tuple(imported_models),
        source_directory=source.root,
        split=source.split,
        seed=config.seed,
        device=config.render.device,
        thread_count=allocation.thread_count,
        preload_models=preload_models,
    )


def _log_summary(writer: AugmentedDatasetWriter, summary: SplitSummary) -> None:
    inserted_objects = format_object_counts(summary.inserted_counts)
    logger.info("%s contains %d frames. Inserted: %s.", writer.root, summary.frame_count, inserted_objects)
    if summary.failed_placement_count:
        logger.warning("%d frame(s) had no free space, and were copied unchanged.", summary.failed_placement_count)
    if summary.unlabelled_count:
        logger.warning(
            "%d source frame(s) have no labels, so their real objects are not annotated. The inserted ones are in %s",
            summary.unlabelled_count,
            writer.records.unlabelled_index_path.name,
        )
    if summary.frame_count:
        logger.info("Contact sheet: %s", writer.records.contact_sheet_path)


def _check_no_failures(failures: Sequence[TaskFailure], frame_count: int) -> None:
    if not failures:
        return
    lines = [f"{len(failures)} of {frame_count} frames could not be read:"]
    lines += [failure.message for failure in failures[:MAX_REPORTED_FAILURES]]
    if len(failures) > MAX_REPORTED_FAILURES:
        lines.append(f"and {len(failures) - MAX_REPORTED_FAILURES} more, which are logged above")
    raise SitesynthError("\n  ".join(lines))
