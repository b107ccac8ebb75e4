"""Noise estimates, outlier thresholds and parameter uncertainty for least-squares camera fits."""

import numpy as np

from ....common.arrays import Array
from ....common.images import ImageSize

FOCAL_AMBIGUITY_FACTOR = 1.5
"""A problem is ill-posed if a focal length this many times longer or shorter fits about equally well."""
MIN_OUTLIER_SIGMAS = 5
"""A residual below this multiple of the pixel sigma is never an outlier."""
LARGE_RESIDUAL_SIGMAS = 4
"""A residual sigma above this multiple of the pixel sigma is reported in a note."""

_REFERENCE_IMAGE_SIDE_PX = 1920
_MAX_UNREPORTED_FOCAL_ERROR = 0.05
_COVARIANCE_DAMPING = 1e-13


def estimate_pixel_sigma(size: ImageSize) -> float:
    """Estimate the standard deviation, in pixels, of a manually marked point in an image of `size`."""
    return max(1.0, max(size) / _REFERENCE_IMAGE_SIDE_PX)


def estimate_residual_sigma(cost: float, degrees_of_freedom: int, pixel_sigma: float) -> float:
    """Estimate the noise in pixels from the sum of squared residuals `cost`, with `pixel_sigma` as a lower bound."""
    return max(pixel_sigma, float(np.sqrt(cost / max(degrees_of_freedom, 1))))


def compute_outlier_threshold(cost: float, degrees_of_freedom: int, significance: float, pixel_sigma: float) -> float:
    """Compute the studentized residual, in pixels, that an inlier exceeds with probability `significance`.

    It is a quantile of the F distribution with (2, `degrees_of_freedom`) degrees of freedom, scaled by `cost`, the
    inliers' sum of squared residuals. The lower bound is MIN_OUTLIER_SIGMAS times `pixel_sigma`.
    """
    squared_threshold = cost * (significance ** (-2 / degrees_of_freedom) - 1)
    return max(MIN_OUTLIER_SIGMAS * pixel_sigma, float(np.sqrt(squared_threshold)))


def compute_covariance(jacobian: Array) -> Array:
    """Compute the (P, P) parameter covariance from an (M, P) Jacobian, for residuals with a sigma of one pixel."""
    column_norms = np.maximum(np.linalg.norm(jacobian, axis=0), 1e-12)
    normalized_jacobian = jacobian / column_norms
    normal_matrix = normalized_jacobian.T @ normalized_jacobian + _COVARIANCE_DAMPING * np.eye(len(column_norms))
    return np.linalg.inv(normal_matrix) / np.outer(column_norms, column_norms)


def describe_focal_uncertainty(relative_error: float, hint: str) -> list[str]:
    """Return a note that ends with `hint` if the focal length's relative standard error is large, or else no note."""
    if relative_error > _MAX_UNREPORTED_FOCAL_ERROR:
        return [f"the focal length has a standard error of about {relative_error:.0%}; {hint}"]
    return []
