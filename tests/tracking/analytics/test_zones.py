from dataclasses import replace

import numpy as np
import pytest
from support.traffic import CAMERA, build_scene

from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.editor.document import convert_scene_to_document
from sitesynth.addon.core.editor.scene_writer import write_scene
from sitesynth.common.errors import SitesynthError
from sitesynth.tracking.analytics.zones import build_zones

LINE = {"name": "Zufahrt Süd", "pixels": [[100, 300], [800, 320]]}


def test_build_zones_keeps_shapes_at_their_pixels_under_a_refined_camera():
    bays = {"heading": "bays", "world": [[-5, 20], [5, 20], [5, 25], [-5, 25]], "bays": 4}
    scene = build_scene(lines=[LINE, {"world": [[0, 15], [0, 30]]}], regions=[bays])
    camera = replace(CAMERA, position=CAMERA.position * 2).resize((480, 270))
    zones = build_zones(scene, camera)
    line_points = np.pad(zones.lines[LINE["name"]] / 2, ((0, 0), (0, 1)))
    assert CAMERA.project_points(line_points) == pytest.approx(np.array(LINE["pixels"]))
    assert zones.lines["line 2"] == pytest.approx(np.array([[0, 30], [0, 60]]))
    assert list(zones.bays) == ["R1-1", "R1-2", "R1-3", "R1-4"]
    assert zones.bays["R1-1"].bounds == pytest.approx((-10, 40, -5, 50))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([LINE, LINE], "each name must be unique, got 'Zufahrt Süd'"),
        ([{"pixels": [[0, -90], [900, -90]]}], "lines.1: the line has zero length in view"),
        ([LINE, {"world": [[0, -5], [9, -5]]}], "lines.2: the line has zero length in view"),
        ([{"pixels": [[9, 300], [9, 300]]}], "lines.1: the line has zero length in view"),
    ],
)
def test_build_zones_rejects_unusable_lines(lines, message):
    with pytest.raises(SitesynthError, match=message):
        build_zones(build_scene(lines=lines), CAMERA)


def test_lines_do_not_change_the_settings_that_identify_a_run():
    with_lines, without_lines = (
        scene.model_dump(mode="json", context={"digests": True}) for scene in (build_scene(lines=LINE), build_scene())
    )
    assert with_lines == without_lines
    assert "lines" not in build_scene().model_dump()


def test_lines_survive_loading_and_saving_in_the_panel(tmp_path):
    scene = build_scene(lines=[LINE])
    write_scene(convert_scene_to_document(scene), tmp_path / "scene.toml")
    assert read_scene_config(tmp_path / "scene.toml").lines == scene.lines
