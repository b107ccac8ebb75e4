"""Selection of a split."""

import pytest
from support.dataset_samples import build_coco_content, write_image, write_text

from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.errors import SitesynthError


def write_splits(directory, split_names):
    write_image(directory / "a.png")
    for name in split_names.split():
        write_text(directory / f"{name}.json", build_coco_content())
    return directory


@pytest.mark.parametrize(
    ("split_names", "split", "default_split", "expected"),
    [
        ("train val test", None, "val", "val"),
        ("train val test", None, "train", "train"),
        ("train val test", "test", "train", "test"),
        ("train test", None, "val", "test"),
        ("train valid", "VAL", "train", "valid"),
        ("train", "train", "val", "train"),
    ],
)
def test_split_selector_selects_matching_split(tmp_path, split_names, split, default_split, expected):
    dataset = read_dataset(write_splits(tmp_path, split_names), split, default_split=default_split)
    assert dataset.path.stem == expected


@pytest.mark.parametrize(
    ("split_names", "split", "default_split", "message"),
    [
        ("train", None, "val", "no val or test split; specify one of these: train"),
        ("val test", None, "train", "no train split; specify one of these: test, val"),
        ("train test", "val", "val", "no split named 'val'; available splits: test, train"),
        ("val2014 val2017", None, "val", "several match val: val2014, val2017"),
    ],
)
def test_split_selector_rejects_missing_or_ambiguous_split(tmp_path, split_names, split, default_split, message):
    with pytest.raises(SitesynthError, match=message):
        read_dataset(write_splits(tmp_path, split_names), split, default_split=default_split)
