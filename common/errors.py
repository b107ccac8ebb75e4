"""The user-facing exception type, and helpers for its messages. Imports only the standard library."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# pathlib reduces "//" to "/". Cameras take passwords before "@", and in parameters.
_SECRET_URL_PATTERN = re.compile(r"\b(rtsps?|rtmps?|https?):[/\\]\S*[@=]\S*?(?=:?(\s|$))", re.IGNORECASE)


class SitesynthError(Exception):
    """An error that the user can correct. The message names the file or parameter, and the cause."""

    exit_status = 1

    def __str__(self) -> str:
        return redact_urls(super().__str__())  # a stream's URL may be passed in place of any file


class OutputConflictError(SitesynthError):
    """The output path has the results of other settings, or other files. A new path avoids the error."""


def redact_urls(text: str) -> str:
    """Replace each URL that may contain a password."""
    return _SECRET_URL_PATTERN.sub(r"\1://***", text)


@contextmanager
def prefix_errors(prefix: object, *exception_types: type[Exception]) -> Iterator[None]:
    """Prepend `prefix` to the message of any SitesynthError raised in the block.

    Args:
        prefix: The file, option or setting that is being processed.
        exception_types: Further exception types to convert to SitesynthError in the same way.
    """
    caught_types: tuple[type[Exception], ...] = (SitesynthError, *exception_types)
    try:
        yield
    except caught_types as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise SitesynthError(f"{prefix}: {cause}") from error


def format_unknown_name(kind: str, name: str, known_names: Iterable[str]) -> str:
    """Return a message such as "unknown key 'hieght'; the nearest is 'height'"."""
    message = f"unknown {kind} '{name}'"
    if matches := difflib.get_close_matches(name, list(known_names), n=1, cutoff=0):
        message += f"; the nearest is '{matches[0]}'"
    return message
