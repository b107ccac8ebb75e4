"""The shape of one tracked object, and the positions of its boxes for that shape."""

import numpy as np

from ...common.arrays import Array
from .localization import BoxFrusta, Localization, compute_edge_stds
from .observations import BoxTrack, compute_box_centres
from .posterior import CameraPosterior
from .size_priors import SHAPE_PARAMETER_COUNT, get_size_prior

_SHAPE_BOX_COUNT = 16
_SHAPE_ITERATION_COUNT = 2
_EFFECTIVE_SHAPE_BOX_COUNT = 6
_MAX_SHAPE_STEP = 1.5
"""In standard deviations."""
_FINITE_DIFFERENCE_STEP = 0.01
_CANDIDATE_YAWS_RAD = np.radians(np.arange(0, 360, 7.5))
_ROAD_YAW_LOG_ODDS = 3.0
"""That a stationary vehicle is parallel to a road, against any one other candidate yaw."""
_DETECTOR_YAW_CONCENTRATIONS = (0.5, 1.5)
"""Of von Mises distributions over the error and twice the error, since detectors confuse the front and the rear."""
_SIZE_ERROR_VARIANCE = 6
"""The variance of the edge errors of a mean shape, of which most is due to the object's unknown size."""
_OUTLIER_SQUARED_ERROR = 6


class TrackLocalizer:
    """Locates the boxes of a track, for an object of one constant shape."""

    def __init__(self, posterior: CameraPosterior, track: BoxTrack) -> None:
        self._camera = posterior.camera
        self._road_yaws = posterior.road_yaws_rad
        self._prior = get_size_prior(track.category)
        self._shape = posterior.mean_shapes.get(track.category, np.zeros(SHAPE_PARAMETER_COUNT))
        self._mean_shape = self._shape
        self._variation = self._prior.object_variation.cholesky_factor
        if track.category not in posterior.mean_shapes:
            factors = np.hstack([self._variation, self._prior.site_variation.cholesky_factor])
            self._variation = np.linalg.cholesky(factors @ factors.T)

        boxes = posterior.padding.remove_padding(track.boxes)
        edge_stds = compute_edge_stds(self._prior, boxes, track.is_edge_hidden, self._camera.size)
        edge_stds *= np.where(track.is_edge_hidden, 1, posterior.noise_factors.get(track.category, 1))
        self._frusta = BoxFrusta(self._camera, boxes, edge_stds)
        self._sample_indices = np.arange(0, len(track), -(-len(track) // _SHAPE_BOX_COUNT))
        self._sample_boxes = boxes[self._sample_indices], edge_stds[self._sample_indices]
        self._view_yaws = np.radians(track.view_yaws_deg[np.isfinite(track.view_yaws_deg)])

    def locate_boxes(self, yaws_rad: Array) -> Localization:
        """Locate the boxes with the current shape, at (N,) yaws."""
        return self._frusta.locate_shapes(self._prior.build_vertices(self._shape), yaws_rad)

    def fit_shape(self, yaws_rad: Array) -> None:
        """Improve the shape by robust Gauss-Newton steps, for (N,) yaws."""
        identity = np.eye(SHAPE_PARAMETER_COUNT)
        perturbations = np.vstack([np.zeros(SHAPE_PARAMETER_COUNT), _FINITE_DIFFERENCE_STEP * self._variation.T])
        frusta = BoxFrusta(self._camera, *(np.tile(array, (len(perturbations), 1, 1)) for array in self._sample_boxes))
        box_weight = min(_EFFECTIVE_SHAPE_BOX_COUNT / len(self._sample_indices), 1)
        for _ in range(_SHAPE_ITERATION_COUNT):
            vertices = self._prior.build_vertices(self._shape + perturbations)
            errors = frusta.locate_shapes(vertices, yaws_rad[self._sample_indices]).edge_errors
            weights = np.repeat(box_weight * compute_inlier_weights(np.square(errors[0]).sum(axis=1)), 4)
            jacobian = (errors[1:] - errors[0]).reshape(SHAPE_PARAMETER_COUNT, -1) / _FINITE_DIFFERENCE_STEP
            z_scores = np.linalg.solve(self._variation, self._shape - self._mean_shape)
            prior_weight = compute_inlier_weights(z_scores @ z_scores)
            gradient = jacobian @ (weights * errors[0].ravel()) + prior_weight * z_scores
            step = np.linalg.solve(jacobian * weights @ jacobian.T + prior_weight * identity, gradient)
            self._shape = self._shape - self._variation @ step.clip(-_MAX_SHAPE_STEP, _MAX_SHAPE_STEP)

    def estimate_stationary_yaw(self) -> float:
        """Estimate the yaw in radians from the proportions of the median box, the roads and the detector's yaws."""
        candidates = np.concatenate([_CANDIDATE_YAWS_RAD, self._road_yaws, self._road_yaws + np.pi])
        box, edge_stds = (np.median(array, axis=0) for array in self._sample_boxes)
        repeats = len(candidates), 1
        frusta = BoxFrusta(self._camera, np.tile(box, repeats), np.tile(edge_stds, repeats))
        errors = frusta.locate_shapes(self._prior.build_vertices(self._shape), candidates).edge_errors
        costs = np.square(errors).sum(axis=1) / (2 * _SIZE_ERROR_VARIANCE)
        costs[len(_CANDIDATE_YAWS_RAD) :] -= _ROAD_YAW_LOG_ODDS
        if len(self._view_yaws):
            ray_x, ray_y, _ = self._camera.compute_rays(compute_box_centres(box))
            deviations = candidates[:, None] - np.arctan2(ray_y, ray_x) - self._view_yaws
            for multiple, concentration in enumerate(_DETECTOR_YAW_CONCENTRATIONS, 1):
                costs -= concentration * np.cos(multiple * deviations).mean(axis=1)
        return float(candidates[costs.argmin()])


def compute_inlier_weights(squared_errors: Array) -> Array:
    """Compute the weights of a Cauchy loss."""
    return 1 / (1 + squared_errors / _OUTLIER_SQUARED_ERROR)
