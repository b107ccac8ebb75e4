"""KITTI object, tracking, odometry and raw calibration files, and the ground planes of KITTI-style datasets."""

import re
from functools import partial
from typing import Any

import numpy as np

from .....common.arrays import Array
from .....common.errors import SitesynthError
from ...geometry.camera import rotation_from_angles, rotation_from_up_vector
from ..result import Pose
from .parsing import require_numbers
from .record import CameraLoaders, CameraRecord, build_image_size, intrinsics_from_matrix

SIGNATURE_PATTERN = re.compile(r"(?mi)^[ \t]*(P\d|P_rect_\d\d)[ \t]*:?([ \t]*[-+\d][-+.\de]*[ \t,]){3}")
"""The start of a line with a projection matrix."""
CAMERA_HEIGHT_M = 1.65
"""The height of the cameras on KITTI's recording vehicle, which the files do not state."""

_DEFAULT_CAMERA_NUMBER = "2"
_VEHICLE_CAMERA_NUMBERS = set("0123")
_MIN_NORMAL_LENGTH = 0.9
_MAX_NORMAL_LENGTH = 1.1


def parse_cameras(rows: dict[str, Any]) -> CameraLoaders:
    """Return the rectified cameras P0 to P3 and, for a raw calibration, the unrectified K0 to K3.

    The default is P2, the rectified left colour camera, to which the labels refer.
    """
    raw_keys = [key for key in rows if re.fullmatch(r"prect\d\d", key)]
    projection_keys = raw_keys or [key for key in rows if re.fullmatch(r"p\d", key)]
    is_kitti_vehicle = {key[-1] for key in projection_keys} >= _VEHICLE_CAMERA_NUMBERS
    loaders: CameraLoaders = {}
    for key in sorted(projection_keys, key=lambda name: name[-1] != _DEFAULT_CAMERA_NUMBER):
        loaders[f"P{key[-1]}"] = partial(_parse_rectified_camera, rows, key, is_kitti_vehicle)
    for key in raw_keys:
        camera_id = key.removeprefix("prect")
        if f"k{camera_id}" in rows:
            loaders[f"K{key[-1]}"] = partial(_parse_unrectified_camera, rows, camera_id)
    return loaders


def parse_ground_plane(plane: Array) -> CameraRecord:
    """Convert the plane (a, b, c, d) in the camera frame, as in Rope3D's denorm files, to a pose above the origin."""
    normal, offset = plane[:3], plane[3]
    normal_length = float(np.linalg.norm(normal))
    if not _MIN_NORMAL_LENGTH < normal_length < _MAX_NORMAL_LENGTH or offset == 0:
        raise SitesynthError(
            "4 numbers are read as a ground plane, which must be a unit normal and a non-zero distance, "
            f"got {plane.tolist()}"
        )
    pose = Pose(rotation_from_up_vector(normal * np.sign(offset)), np.array([0, 0, abs(offset) / normal_length]))
    return CameraRecord("a ground plane", pose=pose, unit="m", up_axis="z")


def _parse_rectified_camera(rows: dict[str, Any], projection_key: str, is_kitti_vehicle: bool) -> CameraRecord:
    projection = require_numbers(rows, projection_key, 12).reshape(3, 4)
    intrinsics = intrinsics_from_matrix(projection[:, :3])
    size_key = f"s{projection_key.removeprefix('p')}"
    size = build_image_size(*require_numbers(rows, size_key, 2)) if size_key in rows else None
    if not is_kitti_vehicle:
        return CameraRecord("KITTI", intrinsics, size)
    pose = Pose(rotation_from_angles(0, 0, 0), np.array([0, 0, CAMERA_HEIGHT_M]))
    note = (
        "the file has no ground plane; unless overridden, the camera is assumed to be level at a height of "
        f"{CAMERA_HEIGHT_M} m, as on KITTI's vehicle"
    )
    return CameraRecord("KITTI", intrinsics, size, pose, unit="m", up_axis="z", assumed_pose_note=note)


def _parse_unrectified_camera(rows: dict[str, Any], camera_id: str) -> CameraRecord:
    matrix = require_numbers(rows, f"k{camera_id}", 9)
    intrinsics = intrinsics_from_matrix(matrix, *require_numbers(rows, f"d{camera_id}", 5))
    return CameraRecord("KITTI", intrinsics, build_image_size(*require_numbers(rows, f"s{camera_id}", 2)))
