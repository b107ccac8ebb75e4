"""The `--train-set` option of `fit` and `study`."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...evaluation.config import TrainConfig


def merge_train_overrides(overrides: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Merge overrides in order, and rename legacy keys. The last value of a setting takes precedence."""
    settings: dict[str, Any] = {}
    for override in overrides:
        settings |= TrainConfig.normalize_keys(override)
    return settings
