"""The settings that a training run inherits from the model that `init` names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...common.errors import SitesynthError
from ..config import PRESETS, ModelConfig, TrainConfig, build_train_config

DEFAULT_MODEL = "faster-rcnn"
NAMED_WEIGHTS = ("imagenet", "synthetic", "coco", "coco-backbone", "scratch")
"""These values of `init` are never paths."""
ARCHITECTURE_SETTINGS = ("backbone", "light_heads")
SIZE_SETTINGS = ("image_size", "crop_size", "coarse_level_count")


def build_inherited_train_config(
    model: str | None, preset: str, overrides: Mapping[str, Any], output_directory: Path
) -> TrainConfig:
    """Apply the preset, then the architecture and sizes of the `init` model if there is one, and then `overrides`.

    Args:
        model: None inherits it, or else selects DEFAULT_MODEL. Another model type does not inherit the sizes.
        preset: The sizes of any but the default preset take precedence over the inherited ones.
        overrides: By current setting name.
        output_directory: If it has a run to resume, that run's values are inherited instead.
    """
    source = _read_source_config(str(overrides.get("init", NAMED_WEIGHTS[0])), output_directory)
    if source is None:
        return build_train_config(model or DEFAULT_MODEL, preset, overrides)
    model = model or source.train_config.model
    names = set(ARCHITECTURE_SETTINGS)
    if overrides.get("model", model) == source.train_config.model:
        names.update(SIZE_SETTINGS)
    if preset != "default":
        names -= PRESETS.get(preset, {}).get(model, {}).keys() & SIZE_SETTINGS
    return build_train_config(model, preset, source.train_config.model_dump(include=names) | dict(overrides))


def order_categories(categories: Sequence[str], init: str, output_directory: Path) -> tuple[str, ...]:
    """Return `categories` in the order of the `init` model, followed by those that it lacks."""
    source = _read_source_config(init, output_directory)
    inherited_categories = [name for name in source.categories if name in categories] if source else []
    return tuple(dict.fromkeys([*inherited_categories, *categories]))


def _read_source_config(init: str, output_directory: Path) -> ModelConfig | None:
    """Return None unless `init` is a path. A resumed run is its own source, since `init` may be gone by then."""
    if init in NAMED_WEIGHTS:
        return None
    from ..models.checkpoint import read_model_checkpoint  # imports torch

    for path in (output_directory, Path(init)):
        try:
            return read_model_checkpoint(path).model_config
        except SitesynthError:
            continue  # the trainer reports an invalid `init`, together with the accepted values
    return None
