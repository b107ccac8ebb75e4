"""The base class of validated configurations, generic field types, and KEY=VALUE overrides."""

import datetime
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from .categories import parse_category
from .errors import SitesynthError, format_unknown_name

MAX_REPORTED_ERRORS = 10
MAX_REPORTED_VALUE_LENGTH = 60
BACKSLASH_HINT = "a backslash in double quotes starts an escape; write a Windows path in single quotes, or with '/'"
T = TypeVar("T")

_MESSAGES_BY_ERROR_TYPE = {
    "missing": "missing",
    "model_type": "should be a table",
    "tuple_type": "should be a list in square brackets",
}
# pydantic adds the name of each member of a union to the location of its error.
_UNION_MEMBER_PATTERN = re.compile(r"constrained-\w+|[\w-]+\[.*\]|int|float|str|bool")


class ConfigModel(BaseModel):
    """An immutable configuration that rejects unknown keys and non-finite numbers.

    The key of a field is its alias, if it has one, or else its name. Keys are used for serialization and in error
    messages. The input may also use the field's name, or a key listed in `legacy_keys`.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)

    legacy_keys: ClassVar[Mapping[str, str]] = {}
    """Maps the keys of earlier releases to current keys. They are accepted as input, and never written."""

    @classmethod
    def from_layers(cls, *layers: Mapping[str, Any], context: Mapping[str, Any] | None = None) -> Self:
        """Merge and validate `layers`. Later layers take precedence, whichever spelling of a key each one uses.

        Raises:
            SitesynthError: If a key or value is invalid.
        """
        settings: dict[str, Any] = {}
        for layer in layers:
            settings = merge_settings(settings, cls.normalize_keys(layer))
        try:
            return cls.model_validate(settings, context=context)
        except ValidationError as error:
            raise SitesynthError(format_validation_error(error)) from error

    @classmethod
    def normalize_keys(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Replace field names and legacy keys with current keys, in nested models too. Unknown keys are kept."""
        try:
            normalized = _rename_keys(cls, settings)
        except ValueError as error:
            raise SitesynthError(str(error)) from error
        for name, field in cls.model_fields.items():
            key = field.alias or name
            nested_models = set(_iter_config_models(field.annotation))
            if key in normalized and len(nested_models) == 1:
                normalized[key] = _normalize_nested_keys(nested_models.pop(), normalized[key])
        return normalized

    @classmethod
    def get_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def get_defaults(cls) -> dict[str, Any]:
        """Return the JSON-compatible default of each optional field, by key."""
        return cls.model_construct().model_dump(mode="json", warnings=False)

    def check_exactly_one_set(self, *field_names: str) -> None:
        """Raise ValueError, for use in a validator, unless exactly one of the fields is not None."""
        keys = {name: type(self).model_fields[name].alias or name for name in field_names}
        set_keys = [key for name, key in keys.items() if getattr(self, name) is not None]
        if len(set_keys) != 1:
            received = " and ".join(set_keys) or "none"
            raise ValueError(f"exactly one of {', '.join(keys.values())} is required, got {received}")

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, settings: Any) -> Any:
        if not isinstance(settings, dict):
            return settings
        if unknown_keys := [key for key in settings if key not in _get_accepted_keys(cls)]:
            suggestions = [*cls.get_keys(), *cls.legacy_keys]
            raise ValueError("; ".join(format_unknown_name("key", str(key), suggestions) for key in unknown_keys))
        return _rename_keys(cls, settings)


class TitledConfig(ConfigModel):
    """A table with a name for display. Dumps omit `title`, so that renaming changes no digest or cache key."""

    title: str = Field(default="", exclude=True)


@cache
def _get_accepted_keys(model: type[ConfigModel]) -> dict[str, str]:
    """Map each accepted spelling to the current key."""
    keys_by_name = dict(zip(model.model_fields, model.get_keys(), strict=True))
    return {**model.legacy_keys, **keys_by_name, **{key: key for key in keys_by_name.values()}}


def _rename_keys(model: type[ConfigModel], settings: Mapping[str, Any]) -> dict[str, Any]:
    spellings: dict[str, str] = {}
    for spelling in settings:
        key = _get_accepted_keys(model).get(spelling, spelling)
        if key in spellings:
            raise ValueError(f"'{spellings[key]}' and '{spelling}' are the same setting; specify only one")
        spellings[key] = spelling
    return {key: settings[spelling] for key, spelling in spellings.items()}


def _iter_config_models(annotation: Any) -> Iterator[type[ConfigModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _iter_config_models(argument)
    elif isinstance(annotation, type) and issubclass(annotation, ConfigModel):
        yield annotation


def _normalize_nested_keys(model: type[ConfigModel], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_normalize_nested_keys(model, item) for item in value]
    if _is_indexed_override(value):
        return {index: _normalize_nested_keys(model, item) for index, item in value.items()}
    return model.normalize_keys(value) if isinstance(value, Mapping) else value


def _is_indexed_override(value: Any) -> bool:
    return isinstance(value, Mapping) and all(str(key).isdecimal() for key in value)


def merge_settings(base: Any, override: Any) -> Any:
    """Merge `override` into `base` recursively, without modifying either.

    Tables are merged by key. A table with numeric keys, such as {"2": ...}, overrides those entries of a list, counted
    from 1. Any other value replaces the base value.
    """
    if isinstance(base, list | tuple) and _is_indexed_override(override):
        items = list(base)
        for key, value in override.items():
            if not 1 <= int(key) <= len(items):
                raise SitesynthError(f"there is no entry {key} in a list of {len(items)}; indices start at 1")
            items[int(key) - 1] = merge_settings(items[int(key) - 1], value)
        return items
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {key: merge_settings(base.get(key), value) for key, value in override.items()}
    return override


def parse_override(text: str) -> dict[str, Any]:
    """Parse "a.b=1" into {"a": {"b": 1}}.

    The key is converted to lower case with underscores. The value is TOML or JSON, or else a string.
    """
    dotted_key, separator, value_text = text.partition("=")
    if not separator or not dotted_key.strip():
        raise SitesynthError(f"--set must have the form KEY=VALUE, got '{text}'")
    override = _parse_value(value_text.strip())
    for key in reversed(dotted_key.strip().lower().replace("-", "_").split(".")):
        override = {key: override}
    return override


def _parse_value(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        value = tomllib.loads(f"value = {text}")["value"]
        # No setting is a date, but a directory may be named like one.
        return text if isinstance(value, datetime.date | datetime.time) else value
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def format_validation_error(error: ValidationError) -> str:
    """Format a line for each invalid value: its dotted key (list indices start at 1), constraint and value."""
    issues = error.errors()
    lines = []
    for issue in issues:
        location = issue["loc"]
        has_nested_issue = any(other["loc"][: len(location)] == location for other in issues if other is not issue)
        if issue["type"] == "too_short" and has_nested_issue:
            continue  # the list is short only because its entries were rejected
        default_message = issue["msg"].removeprefix("Value error, ").removeprefix("Input ")
        message = _MESSAGES_BY_ERROR_TYPE.get(issue["type"], default_message)
        if issue["type"] not in ("missing", "value_error"):
            message += f", got {repr(issue['input'])[:MAX_REPORTED_VALUE_LENGTH]}"
        dotted_key = _format_location(location)
        lines.append(f"{dotted_key}: {message}" if dotted_key else message)
    return "\n  ".join(lines[:MAX_REPORTED_ERRORS])


def _format_location(location: tuple[int | str, ...]) -> str:
    parts = [str(part + 1) if isinstance(part, int) else part for part in location]
    return ".".join(part for part in parts if not _UNION_MEMBER_PATTERN.fullmatch(part))


def normalize_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _expand_to_pair(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _wrap_in_tuple(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value,)


def _check_range_order(bounds: tuple[float, float]) -> tuple[float, float]:
    minimum, maximum = bounds
    if minimum > maximum:
        raise ValueError(f"a range must be [min, max] with min <= max, got [{minimum:g}, {maximum:g}]")
    return bounds


def _resolve_existing_path(path: Path, info: ValidationInfo) -> Path:
    base_directory: Path = (info.context or {}).get("base_directory", Path())
    if re.search(r"[\b\t\n\f\r]", str(path)):
        raise ValueError(f"{str(path)!r} contains a control character; {BACKSLASH_HINT}")
    path = Path(str(path).replace("\\", "/"))
    if path.parts[:1] == ("~",):  # "~gate.jpg" is a file name, not the home directory of a user
        path = path.expanduser()
    path = (base_directory / path).absolute()
    if not path.exists():
        raise ValueError(f"{path}: no such file or directory")
    return path


CaseInsensitive = Annotated[T, BeforeValidator(normalize_case)]
"""A string that is stripped and converted to lower case before validation."""
Pair = Annotated[tuple[T, T], BeforeValidator(_expand_to_pair)]
"""Two values. A single value is repeated."""
Range = Annotated[tuple[T, T], BeforeValidator(_expand_to_pair), AfterValidator(_check_range_order)]
"""[min, max]. A single value is both."""
OneOrMany = Annotated[tuple[T, ...], BeforeValidator(_wrap_in_tuple)]
"""A list. A single value is a list of length 1."""
UnitInterval = Annotated[float, Field(ge=0, le=1)]
"""A probability, fraction or weight in [0, 1]."""
Category = Annotated[str, AfterValidator(parse_category)]
"""The normalized name of a built-in or custom category."""
ExistingPath = Annotated[Path, AfterValidator(_resolve_existing_path)]
"""An absolute path that exists. A relative one starts at `base_directory` of the validation context, if it is set."""
Seed = Annotated[int, Field(ge=0, lt=2**32)]
