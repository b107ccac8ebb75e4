"""The live link from the Blender scene's lights and World to the scene file, and the sun's direction."""

import math

import bpy
import numpy as np
import pytest
from support.panel import capture_operator_error, get_partial_scene, get_settings, ops
from support.scene_lights import add_light, set_colour_world, set_hdri_world

from sitesynth.addon.blender.viewport import lights, scene_lighting, state
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.ui.actions import sun
from sitesynth.addon.ui.panels.lighting import list_light_warnings

pytestmark = pytest.mark.blender


def get_light_table():
    return get_partial_scene().document["light"]


def dump_light_digest():
    return get_partial_scene().site.scene.light.model_dump(context={"digests": True})


def test_factory_light_and_world_are_ignored_until_they_are_edited():
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    ops.load_scene(filepath="virat1")
    assert not {"suns", "lamps", "world"} & get_light_table().keys()
    bpy.data.lights["Light"].energy = 500
    bpy.context.scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (0.5, 0.25, 1, 1)
    assert get_light_table()["lamps"][0]["power"] == 500
    assert get_light_table()["world"] == {"colour": [0.5, 0.25, 1]}


def test_file_without_the_link_properties_keeps_its_lighting_until_they_are_enabled(project_directory):
    del bpy.context.scene[scene_lighting.USE_LIGHTS_PROPERTY], bpy.context.scene[scene_lighting.USE_WORLD_PROPERTY]
    add_light("SUN")
    set_colour_world((1, 0, 0))
    get_settings().panel.seed = 1
    assert get_light_table() == {"match": True}
    get_settings().use_scene_lights = True
    assert get_light_table().keys() == {"match", "suns"}


def test_lamps_follow_render_visibility_instancing_and_unit_scale(project_directory):
    scene, collection = bpy.context.scene, bpy.data.collections.new("street lamp")
    add_light("SPOT").hide_render = True
    lamp = add_light("POINT", (0, 0, 600), energy=1e6)
    scene.collection.objects.unlink(lamp)
    collection.objects.link(lamp)
    for x in (100, 300):
        bpy.ops.object.collection_instance_add(collection=collection.name, location=(x, 0, 0))
    scene.unit_settings.scale_length = 0.01
    lamps = get_light_table()["lamps"]
    assert [lamp["position"] for lamp in lamps] == [[1, 0, 6], [3, 0, 6]]
    assert lamps[0]["power"] == 100


def test_renaming_lights_keeps_the_digest(project_directory):
    first_lamp, _ = add_light("AREA", (1, 2, 5)), add_light("SPOT", (3, 2, 5))
    digest = dump_light_digest()
    first_lamp.name = "Zebra crossing"
    assert dump_light_digest() == digest


def test_lights_that_cannot_be_used_in_full_are_named(project_directory):
    add_light("SUN", (0, 1, -1))
    add_light("SPOT").scale = (1, 3, 1)
    assert "suns" not in get_light_table()
    assert list_light_warnings(lights.list_scene_lights(bpy.context.scene)) == [
        "'Spot' is used without its scale",
        "'Sun' is not used: it is not above the horizon",
    ]


def test_saved_scene_file_has_the_lighting_and_loading_it_adds_no_duplicate(project_directory, monkeypatch):
    monkeypatch.setattr("sitesynth.addon.blender.viewport.world._SAMPLE_COUNT", 1)
    add_light("SUN", (1, 1, math.sqrt(2)), energy=3)
    set_hdri_world(rotation_deg=0)
    path = project_directory / "site.toml"
    ops.save_scene(filepath=str(path))
    light = read_scene_config(path).light
    assert (light.suns[0].azimuth, light.suns[0].elevation, light.suns[0].strength) == pytest.approx((45, 45, 3))
    assert light.panorama == state.bake_partial_scene(bpy.context.scene).site.scene.light.panorama
    ops.load_scene(filepath=str(path))
    assert get_partial_scene().site.scene.light == light


def test_missing_environment_texture_is_an_error(project_directory):
    image = set_hdri_world(rotation_deg=0)
    image.source, image.filepath = "FILE", "//deleted.exr"
    assert "World 'World': cannot read the image '//deleted.exr'" in capture_operator_error(ops.preview)


def test_aim_sun_centres_the_random_lights_on_the_builtin_sun(project_directory):
    ops.aim_sun(azimuth=5, elevation=30)
    scene = get_partial_scene().site.scene
    assert (scene.light.azimuth, scene.light.elevation) == (5, 30)
    assert (scene.randomize.lights.azimuth, scene.randomize.lights.elevation) == ((-5, 15), (25, 35))


def test_aim_sun_rotates_a_parented_sun_object(project_directory):
    sun_object = add_light("SUN")
    bpy.ops.object.empty_add(rotation=(0.3, 0.2, 1))
    sun_object.parent = bpy.context.object
    ops.aim_sun(azimuth=120, elevation=25)
    bpy.context.view_layer.update()
    assert sun_object.matrix_world.col[2][:3] == pytest.approx((-0.4532, 0.7849, 0.4226), abs=1e-3)
    assert "randomize" not in get_partial_scene().document


def test_dragged_shadow_tip_gives_the_angles_that_cast_it(project_directory):
    pole, camera = sun.build_sun_pole(bpy.context.scene), get_partial_scene().camera
    ray = pole.compute_shadow_tip(200, 35) - camera.position
    assert pole.compute_sun_angles(camera.position, ray / np.linalg.norm(ray)) == (200, 35)
