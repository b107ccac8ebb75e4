"""Extraction of training patches, and validation of the datasets."""

import shutil

import pytest
from PIL import Image
from support.adaptation import delete_annotations, edit_json, write_domain_datasets

from sitesynth.adaptation.config import TrainAdapterConfig
from sitesynth.adaptation.data.domains import read_training_data
from sitesynth.adaptation.pipelines import train_adapter
from sitesynth.common.errors import SitesynthError


@pytest.fixture(autouse=True)
def datasets(tmp_path):
    write_domain_datasets(tmp_path)


def read_data(directory, real_name="real", categories=()):
    return read_training_data(directory / "synthetic", directory / real_name, categories, crop_size=32)


def add_wrong_size_instance_map(directory):
    Image.new("I;16", (96, 64)).save(directory / "ids.png")
    edit_json(directory / "train.json", lambda coco: coco["images"][1].update(instances_file="ids.png"))


def build_coco_edit(edit):
    return lambda directory: edit_json(directory / "train.json", edit)


def build_rle_edit(**values):
    return build_coco_edit(lambda coco: coco["annotations"][2]["segmentation"].update(values))


def build_image_replacement(name, mode, size):
    return lambda directory: Image.new(mode, size).save(directory / "images" / name)


CORRUPTIONS_BY_MESSAGE = {
    "no instance mask of": build_coco_edit(lambda coco: coco["annotations"].clear()),
    r"annotations\[2\]: the mask size must be .*\[128, 192\], got \[64, 96\]": build_rle_edit(size=[64, 96]),
    r"ids\.png: expected 192x128 pixels, got 96x64": add_wrong_size_instance_map,
    r"002\.png: expected 192x128 pixels, got 96x64": build_image_replacement("002.png", "RGB", (96, 64)),
    r"annotations\[2\]: the mask counts must be": build_rle_edit(counts=[5, 5]),
    r"annotations\[2\]: the mask counts must be run lengths": build_rle_edit(counts="0oooo1"),
    "no image has the id 4": build_coco_edit(lambda coco: coco["images"].pop()),
    r"003\.png is missing": lambda directory: (directory / "images" / "003.png").unlink(),
    r"001\.png: not an image": lambda directory: (directory / "images" / "001.png").write_text("text"),
    "at most 7680x4320 pixels, got 8000x4400": build_image_replacement("001.png", "1", (8000, 4400)),
    r"train\.json: .*JSON": lambda directory: (directory / "train.json").write_text("{"),
    "no such file or directory": shutil.rmtree,
}


@pytest.mark.parametrize("domain", ["synthetic", "real"])
@pytest.mark.parametrize("message", CORRUPTIONS_BY_MESSAGE)
def test_train_adapter_rejects_invalid_dataset_before_writing(tmp_path, domain, message):
    CORRUPTIONS_BY_MESSAGE[message](tmp_path / domain)
    with pytest.raises(SitesynthError, match=message) as error:
        train_adapter(TrainAdapterConfig(tmp_path / "synthetic", tmp_path / "real", tmp_path / "run"))
    assert str(tmp_path / domain) in str(error.value)
    assert not (tmp_path / "run").exists()


def test_read_training_data_rejects_category_without_instances(tmp_path):
    with pytest.raises(SitesynthError, match="no instance mask of a synthetic car"):
        read_data(tmp_path, categories=["Car"])


def test_read_training_data_rejects_footage_without_foreground(tmp_path):
    (tmp_path / "static").mkdir()
    for index in range(6):
        shutil.copy(tmp_path / "real" / "images" / "001.png", tmp_path / "static" / f"{index}.png")
    with pytest.raises(SitesynthError, match="static: no instance mask of a real person"):
        read_data(tmp_path, real_name="static")


def test_read_training_data_omits_deleted_annotations(tmp_path):
    assert len(read_data(tmp_path).synthetic.patches) == 8
    delete_annotations(tmp_path / "synthetic" / "train.json", 1, 2, 5)
    assert len(read_data(tmp_path).synthetic.patches) == 5


def test_read_training_data_ignores_json_formatting(tmp_path):
    original = read_data(tmp_path).synthetic
    edit_json(tmp_path / "synthetic" / "train.json", lambda coco: None, indent="\t")
    reformatted = read_data(tmp_path).synthetic
    assert reformatted.compute_patch_digest() == original.compute_patch_digest()
    assert reformatted.frame_digest == original.frame_digest
