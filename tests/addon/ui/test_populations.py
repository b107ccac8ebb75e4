"""Imported models and spawned or pinned objects in the panel."""

import shutil

import bpy
import numpy as np
import pytest
from support.calibrated_photo import CAMERA
from support.files import get_real_data_path, read_json
from support.panel import (
    RESULT_SLOT,
    add_cube,
    capture_operator_error,
    get_partial_scene,
    get_settings,
    ops,
    project_to_viewport,
    read_background_image,
    select_objects,
)

from sitesynth.addon.blender.viewport import objects, state
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec

pytestmark = pytest.mark.blender


def list_spawned_models():
    return [spawned[objects.MODEL_PROPERTY] for spawned in objects.list_spawned_objects(bpy.context.scene)]


def read_render_settings(scene):
    return {name: repr(getattr(scene.render, name)) for name in scene.render.bl_rna.properties.keys()}  # noqa: SIM118


def read_untruncated_cars(label_path, image_width):
    """Return fields 1 to 14 of the KITTI labels of cars with a 3D box that are entirely in the image."""
    rows = [line.split() for line in label_path.read_text().splitlines()]
    cars = np.array([row[1:15] for row in rows if row[0].lower() == "car" and float(row[1]) == 0], float)
    left, right, height = cars[:, 3], cars[:, 5], cars[:, 7]
    return cars[(left > 0) & (right < image_width - 1) & (height > 0)]


def test_reroll_spawns_the_first_frame_and_preserves_user_data(project_directory):
    scene = bpy.context.scene
    cube = add_cube((30, 30, 0), (1, 2, 3))
    user_camera = scene.camera = bpy.data.objects.new("user camera", bpy.data.cameras.new("user camera"))
    render_settings = read_render_settings(scene)

    ops.reroll()
    instances = sample_frame_spec(get_partial_scene().site, 1, 0).instances
    assert get_settings().panel.seed == 1
    assert list_spawned_models() == [instance.model for instance in instances]
    for spawned, instance in zip(objects.list_spawned_objects(scene), instances, strict=True):
        assert project_to_viewport(spawned.location) == pytest.approx(CAMERA.project_points(instance.position), abs=1)

    ops.clear()
    ops.start_over()
    assert set(scene.objects) == {cube}
    assert scene.camera == user_camera
    assert cube.scale[:] == (1, 2, 3)
    assert read_render_settings(scene) == render_settings


def test_unpin_removes_an_object_from_the_document(project_directory):
    ops.place_object(model="cone")
    assert len(get_partial_scene().document["objects"]) == 1
    select_objects(bpy.context.object)
    ops.unpin()
    assert "objects" not in get_partial_scene().document
    assert list_spawned_models() == ["cone"]


@pytest.mark.slow
def test_import_models_fills_the_cache_and_spawn_refills_it(project_directory):
    corrupt_path, model_path = project_directory / "corrupt.glb", project_directory / "brick car.obj"
    corrupt_path.write_text("plain text")
    assert "corrupt.glb: " in capture_operator_error(ops.import_models, filepath=str(corrupt_path))
    add_cube((0, 0, 0.7), (4, 1.8, 1.4))
    bpy.ops.wm.obj_export(filepath=str(model_path))
    ops.import_models(filepath=str(model_path))
    ops.place_object(model="brick-car")
    pinned_object = bpy.context.object
    get_settings().models[0].length = 5
    assert np.ptp([vertex.co.x for vertex in pinned_object.data.vertices]) == pytest.approx(5)
    get_settings().populations[0].models = "imported"
    assert get_partial_scene().library["brick-car"].size[0] == pytest.approx(5)

    shutil.rmtree(get_partial_scene().imported_models[0].cache_path.parent)
    bpy.ops.wm.save_as_mainfile(filepath=str(project_directory / "site.blend"))
    bpy.ops.wm.revert_mainfile()
    assert "press Spawn" in get_partial_scene().get_step_error_message("populate")
    ops.spawn()
    assert list_spawned_models()[0] == "brick-car"


@pytest.mark.slow
def test_use_collection_imports_models_that_the_preview_labels(project_directory):
    collection = bpy.data.collections.new("Crates")
    body = add_cube((40, 0, 0.5), (4.2, 1.7, 1))
    body.name = "buggy"
    cabin = add_cube((0, 0, 0.8), (0.5, 0.9, 0.6))
    cabin.parent = body
    collection.objects.link(body)
    collection.objects.link(cabin)
    assert "save the .blend" in capture_operator_error(ops.use_collection, collection="Crates")
    bpy.ops.wm.save_as_mainfile(filepath=str(project_directory / "site.blend"))
    body.scale.x = 420
    assert "longest side" in capture_operator_error(ops.use_collection, collection="Crates", category="car")
    assert not (project_directory / "site-models").exists()
    body.scale.x = 4.2
    ops.use_collection(collection="Crates", category="car")
    assert get_partial_scene().library["buggy"].size == pytest.approx((4.2, 1.7, 1.6), abs=0.01)
    body.scale.x = 3.5
    ops.use_collection(collection="Crates", category="car")
    assert get_partial_scene().library["buggy"].size[0] == pytest.approx(3.5, abs=0.01)
    assert len(get_settings().models) == 1

    get_settings().populations[0].models = "my-crates"
    get_settings().populations[0].count = 3, 3
    get_settings().randomize.distractors.enabled = False
    ops.spawn()
    assert list_spawned_models() == ["buggy"] * 3
    ops.preview()
    preview = read_background_image(RESULT_SLOT).astype(int)
    outline_mask = (preview[..., 1] > 200) & (preview[..., 0] < 130)
    for spawned in objects.list_spawned_objects(bpy.context.scene):
        x, y = (CAMERA.project_points(spawned.location[:]) * len(preview) / CAMERA.size[1]).astype(int).clip(0)
        assert outline_mask[max(y - 150, 0) : y + 150, max(x - 150, 0) : x + 150].any()
    get_settings().show_labels = False
    unlabelled = read_background_image(RESULT_SLOT)
    assert ((unlabelled[..., 1] > 200) & (unlabelled[..., 0] < 130)).mean() < outline_mask.mean() / 10
    get_settings().show_labels = True
    assert np.array_equal(read_background_image(RESULT_SLOT), preview)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dataset_name", "frame_name", "calibration_directory"),
    [("rope3d", "frame", "denorm"), ("kitti/training", "000008", "calib")],
)
def test_objects_pinned_at_real_3d_boxes_match_the_real_labels(
    dataset_name, frame_name, calibration_directory, tmp_path
):
    root = get_real_data_path(dataset_name)
    ops.load_background(filepath=str(next(root.glob(f"image_2/{frame_name}.*"))))
    ops.import_calibration(filepath=str(root / calibration_directory / f"{frame_name}.txt"))
    camera = get_partial_scene().camera
    model_size = get_partial_scene().library["sedan"].size
    cars = read_untruncated_cars(root / "label_2" / f"{frame_name}.txt", camera.size[0])
    for *_, height, width, length, x, y, z, rotation_y in cars:
        ops.place_object(model="sedan")
        pinned = bpy.context.object
        forward = (np.cos(rotation_y), 0, -np.sin(rotation_y)) @ camera.rotation
        pinned.location = (x, y, z) @ camera.rotation + camera.position
        pinned.scale = (length, width, height) / model_size
        pinned.rotation_euler.z = np.arctan2(forward[1], forward[0])
    settings = get_settings()
    settings.panel.frames = 1
    settings.panel.out = str(tmp_path)
    settings.output.val_share = 0
    settings.randomize.textures.share = 0
    ops.generate()

    annotations = read_json(tmp_path / "train.json")["annotations"]
    ious = []
    for annotation in annotations:
        car = cars[annotation["instance_id"] - 1]
        real_min, real_max, rotation_y = car[3:5], car[5:7], car[13]
        box_min, box_size = np.reshape(annotation["full_bbox"], (2, 2))
        intersection = np.maximum(np.minimum(box_min + box_size, real_max) - np.maximum(box_min, real_min), 0).prod()
        ious.append(intersection / (box_size.prod() + (real_max - real_min).prod() - intersection))
        assert intersection / box_size.prod() > 0.85  # the model is inside the real car's box
        yaw_error = (annotation["yaw_camera"] + np.degrees(rotation_y) + 90 + 180) % 360 - 180
        assert abs(yaw_error) < 2
    assert len(annotations) >= 0.8 * len(objects.list_pinned_objects(bpy.context.scene)) >= 3
    # The thresholds are low because Rope3D's 2D boxes enclose its projected 3D boxes.
    assert np.median(ious) > 0.65
    assert min(ious) > 0.55


@pytest.mark.slow
def test_custom_category_is_offered_to_regions_and_populations(project_directory):
    model_path, settings = project_directory / "cube.obj", get_settings()
    add_cube((0, 0, 45), (60, 60, 90))
    bpy.ops.wm.obj_export(filepath=str(model_path))
    message = capture_operator_error(ops.import_models, filepath=str(model_path), category="Kühl_box, A")
    assert "the real size is ambiguous" in message
    ops.import_models(filepath=str(model_path), length=2)
    ops.import_models(filepath=str(model_path), category="Kühl_box, A", height=0.9)
    ops.add_population()
    settings.regions[0].categories = {"car", "kühl box, a"}
    assert settings.populations[1].category == "kühl box, a"
    assert get_partial_scene().site.category_ids == {"car": 1, "kühl box, a": 8}

    settings.models[0].recolour = True
    shutil.rmtree(get_partial_scene().imported_models[0].cache_path.parent)
    state.invalidate_caches()
    ops.spawn()
    assert get_partial_scene().library["cube"].size == pytest.approx((0.6, 0.6, 0.9))
    assert "cube" in list_spawned_models()


def test_place_object_adds_a_movable_object_at_the_3d_cursor_and_respawns_around_it(project_directory):
    scene = bpy.context.scene
    ops.spawn()
    scene.cursor.location = objects.list_spawned_objects(scene)[0].location
    ops.place_object(model="sedan")
    pinned_object = bpy.context.object
    assert pinned_object.location[:] == pytest.approx(scene.cursor.location[:], abs=0.001)
    assert not any(pinned_object.lock_location)
    distances = [(spawned.location - pinned_object.location).length for spawned in objects.list_spawned_objects(scene)]
    assert min(distances) > 1
