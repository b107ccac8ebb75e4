"""The `calibrate` pipeline: estimate a camera from calibration files, correspondences, a rectangle or lines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from ...addon.core.calibration.image_circle import detect_image_circle
from ...addon.core.calibration.lines import AXES
from ...addon.core.calibration.point_table import read_point_table
from ...addon.core.calibration.result import Calibration
from ...addon.core.calibration.visualization import draw_reprojection_errors
from ...addon.core.config.camera import CalibrationInputs, KnownLengthConfig, RectangleConfig, VanishingLinesConfig
from ...addon.core.config.loader import build_scene_config
from ...addon.core.config.schema import SCENE_FORMAT_VERSION
from ...addon.core.site.overlay import draw_site_overlay
from ...addon.core.site.site import Site
from ...common.arrays import Array, RgbImage
from ...common.config import OneOrMany
from ...common.errors import SitesynthError
from ...common.images import get_image_size, read_image
from .options import AnyPath, CommandConfig, Size, TextOrNumber, omit_unset_options
from .preview_image import PreviewImageWriter


class CalibrateConfig(CommandConfig):
    """The configuration of `run_calibrate`. Most fields are keys of a scene's [camera] table.

    Attributes:
        files: Calibration files in any supported format.
        points_path: A table of correspondences: u, v in pixels and x, y, z in `unit`.
        image_path: An image from the camera, which provides `size` and the background of the overlay.
        model: "pinhole" or "fisheye".
        focal: The focal length in pixels.
        field_of_view: Degrees across a fisheye's image circle.
        image_circle: Its centre and radius in pixels. By default it is detected in the image.
        pan: Degrees to the left.
        tilt: Degrees below the horizontal.
        roll: Degrees; a positive angle lowers the camera's right side.
        height: The camera's height above the ground in metres, which sets the scale.
        length: A segment of known length, which sets the scale.
        name: The camera to select from a file that has several.
        unit: The length unit of the files and correspondences.
        up: Their up axis.
        unfold: Correct a distortion model that is not monotonic within the image.
        overlay_path: Write a .png file with a ground grid and the reprojection errors.
    """

    files: Annotated[OneOrMany[AnyPath], Field(alias="file")] = ()
    points_path: Annotated[AnyPath | None, Field(alias="points")] = None
    rectangle: RectangleConfig | None = None
    lines: VanishingLinesConfig | None = None
    image_path: Annotated[AnyPath | None, Field(alias="image")] = None
    size: Size | None = None
    model: str | None = None
    focal: float | None = None
    field_of_view: float | None = None
    image_circle: tuple[float, float, float] | None = None
    pan: float | None = None
    tilt: float | None = None
    roll: float | None = None
    height: PositiveFloat | None = None
    length: KnownLengthConfig | None = None
    name: TextOrNumber | None = None
    unit: str | None = None
    up: str | None = None
    unfold: bool = False
    overlay_path: Annotated[AnyPath | None, Field(alias="overlay")] = None

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        has_lens = self.focal or self.model or self.field_of_view or self.image_circle
        if not (self.files or self.points_path or self.rectangle or self.lines or has_lens):
            raise ValueError("one of FILE, --points, --rectangle, --line, --focal or --model fisheye is required")
        if self.image_path and self.size:
            raise ValueError("--image and --size cannot be used together")
        if self.overlay_path:
            if not self.image_path:
                raise ValueError("--overlay requires --image")
            if self.overlay_path.resolve() == self.image_path.resolve():
                raise ValueError(f"{self.overlay_path}: it is the --image, not an earlier overlay; choose another name")
        return self


@dataclass(frozen=True)
class CalibrateResult:
    calibration: Calibration
    control_pixels: Array
    """The input of each reprojection error: (N, 2) points or (N, 2, 2) line segments, as (u, v)."""
    point_names: tuple[str, ...]
    """The names in the table of correspondences, if it has any."""

    def format_report(self) -> str:
        """Return the [camera] table with the statistics as comments, so that it can be pasted into a scene file."""
        calibration = self.calibration
        lines = [*self._iter_summary_lines(), *self._iter_error_lines(), "[camera]"]
        lines += [f"{key} = {json.dumps(value)}" for key, value in calibration.to_config_table().items()]
        lines += [f"# Incomplete: {description}." for description in calibration.missing]
        return "\n".join(lines)

    def _iter_summary_lines(self) -> Iterator[str]:
        calibration = self.calibration
        yield f"# From {calibration.source}."
        if calibration.size:
            field_of_view = calibration.build_provisional_camera().horizontal_field_of_view
            yield f"# The horizontal field of view is about {field_of_view:.0f} degrees."
        if calibration.pose and not calibration.scale_problem:
            yield f"# The camera is {calibration.pose.position[2]:.2f} m above the ground."

    def _iter_error_lines(self) -> Iterator[str]:
        calibration = self.calibration
        if calibration.errors:
            yield f"# Reprojection errors in pixels (RMS {calibration.rms_error:.2f}):"
        for index, (pixels, error) in enumerate(zip(self.control_pixels, calibration.errors, strict=True)):
            location = " to ".join(f"({u:g}, {v:g})" for u, v in pixels.reshape(-1, 2))
            remarks = [name for name in self.point_names[index : index + 1] if name]
            if index in calibration.outlier_indices:
                remarks.append("OUTLIER, excluded")
            yield f"# {index + 1:4}  {error:8.2f}  {location:20}  {'  '.join(remarks)}".rstrip()


def run_calibrate(config: CalibrateConfig) -> CalibrateResult:
    """Estimate the camera, and write the overlay if requested. An incomplete result lists its missing inputs."""
    overlay_writer = PreviewImageWriter(config.overlay_path, "overlay", "calibrate") if config.overlay_path else None
    image = read_image(config.image_path) if config.image_path else None
    point_table = read_point_table(config.points_path) if config.points_path else None
    inputs = _build_calibration_inputs(config, image, point_table.rows if point_table else None)
    calibration = _add_distortion_note(inputs.calibrate())
    result = CalibrateResult(calibration, _get_control_pixels(inputs), point_table.names if point_table else ())
    if overlay_writer and image is not None:
        overlay_writer.write(_draw_overlay(image, result))
    return result


def _build_calibration_inputs(
    config: CalibrateConfig, image: RgbImage | None, correspondences: Array | None
) -> CalibrationInputs:
    settings: dict[str, Any] = {
        "file": config.files,
        "points": None if correspondences is None else correspondences.tolist(),
        "rectangle": config.rectangle,
        "lines": config.lines,
        "size": config.size if image is None else get_image_size(image),
        "model": config.model,
        "focal": config.focal,
        "field_of_view": config.field_of_view,
        "image_circle": config.image_circle,
        "pan": config.pan,
        "tilt": config.tilt,
        "roll": config.roll,
        "height": config.height,
        "length": config.length,
        "name": config.name,
        "unit": config.unit,
        "up": config.up,
        "unfold": config.unfold,
    }
    inputs = CalibrationInputs.from_layers(omit_unset_options(settings))
    if image is not None and inputs.needs_image_circle:
        return inputs.model_copy(update={"image_circle": detect_image_circle(image)})
    return inputs


def _add_distortion_note(calibration: Calibration) -> Calibration:
    """Add a note if the distortion model cannot be inverted within the image."""
    if calibration.size:
        try:
            _ = calibration.build_provisional_camera().lens
        except SitesynthError as error:
            return calibration.with_notes(f"{error}. A scene file rejects this distortion")
    return calibration


def _get_control_pixels(inputs: CalibrationInputs) -> Array:
    if inputs.lines:
        return np.array([segment for axis in AXES for segment in getattr(inputs.lines, axis)])
    if inputs.rectangle:
        return np.array(inputs.rectangle.pixels)
    return np.array([correspondence[:2] for correspondence in inputs.points or ()])


def _draw_overlay(image: RgbImage, result: CalibrateResult) -> RgbImage:
    calibration = result.calibration
    if calibration.missing:
        raise SitesynthError(f"--overlay requires a complete calibration: {'; '.join(calibration.missing)}")
    scene = build_scene_config([{"format": SCENE_FORMAT_VERSION, "camera": calibration.to_config_table()}])
    overlay = draw_site_overlay(Site(scene), image)
    draw_reprojection_errors(overlay, calibration, result.control_pixels)
    return overlay
