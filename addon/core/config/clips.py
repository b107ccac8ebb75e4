"""The field types and tables of the scene file that apply only to clips."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ....common.config import CaseInsensitive, Category, ConfigModel
from .field_types import Metres, Pixels

MAX_CLIP_DURATION_S = 600
MAX_CLIP_FRAME_RATE = 120

ClipDuration = Annotated[float, Field(gt=0, le=MAX_CLIP_DURATION_S)]
FrameRate = Annotated[float, Field(gt=0, le=MAX_CLIP_FRAME_RATE)]
SpeedKmh = Annotated[float, Field(ge=0.5, le=200)]


class ConflictConfig(ConfigModel):
    """`[[conflicts]]`: an object that crosses in front of a vehicle, at a point of its lane.

    At `time_s`, both would collide after `time_to_collision_s` if they kept their velocities. The vehicle then brakes.
    """

    pixel: tuple[Pixels, Pixels] | None = None
    world: tuple[Metres, Metres] | None = None
    time_s: Annotated[float, Field(ge=0, le=MAX_CLIP_DURATION_S)] = Field(alias="time")
    time_to_collision_s: Annotated[float, Field(gt=0, le=10)] = Field(alias="ttc")
    vehicle: Category = "car"
    speed_kmh: SpeedKmh = Field(default=30.0, alias="speed")
    crossing: Category = "person"
    side: CaseInsensitive[Literal["left", "right"]] = "right"

    @model_validator(mode="after")
    def _check_position_keys(self) -> Self:
        self.check_exactly_one_set("pixel", "world")
        return self
