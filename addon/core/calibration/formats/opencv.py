"""Cameras in OpenCV's conventions, under the key names of OpenCV, ROS, Kalibr, ORB-SLAM3, sitesynth and scripts."""

import re
from dataclasses import replace

import numpy as np

from .....common.arrays import Array
from .....common.errors import SitesynthError
from .....common.images import ImageSize
from ..result import Intrinsics
from ..world import parse_length_unit
from . import fields as keys
from .extrinsics import decompose_projection, find_ambiguous_rotation, parse_pose
from .fields import Fields, find_camera_affix, find_key
from .lens import COEFFICIENT_COUNTS, check_lens_model, parse_distortion
from .parsing import parse_numbers, require_numbers, require_scalars
from .record import (
    ARBITRARY,
    CameraRecord,
    build_image_size,
    build_intrinsics,
    compute_centre_offset,
    intrinsics_from_matrix,
    is_camera_matrix,
    is_size_transposed,
)

_PROJECTION_KEY = r"p\d?|(camera)?proj(ection)?(matrix|mat)?"
_HOMOGRAPHY_KEY = r"h|(ground)?homography(matrix)?|(img|image)(to|2)(world|ground)"
_UNDISTORTED_MATRIX_KEY = r".*(new|optimal|undist|rect).*"
_SKEW_KEY = r"(camera|axis)?skew(ness|coefficient)?|s|alphac"
_IMAGE_SIZE_PREFIX = r"(image|img|frame|camera|cam|resolution)?(size)?"
_SIDE_KEY_SUFFIXES = {"width": "height", "w": "h", "cols": "rows", "widthpx": "heightpx"}
_SITESYNTH_KEYS = {"k", "distortion", "r", "t", "width", "height"}
_MATRIX_VALUE_COUNTS = (9, 4, 12, 16)
_MATRIX_TOLERANCE_PX = 0.5
_MAX_MATRIX_COUNT = 8
_MAX_CENTRE_OFFSET_FRACTION = 0.45


def has_camera_parameters(fields: Fields) -> bool:
    """Return whether `fields` have a camera matrix under any key, a distortion, a pose or a projective map."""
    return bool(
        _list_camera_matrices(fields)
        or find_key(fields, keys.DISTORTION_KEY, *COEFFICIENT_COUNTS)
        or parse_pose(fields)
        or find_key(fields, _HOMOGRAPHY_KEY, 9)
        or find_key(fields, _PROJECTION_KEY, 12)
    )


def parse_camera(fields: Fields) -> CameraRecord:
    check_lens_model(fields)
    record = _parse_intrinsics_and_pose(fields)
    if set(fields) >= _SITESYNTH_KEYS:
        if record.intrinsics and fields.get("fieldofview"):
            (field_of_view,) = require_scalars(fields, "fieldofview")
            record = replace(record, intrinsics=replace(record.intrinsics, field_of_view=field_of_view))
        return replace(
            record,
            format_name="sitesynth",
            size=parse_size(fields, record.intrinsics),
            unit="m" if fields.get("scaled", True) else ARBITRARY,
            up_axis="z" if fields.get("grounded", True) else ARBITRARY,
        )

    size = parse_size(fields, record.intrinsics)
    if size and record.intrinsics:
        _check_principal_point(record.intrinsics, size)
    if not record.pose and (rotation_key := find_ambiguous_rotation(fields)):
        record = record.with_notes(
            f"the pose is not read, because the convention of '{rotation_key}' is unknown; write it as OpenCV's rvec "
            "and tvec"
        )
    homography_key = None if record.pose else find_key(fields, _HOMOGRAPHY_KEY, 9)
    return replace(
        record,
        format_name="ROS" if "distortionmodel" in fields else "OpenCV",
        size=size,
        unit=parse_length_unit(str(fields.get("unit") or fields.get("units"))),
        homography=require_numbers(fields, homography_key, 9).reshape(3, 3) if homography_key else None,
    )


def parse_projection_matrix(values: Array) -> CameraRecord:
    """Convert the 12 values of K [R | t]."""
    intrinsic_matrix, pose = decompose_projection(values)
    return CameraRecord("a projection matrix", intrinsics_from_matrix(intrinsic_matrix), pose=pose)


def parse_size(fields: Fields, intrinsics: Intrinsics | None) -> ImageSize | None:
    """Parse the image size, or return None if it is absent or 0x0. The principal point decides the order of a pair."""
    for width_suffix, height_suffix in _SIDE_KEY_SUFFIXES.items():
        for width_key in fields:
            height_key = width_key.removesuffix(width_suffix) + height_suffix
            if re.fullmatch(_IMAGE_SIZE_PREFIX + width_suffix, width_key) and fields.get(height_key) is not None:
                width, height = require_scalars(fields, width_key, height_key)
                return build_image_size(width, height) if width or height else None
    if size_key := find_key(fields, rf"{_IMAGE_SIZE_PREFIX}(size|resolution|dim|dimensions?)", 2):
        width, height = require_numbers(fields, size_key, 2).tolist()
    elif shape_key := find_key(fields, rf"{_IMAGE_SIZE_PREFIX}shape", 2, 3):
        height, width, *_ = require_numbers(fields, shape_key, 2, 3).tolist()
    else:
        return None
    if not (width or height):
        return None
    size = build_image_size(width, height)
    return size[::-1] if intrinsics and is_size_transposed(size, intrinsics) else size


def _parse_intrinsics_and_pose(fields: Fields) -> CameraRecord:
    """Parse the intrinsics and the pose. A projection matrix stands in for both, or selects among several matrices."""
    distortion = parse_distortion(fields)
    record = CameraRecord("OpenCV", pose=parse_pose(fields))
    projection_key = find_key(fields, _PROJECTION_KEY, 12)
    matrices = _list_camera_matrices(fields)
    intrinsics = _parse_intrinsics(fields, next(iter(matrices), None))
    if intrinsics is None and projection_key:
        record = parse_projection_matrix(require_numbers(fields, projection_key, 12))
        intrinsics = record.intrinsics
    if intrinsics is None:
        return replace(record, distortion=distortion)
    record = replace(record, intrinsics=replace(intrinsics, distortion=distortion))

    raw_image_keys = [key for key in matrices if not re.fullmatch(_UNDISTORTED_MATRIX_KEY, key)]
    # With distortion, a projection matrix is for the undistorted image, so it may differ from the raw image's matrix.
    needs_selection = len(raw_image_keys) > 1 or (record.pose and matrices and not any(distortion))
    if projection_key and needs_selection:
        projected_matrix, projected_pose = decompose_projection(require_numbers(fields, projection_key, 12))
        if projected_pose:
            return _select_projected_matrix(record, matrices, projected_matrix, projection_key)
    if len(raw_image_keys) > 1:
        raise SitesynthError(f"the camera has different intrinsic matrices: {', '.join(raw_image_keys)}; keep only one")
    return record


def _list_camera_matrices(fields: Fields) -> dict[str, Array]:
    """Return the distinct (3, 3) camera matrices under any key, except other cameras'. The likeliest key is first."""

    def rank_key(key: str) -> tuple[bool, bool]:
        return not re.fullmatch(keys.MATRIX_KEY, key), bool(re.fullmatch(_UNDISTORTED_MATRIX_KEY, key))

    matrices: dict[str, Array] = {}
    for key in sorted(filter(None, fields), key=rank_key):
        values = parse_numbers(fields[key])
        if values is None or not is_camera_matrix(values) or find_camera_affix(key, keys.MATRIX_KEY):
            continue
        if not any(_is_same_matrix(values.reshape(3, 3), matrix) for matrix in matrices.values()):
            matrices[key] = values.reshape(3, 3)
        if len(matrices) == _MAX_MATRIX_COUNT:
            break
    return matrices


def _is_same_matrix(first: Array, second: Array) -> bool:
    return bool(np.allclose(first, second, rtol=1e-3, atol=_MATRIX_TOLERANCE_PX))


def _select_projected_matrix(
    record: CameraRecord, matrices: dict[str, Array], projected_matrix: Array, projection_key: str
) -> CameraRecord:
    """Give `record`, which has the first of `matrices`, the one that agrees with the file's projection matrix."""
    default_key = next(iter(matrices))
    matrix_key = next((key for key, matrix in matrices.items() if _is_same_matrix(matrix, projected_matrix)), None)
    if matrix_key is None:
        (fx, _, cx), (_, _, cy), _ = projected_matrix
        raise SitesynthError(
            f"'{projection_key}' has a focal length of {fx:.1f} and a principal point of ({cx:.1f}, {cy:.1f}), unlike "
            f"{' and '.join(matrices)}; remove the matrices that do not apply to the footage"
        )
    if matrix_key == default_key:
        return record
    note = f"using '{matrix_key}', which agrees with '{projection_key}', instead of '{default_key}'"
    if record.intrinsics and any(record.intrinsics.distortion):
        note += "; like the projection, it is for undistorted images, so the distortion is not applied"
    return replace(record, intrinsics=intrinsics_from_matrix(matrices[matrix_key])).with_notes(note)


def _parse_intrinsics(fields: Fields, fallback_matrix_key: str | None) -> Intrinsics | None:
    """Parse a matrix, a list (fx, fy, cx, cy), or separate parameters. The result has no distortion."""
    matrix_key = find_key(fields, keys.MATRIX_KEY, *_MATRIX_VALUE_COUNTS)
    if not matrix_key and not find_key(fields, keys.FX_KEY):
        matrix_key = fallback_matrix_key
    if not matrix_key:
        if intrinsics := _parse_separate_parameters(fields):
            _check_no_skew(fields, matrix_skew=0)
            return intrinsics
        matrix_key = find_key(fields, keys.MATRIX_KEY)  # so that a malformed matrix is reported
    if not matrix_key:
        return None
    values = require_numbers(fields, matrix_key, *_MATRIX_VALUE_COUNTS)
    _check_no_skew(fields, matrix_skew=0 if len(values) == 4 else values[1])
    return build_intrinsics(*values) if len(values) == 4 else intrinsics_from_matrix(values)


def _parse_separate_parameters(fields: Fields) -> Intrinsics | None:
    """Parse a focal length and a principal point, each as one key per axis or as one key for both."""
    principal_point_key = find_key(fields, keys.PRINCIPAL_POINT_KEY, 2)
    cx_key, cy_key = find_key(fields, keys.CX_KEY), find_key(fields, keys.CY_KEY)
    if fx_key := find_key(fields, keys.FX_KEY):
        fx, fy = require_scalars(fields, fx_key, find_key(fields, keys.FY_KEY) or "fy")
    elif (focal_key := find_key(fields, keys.FOCAL_KEY, 1, 2)) and (principal_point_key or cx_key):
        fx, fy = np.resize(require_numbers(fields, focal_key, 1, 2), 2)
        if (aspect_key := find_key(fields, ".*aspect(ratio)?", 1)) and require_numbers(fields, aspect_key, 1) != 1:
            raise SitesynthError(f"the convention of '{aspect_key}' is unknown; write the focal length as fx and fy")
    else:
        return None
    if principal_point_key:
        cx, cy = require_numbers(fields, principal_point_key, 2)
    else:
        cx, cy = require_scalars(fields, cx_key or "cx", cy_key or "cy")
    # Nerfstudio and Instant NGP, which write fl_x, have the centre of the top-left pixel at (0.5, 0.5).
    origin_px = 0.5 if fx_key == "flx" else 0
    return build_intrinsics(fx, fy, cx - origin_px, cy - origin_px)


def _check_no_skew(fields: Fields, matrix_skew: float) -> None:
    """Raise if a key has a skew that the matrix lacks. It may be pixels or a ratio, so no value is negligible."""
    if skew_key := find_key(fields, _SKEW_KEY, 1):
        (skew,) = require_scalars(fields, skew_key)
        if skew and not np.isclose(skew, matrix_skew):
            raise SitesynthError(f"skew is not supported, got {skew_key} = {skew:g}; recalibrate with zero skew")


def _check_principal_point(intrinsics: Intrinsics, size: ImageSize) -> None:
    if compute_centre_offset(intrinsics, size) > _MAX_CENTRE_OFFSET_FRACTION:
        (cx, cy), (width, height) = intrinsics.principal_point, size
        raise SitesynthError(
            f"the principal point ({cx:g}, {cy:g}) is at the border of the {width}x{height} image or outside it; it "
            "must be in pixels from the top-left corner, not normalized or relative to the centre"
        )
