"""Builders of videos and image sequences, valid and faulty. Each default frame shows its own index."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

FRAME_SIZE = (96, 64)
_INDEX_BIT_COUNT = 12
_AUDIO_SAMPLE_RATE = 8000
_TRANSPORT_PACKET_BYTES = 188
_ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "18", "x264-params": "scenecut=0:b-adapt=0:cpu-independent=1"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:scenecut=0:min-keyint=1"},
}
_FORMATS_BY_SUFFIX = {".h264": "h264", ".h265": "hevc"}


def build_numbered_frame(index, size=FRAME_SIZE):
    """Return an RGB frame whose top half shows `index` as binary stripes, and whose bottom half is a moving ramp."""
    width, height = size
    columns = np.arange(width)
    frame = np.empty((height, width, 3), np.uint8)
    frame[: height // 2] = np.where(index >> (columns * _INDEX_BIT_COUNT // width) & 1, 220, 30)[:, None]
    frame[height // 2 :] = ((columns + index) % width * 200 // width)[:, None] + (40, 20, 0)
    return frame


def build_numbered_frames(frame_count, size=FRAME_SIZE, start=0):
    return [build_numbered_frame(index, size) for index in range(start, start + frame_count)]


def decode_frame_number(image):
    """Return the index that a frame from `build_numbered_frame` shows, at any size."""
    height, width = image.shape[:2]
    columns = ((np.arange(_INDEX_BIT_COUNT) + 0.5) * width / _INDEX_BIT_COUNT).astype(int)
    return sum(1 << bit for bit, column in enumerate(columns) if image[height // 4, column, 1] > 125)


def write_video(
    path,
    frames,
    *,
    codec="libx264",
    frame_rate=25,
    timestamps_s=None,
    gop_size=12,
    b_frame_count=None,
    pixel_format="yuv420p",
    sample_aspect_ratio=None,
    audio_duration_s=0,
    encoder_options=None,
    container_options=None,
):
    """Write a video in the container of the path's suffix, and return the path.

    Args:
        frames: RGB images, (H, W) uint16 images, or a number of numbered frames.
        timestamps_s: One per frame, for gaps and variable rates.
        sample_aspect_ratio: Pixel width over pixel height; 2 displays the frames twice as wide as they are stored.
        audio_duration_s: The length of a silent audio stream, if any.
    """
    frames = build_numbered_frames(frames) if isinstance(frames, int) else list(frames)
    time_base = Fraction(1, frame_rate if timestamps_s is None else 1000)
    container_format = _FORMATS_BY_SUFFIX.get(path.suffix.lower())
    with av.open(f"file:{path.absolute()}", "w", container_format, container_options=container_options) as container:
        stream = container.add_stream(codec, frame_rate, _ENCODER_OPTIONS.get(codec, {}) | (encoder_options or {}))
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt, encoder.time_base, encoder.gop_size, encoder.thread_count = (
            pixel_format,
            time_base,
            gop_size,
            1,
        )
        if b_frame_count is not None:
            encoder.max_b_frames = b_frame_count
        if sample_aspect_ratio:
            encoder.sample_aspect_ratio = Fraction(sample_aspect_ratio)
        if audio_duration_s:
            _write_silence(container, audio_duration_s)
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24" if image.ndim == 3 else "gray16le")
            frame.pts = index if timestamps_s is None else round(timestamps_s[index] * 1000)
            frame.time_base = time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def _write_silence(container, duration_s):
    stream = container.add_stream("aac", _AUDIO_SAMPLE_RATE, layout="mono")
    samples = np.zeros((1, round(duration_s * _AUDIO_SAMPLE_RATE)), np.float32)
    frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
    frame.sample_rate, frame.pts = _AUDIO_SAMPLE_RATE, 0
    container.mux(stream.encode(frame) + stream.encode(None))


def write_anamorphic_video(path, frames, **options):
    """Store the frames at half their width, with a sample aspect ratio of 2."""
    frames = build_numbered_frames(frames) if isinstance(frames, int) else frames
    return write_video(path, [frame[:, ::2] for frame in frames], sample_aspect_ratio=2, **options)


def build_variable_timestamps(frame_count):
    """Return times in seconds: the first third at 5 frames per second, then a 10 s gap, and the rest at 25."""
    steps_s = np.where(np.arange(frame_count - 1) < frame_count // 3, 0.2, 0.04)
    steps_s[frame_count // 3] = 10
    return np.concatenate([[0], np.cumsum(steps_s)]).round(3).tolist()


def write_concatenated_video(path, *parts, **options):
    """Encode each list of frames as its own file, with timestamps from 0, and join the bytes as `cat` does."""
    path.write_bytes(b"".join([write_video(path, frames, **options).read_bytes() for frames in parts]))
    return path


def write_clip_directory(directory, frames, clip_count, suffix=".mp4"):
    """Split the frames into clips named from 9 upwards, whose natural and lexicographic orders differ."""
    frames = build_numbered_frames(frames) if isinstance(frames, int) else frames
    directory.mkdir(parents=True, exist_ok=True)
    for clip_number, clip_frames in enumerate(np.array_split(np.array(frames), clip_count), 9):
        write_video(directory / f"clip{clip_number}{suffix}", clip_frames)
    return directory


def write_image_directory(directory, frames, suffix=".jpg", bit_depth=None):
    """Write 1.jpg, 2.jpg and so on. With `bit_depth`, write the green channel as that many bits of 16-bit grey."""
    frames = build_numbered_frames(frames) if isinstance(frames, int) else frames
    directory.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, 1):
        samples = frame[..., 1].astype(np.uint16) << (bit_depth - 8) if bit_depth else frame
        Image.fromarray(samples).save(directory / f"{number}{suffix}")
    return directory


def zero_bytes(path, byte_count=2000, position_fraction=0.4):
    """Overwrite part of a file with zeros."""
    content = bytearray(path.read_bytes())
    start = int(len(content) * position_fraction)
    content[start : start + byte_count] = bytes(byte_count)
    path.write_bytes(content)
    return path


def truncate_file(path, kept_fraction=0.5):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * kept_fraction)])
    return path


def remove_transport_stream_start(path, removed_fraction):
    """Cut a .ts file so that it starts in the middle of a GOP."""
    content = path.read_bytes()
    start = int(len(content) * removed_fraction) // _TRANSPORT_PACKET_BYTES * _TRANSPORT_PACKET_BYTES
    path.write_bytes(content[start:])
    return path


def set_mp4_display_matrix(path, matrix):
    """Set the 2x2 matrix that maps a stored pixel's row vector (x, y) to the display.

    [[0, 1], [-1, 0]] displays the frames rotated clockwise by 90 degrees, as a phone held upright records them.
    """
    content = bytearray(path.read_bytes())
    start = content.rindex(b"tkhd") + 44
    fixed_point = np.diag([0, 0, 1 << 30])
    fixed_point[:2, :2] = np.array(matrix) << 16
    content[start : start + 36] = fixed_point.astype(">i4").tobytes()
    path.write_bytes(content)
    return path


def write_rotated_video(path, frames):
    """Write an MP4 that stores the frames sideways, with rotation metadata that displays them upright."""
    frames = build_numbered_frames(frames) if isinstance(frames, int) else frames
    return set_mp4_display_matrix(write_video(path, map(np.rot90, frames)), [[0, 1], [-1, 0]])
