"""Loading and collation of each process's micro-batches."""

import itertools
import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ...common.arrays import Array
from ...common.datasets.records import IGNORE_INDEX
from ...common.errors import SitesynthError
from ..preprocessing import PADDING_VALUE
from .sampling import Sample, SampleSource

MIN_MICRO_BATCH_SIZE = 2
"""Batch normalization needs two samples."""


class MicroBatch(NamedTuple):
    images: Tensor
    """(N, H, W, 3) uint8."""
    targets: list[dict[str, Tensor]]


@dataclass(frozen=True)
class _StepDataset(Dataset):
    """Maps a step index to the micro-batches of one process."""

    samples: SampleSource
    process_index: int
    process_count: int

    def __getitem__(self, step: int) -> list[MicroBatch] | Exception:
        config = self.samples.train_config
        assert config.batch_size is not None
        sample_count = max(math.ceil(config.batch_size / self.process_count), MIN_MICRO_BATCH_SIZE)
        first_index = (step * self.process_count + self.process_index) * sample_count
        micro_batch_count = min(math.ceil(sample_count / config.micro_batch_size), sample_count // MIN_MICRO_BATCH_SIZE)
        index_groups = np.array_split(first_index + np.arange(sample_count), micro_batch_count)
        try:
            return [_collate_samples([self.samples[index] for index in group.tolist()]) for group in index_groups]
        except (SitesynthError, OSError) as error:
            return error  # if it were raised, DataLoader would add the worker's traceback to its message


def iter_micro_batches(
    samples: SampleSource, start_step: int, process_index: int, process_count: int, worker_count: int
) -> Generator[list[MicroBatch], None, None]:
    """Yield, for each step from `start_step`, the micro-batches whose gradients this process accumulates."""
    dataset = _StepDataset(samples, process_index, process_count)
    for result in DataLoader(dataset, batch_size=None, sampler=itertools.count(start_step), num_workers=worker_count):
        if isinstance(result, Exception):
            raise result
        yield result


def _collate_samples(samples: list[Sample]) -> MicroBatch:
    """Pad the images and semantic maps at the bottom and right to a common size, and convert to tensors."""
    height, width, _ = np.max([sample.image.shape for sample in samples], axis=0)

    def pad_array(array: Array, fill_value: int) -> Array:
        padding = [(0, height - array.shape[0]), (0, width - array.shape[1]), (0, 0)]
        return np.pad(array, padding[: array.ndim], constant_values=fill_value)

    images = np.stack([pad_array(sample.image, PADDING_VALUE) for sample in samples])
    targets = []
    for sample in samples:
        arrays = dict(sample.target)
        if "semantic" in arrays:
            arrays["semantic"] = pad_array(arrays["semantic"], IGNORE_INDEX)
        targets.append({key: torch.from_numpy(array) for key, array in arrays.items()})
    return MicroBatch(torch.from_numpy(images), targets)
