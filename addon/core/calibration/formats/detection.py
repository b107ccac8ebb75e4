"""Detection of a calibration file's format from its content."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .....common.errors import SitesynthError
from ..text_files import check_is_file, read_text
from . import cityscapes, colmap, fspy, kitti, matlab, metashape, nuscenes, opencv, tsai
from .fields import Fields, find_cameras, flatten_fields
from .lens import check_lens_model, is_model_ambiguous, parse_camera_model, parse_tangential_terms
from .parsing import MAX_DEPTH_MESSAGE, parse_json, parse_labelled_rows, parse_numbers, parse_xml, parse_yaml
from .record import CameraLoaders, CameraRecord, check_decentring_negligible, intrinsics_from_matrix, is_camera_matrix

MAX_FILE_SIZE_MB = 5
MAX_COLMAP_FILE_SIZE_MB = 200

_HEADER_SIZE_BYTES = 256
_COLMAP_IMAGES_HEADER = b"# Image list"
_JSON_START_PATTERN = re.compile(r"\{|\[\s*\{|//")
_YAML_KEY_PATTERN = re.compile(r"(?m)^[^#:\n]+:(\s|$)")
_DECIMAL_COMMA_PATTERN = re.compile(r"(?m)^(?=.*\d,\d).*\d[;\t ]+[-+]?\d")
"""A line that has a comma between digits, and another delimiter between numbers."""
_SUPPORTED_FORMATS = (
    "OpenCV, ROS, Kalibr, ORB-SLAM3, MATLAB, Metashape, COLMAP text, fSpy, KITTI, Cityscapes, nuScenes, Tsai, a ground "
    "homography and a ground plane"
)
_BINARY_FORMATS_BY_SIGNATURE = {
    b"MATLAB ": "a MAT-file",
    b"\x93NUMPY": "a NumPy .npy file",
    b"PK\x03\x04": "a NumPy .npz file or another ZIP archive",
    b"\x80": "a Python pickle",
}


def read_cameras(path: Path) -> CameraLoaders:
    """Read a calibration file of any supported format. Raise SitesynthError if it contains no camera."""
    check_is_file(path)
    with path.open("rb") as file:
        header = file.read(_HEADER_SIZE_BYTES)
    for signature, description in _BINARY_FORMATS_BY_SIGNATURE.items():
        if header.startswith(signature):
            raise SitesynthError(f"{description} is not supported; save the calibration as JSON or YAML")
    try:
        if header.startswith(fspy.MAGIC):
            loaders = _parse_tree(fspy.read_project_state(path))
        elif _COLMAP_IMAGES_HEADER in header:
            loaders = colmap.parse_cameras(read_text(path, MAX_COLMAP_FILE_SIZE_MB))
        else:
            loaders = _parse_text(read_text(path, MAX_FILE_SIZE_MB).strip())
    except RecursionError as error:
        raise SitesynthError(MAX_DEPTH_MESSAGE) from error
    if not loaders:
        raise SitesynthError(f"no camera found; the supported formats are {_SUPPORTED_FORMATS}")
    return loaders


def _parse_text(text: str) -> CameraLoaders:
    if text.startswith("<"):
        return _parse_tree(parse_xml(text))
    if _JSON_START_PATTERN.match(text):
        return _parse_tree(parse_json(text))
    if kitti.SIGNATURE_PATTERN.search(text):
        return kitti.parse_cameras(parse_labelled_rows(text))
    if loaders := colmap.parse_cameras(text):
        return loaders
    if _YAML_KEY_PATTERN.search(text):
        return _parse_tree(parse_yaml(text))
    if "\n" in text and _DECIMAL_COMMA_PATTERN.search(text):
        text = text.replace(",", ".")
    return _parse_rows(parse_labelled_rows(text))


def _parse_tree(tree: Any) -> CameraLoaders:
    """Dispatch a parsed XML, JSON or YAML document by the keys that are characteristic of each format."""
    if isinstance(tree, dict):
        if {"cameraparameters", "calibrationsettingsbase"} <= set(tree) or "cameratransform" in tree:
            return {"": lambda: fspy.parse_camera(tree)}
        if _has_nested_key(tree, "intrinsic", "kappa1") and "geometry" in tree:
            return {"": lambda: tsai.parse_camera(tree)}
        if _has_nested_key(tree, "intrinsic", "u0") and _has_nested_key(tree, "extrinsic", "pitch"):
            return {"": lambda: cityscapes.parse_camera(tree)}
    return metashape.parse_cameras(tree) or _parse_named_fields(tree)


def _parse_named_fields(tree: Any) -> CameraLoaders:
    """Return the cameras of a document whose layout is not fixed by a format, or none if it has no parameters."""
    if not (fields_by_name := find_cameras(tree)):
        fields = flatten_fields(tree)
        check_lens_model(fields)  # most other lens models have no camera matrix
        if opencv.has_camera_parameters(fields):
            fields_by_name[""] = fields
    return {name: partial(_parse_camera_fields, fields) for name, fields in fields_by_name.items()}


def _parse_camera_fields(fields: Fields) -> CameraRecord:
    if matlab.is_matlab_camera(fields):
        record = matlab.parse_camera(fields)
    elif nuscenes.is_nuscenes_camera(fields):
        record = nuscenes.parse_camera(fields)
    else:
        record = opencv.parse_camera(fields)
    model = parse_camera_model(fields)
    if model == "fisheye" and record.intrinsics:
        check_decentring_negligible(record.intrinsics, parse_tangential_terms(fields))
    return replace(record, model=model, is_model_ambiguous=is_model_ambiguous(fields))


def _has_nested_key(tree: dict[str, Any], section: str, key: str) -> bool:
    return isinstance(tree.get(section), dict) and key in tree[section]


def _parse_rows(rows: dict[str, Any]) -> CameraLoaders:
    """Dispatch the result of `parse_labelled_rows`."""
    # KITTI's road plane files are "Width 4", "Height 1" and the four coefficients.
    if list(rows) == ["width", "height"]:
        values = parse_numbers(rows["height"])
        if values is not None and len(values) == 5:
            return _parse_unnamed_matrix(values[1:].tolist())
    if loaders := _parse_named_fields(rows):
        return loaders
    return _parse_unnamed_matrix(*rows.values()) if len(rows) == 1 else {}


def _parse_unnamed_matrix(node: Any) -> CameraLoaders:
    """Identify a ground plane, a projection matrix, a camera matrix or a homography by its size and structure."""
    values = parse_numbers(node)
    if values is None:
        return {}
    if len(values) == 4:
        return {"": lambda: kitti.parse_ground_plane(values)}
    if len(values) == 12 or (len(values) == 16 and values[12:].tolist() == [0, 0, 0, 1]):
        return {"": lambda: opencv.parse_projection_matrix(values[:12])}
    if len(values) != 9:
        raise SitesynthError(
            "expected 4 numbers (ground plane), 9 (homography or camera matrix) or 12 (projection matrix), with '.' "
            f"as the decimal mark, got {len(values)}; use --points for a table of point correspondences"
        )
    if is_camera_matrix(values) or is_camera_matrix(values.reshape(3, 3).T.ravel()):
        return {"": lambda: CameraRecord("a camera matrix", intrinsics_from_matrix(values))}
    return {"": lambda: CameraRecord("a ground homography", homography=values.reshape(3, 3))}
