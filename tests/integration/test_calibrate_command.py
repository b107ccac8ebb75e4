"""End-to-end tests of `sitesynth calibrate`."""

import json
import tomllib
from typing import NamedTuple

import numpy as np
import pytest
from PIL import ExifTags, Image
from support.calibration_inputs import (
    CAMERA,
    CORRESPONDENCES,
    INTRINSICS,
    assert_matches_camera,
    format_point_table,
    project_to_pixels,
    write_calibration_inputs,
)

from sitesynth.addon.core.config.conversion import build_camera
from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles
from sitesynth.common.cli import logger
from sitesynth.common.errors import SitesynthError
from sitesynth.headless.cli.main import dispatch_command

RECTANGLE_CORNERS = CAMERA.project_points([(-8, 12, 0), (1, 12, 0), (1, 25, 0), (-8, 25, 0)])
LINE_OPTIONS = [
    argument
    for axis, corner_indices in {"x": [0, 1], "X": [3, 2], "y": [0, 3], "Y": [1, 2]}.items()
    for argument in ("--line", axis, *RECTANGLE_CORNERS[corner_indices].ravel())
]
VERTICAL_OPTION = ["--vertical", *np.ravel(project_to_pixels((-4, 16, 0), (-4, 16, 2))), 2]
EXIF_ROTATE_CLOCKWISE = 6


class CommandOutput(NamedTuple):
    stdout: str
    log: str


@pytest.fixture
def run_calibrate(tmp_path, capsys, caplog, monkeypatch):
    """Return a function that runs the command in this process, in `tmp_path` with the calibration inputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    write_calibration_inputs(tmp_path)

    def run_command(*arguments):
        caplog.clear()
        dispatch_command(["calibrate", *map(str, arguments)])
        return CommandOutput(capsys.readouterr().out, caplog.text)

    return run_command


@pytest.mark.parametrize(
    "arguments",
    [
        ["camera.json"],
        ["--points", "points.csv", "--image", "view.png"],
        ["intrinsics.json", "--points", "points.csv"],
        ["intrinsics.json", "--height", 8, "--tilt", 25, "--pan", 20],
        ["--size", "640x360", "--focal", 500, "--tilt", 25, "--pan", 20, *VERTICAL_OPTION],
    ],
)
def test_calibrate_json_and_toml_describe_camera(run_calibrate, arguments):
    assert_matches_camera(json.loads(run_calibrate(*arguments, "--json").stdout))
    scene = build_scene_config([{"format": 1}, tomllib.loads(run_calibrate(*arguments).stdout)])
    assert_matches_camera(build_camera(scene.camera).to_json())


@pytest.mark.parametrize(
    "arguments",
    [
        ["--rectangle", *RECTANGLE_CORNERS.ravel(), 9, 13],
        [*LINE_OPTIONS, "--length", *RECTANGLE_CORNERS[2:].ravel(), 9],
    ],
    ids=["rectangle", "lines"],
)
def test_calibrate_estimates_focal_length_and_height(run_calibrate, arguments):
    result = json.loads(run_calibrate(*arguments, "--size", "640x360", "--json").stdout)
    _, _, height = -np.transpose(result["R"]) @ result["t"]
    assert result["K"][0][0] == pytest.approx(500, abs=1e-3)
    assert height == pytest.approx(8, abs=1e-3)
    assert result["errors"] == pytest.approx([0, 0, 0, 0], abs=1e-3)


def test_calibrate_reports_missing_inputs(run_calibrate, tmp_path):
    (tmp_path / "matrix.json").write_text(json.dumps({"K": INTRINSICS["K"]}))
    output = run_calibrate("matrix.json", "--json")
    result = json.loads(output.stdout)
    assert result["K"] == INTRINSICS["K"]
    assert [result[key] for key in ("R", "t", "width", "height")] == [None] * 4
    assert "height and tilt" in output.log
    assert "--image" in output.log


def test_calibrate_marks_outlier_in_report_and_overlay(run_calibrate, tmp_path):
    rows = CORRESPONDENCES.copy()
    rows[1, 0] += 25
    (tmp_path / "points.csv").write_text(
        format_point_table(rows, "u,v,x,y,z,name", "{0},{1},{2},{3},{4},post {number}")
    )
    output = run_calibrate("--points", "points.csv", "--image", "view.png", "--overlay", "overlay.png")
    assert [line.split()[2] for line in output.stdout.splitlines() if "post 2  OUTLIER" in line] == ["25.00"]
    assert "point 2 is a" in output.log
    red, _, _ = Image.open("overlay.png").getpixel(tuple(rows[1, :2].round().astype(int).tolist()))
    assert red > 200


def test_calibrate_overlay_replaces_only_earlier_overlay(run_calibrate):
    arguments = ["--points", "points.csv", "--image", "view.png", "--overlay"]
    for _ in range(2):
        run_calibrate(*arguments, "overlay.png")
    with pytest.raises(SitesynthError, match="not an earlier overlay"):
        run_calibrate(*arguments, "view.png")


def test_calibrate_applies_exif_orientation(run_calibrate, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = EXIF_ROTATE_CLOCKWISE
    Image.new("L", (4000, 3000)).save("phone.jpg", exif=exif)
    camera = Camera((3000, 4000), (3000, 3000), (1499.5, 1999.5), rotation_from_angles(0, 50, 0), np.array([0, 0, 6.0]))
    pixels = np.array([(2799, 100), (200, 300), (300, 3800), (2700, 3700), (1500, 2000), (900, 1200)])
    rays = camera.compute_rays(pixels)
    ground_points = camera.position - 6 * rays / rays[:, 2:]
    (tmp_path / "points.csv").write_text(format_point_table(np.hstack([pixels, ground_points])))

    result = json.loads(run_calibrate("--points", "points.csv", "--image", "phone.jpg", "--json").stdout)
    assert (result["width"], result["height"]) == (3000, 4000)
    projected = np.array(result["K"]) @ (np.array(result["R"]) @ ground_points[0] + result["t"])
    assert projected[:2] / projected[2] == pytest.approx(pixels[0], abs=0.01)
