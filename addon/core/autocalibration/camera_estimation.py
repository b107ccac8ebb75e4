"""Camera estimation: a grid search and local optimization of `CalibrationObjective`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ....common.arrays import Array
from ..geometry.camera import Camera
from .objective import TYPICAL_SHADOW_LENGTH, CalibrationObjective, CameraHypothesis

HypothesisGrid = Sequence[Sequence[CameraHypothesis]]
"""One row for each value of `log_scale`."""

COARSE_OBJECT_COUNT = 70
FINE_OBJECT_COUNT = 260
_START_COUNT = 3
_CANDIDATE_LOG_ZOOMS = (-0.5, 0, 0.7)
_CANDIDATE_TILTS_DEG = (2, 5, 8, 11, 15, 19, 24, 30, 38, 48, 60, 75, 88)
_CANDIDATE_ROLLS_DEG = (-25, 0, 25)
_MIN_ROLL_SEARCH_TILT_DEG = 35
_CANDIDATE_SHADOW_AZIMUTHS_DEG = np.arange(0, 360, 45)
_SHADOW_LOG_SCALE_OFFSETS = (-0.7, -0.45, -0.25, -0.1, 0, 0.3, 0.6, 0.9)
_SHADOW_MODEL_PENALTY = 9
"""The cost reduction that the shadow model must achieve, since its two extra parameters always improve the fit."""
_PARAMETER_SCALES = np.array(CameraHypothesis(0.2, 3, 2, 0.05, 0.04, 0.2, 0.2))
"""Parameter changes that have comparable effects on the cost."""
_PARAMETER_BOUNDS = np.array(
    [CameraHypothesis(-1.3, -5, -60, -1, -0.2, -4, -4), CameraHypothesis(2, 90, 60, 7, 0.2, 4, 4)]
).T
_BASE_PARAMETER_COUNT = CameraHypothesis._fields.index("shadow_x")
_MIN_STANDARD_ERRORS = np.array([0.05, 1.0])
"""Of the relative height and of the tilt in degrees, since the true sizes of cars and people vary between sites."""
_MIN_CURVATURE = 0.04
_LOG_ZOOM_ERROR_WITHOUT_LINES = 0.2
_LOG_ZOOM_ERROR_WITH_LINES = 0.08
_MIN_VERTICAL_LINE_SCORE = 15
"""The total score of the vertical lines above which they constrain the focal length."""


@dataclass(frozen=True)
class CameraEstimate:
    camera: Camera
    """At the sample's working size."""
    hypothesis: CameraHypothesis
    road_direction: Array | None
    """(3,) the world direction of the road, if there is a single straight one."""
    height_standard_error: float
    """As a fraction of the height."""
    tilt_standard_error: float
    """In degrees."""


def estimate_camera(
    coarse_objective: CalibrationObjective, fine_objective: CalibrationObjective, has_shadows: bool = False
) -> CameraEstimate:
    """Estimate the camera under which the objects best match the sizes and shapes of vehicles and people.

    Args:
        coarse_objective: With about COARSE_OBJECT_COUNT objects, for the grid search.
        fine_objective: With about FINE_OBJECT_COUNT objects.
        has_shadows: Whether the objects' outlines may include their shadows, whose direction is then estimated too.
    """
    grid = _build_camera_grid(coarse_objective.evidence.candidate_scales, coarse_objective.has_road_lines)
    hypothesis = _search_grid(coarse_objective, fine_objective, grid)
    if has_shadows:  # shadows enlarge contours, or make them resemble another category
        shadow_hypothesis = _search_grid(coarse_objective, fine_objective, _build_shadow_grid(hypothesis))
        max_cost = fine_objective.compute_cost(hypothesis) - _SHADOW_MODEL_PENALTY
        if fine_objective.compute_cost(shadow_hypothesis) < max_cost:
            hypothesis = shadow_hypothesis
    return _build_estimate(fine_objective, hypothesis)


def refine_camera(objective: CalibrationObjective, estimate: CameraEstimate) -> CameraEstimate:
    """Optimize `estimate` locally under another objective."""
    initial = estimate.hypothesis._replace(log_scale=objective.compute_log_scale(estimate.camera))
    return _build_estimate(objective, _refine_hypothesis(objective, initial))


def _build_estimate(objective: CalibrationObjective, hypothesis: CameraHypothesis) -> CameraEstimate:
    camera = objective.build_camera(hypothesis)
    road_direction = objective.estimate_road_direction(camera)
    return CameraEstimate(camera, hypothesis, road_direction, *_estimate_standard_errors(objective, hypothesis))


def _build_camera_grid(scales: Array, has_road_lines: bool) -> HypothesisGrid:
    orientations = []
    for tilt in _CANDIDATE_TILTS_DEG:
        rolls = _CANDIDATE_ROLLS_DEG if has_road_lines and tilt > _MIN_ROLL_SEARCH_TILT_DEG else (0,)
        orientations += [(tilt, roll) for roll in rolls]
    return [
        [
            CameraHypothesis(log_zoom, tilt, roll, log_scale)
            for log_zoom, (tilt, roll) in product(_CANDIDATE_LOG_ZOOMS, orientations)
        ]
        for log_scale in np.log(scales)
    ]


def _build_shadow_grid(hypothesis: CameraHypothesis) -> HypothesisGrid:
    """Vary the scale of `hypothesis` and the direction of the shadows."""
    shadows = TYPICAL_SHADOW_LENGTH * np.exp(1j * np.radians(_CANDIDATE_SHADOW_AZIMUTHS_DEG))
    return [
        [
            hypothesis._replace(
                log_scale=hypothesis.log_scale + offset, log_car_aspect=0, shadow_x=shadow.real, shadow_y=shadow.imag
            )
            for shadow in shadows
        ]
        for offset in _SHADOW_LOG_SCALE_OFFSETS
    ]


def _search_grid(
    coarse_objective: CalibrationObjective, fine_objective: CalibrationObjective, grid: HypothesisGrid
) -> CameraHypothesis:
    """Optimize from the best cells overall, and from the best cell of each of the best rows.

    Starting in several rows covers the ambiguity in scale between categories, such as motorcycles and cars.
    """
    costs = np.array([[coarse_objective.compute_cost(hypothesis) for hypothesis in row] for row in grid])
    best_rows = np.argsort(costs.min(axis=1), kind="stable")[:_START_COUNT]
    best_flat_indices = np.argsort(costs, axis=None, kind="stable")[:_START_COUNT]
    start_cells = {(int(row), int(costs[row].argmin())) for row in best_rows}
    start_cells |= {divmod(int(index), costs.shape[1]) for index in best_flat_indices}
    candidates = [_refine_hypothesis(coarse_objective, grid[row][column]) for row, column in sorted(start_cells)]
    return _refine_hypothesis(fine_objective, min(candidates, key=fine_objective.compute_cost))


def _refine_hypothesis(objective: CalibrationObjective, initial: CameraHypothesis) -> CameraHypothesis:
    """Minimize the cost locally. The shadow is optimized only if `initial` has one."""
    from scipy.optimize import minimize  # slow to import, and most commands do not need it

    parameter_count = len(initial) if initial.shadow.any() else _BASE_PARAMETER_COUNT
    scales = _PARAMETER_SCALES[:parameter_count]
    result = minimize(
        lambda parameters: objective.compute_cost(CameraHypothesis(*parameters * scales)),
        initial[:parameter_count] / scales,
        method="L-BFGS-B",
        bounds=_PARAMETER_BOUNDS[:parameter_count] / scales[:, None],
        options={"eps": 0.01, "maxfun": 20 * parameter_count, "ftol": 2e-5},
    )
    return CameraHypothesis(*result.x * scales)


def _estimate_standard_errors(objective: CalibrationObjective, optimum: CameraHypothesis) -> tuple[float, float]:
    """Estimate the standard errors of the relative height, and of the tilt in degrees."""
    vertical_line_score = objective.score_vertical_lines(objective.build_camera(optimum)).sum()
    has_vertical_lines = vertical_line_score > _MIN_VERTICAL_LINE_SCORE
    log_zoom_error = _LOG_ZOOM_ERROR_WITH_LINES if has_vertical_lines else _LOG_ZOOM_ERROR_WITHOUT_LINES
    # A longer focal length is nearly indistinguishable from less tilt or, at a steep tilt, from more height.
    tilt_rad = np.radians(optimum.tilt)
    zoom_errors = log_zoom_error * np.array([np.sin(tilt_rad) ** 2, np.degrees(np.sin(2 * tilt_rad) / 2)])
    variances = _estimate_laplace_variances(objective, optimum) + _MIN_STANDARD_ERRORS**2 + zoom_errors**2
    height_error, tilt_error = np.sqrt(variances).tolist()
    return height_error, tilt_error


def _estimate_laplace_variances(objective: CalibrationObjective, optimum: CameraHypothesis) -> Array:
    """Estimate the variances of (log height, tilt) from a quadratic fit to the cost around `optimum`."""
    all_offsets = product((-0.25, 0, 0.25), repeat=_BASE_PARAMETER_COUNT)
    offsets = np.array([offset for offset in all_offsets if np.count_nonzero(offset) <= 2])
    targets = []
    for offset in offsets:
        hypothesis = CameraHypothesis(*optimum + _PARAMETER_SCALES * np.append(offset, (0, 0)))
        log_height = np.log(objective.build_camera(hypothesis).position[2])
        targets.append((objective.compute_cost(hypothesis), log_height, hypothesis.tilt))
    quadratic_terms = (offsets[:, :, None] * offsets[:, None]).reshape(len(offsets), -1) / 2
    design_matrix = np.c_[quadratic_terms, offsets, np.ones(len(offsets))]
    coefficients, *_ = np.linalg.lstsq(design_matrix, targets, rcond=None)
    hessian = coefficients[: _BASE_PARAMETER_COUNT**2, 0].reshape(_BASE_PARAMETER_COUNT, _BASE_PARAMETER_COUNT)
    jacobian = coefficients[_BASE_PARAMETER_COUNT**2 : -1, 1:].T
    curvatures, eigenvectors = np.linalg.eigh(hessian)
    return (jacobian @ eigenvectors) ** 2 @ (1 / np.maximum(curvatures, _MIN_CURVATURE))
