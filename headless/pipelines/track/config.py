"""The configuration of `sitesynth track`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ....tracking.schedule import DEFAULT_DETECTION_RATE_HZ
from ..options import AnyPath, CommandConfig, PathOrName

MAX_FRAME_RATE = 1000
MIN_FRAME_RATE = 1e-6
MIN_DETECTION_RATE_HZ = 0.5


class TrackConfig(CommandConfig):
    """See `api.track`."""

    model: Annotated[AnyPath, Field(alias="run")]
    footage: Annotated[PathOrName, Field(repr=False)]  # a URL may have a password
    output_directory: Annotated[AnyPath, Field(alias="out")]
    frame_rate: Annotated[float | None, Field(ge=MIN_FRAME_RATE, le=MAX_FRAME_RATE, alias="fps")] = None
    detection_rate_hz: Annotated[float, Field(ge=MIN_DETECTION_RATE_HZ, alias="detection_rate")] = (
        DEFAULT_DETECTION_RATE_HZ
    )
    score_threshold: Annotated[float | None, Field(gt=0, le=1, alias="threshold")] = None
    duration_s: Annotated[float | None, Field(gt=0, alias="duration")] = None
    scene: AnyPath | None = None
    camera_height_m: Annotated[float | None, Field(alias="camera_height")] = None
    known_length: str | tuple[float, ...] | None = None
    draw: bool = False
    overwrite: bool = False

    @model_validator(mode="after")
    def _check_single_scale(self) -> Self:
        if self.camera_height_m is not None and self.known_length is not None:
            raise ValueError("--camera-height and --known-length cannot be used together")
        return self
