"""Augmented training samples. Each depends only on the seed and its index, so that a run resumes exactly."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...common.arrays import Array, RgbImage
from ...common.datasets.masks import decode_mask
from ...common.datasets.pixels import read_record_image
from ...common.datasets.records import IGNORE_INDEX, Annotation, Box, Dataset, ImageRecord
from ...common.errors import SitesynthError
from ..config import ModelConfig, TrainConfig
from ..preprocessing import compute_input_size, crop_letterboxed
from ..pyramid import MIN_BACKGROUND_SIZE_PX, compute_pyramid_level
from .category_balance import CategoryBalance, compute_mean_sides
from .colour_jitter import apply_colour_jitter
from .corruption import apply_instance_corruption
from .mixture import DatasetMixture
from .transforms import CropTransform, transform_yaws

FLIP_PROBABILITY = 0.5
DOWNSCALE_RANGE = (0.4, 0.75)
"""Frigate never enlarges a crop, and shrinks one by this much for a cluster of objects or frame-wide motion."""
OBJECT_CROP_PROBABILITY = 0.8
"""The probability that a crop is positioned on an object instead of uniformly."""
MIN_VISIBLE_FRACTION = 0.4
"""An object with less of its box inside the crop becomes an ignore region."""
MIN_BOX_SIDE_PX = 1
MIN_LEVEL_RATIO = 2**0.5
"""A crop with so many times the resolution of a pyramid level is nearer to the finer one."""
UPSIDE_DOWN_PROBABILITY = 0.3
"""The probability that a crop is turned into a negative, if some category has no other negatives."""
MAX_IMAGE_CACHE_BYTES = 250_000_000
"""In each loader process. Access is uniformly random, so the first images that fit are as good as any."""
POSE_BOX_JITTER = 0.05
"""The standard deviation of each edge of a pose crop, relative to the box size. It imitates a detector's errors."""


class Sample(NamedTuple):
    image: RgbImage
    target: dict[str, Array]
    """The keys are those of `models.targets.Target`."""


@dataclass(frozen=True)
class SampleSource:
    """An infinite sequence of training samples with random access."""

    mixture: DatasetMixture
    model_config: ModelConfig
    _image_cache: dict[tuple[Path, int | None], RgbImage] = field(default_factory=dict, init=False, compare=False)

    @property
    def train_config(self) -> TrainConfig:
        return self.model_config.train_config

    @cached_property
    def _balances(self) -> list[CategoryBalance | None]:
        return [
            CategoryBalance(dataset, self.mixture.categories) if self.train_config.balance_categories else None
            for dataset in self.mixture.datasets
        ]

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.train_config.seed, index])
        dataset_index = rng.choice(len(self.mixture.weights), p=self.mixture.weights)
        dataset, balance = self.mixture.datasets[dataset_index], self._balances[dataset_index]
        image_count = len(dataset.images)
        record = dataset.images[
            rng.choice(image_count, p=balance.image_probabilities) if balance else rng.integers(image_count)
        ]
        if self.train_config.model == "pose":
            image, target = self._sample_object_crop(record, rng)
        else:
            image, target = self._sample_image_crop(dataset, record, self._sample_transform(record, rng, balance), rng)
            if self._needs_upside_down_negatives(record) and rng.random() < UPSIDE_DOWN_PROBABILITY:
                image, target = self._convert_to_negative(Sample(image, target))
        return Sample(apply_colour_jitter(image, self.train_config.colour_jitter, rng), target)

    def _needs_upside_down_negatives(self, record: ImageRecord) -> bool:
        return not self.mixture.categories_without_negatives.isdisjoint(record.unlabelled_categories)

    def _convert_to_negative(self, sample: Sample) -> Sample:
        """Flip a crop vertically, so that it keeps the textures of a street but shows no upright object.

        A detector that is given no negatives at all detects objects everywhere.
        """
        unlabelled_classes = [name not in self.mixture.categories_without_negatives for name in self.mixture.categories]
        target = {key: values[:0] for key, values in sample.target.items()}
        target["unlabelled_classes"] = np.array([False, *unlabelled_classes])
        return Sample(np.ascontiguousarray(sample.image[::-1]), target)

    def _read_image(self, record: ImageRecord) -> RgbImage:
        """Read an image, which the caller must not modify. Decoding takes longer than the rest of a sample."""
        key = record.path, record.frame_index
        if key in self._image_cache:
            return self._image_cache[key]
        image = read_record_image(record)
        if (len(self._image_cache) + 1) * image.nbytes <= MAX_IMAGE_CACHE_BYTES:
            self._image_cache[key] = image
        return image

    def _sample_object_crop(self, record: ImageRecord, rng: np.random.Generator) -> Sample:
        objects = record.get_objects(self.mixture.categories)
        candidates = [annotation for annotation in objects if annotation.yaw is not None]
        annotation = candidates[rng.integers(len(candidates))]
        is_flipped = rng.random() < FLIP_PROBABILITY
        origin, size = np.reshape(annotation.box, (2, 2))
        top_left, bottom_right = [origin, origin + size] + rng.normal(0, POSE_BOX_JITTER, (2, 2)) * size
        box = (*top_left, *(bottom_right - top_left))
        crop = crop_letterboxed(self._read_image(record), box, self.model_config.square_crop_size)
        if is_flipped:
            crop = np.ascontiguousarray(crop[:, ::-1])
        return Sample(crop, {"yaws": transform_yaws([annotation], is_flipped)})

    def _sample_image_crop(
        self, dataset: Dataset, record: ImageRecord, transform: CropTransform, rng: np.random.Generator
    ) -> Sample:
        image = self._read_image(record)
        if self.train_config.corruption_probability:
            visible_objects = transform.select_visible(record.get_objects(self.mixture.categories))
            image = apply_instance_corruption(image, visible_objects, self.train_config.corruption_probability, rng)
        if self.train_config.model == "deeplab":
            assert record.read_semantic_map is not None
            target = {"semantic": transform.apply_to_mask(record.read_semantic_map(), IGNORE_INDEX)}
        else:
            target = self._build_detection_target(dataset, record, transform)
        return Sample(transform.apply_to_image(image, self.train_config.partial_resize), target)

    def _sample_transform(
        self, record: ImageRecord, rng: np.random.Generator, balance: CategoryBalance | None
    ) -> CropTransform:
        config = self.train_config
        is_downscaled = config.downscale_probability and rng.random() < config.downscale_probability
        scale = _sample_log_uniform(DOWNSCALE_RANGE if is_downscaled else config.scale_jitter, rng)
        shorter_side = self.model_config.image_size * scale
        width, height = compute_input_size(record.size, shorter_side)
        is_flipped = rng.random() < FLIP_PROBABILITY
        if config.aspect_jitter != (1, 1):
            height = max(round(height * _sample_log_uniform(config.aspect_jitter, rng)), 1)
        resized_size = (width, height)
        if not isinstance(config.crop_size, int):
            return CropTransform(record.size, resized_size, (0, 0), resized_size, is_flipped)

        crop_size = config.crop_size
        # The range extends past the image and is then clipped, so that the borders are not undersampled.
        origin = rng.uniform(0, 1, 2) * np.subtract(resized_size, crop_size / 2) - crop_size / 4
        objects = record.get_objects(self.mixture.categories) if config.light_heads else []
        if objects and rng.random() < OBJECT_CROP_PROBABILITY:
            box = self._sample_object(objects, rng, balance).box
            level = self._compute_level(box, record)
            resized_size = (max(width >> level, 1), max(height >> level, 1))
            box_origin, box_size = np.reshape(box, (2, 2)) * np.divide(resized_size, record.size)
            origin = box_origin - rng.uniform(0, 1, 2) * (crop_size - box_size)
        margins = np.subtract(resized_size, crop_size)
        left, top = np.round(origin).clip(np.minimum(margins, 0), np.maximum(margins, 0)).astype(int).tolist()
        return CropTransform(record.size, resized_size, (left, top), (crop_size, crop_size), is_flipped)

    def _compute_level(self, box: Box, record: ImageRecord) -> int:
        config = self.train_config
        if config.model != "one-stage" or config.crop_size == "whole":
            return 0
        size_px = max(box[2:]) * self.model_config.image_size / min(record.size)
        return compute_pyramid_level(size_px, config.coarse_level_count)

    def _is_left_to_coarser_level(self, box: Box, record: ImageRecord, transform: CropTransform) -> bool:
        """Check whether an object is too large in this crop, and would fit at a coarser level."""
        level = self._compute_level(box, record)
        scale = transform.resized_size[0] / record.size[0]
        level_scale = self.model_config.image_size / min(record.size) / 2**level
        return level > 0 and max(box[2:]) * scale > MIN_BACKGROUND_SIZE_PX and scale > MIN_LEVEL_RATIO * level_scale

    def _sample_object(
        self, objects: list[Annotation], rng: np.random.Generator, balance: CategoryBalance | None
    ) -> Annotation:
        """Sample uniformly or, for the single-camera model, by size, since most objects in a view are distant."""
        if self.train_config.model != "one-stage":
            return objects[rng.integers(len(objects))]
        weights = balance.compute_weights(objects) if balance else compute_mean_sides(objects)
        return objects[rng.choice(len(objects), p=weights / weights.sum())]

    def _build_detection_target(
        self, dataset: Dataset, record: ImageRecord, transform: CropTransform
    ) -> dict[str, Array]:
        categories = self.model_config.categories
        padding = self.train_config.box_padding * record.size[0] / transform.resized_size[0]
        annotations = [
            _pad_box(annotation, padding)
            for annotation in record.annotations
            if annotation.category in categories
            and (annotation.ignored or not self._is_left_to_coarser_level(annotation.box, record, transform))
        ]
        boxes, visible_fractions = transform.apply_to_boxes(annotations)
        is_object = np.array([not annotation.ignored for annotation in annotations], bool)
        is_object &= visible_fractions >= MIN_VISIBLE_FRACTION
        is_object &= (boxes[:, 2:] - boxes[:, :2] >= MIN_BOX_SIDE_PX).all(1)
        objects = [annotations[index] for index in np.flatnonzero(is_object)]
        is_unlabelled = [
            name not in dataset.category_ids or name in record.unlabelled_categories for name in categories
        ]
        ignore_boxes = np.unique(boxes[~is_object & (visible_fractions > 0)], axis=0)
        if all(is_unlabelled):  # a region proposal network has no classes, and honours only ignore regions
            ignore_boxes = np.array([(0, 0, *transform.crop_size)], boxes.dtype)

        target = {
            "boxes": boxes[is_object],
            "labels": np.array([categories.index(annotation.category) + 1 for annotation in objects], np.int64),
            "yaws": transform_yaws(objects, transform.is_flipped),
            "ignore_boxes": ignore_boxes,
            "unlabelled_classes": np.array([False, *is_unlabelled]),
        }
        if self.train_config.model == "mask-rcnn":
            masks = []
            for annotation in objects:
                if not annotation.mask:
                    raise SitesynthError(f"{dataset.path}: an object in {record.path.name} has no mask")
                masks.append(transform.apply_to_mask(np.ascontiguousarray(decode_mask(annotation.mask), np.uint8), 0))
            crop_width, crop_height = transform.crop_size
            target["masks"] = np.array(masks, np.uint8).reshape(-1, crop_height, crop_width)
        return target


def _pad_box(annotation: Annotation, padding: float) -> Annotation:
    """Enlarge the box of an object with a mask, which is pixel-tight, by `padding` pixels on each side."""
    if not padding or not annotation.mask or annotation.ignored:
        return annotation
    left, top, width, height = annotation.box
    return replace(annotation, box=(left - padding, top - padding, width + 2 * padding, height + 2 * padding))


def _sample_log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(sorted(bounds)))))
