"""Run a command, and end its whole process tree when stdin closes: python process_supervisor.py COMMAND...

The operating system closes that pipe however Blender exits, so not even a crash leaves a job running.
This is a script, and imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_INTERRUPT_TIMEOUT_SECONDS = 5.0
"""The time that the command has to release its locks and remove its temporary files."""
_SIGNAL_EXIT_STATUS_OFFSET = 128


def main(command: list[str]) -> int:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    threading.Thread(target=_stop_when_stdin_closes, args=(process,), daemon=True).start()
    exit_status = process.wait()
    if sys.platform != "win32":  # taskkill cannot find the descendants of a process that has exited
        _kill_process_tree(process)
    if exit_status < 0:
        print(f"terminated by {signal.Signals(-exit_status).name}", file=sys.stderr)
        return _SIGNAL_EXIT_STATUS_OFFSET - exit_status
    return exit_status


def _stop_when_stdin_closes(process: subprocess.Popen[bytes]) -> None:
    os.read(sys.stdin.fileno(), 1)
    if sys.platform != "win32":  # Windows has no signal that the command could handle
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_INTERRUPT_TIMEOUT_SECONDS)
    _kill_process_tree(process)


def _kill_process_tree(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # the process group is empty
            os.killpg(process.pid, signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
