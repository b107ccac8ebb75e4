from dataclasses import replace

import numpy as np
import pytest
import shapely
from support.driving_frames import CAR, LabelledBox, SyntheticStreet, require_cityscapes_root
from support.files import get_real_data_path
from support.insertion import build_stereo_spawn_map

from sitesynth.addon.core.insertion.sources.cityscapes import build_default_ego_mask
from sitesynth.addon.core.insertion.sources.discovery import open_source_dataset
from sitesynth.addon.core.insertion.spawn_map import build_spawn_map
from sitesynth.common.categories import CITYSCAPES_CLASS_IDS
from sitesynth.common.datasets.cityscapes_layout import compute_class_map

GROUND_CLASS_IDS = [CITYSCAPES_CLASS_IDS[name] for name in ("ground", "road", "sidewalk", "parking", "terrain")]


@pytest.mark.parametrize("slope", [0.06, -0.025])
def test_spawn_map_follows_slope_and_kerb(slope, tmp_path):
    street = SyntheticStreet((CAR,), slope)
    spawn_map = build_stereo_spawn_map(tmp_path, street=street)
    x, y, z = spawn_map.points[spawn_map.free_mask].T
    assert x.max() > 35
    assert y.max() > 4.5
    assert np.percentile(abs(z - street.compute_ground_height(x, y)), 95) < 0.05


def test_spawn_map_excludes_top_of_low_wall(tmp_path):
    low_wall = LabelledBox(CITYSCAPES_CLASS_IDS["wall"], (9, -3, 0), (14, 0, 0.45), (90, 90, 90))
    spawn_map = build_stereo_spawn_map(tmp_path, street=SyntheticStreet((low_wall,)))
    x, y, _ = spawn_map.points[spawn_map.free_mask].T
    assert len(x) > 1000
    assert not shapely.contains_xy(shapely.box(8.8, -3.2, 14.2, 0.2), x, y).any()


def test_spawn_map_height_matches_real_kitti_boxes():
    dataset = open_source_dataset(get_real_data_path("kitti"), "train")
    height_errors = []
    for frame_name in dataset.list_frame_names():
        frame = dataset.read_frame(frame_name).frame
        spawn_map = build_spawn_map(frame)
        bottom_centres = frame.boxes[:, ::2].mean(axis=1)
        height_errors += [abs(spawn_map.project_to_ground(x, y)[2] - z) for x, y, z in bottom_centres if 6 < x < 30]
    assert len(height_errors) > 10
    assert np.median(height_errors) < 0.1


def test_spawn_map_from_real_disparity_matches_withheld_labels():
    dataset = open_source_dataset(require_cityscapes_root(), "train")
    for frame_name in dataset.list_frame_names()[:4]:
        frame = dataset.read_frame(frame_name).frame
        spawn_map = build_spawn_map(
            replace(frame, instance_ids=None, exclusion_mask=build_default_ego_mask(frame.image))
        )
        free_points = spawn_map.points[spawn_map.free_mask & (spawn_map.distances < 45)]
        x, y = frame.camera.project_points(free_points).astype(int).T
        assert len(free_points) > 1000
        assert np.isin(compute_class_map(frame.instance_ids[y, x]), GROUND_CLASS_IDS).mean() >= 0.98
