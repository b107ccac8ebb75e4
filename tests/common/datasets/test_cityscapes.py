"""The Cityscapes reader."""

import numpy as np
import pytest
from support.dataset_samples import list_categories_and_ignore_flags, write_cityscapes_dataset

from sitesynth.common.categories import normalize_category
from sitesynth.common.datasets.cityscapes import read_cityscapes_split
from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.datasets.records import IGNORE_INDEX
from sitesynth.common.errors import SitesynthError


def test_cityscapes_reader_reads_instances_and_group_components(tmp_path):
    image = read_dataset(write_cityscapes_dataset(tmp_path)).images[0]
    expected_categories = [("person", True), ("person", True), ("car", False), ("lorry", False)]
    assert list_categories_and_ignore_flags(image) == expected_categories
    assert [annotation.box for annotation in image.annotations[:2]] == [(0, 0, 4, 4), (60, 0, 4, 4)]
    assert [annotation.instance_id for annotation in image.annotations] == [24, 24, 26000, 27003]


def test_cityscapes_reader_reads_semantic_map_and_void_mask(tmp_path):
    dataset = read_dataset(write_cityscapes_dataset(tmp_path))
    semantic_map = dataset.images[0].read_semantic_map()
    class_names = [dataset.semantic_classes[semantic_map[pixel]] for pixel in ((0, 0), (0, 30), (20, 20), (44, 40))]
    assert class_names == ["person", "road", "car", "lorry"]
    caravan_pixel, ego_vehicle_pixel = (44, 0), (44, 20)
    assert semantic_map[caravan_pixel] == IGNORE_INDEX
    assert semantic_map[ego_vehicle_pixel] == IGNORE_INDEX
    void_mask = dataset.images[0].read_void_mask()
    assert not void_mask[caravan_pixel]
    assert void_mask[ego_vehicle_pixel]
    assert void_mask.sum() == 8 * 16


def test_cityscapes_reader_uses_official_classes(tmp_path):
    labels = [label for label in pytest.importorskip("cityscapesscripts.helpers.labels").labels if label.id >= 0]
    instance_map = np.array([[label.id * 1000 if label.hasInstances else label.id for label in labels]], np.uint16)
    dataset = read_dataset(write_cityscapes_dataset(tmp_path, [instance_map]))
    evaluated = [label for label in labels if not label.ignoreInEval]
    assert dataset.semantic_classes == tuple(normalize_category(label.name) for label in evaluated)
    assert dataset.category_ids == {
        normalize_category(label.name): label.id for label in evaluated if label.hasInstances
    }
    assert dataset.images[0].read_semantic_map().tolist() == [[label.trainId for label in labels]]


def test_cityscapes_reader_reads_annotations_lazily(tmp_path):
    write_cityscapes_dataset(tmp_path, [np.full((8, 8), instance_id, np.uint16) for instance_id in (26000, 7001)])
    image = read_dataset(tmp_path).images[1]
    with pytest.raises(SitesynthError, match=r"000001_000019_gtFine_instanceIds\.png: the value 7001 is not"):
        len(image.annotations)


def test_cityscapes_reader_rejects_unlabelled_test_split(tmp_path):
    with pytest.raises(SitesynthError, match="withholds"):
        read_dataset(write_cityscapes_dataset(tmp_path, [np.ones((8, 8), np.uint16)], "test"))


def test_read_cityscapes_split_returns_no_images_for_absent_split(tmp_path):
    assert not read_cityscapes_split(write_cityscapes_dataset(tmp_path), "train").images
