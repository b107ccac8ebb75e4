"""Create a virtual environment in this checkout, and run the demo or the tests in it.

    python3 scripts/dev.py demo [OPTION...]   generate a small dataset in out/demo; the options are `generate`'s
    python3 scripts/dev.py test [OPTION...]   run the tests; the options are pytest's
    python3 scripts/dev.py setup              only create the environment

The bpy module exists for Python 3.13 and 3.11 only. If neither is on the PATH, Python 3.13 is downloaded from
conda-forge into .python/.

    SITESYNTH_VENV       directory of the environment (default: .venv)
    SITESYNTH_PYTHON     its interpreter: a path, or a version such as 3.11
    SITESYNTH_TRAINING   0 omits torch and the other training libraries, which the demo never installs
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV_DIRECTORY = ROOT / os.environ.get("SITESYNTH_VENV", ".venv")
DOWNLOAD_DIRECTORY = ROOT / ".python"
BPY_PYTHON_VERSIONS = ("3.13", "3.11")
# Python 3.11 can install bpy 4.5 or 5.0, and 4.5 has long-term support.
LTS_BPY_REQUIREMENT = 'bpy<5; python_version == "3.11" and platform_machine != "aarch64"'


def run_program(*command: object) -> None:
    """Run `command` in the checkout, and exit with its status if it fails."""
    if status := subprocess.run([str(argument) for argument in command], cwd=ROOT).returncode:
        sys.exit(status)


def get_executable(venv_directory: Path, name: str) -> Path:
    return venv_directory / ("Scripts" if os.name == "nt" else "bin") / name


def find_python(version: str) -> str | None:
    """Return the path of a Python `version` on the PATH that can create environments, or None."""
    if not (path := shutil.which(f"python{version}")):
        return None
    # Debian ships ensurepip separately. Without PYENV_VERSION, pyenv's shims would follow .python-version.
    command = [path, "-c", "import ensurepip, sys; print(sys.executable)"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYENV_VERSION": version})
    return result.stdout.strip() if result.returncode == 0 else None


def download_python(version: str) -> str:
    """Install Python `version` under DOWNLOAD_DIRECTORY, unless it is there already, and return its path."""
    prefix = DOWNLOAD_DIRECTORY / version
    completion_marker = prefix / "installed.txt"
    if not completion_marker.exists():
        print(f"Python {version} not found; downloading it from conda-forge into {prefix}.", flush=True)
        with tempfile.TemporaryDirectory() as temporary_directory:
            run_program(sys.executable, "-m", "venv", temporary_directory)
            installer = get_executable(Path(temporary_directory), "python")
            run_program(installer, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "py-rattler>=0.30,<1")
            run_program(installer, ROOT / "scripts" / "install_python.py", version, prefix)
        completion_marker.touch()
    return str(prefix / ("python.exe" if os.name == "nt" else "bin/python"))


def select_python() -> str:
    """Return the interpreter for the environment, downloading one if necessary."""
    requested = os.environ.get("SITESYNTH_PYTHON")
    if requested and not re.fullmatch(r"3\.\d+", requested):
        return requested
    versions = (requested,) if requested else BPY_PYTHON_VERSIONS
    for version in versions:
        if path := find_python(version):
            return path
    return download_python(versions[0])


def create_environment(with_training: bool) -> None:
    """Create or update the environment, unless it was installed from the current requirements."""
    stamp_path = VENV_DIRECTORY / "installed-from.txt"
    requirement_files = (ROOT / "pyproject.toml", ROOT / "headless" / "requirements.txt")
    stamp = str(ROOT) + "".join(path.read_text(encoding="utf-8") for path in requirement_files)
    extras = "test,lint,cluster"
    if with_training:
        stamp += "with the training libraries"
        extras += ",train,test-train"
    if stamp_path.exists() and stamp_path.read_text(encoding="utf-8").startswith(stamp):
        return

    if not (VENV_DIRECTORY / "pyvenv.cfg").exists():  # an existing environment keeps its interpreter
        run_program(select_python(), "-m", "venv", VENV_DIRECTORY)
    disk_usage = "up to 7 GB" if with_training else "about 1.5 GB"
    print(f"Installing sitesynth[{extras}] into {VENV_DIRECTORY} ({disk_usage}).", flush=True)
    python = get_executable(VENV_DIRECTORY, "python")
    run_program(python, "-m", "pip", "install", "--quiet", "-e", f".[{extras}]", LTS_BPY_REQUIREMENT)
    stamp_path.write_text(stamp, encoding="utf-8")


def main() -> None:
    task, *options = sys.argv[1:] or ["help"]
    if task not in ("demo", "test", "setup"):
        sys.exit(__doc__)
    create_environment(with_training=task != "demo" and os.environ.get("SITESYNTH_TRAINING") != "0")
    if task == "demo":
        sitesynth = get_executable(VENV_DIRECTORY, "sitesynth")
        run_program(sitesynth, "generate", "--scene", "virat1", "--frames", 20, "--out", "out/demo", *options)
    elif task == "test":
        run_program(get_executable(VENV_DIRECTORY, "python"), "-m", "pytest", *options)


if __name__ == "__main__":
    main()
