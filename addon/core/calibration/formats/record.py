"""The format-independent description of one camera in a file, and validation of its values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from .....common.arrays import Array
from .....common.errors import SitesynthError
from .....common.images import ImageSize
from ...geometry.camera import CameraModel, rotation_from_rotvec
from ...geometry.distortion import pad_opencv_coefficients
from ..result import Intrinsics, Pose, check_focal_in_pixels

ARBITRARY = "arbitrary"
"""The `unit` or `up_axis` of a world frame that is known to have no metric scale or no ground plane."""

_MIN_FOCAL_PX = 5
_MAX_FOCAL_PX = 1e6
_MAX_PRINCIPAL_POINT_PX = 1e5
_MIN_IMAGE_SIDE_PX = 8
_MAX_IMAGE_SIDE_PX = 100_000
_MAX_SKEW_ERROR_PX = 0.5
_MAX_DECENTRING_ERROR_FRACTION = 0.001
"""Of the distance from the principal point to the nearest image edge."""
_MAX_TRANSPOSED_OFFSET_RATIO = 0.5
_QUATERNION_NORM_TOLERANCE = 0.01
_ORTHONORMALITY_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class CameraRecord:
    """The parameters of one camera as a file states them, in the file's world frame.

    Attributes:
        size: (width, height) of the calibrated image in pixels.
        unit: A key of METRES_PER_UNIT, ARBITRARY, or None if it must be estimated from the pose.
        up_axis: A key of ROTATIONS_TO_Z_UP, ARBITRARY, or None if it must be estimated from the pose.
        assumed_pose_note: A note for the user if `pose` is the format's default, not a value from the file.
        distortion: The coefficients of a file that has no camera matrix. Otherwise they are in `intrinsics`.
        model: The projection that the file states, if any. It is not applied to `intrinsics` yet.
        is_model_ambiguous: Whether the coefficients could be those of either model.
        homography: A (3, 3) map between the image and the ground, in either direction.
        intrinsics_name: The name, in another file, of the intrinsics that belong to `pose`.
    """

    format_name: str
    intrinsics: Intrinsics | None = None
    size: ImageSize | None = None
    pose: Pose | None = None
    unit: str | None = None
    up_axis: str | None = None
    assumed_pose_note: str = ""
    distortion: tuple[float, ...] = ()
    model: CameraModel | None = None
    is_model_ambiguous: bool = False
    homography: Array | None = None
    intrinsics_name: str | None = None
    notes: tuple[str, ...] = ()

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))


CameraLoaders: TypeAlias = dict[str, Callable[[], CameraRecord]]
"""A file's cameras by name, the default first. Parsing is lazy, so an unsupported camera does not block the others."""


def build_intrinsics(fx: float, fy: float, cx: float, cy: float, *distortion: float, skew_px: float = 0) -> Intrinsics:
    """Build intrinsics with padded distortion coefficients.

    Raises:
        SitesynthError: If the values are implausible as pixels, or omitting the skew would move a pixel visibly.
    """
    if not all(_MIN_FOCAL_PX <= focal <= _MAX_FOCAL_PX for focal in (fx, fy)):
        raise SitesynthError(
            f"the focal length must be in pixels, from {_MIN_FOCAL_PX} to {_MAX_FOCAL_PX:g}, got ({fx:g}, {fy:g})"
        )
    if not all(abs(coordinate) <= _MAX_PRINCIPAL_POINT_PX for coordinate in (cx, cy)):
        raise SitesynthError(
            f"the principal point must be within {_MAX_PRINCIPAL_POINT_PX:g} px of the origin, got ({cx:g}, {cy:g})"
        )
    check_focal_in_pixels((fx, fy), (cx, cy))
    if (skew_error_px := abs(skew_px * cy / fy)) > _MAX_SKEW_ERROR_PX:
        raise SitesynthError(
            f"skew is not supported, got {skew_px:g}, which shifts the top row by {skew_error_px:.1f} px; recalibrate "
            "with zero skew"
        )
    coefficients = pad_opencv_coefficients(tuple(map(float, distortion)))
    return Intrinsics((float(fx), float(fy)), (float(cx), float(cy)), coefficients)


def check_decentring_negligible(
    intrinsics: Intrinsics, tangential: Sequence[float], prism: Sequence[float] = ()
) -> None:
    """Raise if omitting the tangential and thin-prism terms of another tool's fisheye would move a pixel visibly."""
    radius_px = min(intrinsics.principal_point)
    error_px = (3 * np.linalg.norm(tangential) + np.linalg.norm(prism)) * radius_px**2 / min(intrinsics.focal)
    if error_px > max(_MAX_SKEW_ERROR_PX, _MAX_DECENTRING_ERROR_FRACTION * radius_px):
        raise SitesynthError(
            f"OpenCV's fisheye model has no tangential or thin-prism terms, and these shift pixels by "
            f"{error_px:.1f} px; recalibrate with k1 to k4 only"
        )


def is_camera_matrix(values: Array | None) -> bool:
    """Return whether flat `values` have the structure of a row-major intrinsic matrix."""
    if values is None or len(values) != 9:
        return False
    return _is_normalized_upper_triangular(values.reshape(3, 3)) and bool(values[0] >= _MIN_FOCAL_PX)


def _is_normalized_upper_triangular(matrix: Array) -> bool:
    return bool(np.allclose([matrix[1, 0], *matrix[2]], (0, 0, 0, 1), atol=1e-9))


def intrinsics_from_matrix(values: Array, *distortion: float) -> Intrinsics:
    """Convert a 3x3 intrinsic matrix, or one padded to 3x4 or 4x4. It may be column-major, as in MATLAB and Open3D."""
    matrix = values.reshape(3, 3) if values.size == 9 else values.reshape(-1, 4)
    if matrix[:3, 3:].any() or matrix[3:, :3].any():
        raise SitesynthError("a 3x4 or 4x4 camera matrix must be a 3x3 matrix that is padded with zeros")
    matrix = matrix[:3, :3]
    if not _is_normalized_upper_triangular(matrix):
        matrix = matrix.T
    if not _is_normalized_upper_triangular(matrix):
        raise SitesynthError("the camera matrix must have the form [fx 0 cx; 0 fy cy; 0 0 1]")
    (fx, skew, cx), (_, fy, cy), _ = matrix
    return build_intrinsics(fx, fy, cx, cy, *distortion, skew_px=skew)


def compute_centre_offset(intrinsics: Intrinsics, size: ImageSize) -> float:
    """Compute the principal point's largest offset from the image centre, in image sides: 0.5 at a border."""
    return float(abs(np.divide(intrinsics.principal_point, size) - 0.5).max())


def is_size_transposed(size: ImageSize, intrinsics: Intrinsics) -> bool:
    """Return whether the principal point shows that `size` is (height, width)."""
    transposed_offset = compute_centre_offset(intrinsics, size[::-1])
    return transposed_offset < _MAX_TRANSPOSED_OFFSET_RATIO * compute_centre_offset(intrinsics, size)


def build_image_size(width: float, height: float) -> ImageSize:
    """Round to an integer size. Raise if it is implausible."""
    if not all(_MIN_IMAGE_SIDE_PX <= side <= _MAX_IMAGE_SIDE_PX for side in (width, height)):
        raise SitesynthError(
            f"the image sides must be from {_MIN_IMAGE_SIDE_PX} to {_MAX_IMAGE_SIDE_PX} px, got {width:g}x{height:g}"
        )
    return round(width), round(height)


def orthonormalize_rotation(matrix: Array) -> Array:
    """Return the rotation nearest to a (3, 3) `matrix` with rounding errors. Raise if it is not nearly a rotation."""
    u, singular_values, vt = np.linalg.svd(matrix)
    if abs(singular_values - 1).max() > _ORTHONORMALITY_TOLERANCE:
        raise SitesynthError(
            f"the rotation matrix must be orthonormal, got singular values {singular_values.round(3).tolist()}"
        )
    if np.linalg.det(matrix) < 0:
        raise SitesynthError(
            "the rotation matrix has determinant -1, so the world frame is left-handed; negate one of its columns"
        )
    return u @ vt


def rotation_from_quaternion(quaternion: Array) -> Array:
    """Convert (w, x, y, z) to a (3, 3) matrix. Raise unless it has unit length."""
    norm = np.linalg.norm(quaternion)
    if abs(norm - 1) > _QUATERNION_NORM_TOLERANCE:
        raise SitesynthError(f"the rotation (w, x, y, z) must be a unit quaternion, got norm {norm:g}")
    half_angle_sine = max(float(np.linalg.norm(quaternion[1:])), 1e-300)
    axis = quaternion[1:] / half_angle_sine
    return rotation_from_rotvec(axis * 2 * np.arctan2(half_angle_sine, quaternion[0]))


def build_unsupported_lens_error(model_name: str) -> SitesynthError:
    return SitesynthError(
        f"the lens model '{model_name}' is not supported, only OpenCV's pinhole and fisheye models; recalibrate with "
        "one of them, or solve the camera from point correspondences"
    )
