"""Scene files and .blend files in the panel."""

import json
import shutil

import bpy
import numpy as np
import pytest
from support.calibrated_photo import read_label_files, write_photo
from support.commands import run_cli
from support.files import save_image
from support.panel import (
    RESULT_SLOT,
    add_cube,
    capture_operator_error,
    draw_stroke,
    get_settings,
    ops,
    read_background_image,
    select_objects,
)

from sitesynth.addon.blender.viewport import DOCUMENT_PROPERTY, objects, state
from sitesynth.addon.core.config.loader import list_builtin_scenes, read_scene_config

pytestmark = pytest.mark.blender

HANDWRITTEN_SCENE = """
format = 1
Camera = {size = [480, 360], focal = 520.123456789, height = 8, tilt = 28, principal-point = [240, 181]}
backgrounds = {path = "photo.png"}
remove = [{boxes = [[1, 2, 30, 40]], only = "photo*"}]
regions = [{mask = "mask.png", yaw = 90}]
objects = [{model = "cone", pixel = [200.123456, 200], scale = 2}, {model = "suv", world = [1.00001, 14]}]
randomize = {preset = "no-lights", camera = true}
light = {sun = 0.5}
layout.meshes = [{vertices = [[0, 20, 0], [3, 20, 0], [0, 20.123456, 3]], triangles = [[0, 1, 2]]}]
"""


def read_scene_identity(source):
    """Return the settings of a scene, with each input path replaced by the digest of its content."""
    return read_scene_config(source).model_dump(context={"digests": True})


def test_newer_or_corrupt_document_is_rejected_until_reset(project_directory):
    scene = bpy.context.scene
    scene[DOCUMENT_PROPERTY] = json.dumps(json.loads(scene[DOCUMENT_PROPERTY]) | {"format": state.FORMAT_VERSION + 1})
    assert "newer" in capture_operator_error(ops.spawn)
    scene[DOCUMENT_PROPERTY] = "{"
    assert DOCUMENT_PROPERTY in capture_operator_error(ops.spawn)
    ops.start_over()
    assert DOCUMENT_PROPERTY not in scene
    assert not scene.objects


def test_load_and_save_scene_round_trip(tmp_path):
    write_photo(tmp_path / "photo.png")
    save_image(tmp_path / "mask.png", np.full((360, 480), 255, np.uint8))
    (tmp_path / "handwritten.toml").write_text(HANDWRITTEN_SCENE)
    saved_path = tmp_path / "saved" / "scene.toml"
    for source in (*list_builtin_scenes(), tmp_path / "handwritten.toml"):
        ops.load_scene(filepath=str(source))
        ops.save_scene(filepath=str(saved_path))
        assert read_scene_identity(saved_path) == read_scene_identity(source)
    assert 'path = "../photo.png"' in saved_path.read_text()


@pytest.mark.slow
def test_generate_gives_the_same_labels_from_panel_moved_blend_and_scene_file(project_directory, tmp_path):
    draw_stroke("wall", (2, 2), (6, 2))
    select_objects(add_cube((9, 8, 1), (1, 1, 2)))
    ops.add_meshes()
    panel_settings = get_settings().panel
    panel_settings.seed = 5
    panel_settings.frames = 2
    panel_settings.workers = 1
    ops.spawn()
    car = objects.list_spawned_objects(bpy.context.scene)[0]
    car.location = 3, 9, 0
    car.rotation_euler.z = np.radians(40)
    select_objects(car)
    ops.pin()

    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "first.blend"))
    bpy.ops.wm.save_as_mainfile(filepath=str(project_directory / "site.blend"))
    ops.generate()
    ops.save_scene(filepath=str(project_directory / "site.toml"))
    bpy.ops.wm.save_mainfile()
    assert (project_directory / "dataset" / "sheet.jpg").exists()
    assert read_background_image(RESULT_SLOT).shape[1] > 1000
    for record_path in (project_directory / "dataset" / "frames").iterdir():
        pinned_annotation = json.loads(record_path.read_text().splitlines()[1])
        assert pinned_annotation["box_3d"]["centre"][:2] == [3, 9]
        assert pinned_annotation["yaw"] == 40

    moved_directory = shutil.move(project_directory, tmp_path / "moved ü")
    bpy.ops.wm.open_mainfile(filepath=str(moved_directory / "site.blend"))
    assert get_settings().panel.out == "//dataset"
    get_settings().randomize.lights.enabled = False
    message = capture_operator_error(ops.generate)
    assert "cannot resume" in message
    assert "randomize" in message
    get_settings().randomize.lights.enabled = True
    ops.new_folder()
    ops.generate()
    run_cli("generate", "--scene", moved_directory / "site.toml", "--seed", 5, "--frames", 2, "--out", tmp_path / "cli")

    expected_labels = read_label_files(moved_directory / "dataset")
    assert read_label_files(moved_directory / "dataset-2") == expected_labels
    assert read_label_files(tmp_path / "cli") == expected_labels
