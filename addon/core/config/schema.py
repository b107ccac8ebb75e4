"""The tables of the scene file, which docs/reference/scene-file.md documents.

A field's alias is its key in the file. Keys and field order are part of the digests that identify a dataset's run.
"""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from ....common.config import CaseInsensitive, Category, ConfigModel, Range, TitledConfig, UnitInterval
from ....common.images import has_same_aspect_ratio
from ..model_import.source import ModelSource
from .camera import CameraConfig
from .clips import ClipDuration, ConflictConfig, FrameRate, SpeedKmh
from .field_types import (
    MAX_OBJECTS,
    Colour,
    Count,
    Degrees,
    ImageSide,
    InputPath,
    Length,
    Magnitude,
    Metres,
    OneOrMany,
    PixelPoints,
    Pixels,
    ScaleFactor,
    WorldPoints,
    is_none,
)
from .light import MAX_LAMPS, MAX_SUNS, LampConfig, SunConfig, WorldConfig
from .randomization import RandomizationConfig

SCENE_FORMAT_VERSION = 1
MAX_OUTPUT_PIXELS = 7680 * 4320
MAX_BACKGROUNDS = 1000
DEFAULT_FRAME_RATE = 10.0
MAX_LINE_NAME_LENGTH = 100
T = TypeVar("T")


def _expand_to_triple(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value, value)


Triple = Annotated[tuple[T, T, T], BeforeValidator(_expand_to_triple)]
"""Three values. A single value is repeated."""


class BackgroundConfig(TitledConfig):
    """`[[backgrounds]]`: an image, or footage from which `count` temporal medians are computed."""

    path: InputPath
    count: Annotated[int, Field(ge=1, le=MAX_BACKGROUNDS)] = 1
    use_each_image: bool = Field(default=False, alias="each")


class ImageAreaConfig(TitledConfig):
    """An area of the image: a polygon, (left, top, right, bottom) boxes, or a mask file."""

    pixels: PixelPoints | None = None
    boxes: tuple[tuple[Pixels, Pixels, Pixels, Pixels], ...] | None = None
    mask: InputPath | None = None

    @model_validator(mode="after")
    def _check_shape_keys(self) -> Self:
        self.check_exactly_one_set("pixels", "boxes", "mask")
        return self


class RemovalConfig(ImageAreaConfig):
    """`[[remove]]`: an area to fill, in the backgrounds whose file name matches `file_pattern`.

    It is taken from the photo `source`, or else from its surroundings.
    """

    file_pattern: str = Field(default="*", alias="only")
    source: InputPath | None = Field(default=None, exclude_if=is_none)

    def applies_to(self, background: Path) -> bool:
        return fnmatchcase(background.name.lower(), self.file_pattern.lower())


class OccluderConfig(ImageAreaConfig):
    """`[[layout.occluders]]`: a billboard, at the depth of `base_pixel` on the ground or at `distance` metres."""

    base_pixel: tuple[Pixels, Pixels] | None = Field(default=None, alias="foot")
    distance: Length | None = None
    width: Annotated[float, Field(gt=0, le=1000)] | None = None


class GroundShapeConfig(TitledConfig):
    """Points on the ground, in pixels or in world (x, y) metres."""

    pixels: PixelPoints | None = None
    world: WorldPoints | None = None

    @model_validator(mode="after")
    def _check_shape_keys(self) -> Self:
        self.check_exactly_one_set(*(key for key in ("pixels", "world", "mask") if key in type(self).model_fields))
        return self


class StructureConfig(GroundShapeConfig):
    """`[[layout.walls]]` or `[[layout.boxes]]`: a polyline or footprint, extruded vertically."""

    height: Length
    base: Annotated[float, Field(ge=0, le=1000)] = 0


class LayoutMeshConfig(TitledConfig):
    """`[[layout.meshes]]`: a triangle mesh in world coordinates. Objects stand on one that is `walkable`."""

    vertices: tuple[tuple[Metres, Metres, Metres], ...] | None = Field(default=None, exclude_if=is_none)
    triangles: tuple[tuple[int, int, int], ...] | None = Field(default=None, exclude_if=is_none)
    name: str = ""
    path: InputPath | None = Field(default=None, exclude_if=is_none)
    walkable: bool = Field(default=False, exclude_if=lambda value: not value)

    @model_validator(mode="after")
    def _check_triangles(self) -> Self:
        self.check_exactly_one_set("vertices", "path")
        self.check_exactly_one_set("triangles", "path")
        if self.triangles == ():
            raise ValueError(f"{self.name or 'the mesh'} has no triangles")
        vertex_count = len(self.vertices or ())
        for triangle in self.triangles or ():
            if not all(0 <= index < vertex_count for index in triangle):
                raise ValueError(f"vertex indices must be in [0, {vertex_count - 1}], got {list(triangle)}")
        return self


class LayoutConfig(ConfigModel):
    """`[layout]`: static geometry, which occludes objects and receives their shadows."""

    ground: GroundShapeConfig | None = None
    walls: OneOrMany[StructureConfig] = ()
    boxes: OneOrMany[StructureConfig] = ()
    occluders: OneOrMany[OccluderConfig] = ()
    meshes: OneOrMany[LayoutMeshConfig] = ()


class RegionConfig(GroundShapeConfig):
    """`[[regions]]`: an area, lane or row of parking bays where objects are placed."""

    mask: InputPath | None = None
    categories: OneOrMany[Category] = ("car",)
    density: Annotated[float, Field(gt=0, le=1e6)] = 1
    containment: CaseInsensitive[Literal["wheels", "centre"]] = Field(default="wheels", alias="inside")
    heading: CaseInsensitive[Literal["any", "lane", "bays"]] = "any"
    yaw: OneOrMany[Degrees] = ()
    jitter: Annotated[float, Field(ge=0, le=180)] = 3
    width: Length = 3.5
    traffic_jam_probability: UnitInterval = Field(default=0.2, alias="queue")
    bays: Annotated[int, Field(ge=1, le=MAX_OBJECTS)] | None = None

    @model_validator(mode="after")
    def _check_heading_keys(self) -> Self:
        if self.heading != "any" and (self.mask or self.yaw):
            raise ValueError(f"heading = '{self.heading}' takes its direction from the points; omit mask and yaw")
        if self.heading == "bays" and len(self.pixels or self.world or ()) != 4:
            raise ValueError("heading = 'bays' requires four corners, starting with the two ends of the open side")
        if self.heading != "bays" and self.bays:
            raise ValueError(f"bays requires heading = 'bays', got '{self.heading}'")
        return self


class CountingLineConfig(GroundShapeConfig):
    """`[[lines]]`: a polyline on the ground, whose crossings `track` counts."""

    name: Annotated[str, Field(max_length=MAX_LINE_NAME_LENGTH)] = ""


class PopulationConfig(TitledConfig):
    """`[[populations]]`: objects of one category that are placed randomly in each frame."""

    category: Category
    count: Range[Count]
    models: OneOrMany[CaseInsensitive[str]] = ()
    distractor: bool = False
    label: bool = True
    group_probability: UnitInterval = Field(default=0, alias="groups", exclude_if=lambda value: not value)
    speed_kmh: Range[SpeedKmh] | None = Field(default=None, alias="speed", exclude_if=is_none)
    stationary_fraction: UnitInterval | None = Field(default=None, alias="stationary", exclude_if=is_none)


class FixedObjectConfig(ConfigModel):
    """`[[objects]]`: an object with the same pose in every frame."""

    model: CaseInsensitive[str]
    pixel: tuple[Pixels, Pixels] | None = None
    world: tuple[Metres, Metres] | None = None
    yaw: Degrees = 0
    scale: Triple[ScaleFactor] = (1.0, 1.0, 1.0)
    base: Annotated[float, Field(ge=-10, le=1000)] = 0

    @model_validator(mode="after")
    def _check_position_keys(self) -> Self:
        self.check_exactly_one_set("pixel", "world")
        return self


class LightConfig(ConfigModel):
    """`[light]`: the sun and sky. By default, their strength and colour are estimated from the background.

    `suns` and a panorama replace the built-in sun, `world` replaces the built-in sky, and `lamps` are added.
    """

    azimuth: Degrees = 225
    elevation: Annotated[float, Field(ge=5, le=90)] = 50
    sun: Magnitude = 0.9
    sky: Magnitude = 0.4
    sun_colour: Colour = (1.0, 0.96, 0.9)
    sky_colour: Colour = (0.85, 0.92, 1.0)
    sun_angle: Annotated[float, Field(ge=0, le=45)] = Field(default=1.5, alias="softness")
    match_background: bool = Field(default=False, alias="match")
    suns: OneOrMany[SunConfig] = Field(default=(), exclude_if=lambda value: not value)
    lamps: OneOrMany[LampConfig] = Field(default=(), exclude_if=lambda value: not value)
    world: WorldConfig | None = Field(default=None, exclude_if=is_none)

    @property
    def panorama(self) -> str | None:
        return self.world.panorama if self.world else None

    @model_validator(mode="after")
    def _check_light_counts(self) -> Self:
        for key, count, max_count in (("suns", len(self.suns), MAX_SUNS), ("lamps", len(self.lamps), MAX_LAMPS)):
            if count > max_count:
                raise ValueError(f"a scene may have at most {max_count} {key}, got {count}")
        return self

    @model_validator(mode="before")
    @classmethod
    def _set_default_match(cls, table: Any) -> Any:
        if isinstance(table, dict) and not {"sun", "sky", "sun_colour", "sky_colour"} & set(table):
            return {"match": True} | table
        return table


class WeatherConfig(ConfigModel):
    """`[weather]`: vehicle lights, bloom, wet ground and haze."""

    vehicle_lights_probability: UnitInterval | None = Field(default=None, alias="lamps")
    bloom: Range[Magnitude] = (0.5, 1.5)
    wetness: Range[UnitInterval] = Field(default=(0.0, 0.0), alias="wet")
    haze: Range[Annotated[float, Field(ge=0, le=0.99)]] = (0.0, 0.0)


class OutputConfig(ConfigModel):
    """`[output]`: image format, validation split, the thresholds below which objects are ignored, and clips.

    If `clip_duration_s` is set, the frames of the dataset are consecutive, in clips of that length.
    """

    size: tuple[ImageSide, ImageSide] | None = None
    quality: CaseInsensitive[Literal["draft", "default", "high"]] = "default"
    images: CaseInsensitive[Literal["jpg", "png"]] = "jpg"
    depth: bool = False
    val_fraction: UnitInterval = Field(default=0.2, alias="val_share")
    min_size: Annotated[int, Field(ge=0)] = 8
    min_visibility: UnitInterval = Field(default=0.1, alias="min_visible")
    clip_duration_s: ClipDuration | None = Field(default=None, alias="duration", exclude_if=is_none)
    frame_rate: FrameRate = Field(
        default=DEFAULT_FRAME_RATE, alias="fps", exclude_if=lambda value: value == DEFAULT_FRAME_RATE
    )

    @property
    def frames_per_clip(self) -> int:
        """1 for a dataset of still frames."""
        return 1 if self.clip_duration_s is None else round(self.clip_duration_s * self.frame_rate)

    @model_validator(mode="after")
    def _check_clip_length(self) -> Self:
        if self.clip_duration_s is not None and self.frames_per_clip < 2:
            raise ValueError(
                f"a clip must have at least 2 frames, got duration {self.clip_duration_s:g} and fps {self.frame_rate:g}"
            )
        return self


class SceneConfig(ConfigModel):
    """A scene file. Together with the seed and the frame index, it determines each frame."""

    format: Literal[1]
    camera: CameraConfig
    backgrounds: OneOrMany[BackgroundConfig] = ()
    remove: OneOrMany[RemovalConfig] = ()
    ignore: OneOrMany[ImageAreaConfig] = ()
    layout: LayoutConfig = LayoutConfig()
    regions: OneOrMany[RegionConfig] = ()
    models: OneOrMany[ModelSource] = ()
    populations: OneOrMany[PopulationConfig] = ()
    objects: OneOrMany[FixedObjectConfig] = ()
    light: LightConfig = LightConfig()
    weather: WeatherConfig = WeatherConfig()
    randomize: RandomizationConfig = RandomizationConfig()
    output: OutputConfig = OutputConfig()
    conflicts: OneOrMany[ConflictConfig] = Field(default=(), exclude_if=lambda value: not value)
    lines: OneOrMany[CountingLineConfig] = Field(default=(), exclude_if=lambda value: not value)

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) of the output images."""
        return self.output.size or self.camera.size

    @model_serializer(mode="wrap")
    def _omit_lines_from_digests(self, serialize: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        """Counting lines affect no frame, so a dataset or a fit must still resume after they are edited."""
        tables = serialize(self)
        if (info.context or {}).get("digests"):
            tables.pop("lines", None)
        return tables

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        width, height = self.size
        camera_width, camera_height = self.camera.size
        if not has_same_aspect_ratio(self.size, self.camera.size):
            raise ValueError(
                f"output.size must have the aspect ratio of camera.size {camera_width}x{camera_height}, "
                f"got {width}x{height}"
            )
        if width * height > MAX_OUTPUT_PIXELS:
            raise ValueError(f"output.size must have at most the pixels of 7680x4320, got {width}x{height}")
        max_object_count = sum(population.count[1] for population in self.populations) + len(self.objects)
        if max_object_count > MAX_OBJECTS:
            raise ValueError(f"a frame may have at most {MAX_OBJECTS} objects, got up to {max_object_count}")
        return self
