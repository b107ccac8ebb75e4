"""Installing and removing the training environment."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import bpy

from ....common.errors import SitesynthError
from ....common.run_directory import lock_output_file
from .. import training_environment
from ..cli_process import PACKAGE_LOADER_SCRIPT
from ..training_environment import BYTES_PER_GB, CONSTRAINTS_PATH, INSTALLATION_SIZE, TrainingEnvironment
from .steps import ProcessStep, Progress, Steps, run_in_thread

_IMPORT_CHECK_CODE = (
    f"import runpy; runpy.run_path({PACKAGE_LOADER_SCRIPT!r})['load_package'](); "
    "import sitesynth.headless.pipelines.fit.rounds, onnxruntime, torchvision"
)
_DOWNLOAD_FRACTION = 0.5
"""The part of the progress bar for downloading. The rest is for unpacking."""


class _PipStep(ProcessStep):
    """A run of `pip install`. pip has no progress interface in the versions of Blender, so its files are measured."""

    def __init__(self, environment: TrainingEnvironment, requirements: Sequence[str]) -> None:
        self._environment = environment
        self._temporary_directory = environment.download_directory / "tmp"
        shutil.rmtree(self._temporary_directory, ignore_errors=True)
        self._temporary_directory.mkdir(parents=True)
        command = [sys.executable, "-m", "pip", "--python", str(environment.python_path), "install", "--no-input"]
        command += ["--only-binary=:all:", "--no-compile", "--disable-pip-version-check"]
        command += ["--cache-dir", str(environment.download_directory / "cache"), "--constraint", str(CONSTRAINTS_PATH)]
        super().__init__("Downloading", [*command, *requirements], {"TMPDIR": str(self._temporary_directory)})

    def measure_progress(self) -> Progress:
        wheel_sizes = {}
        with suppress(OSError):  # pip deletes its files at the end
            wheel_sizes = {path.name.lower(): path.stat().st_size for path in self._temporary_directory.glob("*/*.whl")}
        installed_prefixes = tuple(
            f"{path.stem.lower()}-"
            for pattern in ("lib/*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info")
            for path in self._environment.venv_directory.glob(pattern)
        )
        downloaded_bytes = sum(wheel_sizes.values())
        if unpacked_bytes := sum(size for name, size in wheel_sizes.items() if name.startswith(installed_prefixes)):
            fraction = _DOWNLOAD_FRACTION + (1 - _DOWNLOAD_FRACTION) * unpacked_bytes / downloaded_bytes
            return Progress("Unpacking", fraction, f"{fraction:.0%}")
        downloaded_gb = downloaded_bytes / BYTES_PER_GB
        fraction = _DOWNLOAD_FRACTION * min(downloaded_gb / INSTALLATION_SIZE.download_gb, 1)
        return Progress(self.label, fraction, f"{downloaded_gb:.2f} of about {INSTALLATION_SIZE.download_gb:g} GB")


def install_environment() -> Steps[str]:
    """Create the environment from pip's configured index. It replaces an existing one."""
    if not bpy.app.online_access:
        raise SitesynthError("online access is disabled; allow it in Preferences > System > Network")
    environment = training_environment.get_environment()
    requirements = training_environment.read_requirements()
    with lock_output_file(environment.root):
        _check_free_space(environment)
        environment.marker_path.unlink(missing_ok=True)
        venv_command = [sys.executable, "-m", "venv", "--clear", "--without-pip", str(environment.venv_directory)]
        yield from ProcessStep("Creating the environment", venv_command).run()
        yield from _PipStep(environment, requirements).run()
        check_command = [str(environment.python_path), "-I", "-c", _IMPORT_CHECK_CODE]
        yield from ProcessStep("Checking the libraries", check_command).run()
        yield from _remove_directory(environment.download_directory)
        environment.mark_ready()
    return "Installed the training libraries"


def remove_environment() -> Steps[str]:
    environment = training_environment.get_environment()
    with lock_output_file(environment.root):
        environment.marker_path.unlink(missing_ok=True)
        if environment.root.exists():
            yield from _remove_directory(environment.root)
    return "Removed the training libraries"


def _remove_directory(directory: Path) -> Steps[None]:
    return run_in_thread("Removing files", partial(shutil.rmtree, directory))


def _check_free_space(environment: TrainingEnvironment) -> None:
    """Check the space for a first installation. Each download is stored in pip's cache and as a temporary file."""
    required_gb = 2 * INSTALLATION_SIZE.download_gb + INSTALLATION_SIZE.installed_gb
    free_gb = shutil.disk_usage(environment.root.parent).free / BYTES_PER_GB
    if free_gb < required_gb and not environment.root.exists():
        raise SitesynthError(
            f"{environment.root.parent}: the installation needs {required_gb:.1f} GB, but {free_gb:.1f} GB are free"
        )
