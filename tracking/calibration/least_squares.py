"""Robust nonlinear least squares over a few shared parameters, and a few more for each of many tracks.

As in bundle adjustment, the tracks' parameters are eliminated by the Schur complement, which also gives the marginal
covariance of the shared ones. SciPy's solver has neither that nor a separate loss for each term.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ...common.arrays import Array

GAUSSIAN_THRESHOLD = 1e4
"""An outlier threshold that no error reaches."""

_FINITE_DIFFERENCE_STEP = 2e-3
_STEP_LENGTHS = (1, 0.3, 0.05)
_STEPS_PER_JACOBIAN = 3
_COST_TOLERANCE = 0.05


class Term(NamedTuple):
    """N residuals of D components each, in standard deviations, under a Cauchy loss."""

    errors: Array
    """(N, D)."""
    weights: Array | float = 1.0
    """(N,) or a scalar. They are below 1 where errors are correlated, and must not depend on the parameters."""
    outlier_threshold: float = GAUSSIAN_THRESHOLD
    """The norm of an error that gets half its weight."""
    track_indices: Array | None = None
    """(N,) the one track on whose parameters each residual depends, if any."""

    def compute_cost(self) -> float:
        return float(np.sum(self.weights * np.log1p(self._relative_squared_norms))) * self.outlier_threshold**2 / 2

    def compute_inlier_weights(self) -> Array:
        """Compute the (N,) weights of iteratively reweighted least squares."""
        return self.weights / (1 + self._relative_squared_norms)

    @property
    def _relative_squared_norms(self) -> Array:
        return np.square(self.errors).sum(axis=1) / self.outlier_threshold**2


class Parameters(NamedTuple):
    """Each is scaled so that its prior's standard deviation is about 1."""

    shared: Array
    """(S,)."""
    per_track: Array
    """(tracks, P)."""


class Solution(NamedTuple):
    parameters: Parameters
    shared_covariance: Array
    """(S, S), by the Laplace approximation."""


TermFunction = Callable[[Parameters], Sequence[Term]]


def minimize_terms(compute_terms: TermFunction, parameters: Parameters, max_iterations: int) -> Solution:
    """Minimize the cost of the terms by Gauss-Newton steps. Every parameter must have a prior."""
    terms = compute_terms(parameters)
    for _ in range(max_iterations):
        jacobian = _Jacobian(compute_terms, parameters, terms)
        previous_cost = _sum_costs(terms)
        parameters, terms = _take_steps(compute_terms, jacobian, parameters, terms)
        if previous_cost - _sum_costs(terms) < _COST_TOLERANCE:
            break
    _, covariance = jacobian.solve_step(terms)
    return Solution(parameters, covariance)


class _Jacobian:
    """The derivatives of the unweighted errors, by finite differences."""

    def __init__(self, compute_terms: TermFunction, parameters: Parameters, terms: Sequence[Term]) -> None:
        shared, per_track = parameters
        errors = _flatten_errors(terms)

        def compute_derivatives(trial: Parameters) -> Array:
            return (_flatten_errors(compute_terms(trial)) - errors) / _FINITE_DIFFERENCE_STEP

        # No residual depends on two tracks, so one evaluation differentiates a parameter of all of them.
        track_steps = _FINITE_DIFFERENCE_STEP * np.eye(per_track.shape[1])
        derivatives = np.array([compute_derivatives(Parameters(shared, per_track + step)) for step in track_steps]).T
        self._track_columns = _build_track_columns(derivatives, terms, len(per_track)) if len(per_track) else None
        self._per_track_shape = per_track.shape
        shared_steps = _FINITE_DIFFERENCE_STEP * np.eye(len(shared))
        self._shared_columns = np.array(
            [compute_derivatives(Parameters(shared + step, per_track)) for step in shared_steps]
        ).T

    def solve_step(self, terms: Sequence[Term]) -> tuple[Parameters, Array]:
        """Return the step that minimizes the reweighted `terms`, and the covariance of the shared parameters."""
        weights = np.concatenate([term.compute_inlier_weights().repeat(term.errors.shape[1]) for term in terms])
        augmented_columns = np.c_[self._shared_columns, _flatten_errors(terms)]
        weighted_columns = weights[:, None] * augmented_columns
        reduced_system = augmented_columns.T @ weighted_columns
        eliminated = np.empty((0, len(reduced_system)))
        if self._track_columns is not None:
            coupling = self._track_columns.T @ weighted_columns
            track_system = self._track_columns.T @ (self._track_columns * weights[:, None])
            eliminated = splu(track_system.tocsc()).solve(coupling)
            reduced_system -= coupling.T @ eliminated

        covariance = np.linalg.inv(reduced_system[:-1, :-1])
        shared_step = -covariance @ reduced_system[:-1, -1]
        track_step = -eliminated @ np.append(shared_step, 1)
        return Parameters(shared_step, track_step.reshape(self._per_track_shape)), covariance


def _take_steps(
    compute_terms: TermFunction, jacobian: _Jacobian, parameters: Parameters, terms: Sequence[Term]
) -> tuple[Parameters, Sequence[Term]]:
    """Take several steps with one Jacobian, and return the best point. If none is better, take shorter steps.

    Focal length, tilt and height form a narrow curved valley. The first step leaves it, and the next ones return.
    """
    best = parameters, terms
    for length in _STEP_LENGTHS:
        trial, trial_terms, previous_cost = parameters, terms, np.inf
        for _ in range(_STEPS_PER_JACOBIAN):
            step, _ = jacobian.solve_step(trial_terms)
            trial = Parameters(trial.shared + length * step.shared, trial.per_track + length * step.per_track)
            trial_terms = compute_terms(trial)
            if not (cost := _sum_costs(trial_terms)) < previous_cost:
                break
            previous_cost = cost
            if cost < _sum_costs(best[1]):
                best = trial, trial_terms
        if best[0] is not parameters:
            break
    return best


def _sum_costs(terms: Sequence[Term]) -> float:
    return sum(term.compute_cost() for term in terms)


def _flatten_errors(terms: Sequence[Term]) -> Array:
    return np.concatenate([term.errors.ravel() for term in terms])


def _build_track_columns(derivatives: Array, terms: Sequence[Term], track_count: int) -> sparse.csr_array:
    """Move each row of (residual components, P) derivatives to the columns of its track."""
    row_count, parameter_count = derivatives.shape
    track_indices = np.concatenate(
        [
            np.zeros(term.errors.size, int)
            if term.track_indices is None
            else term.track_indices.repeat(term.errors.shape[1])
            for term in terms
        ]
    )
    columns = track_indices[:, None] * parameter_count + np.arange(parameter_count)
    row_starts = np.arange(row_count + 1) * parameter_count
    shape = row_count, track_count * parameter_count
    return sparse.csr_array((derivatives.ravel(), columns.ravel(), row_starts), shape=shape)
