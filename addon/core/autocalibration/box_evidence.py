"""The likelihood of detected boxes under a camera: each is the projection of a shape prior on the ground."""

import statistics
from collections.abc import Sequence

import numpy as np

from ....common.arrays import Array, Points2D
from ..geometry.camera import Camera
from .detected_objects import DetectedObject
from .motion import compute_motion_yaws
from .objective import CameraHypothesis, compute_negative_log_likelihood
from .shape_priors import CANDIDATE_YAWS_RAD, SHAPE_PRIORS, build_shape_vertices, compute_depths_at_height

OUTLIER_LIKELIHOOD = 0.001
"""The likelihood of a box that is not one whole object of its category, where that of a perfect match is about 1."""
_MAX_EFFECTIVE_BOX_COUNT = 80
_CANDIDATE_SIZES_M = {"car": (2.0, 2.6, 3.4, 4.4), "person": (1.1, 1.45, 1.8)}
_MIN_VERTEX_DEPTH_M = 0.1
_MIN_EXPECTED_SIZE_PX = 1e-3
_DEGREES_OF_FREEDOM = 3
"""Heavy tails lead the search to the optimum from far away, where a Gaussian is flat."""
_EDGE_STD_PX = 1.2
_SIZE_STDS = {"car": 0.07, "person": 0.06}
"""Of the logarithm of the overall size."""
_SHAPE_STDS = {"car": (0.04, 0.06), "person": (0.2, 0.02)}
"""Of the logarithms of the width and the height. A person's width depends on the stride."""
_HEADING_STD_RAD = np.radians(9)
_TRACK_HEADING_PROBABILITY = 0.9
_DOMINANT_HEADING_PROBABILITIES = (0.6, 0.15)
"""That a car is parallel and that it is perpendicular to the dominant direction."""


def _build_heading_kernel(yaws_rad: Array) -> Array:
    """Return an (N, yaws) distribution over CANDIDATE_YAWS_RAD around each of `yaws_rad`, modulo 180 degrees."""
    deviations = (CANDIDATE_YAWS_RAD - yaws_rad[:, None] + np.pi / 2) % np.pi - np.pi / 2
    kernel = np.exp(-0.5 * (deviations / _HEADING_STD_RAD) ** 2)
    return kernel / kernel.sum(axis=1, keepdims=True)


def _mix_with_uniform(prior: Array) -> Array:
    """Distribute the probability that is missing from each row of `prior` uniformly."""
    return prior + (1 - prior.sum(axis=-1, keepdims=True)) / len(CANDIDATE_YAWS_RAD)


_DOMINANT_DIRECTION_PRIORS = _mix_with_uniform(
    _DOMINANT_HEADING_PROBABILITIES[0] * _build_heading_kernel(CANDIDATE_YAWS_RAD)
    + _DOMINANT_HEADING_PROBABILITIES[1] * _build_heading_kernel(CANDIDATE_YAWS_RAD + np.pi / 2)
)
"""(dominant directions, yaws)."""


def _measure_in_pinhole(camera: Camera, offsets: Array, centres: Points2D, centre_height: float) -> Array:
    """Return the (N, yaws, 2) box sizes of a shape at (N, 2) pixels, from its (yaws, V, 3) camera-frame `offsets`."""
    centre_x, centre_y = np.ascontiguousarray(camera.pixels_to_normalized(centres).T, np.float32)
    # The arrays below are (vertices, yaws, boxes).
    x, y, z = np.ascontiguousarray(offsets.T[..., None], np.float32)
    depths = compute_depths_at_height(camera, centres, centre_height).astype(np.float32)
    vertex_depths = np.maximum(depths + z, _MIN_VERTEX_DEPTH_M)
    widths = np.ptp((x - centre_x * z) / vertex_depths, axis=0)
    heights = np.ptp((y - centre_y * z) / vertex_depths, axis=0)
    return np.array([widths, heights]).T * camera.focal[0]


def _measure_in_fisheye(camera: Camera, offsets: Array, centres: Points2D, centre_height: float) -> Array:
    """Compute what `_measure_in_pinhole` does. A near shape's centre is not its box's, so it is corrected once."""

    def project_shape(pixels: Points2D, vertex_offsets: Array) -> Array:
        points = camera.compute_camera_rays(pixels) * compute_depths_at_height(camera, pixels, centre_height)[:, None]
        return camera.project_camera_points(points[:, None] + vertex_offsets.swapaxes(0, 1)[:, None])

    vertices = project_shape(centres, offsets[:: len(offsets) // 2])
    box_centres = (vertices.min(axis=0) + vertices.max(axis=0)).mean(axis=1) / 2
    return np.maximum(np.ptp(project_shape(2 * centres - box_centres, offsets), axis=0), _MIN_EXPECTED_SIZE_PX)


class BoxEvidence:
    """Compares N boxes of cars and people with the projections of their shape priors at each candidate yaw.

    Args:
        objects: Their categories must be "car" or "person".
        boxes: (N, 4) their boxes in the pixels of the hypotheses, so undistorted if those are pinhole cameras.
    """

    def __init__(self, objects: Sequence[DetectedObject], boxes: Array) -> None:
        self.centres: Points2D = boxes[:, :2] + boxes[:, 2:] / 2 - 0.5
        self._sizes = boxes[:, 2:]
        self._categories = np.array([detected.category for detected in objects])
        main_category = statistics.mode(self._categories.tolist())
        is_main = self._categories == main_category
        self.median_centre = np.median(self.centres[is_main], axis=0)
        self.candidate_scales = np.median(boxes[is_main, 2:].max(axis=1)) / np.array(_CANDIDATE_SIZES_M[main_category])
        velocities = [np.zeros(2) if detected.velocity is None else detected.velocity for detected in objects]
        self._velocities = np.array(velocities)
        self.is_tracked = self._velocities.any(axis=1)

    def compute_cost(self, hypothesis: CameraHypothesis, camera: Camera, road_direction: Array | None) -> float:
        likelihoods = self.compute_likelihoods(camera, hypothesis.log_car_aspect).sum(axis=1)
        return compute_negative_log_likelihood(likelihoods + OUTLIER_LIKELIHOOD, _MAX_EFFECTIVE_BOX_COUNT)

    def compute_likelihoods(self, camera: Camera, log_car_aspect: float) -> Array:
        """Compute (N, yaws) likelihoods, weighted by the prior over the world yaws CANDIDATE_YAWS_RAD."""
        likelihoods = np.zeros((len(self.centres), len(CANDIDATE_YAWS_RAD)))
        for category in _SIZE_STDS:
            is_selected = self._categories == category
            if is_selected.any():
                residuals = self.compute_residuals(camera, log_car_aspect, category, is_selected)
                likelihoods[is_selected] = self._score_residuals(residuals, category, is_selected).mean(axis=0)
        return likelihoods * self._compute_yaw_priors(likelihoods, camera)

    def compute_residuals(self, camera: Camera, log_car_aspect: float, category: str, selection: Array) -> Array:
        """Compute the (shapes, selected boxes, yaws, 2) log ratios of the observed to the expected width and height."""
        centres = self.centres[selection]
        measure_shape = _measure_in_fisheye if camera.fisheye else _measure_in_pinhole
        residuals = []
        for shape in (shape for shape in SHAPE_PRIORS if shape.category == category):
            offsets = build_shape_vertices(shape, CANDIDATE_YAWS_RAD, log_car_aspect) - (0, 0, shape.height / 2)
            expected_sizes = measure_shape(camera, offsets @ camera.rotation.T, centres, shape.height / 2)
            residuals.append(np.log(self._sizes[selection, None] / expected_sizes))
        return np.array(residuals)

    def compute_motion_yaws(self, camera: Camera) -> Array:
        """Return (N,) yaws in radians, which are meaningful where `is_tracked`."""
        return compute_motion_yaws(camera, self.centres, self._velocities)

    def _score_residuals(self, residuals: Array, category: str, selection: Array) -> Array:
        """Reduce the last axis to a Student-t score, in which the overall size correlates the width and the height."""
        precisions = 1 / (np.square(_SHAPE_STDS[category]) + (_EDGE_STD_PX / self._sizes[selection, None]) ** 2)
        weighted_residuals = precisions * residuals
        total_precision = precisions.sum(axis=-1) + _SIZE_STDS[category] ** -2
        errors = (weighted_residuals * residuals).sum(axis=-1) - weighted_residuals.sum(axis=-1) ** 2 / total_precision
        return (1 + errors / _DEGREES_OF_FREEDOM) ** (-_DEGREES_OF_FREEDOM / 2 - 1)

    def _compute_yaw_priors(self, likelihoods: Array, camera: Camera) -> Array:
        is_car = self._categories == "car"
        scores = np.log(likelihoods[is_car] @ _DOMINANT_DIRECTION_PRIORS.T + OUTLIER_LIKELIHOOD).sum(axis=0)
        car_prior = _DOMINANT_DIRECTION_PRIORS[scores.argmax()]
        priors = np.where(is_car[:, None], car_prior, 1 / len(CANDIDATE_YAWS_RAD))
        track_priors = _TRACK_HEADING_PROBABILITY * _build_heading_kernel(self.compute_motion_yaws(camera))
        return np.where((self.is_tracked & is_car)[:, None], _mix_with_uniform(track_priors), priors)
