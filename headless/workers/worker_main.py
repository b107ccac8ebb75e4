"""The entry point of a worker process. Imports only the standard library until `ensure_libraries` has run."""

import os
import signal
import sys

from ...common.cli import EXIT_FAILURE, EXIT_SUCCESS
from ...common.errors import SitesynthError
from ..bootstrap import ensure_libraries
from .protocol import PoolConnection

MIN_BLENDER_VERSION = (4, 2)

_STDOUT_DESCRIPTOR = 1


def main() -> int:
    """Serve one job from stdin until the pool closes, and return the exit status."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles interrupts
    sys.stdout.flush()
    with os.fdopen(os.dup(_STDOUT_DESCRIPTOR), "w") as replies:
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT_DESCRIPTOR)  # Cycles prints its progress for every render
        connection = PoolConnection(sys.stdin, replies)
        try:
            ensure_libraries()
            _check_blender()
            _serve_job(connection)
        except (SitesynthError, OSError) as error:
            connection.send_error(error)
            return EXIT_FAILURE
    return EXIT_SUCCESS


def _check_blender() -> None:
    try:
        import bpy
    except ImportError as error:
        raise SitesynthError(
            f"cannot import bpy, Blender's Python module ({error}). It is available for Python 3.11 and 3.13, and "
            "requires the system libraries listed in the installation guide. Use --blender PATH to render with the "
            "Blender application instead"
        ) from error
    if bpy.app.version < MIN_BLENDER_VERSION:
        min_version = ".".join(map(str, MIN_BLENDER_VERSION))
        raise SitesynthError(f"the Blender version must be >= {min_version}, got {bpy.app.version_string}")


def _serve_job(connection: PoolConnection) -> None:
    """Read the job and run its handler. Only that handler is imported, since some load large libraries."""
    from . import messages

    if not (line := connection.read_line()):
        return
    match job := messages.parse_job(line):
        case messages.GenerateJob():
            from .handlers.generate import serve_generate

            serve_generate(job, connection)
        case messages.AugmentJob():
            from .handlers.augment import serve_augment

            serve_augment(job, connection)
        case messages.ThumbnailJob():
            from .handlers.thumbnails import serve_thumbnails

            serve_thumbnails(job, connection)
        case messages.LiftJob():
            from .handlers.lift import serve_lift

            serve_lift(job, connection)
        case messages.ImportJob():
            from .handlers.file_import import serve_import

            serve_import(connection)
