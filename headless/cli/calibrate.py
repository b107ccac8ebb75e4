"""The `sitesynth calibrate` command."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from ...common.cli import logger

T = TypeVar("T")


def add_arguments(parser: ArgumentParser) -> None:
    _add_input_arguments(parser)
    _add_scale_arguments(parser)
    _add_lens_arguments(parser)

    group = parser.add_argument_group("file options")
    group.add_argument(
        "--name", metavar="NAME", help="the camera to select from a file that has several, by name or id"
    )
    group.add_argument("--unit", metavar="UNIT", help="of the file or points: m, cm, mm, km, in, ft or mi")
    group.add_argument("--up", metavar="AXIS", help="the up axis of the file or points, such as y or -z")
    group.add_argument(
        "--unfold", action="store_true", help="correct a distortion model that is not monotonic within the image"
    )

    group = parser.add_argument_group("output")
    group.add_argument(
        "--json", action="store_true", help="print K, distortion, R, t, width, height and the errors as JSON"
    )
    group.add_argument(
        "--overlay", type=Path, metavar="PNG", help="draw a ground grid, a car's 3D box and the errors on --image"
    )


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.calibrate import CalibrateConfig, run_calibrate

    config = CalibrateConfig.from_options(
        files=arguments.file,
        points_path=arguments.points,
        rectangle=_build_rectangle_table(arguments),
        lines=_build_lines_table(arguments),
        image_path=arguments.image,
        size=arguments.size,
        model=arguments.model,
        focal=arguments.focal,
        field_of_view=arguments.field_of_view,
        image_circle=arguments.image_circle,
        pan=arguments.pan,
        tilt=arguments.tilt,
        roll=arguments.roll,
        height=arguments.height,
        length=_build_length_table(arguments),
        name=arguments.name,
        unit=arguments.unit,
        up=arguments.up,
        unfold=arguments.unfold,
        overlay_path=arguments.overlay,
    )
    result = run_calibrate(config)
    print(json.dumps(result.calibration.to_json(), allow_nan=False) if arguments.json else result.format_report())
    for note in result.calibration.notes:
        logger.warning("Note: %s.", note)
    for description in result.calibration.missing:
        logger.warning("Incomplete: %s.", description)


def _add_input_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("input")
    group.add_argument(
        "file",
        type=Path,
        nargs="*",
        metavar="FILE",
        help="a calibration from OpenCV, ROS, KITTI, Cityscapes, COLMAP, fSpy or Tsai, a ground homography or a "
        "ground plane; intrinsics and extrinsics may be in two files",
    )
    group.add_argument(
        "--points", type=Path, metavar="CSV", help="4 or more rows of u, v (pixels) and x, y, z (metres, z up)"
    )
    group.add_argument(
        "--rectangle",
        type=float,
        nargs=10,
        metavar=("U1", "V1", "U2", "V2", "U3", "V3", "U4", "V4", "SIDE12", "SIDE23"),
        help="the consecutive corners of a rectangle on the ground, and its side lengths in metres",
    )
    group.add_argument(
        "--line",
        nargs=5,
        action="append",
        metavar=("AXIS", "U1", "V1", "U2", "V2"),
        help="a line along x, y or z (vertical); two or three axes need two or more lines each",
    )
    group.add_argument("--image", type=Path, metavar="IMAGE", help="an image from the camera, which provides the size")
    group.add_argument("--size", metavar="WxH", help="the image size, instead of --image")
    group.add_argument("--focal", type=float, metavar="PIXELS", help="the focal length, if known")
    group.add_argument(
        "--tilt", type=float, metavar="DEGREES", help="below the horizontal; with --height, it defines the extrinsics"
    )
    group.add_argument("--pan", type=float, metavar="DEGREES", help="to the left")
    group.add_argument("--roll", type=float, metavar="DEGREES", help="a positive angle lowers the camera's right side")


def _add_lens_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("fisheye lenses")
    group.add_argument(
        "--model", metavar="MODEL", help="pinhole or fisheye (default: from the file, the image or the points)"
    )
    group.add_argument(
        "--field-of-view", type=float, metavar="DEGREES", help="across the image circle; it gives the focal length"
    )
    group.add_argument(
        "--image-circle",
        type=float,
        nargs=3,
        metavar=("U", "V", "RADIUS"),
        help="in pixels (default: detected in --image)",
    )


def _add_scale_arguments(parser: ArgumentParser) -> None:
    segment_metavar = ("U1", "V1", "U2", "V2", "METRES")
    group = parser.add_argument_group("scale").add_mutually_exclusive_group()
    group.add_argument("--height", type=float, metavar="METRES", help="the camera's height above the ground")
    group.add_argument(
        "--length", type=float, nargs=5, metavar=segment_metavar, help="two pixels on the ground, and their distance"
    )
    group.add_argument(
        "--vertical",
        type=float,
        nargs=5,
        metavar=segment_metavar,
        help="the bottom and top of a vertical object, and its height",
    )


def _build_rectangle_table(arguments: Namespace) -> dict[str, Any] | None:
    if not arguments.rectangle:
        return None
    *coordinates, first_side, second_side = arguments.rectangle
    return {"pixels": _group_pairs(coordinates), "sides": (first_side, second_side)}


def _build_lines_table(arguments: Namespace) -> dict[str, Any] | None:
    segments_by_axis: dict[str, Any] = {}
    for axis, *coordinates in arguments.line or ():
        segments_by_axis.setdefault(axis.lower(), []).append(_group_pairs(coordinates))
    return segments_by_axis or None


def _build_length_table(arguments: Namespace) -> dict[str, Any] | None:
    if not (values := arguments.length or arguments.vertical):
        return None
    *coordinates, metres = values
    return {"pixels": _group_pairs(coordinates), "metres": metres, "vertical": bool(arguments.vertical)}


def _group_pairs(values: Sequence[T]) -> list[tuple[T, T]]:
    return list(zip(values[::2], values[1::2], strict=True))
