import importlib.util
import platform
import sys
from functools import cache

import pytest
from hypothesis import settings
from PIL import Image
from support.commands import OTHER_PYTHONS, get_blender_application, query_python_version, run_cli
from support.files import ROOT
from support.scenes import IGNORED_AREA, SMALL_SCENE
from support.training import generate_tiny_dataset

ORIGINAL_IMAGE_OPEN = Image.open

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

if "bpy" not in sys.modules and not importlib.util.find_spec("bpy"):
    collect_ignore = ["addon/ui", "compatibility/test_blend_files.py"]  # these import bpy during collection


@pytest.fixture(autouse=True)
def reset_accelerator_state():
    """Reset Accelerate's global state, which otherwise keeps the first precision used in the process."""
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(autouse=True)
def restore_image_open(monkeypatch):
    """Importing Ultralytics replaces `Image.open` with a function that raises other exceptions."""
    monkeypatch.setattr(Image, "open", ORIGINAL_IMAGE_OPEN)


@pytest.fixture(scope="session")
def scene_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("scène ü") / "small scene.toml"
    path.write_text(SMALL_SCENE)
    return path


@pytest.fixture(scope="session")
def mixed_job(tmp_path_factory):
    """Arguments of a `generate` command with cars, people, an ignore region, and a camera with roll and pan."""
    path = tmp_path_factory.mktemp("scène mêlée") / "mixed scene.toml"
    path.write_text(SMALL_SCENE.replace("tilt = 25", "tilt = 25\nroll = 4\npan = 10") + IGNORED_AREA)
    return ["generate", "--scene", path, "--size", "384x216", "--frames", 10, "--quality", "draft"]


@pytest.fixture(scope="session")
def mixed_data(mixed_job, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("données mêlées")
    run_cli(*mixed_job, "--workers", 1, "--out", output_directory)
    return output_directory


@pytest.fixture(scope="session")
def build_extension(tmp_path_factory):
    """A cached function from a Python version to the path of its extension zip. It requires a package index."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the extension is tested on x86-64 Linux")

    @cache
    def build_zip(python_version):
        output_directory = tmp_path_factory.mktemp("extension")
        python = [*OTHER_PYTHONS, sys.executable][0]  # prefer a newer Python, since pip evaluates markers for its own
        options = ["--platform", "linux-x64", "--python", python_version, "--out", output_directory]
        run_cli(ROOT / "scripts" / "build_extension.py", *options, program=[python])
        return next(output_directory.iterdir())

    return build_zip


@pytest.fixture(scope="session")
def extension(build_extension):
    """The path of the extension zip for the Blender application."""
    return build_extension(query_python_version(get_blender_application(), "-b", "--python-expr"))


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    return generate_tiny_dataset(tmp_path_factory)
