"""Fitting of a model's ground position and scale, so that its projection fills a 2D box.

A candidate is a model with a yaw. All candidates are fitted in one batch. The parameters of each are x and y in metres,
and the logarithm of its scale. A footprint is a rectangle on the ground: x, y, yaw in degrees, half length, half width.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from ....assets.model import Model
from ....common.arrays import Array, Points3D
from ..geometry.camera import Camera
from ..geometry.image_boxes import corners_to_box, find_border_edges
from ..site.grounding import compute_tilt
from ..site.layout.terrain import Terrain

SCALE_RANGE = (0.8, 1.25)
SOLID_FOOTPRINT_FRACTION = 0.85
"""The fraction of a model's length and width that others cannot overlap. It excludes mirrors, elbows and corners."""

_EDGE_STD_FRACTION = 0.025
"""The standard deviation of a box edge is this fraction of the box's size, plus `_MIN_EDGE_STD_PX`."""
_MIN_EDGE_STD_PX = 0.7
_LOG_SCALE_STD = 0.04
_HIDDEN_FRACTION_STD = 0.5
"""The standard deviation of the fraction of an object that extends past a box edge where it can be hidden."""
_EXPECTED_TRUNCATED_FRACTION = 0.25
"""The fraction of an object that is expected past a box edge that lies on the image border."""
_BORDER_TOLERANCE_PX = 1.6
_OVERLAP_STD_M = 0.05
_ITERATION_COUNT = 14
_FINITE_DIFFERENCE_STEP = 0.01
_INITIAL_DAMPING = 0.01
_DAMPING_DECREASE_FACTOR = 0.2
_DAMPING_INCREASE_FACTOR = 10
_MIN_DAMPING_TERM = 1e-3
_NEAR_PLANE_M = 0.1
_SUPPORT_GRID_SHAPE = (10, 4, 4)
_SUPPORT_POINT_COUNT = 240
_SURFACE_SAMPLE_COUNT = 3000


@dataclass(frozen=True)
class FitTarget:
    """A box to fit, and its surroundings.

    Attributes:
        camera: The camera of the image.
        box: (4,) left, top, right and bottom, in the camera's pixels.
        clearance: (H, W) distance in pixels from the image border and from everything that may occlude the object.
        other_footprints: (M, 5) footprints of the objects that were placed already.
        terrain: The surface on which the object stands.
        is_upright: Whether the object stays vertical on a slope, as a person does.
    """

    camera: Camera
    box: Array
    clearance: Array
    other_footprints: Array
    terrain: Terrain
    is_upright: bool


@dataclass(frozen=True)
class FitResults:
    """The fit of each of N candidates.

    Attributes:
        footprints: (N, 5).
        scales: (N,).
        costs: (N,) sums of squared normalized residuals.
        edge_errors: (N,) largest distance of a box edge from the outline, as a fraction of the box's longer side.
        overlaps: (N,) penetration depth into other objects, in metres.
    """

    footprints: Array
    scales: Array
    costs: Array
    edge_errors: Array
    overlaps: Array


class SurfacePoints(NamedTuple):
    """(N, 3) points on a model, and the (N,) index of the triangle of each."""

    points: Points3D
    triangle_indices: Array


def fit_box(
    target: FitTarget, models: Sequence[Model], yaws: Array, ground_point: Array, is_view_relative: bool
) -> FitResults:
    """Fit each candidate to the target box by Levenberg-Marquardt.

    Args:
        target: The box and its surroundings.
        models: The model of each of N candidates.
        yaws: (N,) in degrees.
        ground_point: (2,) x and y of the ground at the base of the box.
        is_view_relative: Whether `yaws` are measured from the viewing ray, as `yaw_view` is, instead of the x axis.
    """
    support_points = np.array([_compute_support_points(model) for model in models])
    half_sizes = np.array([model.size[:2] for model in models]) * SOLID_FOOTPRINT_FRACTION / 2
    camera_position = target.camera.position[:2]
    box_size = target.box[2:] - target.box[:2]
    edge_std = _MIN_EDGE_STD_PX + _EDGE_STD_FRACTION * np.sqrt(np.prod(box_size))
    is_on_border = find_border_edges(target.camera, corners_to_box(target.box), _BORDER_TOLERANCE_PX)[0]
    expected_truncations = _EXPECTED_TRUNCATED_FRACTION * is_on_border

    def compute_residuals(parameters: Array) -> tuple[Array, FitResults]:
        positions, scales = parameters[..., :2], np.exp(parameters[..., 2])
        bearings = compute_bearing(positions - camera_position) if is_view_relative else np.zeros_like(scales)
        world_yaws = yaws + bearings
        footprints = np.concatenate([positions, world_yaws[..., None], half_sizes * scales[..., None]], axis=-1)
        x, y = _project_points(target, support_points, positions, world_yaws, scales)
        edge_offsets, overhangs = _compute_edge_residuals(target, x, y)
        extents = np.stack([np.ptp(x, axis=-1), np.ptp(y, axis=-1)] * 2, axis=-1)
        overlaps = _compute_penetration_depths(footprints, target.other_footprints)
        hidden_fractions = overhangs / extents - expected_truncations
        priors = np.stack([parameters[..., 2] / _LOG_SCALE_STD, overlaps / _OVERLAP_STD_M], axis=-1)
        residuals = np.concatenate([edge_offsets / edge_std, hidden_fractions / _HIDDEN_FRACTION_STD, priors], axis=-1)
        edge_errors = abs(edge_offsets).max(axis=-1) / box_size.max()
        return residuals, FitResults(footprints, scales, (residuals**2).sum(axis=-1), edge_errors, overlaps)

    # SciPy's solver takes one problem at a time, and a box has up to hundreds of candidates.
    ground_offset = ground_point - camera_position
    view_direction = ground_offset / max(float(np.linalg.norm(ground_offset)), 1e-6)
    parameters = np.c_[ground_point + view_direction * half_sizes.min(axis=1, keepdims=True), np.zeros(len(models))]
    perturbations = np.vstack([np.zeros(3), _FINITE_DIFFERENCE_STEP * np.eye(3)])[:, None]
    residuals, _ = compute_residuals(parameters + perturbations)
    damping = np.full((len(models), 1, 1), _INITIAL_DAMPING)
    for _iteration in range(_ITERATION_COUNT):
        jacobians = np.moveaxis(residuals[1:] - residuals[0], 0, 1) / _FINITE_DIFFERENCE_STEP
        hessians = jacobians @ jacobians.swapaxes(1, 2)
        position_curvature = hessians[:, :1, :1] + hessians[:, 1:2, 1:2]
        hessians += np.eye(3) * (damping * position_curvature / 10 + _MIN_DAMPING_TERM)
        trial_parameters = parameters - np.linalg.solve(hessians, jacobians @ residuals[0, ..., None])[..., 0]
        trial_parameters[:, 2] = trial_parameters[:, 2].clip(*np.log(SCALE_RANGE))
        trial_residuals, _ = compute_residuals(trial_parameters + perturbations)
        is_improved = (trial_residuals[0] ** 2).sum(axis=1) < (residuals[0] ** 2).sum(axis=1)
        parameters[is_improved] = trial_parameters[is_improved]
        residuals[:, is_improved] = trial_residuals[:, is_improved]
        damping *= np.where(is_improved, _DAMPING_DECREASE_FACTOR, _DAMPING_INCREASE_FACTOR)[:, None, None]
    _, results = compute_residuals(parameters)
    return results


def compute_bearing(offsets: Array) -> Array:
    """Return the yaw in degrees of (..., 2) directions on the ground."""
    return np.degrees(np.arctan2(offsets[..., 1], offsets[..., 0]))


def sample_surface(model: Model, point_count: int) -> SurfacePoints:
    """Sample points uniformly by area, with a fixed seed."""
    origins, second_vertices, third_vertices = model.vertices[model.triangles].astype(float).swapaxes(0, 1)
    cumulative_areas = np.cumsum(np.linalg.norm(np.cross(second_vertices - origins, third_vertices - origins), axis=1))
    area_fractions, u, v = np.random.default_rng(0).random((3, point_count))
    indices = np.searchsorted(cumulative_areas, area_fractions * cumulative_areas[-1])
    u = np.sqrt(u)[:, None]
    first_edges, second_edges = (second_vertices - origins)[indices], (third_vertices - second_vertices)[indices]
    return SurfacePoints(origins[indices] + u * first_edges + u * v[:, None] * second_edges, indices)


@lru_cache(128)
def _compute_support_points(model: Model) -> Points3D:
    """Return a fixed number of points: the extreme vertex in many directions, and the outermost in each grid cell."""
    directions = np.mgrid[-2:3, -2:3, -2:3].reshape(3, -1) / model.size[:, None]
    extreme_vertices = model.vertices[np.unique((model.vertices @ directions).argmax(axis=0))]
    samples = sample_surface(model, _SURFACE_SAMPLE_COUNT).points
    unit_positions = samples / model.size + (0.5, 0.5, 0)
    order = np.argsort(-np.linalg.norm(unit_positions - 0.5, axis=1))
    cells = (unit_positions[order] * _SUPPORT_GRID_SHAPE).astype(int)
    cell_indices = np.ravel_multi_index(tuple(cells.T), _SUPPORT_GRID_SHAPE, mode="clip")
    _, first_indices = np.unique(cell_indices, return_index=True)
    points = np.vstack([extreme_vertices, samples[order[first_indices]]])
    return np.resize(points, (_SUPPORT_POINT_COUNT, 3)).astype(np.float32)


def _project_points(target: FitTarget, points: Array, positions: Array, yaws: Array, scales: Array) -> Array:
    """Project the (N, P, 3) points of posed models to (2, ..., N, P) pixel x and y.

    A point behind a pinhole camera is projected far outside the image.
    """
    cos, sin, zero = scales * np.cos(np.radians(yaws)), scales * np.sin(np.radians(yaws)), np.zeros_like(scales)
    matrices = np.stack([cos, -sin, zero, sin, cos, zero, zero, zero, scales], axis=-1).reshape(*scales.shape, 3, 3)
    camera, terrain = target.camera, target.terrain
    if not (terrain.is_flat or target.is_upright):
        pitches, rolls = compute_tilt(terrain.sample_surface(positions).gradients, yaws)
        tilts = Rotation.from_euler("xy", np.column_stack([rolls.ravel(), -pitches.ravel()]), degrees=True)
        matrices = matrices @ tilts.as_matrix().reshape(matrices.shape)
    origins = camera.world_to_camera(terrain.to_world(positions))
    camera_points = (camera.rotation @ matrices) @ points.swapaxes(1, 2) + origins[..., None]
    if camera.fisheye:
        return np.moveaxis(camera.project_camera_points(camera_points.swapaxes(-1, -2)), -1, 0)
    normalized_points = camera_points[..., :2, :] / np.maximum(camera_points[..., 2:, :], _NEAR_PLANE_M)
    return np.moveaxis(camera.normalized_to_pixels(normalized_points.swapaxes(-1, -2)), -1, 0)


def _compute_edge_residuals(target: FitTarget, x: Array, y: Array) -> tuple[Array, Array]:
    """Compare projected points with the left, top, right and bottom edge of the box.

    A detector's box may be modal or amodal, so the object may extend past an edge where it is occluded.

    Returns:
        (..., 4) signed distance in pixels of the visible outline outside each edge, and (..., 4) distance by which
        the whole object extends past it.
    """
    left, top, right, bottom = target.box
    outside_distances = np.stack([left - x, top - y, x - right, y - bottom])
    visible_distances = np.minimum(outside_distances, map_coordinates(target.clearance, [y, x], order=1))
    lateral_distances = np.maximum(np.maximum(outside_distances[:2], outside_distances[2:]), 0)[[1, 0, 1, 0]]
    excess = np.maximum(visible_distances.max(axis=-1), 0)
    shortfall = np.minimum((outside_distances - lateral_distances).max(axis=-1), 0)
    overhangs = np.maximum(outside_distances.max(axis=-1), 0)
    return np.moveaxis(excess + shortfall, 0, -1), np.moveaxis(overhangs, 0, -1)


def _compute_penetration_depths(footprints: Array, other_footprints: Array) -> Array:
    """Sum the separating-axis penetration depths of each of (..., 5) footprints into (M, 5) others, in metres."""
    x, y, yaw, half_length, half_width = np.moveaxis(footprints[..., None, :], -1, 0)
    other_x, other_y, other_yaw, other_half_length, other_half_width = other_footprints.T
    cos, sin = abs(np.cos(np.radians(yaw - other_yaw))), abs(np.sin(np.radians(yaw - other_yaw)))
    half_size, other_half_size = (half_length, half_width), (other_half_length, other_half_width)
    depths = []
    for axis_yaw, aligned, rotated in ((yaw, half_size, other_half_size), (other_yaw, other_half_size, half_size)):
        offset = (x - other_x + 1j * (y - other_y)) * np.exp(-1j * np.radians(axis_yaw))
        depths.append(aligned[0] + rotated[0] * cos + rotated[1] * sin - abs(offset.real))
        depths.append(aligned[1] + rotated[0] * sin + rotated[1] * cos - abs(offset.imag))
    return np.maximum(np.min(depths, axis=0), 0).sum(axis=-1)
