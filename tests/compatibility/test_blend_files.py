"""A .blend file that was set up through the panel of release 0.5.0.

site.blend has a synthetic photo, a rectangle calibration with inactive line inputs, a wall, a layout mesh, two
regions, a population, two pinned objects and non-default settings. scene.toml is the scene file that 0.5.0 saved from
it, and identifiers.txt lists the operators and properties that 0.5.0 registered.
"""

import shutil

import bpy
import pytest
from support.files import RELEASE_0_5_0_DATA
from support.panel import (
    empty_blend_file,
    get_partial_scene,
    get_settings,
    iter_rna_properties,
    ops,
    read_background_image,
    registered_addon,
)

from sitesynth.addon.blender.viewport import camera, layout, objects
from sitesynth.addon.core.editor.scene_writer import build_generate_arguments

__all__ = ["empty_blend_file", "registered_addon"]  # autouse fixtures

DATA_DIRECTORY = RELEASE_0_5_0_DATA / "blend"
pytestmark = [pytest.mark.blender, pytest.mark.skipif(bpy.app.version < (4, 5), reason="saved by Blender 4.5")]


@pytest.fixture
def opened_directory(tmp_path, empty_blend_file):
    directory = shutil.copytree(DATA_DIRECTORY, tmp_path / "project")
    bpy.ops.wm.open_mainfile(filepath=str(directory / "site.blend"))
    return directory


def test_save_scene_writes_the_same_file_as_release_0_5_0(opened_directory):
    scene_path = opened_directory / "scene.toml"
    scene_path.write_text(scene_path.read_text().splitlines()[0])  # the header comment allows overwriting
    ops.save_scene(filepath=str(scene_path))
    assert scene_path.read_text() == (DATA_DIRECTORY / "scene.toml").read_text()


def test_open_restores_objects_and_completes_all_steps(opened_directory):
    scene = bpy.context.scene
    assert get_partial_scene().find_first_incomplete_step() == ""
    assert len(bpy.data.cameras) == 1
    assert camera.find_camera(scene).location.z == pytest.approx(8, abs=0.05)
    assert read_background_image().shape == (360, 480, 3)
    assert [pinned[objects.MODEL_PROPERTY] for pinned in objects.list_pinned_objects(scene)] == ["cone", "cone"]
    assert [mesh_object.name for mesh_object in layout.list_layout_meshes(scene)] == ["Kiosk"]
    assert ops.spawn() == {"FINISHED"}


def test_open_restores_panel_settings(opened_directory):
    settings = get_settings()
    assert settings.chosen == "regions.1"
    assert settings.step == "ground map"
    assert not settings.show_grid
    assert settings.regions[0].inside == "centre"
    assert settings.regions[1].queue == pytest.approx(0.4)
    assert settings.randomize.textures.share == 0.25
    assert settings.output.images == "png"
    assert build_generate_arguments(get_partial_scene().document) == [
        "--seed=7",
        "--frames=12",
        f"--out={opened_directory / 'dataset'}",
        "--device=cpu",
        "--workers=1",
    ]


def test_open_restores_driving_settings(opened_directory):
    settings = bpy.context.scene.sitesynth_street
    assert tuple(settings.people) == (2, 4)
    assert settings.case == "crossing"
    assert settings.pose == "running"


def test_open_restores_the_inputs_of_an_inactive_calibration_method(opened_directory):
    get_settings().camera.method = "lines"
    assert len(get_partial_scene().document["camera"]["lines"]["x"]) == 2


def test_identifiers_of_release_0_5_0_are_registered(opened_directory):
    scene = bpy.context.scene
    rna_types = {f"scene.{name}": getattr(scene, name).bl_rna for name in ("sitesynth", "sitesynth_street")}
    rna_types |= {f"ops.sitesynth.{name}": getattr(ops, name).get_rna_type() for name in dir(ops)}
    identifiers = set(rna_types)
    for name, rna_type in rna_types.items():
        identifiers |= {identifier for identifier, _ in iter_rna_properties(rna_type, f"{name}.")}
    assert set((DATA_DIRECTORY / "identifiers.txt").read_text().split()) <= identifiers
