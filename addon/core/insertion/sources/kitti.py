"""Driving frames in the KITTI object layout, training/KIND/NAME.ext, with LiDAR, depth or 3D labels for each frame."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from .....common.arrays import Array, Points3D, RgbImage
from .....common.categories import list_custom_categories, normalize_category
from .....common.datasets import kitti_labels
from .....common.datasets.kitti_labels import DONT_CARE, KittiLabel
from .....common.errors import SitesynthError, prefix_errors
from .....common.images import ImageSize, get_image_size
from ...calibration.formats.detection import MAX_FILE_SIZE_MB
from ...calibration.formats.kitti import CAMERA_HEIGHT_M
from ...calibration.formats.parsing import parse_labelled_rows, require_numbers
from ...calibration.formats.record import intrinsics_from_matrix, orthonormalize_rotation
from ...calibration.text_files import read_text
from ...dataset.annotations import Annotation, build_keypoint_fields
from ...geometry.camera import Camera, rotation_from_angles
from ...geometry.polygons import UNIT_BOX_CORNERS
from ...site.frame_spec import Instance, to_vector
from ..depth import DEPTH_SCALE_HINT, DepthImage, check_depth_scale, rasterize_lidar_depth
from ..driving_frame import DrivingFrame
from ..label_depth import estimate_depth_from_boxes
from ..result import InsertionResult
from .base import FRAME_SUFFIXES, AugmentedFrameFiles, SourceDataset, SourceFrame

IMAGE_DIRECTORY = "image_2"
SPLIT_DIRECTORIES = {"train": "training", "val": "training", "trainval": "training", "test": "testing"}

_GEOMETRY_SUFFIXES = {"velodyne": (".bin",), "depth": DepthImage.SUFFIXES, "label_2": (".txt",)}
_KNOWN_SUFFIXES = frozenset(FRAME_SUFFIXES).union(*_GEOMETRY_SUFFIXES.values())
_MAX_SPLIT_FILE_SIZE_MB = 10

# The pose of the rectified camera 0, which is the reference frame of the labels.
_WORLD_TO_CAMERA = rotation_from_angles(-90, 0, 0)
_CAMERA_ORIGIN = np.array([0, 0, CAMERA_HEIGHT_M])

# Indices of the fields of a label.
_OCCLUSION_FIELD = 2
_BOX_FIELDS = slice(4, 8)
_DIMENSION_FIELDS = slice(8, 11)
_LOCATION_FIELDS = slice(11, 14)
_DEPTH_FIELD = 13
_ROTATION_FIELD = 14

_CATEGORIES = {"pedestrian": "person", "car": "car", "van": "van", "truck": "lorry"}
_IGNORE_CATEGORIES = {"cyclist": ("person", "bicycle"), "person_sitting": ("person",)}
"""The categories for which a label of each type is an ignore region. DontCare is one for all."""
_MIN_OCCLUDED_FRACTIONS = {1: kitti_labels.PARTLY_OCCLUDED_FRACTION, 2: kitti_labels.LARGELY_OCCLUDED_FRACTION}
_DONT_CARE_OCCLUDED_FRACTION = 0.9
_DEPTH_IMAGE_EDGE_TOLERANCE_PX = 4
_MAX_PRINCIPAL_POINT_OFFSET = 0.2
"""From the image centre, as a fraction of the image size."""
_SCAN_POINT_BYTES = 16
_MAX_SCAN_POINTS = 5_000_000
_MAX_SCAN_COORDINATE_M = 1e4


class KittiDataset(SourceDataset):
    """A split in the KITTI object layout. If ImageSets/SPLIT.txt exists, it lists the frames."""

    FORMAT_NAME = "KITTI"

    def __init__(self, root: Path, split: str, depth_scale: float) -> None:
        super().__init__(root, split, depth_scale)
        self.split_directory = SPLIT_DIRECTORIES.get(split, split)
        self._split_file = f"ImageSets/{split}.txt"
        if split == "val" and not self.list_shared_files():
            raise SitesynthError(f"{root / self._split_file}: no such file; it is required to define the split 'val'")
        for kind in (IMAGE_DIRECTORY, "calib"):
            if not self._has_directory(kind):
                raise SitesynthError(f"{root / self.split_directory / kind}: no such directory")
        if not any(map(self._has_directory, _GEOMETRY_SUFFIXES)):
            raise SitesynthError(f"{root / self.split_directory}: a velodyne, depth or label_2 directory is required")

    def list_frame_names(self) -> list[str]:
        if self.list_shared_files():
            return _read_split_file(self.root / self._split_file)
        names_by_kind = [self._list_names(kind) for kind in ("calib", *_GEOMETRY_SUFFIXES) if self._has_directory(kind)]
        return sorted(self._list_names(IMAGE_DIRECTORY) | set.intersection(*names_by_kind))

    def list_shared_files(self) -> list[str]:
        return [self._split_file] if (self.root / self._split_file).is_file() else []

    def get_frame_files(self, frame_name: str) -> dict[str, str]:
        files = {
            "image": self._find_file(self._get_file_stem(IMAGE_DIRECTORY, frame_name), FRAME_SUFFIXES),
            "camera": self._get_file_stem("calib", frame_name) + ".txt",
        }
        for kind, suffixes in _GEOMETRY_SUFFIXES.items():
            if self._has_directory(kind):
                files[kind] = self._find_file(self._get_file_stem(kind, frame_name), suffixes)
        plane_file = self._get_file_stem("planes", frame_name) + ".txt"
        if (self.root / plane_file).is_file():
            files["plane"] = plane_file
        return files

    def get_inserted_mask_file(self, frame_name: str) -> str:
        return self._get_file_stem("inserted", frame_name) + ".png"

    def _get_file_stem(self, kind: str, frame_name: str) -> str:
        return f"{self.split_directory}/{kind}/{frame_name}"

    def _has_directory(self, kind: str) -> bool:
        return (self.root / self.split_directory / kind).is_dir()

    def _list_names(self, kind: str) -> set[str]:
        paths = (self.root / self.split_directory / kind).glob("[!.]*")
        return {path.stem for path in paths if path.suffix in _KNOWN_SUFFIXES}

    def _load_frame(self, frame_name: str, files: Mapping[str, str], image: RgbImage) -> SourceFrame:
        return _KittiFrame(self, frame_name, files, image)


class _KittiFrame(SourceFrame):
    def __init__(self, dataset: KittiDataset, frame_name: str, files: Mapping[str, str], image: RgbImage) -> None:
        image_size = get_image_size(image)
        paths = {role: dataset.root / file for role, file in files.items()}
        self._files = files
        with prefix_errors(paths["camera"]):
            calibration_rows = parse_labelled_rows(read_text(paths["camera"], MAX_FILE_SIZE_MB))
            camera = _build_camera(require_numbers(calibration_rows, "p2", 12).reshape(3, 4), image_size)
            self._lidar_to_world = _compute_lidar_to_world(calibration_rows) if "velodyne" in paths else np.eye(3, 4)
        self._labels = kitti_labels.read_kitti_labels(paths["label_2"]) if "label_2" in paths else None
        self._scan = _read_scan(paths["velodyne"]) if "velodyne" in paths else None
        self._depth_image = DepthImage(paths["depth"], dataset.depth_scale, image_size) if "depth" in paths else None

        labels_3d = [label for label in self._labels or () if (label.values[_DIMENSION_FIELDS] > 0).all()]
        boxes = np.array([_compute_box_corners(label) for label in labels_3d]).reshape(-1, 8, 3)
        frame = DrivingFrame(frame_name, image, camera, np.empty(0), boxes=boxes)
        if self._depth_image:
            frame = replace(frame, depth=self._depth_image.depth, edge_tolerance_px=_DEPTH_IMAGE_EDGE_TOLERANCE_PX)
            with prefix_errors(paths["depth"]):
                check_depth_scale(frame, DEPTH_SCALE_HINT)
        elif self._scan is not None:
            points = self._compute_lidar_rays(self._scan) + self._lidar_to_world[:, 3]
            depth, tolerance_px = rasterize_lidar_depth(points, camera)
            frame = replace(frame, depth=depth, edge_tolerance_px=tolerance_px)
            with prefix_errors(paths["velodyne"]):
                check_depth_scale(frame, f"check that the scan corresponds to {paths['camera'].name}")
        else:
            is_unoccluded = np.array([label.values[_OCCLUSION_FIELD] == 0 for label in labels_3d], bool)
            frame = estimate_depth_from_boxes(frame, is_unoccluded)
        self.frame = frame

    def build_augmented_files(self, insertion: InsertionResult) -> AugmentedFrameFiles:
        result = AugmentedFrameFiles()
        if self._labels is not None:
            labels = [_update_occlusion(label, insertion) for label in self._labels]
            result.real_annotations = [
                annotation for label in labels for annotation in _build_annotations(label, insertion.category_ids)
            ]
            if insertion.objects:
                result.files[self._files["label_2"]] = _format_label_file(labels, insertion).encode()
        if insertion.objects and self._scan is not None:
            scan = self._scan.copy()
            distances = insertion.raycast_inserted_objects(self._lidar_to_world[:, 3], self._compute_lidar_rays(scan))
            scan[:, :3] *= np.minimum(distances, 1)[:, None]
            result.files[self._files["velodyne"]] = scan.tobytes()
        if insertion.objects and self._depth_image:
            inserted_mask = insertion.instance_id_map > 0
            result.files[self._files["depth"]] = self._depth_image.encode_with_depths(inserted_mask, insertion.depth)
        return result

    def _compute_lidar_rays(self, scan: Array) -> Points3D:
        """Compute the world vectors from the LiDAR to the points of an (N, 4) `scan`."""
        return scan[:, :3] @ self._lidar_to_world[:, :3].T


def _compute_box_corners(label: KittiLabel) -> Points3D:
    """Compute the (8, 3) world corners of a label's 3D box."""
    values = label.values
    position = to_vector(values[_LOCATION_FIELDS] @ _WORLD_TO_CAMERA + _CAMERA_ORIGIN)
    yaw = -90 - np.degrees(values[_ROTATION_FIELD])
    height, width, length = values[_DIMENSION_FIELDS]
    return Instance(0, "", None, position, yaw).to_world(UNIT_BOX_CORNERS * (length, width, height))


def _update_occlusion(label: KittiLabel, insertion: InsertionResult) -> KittiLabel:
    """Raise a label's occlusion level by the fraction of its 2D box that inserted objects cover.

    An object that is almost fully covered becomes a DontCare region.
    """
    values = label.values
    left, top, right, bottom = np.maximum(values[_BOX_FIELDS].round().astype(int), 0)
    window = slice(top, bottom + 1), slice(left, right + 1)
    is_covered = (insertion.instance_id_map[window] > 0) & (insertion.depth[window] < abs(values[_DEPTH_FIELD]))
    if label.type_name == DONT_CARE or not is_covered.any():
        return label

    original_level = int(values[_OCCLUSION_FIELD])
    occluded_fraction = 1 - (1 - is_covered.mean()) * (1 - _MIN_OCCLUDED_FRACTIONS.get(original_level, 0))
    if occluded_fraction >= _DONT_CARE_OCCLUDED_FRACTION:
        return KittiLabel(kitti_labels.format_dont_care_label(label.tokens[_BOX_FIELDS]).split())
    level = kitti_labels.compute_occlusion_level(occluded_fraction)
    if level <= original_level:
        return label
    tokens = list(label.tokens)
    tokens[_OCCLUSION_FIELD] = str(level)
    return KittiLabel(tokens)


def _build_annotations(label: KittiLabel, category_ids: Mapping[str, int]) -> list[Annotation]:
    """Convert a label to one COCO annotation, or to an `iscrowd` annotation for each category that it excludes."""
    left, top, right, bottom = label.values[_BOX_FIELDS].tolist()
    width, height = round(right - left, 2), round(bottom - top, 2)
    type_name = normalize_category(label.type_name)
    category = type_name if type_name in list_custom_categories(category_ids) else _CATEGORIES.get(label.type_name)
    ignored_categories = category_ids if label.type_name == DONT_CARE else _IGNORE_CATEGORIES.get(label.type_name, ())
    return [
        {
            "category_id": category_ids[name],
            "bbox": [left, top, width, height],
            "area": round(width * height, 2),
            "iscrowd": int(category is None),
        }
        | build_keypoint_fields(name, None)
        for name in ([category] if category else ignored_categories)
    ]


def _format_label_file(real_labels: list[KittiLabel], insertion: InsertionResult) -> str:
    """Format the real and the inserted objects. The latter get a score if any real label has one."""
    image_size = get_image_size(insertion.image)
    inserted_lines = [
        kitti_labels.format_kitti_label(
            inserted_object.category, inserted_object.annotation, image_size, _WORLD_TO_CAMERA, _CAMERA_ORIGIN
        )
        for inserted_object in insertion.objects
    ]
    if any(label.score is not None for label in real_labels):
        inserted_lines = [f"{line} 1.00" for line in inserted_lines]

    # Some loaders require the DontCare lines to be last.
    real_lines = [label.format_line() for label in real_labels]
    object_indices = [index for index, label in enumerate(real_labels) if label.type_name != DONT_CARE]
    split_index = max(object_indices, default=-1) + 1
    return "".join(f"{line}\n" for line in (*real_lines[:split_index], *inserted_lines, *real_lines[split_index:]))


def _build_camera(projection: Array, image_size: ImageSize) -> Camera:
    """Build the camera of the (3, 4) `projection` matrix P2."""
    intrinsics = intrinsics_from_matrix(projection[:, :3])
    if abs(np.divide(intrinsics.principal_point, image_size) - 0.5).max() > _MAX_PRINCIPAL_POINT_OFFSET:
        (cx, cy), (width, height) = intrinsics.principal_point, image_size
        raise SitesynthError(
            f"the principal point of P2, ({cx:g}, {cy:g}), is far from the centre of the {width}x{height} image; "
            "the image may have been scaled or cropped"
        )
    position = -np.linalg.solve(projection[:, :3], projection[:, 3]) @ _WORLD_TO_CAMERA + _CAMERA_ORIGIN
    return Camera(image_size, intrinsics.focal, intrinsics.principal_point, _WORLD_TO_CAMERA, position)


def _compute_lidar_to_world(calibration_rows: dict[str, str]) -> Array:
    """Compute the (3, 4) transform from R0_rect and Tr_velo_to_cam."""
    rectification = require_numbers(calibration_rows, "r0rect", 9).reshape(3, 3)
    lidar_to_camera = require_numbers(calibration_rows, "trvelotocam", 12).reshape(3, 4)
    orthonormalize_rotation(rectification @ lidar_to_camera[:, :3])  # raises if this is not a rotation
    return _WORLD_TO_CAMERA.T @ rectification @ lidar_to_camera + np.c_[np.zeros((3, 3)), _CAMERA_ORIGIN]


def _read_split_file(path: Path) -> list[str]:
    with prefix_errors(path):
        frame_names = read_text(path, _MAX_SPLIT_FILE_SIZE_MB).split()
    for frame_name in frame_names:
        if not re.fullmatch(r"[\w-]+", frame_name):
            raise SitesynthError(f"{path}: expected a frame name such as 000012, got {frame_name[:40]!r}")
    return sorted(set(frame_names))


def _read_scan(path: Path) -> Array:
    """Read a LiDAR scan as (N, 4) float32 rows of (x, y, z, reflectance)."""
    byte_count = path.stat().st_size
    point_count, remainder = divmod(byte_count, _SCAN_POINT_BYTES)
    if remainder or not 0 < point_count <= _MAX_SCAN_POINTS:
        raise SitesynthError(
            f"{path}: a scan must have 1 to {_MAX_SCAN_POINTS:,} points of four 32-bit floats, got {byte_count:,} bytes"
        )
    scan = np.fromfile(path, "<f4").reshape(-1, 4)
    if not (abs(scan[:, :3]) < _MAX_SCAN_COORDINATE_M).all():
        raise SitesynthError(
            f"{path}: corrupt scan; coordinates must be finite and within {_MAX_SCAN_COORDINATE_M:g} m"
        )
    return scan
