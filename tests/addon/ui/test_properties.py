"""The properties that are bound to the document."""

import math

import pytest
from support.panel import get_partial_scene, get_settings

from sitesynth.addon.core.editor.applicability import is_key_applicable
from sitesynth.addon.core.editor.schema import list_table_keys
from sitesynth.addon.ui.properties.tooltips import TOOLTIPS

pytestmark = [pytest.mark.blender, pytest.mark.usefixtures("project_directory")]


def test_tooltips_cover_all_keys_of_the_settings_tables():
    randomization_tables = [f"randomize.{name}" for name in list_table_keys("randomize")]
    for table_path in ("light", "weather", "output", *randomization_tables):
        linked_keys = {"suns", "lamps", "world"} if table_path == "light" else set()  # edited as Blender's own data
        assert set(TOOLTIPS[table_path]) == set(list_table_keys(*table_path.split("."))) - linked_keys, table_path


def test_range_property_clamps_to_limit_and_moves_the_other_bound():
    lights = get_settings().randomize.lights
    assert tuple(lights.count) == (1, 3)
    lights.count[0] = 20
    lights.strength[1] = 0.2
    light_config = get_partial_scene().site.scene.randomize.lights
    assert light_config.count == (8, 8)
    assert light_config.strength == (0.2, 0.2)


def test_float_property_stores_no_float32_noise():
    get_settings().randomize.lights.tint = 0.1
    assert get_partial_scene().site.scene.randomize.lights.tint == 0.1


def test_length_property_clamps_to_a_positive_value():
    get_settings().regions[0].width = -5
    assert get_partial_scene().site.scene.regions[0].width > 0


def test_boolean_property_reads_the_document():
    assert get_settings().light.match


def test_checkbox_property_sets_the_initial_value():
    get_settings().weather.use_lamps = True
    assert get_partial_scene().site.scene.weather.vehicle_lights_probability == 1


def test_resolution_property_keeps_the_aspect_ratio():
    get_settings().output.size[0] = 240
    assert get_partial_scene().site.scene.size == (240, 180)


def test_list_property_parses_numbers_and_reports_invalid_items():
    get_settings().regions[0].yaw = "90, 270"
    assert get_partial_scene().site.scene.regions[0].yaw == (90, 270)
    get_settings().regions[0].yaw = "north"
    assert "regions.1.yaw" in get_partial_scene().get_step_error_message("ground map")


def test_angle_property_shows_radians_and_stores_degrees():
    lights = get_settings().randomize.lights
    lights.elevation = 12.3456789, 80
    lights.elevation_radians[1] = math.radians(89.9)
    assert lights.bl_rna.properties["elevation_radians"].unit == "ROTATION"
    assert lights.elevation_radians[0] == pytest.approx(math.radians(12.3456789))
    assert get_partial_scene().site.scene.randomize.lights.elevation == (12.34568, 89.9)


@pytest.mark.parametrize(
    ("region", "expected_keys"),
    [
        ({}, {"inside", "yaw"}),
        ({"yaw": [90]}, {"inside", "yaw", "jitter"}),
        ({"categories": ["person"]}, {"yaw"}),
        ({"heading": "lane"}, {"width", "queue", "jitter"}),
        ({"heading": "bays"}, {"bays", "jitter"}),
    ],
)
def test_region_shows_only_the_fields_that_apply(region, expected_keys):
    keys = {key for key in TOOLTIPS["regions"] if is_key_applicable({"regions": [region]}, ("regions", 0), key)}
    assert keys == {"categories", "density", *expected_keys}
