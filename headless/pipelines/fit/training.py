"""The training settings and training runs of a fit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ....common.training.checkpoint import CHECKPOINT_FILENAME
from ....evaluation.config import TrainConfig, TrainRunConfig, build_train_config
from ....evaluation.models.checkpoint import MODEL_FILENAME, read_model_checkpoint
from ....evaluation.models.initialization import has_synthetic_weights
from ....evaluation.training.inheritance import ARCHITECTURE_SETTINGS, SIZE_SETTINGS
from ....evaluation.training.run import TrainResult, run_training
from ..training_overrides import merge_train_overrides
from .config import FitConfig

MAX_STEPS = 30_000
STUDENT_DEFAULTS = {"min_steps": 80, "learning_rate": 3e-4}
"""At a higher rate, a few synthetic frames would overwrite what the packaged weights know, such as front from rear."""
DETECTOR_DEFAULTS = {"min_steps": 250, "learning_rate": 7e-4, "downscale_probability": 0.15}
CONTINUATION_DEFAULTS = DETECTOR_DEFAULTS | {"min_steps": 120, "learning_rate": 5e-4}
"""For a finished detector that learns from corrections, or from new footage."""
PACKAGED_WEIGHTS_SETTINGS = {"init": "synthetic", "freeze_depthwise": True}
"""They apply if the backbone has packaged weights and the user chooses no other `init`."""
VEHICLE_BOX_PADDING_PX = 1.5
"""Annotators draw loose boxes around vehicles. A person's box ends at the hands and feet, so it is not padded."""
DATASET_WEIGHTS = (3.0, 2.0)
"""The relative sampling frequencies of the pseudo-labelled and the synthetic frames."""
INHERITED_SETTINGS = {"model", *ARCHITECTURE_SETTINGS, *SIZE_SETTINGS, "batch_size"}
"""The settings that a detector takes from the model that it continues from, unless the user overrides them."""


def build_fit_train_config(config: FitConfig, stage_defaults: Mapping[str, Any]) -> TrainConfig:
    """Apply `stage_defaults` and then the user's overrides to the defaults of `fit`."""
    defaults = {"max_steps": MAX_STEPS, "partial_resize": True, "seed": config.seed, **stage_defaults}
    user_settings = merge_train_overrides(config.train_overrides)
    if "init" not in user_settings and has_synthetic_weights(build_train_config("one-stage", overrides=user_settings)):
        defaults |= PACKAGED_WEIGHTS_SETTINGS
    else:
        defaults.pop("learning_rate", None)  # the preset's higher rate suits a start with untrained heads
    return build_train_config("one-stage", overrides=defaults | user_settings)


def build_stage_train_config(
    config: FitConfig, stage_defaults: Mapping[str, Any], budget_seconds: float, initial_directory: Path | None
) -> TrainConfig:
    """Add the time budget to `build_fit_train_config`, and the run to fine-tune if `initial_directory` is set."""
    settings: dict[str, Any] = {"minutes": budget_seconds / 60}
    if initial_directory:
        inherited_names = INHERITED_SETTINGS - merge_train_overrides(config.train_overrides).keys()
        settings |= _read_train_config(initial_directory).model_dump(include=inherited_names)
        settings["init"] = str(initial_directory.resolve())
    return build_fit_train_config(config, stage_defaults).model_copy(update=settings)


def read_saved_train_config(run_directory: Path) -> TrainConfig | None:
    """Return the settings of a run that has weights. They hold even if the fit was moved, or the defaults changed."""
    has_weights = any((run_directory / filename).exists() for filename in (CHECKPOINT_FILENAME, MODEL_FILENAME))
    return _read_train_config(run_directory) if has_weights else None


def get_box_padding(main_category: str) -> float:
    return 0 if main_category == "person" else VEHICLE_BOX_PADDING_PX


def train_detector(
    train_config: TrainConfig,
    datasets: Mapping[Path, float],
    categories: Sequence[str],
    output_directory: Path,
    device: str,
) -> TrainResult:
    """Train on the COCO files in `datasets`, which gives the sampling weight of each."""
    run_config = TrainRunConfig(
        data=list(datasets),
        output_directory=output_directory,
        train_config=train_config,
        dataset_weights=list(datasets.values()),
        categories=categories,
        device=device,
    )
    return run_training(run_config)


def _read_train_config(run_directory: Path) -> TrainConfig:
    return read_model_checkpoint(run_directory).model_config.train_config
