"""The extension zip, installed through Blender's extension manager."""

import json
import os
import sys
import tomllib
import zipfile

import pytest
from support.commands import OTHER_PYTHONS, get_blender_application, query_python_version, run_cli
from support.files import read_json

pytestmark = [pytest.mark.blender, pytest.mark.network, pytest.mark.slow]

REPORT_PREFIX = "report: "
INSTALL_SCRIPT = f"""
import json, sys, sysconfig
import bpy, addon_utils, numpy

sys.path[:] = [path for path in sys.path if path != sysconfig.get_path("purelib")]  # hide the packages from pip
archive_path = sys.argv[-1]
original_numpy_path = numpy.__file__
bpy.ops.preferences.extension_repo_add(name="studio", type="LOCAL")
bpy.ops.extensions.package_install_files(filepath=archive_path, repo="studio", enable_on_install=True)
bpy.ops.preferences.addon_disable(module="bl_ext.studio.sitesynth")
bpy.ops.preferences.addon_enable(module="bl_ext.studio.sitesynth")
bpy.ops.wm.save_userpref()

from bl_ext.studio.sitesynth.addon.core.config.loader import read_scene_config
from bl_ext.studio.sitesynth.addon.core.site.site import Site

assert len(Site(read_scene_config("virat1")).library["sedan"].hull_vertices)
addon_utils._is_first_reset = True
report = dict(
    library_paths=[sys.modules[name].__file__ for name in ("cv2", "PIL", "pydantic_core", "scipy", "shapely")],
    has_original_numpy=sys.modules["numpy"].__file__ == original_numpy_path,
    is_enabled=addon_utils.check("bl_ext.studio.sitesynth")[1],
    warnings=addon_utils._extensions_warnings_get(),
)
print({REPORT_PREFIX!r} + json.dumps(report), flush=True)
"""


def install_extension(archive_path, profile_directory, program):
    """Install, disable and enable the extension in a new profile, check the result, and return the environment."""
    profile_directory.mkdir()
    environment = os.environ | {
        "BLENDER_USER_RESOURCES": str(profile_directory),
        "SITESYNTH_CACHE": str(profile_directory / "cache"),
    }
    stdout = run_cli(INSTALL_SCRIPT, "--", archive_path, program=program, env=environment, cwd=profile_directory).stdout
    report_line = next(line for line in stdout.splitlines() if line.startswith(REPORT_PREFIX))
    report = json.loads(report_line.removeprefix(REPORT_PREFIX))
    assert all(path.startswith(str(profile_directory)) for path in report["library_paths"])
    assert report["has_original_numpy"]
    assert report["is_enabled"]
    assert report["warnings"] == {}
    return environment


@pytest.mark.parametrize("python", [sys.executable, *OTHER_PYTHONS])
def test_extension_of_each_python_has_its_wheels_and_loads_with_the_numpy_of_blender(python, build_extension, tmp_path):
    python_version = query_python_version(python, "-c")
    archive_path = build_extension(python_version)
    with zipfile.ZipFile(archive_path) as archive:
        names = archive.namelist()
        manifest = tomllib.loads(archive.read("blender_manifest.toml").decode())
    assert not [name for name in names if name.startswith((".", "tests", "docs", "wheels/numpy")) or ".pyc" in name]
    expected_tag = f"cp{python_version.replace('.', '')}"
    assert {name.split("-")[2] for name in names if name.startswith("wheels/scipy")} == {expected_tag}
    assert {
        "pyproject.toml",
        "common/training/trainer.py",
        "evaluation/models/weights/convnext_atto.safetensors",
    } <= set(names)
    assert manifest.get("blender_version_max") == ("5.1.0" if python_version == "3.11" else None)
    install_extension(archive_path, tmp_path / "profile", [python, "-c"])


@pytest.mark.application
def test_extension_generates_offline_from_a_custom_repository(extension, scene_file, tmp_path):
    blender = get_blender_application()
    profile_directory = tmp_path / "profile"
    program = [blender, "-b", "--python-exit-code", "1", "--python-expr"]
    environment = install_extension(extension, profile_directory, program)
    options = ["--scene", scene_file, "--frames", 2, "--out", tmp_path / "out"]
    run_cli("--offline-mode", "-c", "sitesynth", *options, program=[blender], env=environment)
    assert read_json(tmp_path / "out" / "train.json")["annotations"]
    assert not (profile_directory / "cache").exists()
