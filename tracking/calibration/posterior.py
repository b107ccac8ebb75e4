"""What is known about the camera, the detector's boxes and the objects' sizes at a site."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...addon.core.geometry.camera import Camera, rotation_to_angles
from ...common.arrays import Array, Points2D, round_values
from .camera_offsets import CameraOffsets
from .known_scale import measure_ground_lengths
from .localization import BoxPadding

PROBE_LENGTH_M = 0.1

_FINITE_DIFFERENCE_STEP = 0.05
"""In standard deviations."""


@dataclass(frozen=True, eq=False)
class CameraPosterior:
    """A Gaussian distribution over cameras.

    Attributes:
        camera: The most probable camera.
        covariance: The covariance of `CameraOffsets` from it.
        scale_source: What determines the scale, for display, or None if nothing does. Speeds are then unknown.
        padding: The bias of the detector's boxes.
        mean_shapes: {category: the mean shape parameters}, for the categories that were observed.
        noise_factors: {category: the noise of the detector's box edges, relative to the prior's}.
        road_yaws_rad: (roads,) the directions along which vehicles drive, modulo 180 degrees.
        track_count: The number of tracks from which it was estimated.
    """

    camera: Camera
    covariance: Array
    scale_source: str | None
    padding: BoxPadding = field(default_factory=BoxPadding)
    mean_shapes: Mapping[str, Array] = field(default_factory=dict)
    noise_factors: Mapping[str, float] = field(default_factory=dict)
    road_yaws_rad: Array = field(default_factory=lambda: np.empty(0))
    track_count: int = 0

    def compute_length_errors(self, positions: Points2D, yaws_rad: Array) -> Array:
        """Compute the (N,) standard errors of the logarithm of short lengths, such as speeds, at (N, 2) positions."""
        pixels = project_probes(self.camera, positions, yaws_rad)
        ratios = [measure_ground_lengths(camera, pixels) / PROBE_LENGTH_M for camera in self._perturbed_cameras]
        return np.linalg.norm(np.log(ratios), axis=0) / _FINITE_DIFFERENCE_STEP

    def to_json(self) -> dict[str, Any]:
        """Serialize the camera, its standard errors, and what they are based on."""
        _, tilt, roll = rotation_to_angles(self.camera.rotation)
        values = round_values([self.camera.focal[1], self.camera.position[2], tilt, roll], 3)
        return {
            "camera": self.camera.to_json(),
            **dict(zip(("focal_px", "height_m", "tilt_deg", "roll_deg"), values, strict=True)),
            "standard_errors": dict(
                zip(CameraOffsets._fields, round_values(np.sqrt(np.diag(self.covariance)), 4), strict=True)
            ),
            "scale_source": self.scale_source,
            "box_padding": dict(zip(BoxPadding._fields, round_values(self.padding, 3), strict=True)),
            "track_count": self.track_count,
        }

    @cached_property
    def _perturbed_cameras(self) -> list[Camera]:
        """One camera along each of a set of independent directions of `covariance`."""
        directions = np.linalg.cholesky(self.covariance).T
        return [CameraOffsets(*_FINITE_DIFFERENCE_STEP * row).apply_to_camera(self.camera) for row in directions]


def project_probes(camera: Camera, positions: Points2D, yaws_rad: Array) -> Array:
    """Project the starts and the ends of segments of PROBE_LENGTH_M at (N, 2) positions to (N, 2, 2) pixels."""
    endpoints = np.stack([positions, positions + PROBE_LENGTH_M * np.c_[np.cos(yaws_rad), np.sin(yaws_rad)]], axis=1)
    return camera.project_points(np.insert(endpoints, 2, 0, axis=-1))
