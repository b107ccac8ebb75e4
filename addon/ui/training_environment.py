"""The virtual environment with the training libraries: its location, its content and its state.

Imports no third-party library.
"""

import hashlib
import importlib.util
import sys
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import bpy

from ...common.files import get_cache_directory

ADDON_NAME = __name__.removesuffix(".addon.ui.training_environment")
BYTES_PER_GB = 10**9
_PACKAGE_ROOT = Path(__file__).parents[2]
CONSTRAINTS_PATH = _PACKAGE_ROOT / "headless" / "constraints.txt"


class InstallationSize(NamedTuple):
    """Approximate, for all libraries."""

    download_gb: float
    installed_gb: float


INSTALLATION_SIZE = InstallationSize(3.3, 7) if sys.platform == "linux" else InstallationSize(0.4, 2)
"""Only on Linux does the default build of PyTorch include CUDA."""


@dataclass(frozen=True)
class TrainingEnvironment:
    """The files of an installation, all of which are in `root`."""

    root: Path

    @property
    def venv_directory(self) -> Path:
        return self.root / "venv"

    @property
    def python_path(self) -> Path:
        return self.venv_directory / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    @property
    def download_directory(self) -> Path:
        """pip's cache and temporary files. It is kept until the installation has succeeded, so that it can resume."""
        return self.root / "downloads"

    @property
    def marker_path(self) -> Path:
        return self.root / "installed.txt"

    def is_ready(self) -> bool:
        """Check that an installation of the current requirements has finished, and that its base Python exists."""
        try:
            digest, base_python = self.marker_path.read_text(encoding="utf-8").splitlines()
        except (OSError, ValueError):
            return False
        return digest == _compute_requirements_digest() and Path(base_python).exists() and self.python_path.exists()

    def mark_ready(self) -> None:
        self.marker_path.write_text(f"{_compute_requirements_digest()}\n{sys.executable}\n", encoding="utf-8")


def get_environment() -> TrainingEnvironment:
    """Return the environment of this Python version, which all Blenders with that version share."""
    return TrainingEnvironment(get_cache_directory() / f"training-{sys.implementation.cache_tag}")


def read_requirements() -> list[str]:
    """Return the requirements of `pip install '.[train]'`, except bpy: the running Blender renders."""
    lines = (_PACKAGE_ROOT / "headless" / "requirements.txt").read_text(encoding="utf-8").splitlines()
    project = tomllib.loads((_PACKAGE_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [line for line in lines if not line.startswith(("#", "bpy"))] + project["optional-dependencies"]["train"]


def get_preferences() -> Any:
    """Return the preferences, or None if a script has registered the add-on without enabling it."""
    addon = bpy.context.preferences.addons.get(ADDON_NAME)
    return addon.preferences if addon else None


def describe_installation() -> str:
    """Return what the user consents to by installing."""
    return (
        "Install downloads PyTorch, Transformers, timm, ONNX Runtime and their dependencies with pip: "
        f"about {INSTALLATION_SIZE.download_gb:g} GB, which take about {INSTALLATION_SIZE.installed_gb:g} GB in "
        f"{get_environment().root}. Blender's own Python is not changed. "
        "The first Fit downloads about 0.2 GB of pretrained weights from the Hugging Face Hub"
    )


def find_training_python() -> Path | None:
    """Return the user's interpreter, or else the installed one, or else this one if it is not Blender and has torch."""
    if (preferences := get_preferences()) and preferences.python_path:
        return Path(bpy.path.abspath(preferences.python_path)).expanduser()
    environment = get_environment()
    if environment.is_ready():
        return environment.python_path
    if not bpy.app.binary_path and importlib.util.find_spec("torch"):
        return Path(sys.executable)
    return None


@cache
def _compute_requirements_digest() -> str:
    return hashlib.sha256("\n".join(read_requirements()).encode()).hexdigest()
