import multiprocessing
import subprocess
import sys
import tracemalloc
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support.files import get_real_data_path
from support.media import (
    FRAME_SIZE,
    build_numbered_frame,
    build_numbered_frames,
    build_variable_timestamps,
    decode_frame_number,
    remove_transport_stream_start,
    set_mp4_display_matrix,
    truncate_file,
    write_anamorphic_video,
    write_concatenated_video,
    write_video,
    zero_bytes,
)

from sitesynth.common import video_index
from sitesynth.common.errors import SitesynthError
from sitesynth.common.video import open_video, open_video_writer, read_video_frame

OPEN_GOP = {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}
FAST_START = {"movflags": "faststart"}


def read_frame_numbers(path, frame_indices=None):
    return [decode_frame_number(frame.image) for frame in open_video(path).iter_frames(frame_indices)]


def assert_exact_access(path, frame_count):
    """Check sequential and random access to an intact video of numbered frames."""
    video = open_video(path)
    frames = list(video.iter_frames())
    assert video.frame_count == frame_count
    assert video.lost_frame_count == 0
    assert [decode_frame_number(frame.image) for frame in frames] == list(range(frame_count))
    assert not any(frame.is_corrupt for frame in frames)
    for index in [5, 5, 0, frame_count - 1, *np.random.default_rng(0).permutation(frame_count)[:25]]:
        assert np.array_equal(read_video_frame(path, index), frames[index].image), index


def count_decodable_frames(path):
    frame_count = 0
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for packet in container.demux(video=0):
            try:
                frame_count += len(packet.decode())
            except av.FFmpegError:
                continue
    return frame_count


@pytest.fixture
def decoded_packets(monkeypatch):
    """A list that receives an entry for each packet that is decoded."""
    calls = []
    decode_packet = video_index.VideoStream._decode_packet

    def record_call(stream, packet):
        calls.append(None)
        return decode_packet(stream, packet)

    monkeypatch.setattr(video_index.VideoStream, "_decode_packet", record_call)
    return calls


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vidéo.mp4", {}),
        ("UPPER.MP4", {"b_frame_count": 0}),
        ("open-gop.mp4", {"encoder_options": OPEN_GOP}),
        ("fragmented.mp4", {"container_options": {"movflags": "frag_keyframe+empty_moov"}}),
        ("hevc.mov", {"codec": "libx265"}),
        ("a.mkv", {}),
        ("lossless.mkv", {"codec": "ffv1"}),
        ("a.ts", {}),
        ("open-gop.ts", {"encoder_options": OPEN_GOP}),
        ("a.m2ts", {}),
        ("a.h264", {}),
        ("no-b-frames.h264", {"b_frame_count": 0}),
        ("a.h265", {"codec": "libx265"}),
        ("a.flv", {}),
        ("a.asf", {"codec": "wmv2"}),
        ("h264.asf", {}),
        ("h264.avi", {}),
        ("mpeg4.avi", {"codec": "mpeg4", "b_frame_count": 2}),
        ("mjpeg.avi", {"codec": "mjpeg", "pixel_format": "yuvj420p"}),
        ("a.mjpeg", {"codec": "mjpeg", "pixel_format": "yuvj420p"}),
        ("a.mpg", {"codec": "mpeg2video", "b_frame_count": 2}),
        ("vp8.webm", {"codec": "libvpx"}),
        ("vp9.webm", {"codec": "libvpx-vp9", "encoder_options": {"cpu-used": "8"}}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_video_reads_exact_frames_in_any_order(tmp_path, name, options):
    path = write_video(tmp_path / name, 60, **options)
    assert_exact_access(path, 60)
    assert open_video(path).size == FRAME_SIZE
    assert open_video(path).frame_rate == pytest.approx(25)
    assert open_video(path).timestamps_s == pytest.approx(np.arange(60) / 25)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv"])
def test_video_keeps_variable_timestamps_and_gaps(tmp_path, suffix):
    timestamps_s = build_variable_timestamps(150)
    path = write_video(tmp_path / f"a{suffix}", 150, timestamps_s=timestamps_s)
    assert_exact_access(path, 150)
    assert [frame.timestamp_s for frame in open_video(path).iter_frames()] == pytest.approx(timestamps_s)
    assert open_video(path).read_frame(100).timestamp_s == pytest.approx(timestamps_s[100])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_video_ignores_longer_audio(tmp_path, suffix):
    assert_exact_access(write_video(tmp_path / f"a{suffix}", 40, audio_duration_s=6), 40)


@pytest.mark.parametrize(
    ("suffix", "codec"), [(".ts", "libx264"), (".ts", "libx265"), (".ts", "mpeg2video"), (".h264", "libx264")]
)
@pytest.mark.parametrize("second_size", [FRAME_SIZE, (192, 128)])
def test_video_reads_all_concatenated_parts(tmp_path, suffix, codec, second_size):
    parts = build_numbered_frames(40), build_numbered_frames(30, second_size, start=40)
    path = write_concatenated_video(tmp_path / f"a{suffix}", *parts, codec=codec)
    assert_exact_access(path, 70)
    assert open_video(path).timestamps_s == pytest.approx(np.arange(70) / 25)
    assert read_video_frame(path, 69).shape == (64, 96, 3)


def write_joined_transport_stream(directory, **first_part_options):
    first = write_video(directory / "1.ts", 20, **first_part_options)
    second = write_video(directory / "2.ts", build_numbered_frames(20, start=20))
    path = directory / "joined.ts"
    path.write_bytes(first.read_bytes() + second.read_bytes())
    return path


def test_video_joins_timestamps_after_large_reset(tmp_path):
    path = write_joined_transport_stream(tmp_path, timestamps_s=5000 + np.arange(20) / 25)
    assert_exact_access(path, 40)
    assert open_video(path).timestamps_s == pytest.approx(np.arange(40) / 25)


def test_video_continues_after_pid_change(tmp_path):
    path = write_joined_transport_stream(tmp_path, container_options={"mpegts_start_pid": "300"})
    numbers = read_frame_numbers(path)
    assert numbers == sorted(numbers)
    assert numbers[-20:] == list(range(20, 40))
    assert len(numbers) + open_video(path).lost_frame_count == 40


@pytest.mark.parametrize("encoder_options", [None, OPEN_GOP])
def test_video_starts_at_first_keyframe(tmp_path, encoder_options):
    path = remove_transport_stream_start(write_video(tmp_path / "a.ts", 100, encoder_options=encoder_options), 0.17)
    numbers = read_frame_numbers(path)
    assert numbers == list(range(24, 100))
    assert open_video(path).frame_count == len(numbers)


def test_video_omits_frames_before_edit_list_start(tmp_path):
    path = write_video(tmp_path / "a.mp4", 60, timestamps_s=(np.arange(60) - 5) / 25)
    assert read_frame_numbers(path) == list(range(5, 60))
    assert read_frame_numbers(path, [30, 0]) == [35, 5]
    assert open_video(path).frame_count == 55
    assert open_video(path).lost_frame_count == 0


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".h264"])
def test_video_scales_anamorphic_frames_to_display_aspect_ratio(tmp_path, suffix):
    path = write_anamorphic_video(tmp_path / f"a{suffix}", 10)
    assert open_video(path).size == FRAME_SIZE
    assert open_video(path).stored_size == (48, 64)
    assert np.abs(read_video_frame(path, 7).astype(int) - build_numbered_frame(7)).mean() < 6


def test_video_prefers_container_aspect_ratio_to_bitstream(tmp_path):
    path = write_anamorphic_video(tmp_path / "a.mp4", 3)
    content = bytearray(path.read_bytes())
    start = content.rindex(b"pasp") + 4
    content[start : start + 8] = np.array([3, 2], ">u4").tobytes()
    path.write_bytes(content)
    assert open_video(path).size == (72, 64)


@pytest.mark.parametrize(
    ("matrix", "transform"),
    [
        ([[0, 1], [-1, 0]], lambda image: np.rot90(image, -1)),
        ([[0, -1], [1, 0]], np.rot90),
        ([[-1, 0], [0, -1]], lambda image: np.rot90(image, 2)),
        ([[-1, 0], [0, 1]], np.fliplr),
    ],
    ids=["clockwise", "anticlockwise", "upside-down", "mirrored"],
)
def test_video_applies_display_matrix(tmp_path, matrix, transform):
    expected = transform(read_video_frame(write_video(tmp_path / "plain.mp4", 8), 5))
    path = set_mp4_display_matrix(write_video(tmp_path / "rotated.mp4", 8), matrix)
    assert np.array_equal(read_video_frame(path, 5), expected)
    assert open_video(path).size == expected.shape[1::-1]


def test_video_applies_aspect_ratio_before_rotation(tmp_path):
    path = set_mp4_display_matrix(write_anamorphic_video(tmp_path / "a.mp4", 3), [[0, 1], [-1, 0]])
    assert read_video_frame(path, 0).shape == (96, 64, 3)


@pytest.mark.parametrize(("colorspace", "red_weight", "blue_weight"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114)])
@pytest.mark.parametrize("is_full_range", [False, True])
@pytest.mark.parametrize("codec", ["libx264", "ffv1"])
def test_video_applies_colour_matrix_and_range(tmp_path, codec, colorspace, red_weight, blue_weight, is_full_range):
    red, green, blue = colour = (230, 60, 20)
    luma = red_weight * red + (1 - red_weight - blue_weight) * green + blue_weight * blue
    yuv = np.array([luma, (blue - luma) / (2 - 2 * blue_weight), (red - luma) / (2 - 2 * red_weight)])
    yuv = yuv + np.array([0, 128, 128]) if is_full_range else yuv * (219, 224, 224) / 255 + (16, 128, 128)
    frame = av.VideoFrame.from_ndarray(np.tile(yuv.round().astype(np.uint8)[:, None, None], (1, 64, 64)), "yuv444p")
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream(codec, 25, width=64, height=64, pix_fmt="yuv444p")
        stream.codec_context.colorspace = frame.colorspace = colorspace
        stream.codec_context.color_range = frame.color_range = 2 if is_full_range else 1
        container.mux(stream.encode(frame) + stream.encode(None))
    assert read_video_frame(tmp_path / "a.mkv", 0)[32, 32].tolist() == pytest.approx(colour, abs=3)


@pytest.mark.parametrize("bit_depth", [10, 12, 14, 16])
def test_video_scales_16_bit_samples_by_bit_depth_of_whole_file(tmp_path, bit_depth):
    levels = [10, 20, 200]
    frames = [np.full((64, 96), level << (bit_depth - 8), np.uint16) for level in levels]
    path = write_video(tmp_path / "a.mkv", frames, codec="ffv1", pixel_format="gray16le")
    assert [frame.image[0, 0, 0] for frame in open_video(path).iter_frames()] == levels


def test_video_reads_10_bit_yuv(tmp_path):
    path = write_video(tmp_path / "a.mkv", 3, codec="ffv1", pixel_format="yuv420p10le")
    assert np.abs(read_video_frame(path, 2).astype(int) - build_numbered_frame(2)).mean() < 3


def test_video_continues_after_corrupt_packets_with_stable_indices(tmp_path):
    path = zero_bytes(write_video(tmp_path / "a.mp4", 600))
    video = open_video(path)
    frames = {frame.index: frame for frame in video.iter_frames()}
    skipped_indices = sorted(set(range(600)) - set(frames))
    assert video.frame_count == 600
    assert len(frames) == count_decodable_frames(path)
    assert 0 < len(skipped_indices) < 100
    assert decode_frame_number(frames[500].image) == 500
    assert [frame.index for frame in video.iter_frames([0, skipped_indices[0], 599])] == [0, 599]
    for index in range(skipped_indices[-1] + 15, skipped_indices[0] - 15, -1):
        if index in frames:
            assert video.read_frame(index).timestamp_s == frames[index].timestamp_s
    with pytest.raises(SitesynthError, match=f"frame {skipped_indices[0]} is corrupt"):
        video.read_frame(skipped_indices[0])


@pytest.mark.parametrize("suffix", [".mkv", ".ts", ".m2ts", ".flv"])
def test_video_counts_frames_that_demuxer_drops(tmp_path, suffix):
    path = zero_bytes(write_video(tmp_path / f"a{suffix}", 600), 3000)
    video = open_video(path)
    assert read_frame_numbers(path)[-1] == 599
    assert video.lost_frame_count > 0
    assert video.frame_count + video.lost_frame_count == pytest.approx(600, abs=4)


@pytest.mark.parametrize(
    ("suffix", "options"), [(".mp4", {"container_options": FAST_START}), (".mkv", {}), (".avi", {"codec": "mpeg4"})]
)
def test_video_counts_frames_missing_from_truncated_file(tmp_path, suffix, options):
    video = open_video(truncate_file(write_video(tmp_path / f"a{suffix}", 200, **options), 0.6))
    assert 50 < video.frame_count < 150
    assert video.frame_count + video.lost_frame_count == pytest.approx(200, abs=4)


@pytest.mark.parametrize("name", ["2027-01-08T12:00:00.mp4", "pipe:0.mp4", "100%d.mp4", "-a b?#.mp4"])
@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these characters")
def test_video_treats_any_relative_name_as_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with open_video_writer(Path(name), 25) as writer:
        writer.write(build_numbered_frame(9))
    assert read_frame_numbers(Path(name)) == [9]


def test_video_stream_allows_only_file_protocol(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", 1)
    calls = []
    open_container = av.open

    def record_call(url, mode, **options):
        calls.append((url, options["container_options"]))
        return open_container(url, mode, **options)

    monkeypatch.setattr(av, "open", record_call)
    video_index.VideoStream(path).close()
    assert calls == [(f"file:{path}", {"protocol_whitelist": "file"})]


@pytest.mark.parametrize(
    ("name", "content"), [("a.mp4", b"text"), ("a.mkv", b""), ("a.h264", bytes(5000)), ("a.txt", b"some text\n" * 500)]
)
def test_open_video_rejects_other_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SitesynthError, match=f"{name}: cannot read the video"):
        open_video(tmp_path / name)


def test_open_video_accepts_metadata_that_is_not_utf_8(tmp_path):
    path = write_video(tmp_path / "a.avi", 3, codec="mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert read_frame_numbers(path) == [0, 1, 2]


def test_open_video_reports_missing_file(tmp_path):
    with pytest.raises(SitesynthError, match=r"absent\.mp4: No such file"):
        open_video(tmp_path / "absent.mp4")


def test_open_video_rejects_oversized_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(video_index, "MAX_VIDEO_PIXELS", 1000)
    with pytest.raises(SitesynthError, match="more than 1,000 pixels"):
        open_video(write_video(tmp_path / "a.mp4", 2))


def test_open_video_reindexes_changed_file(tmp_path):
    assert open_video(write_video(tmp_path / "a.mp4", 3)).frame_count == 3
    assert open_video(write_video(tmp_path / "a.mp4", 9)).frame_count == 9


def test_read_video_frame_rejects_index_out_of_range(tmp_path):
    path = write_video(tmp_path / "a.mp4", 20)
    with pytest.raises(SitesynthError, match=r"frame index must be in \[0, 19\], got 20"):
        read_video_frame(path, 20)
    assert decode_frame_number(read_video_frame(path, 19)) == 19


@pytest.mark.parametrize(("name", "b_frame_count"), [("a.mp4", 2), ("a.mkv", 2), ("a.ts", 2), ("a.h264", 0)])
def test_video_sampling_decodes_few_packets(tmp_path, decoded_packets, name, b_frame_count):
    path = write_video(tmp_path / name, 1000, b_frame_count=b_frame_count)
    indices = [0, 333, 666, 999, 400]
    assert read_frame_numbers(path, indices) == indices
    assert len(decoded_packets) < 120


def test_read_video_frame_decodes_each_packet_once_in_sequence(tmp_path, decoded_packets):
    path = write_video(tmp_path / "a.mp4", 100)
    open_video(path)
    decoded_packets.clear()
    assert [decode_frame_number(read_video_frame(path, index)) for index in range(100)] == list(range(100))
    assert len(decoded_packets) <= 101


def test_video_iteration_does_not_retain_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", 1000)
    tracemalloc.start()
    frame_count = sum(1 for _ in open_video(path).iter_frames(size=(192, 128)))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert frame_count == 1000
    assert peak_bytes < 20 * 192 * 128 * 3


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs the fork start method")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_read_video_frame_is_fork_safe(tmp_path):
    path = write_video(tmp_path / "a.mp4", 100)
    assert decode_frame_number(read_video_frame(path, 50)) == 50
    with multiprocessing.get_context("fork").Pool(2) as pool:
        images = pool.starmap_async(read_video_frame, [(path, index) for index in (51, 99, 7, 60)]).get(60)
    assert [decode_frame_number(image) for image in images] == [51, 99, 7, 60]
    assert decode_frame_number(read_video_frame(path, 51)) == 51


def test_video_matches_opencv_on_real_footage():
    path = get_real_data_path("detrac/intersection.mp4")
    capture = cv2.VideoCapture(str(path))
    expected_images = [capture.read()[1][..., ::-1] for _ in range(50)]
    for index in (49, 3, 40, 0, 17):
        assert np.abs(read_video_frame(path, index).astype(int) - expected_images[index]).mean() < 2


def test_importing_footage_does_not_import_pyav():
    script = "import sys, sitesynth.common.footage; sys.exit('av' in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", script], check=False).returncode == 0


def test_video_writer_round_trips_frames_and_timestamps(tmp_path):
    timestamps_s = build_variable_timestamps(30)
    with open_video_writer(tmp_path / "a.mp4", 25) as writer:
        for image, timestamp_s in zip(build_numbered_frames(30), timestamps_s, strict=True):
            writer.write(image, timestamp_s)
    assert_exact_access(tmp_path / "a.mp4", 30)
    assert open_video(tmp_path / "a.mp4").timestamps_s == pytest.approx(timestamps_s)
    assert np.abs(read_video_frame(tmp_path / "a.mp4", 9).astype(int) - build_numbered_frame(9)).mean() < 4


def test_video_writer_pads_odd_size(tmp_path):
    with open_video_writer(tmp_path / "a.mp4", 29.97) as writer:
        for image in build_numbered_frames(5, (97, 65)):
            writer.write(image)
    capture = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    assert capture.get(cv2.CAP_PROP_FRAME_COUNT) == 5
    assert capture.get(cv2.CAP_PROP_FPS) == pytest.approx(29.97, abs=0.01)
    assert capture.read()[1].shape == (66, 98, 3)


def test_video_writer_rejects_size_change(tmp_path):
    with (
        pytest.raises(SitesynthError, match="expected 96x64 pixels, got 48x32"),
        open_video_writer(tmp_path / "a.mp4", 25) as writer,
    ):
        writer.write(build_numbered_frame(0))
        writer.write(build_numbered_frame(1, (48, 32)))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("missing_bytes", [1, 500, 200_000])
def test_video_writer_raises_on_full_disk(tmp_path, missing_bytes):
    resource = pytest.importorskip("resource")
    images = np.random.default_rng(0).integers(0, 256, (40, 128, 192, 3), np.uint8)

    def write_images(path):
        with open_video_writer(path, 25) as writer:
            for image in images:
                writer.write(image)
        return path

    complete_size = write_images(tmp_path / "complete.mp4").stat().st_size
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (complete_size - missing_bytes, limits[1]))
    try:
        with pytest.raises(SitesynthError, match=r"a\.mp4: cannot be written"):
            write_images(tmp_path / "a.mp4")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["complete.mp4"]
