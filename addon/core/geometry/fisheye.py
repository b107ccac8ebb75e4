"""OpenCV's fisheye model (Kannala-Brandt), extended to every direction.

A ray at the angle theta from the optical axis is imaged theta (1 + k1 theta^2 + k2 theta^4 + k3 theta^6 + k4 theta^8)
focal lengths from the principal point. Points and radii are in focal lengths, and rays are in the camera frame.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ....common.arrays import Array, Points2D, Points3D
from ....common.errors import SitesynthError

FISHEYE_COEFFICIENT_COUNT = 4
MAX_FISHEYE_FIELD_OF_VIEW_DEG = 280
_DEFAULT_FIELD_OF_VIEW_DEG = 220
"""The limit for a lens whose image circle is unknown. It is beyond the corners of a full-frame fisheye image."""
_MIN_MONOTONIC_ANGLE_DEG = 20
_ANGLE_SAMPLE_COUNT = 4096


class FisheyeLens:
    """Maps between rays and image points.

    The polynomial is used inside the image circle, and wherever `cv2.fisheye` is defined, as long as it increases.
    Objects extend beyond that, so it continues as a constant scale up to 180 degrees from the axis.

    Args:
        coefficients: k1 to k4, or empty for an equidistant lens.
        field_of_view: The angle across the image circle in degrees, or None if it is unknown.

    Attributes:
        max_angle: The angle in radians between the axis and the edge of the image circle.
        circle_radius: The radius of the image circle.
    """

    def __init__(self, coefficients: Sequence[float], field_of_view: float | None = None) -> None:
        half_angle = np.radians(field_of_view or _DEFAULT_FIELD_OF_VIEW_DEG) / 2
        angles = np.linspace(0, max(half_angle, np.pi / 2), _ANGLE_SAMPLE_COUNT)
        radii = evaluate_fisheye_polynomial(angles, coefficients)
        is_monotonic = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)
        angles, radii = angles[is_monotonic], radii[is_monotonic]
        if angles[-1] < np.radians(_MIN_MONOTONIC_ANGLE_DEG):
            raise SitesynthError(
                f"the fisheye distortion is not invertible beyond {np.degrees(angles[-1]):.0f} degrees from the axis; "
                "check that the coefficients are k1, k2, k3, k4 of cv2.fisheye"
            )
        self._angles = np.append(angles, np.pi)
        self._radii = np.append(radii, np.pi * radii[-1] / angles[-1])
        self.max_angle = float(min(half_angle, angles[-1]))
        self.circle_radius = float(self.angles_to_radii(self.max_angle))

    def angles_to_radii(self, angles: ArrayLike) -> Array:
        """Convert angles from the axis, in radians, to distances from the principal point."""
        return np.asarray(np.interp(np.asarray(angles, float), self._angles, self._radii))

    def radii_to_angles(self, radii: ArrayLike) -> Array:
        """Invert `angles_to_radii`."""
        return np.asarray(np.interp(np.asarray(radii, float), self._radii, self._angles))

    def project_rays(self, rays: Points3D) -> Points2D:
        """Project (..., 3) rays of any length to (..., 2) points."""
        off_axis_distances = np.maximum(np.hypot(rays[..., 0], rays[..., 1]), 1e-12)
        radii = self.angles_to_radii(np.arctan2(off_axis_distances, rays[..., 2]))
        is_antipodal = (off_axis_distances <= 1e-12) & (rays[..., 2] < 0)  # its image is a circle, not a point
        return rays[..., :2] * np.where(is_antipodal, np.nan, radii / off_axis_distances)[..., None]

    def compute_rays(self, points: Points2D) -> Points3D:
        """Compute the (..., 3) unit rays of (..., 2) points."""
        x, y = points[..., 0], points[..., 1]
        radii = np.maximum(np.hypot(x, y), 1e-12)
        angles = self.radii_to_angles(radii)
        scales = np.sin(angles) / radii
        return np.stack([x * scales, y * scales, np.cos(angles)], axis=-1)


def evaluate_fisheye_polynomial(angles: ArrayLike, coefficients: Sequence[float]) -> Array:
    """Compute the radii of `angles` in radians, whether or not the polynomial is monotonic."""
    angles = np.asarray(angles, float)
    return np.asarray(angles * np.polyval([*coefficients[::-1], 1], angles**2))


def pad_fisheye_coefficients(coefficients: Sequence[float]) -> tuple[float, ...]:
    """Pad `coefficients` with zeros to k1, k2, k3, k4."""
    if any(coefficients[FISHEYE_COEFFICIENT_COUNT:]):
        raise SitesynthError(f"a fisheye lens has the coefficients k1, k2, k3 and k4, got {len(coefficients)} values")
    return (*coefficients, *[0.0] * FISHEYE_COEFFICIENT_COUNT)[:FISHEYE_COEFFICIENT_COUNT]
