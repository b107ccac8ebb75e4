"""Checkpoints as safetensors files: named tensors and string metadata, without pickles.

Detectors store "weights/KEY" and "moments/PARAMETER_INDEX/NAME". Adapters store "KEY" and "adam.PARAMETER_NAME.NAME".
Both layouts are built from the functions of this module.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.optim import Optimizer

from ..errors import SitesynthError, prefix_errors
from ..files import open_atomic_path

CHECKPOINT_FILENAME = "checkpoint.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    """The content of a safetensors file. Structured metadata values are JSON strings."""

    tensors: Mapping[str, Tensor]
    metadata: Mapping[str, str]


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Write `checkpoint` atomically."""
    tensors = {key: tensor.contiguous() for key, tensor in checkpoint.tensors.items()}
    with open_atomic_path(path) as temporary_path, prefix_errors(f"{path}: cannot be written", SafetensorError):
        save_file(tensors, temporary_path, dict(checkpoint.metadata))


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a safetensors file into CPU memory.

    The tensors are copied out of the memory map, because Windows cannot replace a file that is still mapped.
    """
    if not path.is_file():
        raise SitesynthError(f"{path}: no such file")
    with (
        prefix_errors(f"{path}: damaged, or not a safetensors file", SafetensorError),
        safe_open(path, "pt") as file,
    ):
        return Checkpoint({key: file.get_tensor(key).clone() for key in file.offset_keys()}, file.metadata() or {})


def find_weights_file(path: Path, model_filename: str) -> Path:
    """Return `path` if it is a file; for a run directory, its final model or else its last checkpoint."""
    for candidate in (path, path / model_filename, path / CHECKPOINT_FILENAME):
        if candidate.is_file():
            return candidate
    if not path.is_dir():
        raise SitesynthError(f"{path}: no such file or directory")
    raise SitesynthError(f"{path}: the directory has no {model_filename} or {CHECKPOINT_FILENAME}")


def add_key_prefix(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {prefix + key: tensor for key, tensor in tensors.items()}


def select_by_prefix(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the tensors whose keys start with `prefix`, with the prefix removed."""
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def flatten_optimizer_state(
    optimizer: Optimizer, parameter_names: Sequence[str] | None = None, separator: str = "/"
) -> dict[str, Tensor]:
    """Return the per-parameter state of `optimizer` with keys such as "0/exp_avg".

    Args:
        optimizer: Its state must consist of tensors, as that of SGD and Adam does.
        parameter_names: Names to use instead of indices, in the order of the optimizer's parameter groups.
        separator: It joins the parameter and the name of the state tensor.
    """
    return {
        f"{parameter_names[index] if parameter_names else index}{separator}{name}": tensor
        for index, state in optimizer.state_dict()["state"].items()
        for name, tensor in state.items()
    }


def load_optimizer_state(
    optimizer: Optimizer,
    tensors: Mapping[str, Tensor],
    parameter_names: Sequence[str] | None = None,
    separator: str = "/",
) -> None:
    """Restore the result of `flatten_optimizer_state`, given the same arguments."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    indices = {str(name): index for index, name in enumerate(parameter_names or range(len(parameters)))}
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        parameter_name, _, name = key.rpartition(separator)
        index = indices.get(parameter_name)
        if index is None or (tensor.ndim and tensor.shape != parameters[index].shape):
            raise SitesynthError(f"the optimizer state '{key}' matches no parameter of the model")
        # A fused step iterates in memory order, so the state needs the memory layout of its parameter.
        restored = torch.empty_like(parameters[index]).copy_(tensor) if tensor.ndim else tensor.clone()
        state.setdefault(index, {})[name] = restored
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
