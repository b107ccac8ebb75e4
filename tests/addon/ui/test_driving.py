"""Inserting objects into a driving frame in the panel."""

import bpy
import numpy as np
import pytest
from support import driving_frames
from support.driving_frames import CAR, STREET, make_cityscapes_path, write_cityscapes
from support.files import read_json
from support.panel import RESULT_SLOT, capture_operator_error, ops, project_to_viewport, read_background_image

from sitesynth.addon.blender.viewport import driving_frame, objects
from sitesynth.addon.ui.actions import jobs
from sitesynth.common.images import read_image

pytestmark = pytest.mark.blender

_, CAR_MIN_CORNER, CAR_MAX_CORNER, _ = CAR


@pytest.fixture
def driving_scene(tmp_path):
    ops.load_frame(filepath=str(make_cityscapes_path(write_cityscapes(tmp_path / "in"), "leftImg8bit", "0")))
    bpy.context.scene.sitesynth_street.pose = "running"
    return bpy.context.scene


def read_layer_vertices(scene, layer_name):
    return np.array([vertex.co for vertex in driving_frame.find_layer(scene, layer_name).data.vertices])


def has_point_under_car(points):
    is_inside = (points[:, :2] > np.subtract(CAR_MIN_CORNER[:2], 0.2)) & (points[:, :2] < CAR_MAX_CORNER[:2])
    return is_inside.all(axis=1).any()


def read_inserted_annotations(dataset_directory):
    annotations = read_json(dataset_directory / "train.json")["annotations"]
    return [annotation for annotation in annotations if annotation["inserted"]]


def test_load_frame_creates_a_scene_with_camera_point_cloud_and_maps(driving_scene, tmp_path):
    assert len(bpy.data.scenes) == 2
    assert not bpy.data.scenes["Scene"].objects
    assert abs(read_background_image().astype(int) - STREET.camera_view[0]).mean() < 2
    assert project_to_viewport((14, -3, 1)) == pytest.approx(driving_frames.project_point((14, -3, 1)), abs=0.3)
    cloud_points, spawn_points, collision_points = (
        read_layer_vertices(driving_scene, layer_name) for layer_name in driving_frame.LAYER_NAMES
    )
    assert (abs(cloud_points[:, 0] - CAR_MIN_CORNER[0]) < 0.05).sum() > 1000  # the rear of the car
    assert len(spawn_points) > 4000
    assert has_point_under_car(collision_points)
    assert not has_point_under_car(spawn_points)

    ops.load_frame(filepath=str(driving_frames.write_kitti(tmp_path / "kitti") / "training/image_2/000000.png"))
    assert len(bpy.data.scenes) == 2
    assert len(driving_scene.objects) == 4
    assert read_background_image().shape[:2] == (188, 620)


@pytest.mark.slow
def test_render_frame_uses_moved_objects_and_augment_all_uses_spawned_ones(driving_scene, tmp_path):
    driving_scene.sitesynth_street.people = 2, 2
    driving_scene.sitesynth_street.out = str(tmp_path / "out")
    ops.spawn_in_frame(reroll=True)
    moved_person, deleted_person = spawned_objects = objects.list_spawned_objects(driving_scene)
    spawned_placements = [(spawned[objects.MODEL_PROPERTY], spawned.location[:2]) for spawned in spawned_objects]
    bpy.data.objects.remove(deleted_person)
    moved_person.location.xy = 15, 4.2
    moved_person.rotation_euler.z = np.pi / 2

    ops.render_frame()
    assert jobs.current_job.result_message == "Inserted 1 object. Saved in town_0"
    (annotation,) = read_inserted_annotations(tmp_path / "out" / "town_0")
    assert annotation["box_3d"]["centre"][:2] == pytest.approx((15, 4.2))
    assert annotation["yaw"] == pytest.approx(90)
    assert moved_person.location.z == pytest.approx(driving_frames.KERB_HEIGHT, abs=0.03)
    saved_image = read_image(make_cityscapes_path(tmp_path / "out" / "town_0", "leftImg8bit", "0"))
    assert abs(read_background_image(RESULT_SLOT).astype(int) - saved_image).mean() < 2

    ops.augment_all()
    annotations = read_inserted_annotations(tmp_path / "out" / "all")
    for annotation, (model_name, position) in zip(annotations, spawned_placements, strict=True):
        assert annotation["model"] == model_name
        assert annotation["box_3d"]["centre"][:2] == pytest.approx(position, abs=2e-3)


def test_driving_operators_reject_invalid_input(driving_scene, tmp_path):
    assert "press Spawn first" in capture_operator_error(ops.render_frame)
    assert "set the output directory" in capture_operator_error(ops.augment_all)
    assert "Cityscapes" in capture_operator_error(ops.load_frame, filepath=str(tmp_path / "photo.png"))
    ops.spawn_in_frame()
    objects.list_spawned_objects(driving_scene)[0].rotation_euler.x = 0.5
    assert "tilted" in capture_operator_error(ops.render_frame)
    driving_scene.sitesynth_street.people = 5, 2
    assert "min <= max, got [5, 2]" in capture_operator_error(ops.spawn_in_frame)
