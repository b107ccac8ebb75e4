"""The panel's lists: selecting, renaming, hiding, excluding and removing entries."""

import bpy
import pytest
from support.panel import (
    PARKING_LOT,
    add_cube,
    capture_operator_error,
    draw_stroke,
    get_partial_scene,
    get_settings,
    ops,
)

from sitesynth.addon.core.editor.entry_flags import ENTRY_LISTS
from sitesynth.addon.core.editor.strokes import list_strokes

pytestmark = [pytest.mark.blender, pytest.mark.usefixtures("drawn_entries")]


@pytest.fixture
def drawn_entries(project_directory):
    draw_stroke("remove", (0, 10), (2, 10), (2, 12))
    draw_stroke("ignore", (0, 20), (3, 20), (3, 25))
    draw_stroke("ground", (-20, -3), (20, -3), (20, 40), (-20, 40))
    draw_stroke("wall", (-5, 15), (2, 15))
    draw_stroke("pole", (9, 5), (9, 5, 4))
    draw_stroke("lane", (-5, 8), (9, 8))
    draw_stroke("people", *PARKING_LOT)
    add_cube((4, 16, 1), (2, 2, 2))
    ops.add_meshes()


def get_lists():
    return get_settings().lists


def list_items():
    return [item for list_name in ENTRY_LISTS for item in getattr(get_lists(), list_name)]


def list_titles(list_name):
    return [item.title for item in getattr(get_lists(), list_name)]


def dump_run_settings():
    """Return the settings whose digests a dataset must match in order to resume."""
    return get_partial_scene().site.scene.model_dump(mode="json", context={"digests": True})


def test_lists_have_descriptive_default_titles():
    assert list_titles("backgrounds") == ["photo.png"]
    assert list_titles("areas") == ["Paint Out 1", "Ignore 1"]
    assert list_titles("layout") == ["Ground", "Wall 1", "Pole 1", "Cube"]
    assert list_titles("regions") == ["Car Region 1", "Lane 2", "Person Region 3"]
    assert list_titles("populations") == ["Car", "Person"]


def test_renaming_and_hiding_in_the_viewport_keep_the_run_settings():
    expected_settings = dump_run_settings()
    for index, item in enumerate(list_items()):
        item.title = f"Entry {index}"
        item.hide_viewport = True
    assert [item.title for item in list_items()] == [f"Entry {index}" for index in range(12)]
    assert dump_run_settings() == expected_settings
    assert list_strokes(get_partial_scene(), "ground map") == []
    assert get_partial_scene().visible_scene.valid_regions == []


def test_empty_title_restores_the_default():
    get_lists().regions[1].title = "North"
    get_lists().regions[1].title = " "
    assert list_titles("regions")[1] == "Lane 2"


@pytest.mark.parametrize(
    ("list_name", "index"), [("areas", 0), ("layout", 0), ("layout", 3), ("regions", 0), ("populations", 1)]
)
def test_excluding_an_entry_equals_removing_it(list_name, index):
    item = getattr(get_lists(), list_name)[index]
    initial_settings = dump_run_settings()
    item.hide_render = True
    excluded_settings = dump_run_settings()
    assert excluded_settings != initial_settings
    item.hide_render = False
    assert dump_run_settings() == initial_settings
    ops.remove(address=item.address)
    assert dump_run_settings() == excluded_settings


def test_edits_and_errors_refer_to_the_right_entry_after_an_excluded_one():
    get_lists().regions[0].hide_render = True
    get_lists().regions[2].title = "Plaza"
    ops.edit_points(address="regions.1", points="[[10, 300], [400, 300]]")
    assert get_partial_scene().site.scene.regions[0].pixels == ((10, 300), (400, 300))
    get_settings().regions[2].yaw = "north"
    assert "Ground Map: 'Plaza', yaw" in capture_operator_error(ops.spawn)


def test_scene_file_keeps_titles_and_omits_excluded_entries(tmp_path):
    get_lists().regions[0].hide_render = True
    get_lists().regions[1].title = 'North "A"'
    get_lists().regions[1].hide_viewport = True
    get_lists().layout[0].title = "Asphalt"
    expected_settings = dump_run_settings()
    ops.save_scene(filepath=str(tmp_path / "site.toml"))
    ops.load_scene(filepath=str(tmp_path / "site.toml"))
    assert list_titles("regions") == ['North "A"', "Person Region 2"]
    assert list_titles("layout") == ["Asphalt", "Wall 1", "Pole 1", "Cube"]
    assert dump_run_settings() == expected_settings


def test_selection_moves_between_lists_and_to_the_neighbour_of_a_removed_entry():
    lists = get_lists()
    lists.active_layout_index = 1
    assert get_settings().chosen == "layout.walls.0"
    assert get_settings().step == "layout"
    assert lists.active_regions_index == -1
    ops.remove(address="layout.walls.0")
    assert get_settings().chosen == "layout.occluders.0"


def test_layout_list_follows_the_deletion_of_a_mesh_object():
    bpy.ops.object.delete()
    bpy.context.view_layer.update()
    assert list_titles("layout") == ["Ground", "Wall 1", "Pole 1"]


def test_undo_restores_a_removed_entry_with_its_title():
    get_lists().regions[1].title = "North"
    bpy.ops.ed.undo_push(message="rename")
    ops.remove(address="regions.1")
    bpy.ops.ed.undo_push(message="remove")
    bpy.ops.ed.undo()
    assert list_titles("regions") == ["Car Region 1", "North", "Person Region 3"]
