"""Run pytest inside the Blender application: blender -b -P tests/in_application.py -- DIRECTORY [PYTEST_OPTION...].

DIRECTORY contains pytest and hypothesis, installed with `pip install --target`.
"""

import runpy
import sys
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[1] / "common" / "checkout.py"))["load_package"]()

from sitesynth.headless.bootstrap import ensure_libraries  # noqa: E402

ensure_libraries()
tools_directory, *options = sys.argv[sys.argv.index("--") + 1 :]
sys.path.append(tools_directory)

import pytest  # noqa: E402

sys.exit(int(pytest.main(options)))
