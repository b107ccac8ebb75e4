"""The frame of Rendered shading, compared with the dataset."""

import bpy
import numpy as np
import pytest
from support.blender_window import wait_until
from support.panel import get_settings, ops
from support.scene_lights import add_light, set_sky_world

from sitesynth.addon.blender.viewport.world import bake_world_table, describe_world
from sitesynth.addon.ui.actions.rendered_view import RenderedView
from sitesynth.common.images import read_image

pytestmark = pytest.mark.blender


@pytest.fixture
def view():
    rendered_view = RenderedView()
    yield rendered_view
    rendered_view.stop_process()


def wait_for_frame(view):
    def update_view():
        view.update_frame(bpy.context.scene)
        return not view.is_outdated

    wait_until(update_view, "the rendered frame")
    return view.frame


def test_incomplete_scene_names_its_step(loaded_photo, view):
    assert wait_for_frame(view) is None
    assert view.error_message.startswith("Camera: ")


@pytest.mark.slow
def test_rendered_view_follows_edits_and_equals_the_first_frame_of_the_dataset(project_directory, view):
    settings = get_settings()
    settings.populations[0].count = 0, 0
    settings.randomize.distractors.enabled = settings.randomize.textures.enabled = False
    settings.panel.frames, settings.panel.out = 1, str(project_directory / "dataset")
    ops.place_object(model="cone")
    sun_object = add_light("SUN", (1, 0, 1), energy=3)
    add_light("SPOT", (2, 3, 6), energy=500)
    first_frame = wait_for_frame(view)
    assert wait_for_frame(view) is first_frame
    sun_object.rotation_euler.z += 2
    image = wait_for_frame(view).image
    assert not np.array_equal(image, first_frame.image)
    ops.generate()
    assert np.array_equal(image, read_image(next((project_directory / "dataset" / "images").iterdir())))


def test_world_description_changes_with_an_edit_but_not_with_a_bake(monkeypatch):
    monkeypatch.setattr("sitesynth.addon.blender.viewport.world._SAMPLE_COUNT", 1)
    set_sky_world(strength=1)
    world = bpy.context.scene.world
    description = describe_world(world)
    bake_world_table(world, frame_number=1)
    assert describe_world(world) == description
    world.node_tree.nodes["Sky Texture"].sun_rotation = 1
    assert describe_world(world) != description
