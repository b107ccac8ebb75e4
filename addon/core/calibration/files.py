"""Merging of calibration files into one camera, converted to the project's world frame and to the image size."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ....common.arrays import Array
from ....common.errors import SitesynthError, prefix_errors
from ....common.images import ImageSize, has_same_aspect_ratio
from ..geometry.camera import CameraModel
from ..geometry.fisheye import pad_fisheye_coefficients
from .formats.detection import read_cameras
from .formats.record import ARBITRARY, CameraLoaders, CameraRecord, compute_centre_offset
from .homography import solve_geographic_homography, solve_homography
from .result import Calibration, Intrinsics
from .world import METRES_PER_UNIT, MISSING_SCALE_MESSAGE, estimate_up_axis, rotate_to_z_up

_INTRINSICS_PATH_SUBSTITUTIONS = {
    "extr": "intr",
    "Extr": "Intr",
    "images": "cameras",
    "denorm": "calib",
    "planes": "calib",
}
"""Substrings of the path of an extrinsics file, and their counterparts in the path of its intrinsics file."""
_MAX_LISTED_NAMES = 8
_MIN_UNITLESS_HEIGHT = 0.2
_MAX_UNITLESS_HEIGHT = 100
"""A camera height in this range is read as metres if the file states no unit. It is implausible in cm or mm."""
_MAX_PRINCIPAL_POINT_OFFSET_FRACTION = 0.35
_MAX_UNREPORTED_PRINCIPAL_POINT_OFFSET_FRACTION = 0.15


def read_calibration(
    paths: Sequence[Path],
    size: ImageSize | None = None,
    name: str | None = None,
    unit: str | None = None,
    up_axis: str | None = None,
    default_intrinsics: Intrinsics | None = None,
    ignore_pose: bool = False,
    model: CameraModel | None = None,
) -> Calibration:
    """Read one camera from calibration files of any supported format.

    Args:
        paths: The files. The first that has intrinsics provides them, and the first that has a pose provides that.
        size: (width, height) of the image to scale the intrinsics to. Defaults to the size in the files.
        name: The camera's name or number. Defaults to the first camera of each file.
        unit: A key of METRES_PER_UNIT, which overrides the files' length unit.
        up_axis: A key of ROTATIONS_TO_Z_UP, which overrides the files' up axis.
        default_intrinsics: Used if the files have no intrinsics.
        ignore_pose: Return only the intrinsics.
        model: The projection, for files that do not name theirs.
    """
    paths = add_intrinsics_path(paths)
    record = _read_merged_record(paths, name)
    with prefix_errors(" and ".join(map(str, paths))):
        if record.intrinsics is None and default_intrinsics:
            intrinsics = default_intrinsics.resize(size, record.size) if size and record.size else default_intrinsics
            record = replace(record, intrinsics=replace(intrinsics, distortion=record.distortion))
        if record.homography is not None:
            record = _solve_record_homography(record, record.homography, record.size or size)
        if size:
            record = _match_image_size(record, size)
        if record.intrinsics is None:
            raise SitesynthError("the calibration has no intrinsics; also specify the file that contains them")
        intrinsics = _apply_model(record.intrinsics, record, model)
        calibration = Calibration(record.format_name, record.size, intrinsics, notes=record.notes)
        return calibration if ignore_pose else _add_converted_pose(calibration, record, unit, up_axis)


def read_calibrated_size(paths: Sequence[Path], name: str | None = None) -> ImageSize | None:
    """Read the image size that the files state for the camera `name`, if any."""
    return _read_merged_record(add_intrinsics_path(paths), name).size


def may_be_fisheye(paths: Sequence[Path], name: str | None = None) -> bool:
    """Check whether the files state a fisheye for the camera `name`, or have coefficients that could be one's."""
    record = _read_merged_record(add_intrinsics_path(paths), name)
    return record.model == "fisheye" or record.is_model_ambiguous


def add_intrinsics_path(paths: Sequence[Path]) -> list[Path]:
    """If `paths` is a single extrinsics file, append its intrinsics file from the same or a sibling directory."""
    if len(paths) == 1:
        path = paths[0].absolute()
        for extrinsics_token, intrinsics_token in _INTRINSICS_PATH_SUBSTITUTIONS.items():
            sibling_directory = path.parent.parent / path.parent.name.replace(extrinsics_token, intrinsics_token)
            filename = path.name.replace(extrinsics_token, intrinsics_token)
            for candidate_path in (path.parent / filename, sibling_directory / filename):
                if candidate_path != path and candidate_path.is_file():
                    return [paths[0], candidate_path]
    return list(paths)


def _read_merged_record(paths: Sequence[Path], name: str | None) -> CameraRecord:
    """Merge the first intrinsics in the files with the first pose. A stated pose takes precedence over a default."""
    loaders_by_path: dict[Path, CameraLoaders] = {}
    for path in paths:
        with prefix_errors(path):
            loaders_by_path[path] = read_cameras(path)
    if name:
        with prefix_errors(paths[-1]):
            _check_camera_exists(loaders_by_path, name)
    records = {path: _load_record(path, loaders, name) for path, loaders in loaders_by_path.items()}

    pose_records = [record for record in records.values() if record.pose or record.homography is not None]
    pose_record = min(pose_records, key=lambda record: bool(record.assumed_pose_note), default=None)
    intrinsics_path = next((path for path, record in records.items() if record.intrinsics), paths[0])
    intrinsics_record = records[intrinsics_path]
    if (
        pose_record
        and pose_record.intrinsics_name
        and intrinsics_record.intrinsics
        and intrinsics_record.format_name == pose_record.format_name
    ):
        loaders = loaders_by_path[intrinsics_path]
        intrinsics_record = _load_referenced_record(intrinsics_path, loaders, pose_record.intrinsics_name)
    distortion_record = next((record for record in records.values() if record.distortion), None)
    if intrinsics_record.intrinsics and distortion_record:
        intrinsics = replace(intrinsics_record.intrinsics, distortion=distortion_record.distortion)
        intrinsics_record = replace(intrinsics_record, intrinsics=intrinsics, notes=distortion_record.notes)

    pose_record = pose_record or intrinsics_record
    lens_record = distortion_record or intrinsics_record
    model = lens_record.model or intrinsics_record.model
    return replace(
        pose_record,
        format_name=" and ".join(dict.fromkeys((intrinsics_record.format_name, pose_record.format_name))),
        intrinsics=intrinsics_record.intrinsics,
        distortion=distortion_record.distortion if distortion_record else (),
        model=model,
        is_model_ambiguous=lens_record.is_model_ambiguous and not model,
        size=intrinsics_record.size or pose_record.size,
        notes=tuple(dict.fromkeys(intrinsics_record.notes + pose_record.notes)),
    )


def _apply_model(intrinsics: Intrinsics, record: CameraRecord, requested_model: CameraModel | None) -> Intrinsics:
    """Give `intrinsics` the model that the file or the user states. Raise if it is ambiguous or they disagree."""
    if requested_model and record.model not in (None, requested_model):
        raise SitesynthError(f"the calibration is for a {record.model} camera, but model is '{requested_model}'")
    if record.is_model_ambiguous and not requested_model:
        raise SitesynthError(
            "the file has 4 distortion coefficients and names no lens model, so they may be a fisheye's k1 to k4 or "
            "a pinhole camera's k1, k2, p1, p2; set model (--model) to fisheye or pinhole"
        )
    if "fisheye" not in (requested_model, record.model):
        return intrinsics
    return replace(intrinsics, model="fisheye", distortion=pad_fisheye_coefficients(intrinsics.distortion))


def _check_camera_exists(loaders_by_path: Mapping[Path, CameraLoaders], name: str) -> None:
    if any(_find_camera_key(loaders, name) is not None for loaders in loaders_by_path.values()):
        return
    known_names = [key for loaders in loaders_by_path.values() for key in loaders if key]
    raise SitesynthError(f"no camera named '{name}'; available: {_format_names(known_names) or 'one unnamed camera'}")


def _find_camera_key(loaders: CameraLoaders, name: str) -> str | None:
    """Find the key that equals `name` case-insensitively, or else ends in the number `name`."""
    for key in loaders:
        if key.lower() == name.lower():
            return key
    if not name.isdigit():
        return None
    number_pattern = rf"\D*0*{name.lstrip('0')}"
    return next((key for key in loaders if key and re.fullmatch(number_pattern, key)), None)


def _load_record(path: Path, loaders: CameraLoaders, name: str | None) -> CameraRecord:
    """Load the camera `name` if the file has it. Otherwise load its default camera, with a note on the others."""
    requested_key = _find_camera_key(loaders, name) if name else None
    default_key, *other_keys = loaders
    with prefix_errors(path):
        record = loaders[default_key if requested_key is None else requested_key]()
    if requested_key is None and other_keys:
        return record.with_notes(f"using camera {default_key}; set name to select another: {_format_names(other_keys)}")
    return record


def _load_referenced_record(path: Path, loaders: CameraLoaders, name: str) -> CameraRecord:
    """Load the camera that a pose in another file refers to."""
    if name not in loaders:
        raise SitesynthError(f"{path}: camera {name}, which the selected image refers to, is missing")
    return replace(_load_record(path, loaders, name), notes=())


def _format_names(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MAX_LISTED_NAMES])
    if len(names) > _MAX_LISTED_NAMES:
        text += f" and {len(names) - _MAX_LISTED_NAMES} more"
    return text


def _solve_record_homography(record: CameraRecord, homography: Array, size: ImageSize | None) -> CameraRecord:
    """Replace the homography, which is for an image of `size`, with a pose and, if the record has none, intrinsics."""
    if record.intrinsics is None and any(record.distortion):
        raise SitesynthError("the distortion coefficients require the camera matrix that they were calibrated with")
    if solution := solve_geographic_homography(homography, size, record.intrinsics):
        record = replace(record, unit="m")
    else:
        solution = solve_homography(homography, size, record.intrinsics)
    return replace(record, intrinsics=solution.intrinsics, pose=solution.pose, up_axis="z").with_notes(*solution.notes)


def _match_image_size(record: CameraRecord, size: ImageSize) -> CameraRecord:
    """Scale the intrinsics to `size`. If the record has no size, check its principal point against `size` instead."""
    if record.intrinsics is None or size == record.size:
        return replace(record, size=size)
    size_text = _format_size(size)
    if record.size:
        size_description = f"the calibration is for {_format_size(record.size)}"
        if not has_same_aspect_ratio(record.size, size):
            raise SitesynthError(
                f"{size_description}, which differs in aspect ratio from the {size_text} image; the image may be "
                "cropped, rotated, or from another camera"
            )
        resized_record = replace(record, intrinsics=record.intrinsics.resize(record.size, size), size=size)
        return resized_record.with_notes(f"{size_description}, and is scaled to {size_text}")

    cx, cy = record.intrinsics.principal_point
    offset_fraction = compute_centre_offset(record.intrinsics, size)
    message = (
        f"the principal point ({cx:.0f}, {cy:.0f}) is far from the centre of the {size_text} image, so the "
        "calibration is probably for another image size"
    )
    if offset_fraction > _MAX_PRINCIPAL_POINT_OFFSET_FRACTION:
        raise SitesynthError(f"{message}; specify the size that it was calibrated for")
    if offset_fraction > _MAX_UNREPORTED_PRINCIPAL_POINT_OFFSET_FRACTION:
        record = record.with_notes(message)
    return replace(record, size=size)


def _format_size(size: ImageSize) -> str:
    width, height = size
    return f"{width}x{height}"


def _add_converted_pose(
    calibration: Calibration, record: CameraRecord, unit_override: str | None, up_axis_override: str | None
) -> Calibration:
    """Add the record's pose, if any, in metres with Z up. Assume an unstated unit or up axis only with a note."""
    if record.pose is None:
        return calibration
    up_axis = up_axis_override or record.up_axis or estimate_up_axis(record.pose)
    if up_axis == ARBITRARY:
        scale_problem = (
            f"a {record.format_name} world frame has no ground plane and no scale; add point correspondences, a "
            "rectangle, lines, or height and tilt; if the frame is aligned to the ground, specify its up axis and unit"
        )
        return replace(calibration, pose=record.pose, scale_problem=scale_problem, is_ground_aligned=False)

    notes = [record.assumed_pose_note] if record.assumed_pose_note else []
    if up_axis != "z" and not up_axis_override:
        notes.append(f"assuming that the file's up axis is {up_axis}, which is rotated to +z; set up to override this")
    pose = rotate_to_z_up(record.pose, up_axis)
    height = float(pose.position[2])
    unit = unit_override or record.unit
    scale_problem = MISSING_SCALE_MESSAGE if unit == ARBITRARY else ""
    if height <= 0:
        scale_problem = "the file's camera is not above the ground plane; specify the camera height or the up axis"
    elif not unit and _MIN_UNITLESS_HEIGHT <= height <= _MAX_UNITLESS_HEIGHT:
        notes.append(
            f"the file states no length unit; assuming m, the camera height is {height:.2f} m. Set unit, height or "
            "length to override this"
        )
    elif not unit:
        scale_problem = (
            f"the file states no length unit, and its camera height is {height:.5g}; specify unit "
            f"({', '.join(METRES_PER_UNIT)}), the camera height or a known length"
        )
    metric_pose = replace(pose, position=pose.position * METRES_PER_UNIT.get(unit or "m", 1))
    return replace(calibration, pose=metric_pose, scale_problem=scale_problem).with_notes(*notes)
