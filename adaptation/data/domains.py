"""The training data of the synthetic and real domains, with a patch around each instance held in memory."""

import math
import os
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...common.arrays import IdMap, RgbImage
from ...common.categories import normalize_category
from ...common.cli import create_progress_bar
from ...common.errors import SitesynthError
from ...common.footage import sample_evenly
from ...common.images import get_image_size
from .foreground import CategoryPrior
from .instances import DomainName, Frame, Instance, Roi, build_class_map, compute_relative_roi, get_roi_shape, pad_roi
from .sources import FrameSource, read_real_source, read_synthetic_source

MAX_FRAMES_PER_DOMAIN = 1000
MAX_PATCHES_PER_CATEGORY = 6000
MAX_INSTANCE_EXTENT_PX = 256
"""A patch holds at most this much of an instance along each axis, or the crop size if that is larger."""
MIN_INSTANCE_SIZE_PX = 8
MIN_PATCH_PADDING_PX = 8
PRIOR_FRAME_COUNT = 100
MAX_READER_THREADS = 8


@dataclass(frozen=True)
class Patch:
    """The neighbourhood of an instance, from which training crops are sampled.

    Attributes:
        image: At least as large as a crop.
        class_map: The classes of all its pixels, including those of other instances.
        instance_roi: The instance's bounding box in the patch.
        class_index: The instance's class.
        log_size: The natural logarithm of the longer side of the whole instance, in pixels.
    """

    image: RgbImage
    class_map: IdMap
    instance_roi: Roi
    class_index: int
    log_size: float


@dataclass(frozen=True)
class Domain:
    """The frames and patches of one domain.

    Attributes:
        name: "synthetic" or "real".
        source: All frames, including those from which no patches were extracted.
        patches: In frame order.
        frame_digest: The CRC-32 of the pixels and class maps of the frames that were read.
    """

    name: DomainName
    source: FrameSource
    patches: Sequence[Patch]
    frame_digest: int

    @property
    def frames(self) -> Sequence[Frame]:
        return self.source.frames

    def compute_patch_digest(self) -> int:
        """Return the CRC-32 of the frame count and the patches. Run manifests store it, so it must not change."""
        digest = len(self.frames)
        for patch in self.patches:
            digest = _update_digest(digest, patch.image, patch.class_map)
        return digest


@dataclass(frozen=True)
class TrainingData:
    categories: tuple[str, ...]
    synthetic: Domain
    real: Domain


class _FramePatches(NamedTuple):
    patches: list[Patch]
    frame_digest: int


def read_training_data(
    synthetic_path: Path, real_path: Path, categories: Sequence[str], crop_size: int
) -> TrainingData:
    """Read both domains. If `categories` is empty, use those of the synthetic instances.

    Raises:
        SitesynthError: If an input is invalid, or a category has no instance in one of the domains.
    """
    synthetic_source = read_synthetic_source(synthetic_path)
    prior = _build_category_prior(synthetic_source)
    categories = tuple(dict.fromkeys(map(normalize_category, categories))) or tuple(sorted(set(prior.categories)))
    real_source = read_real_source(real_path, prior)
    return TrainingData(
        categories,
        synthetic=_read_domain("synthetic", synthetic_source, categories, crop_size),
        real=_read_domain("real", real_source, categories, crop_size),
    )


def _build_category_prior(source: FrameSource) -> CategoryPrior:
    """Build the prior from `PRIOR_FRAME_COUNT` evenly spaced frames. Read more only while no instance is found."""
    stride = math.ceil(len(source.frames) / PRIOR_FRAME_COUNT)
    for offset in range(stride):
        synthetic_instances = []
        for frame in source.frames[offset::stride]:
            image, instances = frame.read()
            synthetic_instances += [instance for instance in instances if "synthetic" in instance.domains]
        if synthetic_instances:
            return CategoryPrior(get_image_size(image), synthetic_instances)
    raise SitesynthError(f"{source.path}: no instance mask of a generated or inserted object")


def _read_domain(name: DomainName, source: FrameSource, categories: Sequence[str], crop_size: int) -> Domain:
    frames = sample_evenly(source.frames, MAX_FRAMES_PER_DOMAIN)
    extract_patches = partial(
        _extract_frame_patches,
        domain=name,
        categories=categories,
        crop_size=crop_size,
        max_per_category=MAX_PATCHES_PER_CATEGORY // max(len(frames), 1),
    )
    patches: list[Patch] = []
    frame_digest = 0
    executor = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_READER_THREADS))
    try:
        results = executor.map(extract_patches, frames)
        for result in create_progress_bar(results, desc=f"Reading {name} frames", total=len(frames), leave=False):
            patches += result.patches
            frame_digest = zlib.crc32(result.frame_digest.to_bytes(4), frame_digest)
    finally:
        executor.shutdown(cancel_futures=True)

    class_indices = {patch.class_index for patch in patches}
    for class_index, category in enumerate(categories, 1):
        if class_index not in class_indices:
            message = f"{source.path}: no instance mask of a {name} {category} of at least {MIN_INSTANCE_SIZE_PX} px"
            if len(categories) > 1:
                message += "; exclude the category with --categories"
            raise SitesynthError(message)
    return Domain(name, source, patches, frame_digest)


def _extract_frame_patches(
    frame: Frame, domain: DomainName, categories: Sequence[str], crop_size: int, max_per_category: int
) -> _FramePatches:
    """Extract the patches of the `max_per_category` largest instances of each category."""
    image, instances = frame.read()
    class_map = build_class_map(instances, categories, domain, image.shape)
    candidates = [
        instance
        for instance in instances
        if domain in instance.domains and max(instance.mask.shape) >= MIN_INSTANCE_SIZE_PX
    ]
    candidates.sort(key=lambda instance: -instance.area)
    patches = []
    for class_index, category in enumerate(categories, 1):
        selected = [instance for instance in candidates if instance.category == category][:max_per_category]
        patches += [_extract_patch(image, class_map, instance, class_index, crop_size) for instance in selected]
    return _FramePatches(patches, _update_digest(0, image, class_map))


def _extract_patch(image: RgbImage, class_map: IdMap, instance: Instance, class_index: int, crop_size: int) -> Patch:
    instance_roi = _limit_instance_roi(instance, max(MAX_INSTANCE_EXTENT_PX, crop_size))
    padding = max(crop_size - min(get_roi_shape(instance_roi)), MIN_PATCH_PADDING_PX)
    patch_roi = pad_roi(instance_roi, padding, image.shape)
    # This is nonzero only if the frame is smaller than a crop.
    mirror_padding = [(0, max(crop_size - length, 0)) for length in get_roi_shape(patch_roi)]
    return Patch(
        image=np.ascontiguousarray(np.pad(image[patch_roi], [*mirror_padding, (0, 0)], "symmetric")),
        class_map=np.ascontiguousarray(np.pad(class_map[patch_roi], mirror_padding, "symmetric")),
        instance_roi=compute_relative_roi(instance_roi, patch_roi),
        class_index=class_index,
        log_size=float(np.log(max(instance.mask.shape))),
    )


def _limit_instance_roi(instance: Instance, max_extent: int) -> Roi:
    """Return the bounding box, or if it exceeds `max_extent`, a part of it around a pseudo-random mask pixel."""
    if max(instance.mask.shape) <= max_extent:
        return instance.roi
    coordinates = np.argwhere(instance.mask)
    centre = coordinates[np.random.default_rng(len(coordinates)).integers(len(coordinates))]
    max_offsets = np.maximum(np.subtract(instance.mask.shape, max_extent), 0)
    offsets = np.clip(centre - max_extent // 2, 0, max_offsets).tolist()
    rows, columns = (
        slice(span.start + offset, min(span.start + offset + max_extent, span.stop))
        for span, offset in zip(instance.roi, offsets, strict=True)
    )
    return rows, columns


def _update_digest(digest: int, image: RgbImage, class_map: IdMap) -> int:
    for array in (class_map, image):
        digest = zlib.crc32(np.ascontiguousarray(array).data, digest)
    return digest
