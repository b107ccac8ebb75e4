"""Logging, progress bars and error reporting for commands.

Imports only the standard library at import time: in the Blender application it runs before the libraries exist.
"""

import logging
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from .errors import OutputConflictError, SitesynthError, redact_urls
from .status import is_status_enabled, report_status

if TYPE_CHECKING:
    from tqdm import tqdm

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_INTERRUPTED = 130
INTERRUPT_MESSAGE = "Interrupted."
RESUME_MESSAGE = "Interrupted. Repeat the command to resume."
TERMINAL_REFRESH_SECONDS = 0.2
LOG_FILE_REFRESH_SECONDS = 15

_ENVIRONMENT_DEFAULTS = {
    # OpenCV and FFmpeg would print their own errors about a file, without its name.
    "OPENCV_LOG_LEVEL": "ERROR",
    "OPENCV_FFMPEG_LOGLEVEL": "-8",
    # Without transparent huge pages, torch spends a fifth of its time on page faults.
    "THP_MEM_ALLOC_ENABLE": "1",
}

logger = logging.getLogger("sitesynth")


def configure_logging() -> None:
    """Log to stderr at level INFO, or at level ERROR in the secondary processes of a distributed run."""
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


def configure_environment() -> None:
    """Set default environment variables for OpenCV and torch. Call this before importing either."""
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)


def run_command(
    command: Callable[[], object], *, interrupt_message: str = INTERRUPT_MESSAGE, required_extra: str | None = None
) -> int:
    """Configure the process, call `command`, and return the exit status.

    SitesynthError and OSError are logged without a traceback. SIGINT and SIGTERM raise KeyboardInterrupt in
    `command`, so that it releases its locks and removes its temporary files.

    Args:
        command: It should import third-party libraries itself, after the environment is configured.
        interrupt_message: The message to log after SIGINT or SIGTERM.
        required_extra: The pip extra to recommend if a module is missing. If None, that error propagates.
    """
    configure_logging()
    configure_environment()
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # Blender's handler would ignore the first SIGINT
        signal.signal(signal_number, signal.default_int_handler)
    try:
        with convert_import_errors(required_extra) if required_extra else nullcontext():
            command()
    except KeyboardInterrupt:
        logger.error("%s", interrupt_message)
        return EXIT_INTERRUPTED
    except SitesynthError as error:
        report_status(is_output_conflict=isinstance(error, OutputConflictError))
        message, exit_status = str(error), error.exit_status
    except OSError as error:
        message, exit_status = redact_urls(format_os_error(error)), EXIT_FAILURE
    else:
        return EXIT_SUCCESS
    logger.error("sitesynth: error: %s", message)
    return exit_status


@contextmanager
def convert_import_errors(extra: str) -> Iterator[None]:
    """Re-raise ModuleNotFoundError as a SitesynthError that recommends installing the pip `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SitesynthError(
            f"{error.name} is not installed. In the sitesynth directory, run: pip install '.[{extra}]'"
        ) from error


def format_os_error(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def create_progress_bar(iterable: Iterable[Any] | None = None, **options: Any) -> "tqdm[Any]":
    """Return `tqdm(iterable, **options)`, with a long refresh interval if stderr is not a terminal.

    If status lines are enabled, they replace the bar.
    """
    from tqdm import tqdm

    if is_status_enabled():
        from .status_progress_bar import StatusProgressBar

        return StatusProgressBar(iterable, mininterval=TERMINAL_REFRESH_SECONDS, **options)
    interval_seconds = TERMINAL_REFRESH_SECONDS if sys.stderr.isatty() else LOG_FILE_REFRESH_SECONDS
    return tqdm(iterable, mininterval=interval_seconds, **options)
