"""End-to-end tests of `sitesynth assets`."""

import json
import sys

import numpy as np
import pytest
from PIL import Image
from support.commands import run_cli

from sitesynth.assets.catalogue import build_builtin_library
from sitesynth.common.errors import SitesynthError
from sitesynth.common.visualization import YELLOW
from sitesynth.headless.cli.main import dispatch_command


@pytest.fixture(autouse=True)
def prepare_working_directory(tmp_path, monkeypatch):
    """Change to `tmp_path`, and write the built-in sedan there as a Y-up OBJ file in centimetres."""
    monkeypatch.setenv("SITESYNTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    model = build_builtin_library()["sedan"]
    vertex_lines = [f"v {100 * y} {100 * z} {100 * x}" for x, y, z in model.vertices]
    face_lines = ["f " + " ".join(map(str, triangle)) for triangle in model.triangles + 1]
    (tmp_path / "custom.obj").write_text("\n".join(vertex_lines + face_lines))


@pytest.mark.slow
def test_assets_lists_builtin_models_without_blender(tmp_path):
    code = (
        "import sys; from sitesynth.headless.cli.main import main; "
        "sys.exit(main(['assets', '--json']) or 'bpy' in sys.modules)"
    )
    rows = {row["name"]: row for row in json.loads(run_cli("-P", "-c", code, program=[sys.executable]).stdout)}
    library = build_builtin_library()
    assert list(rows) == list(library.entries)
    sedan_size = [rows["sedan"][dimension] for dimension in ("length", "width", "height")]
    assert sedan_size == pytest.approx(library["sedan"].size, abs=1e-3)
    assert not (tmp_path / "out").exists()


@pytest.mark.blender
@pytest.mark.slow
def test_assets_reports_invalid_file_and_renders_others(tmp_path):
    (tmp_path / "invalid.glb").write_text("not a model")
    result = run_cli("assets", "invalid.glb", "custom.obj", "--json", "--out", "sheet.png", status=1)
    (row,) = json.loads(result.stdout)
    assert [row[key] for key in ("name", "category", "unit", "up", "front")] == ["custom", "car", 0.01, "+y", "+z"]
    assert "sitesynth: error: " in result.stderr
    assert "glTF" in result.stderr.partition("invalid.glb: ")[2]
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    _, arrow_columns = np.nonzero((sheet == YELLOW).all(axis=2))
    assert len(arrow_columns) > 200
    assert arrow_columns.min() > sheet.shape[1] / 2

    (row,) = json.loads(run_cli("assets", "custom.obj", "--json", "--front", "-z", "--length", 5).stdout)
    assert (row["front"], row["length"]) == ("-z", 5)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["custom.obj", "--out", "photo.png"], "is not an earlier contact sheet"),
        (["missing.obj"], r"missing\.obj: no such file"),
        (["photo.png"], r"photo\.png: .*format"),
        (["custom.obj", "--up", "w"], r"up: should be '\+x'"),
        (["--unit", "cm"], "--unit requires a model file"),
    ],
)
def test_assets_rejects_invalid_arguments(tmp_path, arguments, expected_message):
    Image.new("RGB", (3, 2)).save(tmp_path / "photo.png")
    with pytest.raises(SitesynthError, match=expected_message):
        dispatch_command(["assets", *arguments])
    assert Image.open(tmp_path / "photo.png").size == (3, 2)
