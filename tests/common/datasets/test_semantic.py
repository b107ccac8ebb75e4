"""Semantic maps of COCO datasets."""

import numpy as np
from support.dataset_samples import build_coco_content, write_coco_dataset, write_image

from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.datasets.records import IGNORE_INDEX


def test_semantic_file_is_remapped_to_class_indices(tmp_path):
    content = build_coco_content()
    content["images"][0]["semantic_file"] = "semantic/a.png"
    write_image(tmp_path / "semantic/a.png", np.tile(np.array([0, 8, 3, 255], np.uint8), (48, 16)))
    dataset = read_dataset(write_coco_dataset(tmp_path, content))
    assert dataset.semantic_classes == ("background", "car", "lorry")
    assert dataset.images[0].read_semantic_map()[0, :4].tolist() == [0, 2, 1, IGNORE_INDEX]


def test_semantic_map_is_rasterized_from_masks_without_file(tmp_path):
    content = build_coco_content()
    small_lorry = {"image_id": 7, "category_id": 8, "segmentation": [[10, 14, 14, 14, 14, 18, 10, 18]]}
    content["annotations"].insert(0, small_lorry)
    content["annotations"].append({"image_id": 7, "category_id": 3, "bbox": [30, 30, 20, 10], "iscrowd": 1})
    expected = np.zeros((48, 64), np.uint8)
    expected[30:40, 30:50] = IGNORE_INDEX
    expected[12:36, 8:40] = 1
    expected[14:18, 10:14] = 2
    assert np.array_equal(read_dataset(write_coco_dataset(tmp_path, content)).images[0].read_semantic_map(), expected)


def test_semantic_map_is_absent_without_masks(tmp_path):
    content = build_coco_content()
    content["annotations"][0]["segmentation"] = []
    dataset = read_dataset(write_coco_dataset(tmp_path, content))
    assert dataset.semantic_classes == ()
    assert dataset.images[0].read_semantic_map is None
    assert dataset.images[0].annotations[0].mask is None
