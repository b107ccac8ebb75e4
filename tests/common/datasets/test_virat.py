"""The VIRAT reader."""

import pytest
from support.dataset_samples import (
    CAR_BOX,
    VIRAT_ANNOTATION_FILE,
    VIRAT_VIDEO_FILE,
    decode_frame_index,
    list_categories_and_ignore_flags,
    write_text,
    write_virat_dataset,
)

from sitesynth.common.datasets.pixels import read_record_image
from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.datasets.records import Annotation
from sitesynth.common.errors import SitesynthError


def test_virat_reader_reads_annotated_frames(tmp_path):
    dataset = read_dataset(write_virat_dataset(tmp_path))
    assert [image.frame_index for image in dataset.images] == [2, 5]
    assert [decode_frame_index(read_record_image(image)) for image in dataset.images] == [2, 5]
    ignore_regions = [(category, True) for category in dataset.category_ids]
    assert list_categories_and_ignore_flags(dataset.images[1]) == [("car", False), *ignore_regions]


@pytest.mark.parametrize("relative_path", [VIRAT_ANNOTATION_FILE, "annotations", VIRAT_VIDEO_FILE])
def test_virat_reader_accepts_annotation_or_video_path(tmp_path, relative_path):
    dataset = read_dataset(write_virat_dataset(tmp_path) / relative_path)
    assert [image.frame_index for image in dataset.images] == [2, 5]


def test_virat_reader_skips_entries_without_box(tmp_path):
    text = "7 9 1 7 9 2 7 9 3 8 4 6 8 12 32 24 1\n8 4 4 8 4 5 8 4 6 "
    write_text(write_virat_dataset(tmp_path) / VIRAT_ANNOTATION_FILE, text)
    (image,) = read_dataset(tmp_path).images
    assert image.frame_index == 6
    assert list(image.annotations) == [Annotation("person", CAR_BOX)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 9 2 8 12 32 24 2 1 1 1", "8 fields, got 11"),
        ("1 9 2 8 12 32 24 6", "type must be from 0 to 5, got 6"),
        ("1 9 200 8 12 32 24 2", "start at frame 200, but .* has 8 frames"),
    ],
)
def test_virat_reader_reports_invalid_line(tmp_path, text, message):
    write_text(write_virat_dataset(tmp_path) / VIRAT_ANNOTATION_FILE, text)
    with pytest.raises(SitesynthError, match=message):
        read_dataset(tmp_path)
