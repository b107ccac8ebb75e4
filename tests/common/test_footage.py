import numpy as np
import pytest
from support.files import save_image
from support.media import (
    FRAME_SIZE,
    build_numbered_frame,
    build_numbered_frames,
    decode_frame_number,
    truncate_file,
    write_anamorphic_video,
    write_clip_directory,
    write_image_directory,
    write_rotated_video,
    write_video,
    zero_bytes,
)

from sitesynth.common.errors import SitesynthError
from sitesynth.common.footage import Footage, read_frame_size, sample_evenly
from sitesynth.common.video import read_video_frame


def decode_frame_numbers(frames):
    return [decode_frame_number(frame.image) for frame in frames]


@pytest.mark.parametrize(
    "write_footage",
    [
        lambda directory: write_video(directory / "a.mp4", 12),
        lambda directory: write_anamorphic_video(directory / "a.mkv", 12),
        lambda directory: write_rotated_video(directory / "a.mp4", 12),
        lambda directory: write_video(directory / "a.ts", 12).rename(directory / "recording.bin"),
        lambda directory: write_image_directory(directory, 12),
        lambda directory: write_image_directory(directory, 12, ".PNG"),
        lambda directory: write_image_directory(directory, 12, ".avif"),
        lambda directory: write_clip_directory(directory, 12, 3),
        lambda directory: write_clip_directory(directory, 12, 3, ".H264"),
    ],
    ids=["video", "anamorphic", "rotated", "unknown-suffix", "jpeg", "png", "avif", "clips", "raw-clips"],
)
def test_footage_gives_same_frames_for_every_kind_of_input(tmp_path, write_footage):
    path = write_footage(tmp_path)
    footage = Footage(path)
    frames = list(footage.iter_frames())
    assert read_frame_size(path) == FRAME_SIZE
    assert footage.frame_count == 12
    assert [frame.index for frame in frames] == list(range(12))
    assert decode_frame_numbers(frames) == list(range(12))
    assert decode_frame_numbers(footage.iter_frames([11, 2, 2, 7])) == [11, 2, 2, 7]
    assert decode_frame_numbers(footage.sample_frames(3)) == [0, 6, 11]
    assert footage.read_frame(5, (48, 32)).image.shape == (32, 48, 3)
    assert not footage.is_single_image
    assert not footage.failures


def test_footage_frame_locates_its_source(tmp_path):
    footage = Footage(write_clip_directory(tmp_path, 30, 3))
    frame = footage.read_frame(23)
    assert footage.frame_rate == pytest.approx(25)
    assert frame.path == tmp_path / "clip11.mp4"
    assert frame.video_frame_index == 3
    assert frame.video_timestamp_s == pytest.approx(3 / 25)
    assert frame.timestamp_s == pytest.approx(23 / 25)
    assert np.array_equal(read_video_frame(frame.path, frame.video_frame_index), frame.image)


def test_footage_joins_several_inputs_and_ignores_other_files(tmp_path):
    images = write_image_directory(tmp_path / "images", 2)
    (images / "._1.jpg").write_text("macOS metadata")
    (images / "notes.txt").write_text("text")
    frames = Footage([images, write_video(tmp_path / "a.mp4", 2)]).iter_frames()
    assert [(frame.index, frame.path.name, frame.video_frame_index) for frame in frames] == [
        (0, "1.jpg", None),
        (1, "2.jpg", None),
        (2, "a.mp4", 0),
        (3, "a.mp4", 1),
    ]


def test_footage_reads_single_image(tmp_path):
    footage = Footage(save_image(tmp_path / "a.png", build_numbered_frame(3)))
    assert footage.is_single_image
    assert footage.frame_rate is None
    assert decode_frame_numbers(footage.sample_frames(10)) == [3]


def test_footage_skips_and_counts_unreadable_images(tmp_path):
    write_image_directory(tmp_path, 10)
    (tmp_path / "1.jpg").write_bytes(b"")
    truncate_file(tmp_path / "5.jpg", 0.8)
    footage = Footage(tmp_path)
    assert footage.size == FRAME_SIZE
    assert [frame.index for frame in footage.iter_frames()] == [1, 2, 3, 5, 6, 7, 8, 9]
    assert footage.failures.skipped_file_count == 2
    assert footage.failures.skipped_video_frame_count == 0
    assert str(footage.failures).startswith(f"skipped 2 unreadable file(s): {tmp_path / '1.jpg'}")
    with pytest.raises(SitesynthError, match=r"5\.jpg: .*truncated"):
        footage.read_frame(4)


def test_footage_skips_and_counts_unreadable_clips(tmp_path):
    write_clip_directory(tmp_path, 12, 3)
    truncate_file(tmp_path / "clip9.mp4")
    footage = Footage(tmp_path)
    assert decode_frame_numbers(footage.iter_frames()) == list(range(4, 12))
    assert list(footage.failures.file_errors) == [tmp_path / "clip9.mp4"]


def test_footage_counts_each_undecodable_video_frame_once(tmp_path):
    footage = Footage(zero_bytes(write_video(tmp_path / "a.mp4", 300)))
    for _ in range(2):
        skipped_count = 300 - sum(1 for _ in footage.iter_frames())
    assert skipped_count > 0
    assert footage.failures.skipped_video_frame_count == skipped_count
    assert f"skipped {skipped_count} undecodable frame(s)" in str(footage.failures)


def test_footage_reports_frames_with_concealed_errors(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (10, 128, 192, 3), np.uint8)
    # A run of zeros is always invalid in CAVLC, whereas CABAC usually decodes it without an error.
    path = write_video(tmp_path / "a.mp4", images, encoder_options={"coder": "cavlc"})
    footage = Footage(zero_bytes(path, 200, 0.45))
    assert sum(1 for _ in footage.iter_frames()) == 10
    assert "decoded with errors" in str(footage.failures)


def test_footage_reports_truncated_video(tmp_path):
    footage = Footage(truncate_file(write_video(tmp_path / "a.mkv", 100)))
    assert footage.frame_count < 100
    assert "truncated" in str(footage.failures)


def test_footage_raises_if_no_file_is_readable(tmp_path):
    for name in ("1.jpg", "2.jpg"):
        (tmp_path / name).write_bytes(b"")
    with pytest.raises(SitesynthError, match=r"none of the 2 files can be read: .*1\.jpg: not an image"):
        list(Footage(tmp_path).iter_frames())
    (tmp_path / "a.mp4").write_text("text")
    with pytest.raises(SitesynthError, match=r"a\.mp4: cannot read the video"):
        read_frame_size(tmp_path / "a.mp4")


@pytest.mark.parametrize(("name", "message"), [("absent", "no such file"), ("empty", "no images or videos")])
def test_footage_checks_all_paths_before_reading(tmp_path, name, message):
    (tmp_path / "empty").mkdir()
    with pytest.raises(SitesynthError, match=f"{name}: .*{message}"):
        Footage([save_image(tmp_path / "a.png", build_numbered_frame(0)), tmp_path / name])


def test_footage_rejects_other_aspect_ratio_only_when_resizing(tmp_path):
    portrait_frames = build_numbered_frames(1, (64, 96))
    for path in (save_image(tmp_path / "a.png", portrait_frames[0]), write_video(tmp_path / "a.mp4", portrait_frames)):
        assert Footage(path).read_frame(0).image.shape == (96, 64, 3)
        with pytest.raises(SitesynthError, match="64x96, which is not the aspect ratio of the camera's 96x64"):
            Footage(path).read_frame(0, FRAME_SIZE)


@pytest.mark.parametrize("bit_depth", [10, 12, 14, 16])
def test_footage_scales_16_bit_sequence_consistently(tmp_path, bit_depth):
    levels = [5, 30, 200, 0]
    frames = [np.full((8, 8, 3), level, np.uint8) for level in levels]
    footage = Footage(write_image_directory(tmp_path, frames, ".png", bit_depth))
    assert [frame.image[0, 0, 0] for frame in footage.iter_frames()] == levels


def test_sample_evenly_includes_first_and_last_without_repeats():
    assert sample_evenly(range(101), 3) == [0, 50, 100]
    assert sample_evenly("ab", 5) == ["a", "b"]
    assert sample_evenly([], 5) == []
