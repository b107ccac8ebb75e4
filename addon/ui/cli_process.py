"""Running the sitesynth command line in a subprocess."""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import bpy

from ...common.status import STATUS_VARIABLE, parse_status_line

_ENTRY_SCRIPT = str(Path(__file__).parents[2] / "headless" / "generate.py")
PACKAGE_LOADER_SCRIPT = str(Path(__file__).parents[2] / "common" / "checkout.py")
_SUPERVISOR_SCRIPT = str(Path(__file__).with_name("process_supervisor.py"))
_ERROR_PREFIX = "sitesynth: error: "
_MAX_ERROR_LINES = 4
_MAX_LOG_LINES = 200


class SupervisedProcess:
    """A running command, whose whole process tree ends on `stop`, and when this process exits.

    Attributes:
        status: The latest value of each field that the command has passed to `report_status`.
    """

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        self.status: dict[str, Any] = {}
        self._log_lines: deque[str] = deque(maxlen=_MAX_LOG_LINES)
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", _SUPERVISOR_SCRIPT, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={**os.environ, STATUS_VARIABLE: "1", "PYTHONIOENCODING": "utf-8", **(environment or {})},
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # Ctrl+C in Blender's terminal must not end the supervisor before the command
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._reader = threading.Thread(target=self._read_stderr, daemon=True)
        self._reader.start()

    @property
    def exit_status(self) -> int | None:
        return self._supervisor.returncode

    @property
    def log(self) -> str:
        """The last lines of stderr, without the status lines."""
        return "".join(self._log_lines)

    def wait(self, timeout_seconds: float | None) -> bool:
        """Wait until the process tree has ended and its output is read, and return whether it has."""
        self._reader.join(timeout_seconds)
        return not self._reader.is_alive()

    def stop(self) -> None:
        """Start ending the process tree, without waiting for it."""
        assert self._supervisor.stdin is not None
        self._supervisor.stdin.close()

    def _read_stderr(self) -> None:
        assert self._supervisor.stderr is not None
        with self._supervisor:
            for line in self._supervisor.stderr:
                if (fields := parse_status_line(line)) is not None:
                    self.status = self.status | fields
                elif line.strip():
                    self._log_lines.append(line)


def build_command(*arguments: object, include_blend_file: bool = False, python: Path | None = None) -> list[str]:
    """Return the argv that runs `sitesynth ARGUMENTS` in a background Blender, or in Python under the bpy module.

    A separate process is necessary because the command line adds libraries to `sys.path`, which an extension must not.

    Args:
        include_blend_file: Whether the background Blender opens the current .blend file and scene.
        python: The interpreter to run instead of Blender.
    """
    if bpy.app.binary_path and not python:
        command = [bpy.app.binary_path, "-b", "--disable-autoexec"]
        if bpy.app.online_access_override:
            command.append("--online-mode" if bpy.app.online_access else "--offline-mode")
        if include_blend_file and bpy.data.filepath:
            command += [bpy.data.filepath, "--scene", bpy.context.scene.name]
    else:
        command = [str(python or sys.executable)]
    return [*command, "-P", _ENTRY_SCRIPT, "--", *map(str, arguments)]


def extract_error_message(stderr: str) -> str:
    """Return the last error that a failed command reported, or else the last line of its `stderr`."""
    _, prefix, message = stderr.rpartition(_ERROR_PREFIX)
    lines = [line.strip() for line in message.splitlines() if line.strip()] or ["no error message was printed"]
    if prefix:
        return " ".join(lines[:_MAX_ERROR_LINES])
    return f"the background process failed: {lines[-1]}"
