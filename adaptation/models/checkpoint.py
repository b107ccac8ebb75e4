"""The file format of adapters and training checkpoints: safetensors, with the configuration as JSON metadata."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from torch import Tensor

from ...common.config import format_validation_error
from ...common.errors import SitesynthError
from ...common.training.checkpoint import (
    Checkpoint,
    add_key_prefix,
    find_weights_file,
    read_checkpoint,
    select_by_prefix,
    write_checkpoint,
)
from ..config import ADAPTER_FILENAME, GanConfig

FORMAT_VERSION = 2
METADATA_KEY = "sitesynth_adaptation"
OPTIMIZER_KEY_PREFIX = "adam."

FORMAT_1_MODULE_NAMES = {
    "trunk": "feature_extractor",
    "body": "backbone",
    "controls": "coefficient_network",
    "on_pixels": "pixel_head",
    "on_maps": "feature_heads",
}
"""Maps the module attribute names in the weight and optimizer keys of release 0.5.0 to the current names."""


class _FormatHeader(BaseModel):
    format: int = FORMAT_VERSION


class CheckpointMetadata(_FormatHeader):
    """The configuration of a run, and its `TrainerState`."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    gan_config: GanConfig = Field(validation_alias="settings", serialization_alias="settings")
    categories: tuple[str, ...]
    step: int = 0
    seconds: float = 0
    scaler: dict[str, Any] | None = None


@dataclass(frozen=True)
class GanCheckpoint:
    """A training checkpoint, or a finished adapter, which has only the generators' weights and no optimizer state.

    Attributes:
        metadata: The configuration and progress of the run.
        weights: Keyed as in the state dict of `MaskedCycleGan`.
        optimizer_state: Keyed by "PARAMETER_NAME.STATE_NAME".
    """

    metadata: CheckpointMetadata
    weights: Mapping[str, Tensor]
    optimizer_state: Mapping[str, Tensor] = field(default_factory=dict)


def write_gan_checkpoint(checkpoint: GanCheckpoint, path: Path) -> None:
    tensors = {**checkpoint.weights, **add_key_prefix(checkpoint.optimizer_state, OPTIMIZER_KEY_PREFIX)}
    write_checkpoint(Checkpoint(tensors, {METADATA_KEY: checkpoint.metadata.model_dump_json()}), path)


def read_gan_checkpoint(path: Path) -> GanCheckpoint:
    """Read a weights file, or the adapter or last checkpoint of a run directory, and convert it to this format."""
    path = find_weights_file(path, ADAPTER_FILENAME)
    checkpoint = read_checkpoint(path)
    metadata = _parse_metadata(checkpoint.metadata.get(METADATA_KEY), path)
    tensors = checkpoint.tensors
    if metadata.format == 1:
        tensors = {upgrade_format_1_key(key): tensor for key, tensor in tensors.items()}
    return GanCheckpoint(
        metadata=metadata.model_copy(update={"format": FORMAT_VERSION}),
        weights={key: tensor for key, tensor in tensors.items() if not key.startswith(OPTIMIZER_KEY_PREFIX)},
        optimizer_state=select_by_prefix(tensors, OPTIMIZER_KEY_PREFIX),
    )


def upgrade_format_1_key(key: str) -> str:
    return ".".join(FORMAT_1_MODULE_NAMES.get(name, name) for name in key.split("."))


def _parse_metadata(text: str | None, path: Path) -> CheckpointMetadata:
    if not text:
        raise SitesynthError(f"{path}: not a sitesynth adapter: its metadata has no '{METADATA_KEY}' entry")
    try:
        # The version is checked first, because a newer format may have settings that are unknown here.
        version = _FormatHeader.model_validate_json(text).format
        if version > FORMAT_VERSION:
            raise SitesynthError(f"{path}: written by a newer sitesynth, in format {version}; upgrade sitesynth")
        return CheckpointMetadata.model_validate_json(text)
    except ValidationError as error:
        raise SitesynthError(f"{path}: invalid metadata: {format_validation_error(error)}") from error
