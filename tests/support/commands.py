"""Run sitesynth and other programs in a subprocess."""

import os
import subprocess
import sys

import pytest

SITESYNTH_COMMAND = [sys.executable, "-P", "-m", "sitesynth"]
OTHER_PYTHONS = os.environ.get("SITESYNTH_TEST_PYTHONS", "").split()
TIMEOUT_SECONDS = 600


def get_blender_application():
    """Return the path of the Blender executable under test, or skip the test."""
    if not (path := os.environ.get("SITESYNTH_TEST_BLENDER")):
        pytest.skip("SITESYNTH_TEST_BLENDER is not set to a Blender executable")
    return path


def run_cli(*arguments, program=SITESYNTH_COMMAND, status=0, **options):
    """Run `program` with `arguments`, and assert that it exits with `status` and prints no traceback."""
    # os.environ omits the variables that bpy sets in the C environment, such as OCIO.
    options.setdefault("env", os.environ)
    command = [str(argument) for argument in (*program, *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr + result.stdout
    return result


def query_python_version(*program):
    """Return the version, such as "3.13", of a `program` whose last option takes Python code."""
    stdout = run_cli("import sys; print('python=%d.%d' % sys.version_info[:2])", program=program).stdout
    return stdout.partition("python=")[2].split()[0]
