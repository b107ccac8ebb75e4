"""The schema of a scene file's `[[models]]` tables."""

import operator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SerializationInfo, field_serializer, model_validator

from ....assets.library import CLUTTER_KIND, is_custom_category
from ....common.categories import normalize_category, parse_category
from ....common.config import CaseInsensitive, ExistingPath, OneOrMany, TitledConfig
from .cache import ImportRequest
from .files import find_model_files
from .scale import MAX_MODEL_SIZE_M, METRES_PER_UNIT

SIZE_KEYS = ("unit", "length", "height")
"""The alternative ways to give the real size."""


def _parse_model_category(text: str) -> str:
    return CLUTTER_KIND if normalize_category(text) == CLUTTER_KIND else parse_category(text)


def _add_default_sign(axis: Any) -> Any:
    return f"+{axis}" if axis in ("x", "y", "z") else axis


def _parse_length_unit(value: Any) -> float:
    """Convert a unit symbol or a number to metres."""
    try:
        return METRES_PER_UNIT.get(value) or float(value)
    except (TypeError, ValueError):
        raise ValueError(f"must be one of {', '.join(METRES_PER_UNIT)} or a length in metres, got {value!r}") from None


ModelCategory = Annotated[str, AfterValidator(_parse_model_category)]
SignedAxis = CaseInsensitive[Annotated[Literal["+x", "-x", "+y", "-y", "+z", "-z"], BeforeValidator(_add_default_sign)]]
LengthUnit = CaseInsensitive[Annotated[float, Field(gt=0), BeforeValidator(_parse_length_unit)]]
ModelExtent = Annotated[float, Field(gt=0, le=MAX_MODEL_SIZE_M)]
NonEmptyName = CaseInsensitive[Annotated[str, Field(min_length=1)]]


class ModelSource(TitledConfig):
    """A model file, or a directory of them, with overrides for the properties that are otherwise estimated.

    Attributes:
        path: A file, or a directory that is searched recursively.
        name: The model's name or, for a directory, the name of the group of its models.
        category: A built-in or custom category, or "clutter" for an unlabelled object.
        unit: The file's length unit in metres.
        length: The length in metres to scale the model to. In a custom category without `front`, it is that of
            the longer horizontal side.
        height: The height in metres to scale the rest pose to.
        up: The file's up axis.
        front: The file's forward axis.
        randomized_materials: Glob patterns of the materials or parts whose colour is randomized.
        fixed_materials: Glob patterns of the materials or parts that keep their colour.
        actions: Glob patterns of the actions to sample poses from.
        excluded_parts: Glob patterns of the materials or parts to leave out.
        recolour: Whether the dominant colour of a model that is no person or road vehicle is randomized.
    """

    path: ExistingPath
    name: NonEmptyName | None = None
    category: ModelCategory | None = None
    unit: LengthUnit | None = None
    length: ModelExtent | None = None
    height: ModelExtent | None = None
    up: SignedAxis | None = None
    front: SignedAxis | None = None
    randomized_materials: OneOrMany[NonEmptyName] = Field(default=(), alias="paint")
    fixed_materials: OneOrMany[NonEmptyName] = Field(default=(), alias="keep")
    actions: OneOrMany[NonEmptyName] = ()
    # These are omitted if unset, so that runs which were stored without them keep their identity.
    excluded_parts: OneOrMany[NonEmptyName] = Field(default=(), alias="exclude", exclude_if=operator.not_)
    recolour: bool = Field(default=False, exclude_if=operator.not_)

    @property
    def has_custom_category(self) -> bool:
        return self.category is not None and is_custom_category(self.category)

    @property
    def is_single_file(self) -> bool:
        """Whether each pattern must match a name. A directory's patterns need not match in every file."""
        return not self.path.is_dir()

    def build_import_request(self, file: Path) -> ImportRequest:
        return ImportRequest("model", file, self.actions)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        scale_keys = [key for key in SIZE_KEYS if getattr(self, key) is not None]
        if len(scale_keys) > 1:
            raise ValueError(f"at most one of unit, length and height may be set, got {' and '.join(scale_keys)}")
        if self.up and self.front and self.up[1] == self.front[1]:
            raise ValueError(f"up and front must be different axes, got {self.up} and {self.front}")
        return self

    @field_serializer("path")
    def _serialize_path(self, path: Path, info: SerializationInfo) -> str:
        """Return the path or, if the context sets "digests", the content digests of its model files."""
        if not (info.context or {}).get("digests"):
            return str(path)
        return " ".join(self.build_import_request(file).compute_digest() for file in find_model_files(path))
