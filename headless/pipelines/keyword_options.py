"""Validation of the keyword options of `sitesynth.api`."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from pydantic import TypeAdapter, ValidationError

from ...common.cli import format_os_error
from ...common.config import format_validation_error
from ...common.errors import SitesynthError, format_unknown_name, prefix_errors
from .options import omit_unset_options

P = ParamSpec("P")
T = TypeVar("T")


def validate_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate `function` so that keywords that are None or False keep their defaults.

    An unknown keyword, a missing argument and any OSError raise SitesynthError.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call_function(*arguments: P.args, **keywords: P.kwargs) -> T:
        options = omit_unset_options(keywords)
        with prefix_errors(function.__name__, TypeError):
            for name in options:
                if name not in signature.parameters:
                    raise SitesynthError(format_unknown_name("keyword", name, signature.parameters))
            bound_arguments = signature.bind(*arguments, **options)
        try:
            return function(*bound_arguments.args, **bound_arguments.kwargs)
        except OSError as error:
            raise SitesynthError(format_os_error(error)) from error

    return call_function


def build_dataclass_config(config_type: type[T], **fields: Any) -> T:
    """Build a dataclass, validating and converting the types of its fields. Those that are None are omitted."""
    values = {name: _convert_paths(value) for name, value in fields.items() if value is not None}
    try:
        return TypeAdapter(config_type).validate_python(values)
    except ValidationError as error:
        raise SitesynthError(format_validation_error(error)) from error


def wrap_in_list(value: Any) -> list[Any] | None:
    """Convert a single value or a tuple to a list. None is returned unchanged."""
    if value is None:
        return None
    return list(value) if isinstance(value, list | tuple) else [value]


def _convert_paths(value: Any) -> Any:
    """Replace each os.PathLike with a string, since pydantic accepts only pathlib's."""
    if isinstance(value, list):
        return [_convert_paths(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
