"""Loading the photo and calibrating the camera in the panel."""

import json
import tomllib

import bpy
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from support.calibrated_photo import CAMERA, RECTANGLE, RECTANGLE_SIDES, project_ground_points
from support.files import save_image
from support.panel import (
    PARKING_LOT,
    add_cube,
    draw_stroke,
    get_partial_scene,
    get_settings,
    ops,
    project_to_viewport,
    read_background_image,
)
from support.scenes import compute_centroid

from sitesynth.addon.blender.viewport import objects
from sitesynth.addon.core.editor.backdrop import Undistorter
from sitesynth.common.video import open_video_writer

pytestmark = pytest.mark.blender

EXIF_ROTATE_90_CLOCKWISE = 6


def calibrate_from_rectangle():
    draw_stroke("rectangle", *RECTANGLE)
    get_settings().camera.rectangle.sides = RECTANGLE_SIDES


def calibrate_from_points():
    ground_points = [*RECTANGLE, (4, 12), (-3, 5), (5, 2)]
    draw_stroke("point", *ground_points)
    assert "Enter the world coordinates" in get_partial_scene().get_step_error_message("camera")
    for point, (x, y) in zip(get_settings().camera.points, ground_points, strict=True):
        point.place = x, y, 0
    get_settings().camera.points[6].place[0] = 7
    assert get_partial_scene().calibration.outlier_indices == (6,)


def calibrate_from_lines():
    draw_stroke("x", (0, 0), (8, 0), (0, 6), (8, 6))
    draw_stroke("y", (0, 0), (0, 6), (8, 0), (8, 6))
    assert "known length" in get_partial_scene().get_step_error_message("camera")
    draw_stroke("length", (0, 0), (8, 0))
    get_settings().camera.length.metres = 8


def locate_white_marker():
    """Return the centroid of the bright pixels of the viewport's background image."""
    return compute_centroid(read_background_image()[..., 1] > 128)


@pytest.mark.parametrize(
    ("method", "calibrate"),
    [("rectangle", calibrate_from_rectangle), ("points", calibrate_from_points), ("lines", calibrate_from_lines)],
)
def test_calibration_method_recovers_the_camera_and_keeps_its_inputs(method, calibrate, loaded_photo):
    calibrate()
    assert get_settings().camera.method == method
    assert get_partial_scene().camera.position[2] == pytest.approx(8, rel=0.01)
    assert get_partial_scene().camera.focal[0] == pytest.approx(520, rel=0.01)

    camera_table = get_partial_scene().document["camera"]
    get_settings().camera.method = "file"
    assert "Import a calibration file" in get_partial_scene().get_step_error_message("camera")
    get_settings().camera.method = method
    assert get_partial_scene().document["camera"] == camera_table


def test_import_calibration_combines_intrinsics_with_the_drawn_rectangle(project_directory):
    path = project_directory / "lens.json"
    path.write_text(json.dumps({"camera_matrix": CAMERA.intrinsic_matrix.tolist(), "image_size": CAMERA.size}))
    ops.import_calibration(filepath=str(path))
    assert get_settings().camera.method == "rectangle"
    assert get_partial_scene().camera.focal == (520, 520)
    assert get_partial_scene().camera.position[2] == pytest.approx(8, abs=0.01)


@pytest.mark.parametrize(
    ("intrinsics", "render_size"),
    [
        ({"size": [960, 540], "focal": 500, "principal_point": [529.5, 244.5]}, (1920, 1080)),
        ({"size": [704, 576], "focal": [800, 873], "principal_point": [351.5, 307.5]}, (1920, 1080)),
        ({"size": [540, 960], "focal": 750, "principal_point": [294.5, 429.5]}, (500, 500)),
        ({"size": [960, 540], "focal": 500, "distortion": [-0.3, 0.1]}, (500, 500)),
    ],
)
def test_viewport_camera_aligns_with_the_photo(intrinsics, render_size, tmp_path):
    scene_path = tmp_path / "scene.toml"
    camera_table = intrinsics | {"height": 6, "tilt": 20, "pan": 5, "roll": 3}
    scene_path.write_text(
        "format = 1\n[camera]\n" + "".join(f"{key} = {value}\n" for key, value in camera_table.items())
    )
    ops.load_scene(filepath=str(scene_path))
    camera = get_partial_scene().camera
    marker_pixel = np.multiply(camera.size, 0.85).round()
    photo = np.zeros((*camera.size[::-1], 3), np.uint8)
    cv2.circle(photo, marker_pixel.astype(int), 5, (255, 255, 255), -1)
    ops.load_background(filepath=str(save_image(tmp_path / "photo.png", photo)))

    scene = bpy.context.scene
    bpy.context.view_layer.update()
    scene.render.resolution_x, scene.render.resolution_y = render_size
    scene.update_tag()
    world_point = camera.position + 9 * camera.compute_rays(marker_pixel)
    assert project_to_viewport(world_point) == pytest.approx(locate_white_marker(), abs=0.4)


def test_load_background_applies_exif_orientation(tmp_path):
    stored_image = np.zeros((3000, 4000, 3), np.uint8)
    stored_image[190:211, 90:111] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = EXIF_ROTATE_90_CLOCKWISE
    ops.load_background(filepath=str(save_image(tmp_path / "phone.jpg", stored_image, exif=exif)))

    assert get_partial_scene().size == (3000, 4000)
    assert Undistorter.from_partial_scene(get_partial_scene()).pinhole.size == (3000, 4000)
    scale = 4000 / len(read_background_image())
    assert np.add(locate_white_marker(), 0.5) * scale - 0.5 == pytest.approx((2799, 100), abs=1)


def test_load_background_limits_the_output_size_and_rereads_a_modified_file(tmp_path):
    for grey_level in (40, 200):
        path = save_image(tmp_path / "large.jpg", np.full((5400, 7200), grey_level, np.uint8))
        ops.load_background(filepath=str(path))
    corners = np.add(project_ground_points(*RECTANGLE), 0.5) * 15 - 0.5
    ops.draw(tool="rectangle", points=str(corners.tolist()))
    get_settings().camera.rectangle.sides = RECTANGLE_SIDES

    assert get_partial_scene().site.camera.size == (2560, 1920)
    assert read_background_image().mean() == pytest.approx(200, abs=1)
    assert get_partial_scene().camera.position == pytest.approx(CAMERA.position, abs=0.05)


def test_load_background_shows_the_inpainted_median_of_footage(tmp_path):
    for frame_index in range(5):
        frame = np.full((90, 120, 3), 100, np.uint8)
        frame[10:20, 20 * frame_index : 20 * frame_index + 15] = 255  # moving object
        frame[60:70, 50:70] = 255  # static object
        save_image(tmp_path / f"{frame_index}.png", frame)
    ops.load_background(filepath=str(tmp_path))
    assert read_background_image()[:40].max() < 110
    assert read_background_image()[65, 60].min() > 240
    ops.draw(tool="remove", points="[[45, 55], [75, 55], [75, 75], [45, 75]]")
    assert read_background_image().max() < 110

    with open_video_writer(tmp_path / "clip.mp4", 5) as writer:
        for grey_level in (30, 250, 60, 60, 70):
            writer.write(np.full((180, 240, 3), grey_level, np.uint8))
    ops.load_background(filepath=str(tmp_path / "clip.mp4"))
    assert get_partial_scene().size == (120, 90)  # the drawn outline fixes the camera size
    assert read_background_image().mean() == pytest.approx(60, abs=3)


def test_calibration_supports_edit_mode_and_centimetre_units(loaded_photo, tmp_path):
    scene = bpy.context.scene
    scene.unit_settings.scale_length = 0.01
    scene.unit_settings.length_unit = "CENTIMETERS"
    add_cube((0, 0, 0), (1, 1, 1))
    bpy.ops.object.mode_set(mode="EDIT")
    for _ in range(2):
        draw_stroke("rectangle", *RECTANGLE)
        get_settings().camera.rectangle.sides = 800, 600
    assert get_partial_scene().camera.position[2] == pytest.approx(8, abs=0.02)

    get_settings().camera.height = 600
    draw_stroke("cars", *PARKING_LOT)
    ops.spawn()
    ops.save_scene(filepath=str(tmp_path / "scene"))
    assert tomllib.loads((tmp_path / "scene.toml").read_text())["camera"]["height"] == 6.0
    (camera_object,) = (blender_object for blender_object in scene.objects if blender_object.type == "CAMERA")
    assert camera_object.location.z == pytest.approx(600)
    assert len(bpy.data.cameras) == 1
    assert bpy.context.mode == "EDIT_MESH"
    assert scene.unit_settings.scale_length == pytest.approx(0.01)
    assert scene.unit_settings.length_unit == "CENTIMETERS"
    bpy.context.view_layer.update()
    assert 330 < max(spawned.dimensions.x for spawned in objects.list_spawned_objects(scene)) < 650
    bpy.ops.object.mode_set(mode="OBJECT")
