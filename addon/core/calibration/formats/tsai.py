"""Tsai's camera model, in the XML format of the PETS datasets. Lengths are in millimetres."""

from typing import Any

import numpy as np

from .....common.errors import SitesynthError
from .....common.images import ImageSize
from ...geometry.camera import rotation_from_euler_zyx
from ...geometry.distortion import fit_radial_distortion
from ..result import Intrinsics, Pose
from .parsing import require_scalars
from .record import CameraRecord, build_image_size, build_intrinsics

_RADIUS_MARGIN_FACTOR = 1.05
_RADIUS_SAMPLE_COUNT = 200
_DISTORTION_TOLERANCE_PX = 0.02


def parse_camera(tree: dict[str, Any]) -> CameraRecord:
    size = build_image_size(*require_scalars(tree["geometry"], "width", "height"))
    pitch_x, pitch_y = require_scalars(tree["geometry"], "dpx", "dpy")
    focal_mm, kappa1, cx, cy, scale_x = require_scalars(tree["intrinsic"], "focal", "kappa1", "cx", "cy", "sx")
    if min(pitch_x, pitch_y) <= 0:
        raise SitesynthError(f"the pixel pitch dpx and dpy must be > 0, got {pitch_x:g} and {pitch_y:g}")
    pinhole = build_intrinsics(focal_mm * scale_x / pitch_x, focal_mm / pitch_y, cx, cy)
    intrinsics = build_intrinsics(*pinhole.focal, cx, cy, *_convert_distortion(kappa1, focal_mm, pinhole, size))
    if "extrinsic" not in tree:
        return CameraRecord("Tsai", intrinsics, size)
    rz, ry, rx, *translation = require_scalars(tree["extrinsic"], "rz", "ry", "rx", "tx", "ty", "tz")
    pose = Pose.from_opencv(rotation_from_euler_zyx(rz, ry, rx), np.array(translation))
    return CameraRecord("Tsai", intrinsics, size, pose, unit="mm")


def _convert_distortion(kappa1: float, focal_mm: float, pinhole: Intrinsics, size: ImageSize) -> tuple[float, ...]:
    """Fit OpenCV's coefficients to Tsai's model, which is the inverse map: from distorted to undistorted radii."""
    if not kappa1:
        return ()
    cx, cy = pinhole.principal_point
    corner_offset_px = np.maximum((cx + 1, cy + 1), np.subtract(size, (cx, cy)))
    corner_radius = np.hypot(*corner_offset_px / pinhole.focal)
    distorted_radii = np.linspace(0, _RADIUS_MARGIN_FACTOR * corner_radius, _RADIUS_SAMPLE_COUNT)
    undistorted_radii = distorted_radii * (1 + kappa1 * (focal_mm * distorted_radii) ** 2)
    if (np.diff(undistorted_radii) <= 0).any():
        raise SitesynthError(f"the distortion for kappa1 = {kappa1:g} is not invertible within the image")
    return fit_radial_distortion(undistorted_radii, distorted_radii, _DISTORTION_TOLERANCE_PX / pinhole.focal[0])
