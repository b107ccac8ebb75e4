"""Paths of the repository and of the test data, and small file helpers."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
RELEASE_0_5_0_DATA = ROOT / "tests" / "data" / "release_0_5_0"


def get_real_data_path(name):
    """Return the path of `name` in the real data, which is not part of the project, or skip the test."""
    path = Path(os.environ.get("SITESYNTH_TEST_DATA", ROOT.parent / "shared" / "data"), name)
    if not path.exists():
        pytest.skip(f"real data '{name}' not found; set SITESYNTH_TEST_DATA to its directory")
    return path


def read_directory_contents(directory, *prefixes):
    """Return {relative path: bytes} for the files in `directory`, limited to paths with one of `prefixes` if any."""
    paths = (path for path in sorted(directory.rglob("*")) if path.is_file() and ".sitesynth" not in path.parts)
    contents = {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
    return {name: content for name, content in contents.items() if not prefixes or name.startswith(prefixes)}


def read_json(path):
    return json.loads(path.read_text())


def save_image(path, pixels, **options):
    Image.fromarray(np.asarray(pixels)).save(path, **options)
    return path
