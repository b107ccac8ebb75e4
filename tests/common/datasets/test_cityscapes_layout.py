"""Cityscapes file names and instance ids."""

from pathlib import Path

import numpy as np
import pytest
from support.dataset_samples import write_cityscapes_dataset, write_text

from sitesynth.common.datasets.cityscapes_layout import (
    compute_class_map,
    get_file_stem,
    get_label_file,
    list_frame_names,
    list_instance_ids,
)
from sitesynth.common.errors import SitesynthError

FRAME_NAME = "ulm/ulm_000000_000019"


@pytest.mark.parametrize("kind", ["leftImg8bit", "gtFine"])
def test_list_frame_names_lists_each_visible_frame_once(tmp_path, kind):
    write_text(write_cityscapes_dataset(tmp_path) / kind / f"val/ulm/._hidden_{kind}.png", "")
    assert list_frame_names(tmp_path, kind, "val") == {FRAME_NAME}


def test_file_names_follow_cityscapes_layout():
    assert get_file_stem("camera", "val", FRAME_NAME) == "camera/val/ulm/ulm_000000_000019_camera"
    assert get_label_file("val", FRAME_NAME, "color.png") == "gtFine/val/ulm/ulm_000000_000019_gtFine_color.png"


def test_compute_class_map_converts_classes_and_instances():
    assert compute_class_map(np.array([[7, 26, 26003]], np.uint16)).tolist() == [[7, 26, 26]]


@pytest.mark.parametrize(
    ("value", "message"),
    [(34, "value 34 is not"), (7001, "value 7001 is not"), (34000, "value 34000"), (-1, "16-bit"), (7.0, "16-bit")],
)
def test_list_instance_ids_rejects_invalid_value(value, message):
    with pytest.raises(SitesynthError, match=rf"ids\.png: .*{message}"):
        list_instance_ids(np.array([[7, value]]), Path("ids.png"))
