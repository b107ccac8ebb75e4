"""The training settings and data checks that all experiments share."""

from collections.abc import Sequence

from ....common.datasets.records import Dataset
from ....common.errors import SitesynthError
from ....evaluation.config import TrainConfig, build_train_config
from ....evaluation.training.mixture import build_mixture, build_model_config
from ..training_overrides import merge_train_overrides
from .config import StudyConfig


def build_study_train_config(config: StudyConfig, model: str) -> TrainConfig:
    """Build the settings of `model`. Colour jitter is off by default, so that all variation comes from the data."""
    defaults = {"colour_jitter": 0}
    if config.steps is not None:
        defaults["steps"] = config.steps
    return build_train_config(model, config.preset, merge_train_overrides([defaults, *config.train_overrides]))


def resolve_sizes(train_config: TrainConfig, dataset: Dataset, categories: Sequence[str]) -> TrainConfig:
    """Derive any unset `image_size`, `crop_size` and `batch_size` from `dataset`, for all runs to use alike."""
    mixture = build_mixture([dataset], train_config, categories=categories)
    return build_model_config(mixture, train_config).train_config


def check_splits_disjoint(train_split: Dataset, test_split: Dataset, config: StudyConfig) -> None:
    train_frames = {(record.path, record.frame_index) for record in train_split.images}
    test_frames = {(record.path, record.frame_index) for record in test_split.images}
    if shared_frames := train_frames & test_frames:
        raise SitesynthError(
            f"{config.real_dataset}: the {config.experiment} study needs disjoint training and test splits, "
            f"but {len(shared_frames)} image(s) are in both"
        )


def describe_train_config(train_config: TrainConfig) -> str:
    budget = f"{train_config.minutes:g} minutes" if train_config.minutes else f"{train_config.steps} steps"
    return (
        f"{train_config.model} with a {train_config.backbone} backbone, "
        f"trained for {budget} at batch size {train_config.batch_size}"
    )
