import pytest
from support.driving_frames import write_kitti
from support.insertion import read_first_frame

from sitesynth.addon.core.insertion.sources.discovery import open_source_dataset, parse_frame_path
from sitesynth.common.errors import SitesynthError


def test_read_frame_reports_truncated_scan(tmp_path):
    path = write_kitti(tmp_path) / "training/velodyne/000000.bin"
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(SitesynthError, match=r"velodyne/000000\.bin.*32-bit floats"):
        read_first_frame(tmp_path)


@pytest.mark.parametrize(
    ("file", "valid_text", "invalid_text", "expected_message"),
    [
        ("label_2/000000.txt", "1.45", "1,45", "line 1"),
        ("calib/000000.txt", "R0_rect", "R", "missing"),
        ("calib/000000.txt", "3.05", "6.05", "scaled"),
    ],
)
def test_read_frame_reports_invalid_text_file(file, valid_text, invalid_text, expected_message, tmp_path):
    path = write_kitti(tmp_path) / "training" / file
    path.write_text(path.read_text().replace(valid_text, invalid_text))
    with pytest.raises(SitesynthError, match=f"{file}.*{expected_message}"):
        read_first_frame(tmp_path)


def test_split_file_limits_split_but_not_frames_opened_by_path(tmp_path):
    for frame_name in ("000000", "000001"):
        write_kitti(tmp_path, frame_name, ["label_2"])
    (tmp_path / "ImageSets").mkdir()
    (tmp_path / "ImageSets" / "train.txt").write_text("000001\r\n")
    assert open_source_dataset(tmp_path, "train").list_frame_names() == ["000001"]

    location = parse_frame_path(tmp_path / "training" / "image_2" / "000000.png")
    assert location.root == tmp_path
    assert location.frame_name in open_source_dataset(location.root, location.split).list_frame_names()
