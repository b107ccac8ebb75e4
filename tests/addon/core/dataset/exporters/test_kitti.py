import itertools

import cv2
import numpy as np
import pytest
from support.fisheye import build_fisheye_camera
from support.rope3d import project_rope3d_box
from support.stored_datasets import copy_dataset, edit_index, export_directory

from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles
from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.errors import SitesynthError

BOX = [20, 20, 30, 16]
SIZE_M = np.array([4.6, 1.9, 2.1])
YAWS_DEG = range(5, 360, 50)


def export_vans(tmp_path, camera):
    """Export a frame with a van of each yaw at the world's origin."""
    root = copy_dataset("finished", tmp_path / "dataset")
    fields = {"bbox": BOX, "truncation": 0, "occlusion": 0, "box_3d": {"centre": [0, 0, 1.05], "size": SIZE_M.tolist()}}
    with edit_index(root / "val.json") as content:
        (image,) = content["images"]
        image["camera"] = camera.to_json()
        content["annotations"] = [
            {"id": yaw, "image_id": image["id"], "category_id": 3, "yaw": yaw} | fields for yaw in YAWS_DEG
        ]
    export_directory(root, tmp_path / "kitti", "kitti")
    return tmp_path / "kitti"


def build_camera(pan, tilt, roll):
    """Build a camera 30 m from the origin, which is off its optical axis."""
    rotation = rotation_from_angles(pan, tilt, roll)
    return Camera((96, 54), (900, 910), (47.5, 26.5), rotation, rotation.T @ (4, -2, -30))


@pytest.mark.parametrize("angles", [(0, 0, 0), (130, 25, -6), (-40, 85, 3), (10, 40, 180)])
def test_3d_boxes_reproject_with_intrinsics_and_ground_plane(tmp_path, angles):
    camera = build_camera(*angles)
    directory = export_vans(tmp_path, camera) / "training"
    projection = np.loadtxt(directory / "calib/000003.txt", usecols=range(1, 13), skiprows=2, max_rows=1).reshape(3, 4)
    ground_plane = np.loadtxt(directory / "denorm/000003.txt")
    labels = np.loadtxt(directory / "label_2/000003.txt", usecols=range(8, 15))
    assert projection.tolist() == [[900, 0, 47.5, 0], [0, 910, 26.5, 0], [0, 0, 1, 0]]
    for yaw, label in zip(YAWS_DEG, labels, strict=True):
        corners = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0, 1)))) * SIZE_M
        corners = corners @ cv2.Rodrigues(np.radians([0, 0, yaw]))[0].T
        pixels = project_rope3d_box(label[:3], label[3:6], label[6], projection, ground_plane)
        np.testing.assert_allclose(pixels, camera.project_points(corners), atol=0.3)
        assert np.append(label[3:6], 1) @ ground_plane == pytest.approx(0, abs=0.01)


def test_labels_are_read_back_unchanged(tmp_path):
    camera = build_camera(130, 50, -6)
    (record,) = read_dataset(export_vans(tmp_path, camera), "val").images
    vans = record.get_objects(["van"])
    bearing = np.degrees(np.arctan2(-camera.position[1], -camera.position[0]))
    assert [van.box for van in vans] == [tuple(BOX)] * len(YAWS_DEG)
    assert [van.yaw for van in vans] == pytest.approx([(yaw - bearing) % 360 for yaw in YAWS_DEG], abs=0.3)


def test_fisheye_dataset_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(SitesynthError, match="cannot describe a fisheye camera"):
        export_vans(tmp_path, build_fisheye_camera())
    assert not (tmp_path / "kitti").exists()
