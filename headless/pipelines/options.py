"""The base class of command configurations, and the option groups that several commands share."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from ...common.config import CaseInsensitive, ConfigModel, OneOrMany, format_validation_error, parse_override
from ...common.errors import SitesynthError
from .option_parsing import format_assignments, parse_shard, parse_size

MAX_WORKER_COUNT = 256


def _convert_path_like(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse_overrides(value: Any) -> list[dict[str, Any]]:
    return [parse_override(assignment) for assignment in format_assignments(value)]


def _build_text_validator(parse: Callable[[str], Any]) -> BeforeValidator:
    """Return a validator that applies `parse` to strings, and passes other values on."""
    return BeforeValidator(lambda value: parse(value) if isinstance(value, str) else value)


AnyPath = Annotated[Path, BeforeValidator(_convert_path_like)]
"""A path, from a string or any os.PathLike."""
PathOrName = Annotated[str, BeforeValidator(_convert_path_like)]
TextOrNumber = Annotated[str, Field(coerce_numbers_to_str=True)]
Device = CaseInsensitive[Literal["auto", "cpu", "gpu"]]
Size = Annotated[tuple[int, int], _build_text_validator(parse_size)]
"""(width, height) in pixels, or "WxH"."""
Shard = Annotated[tuple[int, int], _build_text_validator(parse_shard)]
"""(shard index from 0, shard count), or "I/N"."""
Overrides = Annotated[tuple[dict[str, Any], ...], BeforeValidator(_parse_overrides)]
"""Nested tables to apply in order, from a "KEY=VALUE" string, a mapping with dotted keys, or a list of those."""
FrameSeed = Annotated[int, Field(ge=0)]


class CommandConfig(ConfigModel):
    """The validated configuration of a command. The constructor raises SitesynthError for invalid values.

    A field's alias is the name of its command-line option, which error messages quote.
    """

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise SitesynthError(format_validation_error(error)) from error

    @classmethod
    def from_options(cls, **fields: Any) -> Self:
        """Build a configuration in which each field that is None or False has its default value."""
        return cls(**omit_unset_options(fields))

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes`, by field name."""
        return type(self)(**(dict(self) | changes))


def omit_unset_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` without the values None and False. Zero is kept."""
    return {name: value for name, value in options.items() if value is not None and value is not False}


class SceneOptions(CommandConfig):
    """A scene and the changes to it. Unlike those in the scene file, paths are relative to the working directory.

    Attributes:
        scene: A scene file, or the name of a built-in scene.
        backgrounds: Images, videos or directories that replace the scene's backgrounds.
        removal_mask: An image that is white where the background is to be inpainted.
        size: The output resolution, with the camera's aspect ratio.
        overrides: Scene settings, which take precedence over all other options.
    """

    scene: PathOrName
    backgrounds: Annotated[OneOrMany[AnyPath], Field(alias="background")] = ()
    removal_mask: Annotated[AnyPath | None, Field(alias="remove")] = None
    size: Size | None = None
    overrides: Annotated[Overrides, Field(alias="set")] = ()

    @property
    def name(self) -> str:
        """The stem of the scene file, from which default output paths are derived."""
        return Path(self.scene).stem


class RenderOptions(CommandConfig):
    """Where frames are rendered. These options are not part of a run's identity.

    Attributes:
        device: "auto" selects a GPU if there is one.
        blender: The path of a Blender application to use instead of the bpy module.
        worker_count: The number of worker processes. Defaults to one per core, limited by memory and to 16.
        shard: With (I, N), only the frames I, I + N, I + 2N, ... are rendered.
        cluster: The address of a Dask scheduler, whose workers replace the local ones.
    """

    device: Device = "auto"
    blender: PathOrName | None = None
    worker_count: Annotated[int | None, Field(ge=1, le=MAX_WORKER_COUNT, alias="workers")] = None
    shard: Shard = (0, 1)
    cluster: str | None = None

    @property
    def is_sharded(self) -> bool:
        _, shard_count = self.shard
        return shard_count > 1

    @property
    def shard_name(self) -> str:
        shard_index, shard_count = self.shard
        return f"shard-{shard_index}-of-{shard_count}"

    def select_frame_indices(self, frame_count: int) -> range:
        """Return this shard's subset of `range(frame_count)`."""
        shard_index, shard_count = self.shard
        return range(shard_index, frame_count, shard_count)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        shard_index, shard_count = self.shard
        if not 0 <= shard_index < shard_count:
            raise ValueError(f"--shard I/N requires 0 <= I < N, got {shard_index}/{shard_count}")
        if self.worker_count and self.cluster:
            raise ValueError("--workers cannot be used with --cluster, which runs one worker per Dask thread")
        return self
