"""Validation of detections, and their grouping by image."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ...common.categories import normalize_category
from ...common.datasets.records import Dataset, Detection
from ...common.errors import SitesynthError


def group_detections_by_image(dataset: Dataset, detections: Iterable[Detection]) -> dict[int, list[Detection]]:
    """Return {image id: detections by descending score}, with normalized category names.

    Detections of categories that the dataset does not have are dropped.

    Raises:
        SitesynthError: If a detection has an unknown image id, a non-finite value, or a mask of the wrong size.
    """
    image_sizes = {image.id: image.size for image in dataset.images}
    detections_by_image = defaultdict(list)
    for detection in sorted(detections, key=lambda detection: -detection.score):
        image_id = detection.image_id
        if image_id not in image_sizes:
            raise SitesynthError(f"{dataset.path}: a detection is for image {image_id}, which is not in the dataset")
        if not all(map(math.isfinite, (detection.score, *detection.box))):
            raise SitesynthError(f"{dataset.path}: the score or box of a detection in image {image_id} is not finite")
        width, height = image_sizes[image_id]
        if detection.mask and tuple(detection.mask["size"]) != (height, width):
            raise SitesynthError(
                f"{dataset.path}: a mask detected in image {image_id} must have the size [{height}, {width}], "
                f"got {detection.mask['size']}"
            )
        category = normalize_category(detection.category)
        if category in dataset.category_ids:
            is_normalized = category == detection.category
            detections_by_image[image_id].append(detection if is_normalized else replace(detection, category=category))
    return detections_by_image
