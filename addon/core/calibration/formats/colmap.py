"""COLMAP's text model: cameras.txt (intrinsics) and images.txt (poses)."""

import re
from functools import partial
from typing import NamedTuple

from ...geometry.camera import CameraModel
from ..result import Pose
from .parsing import NUMBER_PATTERN, require_numbers
from .record import (
    ARBITRARY,
    CameraLoaders,
    CameraRecord,
    build_image_size,
    build_intrinsics,
    build_unsupported_lens_error,
    check_decentring_negligible,
    rotation_from_quaternion,
)

_CAMERA_LINE_PATTERN = re.compile(
    r"(?m)^[ \t]*(?P<id>\d+)[ \t]+(?P<model>[A-Za-z][A-Za-z_]{2,})(?P<values>(?:[ \t]+[-+.\d]\S*){4,})[ \t]*$"
)
_IMAGE_LINE_PATTERN = re.compile(
    rf"(?m)^[ \t]*\d+(?P<pose>(?:[ \t]+{NUMBER_PATTERN}){{7}})[ \t]+(?P<camera_id>\d+)"
    rf"[ \t]+(?!{NUMBER_PATTERN}\s)(?P<name>\S.*)$"
)


class _CameraModel(NamedTuple):
    """The layout of a model's parameters: focal lengths, then cx and cy, then distortion coefficients."""

    focal_count: int
    distortion_count: int
    projection: CameraModel = "pinhole"


_CAMERA_MODELS = {
    "SIMPLE_PINHOLE": _CameraModel(1, 0),
    "PINHOLE": _CameraModel(2, 0),
    "SIMPLE_RADIAL": _CameraModel(1, 1),
    "RADIAL": _CameraModel(1, 2),
    "OPENCV": _CameraModel(2, 4),
    "FULL_OPENCV": _CameraModel(2, 8),
    "SIMPLE_FISHEYE": _CameraModel(1, 0, "fisheye"),
    "FISHEYE": _CameraModel(2, 0, "fisheye"),
    "SIMPLE_RADIAL_FISHEYE": _CameraModel(1, 1, "fisheye"),
    "RADIAL_FISHEYE": _CameraModel(1, 2, "fisheye"),
    "OPENCV_FISHEYE": _CameraModel(2, 4, "fisheye"),
    "THIN_PRISM_FISHEYE": _CameraModel(2, 8, "fisheye"),
}


def parse_cameras(text: str) -> CameraLoaders:
    """Return the cameras of cameras.txt by ascending id, or the poses of images.txt by name. Other text gives none."""
    camera_lines = sorted(_CAMERA_LINE_PATTERN.finditer(text), key=lambda line: (len(line["id"]), line["id"]))
    if camera_lines:
        return {line["id"]: partial(_parse_intrinsics, line["model"].upper(), line["values"]) for line in camera_lines}
    image_lines = sorted(_IMAGE_LINE_PATTERN.finditer(text), key=lambda line: line["name"])
    return {line["name"].strip(): partial(_parse_pose, line["pose"], line["camera_id"]) for line in image_lines}


def _parse_intrinsics(model_name: str, text: str) -> CameraRecord:
    """Parse the columns WIDTH, HEIGHT and PARAMS[] of cameras.txt."""
    if model_name not in _CAMERA_MODELS:
        raise build_unsupported_lens_error(model_name)
    focal_count, distortion_count, projection = _CAMERA_MODELS[model_name]
    width, height, *parameters = require_numbers({model_name: text}, model_name, 4 + focal_count + distortion_count)
    fx, fy = parameters[0], parameters[focal_count - 1]
    cx, cy, *distortion = parameters[focal_count:]
    # In COLMAP, the centre of the top-left pixel is (0.5, 0.5).
    build = partial(build_intrinsics, fx, fy, cx - 0.5, cy - 0.5)
    if model_name == "THIN_PRISM_FISHEYE":
        k1, k2, p1, p2, k3, k4, *prism = distortion
        check_decentring_negligible(build(), (p1, p2), prism)
        distortion = [k1, k2, k3, k4]
    return CameraRecord("COLMAP", build(*distortion), build_image_size(width, height), model=projection)


def _parse_pose(text: str, camera_id: str) -> CameraRecord:
    """Parse the columns QW, QX, QY, QZ, TX, TY, TZ of images.txt."""
    values = require_numbers({"pose": text}, "pose", 7)
    pose = Pose.from_opencv(rotation_from_quaternion(values[:4]), values[4:])
    return CameraRecord("COLMAP", pose=pose, unit=ARBITRARY, up_axis=ARBITRARY, intrinsics_name=camera_id)
