"""Reading the pixels of an image record."""

import multiprocessing
from itertools import islice

import numpy as np
import pytest
from support.dataset_samples import IMAGE_SIZE, decode_frame_index, write_image, write_numbered_video, write_text
from support.files import get_real_data_path
from support.media import build_numbered_frames, write_anamorphic_video

from sitesynth.common.datasets.pixels import read_record_image
from sitesynth.common.datasets.records import ImageRecord
from sitesynth.common.errors import SitesynthError
from sitesynth.common.video import open_video


def test_read_record_image_returns_stored_pixels(tmp_path):
    expected = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    record = ImageRecord(1, write_image(tmp_path / "Straße é.png", expected), IMAGE_SIZE)
    assert np.array_equal(read_record_image(record), expected)


def test_read_record_image_rejects_size_mismatch(tmp_path):
    with pytest.raises(SitesynthError, match=r"a\.jpg: expected 48x64 pixels, got 64x48"):
        read_record_image(ImageRecord(1, write_image(tmp_path / "a.jpg"), (48, 64)))
    with pytest.raises(SitesynthError, match=r"a\.mp4: expected 48x64 pixels, got 64x48"):
        read_record_image(ImageRecord(1, write_numbered_video(tmp_path / "a.mp4", 1), (48, 64), frame_index=0))


def test_read_record_image_reports_undecodable_file(tmp_path):
    with pytest.raises(SitesynthError, match=r"a\.jpg: not an image"):
        read_record_image(ImageRecord(1, write_text(tmp_path / "a.jpg", "text"), IMAGE_SIZE))
    with pytest.raises(SitesynthError, match=r"a\.mp4: .*video"):
        read_record_image(ImageRecord(1, write_text(tmp_path / "a.mp4", "text"), IMAGE_SIZE, frame_index=0))


def test_read_record_image_reads_anamorphic_video_at_stored_or_display_size(tmp_path):
    path = tmp_path / "a.mp4"
    write_anamorphic_video(path, build_numbered_frames(2))
    video = open_video(path)
    assert video.stored_size != video.size
    for width, height in (video.stored_size, video.size):
        assert read_record_image(ImageRecord(1, path, (width, height), frame_index=1)).shape == (height, width, 3)


def test_read_record_image_matches_sequential_decoding_of_real_video():
    path = get_real_data_path("detrac/intersection.mp4")
    video = open_video(path)
    frames = list(islice(video.iter_frames(), 50))
    for frame_index in (49, 3, 40, 0, 17):
        image = read_record_image(ImageRecord(1, path, video.size, frame_index=frame_index))
        assert np.array_equal(image, frames[frame_index].image)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="requires the fork start method")
def test_read_record_image_is_fork_safe(tmp_path):
    path = write_numbered_video(tmp_path / "a.mp4", 100)
    records = [ImageRecord(index, path, IMAGE_SIZE, frame_index=index) for index in range(100)]
    assert decode_frame_index(read_record_image(records[50])) == 50
    frame_indices = [51, 99, 7, 60]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        images = pool.map_async(read_record_image, [records[index] for index in frame_indices]).get(timeout=60)
    assert [decode_frame_index(image) for image in images] == frame_indices
    assert decode_frame_index(read_record_image(records[51])) == 51
