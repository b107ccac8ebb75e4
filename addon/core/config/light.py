"""The tables of `[light]` that describe a Blender scene's own suns, lamps and World, in Blender's units."""

import base64
from functools import lru_cache
from typing import Annotated, Literal, Self

import cv2
import numpy as np
from pydantic import Field, SerializationInfo, field_serializer, field_validator, model_validator

from ....assets.skies import SKY_HEIGHT_PX, SKY_WIDTH_PX
from ....common.arrays import LinearImage
from ....common.config import CaseInsensitive, ConfigModel, Pair, UnitInterval
from .field_types import Colour, Degrees, Length, Metres

MAX_SUNS = 5
MAX_LAMPS = 100
_MAX_PANORAMA_CHARACTERS = 250_000

Emission = Annotated[float, Field(ge=0, le=1e12)]
ConeAngle = Annotated[float, Field(ge=1, le=180)]


class LightSourceConfig(ConfigModel):
    """The keys that suns and lamps share."""

    name: str = ""
    colour: Colour = (1.0, 1.0, 1.0)
    casts_shadow: bool = Field(default=True, alias="shadow")

    @field_serializer("name")
    def _omit_name_from_digests(self, name: str, info: SerializationInfo) -> str:
        """The name affects no frame, so a dataset must still resume after a light is renamed."""
        return "" if (info.context or {}).get("digests") else name


class SunConfig(LightSourceConfig):
    """`[[light.suns]]`: a sun with a `strength` in W/m². A strength of pi renders a facing white surface white."""

    azimuth: Degrees
    elevation: Annotated[float, Field(gt=0, le=90)]
    strength: Emission = 1.0
    angular_diameter: Annotated[float, Field(ge=0, le=180)] = Field(default=0.526, alias="softness")


class LampConfig(LightSourceConfig):
    """`[[light.lamps]]`: a light with a `power` in watts. It points along -Z before its XYZ Euler `rotation`."""

    type: CaseInsensitive[Literal["point", "spot", "area"]] = "point"
    position: tuple[Metres, Metres, Metres]
    rotation: tuple[Degrees, Degrees, Degrees] = (0.0, 0.0, 0.0)
    power: Emission
    radius: Annotated[float, Field(ge=0, le=1000)] = 0.0
    spot_size: ConeAngle = 45.0
    spot_blend: UnitInterval = 0.15
    shape: CaseInsensitive[Literal["rectangle", "ellipse"]] = "rectangle"
    size: Pair[Length] = (1.0, 1.0)
    spread: ConeAngle = 180.0


class WorldConfig(ConfigModel):
    """`[light.world]`: a uniform linear RGB radiance, or a result of `encode_panorama`."""

    colour: tuple[Emission, Emission, Emission] | None = None
    panorama: Annotated[str, Field(max_length=_MAX_PANORAMA_CHARACTERS)] | None = None

    @field_validator("panorama")
    @classmethod
    def _check_panorama(cls, panorama: str | None) -> str | None:
        if panorama is not None:
            decode_panorama(panorama)
        return panorama

    @model_validator(mode="after")
    def _check_radiance_keys(self) -> Self:
        self.check_exactly_one_set("colour", "panorama")
        return self


def encode_panorama(image: LinearImage) -> str:
    """Encode an image with the layout of `skies.PIXEL_DIRECTIONS` as a Radiance file in base64."""
    _, content = cv2.imencode(".hdr", image[..., ::-1].astype(np.float32))
    return base64.b64encode(content.tobytes()).decode()


@lru_cache(maxsize=2)
def decode_panorama(text: str) -> LinearImage:
    """Invert `encode_panorama`, or raise ValueError. The result is cached, and must not be modified."""
    message = f"must be a Radiance image of {SKY_WIDTH_PX}x{SKY_HEIGHT_PX} pixels in base64, as Save Scene File writes"
    try:
        image = cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_UNCHANGED)
    except (ValueError, cv2.error) as error:
        raise ValueError(message) from error
    if image is None or image.shape != (SKY_HEIGHT_PX, SKY_WIDTH_PX, 3) or image.dtype != np.float32:
        raise ValueError(message)
    return image[..., ::-1]
