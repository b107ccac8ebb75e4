"""Build the Blender extension: one zip for each platform and each of Blender's Pythons, with the libraries in it.

    python scripts/build_extension.py [--platform NAME ...] [--python VERSION ...] [--out DIR]

It needs the environment that `scripts/dev.py setup` makes, and a package index.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import tomllib
from itertools import product
from pathlib import Path

import tomlkit
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
PLATFORMS = {
    "linux-x64": ["manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux_2_26_x86_64", "manylinux2014_x86_64"],
    "windows-x64": ["win_amd64"],
    "macos-arm64": ["macosx_13_0_arm64"],
    "macos-x64": ["macosx_13_0_x86_64"],
}
"""Blender's platform names, and the corresponding wheel platform tags."""
MIN_NUMPY_VERSIONS = {"3.11": "1.24.3", "3.13": "2.2.4"}
"""The oldest numpy that Blender ships for each Python. An extension may not bundle numpy, so its wheels must match."""
FIRST_BLENDER_WITH_PYTHON_3_13 = "5.1.0"
FIRST_DEBIAN_BLENDER_WITH_PYTHON_3_13 = "4.3.0"
"""Linux distributions build Blender against their own Python."""
BUNDLED_PATHS = (
    "__init__.py",
    "__main__.py",
    "api.py",
    "LICENSE",
    "README.md",
    "pyproject.toml",
    "adaptation",
    "addon",
    "assets",
    "common",
    "evaluation",
    "headless",
    "tracking",
)


def read_requirements(python_version: str) -> list[str]:
    """Return the requirements except bpy and numpy, with their markers evaluated for `python_version`."""
    lines = (ROOT / "headless" / "requirements.txt").read_text(encoding="utf-8").splitlines()
    requirements = [Requirement(line) for line in lines if not line.startswith(("#", "bpy", "numpy"))]
    return [
        f"{requirement.name}{requirement.specifier}"
        for requirement in requirements
        if not requirement.marker or requirement.marker.evaluate({"python_version": python_version})
    ]


def download_wheels(platform: str, python_version: str, directory: Path) -> list[Path]:
    """Download the wheels of all requirements except numpy into `directory`."""
    requirements = read_requirements(python_version)
    opencv = [requirement for requirement in requirements if requirement.startswith("opencv")]
    others = [requirement for requirement in requirements if requirement not in opencv]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    command += ["--only-binary=:all:", "--python-version", python_version, "--dest", str(directory)]
    command += ["--constraint", str(ROOT / "headless" / "constraints.txt")]
    command += [f"--platform={tag}" for tag in PLATFORMS[platform]]
    # OpenCV's numpy requirement has a Python version marker, which pip would evaluate for the running interpreter.
    subprocess.run([*command, "--no-deps", *opencv], check=True)
    subprocess.run([*command, f"numpy=={MIN_NUMPY_VERSIONS[python_version]}", *others], check=True)
    for wheel in directory.glob("numpy-*"):
        wheel.unlink()
    return sorted(directory.iterdir())


def get_blender_version_bounds(platform: str, python_version: str) -> dict[str, str]:
    """Return the manifest keys that limit a zip to the Blenders with `python_version`. The maximum is exclusive."""
    if python_version == "3.11":
        return {"blender_version_max": FIRST_BLENDER_WITH_PYTHON_3_13}
    if platform.startswith("linux"):
        return {"blender_version_min": FIRST_DEBIAN_BLENDER_WITH_PYTHON_3_13}
    return {"blender_version_min": FIRST_BLENDER_WITH_PYTHON_3_13}


def build_extension(platform: str, python_version: str, output_directory: Path) -> Path:
    """Build and validate one zip in `output_directory`, and return its path."""
    builder_command = _find_builder_command()
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text(encoding="utf-8"))
    archive_path = output_directory / f"sitesynth-{manifest['version']}-py{python_version}-{platform}.zip"
    with tempfile.TemporaryDirectory() as temporary_directory:
        source_directory = Path(temporary_directory)
        for name in BUNDLED_PATHS:
            copy_path = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
            copy_path(ROOT / name, source_directory / name)
        wheels = download_wheels(platform, python_version, source_directory / "wheels")
        manifest |= {"platforms": [platform], "wheels": [f"./wheels/{wheel.name}" for wheel in wheels]}
        manifest |= get_blender_version_bounds(platform, python_version)
        (source_directory / "blender_manifest.toml").write_text(tomlkit.dumps(manifest), encoding="utf-8")
        output_directory.mkdir(parents=True, exist_ok=True)
        options = ["--source-dir", temporary_directory, "--output-filepath", str(archive_path)]
        subprocess.run([*builder_command, "build", *options], check=True, stdout=sys.stderr)
    subprocess.run([*builder_command, "validate", str(archive_path)], check=True, stdout=sys.stderr)
    return archive_path


def _find_builder_command() -> list[str]:
    """Return the command of Blender's extension builder, from the bpy module or else from the application."""
    if (spec := importlib.util.find_spec("bpy")) and spec.origin:
        script = next(Path(spec.origin).parent.glob("*/scripts/addons_core/bl_pkg/cli/blender_ext.py"))
        return [sys.executable, str(script)]
    if blender := shutil.which("blender"):
        return [blender, "--factory-startup", "--command", "extension"]
    sys.exit("neither the bpy module nor `blender` on the PATH was found; use the environment of scripts/dev.py setup")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--platform", choices=PLATFORMS, action="extend", nargs="+", help="default: all")
    parser.add_argument("--python", choices=MIN_NUMPY_VERSIONS, action="extend", nargs="+", help="default: all")
    parser.add_argument("--out", type=Path, default=ROOT / "dist", metavar="DIR", help="default: dist")
    arguments = parser.parse_args()
    for platform, python_version in product(arguments.platform or PLATFORMS, arguments.python or MIN_NUMPY_VERSIONS):
        try:
            print(build_extension(platform, python_version, arguments.out.absolute()))
        except subprocess.CalledProcessError:
            sys.exit(f"cannot build the zip for {platform} and Python {python_version}; see the error above")


if __name__ == "__main__":
    main()
