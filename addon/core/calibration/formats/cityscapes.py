"""Cityscapes camera files. The world is the vehicle frame: x forward, y left, z up, origin below the rear axle."""

from typing import Any

import numpy as np

from ...geometry.camera import rotation_from_euler_zyx
from ..result import Pose
from .parsing import require_scalars
from .record import CameraRecord, build_intrinsics

_NATIVE_IMAGE_SIZE = (2048, 1024)
_MAX_PRINCIPAL_POINT_OFFSET_FRACTION = 0.08
_VEHICLE_TO_OPENCV_AXES = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])


def parse_camera(tree: dict[str, Any]) -> CameraRecord:
    intrinsics = build_intrinsics(*require_scalars(tree["intrinsic"], "fx", "fy", "u0", "v0"))
    yaw, pitch, roll, *position = require_scalars(tree["extrinsic"], "yaw", "pitch", "roll", "x", "y", "z")
    pose = Pose(_VEHICLE_TO_OPENCV_AXES @ rotation_from_euler_zyx(yaw, pitch, roll).T, np.array(position))
    # The file states no image size, and resized copies of the dataset are common.
    offset_fractions = abs(np.divide(intrinsics.principal_point, _NATIVE_IMAGE_SIZE) - 0.5)
    size = _NATIVE_IMAGE_SIZE if (offset_fractions < _MAX_PRINCIPAL_POINT_OFFSET_FRACTION).all() else None
    return CameraRecord("Cityscapes", intrinsics, size, pose, unit="m", up_axis="z")
