"""Estimation of the category, ground position and yaw of each blob, given the camera."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from ....common.arrays import Array
from .blob_evidence import LAMP_OUTLIER_LIKELIHOOD, OUTLIER_LIKELIHOOD, compute_shape_probabilities
from .blobs import ForegroundBlob
from .camera_estimation import CameraEstimate
from .observations import MIN_RAY_DESCENT, ObjectObservation
from .shape_priors import (
    CANDIDATE_YAWS_RAD,
    LAMP_HEIGHT_M,
    SHAPE_PRIORS,
    ShapeMatcher,
    ShapePrior,
    compute_depths_at_height,
    compute_lamp_likelihoods,
    project_shape,
)

_BATCH_SIZE = 500
_SCORE_THRESHOLD = 0.5
_LAMP_SHAPE_INDEX = 0
_LAMP_TO_CENTRE_DISTANCE_M = 2
_SHADOW_CENTRE_SHIFT = 0.3
"""The fraction of a shadow's length by which it displaces the centre of a contour."""
_MIN_AREA_RATIO = 0.25
"""An unclassified blob with less area than this, relative to the expected shape, is not counted as an object."""
_OBJECTS_PER_BLOB_RANGE = (0.5, 3)


def classify_blobs(
    blobs: Sequence[ForegroundBlob],
    frame_indices: Sequence[int],
    estimate: CameraEstimate,
    prior_name: str,
    uses_lamps: bool,
) -> list[ObjectObservation]:
    """Classify and localize the blobs below the horizon.

    Args:
        blobs: Of all frames.
        frame_indices: `FrameSample.frame_indices`.
        estimate: The estimated camera.
        prior_name: The key in `CLASS_PRIORS` that fits the blobs best.
        uses_lamps: Whether the estimate is from lamp pairs instead of contours.
    """
    blobs = [blob for blob in blobs if estimate.camera.compute_rays(blob.centre)[2] < -MIN_RAY_DESCENT]
    observations: list[ObjectObservation] = []
    for start in range(0, len(blobs), _BATCH_SIZE):
        observations += _classify_batch(
            blobs[start : start + _BATCH_SIZE], frame_indices, estimate, prior_name, uses_lamps
        )
    return observations


def _classify_batch(
    blobs: Sequence[ForegroundBlob],
    frame_indices: Sequence[int],
    estimate: CameraEstimate,
    prior_name: str,
    uses_lamps: bool,
) -> Iterator[ObjectObservation]:
    camera, hypothesis = estimate.camera, estimate.hypothesis
    matcher = ShapeMatcher(blobs)
    shape_probabilities = compute_shape_probabilities(prior_name)
    default_shape = SHAPE_PRIORS[int(shape_probabilities.argmax())]
    likelihoods = matcher.compute_likelihoods(
        camera, estimate.road_direction, hypothesis.shadow, hypothesis.log_car_aspect
    )
    joint_probabilities = np.moveaxis(likelihoods * shape_probabilities[:, None, None], -1, 0)
    headings_rad = matcher.estimate_headings(camera, estimate.road_direction)

    for blob, centre, heading_rad, probabilities in zip(
        blobs, matcher.centres, headings_rad, joint_probabilities, strict=True
    ):
        shape_index, score = _select_shape(blob, probabilities, estimate, uses_lamps)
        is_classified = score > _SCORE_THRESHOLD
        shape = SHAPE_PRIORS[shape_index] if is_classified else default_shape
        yaw_rad = heading_rad
        if is_classified and blob.velocity is None and not blob.is_lamp_pair:
            yaw_rad = heading_rad + CANDIDATE_YAWS_RAD[probabilities[shape_index].argmax()]
        yaw = float(np.degrees(yaw_rad) % 360)
        position = _estimate_position(blob, centre, heading_rad, shape, estimate)
        silhouette = cv2.convexHull(np.nan_to_num(project_shape(camera, shape, position, yaw)).astype(np.float32))
        yield ObjectObservation(
            frame_index=frame_indices[blob.sample_index],
            contour=silhouette[:, 0].astype(float) if blob.is_lamp_pair else blob.contour,
            category=shape.category if is_classified else None,
            position=position,
            yaw=yaw,
            is_tracked=blob.velocity is not None,
            object_count=1.0 if is_classified else _estimate_object_count(blob, silhouette, uses_lamps),
        )


def _select_shape(
    blob: ForegroundBlob, probabilities: Array, estimate: CameraEstimate, uses_lamps: bool
) -> tuple[int, float]:
    """Return the index of the most probable shape prior, and the posterior probability of its category.

    Args:
        blob: The blob to classify.
        probabilities: (shapes, yaws) the joint probabilities of the blob's contour.
        estimate: The estimated camera.
        uses_lamps: Whether the estimate is from lamp pairs. Untracked contours are then mostly glare.
    """
    if blob.is_lamp_pair:
        likelihood = float(compute_lamp_likelihoods(estimate.camera, blob.contour[None])[0])
        return _LAMP_SHAPE_INDEX, likelihood / (likelihood + LAMP_OUTLIER_LIKELIHOOD)
    posteriors = probabilities.sum(axis=1) / (probabilities.sum() + OUTLIER_LIKELIHOOD)
    shape_index = int(posteriors.argmax())
    if blob.is_truncated or (uses_lamps and blob.velocity is None):
        return shape_index, 0
    category = SHAPE_PRIORS[shape_index].category
    return shape_index, sum(
        float(posterior)
        for posterior, shape in zip(posteriors, SHAPE_PRIORS, strict=True)
        if shape.category == category
    )


def _estimate_position(
    blob: ForegroundBlob, centre: Array, heading_rad: float, shape: ShapePrior, estimate: CameraEstimate
) -> Array:
    """Estimate the (x, y) on the ground below the centre of the object whose blob is centred on pixel `centre`."""
    camera = estimate.camera
    height = LAMP_HEIGHT_M if blob.is_lamp_pair else shape.height / 2
    depth = float(compute_depths_at_height(camera, centre[None], height)[0])
    point = camera.position + depth * camera.compute_rays(centre)
    position = point[:2] - _SHADOW_CENTRE_SHIFT * shape.height * estimate.hypothesis.shadow
    if blob.is_lamp_pair:  # the visible lamps are on the end that is nearer to the camera
        heading = np.array([np.cos(heading_rad), np.sin(heading_rad)])
        position += _LAMP_TO_CENTRE_DISTANCE_M * heading * np.sign(heading @ (position - camera.position[:2]))
    return position


def _estimate_object_count(blob: ForegroundBlob, expected_silhouette: Array, uses_lamps: bool) -> float:
    """Estimate the number of objects in an unclassified blob from its area."""
    if blob.is_lamp_pair or uses_lamps:
        return 0.0
    area_ratio = cv2.contourArea(blob.contour.astype(np.float32)) / max(cv2.contourArea(expected_silhouette), 1)
    if area_ratio < _MIN_AREA_RATIO:
        return 0.0
    return float(np.clip(area_ratio, *_OBJECTS_PER_BLOB_RANGE))
