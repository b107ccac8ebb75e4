import numpy as np
from scipy.optimize import least_squares

from sitesynth.tracking.calibration.least_squares import Parameters, Term, minimize_terms

TRACK_COUNT = 6
TIMES = np.linspace(0, 2, 8)


def test_minimize_terms_agrees_with_scipy_on_the_optimum_and_the_covariance():
    rng = np.random.default_rng(0)
    values = rng.normal(1, 0.3, (TRACK_COUNT, 1)) * np.exp(0.7 * TIMES) + rng.normal(
        0.4, 0.1, (TRACK_COUNT, len(TIMES))
    )

    def compute_terms(parameters):
        (rate, offset), amplitudes = parameters
        errors = (amplitudes * np.exp(rate * TIMES) + offset - values) / 0.1
        indices = np.arange(TRACK_COUNT)
        return [
            Term(errors.reshape(-1, 1), track_indices=indices.repeat(len(TIMES))),
            Term(amplitudes - 1, track_indices=indices),
            Term(parameters.shared[:, None]),
        ]

    def compute_errors(vector):
        return np.concatenate([term.errors.ravel() for term in compute_terms(Parameters(vector[:2], vector[2:, None]))])

    expected = least_squares(compute_errors, np.ones(2 + TRACK_COUNT))
    solution = minimize_terms(compute_terms, Parameters(np.ones(2), np.ones((TRACK_COUNT, 1))), max_iterations=20)
    np.testing.assert_allclose(solution.parameters.shared, expected.x[:2], atol=0.005)
    np.testing.assert_allclose(
        solution.shared_covariance, np.linalg.inv(expected.jac.T @ expected.jac)[:2, :2], rtol=0.05
    )
