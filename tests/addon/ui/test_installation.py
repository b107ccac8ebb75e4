"""The training environment, installed from a local directory with one small wheel."""

import subprocess
import zipfile

import bpy
import pytest
from packaging.requirements import Requirement
from support.panel import capture_operator_error, ops

from sitesynth.addon.ui import training_environment
from sitesynth.addon.ui.actions import installation

pytestmark = pytest.mark.blender


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """An environment that is not installed, and whose only requirement is a local wheel."""
    with zipfile.ZipFile(tmp_path / "sample_library-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sample_library.py", "")
        metadata_directory = "sample_library-1.0.dist-info"
        wheel.writestr(f"{metadata_directory}/METADATA", "Metadata-Version: 2.1\nName: sample_library\nVersion: 1.0\n")
        wheel.writestr(f"{metadata_directory}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{metadata_directory}/RECORD", "")
    monkeypatch.setenv("SITESYNTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", tmp_path.as_uri())
    monkeypatch.setattr(training_environment, "read_requirements", lambda: ["sample_library"])
    monkeypatch.setattr(installation, "INSTALLATION_SIZE", training_environment.InstallationSize(0.01, 0))
    monkeypatch.setattr(installation, "_IMPORT_CHECK_CODE", "import sample_library")
    monkeypatch.setattr(bpy.context.preferences.system, "use_online_access", True)
    if not bpy.app.online_access:
        pytest.skip("Blender was started with --offline-mode")
    return training_environment.get_environment()


def test_environment_is_ready_only_after_its_last_step_and_can_be_removed(environment):
    for step in installation.install_environment():
        step.wait(None)
        assert not environment.is_ready()
    assert training_environment.find_training_python() == environment.python_path
    subprocess.run([environment.python_path, "-I", "-c", "import sample_library"], check=True)
    assert not environment.download_directory.exists()

    ops.remove_training()
    assert not environment.root.exists()


def test_failed_reinstallation_is_not_ready(environment, monkeypatch):
    environment.python_path.parent.mkdir(parents=True)
    environment.python_path.touch()
    environment.mark_ready()
    assert environment.is_ready()
    monkeypatch.setattr(training_environment, "read_requirements", lambda: ["sample_library>=2"])
    assert "sample_library>=2" in capture_operator_error(ops.install_training)
    assert not environment.is_ready()


def test_installation_requires_online_access(environment):
    bpy.context.preferences.system.use_online_access = False
    assert "online access is disabled" in capture_operator_error(ops.install_training)
    assert not environment.root.exists()


def test_every_requirement_has_an_upper_bound():
    constraint_lines = training_environment.CONSTRAINTS_PATH.read_text().splitlines()
    bounded_names = {Requirement(line).name for line in constraint_lines if not line.startswith("#")}
    assert {Requirement(line).name for line in training_environment.read_requirements()} <= bounded_names
