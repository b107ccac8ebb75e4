"""Custom categories in index files, merges and exports."""

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from support.stored_datasets import (
    add_frame,
    copy_dataset,
    edit_index,
    export_directory,
    finalize_indexes,
    read_labels,
    remove_frame,
    remove_indexes,
    write_custom_dataset,
)

from sitesynth.addon.core.dataset.merge import merge_datasets
from sitesynth.addon.core.dataset.reader import DatasetReader
from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.errors import SitesynthError

UNSAFE_NAME = "../<b>grün</b>, \"a\": 'b' & #c"


@pytest.fixture(scope="module")
def custom_runs(tmp_path_factory):
    """Two read-only runs, in each of which the custom category has id 8."""
    directory = tmp_path_factory.mktemp("custom")
    return [write_custom_dataset(directory / "a", "traffic cone"), write_custom_dataset(directory / "b", UNSAFE_NAME)]


def read_category_ids(path):
    return {category["name"]: category["id"] for category in COCO(path).cats.values()}


def list_boxes(root, category):
    return [box for _, labels in read_labels(root).values() for name, box in labels if name == category]


def test_index_names_custom_category_and_omits_record_keys(custom_runs):
    root = custom_runs[1]
    assert read_category_ids(root / "train.json") == {"car": 1, UNSAFE_NAME: 8}
    assert b"custom_categories" not in (root / "train.json").read_bytes()
    assert b"<b>" not in (root / "report.html").read_bytes()


def test_merge_renumbers_annotations_and_semantic_masks(custom_runs, tmp_path):
    merge_datasets(custom_runs, tmp_path)
    assert read_category_ids(tmp_path / "train.json") == {"car": 1, UNSAFE_NAME: 8, "traffic cone": 9}
    for frame in DatasetReader(tmp_path):
        semantic_mask = np.asarray(Image.open(tmp_path / frame.image["semantic_file"]))
        for annotation in frame.annotations:
            if not annotation["iscrowd"]:
                assert frame.get_category(annotation) in frame.image["labelled_categories"]
                assert set(semantic_mask[frame.mask(annotation)]) == {annotation["category_id"]}


def test_merged_frames_are_no_negatives_for_custom_categories_of_other_runs(custom_runs, tmp_path):
    builtin_run = copy_dataset("finished", tmp_path / "builtin")
    merge_datasets([builtin_run, custom_runs[0]], tmp_path / "first")
    merge_datasets([tmp_path / "first", custom_runs[1]], tmp_path / "second")
    images = read_dataset(tmp_path / "second" / "train.json").images
    expected = [{"traffic cone", UNSAFE_NAME}, {"person", UNSAFE_NAME}, {"person", "traffic cone"}]
    assert {image.unlabelled_categories for image in images} == set(map(frozenset, expected))
    with pytest.raises(SitesynthError, match="--categories car 'traffic cone'"):
        export_directory(tmp_path / "second", tmp_path / "export", "coco")


def test_merge_of_shards_equals_the_whole_run(custom_runs, tmp_path):
    shards = [write_custom_dataset(tmp_path / name, "traffic cone") for name in ("even", "odd")]
    for shard_index, shard in enumerate(shards):
        for frame_index in (1 - shard_index, 3 - shard_index):
            remove_frame(shard, frame_index)
        remove_indexes(shard)
        finalize_indexes(shard, expected_count=4)
    merge_datasets(shards, tmp_path / "merged")
    assert (tmp_path / "merged" / "train.json").read_bytes() == (custom_runs[0] / "train.json").read_bytes()


def test_extension_keeps_a_category_that_was_renamed_in_place(tmp_path):
    root = write_custom_dataset(tmp_path / "run", "traffic cone")
    box_count = len(list_boxes(root, "traffic cone"))
    for path in (root / "train.json", root / "val.json"):
        path.write_text(path.read_text().replace("traffic cone", "pylon"))
    add_frame(root, 4)
    finalize_indexes(root)
    assert DatasetReader(root).categories == ["car", "pylon"]
    assert len(list_boxes(root, "pylon")) > box_count


def test_merge_keeps_an_added_category_whose_id_another_run_uses(custom_runs, tmp_path):
    edited_run = copy_dataset("finished", tmp_path / "edited")
    with edit_index(edited_run / "train.json") as content:
        content["categories"].append({"id": 8, "name": "dog"})
        content["annotations"][0]["category_id"] = 8
    merge_datasets([edited_run, custom_runs[0]], tmp_path / "merged")
    assert list_boxes(tmp_path / "merged", "dog") == list_boxes(edited_run, "dog")
    assert read_category_ids(tmp_path / "merged" / "train.json")["traffic cone"] == 8


@pytest.mark.parametrize("format", ["coco", "yolo", "kitti", "voc"])
def test_export_preserves_any_category_name(custom_runs, tmp_path, format):
    result = export_directory(custom_runs[1], tmp_path, format)
    images = [image for split in ("train", "val") for image in read_dataset(tmp_path, split=split).images]
    categories = [annotation.category for image in images for annotation in image.annotations]
    assert categories.count(UNSAFE_NAME) == result.object_counts[UNSAFE_NAME] > 0


@pytest.mark.parametrize(
    ("format", "pattern", "expected"),
    [("coco", "*_train.json", '"name": "truck"'), ("yolo", "data.yaml", "0: truck"), ("voc", "*.xml", ">truck<")],
)
def test_export_names_lorries_as_coco_does(tmp_path, format, pattern, expected):
    root = copy_dataset("finished", tmp_path / "run")
    for name in ("train.json", "val.json"):
        with edit_index(root / name) as content:
            content["categories"][0]["name"] = "lorry"
    export_directory(root, tmp_path / "export", format, categories=["truck"])
    assert expected in min((tmp_path / "export").rglob(pattern)).read_text()
