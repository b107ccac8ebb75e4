"""Supervised processes: their status lines, and the end of their whole process tree."""

import signal
import subprocess
import sys

import pytest
from filelock import FileLock
from support.blender_window import wait_until

from sitesynth.addon.ui import process_supervisor
from sitesynth.addon.ui.cli_process import SupervisedProcess, extract_error_message

pytestmark = [pytest.mark.blender, pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")]

TIMEOUT_SECONDS = 30
START_GRANDCHILD = """
import fcntl, os, signal, sys, time
if os.fork() == 0:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    lock_file = open(sys.argv[1], "w")
    fcntl.flock(lock_file, fcntl.LOCK_EX)
    open(sys.argv[1] + ".started", "w").close()
time.sleep(600)
"""
"""The grandchild ignores SIGTERM, and holds a lock for as long as it lives."""


def test_stop_ends_a_grandchild_that_ignores_sigterm(tmp_path):
    process = SupervisedProcess([sys.executable, "-c", START_GRANDCHILD, str(tmp_path / "lock")])
    wait_until((tmp_path / "lock.started").exists, "the grandchild")
    assert not process.wait(0)
    process.stop()
    assert process.wait(TIMEOUT_SECONDS)
    assert process.exit_status == 128 + signal.SIGTERM
    with FileLock(tmp_path / "lock", timeout=TIMEOUT_SECONDS) as lock:
        assert lock.is_locked


def test_process_tree_ends_when_the_parent_is_killed(tmp_path):
    start_supervisor = "import subprocess, sys; subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE).wait()"
    command = [sys.executable, "-c", START_GRANDCHILD, str(tmp_path / "lock")]
    supervisor_command = [sys.executable, "-I", process_supervisor.__file__, *command]
    with subprocess.Popen([sys.executable, "-c", start_supervisor, *supervisor_command]) as parent:
        wait_until((tmp_path / "lock.started").exists, "the grandchild")
        parent.kill()
    with FileLock(tmp_path / "lock", timeout=TIMEOUT_SECONDS) as lock:
        assert lock.is_locked


def test_progress_bar_and_error_of_a_command_are_read():
    code = """
import sys
from sitesynth.common.cli import create_progress_bar, run_command
from sitesynth.common.errors import OutputConflictError

def fail_after_progress():
    list(create_progress_bar(range(3), initial=2, total=9, unit="frame"))
    raise OutputConflictError("dätaset: in use")

sys.exit(run_command(fail_after_progress))
"""
    process = SupervisedProcess([sys.executable, "-P", "-c", code])
    assert process.wait(TIMEOUT_SECONDS)
    assert process.exit_status == 1
    assert process.status.items() >= {"count": 5, "total": 9, "unit": "frame", "is_output_conflict": True}.items()
    assert extract_error_message(process.log) == "dätaset: in use"
