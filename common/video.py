"""Frame-accurate video reading, and MP4 writing, with PyAV. PyAV is imported on first use.

Frames are numbered from 0 in display order, which is the order in which the decoder outputs them. A frame that cannot
be decoded keeps its index, so that an index means the same frame in sequential and in random access.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, SupportsFloat

import cv2
import numpy as np

from .arrays import Array, RgbImage
from .errors import SitesynthError, prefix_errors
from .files import open_atomic_path
from .images import ImageSize, check_image_size, convert_to_8_bit_rgb, estimate_bit_depth, get_image_size, resize_image
from .video_index import MAX_REORDER_FRAMES, VideoIndex, VideoStream, build_video_index

if TYPE_CHECKING:
    from av import Packet, VideoFrame
    from av.container import OutputContainer
    from av.video.reformatter import VideoReformatter

# fmt: off
VIDEO_SUFFIXES = frozenset({
    ".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264", ".h265",
    ".hevc", ".ivf", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg",
    ".mts", ".mxf", ".nut", ".ogv", ".ps", ".ts", ".vob", ".webm", ".wmv", ".y4m",
})
"""Used to list directories. A file that is named explicitly is identified by its content."""
# fmt: on

_MAX_CACHED_VIDEOS = 16
_MAX_OPEN_DECODERS = 4
_MIN_SEEK_DISTANCE_PACKETS = 250
_MAX_SAMPLE_ASPECT_RATIO = 8
_BIT_DEPTH_SAMPLE_COUNT = 16
_BT601_COLORSPACE = 6
_WRITER_TIME_BASE = Fraction(1, 90_000)
_WRITER_OPTIONS = {"crf": "20", "preset": "veryfast"}

_open_decoders: dict[tuple[int, int], dict[Video, _FrameDecoder]] = {}
"""By process and thread id. A forked child must neither use nor free the decoders of its parent."""


@dataclass(frozen=True)
class DecodedFrame:
    index: int
    timestamp_s: float
    image: RgbImage
    is_corrupt: bool
    """Whether the decoder concealed errors in the image."""


class Video:
    """An indexed video file; see `open_video`. It holds no open file, and may be shared by threads.

    Attributes:
        frame_count: The number of frame indices.
        timestamps_s: (frame_count,) display times from 0. They keep gaps, and continue across timestamp resets.
        has_timestamps: If false, as for raw H.264, the times follow from an assumed frame rate.
        frame_rate: The typical number of frames per second.
        duration_s: The last timestamp plus one frame interval.
        lost_frame_count: An estimate of the frames that have no index, since the file is corrupt or truncated.
        size: The display size: upright, at the stored height, and with square pixels. Frames have this size by default,
            also after a change of resolution within the file.
        stored_size: The upright size without the correction for non-square pixels.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._index = build_video_index(path)
        self.frame_count = len(self._index.packet_indices)
        self.timestamps_s = self._index.timestamps_s
        self.has_timestamps = self._index.has_timestamps
        self.frame_rate = 1 / self._index.frame_interval_s
        self.duration_s = float(self.timestamps_s[-1]) + self._index.frame_interval_s
        self.lost_frame_count = self._index.lost_frame_count

        with closing(_FrameDecoder(path, self._index)) as decoder:
            first_frame = next(filter(None, map(decoder.decode_frame, range(self.frame_count))), None)
            if first_frame is None:
                raise SitesynthError(f"{path}: cannot read the video: no frame can be decoded")
            self._bit_depth = self._estimate_bit_depth(decoder) if _has_16_bit_samples(first_frame) else None
            sample_aspect_ratio = decoder.sample_aspect_ratio
        self._orientation = _read_orientation(first_frame)
        self.stored_size = self._orientation.transform_size((first_frame.width, first_frame.height))
        self.size = self._orientation.transform_size(_compute_square_pixel_size(first_frame, sample_aspect_ratio))

    def iter_frames(
        self, frame_indices: Iterable[int] | None = None, size: ImageSize | None = None
    ) -> Iterator[DecodedFrame]:
        """Yield the frames at `frame_indices` (default: all), resized to `size`, and omit undecodable ones.

        Ascending indices are fastest. Only the frames from each index's preceding keyframe are decoded.
        """
        with closing(_FrameDecoder(self.path, self._index)) as decoder:
            for frame_index in range(self.frame_count) if frame_indices is None else frame_indices:
                if frame := self._decode_frame(decoder, frame_index, size):
                    yield frame

    def read_frame(self, frame_index: int, size: ImageSize | None = None) -> DecodedFrame:
        """Read one frame, or raise SitesynthError. The file stays open for the next call by this thread."""
        decoders = _open_decoders.setdefault((os.getpid(), threading.get_ident()), {})
        decoder = decoders.pop(self) if self in decoders else _FrameDecoder(self.path, self._index)
        decoders[self] = decoder  # the most recently used is last
        if len(decoders) > _MAX_OPEN_DECODERS:
            decoders.pop(next(iter(decoders))).close()
        if frame := self._decode_frame(decoder, frame_index, size):
            return frame
        raise SitesynthError(f"{self.path}: frame {frame_index} is corrupt and cannot be decoded")

    def _decode_frame(self, decoder: _FrameDecoder, frame_index: int, size: ImageSize | None) -> DecodedFrame | None:
        if not 0 <= frame_index < self.frame_count:
            raise SitesynthError(f"{self.path}: frame index must be in [0, {self.frame_count - 1}], got {frame_index}")
        frame = decoder.decode_frame(frame_index)
        if frame is None:
            return None
        if self._bit_depth:
            image = convert_to_8_bit_rgb(_get_16_bit_samples(frame), self._bit_depth)
        else:
            image = _convert_to_rgb(frame, decoder.reformatter)
        image = self._orientation.transform_image(image)
        if get_image_size(image) != (size or self.size):
            image = resize_image(image, size or self.size)
        return DecodedFrame(int(frame_index), float(self.timestamps_s[frame_index]), image, frame.is_corrupt)

    def _estimate_bit_depth(self, decoder: _FrameDecoder) -> int:
        frame_indices = np.unique(np.linspace(0, self.frame_count - 1, _BIT_DEPTH_SAMPLE_COUNT).astype(int))
        frames = filter(None, map(decoder.decode_frame, frame_indices))
        return max((estimate_bit_depth(_get_16_bit_samples(frame)) for frame in frames), default=16)


def open_video(path: Path) -> Video:
    """Index a video, which reads the whole file once. The result is cached until the file changes."""
    with prefix_errors(path, OSError):
        status = path.stat()
    return _open_cached_video(path.absolute(), status.st_size, status.st_mtime_ns)


@lru_cache(_MAX_CACHED_VIDEOS)
def _open_cached_video(path: Path, file_size: int, modification_time_ns: int) -> Video:
    return Video(path)


def read_video_frame(path: Path, frame_index: int, size: ImageSize | None = None) -> RgbImage:
    return open_video(path).read_frame(frame_index, size).image


def convert_to_display_image(
    frame: VideoFrame, sample_aspect_ratio: SupportsFloat | None, reformatter: VideoReformatter
) -> RgbImage:
    """Return `frame` upright and with square pixels, as `Video` does. Reusing `reformatter` saves its setup time."""
    orientation = _read_orientation(frame)
    image = orientation.transform_image(_convert_to_rgb(frame, reformatter))
    size = orientation.transform_size(_compute_square_pixel_size(frame, sample_aspect_ratio))
    return image if get_image_size(image) == size else resize_image(image, size)


def _convert_to_rgb(frame: VideoFrame, reformatter: VideoReformatter) -> RgbImage:
    """Convert with the frame's colour matrix and range; BT.601 and limited range if it declares none."""
    # PyAV 15 applies them only if the range and a destination colour space are passed.
    rgb_frame = reformatter.reformat(frame, format="rgb24", src_color_range=frame.color_range, dst_colorspace="ITU601")
    return rgb_frame.to_ndarray()


def _compute_square_pixel_size(frame: VideoFrame, sample_aspect_ratio: SupportsFloat | None) -> ImageSize:
    ratio = float(sample_aspect_ratio or 1)
    is_plausible = 1 / _MAX_SAMPLE_ASPECT_RATIO <= ratio <= _MAX_SAMPLE_ASPECT_RATIO
    return (max(round(frame.width * ratio), 1) if is_plausible else frame.width), frame.height


def _has_16_bit_samples(frame: VideoFrame) -> bool:
    """Check for 16-bit grey or RGB, in which cameras store 10 to 14 bits without declaring it."""
    return frame.format.name.startswith(("gray16", "rgb48", "bgr48", "gbrp16"))


def _get_16_bit_samples(frame: VideoFrame) -> Array:
    return frame.to_ndarray(format="gray16le" if frame.format.name.startswith("gray") else "rgb48le")


@dataclass(frozen=True)
class _Orientation:
    """A transposition followed by flips, which expresses any rotation by a multiple of 90 degrees."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def transform_size(self, size: ImageSize) -> ImageSize:
        return (size[1], size[0]) if self.transpose else size

    def transform_image(self, image: RgbImage) -> RgbImage:
        if self.transpose:
            image = cv2.transpose(image)
        if self.flip_x:
            image = cv2.flip(image, 1)
        if self.flip_y:
            image = cv2.flip(image, 0)
        return np.ascontiguousarray(image)


def _read_orientation(frame: VideoFrame) -> _Orientation:
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return _Orientation()
    # The matrix maps the row vector (x, y, 1) of a stored pixel to its display position.
    (x_to_x, x_to_y), (y_to_x, y_to_y) = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(x_to_y) > abs(x_to_x):
        return _Orientation(transpose=True, flip_x=y_to_x < 0, flip_y=x_to_y < 0)
    return _Orientation(flip_x=x_to_x < 0, flip_y=y_to_y < 0)


class _FrameDecoder:
    """Decodes frames by index. It continues from its position if it can, and otherwise restarts at a keyframe."""

    def __init__(self, path: Path, index: VideoIndex) -> None:
        from av.video.reformatter import VideoReformatter

        self._path = path
        self._index = index
        self._frame_index_by_packet = np.full(len(index.packets), -1)
        self._frame_index_by_packet[index.packet_indices] = np.arange(len(index.packet_indices))
        keyframe_packets = np.flatnonzero(index.packets["is_keyframe"])
        self._keyframe_packets = keyframe_packets if len(keyframe_packets) else np.array([0])
        self._has_unique_positions = bool((np.diff(index.packets["position"]) > 0).all())
        self.reformatter = VideoReformatter()

        self._video = VideoStream(path)
        self._packets = self._video.iter_packets()
        self._next_packet_index = 0
        self._start_packet_index: int | None = None
        self._frames: Iterator[tuple[int, VideoFrame]] = iter(())
        self._decoded_frames: dict[int, VideoFrame] = {}
        self._last_frame_index = -1

    @property
    def sample_aspect_ratio(self) -> SupportsFloat | None:
        """The width of a pixel over its height. The container's value overrides the bitstream's."""
        return self._video.stream.sample_aspect_ratio

    def decode_frame(self, frame_index: int) -> VideoFrame | None:
        """Return the frame, or None if it cannot be decoded."""
        keyframe = self._find_keyframe(frame_index)
        # Decoding may fail from a corrupt keyframe or a gradual refresh point, and succeed from an earlier keyframe.
        frame = None
        for start_packet_index in self._keyframe_packets[max(keyframe - 2, 0) : keyframe + 1][::-1].tolist():
            if not self._can_continue(frame_index, start_packet_index):
                self._restart_decoder(start_packet_index)
            if frame := self._decode_until(frame_index):
                break
        return frame

    def close(self) -> None:
        self._video.close()

    def _find_keyframe(self, frame_index: int) -> int:
        """Return the index in `_keyframe_packets` of the last keyframe that is decoded and displayed before a frame."""
        keyframe = int(np.searchsorted(self._keyframe_packets, self._index.packet_indices[frame_index], "right")) - 1
        if keyframe > 0 and self._frame_index_by_packet[self._keyframe_packets[keyframe]] > frame_index:
            return keyframe - 1
        return max(keyframe, 0)

    def _can_continue(self, frame_index: int, start_packet_index: int) -> bool:
        if self._start_packet_index is None or frame_index < self._last_frame_index:
            return False
        is_next = frame_index == self._last_frame_index + 1
        return self._start_packet_index <= start_packet_index and (
            is_next or start_packet_index <= self._next_packet_index
        )

    def _decode_until(self, frame_index: int) -> VideoFrame | None:
        """Decode until the frame is output, or until so many later ones are that it cannot follow."""
        self._last_frame_index = frame_index
        self._decoded_frames = {index: frame for index, frame in self._decoded_frames.items() if index >= frame_index}
        while frame_index not in self._decoded_frames and len(self._decoded_frames) <= MAX_REORDER_FRAMES:
            packet_index, frame = next(self._frames, (0, None))
            if frame is None:
                break
            if packet_index < len(self._frame_index_by_packet):  # a recording may have grown since it was indexed
                decoded_index = int(self._frame_index_by_packet[packet_index])
                if decoded_index >= frame_index:
                    self._decoded_frames[decoded_index] = frame
        return self._decoded_frames.get(frame_index)

    def _restart_decoder(self, packet_index: int) -> None:
        """Reset the decoder, and make `packet_index` its next input."""
        distance = packet_index - self._next_packet_index
        is_positioned = False
        if self._has_unique_positions and not 0 <= distance < _MIN_SEEK_DISTANCE_PACKETS:
            is_positioned = self._seek_packet(packet_index)
            distance = -1
        if not is_positioned:
            if distance < 0:
                self._video.close()
                self._video = VideoStream(self._path)
                self._packets = self._video.iter_packets()
                distance = packet_index
            next(islice(self._packets, distance, distance), None)  # skipping packets is exact in every container
        self._video.decoder.flush_buffers()
        self._start_packet_index = self._next_packet_index = packet_index
        self._frames = self._video.decode_packets(self._count_packets(), packet_index)
        self._decoded_frames = {}

    def _seek_packet(self, packet_index: int) -> bool:
        """Seek by timestamp, and identify the packet by its byte position. Return False if the seek missed it."""
        import av

        record = self._index.packets[packet_index]
        time_s = np.fmin(record["dts_s"], record["pts_s"])
        stream = self._video.stream
        if np.isnan(time_s) or not stream.time_base:
            return False
        with suppress(av.FFmpegError):
            self._video.container.seek(round(time_s / float(stream.time_base)), stream=stream)
            packets = self._video.iter_packets()
            packet = next((packet for packet in packets if (packet.pos or 0) >= record["position"]), None)
            if packet is not None and (packet.pos, packet.size) == (record["position"], record["size"]):
                self._packets = chain([packet], packets)
                return True
        return False

    def _count_packets(self) -> Iterator[Packet]:
        for packet in self._packets:
            self._next_packet_index += 1
            yield packet


class VideoWriter:
    """Encodes RGB images of one size as H.264; see `open_video_writer`. An odd width or height is padded by a pixel."""

    def __init__(self, path: Path, container: OutputContainer, frame_rate: float) -> None:
        self._path = path
        self._container = container
        self._frame_rate = frame_rate
        rate = Fraction(frame_rate).limit_denominator(1001) or Fraction(1, 1001)
        self._stream = container.add_stream("libx264", rate, _WRITER_OPTIONS)
        self._stream.codec_context.time_base = _WRITER_TIME_BASE
        self._stream.codec_context.max_b_frames = 0  # with B-frames, MP4 misreports the duration at a variable rate
        self._size: ImageSize | None = None
        self._frame_count = 0
        self._last_pts = -1

    def write(self, image: RgbImage, timestamp_s: float | None = None) -> None:
        """Append a frame, displayed at `timestamp_s`, or by default at the constant frame rate."""
        import av

        width, height = get_image_size(image)
        if self._size is None:
            self._size = width, height
            encoder = self._stream.codec_context
            encoder.width, encoder.height = width + width % 2, height + height % 2
            encoder.colorspace = _BT601_COLORSPACE  # the matrix that the conversion from RGB uses
        check_image_size((width, height), self._size, self._path)
        padded = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        frame = av.VideoFrame.from_ndarray(np.asarray(padded, np.uint8), "rgb24")
        if timestamp_s is None:
            timestamp_s = self._frame_count / self._frame_rate
        frame.pts = self._last_pts = max(round(timestamp_s / _WRITER_TIME_BASE), self._last_pts + 1)
        frame.time_base = _WRITER_TIME_BASE
        self._frame_count += 1
        self._encode_frame(frame)

    def flush(self) -> None:
        if not self._frame_count:
            raise SitesynthError(f"{self._path}: cannot be written: a video needs at least 1 frame, got 0")
        self._encode_frame(None)

    def _encode_frame(self, frame: VideoFrame | None) -> None:
        import av

        with prefix_errors(f"{self._path}: cannot be written", av.FFmpegError):
            self._container.mux(self._stream.encode(frame))


@contextmanager
def open_video_writer(path: Path, frame_rate: float) -> Iterator[VideoWriter]:
    """Write an MP4 file that replaces `path` when the block succeeds. Raise SitesynthError if the disk is full."""
    import av

    with open_atomic_path(path, suffix="") as temporary_path:
        container = av.open(f"file:{temporary_path.absolute()}", "w", format="mp4")
        try:
            writer = VideoWriter(path, container, frame_rate)
            yield writer
            writer.flush()
        except BaseException:
            with suppress(av.FFmpegError):
                container.close()
            raise
        with prefix_errors(f"{path}: cannot be written", av.FFmpegError):
            container.close()
