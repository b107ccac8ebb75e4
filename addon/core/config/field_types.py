"""Constrained field types of the scene file."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, PlainSerializer, SerializationInfo

from ....common import config
from ....common.config import ExistingPath, UnitInterval
from ....common.files import compute_file_digest, list_files
from ....common.images import HDR_SUFFIXES, IMAGE_SUFFIXES

MAX_OBJECTS = 2000
MAX_IMAGE_SIDE_PX = 16384
MAX_POLYGON_POINTS = 10_000
MAX_COORDINATE_M = 10_000
T = TypeVar("T")


def is_none(value: Any) -> bool:
    """Select the values that dumps omit, so that the digests of scenes without a newer key stay valid."""
    return value is None


def _serialize_path(path: Path, info: SerializationInfo) -> str:
    """Serialize a path as text or, if the context sets `digests`, as a digest of its content.

    Digests identify a run, so that moving an input does not prevent resuming.
    """
    if not (info.context or {}).get("digests"):
        return str(path)
    if not path.is_dir():
        return compute_file_digest(path)
    # A directory of clips has no images, and is identified by all its files.
    files = list_files(path, IMAGE_SUFFIXES | HDR_SUFFIXES, natural_order=False) or list_files(path)
    listing = [(file.name, file.stat().st_size) for file in files]
    return hashlib.sha256(repr(listing).encode()).hexdigest()


OneOrMany = Annotated[config.OneOrMany[T], Field(max_length=MAX_OBJECTS)]
InputPath = Annotated[ExistingPath, PlainSerializer(_serialize_path)]

Magnitude = Annotated[float, Field(ge=0, le=100)]
ScaleFactor = Annotated[float, Field(ge=0.05, le=20)]
Degrees = Annotated[float, Field(ge=-720, le=720)]
Length = Annotated[float, Field(gt=0, le=1000)]
Count = Annotated[int, Field(ge=0, le=MAX_OBJECTS)]
ImageSide = Annotated[int, Field(ge=8, le=MAX_IMAGE_SIDE_PX)]
Metres = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
Pixels = Annotated[float, Field(ge=-100_000, le=100_000)]
PixelPoints = Annotated[tuple[tuple[Pixels, Pixels], ...], Field(min_length=2, max_length=MAX_POLYGON_POINTS)]
WorldPoints = Annotated[tuple[tuple[Metres, Metres], ...], Field(min_length=2, max_length=MAX_POLYGON_POINTS)]
Colour = tuple[UnitInterval, UnitInterval, UnitInterval]
