"""Locate Blender and the optional packages, and install the libraries that the Blender application lacks.

Imports only the standard library. The libraries go into the user's cache directory. Blender's own packages, including
numpy, are never modified or shadowed.
"""

import hashlib
import importlib.util
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from ..common.cli import logger
from ..common.errors import SitesynthError
from ..common.files import get_cache_directory, open_atomic_directory

TRAINING_LIBRARIES = ("torch", "torchvision", "timm", "transformers", "accelerate", "onnxruntime", "matplotlib")

_REQUIREMENTS_PATH = Path(__file__).with_name("requirements.txt")
_CONSTRAINTS_PATH = Path(__file__).with_name("constraints.txt")
_REQUIREMENTS_DIGEST_LENGTH = 12
_MAX_PIP_OUTPUT_LENGTH = 2000


def get_blender_binary() -> str | None:
    """Return the path of the executable if this process is the Blender application, or else None."""
    if "bpy" not in sys.modules:
        return None
    return sys.modules["bpy"].app.binary_path or None


def find_fallback_blender() -> str | None:
    """Return the Blender application on PATH, if this process is not Blender and has no bpy module."""
    if get_blender_binary() or importlib.util.find_spec("bpy"):
        return None
    return shutil.which("blender")


def is_blender_available() -> bool:
    """Check whether a worker process can be started without an explicit path to Blender."""
    return bool(get_blender_binary() or importlib.util.find_spec("bpy") or find_fallback_blender())


def list_missing_training_packages() -> list[str]:
    """List the libraries of the `train` extra that cannot be imported."""
    return [name for name in TRAINING_LIBRARIES if not importlib.util.find_spec(name)]


def require_training_packages(command: str) -> None:
    """Raise SitesynthError, naming `command`, if a library of the `train` extra is missing."""
    if missing_names := list_missing_training_packages():
        raise SitesynthError(
            f"{command} requires {missing_names[0]}. In the sitesynth directory, run: pip install '.[train]'"
        )


def ensure_libraries() -> None:
    """Make the required libraries importable in the Blender application. Elsewhere, pip has installed them."""
    if not get_blender_binary() or _has_bundled_wheels():
        return
    requirements = _read_requirements()
    specification = repr(requirements).encode() + _CONSTRAINTS_PATH.read_bytes()
    digest = hashlib.sha256(specification).hexdigest()[:_REQUIREMENTS_DIGEST_LENGTH]
    library_directory = get_cache_directory() / f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}-{digest}"
    if not library_directory.is_dir():
        _install_packages(requirements, library_directory)
    if str(library_directory) not in sys.path:
        sys.path.insert(0, str(library_directory))


def _read_requirements() -> list[str]:
    """Read the requirements except bpy. numpy is pinned to Blender's, so that pip selects compatible wheels."""
    if importlib.util.find_spec("numpy") is None:
        raise SitesynthError("this Blender has no numpy; install your distribution's python3-numpy package")
    numpy_version = importlib.import_module("numpy").__version__
    lines = _REQUIREMENTS_PATH.read_text(encoding="utf-8").splitlines()
    return [f"numpy=={numpy_version}", *(line for line in lines if not line.startswith(("#", "bpy", "numpy")))]


def _has_bundled_wheels() -> bool:
    """Check whether this is the extension, and Blender has installed the wheels that it bundles."""
    return (Path(__file__).parents[1] / "wheels").is_dir() and importlib.util.find_spec("pycocotools") is not None


def _is_offline() -> bool:
    """Check whether the user disabled online access. Blender also reports no access until it has asked the user."""
    bpy = sys.modules["bpy"]
    is_explicit = bpy.app.online_access_override or bpy.context.preferences.extensions.use_online_access_handled
    return bool(is_explicit and not bpy.app.online_access)


def _install_packages(requirements: list[str], library_directory: Path) -> None:
    if _is_offline():
        raise SitesynthError(
            f"Blender is in offline mode, and the required libraries are not in {library_directory.parent}. "
            "Run once with --online-mode, or copy that directory from a machine with the same Blender version"
        )
    if importlib.util.find_spec("pip") is None:
        raise SitesynthError("this Blender has no pip; install your distribution's python3-pip package")

    logger.info("Installing the required Python libraries into %s (first run only).", library_directory)
    with open_atomic_directory(library_directory, exist_ok=True) as temporary_directory:
        command = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--no-input"]
        command += ["--disable-pip-version-check", "--constraint", str(_CONSTRAINTS_PATH)]
        command += ["--target", str(temporary_directory), *requirements]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            raise SitesynthError(
                f"pip failed to install the libraries into {library_directory.parent}:\n"
                f"{result.stderr[-_MAX_PIP_OUTPUT_LENGTH:]}"
            )
        for numpy_directory in temporary_directory.glob("numpy*"):  # it would shadow Blender's numpy
            shutil.rmtree(numpy_directory)
