"""The experiment on driving frames: Tables I and II of the paper on augmented Cityscapes."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ....adaptation.config import ApplyAdapterConfig, GanConfig, TrainAdapterConfig, build_gan_config
from ....common.config import normalize_case
from ....common.datasets.reader import read_dataset
from ....common.datasets.records import Dataset
from ....common.errors import SitesynthError, prefix_errors
from ....evaluation.config import TrainConfig
from ....evaluation.training.mixture import build_mixture
from ..augment import AugmentConfig, run_augment
from .config import StudyConfig
from .directory import StudyDirectory, open_study_directory
from .process_pool import TaskStep
from .report import write_report
from .training import build_study_train_config, check_splits_disjoint, describe_train_config, resolve_sizes

INSTANCE_MODEL = "mask-rcnn"
SEMANTIC_MODEL = "deeplab"
ADAPTATION_TASK_NAME = "adaptation"
CHART_METRICS = ("AP person", "IoU person", "mIoU")


def run_insertion_experiment(config: StudyConfig) -> str:
    """Train and score both models on real, augmented and adapted frames, and return the report's Markdown."""
    train_split = read_dataset(config.real_dataset, default_split="train")
    test_split = read_dataset(config.real_dataset, default_split="val")
    _check_inputs(config, train_split, test_split)
    gan_config = _build_gan_config(config)
    train_configs = {
        model: resolve_sizes(build_study_train_config(config, model), train_split, config.categories)
        for model in (INSTANCE_MODEL, SEMANTIC_MODEL)
    }
    categories = build_mixture([train_split], train_configs[INSTANCE_MODEL], categories=config.categories).categories
    if "person" not in categories:
        raise SitesynthError(f"--categories must include person, got {', '.join(categories)}")

    inserted_directory = config.output_directory / "data" / "inserted"
    adapted_directory = config.output_directory / "data" / "adapted"
    dataset_paths = {
        "Real": config.real_dataset,
        "Real+inserted": inserted_directory,
        "Real+adapted": adapted_directory,
    }
    settings = {model: train_config.model_dump(mode="json") for model, train_config in train_configs.items()}
    with open_study_directory(config, settings | {"categories": categories}) as directory:
        augment_config = AugmentConfig(
            source_directory=config.real_dataset,
            output_directory=inserted_directory,
            split=train_split.path.name,
            render=config.render_options,
        )
        run_augment(augment_config)
        for row, dataset_path in dataset_paths.items():
            if dataset_path == adapted_directory:
                _run_adaptation(directory, config, gan_config, inserted_directory, adapted_directory)
            for seed_offset in range(config.seed_count):
                for model, train_config in train_configs.items():
                    run_name = _format_run_name(row, model, seed_offset)
                    directory.enqueue_training(run_name, dataset_path, train_config, seed_offset, categories)
            directory.run_pending_tasks()

        metrics_by_row = {
            row: [_read_metrics(directory, row, seed_offset, categories) for seed_offset in range(config.seed_count)]
            for row in dataset_paths
        }
        method = _describe_method(train_configs, categories, train_split, test_split, config.seed_count)
        return write_report(config.output_directory, config.experiment, metrics_by_row, CHART_METRICS, method)


def _check_inputs(config: StudyConfig, train_split: Dataset, test_split: Dataset) -> None:
    if train_split.format != "cityscapes":
        raise SitesynthError(
            f"{config.real_dataset}: the insertion study needs the cityscapes format, got {train_split.format}"
        )
    if config.adapter and not config.adapter.exists():
        raise SitesynthError(f"{config.adapter}: no such file or directory")
    check_splits_disjoint(train_split, test_split, config)


def _build_gan_config(config: StudyConfig) -> GanConfig:
    settings: dict[str, Any] = {}
    with prefix_errors("--adapt-set"):
        for override in config.adapt_overrides:
            settings |= {key: normalize_case(value) for key, value in GanConfig.normalize_keys(override).items()}
        return build_gan_config(config.preset, settings)


def _run_adaptation(
    directory: StudyDirectory,
    config: StudyConfig,
    gan_config: GanConfig,
    inserted_directory: Path,
    adapted_directory: Path,
) -> None:
    """Train an adapter unless `config.adapter` is set, and write the adapted copy of the augmented dataset."""
    steps: list[TaskStep] = []
    adapter = config.adapter
    if adapter is None:
        adapter = directory.get_run_directory(ADAPTATION_TASK_NAME)
        steps.append(
            TrainAdapterConfig(inserted_directory, config.real_dataset, adapter, gan_config, device=config.device)
        )
    steps.append(
        ApplyAdapterConfig(
            adapter, inserted_directory, adapted_directory, whole_frame=config.preset == "paper", device=config.device
        )
    )
    directory.enqueue_task(ADAPTATION_TASK_NAME, steps)
    directory.run_pending_tasks()


def _format_run_name(row: str, model: str, seed_offset: int) -> str:
    return f"{row}-{model}-{seed_offset}"


def _read_metrics(directory: StudyDirectory, row: str, seed_offset: int, categories: Sequence[str]) -> dict[str, float]:
    """Return the table's columns for one seed. APs are averaged over `categories`."""
    instance_scores = directory.read_scores(_format_run_name(row, INSTANCE_MODEL, seed_offset))["cityscapes"]["classes"]
    semantic_scores = directory.read_scores(_format_run_name(row, SEMANTIC_MODEL, seed_offset))["semantic"]
    category_scores = [entry for name, entry in instance_scores.items() if name in categories]
    return {
        "AP": statistics.mean(entry["AP"] for entry in category_scores),
        "AP50": statistics.mean(entry["AP50"] for entry in category_scores),
        "AP person": instance_scores["person"]["AP"],
        "AP50 person": instance_scores["person"]["AP50"],
        "Accuracy": semantic_scores["accuracy"],
        "mIoU": semantic_scores["mIoU"],
        "IoU person": semantic_scores["classes"]["person"],
    }


def _describe_method(
    train_configs: Mapping[str, TrainConfig],
    categories: Sequence[str],
    train_split: Dataset,
    test_split: Dataset,
    seed_count: int,
) -> str:
    return (
        f"AP is the Cityscapes mask AP of {', '.join(categories)}, for "
        f"{describe_train_config(train_configs[INSTANCE_MODEL])}. "
        f"The semantic metrics are for {describe_train_config(train_configs[SEMANTIC_MODEL])}. "
        f"{len(train_split.images)} training frames and {len(test_split.images)} test frames; "
        f"mean and standard deviation of {seed_count} seed(s)."
    )
