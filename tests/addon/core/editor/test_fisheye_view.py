"""The viewport's geometry over a fisheye photo."""

import numpy as np
import pytest
import shapely
from support.files import save_image
from support.fisheye import SIZE, build_fisheye_camera, draw_circular_image, project_with_opencv

from sitesynth.addon.core.config.conversion import build_camera
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.editor.backdrop import Undistorter
from sitesynth.addon.core.editor.fisheye_view import project_segments
from sitesynth.addon.core.editor.partial_scene import PartialScene


def test_segment_follows_its_curve_on_the_photo():
    camera, end_points = build_fisheye_camera(), np.array([(-45.0, 3, 0), (45, 2, 0)])
    curve = shapely.multilinestrings(project_segments(camera, end_points)[:, :2].reshape(-1, 2, 2))
    expected_pixels = project_with_opencv(camera.to_json(), np.linspace(*end_points, 500))
    assert shapely.distance(curve, shapely.points(expected_pixels)).max() < 0.1


def test_panel_and_scene_file_detect_the_same_image_circle(tmp_path):
    photo = draw_circular_image(SIZE, (330, 236, 220))
    photo_path, scene_path = save_image(tmp_path / "photo.png", photo), tmp_path / "scene.toml"
    scene_path.write_text(
        'format = 1\n[camera]\nsize = [640, 480]\nmodel = "fisheye"\nheight = 3\ntilt = 90\n'
        '[[backgrounds]]\npath = "photo.png"\n'
    )
    camera_table = {"size": list(SIZE), "model": "fisheye", "height": 3, "tilt": 90}
    partial_scene = PartialScene({"format": 1, "camera": camera_table, "backgrounds": [{"path": str(photo_path)}]})

    camera = partial_scene.camera
    assert camera.to_json() == build_camera(read_scene_config(scene_path).camera).to_json()
    assert (*camera.principal_point, camera.focal[0] * np.pi / 2) == pytest.approx((330, 236, 220), abs=1)
    assert Undistorter.from_partial_scene(partial_scene).undistort_image(photo) is photo
