"""The camera and the traffic, from background subtraction. It is the fallback where there is no detector."""

from collections.abc import Sequence

import numpy as np

from ....common.errors import SitesynthError
from .background_model import BackgroundModel
from .blob_evidence import BlobEvidence
from .blob_observations import classify_blobs
from .blobs import ForegroundBlob, detect_blobs
from .camera_estimation import COARSE_OBJECT_COUNT, FINE_OBJECT_COUNT, estimate_camera
from .frame_sampling import FrameSample
from .objective import CalibrationObjective
from .observations import MIN_OBSERVATION_COUNT, ObjectObservation
from .scene_geometry import SceneGeometry
from .tracking import associate_blobs
from .traffic_statistics import estimate_category_fractions
from .vanishing_lines import classify_lines, detect_segments

MIN_FRAME_COUNT = 8
_MIN_MOTION_EXTENT = 0.06
"""Relative to the longer image side. Motion within a smaller area is a timestamp overlay or a flag."""
_MIN_MATCH_FRACTION = 0.18


def estimate_geometry_from_blobs(
    sample: FrameSample, models: Sequence[BackgroundModel], categories: Sequence[str]
) -> SceneGeometry:
    """Estimate the geometry, and infer `categories` if it is empty.

    Raises:
        SitesynthError: If too few blobs have the size and shape of an object under the best camera.
    """
    if len(sample.frames) < MIN_FRAME_COUNT:
        raise SitesynthError(
            f"{sample.path}: too few frames for background subtraction: at least {MIN_FRAME_COUNT} are required, "
            f"got {len(sample.frames)}"
        )
    size = sample.working_size
    blobs = detect_blobs(sample.frames, models)
    _check_sufficient_motion(sample, blobs)
    associate_blobs(blobs, sample)
    lines = classify_lines(detect_segments(models[0].image), size, blobs)
    coarse_evidence, evidence = (BlobEvidence(size, blobs, count) for count in (COARSE_OBJECT_COUNT, FINE_OBJECT_COUNT))
    estimate = estimate_camera(
        CalibrationObjective(size, coarse_evidence, lines),
        CalibrationObjective(size, evidence, lines),
        has_shadows=not evidence.uses_lamps,
    )
    costs_by_prior = evidence.compute_costs_by_prior(estimate.hypothesis, estimate.camera, estimate.road_direction)
    prior_name = min(costs_by_prior, key=lambda name: costs_by_prior[name])
    observations = classify_blobs(blobs, sample.frame_indices, estimate, prior_name, evidence.uses_lamps)
    match_fraction = _compute_match_fraction(observations, evidence)
    _check_matches(sample, observations, match_fraction)

    categories = categories or ["person" if prior_name == "people" else "car"]
    return SceneGeometry(
        estimate=estimate,
        categories=categories,
        category_fractions=estimate_category_fractions(observations, categories),
        observations=observations,
        frame_indices=sample.frame_indices,
        verification=f"{match_fraction:.0%} of the foreground matches the expected size of an object.",
    )


def _check_sufficient_motion(sample: FrameSample, blobs: Sequence[ForegroundBlob]) -> None:
    centres = np.array([blob.centre for blob in blobs if not blob.is_truncated])
    if len(centres) >= MIN_OBSERVATION_COUNT:
        extent = np.ptp(np.percentile(centres, (5, 95), axis=0), axis=0).min()
        if extent >= _MIN_MOTION_EXTENT * min(sample.working_size):
            return
    raise SitesynthError(
        f"{sample.path}: no objects were found, and there is too little motion to estimate the camera: at least "
        f"{MIN_OBSERVATION_COUNT} foreground blobs must span {_MIN_MOTION_EXTENT:.0%} of the image; use footage with "
        "more traffic, or create the scene from a photo in the panel"
    )


def _compute_match_fraction(observations: Sequence[ObjectObservation], evidence: BlobEvidence) -> float:
    """Weight the blobs by size, since a camera that fits the specks of noise leaves the large blobs unexplained."""
    matches = [observation for observation in observations if observation.category]
    if evidence.uses_lamps:
        return min(len(matches) / len(evidence.blobs), 1)
    return sum(max(observation.bbox[2:]) for observation in matches) / sum(blob.size for blob in evidence.blobs)


def _check_matches(sample: FrameSample, observations: Sequence[ObjectObservation], match_fraction: float) -> None:
    match_count = sum(observation.category is not None for observation in observations)
    if match_count < MIN_OBSERVATION_COUNT or match_fraction < _MIN_MATCH_FRACTION:
        raise SitesynthError(
            f"{sample.path}: {match_count} blobs, or {match_fraction:.0%} of the foreground, match the shape of a "
            f"vehicle or a person, and at least {MIN_OBSERVATION_COUNT} and {_MIN_MATCH_FRACTION:.0%} must. Background "
            "subtraction fails in crowds, queues and changing weather; use a detector, or create the scene from a "
            "photo in the panel"
        )
