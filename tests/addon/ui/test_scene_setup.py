"""The Set Up from Footage operator."""

import os

import bpy
import numpy as np
import pytest
from support.footage import SyntheticCamera, generate_traffic, write_frame_directory
from support.panel import capture_operator_error, get_partial_scene, get_settings, ops

pytestmark = pytest.mark.blender


def test_set_up_rejects_missing_footage(tmp_path):
    assert "no such file" in capture_operator_error(ops.set_up, filepath=str(tmp_path / "missing"))


@pytest.mark.slow
def test_set_up_loads_an_editable_scene_and_keeps_existing_files(tmp_path, monkeypatch):
    camera = SyntheticCamera(focal=480, height=10, tilt=22)
    rng = np.random.default_rng(0)
    frames = [camera.render_frame(generate_traffic(frame_index), rng) for frame_index in range(12)]
    footage_directory = write_frame_directory(tmp_path / "road", frames)
    (tmp_path / "road.toml").write_text("# handwritten")
    # The Blender application has no training libraries, so hide them from the subprocess.
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['timm'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    assert ops.set_up(filepath=f"{footage_directory}/", category="car") == {"FINISHED"}
    assert (tmp_path / "road.toml").read_text() == "# handwritten"
    assert "car, as specified" in (tmp_path / "road-2.toml").read_text()
    assert get_partial_scene().camera.position[2] == pytest.approx(10, rel=0.15)
    assert not get_partial_scene().get_step_error("populate")

    get_settings().camera.height = 12
    assert get_partial_scene().camera.position[2] == 12
    assert ops.spawn() == {"FINISHED"}
    assert len(bpy.context.scene.objects) > 2
