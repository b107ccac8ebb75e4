"""Driving frames in the Cityscapes layout, with a camera file and disparity, depth or labels for each frame."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np

from .....common.arrays import Array, DepthMap, IdMap, Mask, RgbImage
from .....common.categories import (
    CITYSCAPES_CLASS_IDS,
    CITYSCAPES_CLASSES,
    CITYSCAPES_IDS_PER_CLASS,
    find_cityscapes_class,
    get_cityscapes_class_id,
    normalize_category,
)
from .....common.datasets import cityscapes_layout
from .....common.datasets.cityscapes_layout import IMAGE_KIND, LABEL_KIND
from .....common.datasets.records import IGNORE_INDEX
from .....common.errors import SitesynthError, prefix_errors
from .....common.images import ImageSize, encode_image, get_image_size, read_label_image
from ...calibration.files import read_calibration
from ...calibration.formats.detection import MAX_FILE_SIZE_MB
from ...calibration.formats.parsing import parse_json, require_scalars
from ...calibration.text_files import read_text
from ...config.schema import OutputConfig
from ...dataset.annotations import Annotation, build_keypoint_fields, build_mask_annotation
from ...geometry.camera import Camera
from .. import class_groups
from ..depth import DEPTH_SCALE_HINT, DepthImage, check_depth_scale, depth_to_disparity, disparity_to_depth
from ..driving_frame import DrivingFrame
from ..label_depth import estimate_depth_from_ids, iter_segments
from ..result import InsertionResult
from . import cityscapes_polygons
from .base import FRAME_SUFFIXES, AugmentedFrameFiles, SourceDataset, SourceFrame

_GEOMETRY_KINDS = ("disparity", "depth", LABEL_KIND)
_OPTIONAL_LABEL_ENDINGS = ("labelIds.png", "labelTrainIds.png", "color.png", "polygons.json")
_LAST_VOID_CLASS_ID = CITYSCAPES_CLASS_IDS["out of roi"]
"""The label files of the test split contain no higher class id."""
_EGO_VEHICLE_TOP_FRACTION = 0.77
"""The fraction of the image height that is above the ego vehicle's bonnet and emblem."""
_STEREO_FATTENING_FRACTION = 1 / 140
"""The fraction of the image width by which stereo matching widens foreground objects."""
_BASELINE_RANGE_M = (0.01, 5)
_CAMERA_HEIGHT_RANGE_M = (0.3, 6)
_MIN_UPRIGHT_COSINE = 0.8
"""Between the image's up direction and the world's."""
_MAX_POLYGON_FILE_SIZE_MB = 50


class CityscapesDataset(SourceDataset):
    """A split in the Cityscapes layout. Frame names have the form "CITY/NAME"."""

    FORMAT_NAME = "Cityscapes"

    def __init__(self, root: Path, split: str, depth_scale: float) -> None:
        super().__init__(root, split, depth_scale)
        if not self._has_directory(IMAGE_KIND):
            splits = sorted(path.name for path in (root / IMAGE_KIND).iterdir() if path.is_dir())
            raise SitesynthError(
                f"{root / IMAGE_KIND / split}: no such directory; available splits: {', '.join(splits) or 'none'}"
            )
        if not self._has_directory("camera"):
            raise SitesynthError(f"{root / 'camera' / split}: no such directory; each frame requires a camera file")
        if not any(map(self._has_directory, _GEOMETRY_KINDS)):
            raise SitesynthError(f"{root}: split '{split}' requires a disparity, depth or gtFine directory")

    def list_frame_names(self) -> list[str]:
        image_names = cityscapes_layout.list_frame_names(self.root, IMAGE_KIND, self.split)
        names_by_kind = [
            cityscapes_layout.list_frame_names(self.root, kind, self.split)
            for kind in ("camera", *_GEOMETRY_KINDS)
            if self._has_directory(kind)
        ]
        return sorted(image_names | set.intersection(*names_by_kind))

    def get_frame_files(self, frame_name: str) -> dict[str, str]:
        files = {
            "image": self._find_file(self._get_file_stem(IMAGE_KIND, frame_name), FRAME_SUFFIXES),
            "camera": self._get_file_stem("camera", frame_name) + ".json",
        }
        if self._has_directory("disparity"):
            files["disparity"] = self._get_file_stem("disparity", frame_name) + ".png"
        if self._has_directory("depth"):
            files["depth"] = self._find_file(self._get_file_stem("depth", frame_name), DepthImage.SUFFIXES)
        if self._has_directory(LABEL_KIND):
            files["ids"] = cityscapes_layout.get_label_file(self.split, frame_name, "instanceIds.png")
            for ending in _OPTIONAL_LABEL_ENDINGS:
                file = cityscapes_layout.get_label_file(self.split, frame_name, ending)
                if (self.root / file).exists():
                    files[ending] = file
        return files

    def get_inserted_mask_file(self, frame_name: str) -> str:
        return self._get_file_stem("inserted", frame_name) + ".png"

    def _get_file_stem(self, kind: str, frame_name: str) -> str:
        return cityscapes_layout.get_file_stem(kind, self.split, frame_name)

    def _has_directory(self, kind: str) -> bool:
        return (self.root / kind / self.split).is_dir()

    def _load_frame(self, frame_name: str, files: Mapping[str, str], image: RgbImage) -> SourceFrame:
        return _CityscapesFrame(self, frame_name, files, image)


class _CityscapesFrame(SourceFrame):
    def __init__(self, dataset: CityscapesDataset, frame_name: str, files: Mapping[str, str], image: RgbImage) -> None:
        image_size = get_image_size(image)
        paths = {role: dataset.root / file for role, file in files.items()}
        self._split = dataset.split
        self._frame_name = frame_name
        self._files = files
        self._paths = paths
        self._label_images = {
            role: read_label_image(paths[role], image_size)
            for role in ("ids", "disparity", "labelIds.png", "labelTrainIds.png")
            if role in paths
        }
        self._depth_image = DepthImage(paths["depth"], dataset.depth_scale, image_size) if "depth" in paths else None

        instance_ids, ego_vehicle_mask = None, None
        if (stored_ids := self._label_images.get("ids")) is not None:
            if max(cityscapes_layout.list_instance_ids(stored_ids, paths["ids"])) > _LAST_VOID_CLASS_ID:
                instance_ids = stored_ids.astype(np.uint16)
            ego_vehicle_mask = class_groups.IS_EGO_VEHICLE.take(stored_ids)
        has_polygons = instance_ids is not None and "polygons.json" in paths
        self._polygon_document = _read_polygon_document(paths["polygons.json"]) if has_polygons else None

        camera = _read_camera(paths["camera"], image_size)
        frame = DrivingFrame(PurePosixPath(frame_name).name, image, camera, np.empty(0), instance_ids=instance_ids)
        frame = self._attach_depth(frame)
        if ego_vehicle_mask is not None and ego_vehicle_mask.any():
            exclusion_mask = ego_vehicle_mask
        else:
            exclusion_mask = build_default_ego_mask(image)
            ego_vehicle_mask = _find_unmeasured_bottom_rows(frame.depth) & exclusion_mask
        self.frame = replace(frame, exclusion_mask=exclusion_mask, ego_vehicle_mask=ego_vehicle_mask)

    def build_augmented_files(self, insertion: InsertionResult) -> AugmentedFrameFiles:
        result = AugmentedFrameFiles()
        inserted_mask = insertion.instance_id_map > 0
        if insertion.objects and "disparity" in self._label_images:
            disparity = self._label_images["disparity"].astype(np.uint16)
            disparity[inserted_mask] = depth_to_disparity(insertion.depth[inserted_mask], *self._stereo_parameters)
            result.files[self._files["disparity"]] = encode_image(disparity, ".png")
        if insertion.objects and self._depth_image:
            result.files[self._files["depth"]] = self._depth_image.encode_with_depths(inserted_mask, insertion.depth)
        if self.frame.instance_ids is not None:
            self._add_label_files(result, self.frame.instance_ids, insertion)
        return result

    def _add_label_files(self, result: AugmentedFrameFiles, original_ids: IdMap, insertion: InsertionResult) -> None:
        """Add the gtFine files and the real objects' annotations to `result`."""
        instance_ids = original_ids.copy()
        class_ids = self._label_images.get("labelIds.png", cityscapes_layout.compute_class_map(original_ids))
        class_ids = class_ids.astype(np.uint8)
        stored_train_ids = self._label_images.get("labelTrainIds.png")
        train_ids = None if stored_train_ids is None else stored_train_ids.astype(np.uint8)
        pixel_counts = np.bincount(original_ids.ravel(), minlength=cityscapes_layout.INSTANCE_ID_COUNT)
        is_id_used = pixel_counts > 0
        document = self._polygon_document or cityscapes_polygons.build_polygon_document(original_ids)
        polygon_objects = list(document["objects"])

        for inserted_object in insertion.objects:
            cityscapes_class, inserted_id = find_cityscapes_class(inserted_object.category), inserted_object.instance.id
            left, top, width, height = inserted_object.annotation["bbox"]
            window = slice(top, top + height), slice(left, left + width)
            mask = insertion.instance_id_map[window] == inserted_id
            instance_id = cityscapes_class.id
            if cityscapes_class.has_instances:
                instance_id = self._allocate_instance_id(cityscapes_class.name, is_id_used, polygon_objects)
            is_id_used[instance_id] = True
            result.instance_ids[inserted_id] = instance_id
            instance_ids[window][mask] = instance_id
            class_ids[window][mask] = cityscapes_class.id
            if train_ids is not None:
                train_ids[window][mask] = (
                    IGNORE_INDEX if cityscapes_class.train_id is None else cityscapes_class.train_id
                )
            polygon = cityscapes_polygons.mask_to_single_polygon(mask, window)
            polygon_objects.append({"label": cityscapes_class.name, "polygon": polygon, "inserted": True})

        colours = cityscapes_layout.CLASS_COLOURS.take(class_ids, axis=0, mode="clip")
        images = {"instanceIds": instance_ids, "labelIds": class_ids, "labelTrainIds": train_ids, "color": colours}
        contents = {f"{name}.png": encode_image(image, ".png") for name, image in images.items() if image is not None}
        contents["polygons.json"] = json.dumps(document | {"objects": polygon_objects}).encode()
        for ending, content in contents.items():
            file = cityscapes_layout.get_label_file(self._split, self._frame_name, ending)
            if insertion.objects or file not in self._files.values():
                result.files[file] = content
        result.instances_file = self._files["ids"]
        visible_real_ids = np.where(insertion.instance_id_map > 0, 0, original_ids)
        result.real_annotations = list(_iter_real_annotations(visible_real_ids, pixel_counts, insertion.category_ids))

    def _allocate_instance_id(self, class_name: str, is_id_used: Array, polygon_objects: list[dict[str, Any]]) -> int:
        """Return the next id of a class after those of the id map and of the polygons, which include hidden objects."""
        first_id = CITYSCAPES_CLASS_IDS[class_name] * CITYSCAPES_IDS_PER_CLASS
        used_indices = np.flatnonzero(is_id_used[first_id : first_id + CITYSCAPES_IDS_PER_CLASS])
        polygon_count = sum(entry["label"] == class_name and not entry.get("deleted") for entry in polygon_objects)
        index = max(polygon_count, int(used_indices.max(initial=-1)) + 1)
        if index >= CITYSCAPES_IDS_PER_CLASS:
            raise SitesynthError(
                f"{self._paths['ids']}: all {CITYSCAPES_IDS_PER_CLASS} instance ids of class '{class_name}' are in use"
            )
        return first_id + index

    @cached_property
    def _stereo_parameters(self) -> tuple[float, float]:
        """The focal length of the disparities in pixels, and the baseline in metres."""
        with prefix_errors(self._paths["camera"]):
            document = parse_json(read_text(self._paths["camera"], MAX_FILE_SIZE_MB))
            (focal,) = require_scalars(document["intrinsic"], "fx")
            (baseline,) = require_scalars(document["extrinsic"], "baseline")
            min_baseline, max_baseline = _BASELINE_RANGE_M
            if not min_baseline <= baseline <= max_baseline:
                raise SitesynthError(f"baseline must be from {min_baseline} to {max_baseline} metres, got {baseline:g}")
        return focal, baseline

    def _attach_depth(self, frame: DrivingFrame) -> DrivingFrame:
        """Return `frame` with depth from its depth image, its disparity or its labels, in order of preference."""
        depth = None
        tolerance_px = max(round(_STEREO_FATTENING_FRACTION * frame.camera.size[0]), 2)
        if (disparity := self._label_images.get("disparity")) is not None:
            path, hint = self._paths["disparity"], "check baseline and fx in the camera file"
            if disparity.dtype == np.uint8 or disparity.dtype.kind == "f":
                raise SitesynthError(f"{path}: a disparity image must have 16-bit samples, got {disparity.dtype}")
            depth = disparity_to_depth(disparity, *self._stereo_parameters)
        if self._depth_image:
            path, hint = self._paths["depth"], DEPTH_SCALE_HINT
            depth = self._depth_image.depth
            tolerance_px //= 2
        if depth is None:
            if frame.instance_ids is None:
                raise SitesynthError(f"{self._paths['ids']}: all labels are void, and there is no disparity or depth")
            return estimate_depth_from_ids(frame)
        frame = replace(frame, depth=depth, edge_tolerance_px=tolerance_px)
        with prefix_errors(path):
            check_depth_scale(frame, hint)
        return frame


def _read_camera(path: Path, image_size: ImageSize) -> Camera:
    calibration = read_calibration([path], image_size)
    if calibration.source != "Cityscapes":
        raise SitesynthError(f"{path}: a Cityscapes camera file requires the objects 'intrinsic' and 'extrinsic'")
    camera = calibration.camera
    height, upright_cosine = camera.position[2], -camera.rotation[1, 2]
    min_height, max_height = _CAMERA_HEIGHT_RANGE_M
    if not min_height <= height <= max_height or upright_cosine < _MIN_UPRIGHT_COSINE:
        raise SitesynthError(
            f"{path}: the camera must be upright at a height of {min_height} to {max_height} m, got a height of "
            f"{height:g} m and {np.degrees(np.arccos(np.clip(upright_cosine, -1, 1))):.0f} degrees from upright; "
            "lengths must be in metres and angles in radians"
        )
    return camera


def _read_polygon_document(path: Path) -> dict[str, Any]:
    with prefix_errors(path):
        text = read_text(path, _MAX_POLYGON_FILE_SIZE_MB)
    with prefix_errors(f"{path}: not valid JSON", ValueError, RecursionError):
        document = json.loads(text)
    entries = document.get("objects") if isinstance(document, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and "label" in entry for entry in entries):
        raise SitesynthError(f"{path}: a Cityscapes polygon file requires a list 'objects', each with a 'label'")
    return document


def build_default_ego_mask(image: RgbImage) -> Mask:
    """Return the bottom rows that may show the ego vehicle, for a frame in which it is not labelled."""
    return np.broadcast_to(np.arange(len(image))[:, None] > _EGO_VEHICLE_TOP_FRACTION * len(image), image.shape[:2])


def _find_unmeasured_bottom_rows(depth: DepthMap) -> Mask:
    """Return the pixels of each column below its lowest dense depth. Stereo matching fails on a glossy bonnet."""
    is_dense = cv2.blur((depth[::-1] > 0).astype(np.float32), (31, 5)) > 0.8
    return np.arange(len(depth))[::-1, None] < is_dense.argmax(axis=0)


def _iter_real_annotations(
    instance_ids: IdMap, original_pixel_counts: Array, category_ids: Mapping[str, int]
) -> Iterator[Annotation]:
    """Yield the annotations of the real objects. Groups, riders and almost fully covered objects get `iscrowd`.

    Args:
        instance_ids: The original ids, with 0 at the pixels of the inserted objects.
        original_pixel_counts: (65536,) the area of each id before the insertion.
        category_ids: The categories to annotate.
    """
    min_visibility = OutputConfig().min_visibility
    for instance_id, (rows, columns), mask in iter_segments(instance_ids, class_groups.IS_THING):
        class_name = CITYSCAPES_CLASSES[get_cityscapes_class_id(instance_id)].name
        is_rider = class_name == "rider"
        category = "person" if is_rider else normalize_category(class_name)
        if category not in category_ids:
            continue
        pixels = np.argwhere(mask)[:, ::-1] + (columns.start, rows.start)
        is_group = not class_groups.IS_INSTANCE[instance_id]
        is_covered = len(pixels) < min_visibility * original_pixel_counts[instance_id]
        yield (
            build_mask_annotation(category_ids[category], pixels, get_image_size(instance_ids))
            | {"iscrowd": int(is_group or is_rider or is_covered), "instance_id": instance_id}
            | build_keypoint_fields(category, None)
        )
