"""Scene backgrounds and autocalibration accept the same footage as every other command, and see the same frames."""

from pathlib import Path

import numpy as np
import pytest
from support import media
from support.scenes import build_site

from sitesynth.addon.core.autocalibration.frame_sampling import sample_frames
from sitesynth.addon.core.site.backgrounds.loader import load_backgrounds
from sitesynth.common.errors import SitesynthError
from sitesynth.common.footage import Footage

FRAME_COUNT = 21
FRAMES = media.build_numbered_frames(FRAME_COUNT)
TIMESTAMPS_S = media.build_variable_timestamps(FRAME_COUNT)

FOOTAGE_WRITERS = {
    "anamorphic": lambda directory: media.write_anamorphic_video(directory / "a.mp4", FRAMES),
    "variable_rate_mp4": lambda directory: media.write_video(directory / "a.mp4", FRAMES, timestamps_s=TIMESTAMPS_S),
    "gaps_mkv": lambda directory: media.write_video(directory / "a.mkv", FRAMES, timestamps_s=TIMESTAMPS_S),
    "gaps_ts": lambda directory: media.write_video(directory / "a.ts", FRAMES, timestamps_s=TIMESTAMPS_S),
    "long_audio": lambda directory: media.write_video(directory / "a.mkv", FRAMES, audio_duration_s=5),
    "concatenated_ts": lambda directory: media.write_concatenated_video(directory / "a.ts", FRAMES[:10], FRAMES[10:]),
    "clip_directory": lambda directory: media.write_clip_directory(directory / "clips", FRAMES, 3),
    "rotated": lambda directory: media.write_rotated_video(directory / "a.mp4", FRAMES),
    "unpadded_names": lambda directory: media.write_image_directory(directory / "frames", FRAMES),
    "avif": lambda directory: media.write_image_directory(directory / "frames", FRAMES, ".avif"),
    "12_bit": lambda directory: media.write_image_directory(directory / "frames", FRAMES, ".png", bit_depth=12),
    "h264": lambda directory: media.write_video(directory / "a.h264", FRAMES),
    "h265": lambda directory: media.write_video(directory / "a.h265", FRAMES, codec="libx265"),
    "m2ts": lambda directory: media.write_video(directory / "a.m2ts", FRAMES),
    "flv": lambda directory: media.write_video(directory / "a.flv", FRAMES),
    "asf": lambda directory: media.write_video(directory / "a.asf", FRAMES, codec="wmv2"),
}


def read_backgrounds(path, size=media.FRAME_SIZE, **options):
    return list(load_backgrounds(build_site({"size": size, "tilt": 20}, backgrounds=[{"path": path} | options])))


def decode_frame_numbers(images):
    return [media.decode_frame_number(image) for image in images]


@pytest.fixture(scope="module", params=FOOTAGE_WRITERS)
def footage_path(request, tmp_path_factory):
    return FOOTAGE_WRITERS[request.param](tmp_path_factory.mktemp(request.param))


def test_sample_frames_reads_all_frames_in_order(footage_path, caplog):
    sample = sample_frames(footage_path)
    assert sample.source_size == media.FRAME_SIZE
    assert decode_frame_numbers(sample.frames) == list(range(FRAME_COUNT))
    assert np.array_equal(sample.frames, [frame.image for frame in Footage(footage_path).iter_frames()])
    assert not caplog.text


def test_load_backgrounds_takes_medians_of_consecutive_frames(footage_path, caplog):
    images = [frame.image for frame in Footage(footage_path).iter_frames()]
    expected = [np.median(segment, axis=0) for segment in np.split(np.array(images), 3)]
    assert len(images) == FRAME_COUNT
    assert np.array_equal(read_backgrounds(footage_path, count=3), expected)
    assert not caplog.text


def test_load_backgrounds_uses_each_image_in_natural_order(tmp_path):
    directory = media.write_image_directory(tmp_path, 12)
    assert decode_frame_numbers(read_backgrounds(directory, each=True)) == list(range(12))


def test_load_backgrounds_accepts_camera_calibrated_on_stored_pixels(tmp_path):
    path = media.write_anamorphic_video(tmp_path / "a.mp4", [FRAMES[5]] * 3)
    (background,) = read_backgrounds(path, size=(48, 64))
    assert background.shape == (64, 48, 3)
    assert media.decode_frame_number(background) == 5
    with pytest.raises(SitesynthError, match=r"a\.mp4: .*96x64.*64x64"):
        read_backgrounds(path, size=(64, 64))


def test_relative_path_with_colons_is_not_a_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = media.write_video(Path("2027-01-08T12:00:00.mp4"), FRAMES)
    assert len(sample_frames(path).frames) == FRAME_COUNT
    assert len(read_backgrounds(path)) == 1


@pytest.mark.parametrize("empty_index", [0, 7])
def test_sample_frames_skips_and_counts_empty_image(tmp_path, caplog, empty_index):
    (media.write_image_directory(tmp_path, FRAMES) / f"{empty_index + 1}.jpg").write_bytes(b"")
    sample = sample_frames(tmp_path)
    assert sample.frame_indices == [index for index in range(FRAME_COUNT) if index != empty_index]
    assert decode_frame_numbers(sample.frames) == sample.frame_indices
    assert "skipped 1 unreadable file" in caplog.text


@pytest.mark.parametrize(("use_each_image", "expected_count"), [(False, 1), (True, 11)])
def test_load_backgrounds_skips_and_counts_empty_image(tmp_path, caplog, use_each_image, expected_count):
    (media.write_image_directory(tmp_path, 12) / "4.jpg").write_bytes(b"")
    assert len(read_backgrounds(tmp_path, each=use_each_image)) == expected_count
    assert "skipped 1 unreadable file" in caplog.text
    assert "4.jpg" in caplog.text


@pytest.fixture(scope="module")
def damaged_video_path(tmp_path_factory):
    path = media.write_video(tmp_path_factory.mktemp("damaged") / "a.mp4", 60, frame_rate=5)
    return media.zero_bytes(path, byte_count=600)  # well before the MP4 index at the end of the file


def test_sample_frames_skips_and_counts_damaged_frames(damaged_video_path, caplog):
    sample = sample_frames(damaged_video_path)
    assert sample.frame_indices[-1] == 59
    assert f"skipped {60 - len(sample.frames)} undecodable frame" in caplog.text


def test_load_backgrounds_skips_and_counts_damaged_frames(damaged_video_path, caplog):
    decodable_count = len(list(Footage(damaged_video_path).iter_frames()))
    assert len(read_backgrounds(damaged_video_path)) == 1
    assert f"skipped {60 - decodable_count} undecodable frame" in caplog.text


def test_too_few_decodable_frames_for_a_median_are_rejected(tmp_path):
    media.write_image_directory(tmp_path, 10)
    for number in range(3, 11):
        (tmp_path / f"{number}.jpg").write_bytes(b"")
    with pytest.raises(SitesynthError, match=r"got 2.*skipped 8 unreadable file"):
        read_backgrounds(tmp_path)
