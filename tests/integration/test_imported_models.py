"""Imported models in the `generate` and `assets` commands."""

import json
import shutil

import pytest
from support.commands import get_blender_application, run_cli
from support.files import ROOT, read_json
from support.model_import import CAR_SIZE_M, ensure_samples
from support.scenes import SMALL_SCENE

pytestmark = [pytest.mark.blender, pytest.mark.slow]


@pytest.fixture
def sample_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SITESYNTH_CACHE", str(tmp_path_factory.mktemp("cache")))
    return ensure_samples(tmp_path_factory)


def test_generate_uses_imported_model_and_detects_changed_file(sample_directory, tmp_path):
    shutil.copy(sample_directory / "formats/metres.glb", tmp_path / "custom.glb")
    scene_text = SMALL_SCENE.replace("count = [2, 5]", 'count = 2\nmodels = "custom"')
    (tmp_path / "scene.toml").write_text(scene_text + '[[models]]\npath = "custom.glb"')
    arguments = ["generate", "--scene", "scene.toml", "--frames", 1, "--out", "run", "--set", "populations.2.count=0"]
    assert "custom: car, 4.20 x 1.80 x 1.50 m" in run_cli(*arguments, cwd=tmp_path).stderr
    indexes = [read_json(tmp_path / "run" / f"{split}.json") for split in ("train", "val")]
    assert {annotation["model"] for index in indexes for annotation in index["annotations"]} == {"custom"}

    shutil.copy(sample_directory / "sign.glb", tmp_path / "custom.glb")
    assert "models differs" in run_cli(*arguments, cwd=tmp_path, status=1).stderr


@pytest.mark.application
@pytest.mark.network
def test_assets_imports_models_in_blender_application(sample_directory):
    program = [get_blender_application(), "-b", "-P", ROOT / "headless/generate.py", "--"]
    paths = [sample_directory / "formats/y-up-cm.obj", sample_directory / "walker.glb"]
    output = run_cli("assets", *paths, "--json", program=program).stdout
    rows, _ = json.JSONDecoder().raw_decode(output[output.index("[\n") :])
    assert [rows[0][key] for key in ("length", "width", "height")] == pytest.approx(CAR_SIZE_M, abs=0.005)
    assert len(rows) == 9
