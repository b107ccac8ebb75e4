"""The EPFL Multi-View Car reader."""

import pytest
from support.dataset_samples import write_epfl_dataset, write_text

from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.errors import SitesynthError


def test_epfl_reader_computes_yaw_from_time_and_rotation_direction(tmp_path):
    # The first car turns clockwise, so its front points left a quarter turn after it faces the camera.
    dataset = read_dataset(write_epfl_dataset(tmp_path))
    assert [image.annotations[0].yaw for image in dataset.images] == [270, 180, 90, 270, 180, 240, 180]


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("times.txt", "0 10 20\n0 5 30", r"times\.txt, line 1: expected 4 numbers, got 3"),
        ("times.txt", "0 0 0 0\n0 5 30", "sequence 1: the capture times must increase"),
        ("bbox_02.txt", "1 2 3 4", "expected 3 lines, got 1"),
    ],
)
def test_epfl_reader_reports_invalid_file(tmp_path, file_name, text, message):
    write_text(write_epfl_dataset(tmp_path) / file_name, text)
    with pytest.raises(SitesynthError, match=message):
        read_dataset(tmp_path)
