"""An extended Kalman filter for boxes that move at a constant velocity on the ground plane.

A state is (x1, y1, x2, y2, vx, vy): the box's edges in normalized image coordinates, and the world velocity in metres
per second. The depth follows from the box's bottom edge, so a prediction includes the perspective change of size and
of image speed. Noise is proportional to each object's own size, and therefore needs no table of categories, and
tolerates a wrong camera height. All functions take N states at once, as (N, 6) means and (N, 6, 6) covariances.
"""

import numpy as np

from ..addon.core.geometry.camera import Camera
from ..addon.core.geometry.ground_plane import compute_max_ground_depth
from ..addon.core.geometry.image_boxes import EDGE_MIDPOINTS, compute_base_pixels, find_border_edges
from ..common.arrays import Array, Boxes

EDGE_NOISE = 0.06
"""The standard deviation of a detected edge, as a fraction of the box's width or height."""
EDGE_DIFFUSION = 0.08
"""The change of an edge in one second that motion does not explain, such as by gait or turning, in the same unit."""
TRUNCATED_EDGE_NOISE = 0.5
"""The change between detections of an edge at the image border, which does not move with the object."""
INITIAL_SPEED_SIZES_PER_S = 3.0
VELOCITY_DIFFUSION_SIZES_PER_S = 0.7
"""The standard deviation of the change in velocity over one second."""
RESIDUAL_DEGREES_OF_FREEDOM = 6
"""Residuals follow a Student's t distribution, because partial occlusion often displaces an edge."""
BORDER_MARGIN_PX = 2
MIN_DEPTH_RATIO = 0.3
"""A prediction is limited to this fraction of the current depth, so that it stays in front of the camera."""

_EDGE_INDICES = np.arange(4)
_EDGE_AXES = np.array([0, 1, 0, 1])
_FINITE_DIFFERENCE_STEP = 1e-3
_FINITE_DIFFERENCES = _FINITE_DIFFERENCE_STEP * np.eye(3, k=-1)
"""No offset, and a step along x and along y."""


class GroundMotionModel:
    """The filter's equations for one camera. Edges are (N, 4) arrays of normalized (x1, y1, x2, y2)."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._min_inverse_depth = 1 / compute_max_ground_depth(camera)
        self._pixel_size = 1 / min(camera.focal)

    def compute_edges(self, boxes: Boxes) -> Array:
        """Undistort (N, 4) boxes of (left, top, width, height) pixels, at the midpoints of their edges."""
        midpoints = boxes[:, None, :2] + EDGE_MIDPOINTS * boxes[:, None, 2:] - 0.5
        return self._camera.pixels_to_normalized(midpoints)[:, _EDGE_INDICES, _EDGE_AXES]

    def find_truncated_edges(self, boxes: Boxes) -> Array:
        """Return whether each edge of (N, 4) boxes of (left, top, width, height) pixels is at the image border."""
        return find_border_edges(self._camera, boxes, BORDER_MARGIN_PX)

    def initialize_states(self, edges: Array) -> tuple[Array, Array]:
        """Return the states of objects that have been detected once, and whose velocity is unknown."""
        speed_sigmas = INITIAL_SPEED_SIZES_PER_S * self._compute_sizes_m(edges)
        sigmas = np.column_stack([EDGE_NOISE * self._compute_extents(edges), speed_sigmas, speed_sigmas])
        return np.pad(edges, ((0, 0), (0, 2))), _build_diagonal_matrices(sigmas**2)

    def predict_states(
        self, means: Array, covariances: Array, durations_s: Array, is_truncated: Array
    ) -> tuple[Array, Array]:
        """Advance each state by its duration, from (N,) `durations_s` and the (N, 4) edges that were truncated."""
        edges, velocities = means[:, :4], means[:, 4:]
        steps = self._compute_inverse_depths(edges) * durations_s
        predicted_edges, edge_gradients, depth_ratios = self._move_edges(edges, steps[:, None] * velocities)
        predicted_edges = np.where(is_truncated, edges, predicted_edges)

        edge_gradients *= (steps[:, None] * ~is_truncated)[..., None]
        jacobians = _build_diagonal_matrices(np.hstack([np.tile(1 / depth_ratios, 4), np.ones_like(velocities)]))
        jacobians[:, :4, 4:] = edge_gradients

        # White acceleration displaces an object by sqrt(1/3) of what the same change of velocity at the start would.
        acceleration_gains = np.concatenate([edge_gradients / np.sqrt(3), jacobians[:, 4:, 4:]], axis=1)
        velocity_variances = (VELOCITY_DIFFUSION_SIZES_PER_S * self._compute_sizes_m(edges)) ** 2 * durations_s
        noise = velocity_variances[:, None, None] * acceleration_gains @ acceleration_gains.swapaxes(1, 2)
        relative_variances = EDGE_DIFFUSION**2 * durations_s[:, None] + TRUNCATED_EDGE_NOISE**2 * is_truncated
        noise[:, _EDGE_INDICES, _EDGE_INDICES] += relative_variances * self._compute_extents(predicted_edges) ** 2
        predicted_covariances = jacobians @ covariances @ jacobians.swapaxes(1, 2) + noise
        return np.hstack([predicted_edges, velocities]), predicted_covariances

    def compute_costs(self, means: Array, covariances: Array, edges: Array) -> Array:
        """Return the (N, M) negative log-likelihoods of M detections, in units of each predicted box's size."""
        extents = self._compute_extents(means[:, :4])
        residual_covariances = covariances[:, :4, :4] + _build_diagonal_matrices((EDGE_NOISE * extents) ** 2)
        residuals = edges - means[:, None, :4]
        squared_distances = (residuals @ np.linalg.inv(residual_covariances) * residuals).sum(axis=2)
        log_volumes = np.linalg.slogdet(residual_covariances)[1] / 2 - np.log(EDGE_NOISE * extents).sum(axis=1)
        exponent = (RESIDUAL_DEGREES_OF_FREEDOM + len(_EDGE_INDICES)) / 2
        return exponent * np.log1p(squared_distances / RESIDUAL_DEGREES_OF_FREEDOM) + log_volumes[:, None]

    def update_states(self, means: Array, covariances: Array, edges: Array, is_truncated: Array) -> tuple[Array, Array]:
        """Correct each predicted state with its detection. Truncated edges have no effect on the velocity."""
        extents = self._compute_extents(edges)
        covariances = covariances.copy()
        covariances[:, _EDGE_INDICES, _EDGE_INDICES] += is_truncated * (TRUNCATED_EDGE_NOISE * extents) ** 2
        residual_covariances = covariances[:, :4, :4] + _build_diagonal_matrices((EDGE_NOISE * extents) ** 2)
        gains = np.linalg.solve(residual_covariances, covariances[:, :4]).swapaxes(1, 2)
        corrections = gains @ (edges - means[:, :4])[..., None]
        updated_covariances = covariances - gains @ covariances[:, :4]
        return means + corrections[..., 0], (updated_covariances + updated_covariances.swapaxes(1, 2)) / 2

    def _move_edges(self, edges: Array, displacements: Array) -> tuple[Array, Array, Array]:
        """Move boxes by (N, 2) ground displacements, in units of their depths.

        Returns:
            The new edges, their (N, 4, 2) gradients with respect to `displacements`, and the (N, 1) depth ratios.
        """
        ground_axes = self._camera.rotation[:, :2]
        camera_displacements = displacements @ ground_axes.T
        depth_ratios = np.maximum(1 + camera_displacements[:, 2:], MIN_DEPTH_RATIO)
        moved_edges = (edges + camera_displacements[:, _EDGE_AXES]) / depth_ratios
        gradients = (ground_axes[_EDGE_AXES] - moved_edges[..., None] * ground_axes[2]) / depth_ratios[..., None]
        return moved_edges, gradients, depth_ratios

    def _compute_extents(self, edges: Array) -> Array:
        """Return each box's (width, height, width, height), which are the units of its edges' noise."""
        return np.maximum(edges[:, 2:] - edges[:, :2], self._pixel_size)[:, _EDGE_AXES]

    def _compute_inverse_depths(self, edges: Array) -> Array:
        """Return the (N,) inverse depths of the bottom edges. They stay positive above the horizon."""
        bottom_centres = np.column_stack([(edges[:, 0] + edges[:, 2]) / 2, edges[:, 3]])
        rays = self._camera.normalized_to_rays(bottom_centres)
        return np.maximum(-rays[:, 2] / self._camera.position[2], self._min_inverse_depth)

    def _compute_sizes_m(self, edges: Array) -> Array:
        """Return the (N,) geometric means of the boxes' widths and heights at their depths."""
        extents = self._compute_extents(edges)
        return np.sqrt(extents[:, 0] * extents[:, 1]) / self._compute_inverse_depths(edges)


class FisheyeMotionModel(GroundMotionModel):
    """The equations for a fisheye, which has no normalized coordinates. Its edges are distorted, in focal lengths."""

    def compute_edges(self, boxes: Boxes) -> Array:
        corners = np.stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1) - 0.5
        return self._camera.pixels_to_distorted(corners).reshape(-1, 4)

    def _move_edges(self, edges: Array, displacements: Array) -> tuple[Array, Array, Array]:
        camera, boxes = self._camera, self._compute_boxes(edges)
        rays = camera.compute_rays(boxes[:, None, :2] + EDGE_MIDPOINTS * boxes[:, None, 2:] - 0.5)
        rays[..., :2] += displacements[:, None]
        points = camera.position + rays + _FINITE_DIFFERENCES[:, None, None]
        moved_edges, *neighbours = camera.pixels_to_distorted(camera.project_points(points))[
            ..., _EDGE_INDICES, _EDGE_AXES
        ]
        gradients = np.stack(neighbours - moved_edges, axis=-1) / _FINITE_DIFFERENCE_STEP
        depth_ratios = np.linalg.norm(rays, axis=2).mean(axis=1, keepdims=True)
        return moved_edges, gradients, np.maximum(depth_ratios, MIN_DEPTH_RATIO)

    def _compute_inverse_depths(self, edges: Array) -> Array:
        rays = self._camera.compute_rays(compute_base_pixels(self._camera, self._compute_boxes(edges)))
        return np.maximum(-rays[:, 2] / self._camera.position[2], self._min_inverse_depth)

    def _compute_boxes(self, edges: Array) -> Boxes:
        """Invert `compute_edges`."""
        top_lefts = edges[:, :2] * self._camera.focal + self._camera.principal_point + 0.5
        return np.hstack([top_lefts, self._compute_extents(edges)[:, :2] * self._camera.focal])


def build_motion_model(camera: Camera) -> GroundMotionModel:
    return FisheyeMotionModel(camera) if camera.fisheye else GroundMotionModel(camera)


def _build_diagonal_matrices(diagonals: Array) -> Array:
    return diagonals[..., None] * np.eye(diagonals.shape[-1])
