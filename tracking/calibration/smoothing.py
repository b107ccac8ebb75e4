"""Smoothing of noisy ground positions by a cubic spline, which gives velocities and their covariances."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import cho_factor, cho_solve

from ...common.arrays import Array, Points2D

_DEGREE = 3
_KNOT_SPACING_S = 0.6
_MAX_INTERVAL_COUNT = 100
"""It bounds the cost. A track of more than a minute gets wider knots, so callers split long tracks."""
_NOISE_CORRELATION_TIME_S = 0.25
"""A detector repeats its errors in similar frames, so the boxes within this time count as one."""
_RELATIVE_RIDGE = 1e-12


@dataclass(frozen=True, eq=False)
class SmoothPath:
    """A path at the times of its N measurements, in metres and seconds."""

    positions: Points2D
    velocities: Points2D
    velocity_covariances: Array
    """(N, 2, 2)."""


class PathSmoother:
    """The posterior of a path whose acceleration is white noise.

    Args:
        times_s: (N,) increasing, and not all equal.
        acceleration_density: The standard deviation of the change of velocity in one second, in m/s.
    """

    def __init__(self, times_s: Array, acceleration_density: float) -> None:
        duration = times_s[-1] - times_s[0]
        interval_count = int(np.clip(np.ceil(duration / _KNOT_SPACING_S), 1, _MAX_INTERVAL_COUNT))
        spacing = duration / interval_count
        coefficient_count = interval_count + _DEGREE
        knots = spacing * np.arange(-_DEGREE, coefficient_count + 1)
        basis = BSpline(knots, np.eye(coefficient_count), _DEGREE)
        self._position_basis = basis(times_s - times_s[0])
        self._velocity_basis = basis(times_s - times_s[0], 1)
        differences = np.diff(np.eye(coefficient_count), 2, axis=0)
        self._penalty = np.kron(np.eye(2), differences.T @ differences) / (acceleration_density**2 * spacing**3)
        self._sample_weight = min(duration / (len(times_s) - 1) / _NOISE_CORRELATION_TIME_S, 1)

    def smooth_positions(self, positions: Points2D, precisions: Array) -> SmoothPath:
        """Fit the path to (N, 2) positions with (N, 2, 2) inverse covariances."""
        basis, velocity_basis = self._position_basis, self._velocity_basis
        precisions = self._sample_weight * precisions
        xx, xy, yy = (basis.T @ (precisions[:, row, column, None] * basis) for row, column in ((0, 0), (0, 1), (1, 1)))
        information = np.block([[xx, xy], [xy, yy]]) + self._penalty
        identity = np.eye(len(information))
        covariance = cho_solve(cho_factor(information + _RELATIVE_RIDGE * information.max() * identity), identity)

        origin = positions.mean(axis=0)
        weighted_positions = np.einsum("nij,nj->in", precisions, positions - origin)
        coefficients = (covariance @ (weighted_positions @ basis).ravel()).reshape(2, -1).T
        blocks = covariance.reshape(2, len(coefficients), 2, -1).swapaxes(1, 2)
        return SmoothPath(
            positions=origin + basis @ coefficients,
            velocities=velocity_basis @ coefficients,
            velocity_covariances=np.einsum("ijnk,nk->nij", velocity_basis @ blocks, velocity_basis),
        )
