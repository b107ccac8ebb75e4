"""Cityscapes average precision of instance masks.

cityscapesScripts reads each mask from an image file, keeps its settings in globals and writes cache files, so the
metric is reimplemented here on RLE masks. The tests compare it with that package.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as mask_utils

from ...common.arrays import Array
from ...common.datasets.masks import encode_mask, rasterize_box
from ...common.datasets.records import Annotation, Dataset, Detection, Rle
from .average_precision import IOU_THRESHOLDS, summarize_average_precision
from .grouping import group_detections_by_image

MIN_OBJECT_AREA_PX = 100
"""Smaller objects are ignored."""


class _ScoredMask(NamedTuple):
    category: str
    score: float
    mask: Rle


@dataclass
class _CategoryAccumulator:
    """The matches of one category over all images.

    Attributes:
        object_count: The number of ground-truth objects that are not ignored.
        scores: The score of each detection.
        true_positives: For each image, (detections, IoU thresholds) bool.
        evaluated: For each image, (detections, IoU thresholds) bool: whether it is a true or a false positive.
    """

    object_count: int = 0
    scores: list[float] = field(default_factory=list)
    true_positives: list[Array] = field(default_factory=list)
    evaluated: list[Array] = field(default_factory=list)

    def add_image(
        self, annotations: Sequence[Annotation], detections: Sequence[_ScoredMask], void_masks: list[Rle]
    ) -> None:
        """Match the detections of one image, which must be sorted by descending score."""
        object_masks = [annotation.mask for annotation in annotations if annotation.mask and not annotation.ignored]
        self.object_count += sum(int(mask_utils.area(mask)) >= MIN_OBJECT_AREA_PX for mask in object_masks)
        if not detections:
            return
        group_masks = [annotation.mask for annotation in annotations if annotation.mask and annotation.ignored]
        regions = [*object_masks, mask_utils.merge(group_masks)] if group_masks else object_masks
        masks = [detection.mask for detection in detections]
        mask_areas = _compute_areas(masks)
        region_areas = _compute_areas(regions)
        is_group = np.arange(len(regions)) >= len(object_masks)
        is_small = region_areas < MIN_OBJECT_AREA_PX

        intersections = _compute_intersections(masks, regions, mask_areas)
        ious = intersections / (mask_areas[:, None] + region_areas - intersections)
        matches = ious[..., None] > IOU_THRESHOLDS  # (detections, regions, thresholds)
        object_matches = matches[:, ~is_group & ~is_small]
        is_first_match = object_matches & (object_matches.cumsum(axis=0) == 1)

        # The pixels of a small group count twice, as they do in the official code.
        void_areas = _compute_intersections(masks, void_masks, mask_areas).sum(axis=1)
        ignored_areas = intersections @ (is_group.astype(int) + is_small) + void_areas
        is_unmatched = ~matches.any(axis=1) & ((ignored_areas / mask_areas)[:, None] <= IOU_THRESHOLDS)

        self.scores += [detection.score for detection in detections]
        self.true_positives.append(is_first_match.any(axis=1))
        self.evaluated.append(object_matches.any(axis=1) | is_unmatched)

    def compute_ap(self) -> Array:
        """Return the AP at each IoU threshold: the trapezoidal area under precision-recall at each distinct score."""
        if not self.scores:
            return np.zeros(len(IOU_THRESHOLDS))
        order = np.argsort(self.scores)[::-1]
        is_last_of_score = np.append(np.diff(np.take(self.scores, order)) != 0, True)
        true_positive_counts = np.concatenate(self.true_positives)[order].cumsum(axis=0)[is_last_of_score]
        evaluated_counts = np.concatenate(self.evaluated)[order].cumsum(axis=0)[is_last_of_score]
        precision = np.where(evaluated_counts, true_positive_counts / np.maximum(evaluated_counts, 1), 1)
        precision = np.vstack([np.ones(len(IOU_THRESHOLDS)), precision])
        new_true_positives = np.diff(true_positive_counts, axis=0, prepend=0)
        return ((precision[1:] + precision[:-1]) / 2 * new_true_positives).sum(axis=0) / self.object_count


def compute_cityscapes_ap(dataset: Dataset, detections: Sequence[Detection]) -> dict[str, Any]:
    """Compute instance AP. See `summarize_average_precision` for the result. A missing mask is replaced by the box."""
    detections_by_image = group_detections_by_image(dataset, detections)
    accumulators = {name: _CategoryAccumulator() for name in dataset.category_ids}
    for image in dataset.images:
        scored_masks = []
        for detection in detections_by_image.get(image.id, ()):
            mask = detection.mask or rasterize_box(detection.box, image.size)
            if mask_utils.area(mask):
                scored_masks.append(_ScoredMask(detection.category, detection.score, mask))
        void_masks = [encode_mask(image.read_void_mask())] if image.read_void_mask and scored_masks else []
        for name, accumulator in accumulators.items():
            accumulator.add_image(
                [annotation for annotation in image.annotations if annotation.category == name],
                [scored_mask for scored_mask in scored_masks if scored_mask.category == name],
                void_masks,
            )
    ap_by_category = {
        name: accumulator.compute_ap() for name, accumulator in accumulators.items() if accumulator.object_count
    }
    return summarize_average_precision(ap_by_category, dataset)


def _compute_areas(masks: Sequence[Rle]) -> Array:
    return np.array([mask_utils.area(mask) for mask in masks], np.int64)


def _compute_intersections(masks: list[Rle], regions: list[Rle], mask_areas: Array) -> Array:
    """Return the (masks, regions) intersection areas in pixels."""
    # For a crowd region, pycocotools returns the intersection over the area of the mask.
    fractions = mask_utils.iou(masks, regions, [True] * len(regions))
    return np.rint(np.reshape(fractions, (len(masks), len(regions))) * mask_areas[:, None])
