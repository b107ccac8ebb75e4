"""The jobs, tasks and replies that a pool exchanges with its workers. `protocol` describes the wire format.

A job initializes a worker, which acknowledges it with WorkerInfo. Each job type has one task type and one reply type.
"""

import base64
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from ...addon.core.config.schema import SceneConfig
from ...addon.core.insertion.scenario import Scenario
from ...addon.core.model_import.cache import ImportRequest
from ...addon.core.model_import.importer import ImportedModel
from ...addon.core.site.frame_spec import Instance, PlacementCount
from ...common.arrays import RgbImage
from ...common.config import format_validation_error
from ...common.errors import SitesynthError


class Message(BaseModel):
    """An immutable value that is sent as one line of ASCII JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def to_json(self) -> str:
        # Unlike pydantic's encoder, json escapes non-ASCII characters, so the encoding of the pipe is irrelevant.
        return json.dumps(self.model_dump(mode="json"))

    @classmethod
    def from_json(cls, line: str) -> Self:
        return cls.model_validate(json.loads(line))


class WorkerInfo(Message):
    """The acknowledgement of a job."""

    blender_version: str
    device: str
    """The Cycles device type, such as "CPU" or "OPTIX"."""


@dataclass(frozen=True)
class TaskFailure:
    """Returned by a pool in place of the reply to a task whose input is invalid."""

    message: str


class EncodedImage(Message):
    """An uncompressed 8-bit RGB image."""

    width: int
    height: int
    base64_pixels: str

    @classmethod
    def from_array(cls, image: RgbImage) -> Self:
        height, width = image.shape[:2]
        return cls(width=width, height=height, base64_pixels=base64.b64encode(image.tobytes()).decode())

    def to_array(self) -> RgbImage:
        return np.frombuffer(base64.b64decode(self.base64_pixels), np.uint8).reshape(self.height, self.width, 3)


class RenderJob(Message):
    """The fields of all jobs that render with Cycles."""

    imported_models: tuple[ImportedModel, ...]
    thread_count: int
    device: str = "cpu"
    """One of "auto", "cpu" and "gpu"."""


class FrameTask(Message):
    """The fields of all tasks that write one frame of a dataset. The reply is a FrameReply."""

    output_directory: Path
    temporary_directory: Path


class FrameReply(Message):
    placement_counts: tuple[PlacementCount, ...]


class GenerateJob(RenderJob):
    kind: Literal["generate"] = "generate"
    scene: SceneConfig
    hdri_cache_paths: tuple[Path, ...]
    seed: int
    preload_models: bool


class GenerateTask(FrameTask):
    frame_index: int
    background_count: int

    def __str__(self) -> str:
        return f"frame {self.frame_index}"


class AugmentJob(RenderJob):
    kind: Literal["augment"] = "augment"
    scenario: Scenario
    source_directory: Path
    split: str
    seed: int
    preload_models: bool


class AugmentTask(FrameTask):
    frame_name: str

    def __str__(self) -> str:
        return f"frame {self.frame_name}"


class ThumbnailJob(RenderJob):
    kind: Literal["thumbnail"] = "thumbnail"
    side_px: int


class ThumbnailTask(Message):
    """Render one model. The reply is an EncodedImage."""

    model_name: str


class LiftJob(RenderJob):
    kind: Literal["lift"] = "lift"


class LiftTask(Message):
    """Render views of `instances` in the scene, and save them as a .blend file."""

    scene_path: Path
    blend_path: Path
    instances: tuple[Instance, ...]


class LiftReply(Message):
    views: tuple[EncodedImage, ...]


class ImportJob(Message):
    kind: Literal["import"] = "import"


class ImportTask(Message):
    """Read a model or an HDRI into the cache."""

    request: ImportRequest


class ImportReply(Message):
    cache_path: Path


Job = GenerateJob | AugmentJob | ThumbnailJob | LiftJob | ImportJob


def parse_job(line: str) -> Job:
    """Parse a job of any type.

    Raises:
        SitesynthError: If it is invalid on this machine, as when a cluster worker lacks a file that the scene names.
    """
    adapter: TypeAdapter[Job] = TypeAdapter(Annotated[Job, Field(discriminator="kind")])
    try:
        return adapter.validate_python(json.loads(line))
    except ValidationError as error:
        raise SitesynthError(f"a worker rejected its job: {format_validation_error(error)}") from error
