"""Deterministic sampling of (synthetic, real) training pairs."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from ...common.arrays import Array
from ..config import GanConfig
from .domains import Domain, Patch, TrainingData
from .instances import DOMAIN_NAMES, IGNORE_CLASS, DomainName, build_class_map

LOG_SIZE_SIGMA = 0.15
"""The spread of the log size ratio within a pair. It is small, so that size does not reveal the domain."""
CROP_MARGIN_PX = 4
FLIP_PROBABILITY = 0.5
MAX_PIXEL_COUNT_PAIRS = 200

_SHUFFLE_STREAM = 0
_PAIR_STREAM = 1


class Sample(NamedTuple):
    """An (H, W, 3) uint8 image and its (H, W) class map. In a batch, both have a leading axis of length N."""

    image: Array
    class_map: Array


SamplePair: TypeAlias = dict[DomainName, Sample]


class PairSampler:
    """Samples crops of similarly sized instances, or whole frames if `config.image_size` is set.

    A pair depends only on the seed and its index, so training resumes exactly.
    """

    def __init__(self, data: TrainingData, config: GanConfig) -> None:
        self._data = data
        self._config = config
        self._real_log_sizes = np.array([patch.log_size for patch in data.real.patches])
        self._real_class_indices = np.array([patch.class_index for patch in data.real.patches])
        self.epoch_length = len(data.synthetic.frames if config.image_size else data.synthetic.patches)

    def sample_batch(self, pair_indices: Iterable[int]) -> SamplePair:
        """Stack the pairs with the given indices, which count on across epochs."""
        pairs = [self._sample_pair(pair_index) for pair_index in pair_indices]
        return {domain: _stack_samples([pair[domain] for pair in pairs]) for domain in DOMAIN_NAMES}

    def count_class_pixels(self) -> list[int]:
        """Count the pixels of the background and of each category in the first pairs. Each count is at least 1."""
        counts = np.zeros(IGNORE_CLASS + 1, np.int64)
        for pair_index in range(min(MAX_PIXEL_COUNT_PAIRS, self.epoch_length)):
            for sample in self._sample_pair(pair_index).values():
                counts += np.bincount(sample.class_map.ravel(), minlength=len(counts))
        return counts[: len(self._data.categories) + 1].clip(1).tolist()

    def _sample_pair(self, pair_index: int) -> SamplePair:
        seed, data = self._config.seed, self._data
        epoch, offset = divmod(pair_index, self.epoch_length)
        synthetic_index = np.random.default_rng([seed, epoch, _SHUFFLE_STREAM]).permutation(self.epoch_length)[offset]
        rng = np.random.default_rng([seed, pair_index, _PAIR_STREAM])
        if image_size := self._config.image_size:
            synthetic = self._read_resized_frame(data.synthetic, synthetic_index, image_size)
            real = self._read_resized_frame(data.real, int(rng.integers(len(data.real.frames))), image_size)
        else:
            synthetic_patch = data.synthetic.patches[synthetic_index]
            real_patch = self._sample_real_patch(synthetic_patch, rng)
            synthetic = self._sample_crop(synthetic_patch, rng)
            real = self._sample_crop(real_patch, rng)
        return {"synthetic": _flip_randomly(synthetic, rng), "real": _flip_randomly(real, rng)}

    def _sample_real_patch(self, synthetic_patch: Patch, rng: np.random.Generator) -> Patch:
        """Sample a real patch of the same class, with a Gaussian weight on the difference in log size."""
        squared_distances = ((self._real_log_sizes - synthetic_patch.log_size) / LOG_SIZE_SIGMA) ** 2
        squared_distances[self._real_class_indices != synthetic_patch.class_index] = np.inf
        weights = np.exp((squared_distances.min() - squared_distances) / 2)
        return self._data.real.patches[rng.choice(len(weights), p=weights / weights.sum())]

    def _sample_crop(self, patch: Patch, rng: np.random.Generator) -> Sample:
        """Sample a crop that contains a small instance and `CROP_MARGIN_PX` around it, or lies within a large one."""
        crop_size = self._config.crop_size
        crop = []
        for span, patch_length in zip(patch.instance_roi, patch.class_map.shape, strict=True):
            low, high = sorted((span.start - CROP_MARGIN_PX, span.stop + CROP_MARGIN_PX - crop_size))
            start = int(np.clip(rng.uniform(low, high), 0, patch_length - crop_size))
            crop.append(slice(start, start + crop_size))
        return Sample(patch.image[tuple(crop)], patch.class_map[tuple(crop)])

    def _read_resized_frame(self, domain: Domain, frame_index: int, image_size: tuple[int, int]) -> Sample:
        image, instances = domain.frames[frame_index].read()
        class_map = build_class_map(instances, self._data.categories, domain.name, image.shape)
        return Sample(
            cv2.resize(image, image_size, interpolation=cv2.INTER_AREA),
            cv2.resize(class_map, image_size, interpolation=cv2.INTER_NEAREST_EXACT),
        )


def _flip_randomly(sample: Sample, rng: np.random.Generator) -> Sample:
    if rng.random() < FLIP_PROBABILITY:
        return Sample(sample.image[:, ::-1], sample.class_map[:, ::-1])
    return sample


def _stack_samples(samples: list[Sample]) -> Sample:
    return Sample(np.stack([sample.image for sample in samples]), np.stack([sample.class_map for sample in samples]))
