"""Intrinsics, pose, and the possibly incomplete result of a calibration."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ....common.arrays import Array, round_values
from ....common.errors import SitesynthError
from ....common.images import ImageSize
from ..geometry.camera import Camera, CameraModel, resize_intrinsics, rotation_to_angles

MISSING_SIZE_MESSAGE = "the image size is unknown; specify an image (--image) or its size"
MISSING_POSE_MESSAGE = (
    "the camera pose is unknown; add an extrinsics file, point correspondences, a rectangle, lines, or height and tilt"
)
_MAX_FIELD_OF_VIEW_DEG = {"pinhole": 155, "fisheye": 720}
"""Wider than any lens with its black surround, and narrower than a focal length in millimetres implies."""


@dataclass(frozen=True)
class Intrinsics:
    """Focal length (fx, fy) and principal point (cx, cy) in pixels, and the lens. See `Camera`."""

    focal: tuple[float, float]
    principal_point: tuple[float, float]
    distortion: tuple[float, ...] = ()
    model: CameraModel = "pinhole"
    field_of_view: float | None = None

    def resize(self, source_size: ImageSize, target_size: ImageSize) -> Self:
        """Return the intrinsics after resizing the image from `source_size` to `target_size`."""
        focal, principal_point = resize_intrinsics(self.focal, self.principal_point, source_size, target_size)
        return replace(self, focal=focal, principal_point=principal_point)

    def scale_focal(self, factor: float) -> Self:
        fx, fy = self.focal
        return replace(self, focal=(float(fx * factor), float(fy * factor)))


@dataclass(frozen=True, eq=False)
class Pose:
    """A (3, 3) rotation from world axes to camera axes, and the (3,) optical centre in world coordinates."""

    rotation: Array
    position: Array

    @classmethod
    def from_opencv(cls, rotation: Array, translation: Array) -> Self:
        """Convert from OpenCV's convention, in which a world point X is at R X + t in the camera frame."""
        return cls(rotation, -rotation.T @ translation)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Camera parameters with fit statistics. The image size, the pose and the metric scale may be unknown.

    Attributes:
        source: A short description of the inputs, such as "8 points".
        size: (width, height) of the image in pixels.
        scale_problem: Why the pose is not in metres above the ground, and which input is required. Empty if it is.
        errors: The error in pixels of each input point, corner or line, in input order.
        outlier_indices: Indices into `errors` of the inputs that are excluded from the fit.
        notes: Assumptions and warnings for the user.
        is_ground_aligned: False if the world axes of `pose` are unrelated to the ground plane.
    """

    source: str
    size: ImageSize | None
    intrinsics: Intrinsics
    pose: Pose | None = None
    scale_problem: str = ""
    errors: tuple[float, ...] = ()
    outlier_indices: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    is_ground_aligned: bool = True

    @property
    def missing(self) -> list[str]:
        """A message for each input that `camera` still requires."""
        messages = []
        if self.size is None:
            messages.append(MISSING_SIZE_MESSAGE)
        if self.pose is None:
            messages.append(MISSING_POSE_MESSAGE)
        elif self.scale_problem:
            messages.append(self.scale_problem)
        return messages

    @property
    def strays(self) -> tuple[int, ...]:
        """`outlier_indices`, under the name that the public interface and the JSON output use."""
        return self.outlier_indices

    @property
    def camera(self) -> Camera:
        """The calibrated camera. Raises SitesynthError if any input is `missing`."""
        if self.missing:
            raise SitesynthError("; also, ".join(self.missing))
        return self.build_provisional_camera()

    @property
    def rms_error(self) -> float | None:
        """The RMS reprojection error of the inliers in pixels, or None if nothing was fitted."""
        if not self.errors:
            return None
        inlier_errors = np.delete(self.errors, self.outlier_indices)
        return float(np.sqrt(np.mean(inlier_errors**2)))

    def build_provisional_camera(self) -> Camera:
        """Build the camera, substituting (0, 0) for an unknown size and the identity for an unknown pose."""
        return build_camera(self.size or (0, 0), self.intrinsics, self.pose)

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def to_config_table(self) -> dict[str, Any]:
        """Serialize the known parameters as the `[camera]` table of a scene file."""
        table: dict[str, Any] = {}
        if self.size:
            table["size"] = list(self.size)
        if self.intrinsics.model != "pinhole":
            table["model"] = self.intrinsics.model
        table["focal"] = round_values(self.intrinsics.focal, 3)
        table["principal_point"] = round_values(self.intrinsics.principal_point, 3)
        if any(self.intrinsics.distortion):
            table["distortion"] = [float(f"{coefficient:.9g}") for coefficient in self.intrinsics.distortion]
        if self.intrinsics.field_of_view:
            table["field_of_view"] = round(self.intrinsics.field_of_view, 3)
        if self.pose and self.is_ground_aligned:
            if not self.scale_problem:
                table["position"] = round_values(self.pose.position, 4)
            table["pan"], table["tilt"], table["roll"] = round_values(rotation_to_angles(self.pose.rotation), 5)
        return table

    def to_json(self) -> dict[str, Any]:
        """Serialize as `Camera.to_json` does, with None for unknown values, and add the fit statistics and notes."""
        document = self.build_provisional_camera().to_json()
        if not self.size:
            document.update(width=None, height=None)
        if not self.pose:
            document.update(R=None, t=None)
        if self.errors:
            document["errors"] = list(self.errors)
            document["strays"] = list(self.outlier_indices)
            document["rms"] = self.rms_error
        return document | {
            "source": self.source,
            "grounded": bool(self.pose and self.is_ground_aligned),
            "scaled": bool(self.pose and not self.scale_problem),
            "notes": [*self.notes, *self.missing],
        }


def build_camera(size: ImageSize, intrinsics: Intrinsics, pose: Pose | None = None) -> Camera:
    """Build a camera. Without `pose`, the world frame is the camera frame."""
    pose = pose or Pose(np.eye(3), np.zeros(3))
    return Camera(size, rotation=pose.rotation, position=pose.position, **vars(intrinsics))


def build_initial_intrinsics(
    size: ImageSize, principal_point: tuple[float, float] | None = None, model: CameraModel = "pinhole"
) -> Intrinsics:
    """Build a solver's initial estimate, whose focal length is the longer image side."""
    return Intrinsics((max(size), max(size)), principal_point or compute_image_centre(size), model=model)


def check_focal_in_pixels(
    focal: tuple[float, float], half_size: tuple[float, float], model: CameraModel = "pinhole"
) -> None:
    """Raise if (fx, fy) is implausibly short for an image that extends (x, y) `half_size` pixels from its centre."""
    half_angles = np.divide(half_size, focal).min() if model == "fisheye" else np.arctan2(half_size, focal).max()
    field_of_view_deg = 2 * np.degrees(half_angles)
    if field_of_view_deg > _MAX_FIELD_OF_VIEW_DEG[model]:
        raise SitesynthError(
            f"the focal length must be in pixels, got {focal[0]:g}, which gives a field of view of "
            f"{field_of_view_deg:.0f} degrees; multiply millimetres by the image width in pixels, and divide by the "
            "sensor width in millimetres"
        )


def compute_image_centre(size: ImageSize) -> tuple[float, float]:
    """Compute the centre (x, y) in pixels, with (0, 0) at the centre of the top-left pixel."""
    width, height = size
    return (width - 1) / 2, (height - 1) / 2
