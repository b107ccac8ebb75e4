"""The `[randomize]` tables and their presets. T, LA, G and D are the domain randomization paper's abbreviations."""

from typing import Annotated, Any

from pydantic import Field

from ....common.config import ConfigModel, Range, UnitInterval
from .field_types import Count, Degrees, InputPath, Length, Magnitude, OneOrMany, ScaleFactor

MAX_LIGHTS = 8
_DEFAULT_DIRECTION_JITTER_DEG = 10.0


class TextureRandomization(ConfigModel):
    """Texture randomization (T). If disabled, each object has one of seven solid colours."""

    enabled: bool = True
    probability: UnitInterval = Field(default=0.5, alias="share")
    size: Range[Length] = (1.0, 5.0)
    natural_colour_probability: UnitInterval = Field(default=0.6, alias="natural")
    files: OneOrMany[InputPath] = ()
    custom_texture_probability: UnitInterval = Field(default=0.5, alias="own_share")


class LightRandomization(ConfigModel):
    """Light augmentation (LA). If disabled, the scene's `[light]` is used unchanged."""

    enabled: bool = True
    count: Range[Annotated[int, Field(ge=0, le=MAX_LIGHTS)]] = (1, 3)
    point_light_probability: UnitInterval = Field(default=0.3, alias="lamp_share")
    azimuth: Range[Degrees] = (0, 360)
    elevation: Range[Annotated[float, Field(ge=5, le=90)]] = (20, 80)
    direction_jitter: Annotated[float, Field(ge=0, le=180)] = Field(
        default=_DEFAULT_DIRECTION_JITTER_DEG,
        alias="jitter",
        exclude_if=lambda value: value == _DEFAULT_DIRECTION_JITTER_DEG,
    )
    strength: Range[Magnitude] = (0.5, 1.5)
    sky: Range[Magnitude] = (0.4, 1.4)
    hdris: OneOrMany[InputPath] = ()
    hdri_probability: UnitInterval = Field(default=0.5, alias="hdri_share")
    tint: UnitInterval = 0.15
    contrast: Range[ScaleFactor] = (0.75, 1.25)
    brightness: Range[ScaleFactor] = (0.75, 1.25)


class GeometryRandomization(ConfigModel):
    """Geometry randomization (G). If disabled, models are not scaled."""

    enabled: bool = True
    scale: Range[ScaleFactor] = (0.92, 1.08)
    models: Annotated[int, Field(ge=1)] | None = None


class DistractorRandomization(ConfigModel):
    """Distractors (D). If disabled, populations marked `distractor` are omitted too."""

    enabled: bool = True
    count: Range[Count] = (0, 6)
    size: Range[Length] = (0.4, 1.6)
    clutter_probability: UnitInterval = Field(default=0.5, alias="clutter")


class CameraRandomization(ConfigModel):
    """Camera jitter: the maximum translation in metres, the maximum rotation in degrees, and the range of zoom."""

    enabled: bool = False
    translation: tuple[Magnitude, Magnitude, Magnitude] = Field(default=(0.2, 0.2, 0.2), alias="shift")
    rotation: Annotated[float, Field(ge=0, le=45)] = Field(default=1.0, alias="turn")
    zoom: Range[ScaleFactor] = (1.0, 1.05)


class BackgroundRandomization(ConfigModel):
    """Replacement of the background with a procedural image or one of `files`."""

    enabled: bool = False
    probability: UnitInterval = Field(default=0.5, alias="share")
    files: OneOrMany[InputPath] = ()


class SensorRandomization(ConfigModel):
    """Blur, sharpening, noise, JPEG quality and spectral response of the output image."""

    enabled: bool = True
    blur: Range[Annotated[float, Field(ge=0, le=20)]] = (0.0, 0.9)
    sharpen: Range[Annotated[float, Field(ge=0, le=10)]] = (0.3, 1.5)
    noise: Range[Magnitude] = (0.0, 4.0)
    jpeg: Range[Annotated[int, Field(ge=1, le=100)]] = (60, 95)
    # They are omitted from dumps when unset, so that the digests of scenes without them stay valid.
    monochrome: bool = Field(default=False, exclude_if=lambda value: not value)
    thermal_levels: Range[Annotated[float, Field(ge=0, le=255)]] | None = Field(
        default=None, alias="thermal", exclude_if=lambda value: value is None
    )


class RandomizationConfig(ConfigModel):
    textures: TextureRandomization = TextureRandomization()
    lights: LightRandomization = LightRandomization()
    geometry: GeometryRandomization = GeometryRandomization()
    distractors: DistractorRandomization = DistractorRandomization()
    camera: CameraRandomization = CameraRandomization()
    background: BackgroundRandomization = BackgroundRandomization()
    sensor: SensorRandomization = SensorRandomization()


_FULL_PRESET = {"textures": True, "lights": True, "geometry": True, "distractors": True, "sensor": False}

PRESETS: dict[str, dict[str, Any]] = {
    "default": _FULL_PRESET | {"sensor": True},
    "natural": _FULL_PRESET
    | {"sensor": True, "textures": {"enabled": True, "share": 0, "natural": 1}}
    | {"lights": {"enabled": True, "tint": 0.03, "contrast": 1}},
    "full": _FULL_PRESET,
    "no-textures": _FULL_PRESET | {"textures": False},
    "no-lights": _FULL_PRESET | {"lights": False},
    "no-geometry": _FULL_PRESET | {"geometry": False},
    "no-distractors": _FULL_PRESET | {"distractors": False},
    "baseline": dict.fromkeys(RandomizationConfig.model_fields, False)
    | {"geometry": {"enabled": False, "models": 4}, "distractors": {"enabled": True, "count": 0}},
}
"""`[randomize]` tables, by preset name. All except "default" and "natural" are the paper's ablations."""
