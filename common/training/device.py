"""Selection of the device, the numeric precision and the number of data loader workers."""

import os
from dataclasses import dataclass

import torch

from ..errors import SitesynthError

MAX_LOADER_WORKERS = 12

_ACCELERATE_PRECISIONS = {"fp32": "no", "fp16": "fp16", "bf16": "bf16"}


@dataclass(frozen=True)
class RuntimeOptions:
    """How a run is executed. None of this is part of its identity, so it may change when the run resumes.

    Attributes:
        device: "auto", "cpu" or "gpu".
        precision: "auto", "fp32", "bf16" or "fp16".
        checkpoint_interval_seconds: The training time between checkpoints.
    """

    device: str = "auto"
    precision: str = "auto"
    checkpoint_interval_seconds: float = 60


def select_device(device: str) -> torch.device:
    """Resolve "cpu", "gpu", or "auto", which prefers a GPU."""
    if device not in ("auto", "cpu", "gpu"):
        raise SitesynthError(f"--device must be auto, cpu or gpu, got '{device}'")
    use_gpu = device != "cpu" and torch.cuda.is_available()
    if device == "gpu" and not use_gpu:
        raise SitesynthError("--device gpu: torch finds no CUDA or ROCm GPU")
    return torch.device("cuda" if use_gpu else "cpu")


def has_native_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware has bfloat16 instructions. Emulation is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("amx_bf16") or capabilities.get("avx512_bf16"))


def select_precision(precision: str, device: torch.device) -> str:
    """Resolve a --precision value to Accelerate's `mixed_precision`: "no", "fp16" or "bf16". "auto" is the fastest."""
    if precision == "auto":
        if has_native_bfloat16(device):
            return "bf16"
        return "fp16" if device.type == "cuda" else "no"
    if precision not in _ACCELERATE_PRECISIONS:
        raise SitesynthError(f"--precision must be auto, fp32, bf16 or fp16, got '{precision}'")
    if precision == "fp16" and device.type == "cpu":
        raise SitesynthError("--precision fp16 needs a GPU, but the device is the CPU")
    return _ACCELERATE_PRECISIONS[precision]


def count_loader_workers(device: torch.device, process_count: int) -> int:
    """Return the number of data loader workers for each process. On a CPU it is 0: training uses all cores."""
    if device.type == "cpu":
        return 0
    return min((os.cpu_count() or 1) // process_count, MAX_LOADER_WORKERS)
