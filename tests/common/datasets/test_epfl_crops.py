"""The reader of EPFL crops."""

import pytest
from support.dataset_samples import write_epfl_crops_dataset, write_text

from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.errors import SitesynthError


@pytest.mark.parametrize(
    "table",
    [
        "file,angle_deg\na.jpg,270.5\nb.jpg,0",
        "Cars at the show\n;;\nNote;Angle deg;FILE\nred;270,5;a.jpg\n;;\n;360;b.jpg",
        '"file"\t"angle_deg"\na.jpg\t-89.5°\nb.jpg\t0',
    ],
)
def test_epfl_crops_reader_converts_clockwise_angles(tmp_path, table):
    dataset = read_dataset(write_text(write_epfl_crops_dataset(tmp_path) / "angles.csv", table))
    assert [image.annotations[0].yaw for image in dataset.images] == [89.5, 0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,angle_deg\na.jpg,270,5", "line 2: the row has more cells than the header"),
        ("file,angle_deg\na.jpg,1\na.jpg,2", r"duplicate file a\.jpg"),
        ("a.jpg,1", "no header row"),
        ("file,angle_deg", "empty: it has no images"),
    ],
)
def test_epfl_crops_reader_reports_invalid_table(tmp_path, table, message):
    write_text(write_epfl_crops_dataset(tmp_path) / "angles.csv", table)
    with pytest.raises(SitesynthError, match=message):
        read_dataset(tmp_path)
