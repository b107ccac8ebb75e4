"""The type, default and limits of each document key, derived from the config classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from ....common.config import ConfigModel
from ..config.schema import SceneConfig
from ..dataset.writer import MAX_FRAMES

KeyPath = tuple[str | int, ...]
"""The keys and list indices from the root of a document to a value."""
MAX_PANEL_SEED = 2**31 - 1
"""The maximum of a Blender integer property."""
_MAX_WORKER_COUNT = 256
_DEFAULT_NUMBER_LIMIT = 10**9
_EXCLUSIVE_MINIMUM_MARGIN = 1e-3
"""Added to an exclusive minimum, because the limits of a Blender property are inclusive."""


class PanelConfig(ConfigModel):
    """The settings of the `panel` table. Each key is also an option of `sitesynth generate`."""

    seed: Annotated[int, Field(ge=0, le=MAX_PANEL_SEED)] = 0
    frame_count: Annotated[int, Field(ge=1, le=MAX_FRAMES)] = Field(default=100, alias="frames")
    output_directory: Path | None = Field(default=None, alias="out")
    device: Literal["auto", "cpu", "gpu"] = "auto"
    worker_count: Annotated[int, Field(ge=1, le=_MAX_WORKER_COUNT)] | None = Field(default=None, alias="workers")


class _DocumentSchema(SceneConfig):
    panel: PanelConfig


@dataclass(frozen=True)
class KeySchema:
    """The schema of one key. For a tuple or a list, the type, limits and choices are those of its elements.

    Attributes:
        value_type: "boolean", "integer", "number", "string" or "path".
        tuple_length: The length of a fixed-length tuple, or 0.
        is_list: Whether the value is a variable-length list.
        is_range: Whether the value is a (minimum, maximum) pair.
        is_category: Whether the values are category names, whose choices depend on the document.
    """

    value_type: str
    default: Any
    is_optional: bool
    tuple_length: int
    is_list: bool
    is_range: bool
    minimum: float
    maximum: float
    choices: tuple[str, ...]
    is_category: bool


@cache
def get_key_schema(*key_names: str) -> KeySchema:
    """Return the schema of the key with the path `key_names`, which omits list indices."""
    field = _get_field(key_names)
    adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
    json_schema = adapter.json_schema()
    alternatives = json_schema.get("anyOf", [json_schema])
    value_schema = alternatives[0]
    tuple_schemas = value_schema.get("prefixItems", ())
    element_schema = tuple_schemas[0] if tuple_schemas else value_schema.get("items", value_schema)

    minimum = _get_minimum(element_schema)
    increment = 1 if element_schema["type"] == "integer" else _EXCLUSIVE_MINIMUM_MARGIN
    # JSON Schema cannot express the order of a pair, so a range is recognized by rejecting a descending one.
    is_range = len(tuple_schemas) == 2 and not _is_valid(adapter, (minimum + increment, minimum))
    return KeySchema(
        value_type=element_schema.get("format", element_schema["type"]),
        default=None if field.is_required() else field.default,
        is_optional={"type": "null"} in alternatives,
        tuple_length=len(tuple_schemas),
        is_list="items" in value_schema,
        is_range=is_range,
        minimum=minimum,
        maximum=element_schema.get("maximum", _DEFAULT_NUMBER_LIMIT),
        choices=tuple(element_schema.get("enum", ())),
        is_category=key_names[-1] in ("category", "categories"),
    )


def is_table_array(*key_names: str) -> bool:
    """Return whether the key holds an array of tables, such as `[[regions]]`."""
    return isinstance(_get_field(key_names).default, tuple)


def list_table_keys(*key_names: str) -> list[str]:
    return _get_table_class(_get_field(key_names).annotation).get_keys()


@cache
def list_path_keys() -> list[tuple[str, ...]]:
    """Return the key names of each key whose value is a file path or a list of file paths."""

    def iter_path_keys(table_class: type[BaseModel], parent_names: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        for key, field in _get_fields_by_key(table_class).items():
            for annotation in _walk_annotation(field.annotation):
                if annotation is Path:
                    yield (*parent_names, key)
                elif _is_table_class(annotation):
                    yield from iter_path_keys(annotation, (*parent_names, key))

    return list(iter_path_keys(_DocumentSchema, ()))


def _get_minimum(element_schema: dict[str, Any]) -> float:
    if "minimum" in element_schema:
        return element_schema["minimum"]
    if "exclusiveMinimum" in element_schema:
        return element_schema["exclusiveMinimum"] + _EXCLUSIVE_MINIMUM_MARGIN
    return -_DEFAULT_NUMBER_LIMIT


def _is_valid(adapter: TypeAdapter[Any], value: Any) -> bool:
    try:
        adapter.validate_python(value)
    except ValidationError:
        return False
    return True


def _get_field(key_names: tuple[str, ...]) -> FieldInfo:
    parent_names = key_names[:-1]
    table_class = _get_table_class(_get_field(parent_names).annotation) if parent_names else _DocumentSchema
    return _get_fields_by_key(table_class)[key_names[-1]]


def _get_fields_by_key(table_class: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in table_class.model_fields.items()}


def _get_table_class(annotation: Any) -> type[ConfigModel]:
    return next(filter(_is_table_class, _walk_annotation(annotation)))


def _is_table_class(annotation: Any) -> bool:
    return not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _walk_annotation(annotation: Any) -> Iterator[Any]:
    """Yield `annotation` and, recursively, its type arguments."""
    yield annotation
    for argument in get_args(annotation):
        yield from _walk_annotation(argument)
