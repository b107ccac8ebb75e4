"""A training run: from datasets on disk to a run directory with a trained model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path, PureWindowsPath
from typing import Any

from ...common.cli import logger
from ...common.datasets.reader import read_dataset
from ...common.files import compute_file_digest
from ...common.run_directory import DIGEST_LENGTH, RunManifest, read_manifest
from ..config import LEGACY_SETTING_NAMES, ModelConfig, TrainConfig, TrainRunConfig
from .inheritance import order_categories
from .mixture import DatasetMixture, build_mixture, build_model_config

MANIFEST_FILENAME = "training.json"
MANIFEST_FORMAT = 2
"""Format 1, of release 0.5.0, has the legacy setting names and no image digest."""
RECORDED_LIBRARIES = ("torch", "torchvision", "timm", "accelerate")


@dataclass(frozen=True)
class TrainResult:
    """A finished run. The step count and the duration include the work before any resume."""

    model_path: Path
    model_config: ModelConfig
    step_count: int
    training_seconds: float


@dataclass(frozen=True)
class TrainManifest(RunManifest):
    """A run manifest that compares `init` by its last path component, which is all that model files store."""

    format_version: int = MANIFEST_FORMAT

    def find_differences(self, content: Mapping[str, Any]) -> list[str]:
        settings = content.get("settings")
        if isinstance(settings, dict) and isinstance(settings.get("init"), str):
            content = {**content, "settings": settings | {"init": _get_init_name(settings["init"])}}
        return super().find_differences(content)


def run_training(config: TrainRunConfig) -> TrainResult:
    """Train a model, resume a stopped run, or return the result of a finished one.

    Raises:
        SitesynthError: If an input is invalid, or the output directory has a run with other settings or data.
    """
    datasets = [read_dataset(path, config.split, default_split="train") for path in config.data]
    mixture = build_mixture(
        datasets,
        config.train_config,
        weights=config.dataset_weights,
        categories=config.categories,
        fraction=config.fraction,
    )
    if not config.categories:
        categories = order_categories(mixture.categories, config.train_config.init, config.output_directory)
        mixture = replace(mixture, categories=categories)
    model_config = build_model_config(mixture, config.train_config)

    # torch takes seconds to import, so invalid input is reported first.
    from ...common.training.device import RuntimeOptions
    from ...common.training.trainer import launch_training
    from ..models.checkpoint import MODEL_FILENAME, read_model_checkpoint
    from .detector_trainer import DetectorTrainer

    manifest = _build_manifest(config.output_directory, model_config, mixture)
    has_trained = launch_training(
        lambda accelerator: DetectorTrainer(accelerator, model_config, mixture, config.output_directory),
        manifest,
        RuntimeOptions(config.device, config.precision, config.checkpoint_interval_seconds),
        model_filename=MODEL_FILENAME,
        memory_hint="reduce micro_batch_size, crop_size or image_size",
        details={
            "data": [str(dataset.path) for dataset in datasets],
            "versions": {name: version(name) for name in RECORDED_LIBRARIES},
        },
        resume_hint=f"to fine-tune that run in a new directory, add --init {config.output_directory}",
    )
    model_path = config.output_directory / MODEL_FILENAME
    if has_trained:
        logger.info("Wrote %s.", model_path)
    _warn_if_images_unverified(manifest.path)
    trainer_state = read_model_checkpoint(model_path).trainer_state
    return TrainResult(model_path, model_config, trainer_state.step, trainer_state.seconds)


def _build_manifest(output_directory: Path, model_config: ModelConfig, mixture: DatasetMixture) -> RunManifest:
    init = model_config.train_config.init
    added_digests = {"image_digest": mixture.compute_image_digest()}
    if init_digest := _compute_init_digest(init):
        added_digests["init_digest"] = init_digest
    settings = model_config.train_config.model_dump(mode="json") | {
        "init": _get_init_name(init),
        "categories": model_config.categories,
        "label_digest": mixture.compute_label_digest(),
        **added_digests,
    }
    return TrainManifest(
        output_directory / MANIFEST_FILENAME,
        settings,
        defaults=TrainConfig.get_defaults() | added_digests,
        legacy_keys=LEGACY_SETTING_NAMES | {"data": "label_digest"},
    )


def _get_init_name(init: str) -> str:
    return PureWindowsPath(init).name or init  # it also parses POSIX paths


def _compute_init_digest(init: str) -> str | None:
    """Return the digest of the model that `init` names, unless it is absent or still being trained."""
    from ...common.training.checkpoint import CHECKPOINT_FILENAME
    from ..models.checkpoint import MODEL_FILENAME

    path = Path(init) / MODEL_FILENAME if Path(init).is_dir() else Path(init)
    return compute_file_digest(path)[:DIGEST_LENGTH] if path.is_file() and path.name != CHECKPOINT_FILENAME else None


def _warn_if_images_unverified(manifest_path: Path) -> None:
    content = read_manifest(manifest_path, MANIFEST_FORMAT)
    if content and "image_digest" not in content["settings"]:
        logger.warning(
            "%s has no image digest, so only the labels were compared with the saved run. "
            "If the images have changed, train in a new output directory.",
            manifest_path,
        )
