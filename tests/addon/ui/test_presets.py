"""Saved presets, through Blender's own preset operators."""

import bpy
import numpy as np
import pytest
from support.files import save_image
from support.panel import get_partial_scene, get_settings, ops

pytestmark = pytest.mark.blender


@pytest.fixture(autouse=True)
def preset_directory(tmp_path, monkeypatch):
    """Keep the presets out of the user's Blender profile."""
    monkeypatch.setattr(bpy.utils, "user_resource", lambda *arguments, **options: str(tmp_path))


def apply_preset(path, table_name):
    bpy.ops.script.execute_preset(filepath=str(path), menu_idname=f"SITESYNTH_PT_{table_name}_presets")


def test_preset_restores_set_and_unset_keys(project_directory, tmp_path):
    settings = get_settings()
    settings.weather.wet = 0.3, 0.9
    settings.randomize.lights.tint = 0.4
    ops.add_files(address="randomize.textures.files", filepath=str(project_directory / "photo.png"))
    expected_scene = get_partial_scene().site.scene
    ops.add_weather_preset(name="Rain")
    ops.add_randomize_preset(name="Tinted")

    settings.weather.wet = 0, 0
    settings.weather.use_lamps = True
    ops.use_preset(preset="baseline")
    ops.remove(address="randomize.textures.files.0")
    apply_preset(tmp_path / "Rain.py", "weather")
    apply_preset(tmp_path / "Tinted.py", "randomize")
    assert get_partial_scene().site.scene == expected_scene


def test_output_preset_adapts_the_resolution_to_another_photo(loaded_photo, tmp_path):
    get_settings().output.size[0] = 240
    get_settings().output.images = "png"
    ops.add_output_preset(name="Small")
    ops.start_over()
    ops.load_background(filepath=str(save_image(tmp_path / "wide.png", np.zeros((100, 400, 3), np.uint8))))
    apply_preset(tmp_path / "Small.py", "output")
    assert get_partial_scene().document["output"] == {"size": [240, 60], "images": "png"}
