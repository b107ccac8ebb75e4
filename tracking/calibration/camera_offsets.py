"""The parameters by which refinement changes a camera."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...addon.core.geometry.camera import Camera, rotation_from_rotvec
from ...addon.core.geometry.distortion import MAX_COEFFICIENT_COUNT, extrapolate_distortion, pad_opencv_coefficients
from ...addon.core.geometry.fisheye import pad_fisheye_coefficients

_DISTORTION_EXPONENTS = np.array([2, 4, 1, 1, 6, 2, 4, 6, 1, 3, 1, 3])
"""The power of the focal length with which each of OpenCV's coefficients scales, for the same distortion in pixels."""


class CameraOffsets(NamedTuple):
    """The difference between two cameras that stand above the same point and have the same pan."""

    log_focal: float = 0
    log_height: float = 0
    tilt_deg: float = 0
    bank_deg: float = 0
    """The rotation about the horizontal direction of view. Unlike the roll, it is defined for a vertical view too."""
    barrel: float = 0
    """The fraction by which lens distortion compresses the corners of the image."""
    principal_x: float = 0
    principal_y: float = 0
    """These two are relative to the longer image side."""
    log_pixel_aspect: float = 0

    def apply_to_camera(self, camera: Camera) -> Camera:
        heading = np.radians(camera.heading)
        forward, left = np.array([(np.cos(heading), np.sin(heading), 0), (-np.sin(heading), np.cos(heading), 0)])
        rotation_vector = np.radians(self.bank_deg * forward - self.tilt_deg * left)
        zoom = float(np.exp(self.log_focal))
        (focal_x, focal_y), (centre_x, centre_y), side = camera.focal, camera.principal_point, max(camera.size)
        moved_camera = replace(
            camera,
            focal=(focal_x * zoom * float(np.exp(self.log_pixel_aspect)), focal_y * zoom),
            principal_point=(centre_x + side * self.principal_x, centre_y + side * self.principal_y),
            rotation=camera.rotation @ rotation_from_rotvec(rotation_vector),
            position=camera.position * (1, 1, np.exp(self.log_height)),
        )
        if camera.fisheye:  # its coefficients apply to angles, which the focal length does not scale
            k1, *other_terms = pad_fisheye_coefficients(camera.distortion)
            return replace(moved_camera, distortion=(k1 - self.barrel / camera.fisheye.max_angle**2, *other_terms))
        if not (self.barrel or any(camera.distortion)):
            return moved_camera

        coefficients = np.pad(camera.distortion, (0, MAX_COEFFICIENT_COUNT))[:MAX_COEFFICIENT_COUNT]
        coefficients = coefficients * zoom**_DISTORTION_EXPONENTS
        # The first two terms of the division model, whose sum is monotonic for any strength.
        strength = self.barrel / moved_camera.corner_radius**2
        coefficients[:2] += (-strength, 2 * strength**2)
        distortion = pad_opencv_coefficients(tuple(np.trim_zeros(coefficients, "b").tolist()))
        if any(camera.distortion):
            distortion = extrapolate_distortion(distortion, moved_camera.corner_radius)
        return replace(moved_camera, distortion=distortion)
