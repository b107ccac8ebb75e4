"""The likelihood of foreground blobs under a camera, where their categories are unknown."""

from collections.abc import Sequence

import numpy as np

from ....common.arrays import Array
from ....common.images import ImageSize
from ..geometry.camera import Camera
from .blobs import ForegroundBlob
from .objective import CameraHypothesis, compute_negative_log_likelihood, sample_stratified
from .shape_priors import SHAPE_PRIORS, ShapeMatcher, compute_lamp_likelihoods

CLASS_PRIORS = {
    "cars": {"car": 0.72, "person": 0.03, "motorcycle": 0.07, "lorry": 0.18},
    "motorcycles": {"car": 0.25, "person": 0.05, "motorcycle": 0.62, "lorry": 0.08},
    "people": {"car": 0.04, "person": 0.93, "motorcycle": 0.02, "lorry": 0.01},
}
"""Candidate category distributions. None is mostly lorries, which are ambiguous with cars at another camera height."""
OUTLIER_LIKELIHOOD = 0.001
"""The likelihood of a contour that is not a single object."""
LAMP_OUTLIER_LIKELIHOOD = 0.15
"""The likelihood of two lamps that do not belong to one vehicle."""

_PRIOR_PENALTIES = {"motorcycles": 4}
"""The additional cost of an uncommon category distribution."""
_MAX_EFFECTIVE_BLOB_COUNT = 45
_CANDIDATE_SIZES_M = np.geomspace(0.9, 7, 11)


class BlobEvidence:
    """A stratified sample of at most `max_blob_count` untruncated blobs.

    Attributes:
        uses_lamps: Whether lamp pairs are used instead of contours, which at night outline glare and lit surfaces.
        blobs: All untruncated blobs of that type, before sampling.
    """

    def __init__(self, size: ImageSize, blobs: Sequence[ForegroundBlob], max_blob_count: int) -> None:
        blobs = [blob for blob in blobs if not blob.is_truncated]
        lamp_pair_count = sum(blob.is_lamp_pair for blob in blobs)
        self.uses_lamps = lamp_pair_count > min(max(len(blobs) / 5, 20), len(blobs) / 2)
        blobs = [blob for blob in blobs if blob.is_lamp_pair == self.uses_lamps]
        self.blobs = blobs
        self.median_centre = np.median([blob.centre for blob in blobs], axis=0)
        self.candidate_scales = np.median([blob.size for blob in blobs]) / _CANDIDATE_SIZES_M
        sampled_blobs = sample_stratified(blobs, size, max_blob_count)
        self._lamp_pairs = np.array([blob.contour for blob in sampled_blobs if blob.is_lamp_pair])
        self._matcher = ShapeMatcher(sampled_blobs)

    def compute_cost(self, hypothesis: CameraHypothesis, camera: Camera, road_direction: Array | None) -> float:
        return min(self.compute_costs_by_prior(hypothesis, camera, road_direction).values())

    def compute_costs_by_prior(
        self, hypothesis: CameraHypothesis, camera: Camera, road_direction: Array | None
    ) -> dict[str, float]:
        """Compute the cost under each applicable distribution in `CLASS_PRIORS`."""
        if self.uses_lamps:
            likelihoods = compute_lamp_likelihoods(camera, self._lamp_pairs) + LAMP_OUTLIER_LIKELIHOOD
            return {"cars": compute_negative_log_likelihood(likelihoods, _MAX_EFFECTIVE_BLOB_COUNT)}
        shape_likelihoods = self._matcher.compute_likelihoods(
            camera, road_direction, hypothesis.shadow, hypothesis.log_car_aspect
        ).sum(axis=1)
        costs = {}
        for prior_name in CLASS_PRIORS:
            likelihoods = compute_shape_probabilities(prior_name) @ shape_likelihoods + OUTLIER_LIKELIHOOD
            cost = compute_negative_log_likelihood(likelihoods, _MAX_EFFECTIVE_BLOB_COUNT)
            costs[prior_name] = cost + _PRIOR_PENALTIES.get(prior_name, 0)
        return costs


def compute_shape_probabilities(prior_name: str) -> Array:
    """Compute the probability of each of `SHAPE_PRIORS` under a distribution in `CLASS_PRIORS`."""
    categories = [shape.category for shape in SHAPE_PRIORS]
    return np.array([CLASS_PRIORS[prior_name][category] / categories.count(category) for category in categories])
