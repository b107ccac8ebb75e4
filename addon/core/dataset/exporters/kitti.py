"""The KITTI object detection format, with Rope3D's extension for a camera that is not level.

`P2` is [K | 0] and 3D boxes are in the real camera's frame. They stand on the ground plane of the `denorm` file.
"""

import numpy as np

from .....common.arrays import Array
from .....common.datasets.kitti_labels import format_kitti_label
from .....common.errors import SitesynthError
from ...geometry.camera import rotation_from_angles
from ..annotations import Annotation
from ..reader import FrameRecord
from .base import Exporter, FileContents, encode_lines
from .plan import ExportPlan

_CAMERA_COUNT = 4
_LIDAR_TO_CAMERA = np.c_[rotation_from_angles(-90, 0, 0).round(), np.zeros(3)]
"""There is no LiDAR, but loaders require its pose."""
_UNKNOWN_CAMERA = {"K": np.eye(3), "R": rotation_from_angles(0, 0, 0), "t": np.zeros(3)}
"""Gives identity projection matrices, for a real image without a calibration."""
_3D_LABEL_KEYS = {"box_3d", "yaw", "truncation", "occlusion"}
_ROTATION_DECIMALS = 6
"""An error in rotation_y changes the heading on the ground by up to 1 / cos(tilt) times as much."""


class KittiExporter(Exporter):
    def get_image_file(self, frame: FrameRecord) -> str:
        return f"training/image_2/{_get_frame_name(frame)}.png"

    def build_label_files(self, frame: FrameRecord) -> FileContents:
        camera = frame.image.get("camera", _UNKNOWN_CAMERA)
        intrinsics, rotation, translation = (np.array(camera[key]) for key in ("K", "R", "t"))
        position = -rotation.T @ translation
        labels = [
            format_kitti_label(
                frame.get_category(annotation),
                _remove_incomplete_3d_box(annotation),
                frame.size,
                rotation,
                position,
                rotation_decimals=_ROTATION_DECIMALS,
            )
            for annotation in frame.annotations
        ]
        name = _get_frame_name(frame)
        files: FileContents = {
            f"training/calib/{name}.txt": _encode_calibration(np.c_[intrinsics, np.zeros(3)]),
            f"training/label_2/{name}.txt": encode_lines(labels),
        }
        if "camera" in frame.image:
            ground_plane = np.append(rotation[:, 2], position[2])  # the upward normal, and the camera's height
            files[f"training/denorm/{name}.txt"] = encode_lines([_format_numbers(ground_plane)])
        return files

    def build_shared_files(self) -> FileContents:
        return {
            f"ImageSets/{split}.txt": encode_lines(map(_get_frame_name, self._plan.iter_split_frames(split)))
            for split in self._plan.split_names
        }


def check_pinhole_cameras(plan: ExportPlan) -> None:
    """Raise if a frame is from a fisheye, whose 3D boxes no projection matrix maps onto its image."""
    for position in plan.splits:
        if plan.source.read_frame(position).image.get("camera", {}).get("model") == "fisheye":
            raise SitesynthError(
                f"{plan.source.path}: KITTI's projection matrices cannot describe a fisheye camera; export with "
                "--format coco, which keeps the camera and the 3D boxes, or with yolo or voc"
            )


def _get_frame_name(frame: FrameRecord) -> str:
    return f"{frame.index:06}"


def _remove_incomplete_3d_box(annotation: Annotation) -> Annotation:
    return annotation if annotation.keys() >= _3D_LABEL_KEYS else annotation | {"box_3d": None}


def _encode_calibration(projection: Array) -> list[bytes]:
    matrices = {f"P{camera_index}": projection for camera_index in range(_CAMERA_COUNT)}
    matrices |= {"R0_rect": np.eye(3), "Tr_velo_to_cam": _LIDAR_TO_CAMERA, "Tr_imu_to_velo": np.eye(3, 4)}
    return encode_lines(f"{key}: {_format_numbers(matrix)}" for key, matrix in matrices.items())


def _format_numbers(values: Array) -> str:
    return " ".join(f"{value:.12e}" for value in values.ravel())
