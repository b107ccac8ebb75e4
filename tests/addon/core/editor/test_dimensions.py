import numpy as np
import pytest
from support.calibrated_photo import CAMERA, RECTANGLE, RECTANGLE_SIDES, project_ground_points

from sitesynth.addon.core.editor.dimensions import find_dimension_handle
from sitesynth.addon.core.editor.partial_scene import PartialScene

RECTANGLE_TABLE = {"pixels": project_ground_points(*RECTANGLE), "sides": RECTANGLE_SIDES}
PARTIAL_SCENE = PartialScene(
    {
        "camera": {"size": CAMERA.size, "rectangle": RECTANGLE_TABLE},
        "layout": {"walls": [{"pixels": project_ground_points((0, 9), (6, 9)), "height": 2, "base": 1}]},
        "regions": [
            {"heading": "lane", "world": [[2, -50], [2, 500]], "width": 3},
            {"heading": "lane", "world": [[2, 0], [2, 9]], "hide_viewport": True},
            {"heading": "lane", "world": [[2, 0], [2, 0]]},
            {"world": RECTANGLE},
        ],
    }
)


def test_handle_is_on_top_of_a_wall():
    handle = find_dimension_handle(PARTIAL_SCENE, ("layout", "walls", 0))
    assert handle.key_path == ("layout", "walls", 0, "height")
    assert handle.position[1:] == pytest.approx((9, 3), abs=0.01)


def test_handle_is_on_the_edge_of_a_lane_inside_the_image():
    handle = find_dimension_handle(PARTIAL_SCENE, ("regions", 0))
    assert handle.position[[0, 2]] == pytest.approx((3.5, 0))
    pixel = CAMERA.project_points(handle.position)
    assert ((pixel > 0) & (pixel < CAMERA.size)).all()


@pytest.mark.parametrize("key_path", [("regions", 1), ("regions", 2), ("regions", 3), ("regions", 9), ("",)])
def test_other_entries_have_no_handle(key_path):
    assert find_dimension_handle(PARTIAL_SCENE, key_path) is None


@pytest.mark.parametrize("key_path", [("layout", "walls", 0), ("regions", 0)])
def test_compute_length_inverts_the_position(key_path):
    handle = find_dimension_handle(PARTIAL_SCENE, key_path)
    for length_m in np.random.default_rng(0).uniform(0.1, 20, 10):
        ray_direction = handle.origin + length_m * handle.axis - CAMERA.position
        assert handle.compute_length(CAMERA.position, ray_direction) == pytest.approx(length_m)
    assert handle.compute_length(CAMERA.position, -handle.axis) is None
