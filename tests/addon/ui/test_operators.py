"""Behaviour that all operators share: error reports and undo."""

import bpy
import numpy as np
import pytest
from support.calibrated_photo import RECTANGLE, RECTANGLE_SIDES, project_ground_points, write_photo
from support.files import save_image
from support.panel import (
    PARKING_LOT,
    capture_operator_error,
    draw_stroke,
    get_partial_scene,
    get_settings,
    ops,
    read_background_image,
)

from sitesynth.addon.blender.viewport import objects
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.ui import operators

pytestmark = pytest.mark.blender


def test_operators_support_undo():
    names_without_undo = {cls.get_name() for cls in operators.CLASSES if "UNDO" not in cls.bl_options}
    assert names_without_undo == {"cancel", "install_training", "remove_training"}  # they do not edit the .blend


def test_operators_report_the_first_incomplete_step(tmp_path):
    assert "Load a photo" in capture_operator_error(ops.generate)
    ops.load_background(filepath=str(write_photo(tmp_path / "photo.png")))
    triangle = "[[1, 1], [9, 1], [9, 9]]"
    assert "Camera: Draw a rectangle" in capture_operator_error(ops.draw, tool="cars", points=triangle)
    draw_stroke("rectangle", *RECTANGLE)
    for index, side_m in enumerate(RECTANGLE_SIDES):
        assert "Camera: Enter the two side lengths" in capture_operator_error(ops.spawn)
        get_settings().camera.rectangle.sides[index] = side_m
    assert "Ground Map: Draw a region" in capture_operator_error(ops.spawn)
    draw_stroke("people", *PARKING_LOT)
    ops.remove(address="populations.0")
    assert "Populate: Add a population" in capture_operator_error(ops.preview)
    ops.add_population(category="car")
    assert "no region for 'car'" in capture_operator_error(ops.spawn)
    get_settings().regions[0].categories = {"car", "person"}
    assert ops.spawn() == {"FINISHED"}


def test_operators_reject_invalid_files_without_changes(project_directory, tmp_path):
    corrupt_image, user_scene = tmp_path / "notes.jpg", tmp_path / "user.toml"
    corrupt_image.write_text("plain text")
    user_scene.write_text("# handwritten\n")
    wide_image = save_image(tmp_path / "wide.png", np.zeros((100, 400, 3), np.uint8))
    for operator, path, expected_message in (
        (ops.load_background, tmp_path / "missing.jpg", "no such file"),
        (ops.load_background, corrupt_image, "notes.jpg: not an image"),
        (ops.load_background, wide_image, "aspect ratio of the scene (480x360), got 400x100"),
        (ops.import_calibration, corrupt_image, "notes.jpg"),
        (ops.load_scene, user_scene, "format version"),
        (ops.save_scene, user_scene, "not saved from this panel"),
    ):
        assert expected_message in capture_operator_error(operator, filepath=str(path))
    assert user_scene.read_text() == "# handwritten\n"


def test_operators_reject_invalid_arguments_without_changes(project_directory):
    for operator, properties, expected_message in (
        (ops.draw, {"tool": "bays", "points": "[[1, 2]]"}, "needs 4 points, got 1"),
        (ops.draw, {"tool": "lane", "points": "1, 2, nan"}, "points must be a list"),
        (ops.draw, {"tool": "lane", "points": "[[1, 2], [3]]"}, "points must be a list"),
        (ops.draw, {"tool": "lanes", "points": "[[1, 2]]"}, "nearest is 'lane'"),
        (ops.edit_points, {"address": "regions.7", "points": "[[1, 2]]"}, "a drawn shape, got 'regions.7'"),
        (ops.remove, {"address": "regions.7"}, "an existing entry, got 'regions.7'"),
        (ops.pin, {}, "select one or more spawned"),
        (ops.unpin, {}, "select one or more pinned"),
        (ops.add_meshes, {}, "select one or more mesh"),
        (ops.cancel, {}, "no job is running"),
        (ops.use_collection, {"collection": "Cars"}, "a collection of this file, got 'Cars'"),
    ):
        assert expected_message in capture_operator_error(operator, **properties)


@pytest.mark.parametrize("preset", ["full", "natural", "baseline", "default"])
def test_use_preset_matches_the_command_line_after_another_preset(preset):
    ops.load_scene(filepath="virat2")
    ops.use_preset(preset="baseline")
    ops.use_preset(preset=preset)
    assert get_partial_scene().site.scene == read_scene_config("virat2", [{"randomize": {"preset": preset}}])


def test_undo_reverts_spawn_and_draw(project_directory):
    bpy.ops.ed.undo_push(message="initial")
    ops.draw("EXEC_DEFAULT", True, tool="lane", points=str(project_ground_points((-5, 8), (9, 8))))
    bpy.ops.ed.undo_push(message="draw")
    ops.spawn()
    bpy.ops.ed.undo_push(message="spawn")

    bpy.ops.ed.undo()
    assert not objects.list_spawned_objects(bpy.context.scene)
    assert len(get_settings().regions) == 2
    while len(get_settings().regions) == 2:
        bpy.ops.ed.undo()
    assert len(get_partial_scene().site.regions) == 1
    assert read_background_image().shape == (360, 480, 3)
