"""Run a command from Python values, for `sitesynth.api.run`."""

import os
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

from ...common.errors import SitesynthError, prefix_errors
from ..pipelines.option_parsing import format_assignments
from . import adapt
from .main import dispatch_command


class _RaisingParser(ArgumentParser):
    """A parser that raises SitesynthError instead of exiting, and does not accept abbreviated options."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.allow_abbrev = False

    def error(self, message: str) -> NoReturn:
        raise SitesynthError(message)


def run_with_keywords(command: str, arguments: Sequence[str | os.PathLike[str]], options: Mapping[str, Any]) -> None:
    dispatch_command(build_argv(command, arguments, options), _RaisingParser)


def build_argv(command: str, arguments: Sequence[str | os.PathLike[str]], options: Mapping[str, Any]) -> list[str]:
    """Convert positional arguments and keywords to a command line. `sitesynth.api.run` describes the values."""
    argv = [command]
    positionals = [os.fspath(argument) for argument in arguments]
    if command == "adapt" and positionals and positionals[0] in adapt.ACTIONS:
        argv.append(positionals.pop(0))
    for keyword, value in options.items():
        with prefix_errors(keyword, ValueError):
            argv += _format_option(f"--{keyword.replace('_', '-')}", value)
    if positionals:
        argv += ["--", *positionals]  # a path may start with a hyphen
    return argv


def _format_option(option: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from (f"{option}={assignment}" for assignment in format_assignments(value))
    elif isinstance(value, list):
        for item in value:
            yield from _format_option(option, item)
    elif isinstance(value, tuple):
        yield f"{option}={','.join(map(str, value))}"
    elif value is True:
        yield option
    elif value is not None and value is not False:
        yield f"{option}={value}"
