"""The `[camera]` table, and the calibration that it specifies."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from ....common.config import CaseInsensitive, ConfigModel, Pair
from ....common.errors import SitesynthError, prefix_errors
from ....common.images import ImageSize
from ..calibration import world
from ..calibration.files import add_intrinsics_path, may_be_fisheye, read_calibrated_size, read_calibration
from ..calibration.image_circle import (
    NOMINAL_FIELD_OF_VIEW_DEG,
    ImageCircle,
    build_equidistant_intrinsics,
    build_inscribed_circle,
    limit_field_of_view,
)
from ..calibration.lines import solve_lines
from ..calibration.point_table import read_point_table
from ..calibration.points import MAX_POINTS, solve_points, solve_rectangle
from ..calibration.result import (
    MISSING_SIZE_MESSAGE,
    Calibration,
    Intrinsics,
    Pose,
    check_focal_in_pixels,
    compute_image_centre,
)
from ..geometry.camera import CameraModel, rotation_from_angles, rotation_from_rotvec
from ..geometry.distortion import extrapolate_distortion, pad_opencv_coefficients
from ..geometry.fisheye import MAX_FISHEYE_FIELD_OF_VIEW_DEG, pad_fisheye_coefficients
from .field_types import Degrees, ImageSide, InputPath, Length, Metres, OneOrMany, Pixels, is_none

SOLVER_KEYS = ("points", "rectangle", "lines")
"""Keys from which the pose is solved. They are mutually exclusive."""
SCALE_KEYS = ("height", "position", "tvec", "length")
"""Keys that fix the metric scale. They are mutually exclusive."""
FISHEYE_KEYS = ("image_circle", "field_of_view")
"""Keys that imply `model = "fisheye"`."""

Pixel = tuple[Pixels, Pixels]
PointCorrespondence = Annotated[tuple[float, ...], Field(min_length=4, max_length=5)]
"""Pixel (u, v) followed by world (x, y) or (x, y, z)."""
FieldOfView = Annotated[float, Field(ge=20, le=MAX_FISHEYE_FIELD_OF_VIEW_DEG)]


class RectangleConfig(ConfigModel):
    """A rectangle on the ground: its corners in pixels, and its side lengths in metres."""

    pixels: tuple[Pixel, Pixel, Pixel, Pixel]
    sides: Pair[Length]


class VanishingLinesConfig(ConfigModel):
    """Image segments of lines that are parallel to each world axis."""

    x: tuple[tuple[Pixel, Pixel], ...] = ()
    y: tuple[tuple[Pixel, Pixel], ...] = ()
    z: tuple[tuple[Pixel, Pixel], ...] = ()


class KnownLengthConfig(ConfigModel):
    """An image segment of known length, on the ground or vertical."""

    pixels: tuple[Pixel, Pixel]
    metres: Length
    vertical: bool = False


class CalibrationInputs(ConfigModel):
    """The keys of `[camera]`, which may be insufficient to determine a camera."""

    file: OneOrMany[InputPath] = ()
    name: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    unit: CaseInsensitive[Literal["m", "cm", "mm", "km", "in", "ft", "mi"]] | None = None
    up: CaseInsensitive[Literal["z", "-z", "y", "-y", "x", "-x"]] | None = None
    points: Annotated[tuple[PointCorrespondence, ...], Field(max_length=MAX_POINTS)] | None = None
    rectangle: RectangleConfig | None = None
    lines: VanishingLinesConfig | None = None
    length: KnownLengthConfig | None = None
    size: tuple[ImageSide, ImageSide] | None = None
    model: CaseInsensitive[CameraModel] | None = Field(None, exclude_if=is_none)
    image_circle: tuple[Pixels, Pixels, Annotated[Pixels, Field(ge=8)]] | None = Field(None, exclude_if=is_none)
    field_of_view: FieldOfView | None = Field(None, exclude_if=is_none)
    focal: Pair[Annotated[float, Field(ge=1, le=1e6)]] | None = Field(None, validate_default=True)
    principal_point: Pixel | None = None
    distortion: tuple[float, ...] | None = None
    unfold: bool = False
    height: Metres | None = None
    position: tuple[Metres, Metres, Metres] | None = None
    pan: Degrees = 0
    tilt: Degrees = 0
    roll: Degrees = 0
    rvec: tuple[Degrees, Degrees, Degrees] | None = None
    tvec: tuple[Metres, Metres, Metres] | None = None

    def calibrate(self) -> Calibration:
        """Compute the calibration: read the files, override their intrinsics, determine the pose, then the scale."""
        imported = self._read_files()
        size = imported.size if imported else self.size
        intrinsics = self._override_intrinsics(imported.intrinsics if imported else None, size)
        notes: list[str] = []
        if intrinsics is None and self._is_focal_from_circle:
            intrinsics, notes = self._build_ideal_fisheye(size)
        if calibration := self._solve_pose(size, intrinsics):
            if imported:
                source = f"{imported.source} and {calibration.source}"
                calibration = replace(calibration, source=source).with_notes(*imported.notes)
        elif intrinsics:
            calibration = self._override_pose(
                replace(imported, intrinsics=intrinsics) if imported else Calibration("numbers", size, intrinsics)
            )
        else:
            raise SitesynthError("the focal length is undetermined; specify focal, file, points, rectangle or lines")
        return self._apply_scale(self._apply_image_circle(calibration)).with_notes(*notes)

    @property
    def stated_model(self) -> CameraModel | None:
        """The model that the keys state or imply, or None if the file or the points decide it."""
        return self.model or ("fisheye" if self._list_set_keys(*FISHEYE_KEYS) else None)

    @property
    def needs_image_circle(self) -> bool:
        """Whether an image circle, if the camera's images have one, would add to these keys."""
        if self.image_circle or self.model == "pinhole":
            return False
        if self.stated_model:
            return not (self.field_of_view and (self.focal or self.file))
        return may_be_fisheye(self.file, self.name) if self.file else not self.focal

    @property
    def _is_focal_from_circle(self) -> bool:
        is_solved = self.points or (self.rectangle and not self.image_circle)  # four corners are the weaker evidence
        return self.stated_model == "fisheye" and bool(self.field_of_view or not is_solved)

    def _build_ideal_fisheye(self, size: ImageSize | None) -> tuple[Intrinsics, list[str]]:
        """Build an equidistant lens from `image_circle` and `field_of_view`, with a note for each that is assumed."""
        if size is None:
            raise SitesynthError(MISSING_SIZE_MESSAGE)
        notes = []
        if not self.image_circle:
            notes.append("assuming that the image circle spans the shorter image side; set image_circle or focal")
        if not self.field_of_view:
            notes.append(f"assuming a field of view of {NOMINAL_FIELD_OF_VIEW_DEG} degrees; set field_of_view or focal")
        circle = ImageCircle(*self.image_circle) if self.image_circle else build_inscribed_circle(size)
        intrinsics = build_equidistant_intrinsics(circle, self.field_of_view or NOMINAL_FIELD_OF_VIEW_DEG)
        return replace(intrinsics, principal_point=self.principal_point or intrinsics.principal_point), notes

    def _apply_image_circle(self, calibration: Calibration) -> Calibration:
        if not self.image_circle:
            return calibration
        intrinsics = limit_field_of_view(calibration.intrinsics, ImageCircle(*self.image_circle))
        return replace(calibration, intrinsics=intrinsics)

    def _read_files(self) -> Calibration | None:
        if not self.file:
            return None
        intrinsics = self._override_intrinsics(None, self.size) if self.focal and self.size else None
        # These keys rescale the calibration, so the file's unit need not be inferred.
        unit = self.unit or ("m" if self._list_set_keys("height", "length", "position") else None)
        has_solver = bool(self._list_set_keys(*SOLVER_KEYS))
        return read_calibration(
            self.file, self.size, self.name, unit, self.up, intrinsics, has_solver, self.stated_model
        )

    def _override_intrinsics(self, imported: Intrinsics | None, size: ImageSize | None) -> Intrinsics | None:
        """Apply the keys of the lens to the intrinsics of a file, if any."""
        if imported is None:
            if not self.focal:
                return None
            if size is None:
                raise SitesynthError(MISSING_SIZE_MESSAGE)
            centre = self.image_circle[:2] if self.image_circle else compute_image_centre(size)
            imported = Intrinsics(self.focal, centre, model=self.stated_model or "pinhole")
        if self.focal and size:
            check_focal_in_pixels(self.focal, compute_image_centre(size), imported.model)
        distortion = imported.distortion if self.distortion is None else self.distortion
        intrinsics = replace(
            imported,
            focal=self.focal or imported.focal,
            principal_point=self.principal_point or imported.principal_point,
            distortion=distortion,
        )
        if intrinsics.model == "fisheye":
            field_of_view = self.field_of_view or imported.field_of_view
            return replace(intrinsics, distortion=pad_fisheye_coefficients(distortion), field_of_view=field_of_view)
        if self.unfold and size:
            corner_radius = Calibration("", size, intrinsics).build_provisional_camera().corner_radius
            return replace(intrinsics, distortion=extrapolate_distortion(distortion, corner_radius))
        return intrinsics

    def _solve_pose(self, size: ImageSize | None, intrinsics: Intrinsics | None) -> Calibration | None:
        """Solve from `points`, `rectangle` or `lines`. Return None if none is set."""
        principal_point = self.principal_point or (self.image_circle[:2] if self.image_circle else None)
        if self.points is not None:
            rows = np.array([(*point, 0)[:5] for point in self.points]).reshape(-1, 5)
            rotation = world.ROTATIONS_TO_Z_UP[self.up or "z"]
            world_points = rows[:, 2:] @ rotation.T * world.METRES_PER_UNIT[self.unit or "m"]
            with prefix_errors("points"):
                return solve_points(rows[:, :2], world_points, size, intrinsics, principal_point, self.stated_model)
        if self.rectangle:
            with prefix_errors("rectangle"):
                corners, side_lengths = self.rectangle.pixels, self.rectangle.sides
                return solve_rectangle(corners, side_lengths, size, intrinsics, principal_point, self.stated_model)
        if self.lines:
            with prefix_errors("lines"):
                return solve_lines(self.lines.model_dump(), size, intrinsics, self.principal_point)
        return None

    def _override_pose(self, calibration: Calibration) -> Calibration:
        """Apply `rvec` and `tvec`, or the angles and `position`."""
        imported_pose = calibration.pose if calibration.is_ground_aligned else None
        if self.rvec and self.tvec:
            pose = Pose.from_opencv(rotation_from_rotvec(self.rvec), np.array(self.tvec))
            scale_problem = ""
        elif self._has_angles or (not imported_pose and self._list_set_keys("position", "height", "length")):
            position = imported_pose.position if imported_pose else np.array([0, 0, 1.0])
            pose = Pose(rotation_from_angles(self.pan, self.tilt, self.roll), position)
            scale_problem = calibration.scale_problem if imported_pose else world.MISSING_SCALE_MESSAGE
        elif imported_pose:
            pose = imported_pose
            scale_problem = calibration.scale_problem
        else:
            return calibration
        if self.position:
            pose = replace(pose, position=np.array(self.position))
            scale_problem = ""
        return replace(calibration, pose=pose, scale_problem=scale_problem, is_ground_aligned=True)

    def _apply_scale(self, calibration: Calibration) -> Calibration:
        if length := self.length:
            with prefix_errors("length"):
                return world.with_length(calibration, length.pixels, length.metres, length.vertical)
        return calibration if self.height is None else world.with_height(calibration, self.height)

    @property
    def _has_angles(self) -> bool:
        return any((self.pan, self.tilt, self.roll))

    def _list_set_keys(self, *keys: str) -> list[str]:
        return [key for key in keys if getattr(self, key) is not None]

    @field_validator("file")
    @classmethod
    def _add_intrinsics_file(cls, paths: tuple[Path, ...]) -> tuple[Path, ...]:
        """Add a separate intrinsics file, so that the configuration lists every file that it depends on."""
        return tuple(add_intrinsics_path(paths))

    @field_validator("points", mode="before")
    @classmethod
    def _read_points_file(cls, points: Any, info: ValidationInfo) -> Any:
        if not isinstance(points, str | Path):
            return points
        with _convert_to_value_error():
            path = TypeAdapter(InputPath).validate_python(points, context=info.context)
            return read_point_table(path).rows.tolist()

    @field_validator("distortion")
    @classmethod
    def _pad_distortion(cls, coefficients: tuple[float, ...] | None) -> tuple[float, ...] | None:
        with _convert_to_value_error():
            return coefficients and pad_opencv_coefficients(coefficients)

    @model_validator(mode="after")
    def _check_conflicting_keys(self) -> Self:
        for exclusive_keys in (SOLVER_KEYS, SCALE_KEYS):
            if self._list_set_keys(*exclusive_keys):
                self.check_exactly_one_set(*exclusive_keys)
        if (self.rvec is None) != (self.tvec is None) or (self.rvec and self._has_angles):
            raise ValueError("rvec and tvec must be specified together, and without pan, tilt and roll")
        solver_keys = self._list_set_keys(*SOLVER_KEYS)
        if solver_keys and (self._has_angles or self._list_set_keys("position", "tvec")):
            raise ValueError(
                f"the pose is solved from {solver_keys[0]}, so position, pan, tilt, roll, rvec and tvec must be omitted"
            )
        if any(self.distortion or ()) and not (self.focal or self.file):
            raise ValueError("distortion requires the focal length that it was calibrated with")
        if self.model == "pinhole" and (fisheye_keys := self._list_set_keys(*FISHEYE_KEYS)):
            raise ValueError(f"{fisheye_keys[0]} applies to a fisheye only, got model = 'pinhole'; set focal instead")
        if self.name and not self.file:
            raise ValueError("name selects a camera in a calibration file, so it requires file")
        if (self.unit or self.up) and not (self.file or self.points):
            raise ValueError("unit and up apply to file or points only; all other keys are in metres with Z up")
        return self


class CameraConfig(CalibrationInputs):
    """A `[camera]` table with enough keys to determine a camera."""

    size: tuple[ImageSide, ImageSide]

    @model_validator(mode="before")
    @classmethod
    def _read_size_from_file(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict) or table.get("size") is not None or not table.get("file"):
            return table
        file_keys = {key: table.get(key) for key in ("file", "name")}
        inputs = CalibrationInputs.model_validate(file_keys, context=info.context)
        with _convert_to_value_error():
            size = read_calibrated_size(inputs.file, inputs.name)
        if size is None:
            raise ValueError(f"{inputs.file[0]} does not state the image size; add size = [width, height]")
        return table | {"size": size}

    @field_validator("focal")
    @classmethod
    def _check_focal_determined(cls, focal: Any, info: ValidationInfo) -> Any:
        # A key that is absent from info.data failed validation, and is reported already.
        has_source = any(info.data.get(key, True) for key in ("file", *SOLVER_KEYS, *FISHEYE_KEYS))
        if focal is None and not has_source and info.data.get("model", "fisheye") != "fisheye":
            raise ValueError("missing; specify it, or one of file, points, rectangle and lines")
        return focal

    @model_validator(mode="after")
    def _check_scale_determined(self) -> Self:
        if not (self.file or self._list_set_keys("points", "rectangle")):
            self.check_exactly_one_set(*SCALE_KEYS)
        return self


@contextmanager
def _convert_to_value_error() -> Iterator[None]:
    """Re-raise SitesynthError as ValueError, which pydantic reports with the location of the key."""
    try:
        yield
    except SitesynthError as error:
        raise ValueError(str(error)) from error
