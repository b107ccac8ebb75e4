"""The import cache and the model digests of release 0.5.0, which wrote the cache entry for `MODEL_FILES`."""

import shutil

import pytest
from support.files import RELEASE_0_5_0_DATA

from sitesynth.addon.core.model_import.source import ModelSource
from sitesynth.headless.workers.file_import import import_models

MODEL_FILES = {
    "wedge.obj": b"mtllib wedge.mtl\nusemtl Body\nv 0 0 0\nv 4 0 0\nv 0 2 0\nv 0 0 1\n"
    b"f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n",
    "wedge.mtl": b"newmtl Body\nKd 0.1 0.4 0.1\n",
}
SOURCE_DIGEST = "3c171f62a83ea1ac7bb08dae"
DEPENDENCY_DIGEST = "d63ff1def5bb9bbef461291b"
EXPECTED_IDENTITY = {
    "path": SOURCE_DIGEST + DEPENDENCY_DIGEST,
    "name": None,
    "category": "car",
    "unit": 1.0,
    "length": None,
    "height": None,
    "up": "+z",
    "front": "+x",
    "paint": ["body"],
    "keep": [],
    "actions": [],
}


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("SITESYNTH_CACHE", str(tmp_path / "cache"))
    for name, content in MODEL_FILES.items():
        (tmp_path / name).write_bytes(content)
    return ModelSource(path=tmp_path / "wedge.obj", category="car", unit="m", up="z", front="x", paint="body")


@pytest.fixture
def legacy_entry_path(tmp_path):
    cache_directory = shutil.copytree(RELEASE_0_5_0_DATA / "model_cache", tmp_path / "cache")
    return cache_directory / "model" / SOURCE_DIGEST / f"{DEPENDENCY_DIGEST}.npz"


def compute_identity(source):
    return source.model_dump(mode="json", context={"digests": True})


def test_identity_is_unchanged_with_empty_cache(source):
    assert compute_identity(source) == EXPECTED_IDENTITY | {"path": SOURCE_DIGEST}


def test_identity_is_unchanged_with_legacy_entry(source, legacy_entry_path):
    assert compute_identity(source) == EXPECTED_IDENTITY


def test_find_cache_entry_ignores_legacy_entry(source, legacy_entry_path):
    assert legacy_entry_path.exists()
    assert source.build_import_request(source.path).find_cache_entry() is None


@pytest.mark.blender
def test_import_writes_new_entry_with_unchanged_identity(source, legacy_entry_path):
    legacy_content = legacy_entry_path.read_bytes()
    (model,) = import_models([source], None).models
    assert model.sizes == [[4, 2, 1]]
    assert model.cache_path != legacy_entry_path
    assert legacy_entry_path.read_bytes() == legacy_content

    legacy_entry_path.unlink()
    assert compute_identity(source) == EXPECTED_IDENTITY
