"""Deferred loading of the third-party libraries."""

import sys

import pytest
from support.commands import run_cli

pytestmark = pytest.mark.blender

REGISTER_WITHOUT_PYDANTIC = """
import sys, bpy, sitesynth
sitesynth.register()
print(sorted({'cv2', 'pydantic', 'shapely', 'scipy'} & set(sys.modules)))
sys.modules['pydantic'] = None
try:
    bpy.ops.sitesynth.spawn()
except RuntimeError as error:
    print(error)
sitesynth.unregister()
"""


def test_register_imports_no_library_and_operators_report_a_missing_one():
    stdout = run_cli("-P", "-c", REGISTER_WITHOUT_PYDANTIC, program=[sys.executable]).stdout
    assert "[]" in stdout.splitlines()
    assert "Cannot import a required library" in stdout
    assert "pydantic" in stdout
