"""OpenCV's lens distortion model, extended to be invertible over the whole plane.

Coefficients are in OpenCV's order: k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4. Points and radii are in normalized
coordinates, on the plane z = 1.
"""

import numpy as np

from ....common.arrays import Array, Points2D
from ....common.errors import SitesynthError

MAX_COEFFICIENT_COUNT = 12
OPENCV_COEFFICIENT_COUNTS = (0, 5, 8, 12)
MAX_UNDISTORT_ITERATIONS = 20
UNDISTORT_TOLERANCE = 1e-6
MAX_RAY_ANGLE_DEG = 88
RADIAL_SAMPLE_COUNT = 16384
EXTRAPOLATION_RADIUS = 1e6


class LensDistortion:
    """Maps between undistorted and distorted points.

    The polynomial is valid only inside the calibrated image, and soon stops being monotonic outside it. Objects do
    extend outside the image, so beyond its corners the radial distortion continues as a constant scale.
    """

    def __init__(self, coefficients: tuple[float, ...], corner_radius: float) -> None:
        _, _, self._p1, self._p2, _, _, _, _, *self._thin_prism = _pad_coefficients(coefficients)
        undistorted_radii, distorted_radii = _sample_radial_curve(coefficients)
        if distorted_radii[-1] < corner_radius:
            raise SitesynthError(
                f"the lens distortion is not invertible beyond {distorted_radii[-1] / corner_radius:.0%} of the "
                "distance to the image corners; recalibrate with points near the corners or with more coefficients, "
                "or set unfold"
            )
        end = np.searchsorted(distorted_radii, 1.1 * corner_radius) + 1
        undistorted_radii, distorted_radii = undistorted_radii[:end], distorted_radii[:end]
        self._max_radius = float(undistorted_radii[-1])
        self._undistorted_radii = np.append(undistorted_radii, EXTRAPOLATION_RADIUS)
        self._distorted_radii = np.append(
            distorted_radii, EXTRAPOLATION_RADIUS * distorted_radii[-1] / self._max_radius
        )

    def distort(self, points: Points2D) -> Points2D:
        """Apply the distortion to (..., 2) points."""
        radially_distorted = _remap_radii(points, self._undistorted_radii, self._distorted_radii)
        return radially_distorted + self._compute_tangential_offsets(points)

    def undistort(self, points: Points2D) -> Points2D:
        """Invert `distort`. Tangential and thin-prism terms are removed by fixed-point iteration."""
        estimate = _remap_radii(points, self._distorted_radii, self._undistorted_radii)
        if not any((self._p1, self._p2, *self._thin_prism)):
            return estimate
        for _ in range(MAX_UNDISTORT_ITERATIONS):
            previous_estimate = estimate
            radially_distorted = points - self._compute_tangential_offsets(estimate)
            estimate = _remap_radii(radially_distorted, self._distorted_radii, self._undistorted_radii)
            if np.abs(estimate - previous_estimate).max(initial=0) < UNDISTORT_TOLERANCE:
                break
        return estimate

    def _compute_tangential_offsets(self, points: Points2D) -> Points2D:
        """Compute the tangential and thin-prism terms, with the radius clamped to the valid range."""
        x, y = points[..., 0], points[..., 1]
        clamp_scale = self._max_radius / np.maximum(np.hypot(x, y), self._max_radius)
        x, y = x * clamp_scale, y * clamp_scale
        r2 = x * x + y * y
        s1, s2, s3, s4 = self._thin_prism
        offset_x = 2 * self._p1 * x * y + self._p2 * (r2 + 2 * x * x) + r2 * (s1 + s2 * r2)
        offset_y = self._p1 * (r2 + 2 * y * y) + 2 * self._p2 * x * y + r2 * (s3 + s4 * r2)
        return np.stack([offset_x, offset_y], axis=-1)


def pad_opencv_coefficients(coefficients: tuple[float, ...]) -> tuple[float, ...]:
    """Pad `coefficients` with zeros to the next length that OpenCV accepts."""
    if any(coefficients[MAX_COEFFICIENT_COUNT:]):
        raise SitesynthError(
            f"at most {MAX_COEFFICIENT_COUNT} coefficients are supported, got {len(coefficients)}; "
            "OpenCV's tilted sensor model is not implemented"
        )
    coefficients = coefficients[:MAX_COEFFICIENT_COUNT]
    padded_count = next(count for count in OPENCV_COEFFICIENT_COUNTS if count >= len(coefficients))
    return _pad_coefficients(coefficients)[:padded_count]


def fit_radial_distortion(undistorted_radii: Array, distorted_radii: Array, tolerance: float) -> tuple[float, ...]:
    """Fit k1 to k3 to increasing radii, adding as few of k4 to k6 as bring the maximum error within `tolerance`."""
    powers = undistorted_radii[:, None] ** np.array([2, 4, 6])
    candidates = []
    errors = []
    for denominator_term_count in range(4):
        design_matrix = np.hstack(
            [undistorted_radii[:, None] * powers, -distorted_radii[:, None] * powers[:, :denominator_term_count]]
        )
        k = np.linalg.lstsq(design_matrix, distorted_radii - undistorted_radii, rcond=None)[0].tolist()
        coefficients = pad_opencv_coefficients((*k[:2], 0.0, 0.0, *k[2:]))
        fitted_radii = np.interp(undistorted_radii, *_sample_radial_curve(coefficients))
        candidates.append(coefficients)
        errors.append(max(abs(fitted_radii - distorted_radii).max(), tolerance))
    return candidates[errors.index(min(errors))]


def extrapolate_distortion(coefficients: tuple[float, ...], corner_radius: float) -> tuple[float, ...]:
    """Refit a distortion that is not invertible out to `corner_radius`, continuing its monotonic part linearly."""
    undistorted_radii, distorted_radii = _sample_radial_curve(coefficients)
    if distorted_radii[-1] >= corner_radius:
        return coefficients
    last = np.searchsorted(distorted_radii, 0.85 * distorted_radii[-1])
    if last < 10:
        raise SitesynthError("the lens distortion is not invertible even near the image centre; recalibrate")
    slope = (distorted_radii[last] - distorted_radii[last - 1]) / (
        undistorted_radii[last] - undistorted_radii[last - 1]
    )
    distorted_end = 1.05 * corner_radius
    undistorted_end = undistorted_radii[last] + (distorted_end - distorted_radii[last]) / slope
    sample_radii = np.append(
        np.linspace(0, undistorted_radii[last], 400), np.linspace(undistorted_radii[last], undistorted_end, 12)
    )
    target_radii = np.interp(
        sample_radii, [*undistorted_radii[: last + 1], undistorted_end], [*distorted_radii[: last + 1], distorted_end]
    )
    k1, k2, _, _, *k3_to_k6 = _pad_coefficients(fit_radial_distortion(sample_radii, target_radii, 1e-4))[:8]
    p1, p2 = _pad_coefficients(coefficients)[2:4]
    return pad_opencv_coefficients((k1, k2, p1, p2, *k3_to_k6, *coefficients[8:]))


def _pad_coefficients(coefficients: tuple[float, ...]) -> tuple[float, ...]:
    return (*coefficients, *[0.0] * (MAX_COEFFICIENT_COUNT - len(coefficients)))


def _sample_radial_curve(coefficients: tuple[float, ...]) -> tuple[Array, Array]:
    """Return (undistorted radii, distorted radii), from the centre to where the curve stops increasing."""
    k1, k2, _, _, k3, k4, k5, k6, *_ = _pad_coefficients(coefficients)
    undistorted_radii = np.tan(np.linspace(0, np.radians(MAX_RAY_ANGLE_DEG), RADIAL_SAMPLE_COUNT))
    r2 = undistorted_radii**2
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        distorted_radii = undistorted_radii * scales
    is_monotonic = np.logical_and.accumulate(np.diff(distorted_radii, prepend=-1) > 0)
    return undistorted_radii[is_monotonic], distorted_radii[is_monotonic]


def _remap_radii(points: Points2D, source_radii: Array, target_radii: Array) -> Points2D:
    """Scale (..., 2) points radially, by interpolating the lookup table from `source_radii` to `target_radii`."""
    radii = np.maximum(np.hypot(points[..., 0], points[..., 1]), 1e-12)
    return points * (np.interp(radii, source_radii, target_radii) / radii)[..., None]
