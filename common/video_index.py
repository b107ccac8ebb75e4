"""The frame index of a video file: which packet holds each frame, and when the frame is displayed.

Frame counts and rates in headers are unreliable, so the index is built from one pass over all packets, without decoding
them. The whole stream is decoded only if its packets do not determine the display order, as in raw or AVI streams with
B-frames, and in field-coded streams. Use it through `video.py`.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from .arrays import Array
from .errors import SitesynthError

if TYPE_CHECKING:
    from av import Packet, VideoCodecContext, VideoFrame
    from av import VideoStream as AvVideoStream
    from av.container import InputContainer

MAX_VIDEO_PIXELS = 8192 * 8192
DEFAULT_FRAME_RATE = 25.0
MAX_REORDER_FRAMES = 16
"""The most frames by which H.264 and HEVC may delay their output."""

_PROBE_FRAME_COUNT = 2 * MAX_REORDER_FRAMES
_MAX_TRANSPORT_STREAM_GAP_S = 6 * 3600  # FFmpeg may take a timestamp reset for a wraparound, and add 26.5 hours
_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_TRANSPORT_SYNC_BYTE = 0x47
_M2TS_HEADER_BYTES = 4
_MAX_SYNC_CHECK_BYTES = 2**24
_MAX_CONTAINER_OVERHEAD_BYTES = 512
_MAX_UNCODED_MPEG4_PACKET_BYTES = 8
_MIN_TRUNCATION_S = 0.5
_PACKET_DTYPE = np.dtype(
    [
        (name, float)
        for name in ("pts_s", "dts_s", "position", "size", "skipped_bytes", "is_keyframe", "is_discarded", "is_corrupt")
    ]
)


def open_av_container(
    url: str, demuxer_options: dict[str, str], timeout_s: tuple[float, float] | None = None
) -> InputContainer:
    """Open `url` for reading. `timeout_s` limits the opening and each read."""
    import av

    options: dict[str, Any] = {"container_options": demuxer_options, "timeout": timeout_s}
    if hasattr(av.container.Container, "metadata_errors"):  # older releases reject metadata that is not UTF-8
        options["metadata_errors"] = "ignore"
    return av.open(url, "r", **options)


def select_video_stream(container: InputContainer) -> AvVideoStream | None:
    """Return the largest video stream that has a decoder."""
    import av

    if container.format.name == "tty":  # FFmpeg renders text files as video
        return None
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context is not None and not stream.disposition & av.stream.Disposition.attached_pic
    ]
    return max(streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height, default=None)


def has_timestamps(container: InputContainer) -> bool:
    """Check the format. For raw H.264, HEVC or MJPEG, FFmpeg generates timestamps from an assumed frame rate."""
    import av

    is_image_sequence = container.format.name.endswith("_pipe")
    return not (is_image_sequence or container.format.flags & av.format.Flags.no_timestamps.value)


def configure_decoder(decoder: VideoCodecContext) -> VideoCodecContext:
    # With threads, error concealment is not deterministic, and an error also drops other packets' frames.
    decoder.thread_count = 1
    decoder.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
    return decoder


def _open_container(path: Path, **demuxer_options: str) -> InputContainer:
    import av

    if not path.is_file():
        raise SitesynthError(f"{path}: cannot read the video: not a regular file")
    # Otherwise FFmpeg takes any text before a colon for a protocol, and follows the URLs in a playlist.
    try:
        return open_av_container(f"file:{path.absolute()}", {"protocol_whitelist": "file", **demuxer_options})
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, PermissionError) else "unsupported format, or corrupt"
        raise SitesynthError(f"{path}: cannot read the video: {cause}") from error


class VideoStream:
    """The demuxer and decoder of a local file's main video stream."""

    def __init__(self, path: Path) -> None:
        import av

        self.container = _open_container(path)
        if self.container.format.name == "mpegts":  # concatenated files may use different PIDs for their video
            self.container.close()
            self.container = _open_container(path, merge_pmt_versions="1")
        self.container.flags &= ~av.container.Flags.gen_pts.value  # generated timestamps may be in the wrong order
        self.format_name = self.container.format.name.split(",")[0]
        stream = select_video_stream(self.container)
        if stream is None:
            self.close()
            raise SitesynthError(f"{path}: cannot read the video: no video stream with a supported codec")
        self.stream = stream
        self.decoder = configure_decoder(stream.codec_context)
        self.error_count = 0

    def iter_packets(self, *, all_streams: bool = False) -> Iterator[Packet]:
        """Yield non-empty packets from the current position, up to the end of the file or a demuxing error."""
        import av

        try:
            # PyAV 15 raises IndexError at the end of a file in which a new stream appeared.
            with suppress(IndexError):
                packets = self.container.demux() if all_streams else self.container.demux(self.stream)
                position = 0
                for packet in packets:
                    if self.format_name == "mpegts" and packet.stream_index == self.stream.index and packet.pos:
                        # After a change of PID, the old PID's last packet arrives too late, at the end of the file.
                        if packet.pos < position:
                            self.error_count += 1
                            continue
                        position = packet.pos
                    if packet.size:
                        yield packet
        except av.FFmpegError:
            self.error_count += 1

    def decode_packets(self, packets: Iterable[Packet], first_packet_index: int) -> Iterator[tuple[int, VideoFrame]]:
        """Yield (packet index, frame) in output order, and count the packets that fail in `error_count`."""
        previous_dts = None
        for packet_index, packet in enumerate(packets, first_packet_index):
            if self.format_name in ("mpeg", "mpegts") and packet.dts is not None:
                if packet.is_keyframe and previous_dts is not None and packet.dts < previous_dts:
                    # Another file starts here. At a change of resolution, MPEG-2 would drop its delayed frame.
                    yield from self._decode_packet(None)
                    self.decoder.flush_buffers()
                previous_dts = packet.dts
            packet.pts = packet.dts = packet_index  # the decoder copies the pts to the frame, through any reordering
            yield from self._decode_packet(packet)
        yield from self._decode_packet(None)

    def _decode_packet(self, packet: Packet | None) -> list[tuple[int, VideoFrame]]:
        import av

        try:
            return [(frame.pts, frame) for frame in self.decoder.decode(packet) if frame.pts is not None]
        except av.FFmpegError:
            self.error_count += 1
            return []

    def close(self) -> None:
        self.container.close()


@dataclass(frozen=True)
class VideoIndex:
    """The packets and frames of a video stream.

    Attributes:
        packets: (P,) records in file order, with the fields of `_PACKET_DTYPE`. Unknown values are NaN.
        packet_indices: (N,) the packet of each frame, in display order.
        timestamps_s: (N,) non-decreasing display times, from 0.
        frame_interval_s: The typical time between frames.
        lost_frame_count: An estimate of the frames that have no index, since the file is corrupt or truncated.
        has_timestamps: If false, the times follow from an assumed frame rate.
    """

    packets: Array
    packet_indices: Array
    timestamps_s: Array
    frame_interval_s: float
    lost_frame_count: int
    has_timestamps: bool


def build_video_index(path: Path) -> VideoIndex:
    with closing(VideoStream(path)) as video:
        packets, end_time_s = _scan_packets(video)
        if not len(packets):
            raise SitesynthError(f"{path}: cannot read the video: it has no frames")
        has_pts = video.format_name != "avi" and not np.isnan(packets["pts_s"]).any()
        nominal_interval_s = 1 / float(video.stream.guessed_rate or DEFAULT_FRAME_RATE)
        times_s = packets["pts_s"] if has_pts else _fill_missing_times(packets["dts_s"], nominal_interval_s)
        segment_ids = _find_segments(packets, times_s, video.format_name)
        display_order = np.lexsort((times_s, segment_ids))
        interval_s = _estimate_frame_interval(times_s[display_order], nominal_interval_s)
        lost_frame_count = max(
            _count_dropped_frames(path, packets, times_s, interval_s, video.format_name)
            + _count_truncated_frames(video, len(packets), end_time_s, interval_s),
            video.error_count,
        )
        is_order_known = _is_display_order_known(video, packets, display_order, has_pts)
        is_timed = has_timestamps(video.container)

    first_keyframe = int(packets["is_keyframe"].argmax())  # a recording may start in the middle of a GOP
    display_order = display_order[packets["is_discarded"][display_order] == 0]
    if video.format_name in ("avi", "mov"):  # unless corrupt, these start with a keyframe
        lost_frame_count += int((display_order < first_keyframe).sum())
    display_order = display_order[display_order >= first_keyframe]
    packet_indices = _verify_display_order(path, display_order, first_keyframe) if is_order_known else None
    if packet_indices is None:
        packet_indices, error_count = _decode_display_order(path, first_keyframe)
        if error_count:
            lost_frame_count += max(len(display_order) - len(packet_indices), 0)
    if not len(packet_indices):
        raise SitesynthError(
            f"{path}: cannot read the video: no frame can be decoded; "
            f"it is corrupt, or its frames have more than {MAX_VIDEO_PIXELS:,} pixels"
        )
    timestamps_s = _join_segments(times_s[packet_indices], segment_ids[packet_indices], interval_s)
    return VideoIndex(packets, packet_indices, timestamps_s, interval_s, lost_frame_count, is_timed)


def _scan_packets(video: VideoStream) -> tuple[Array, float]:
    """Return the records of the video packets, and the time in seconds at which the last stream of any type ends."""
    values = array("d")
    end_time_s = 0.0
    end_position = None
    skipped_bytes = 0
    for packet in video.iter_packets(all_streams=True):
        time_base = float(packet.time_base or 0)
        pts_s = np.nan if packet.pts is None else packet.pts * time_base
        dts_s = np.nan if packet.dts is None else packet.dts * time_base
        start_time_s = dts_s if packet.pts is None else pts_s
        end_time_s = max(end_time_s, start_time_s + (packet.duration or 0) * time_base)
        position = np.nan if packet.pos is None else packet.pos
        if end_position is not None and position > end_position + skipped_bytes:
            skipped_bytes = int(position - end_position)
        # Laced Matroska packets all report the position of their block.
        end_position = max(position, end_position or 0) + packet.size
        if packet.stream_index == video.stream.index:
            values.extend((pts_s, dts_s, position, packet.size, skipped_bytes))
            # In Xvid's packed bitstream, the placeholder packet after a keyframe is flagged as a keyframe too.
            is_placeholder = video.decoder.name == "mpeg4" and packet.size <= _MAX_UNCODED_MPEG4_PACKET_BYTES
            values.extend((packet.is_keyframe and not is_placeholder, packet.is_discard, packet.is_corrupt))
            skipped_bytes = 0
    return np.frombuffer(values, _PACKET_DTYPE), end_time_s


def _fill_missing_times(times_s: Array, interval_s: float) -> Array:
    """Replace each NaN by extrapolating from the previous known time, or from the first."""
    indices = np.arange(len(times_s))
    is_known = ~np.isnan(times_s)
    if not is_known.any():
        return indices * interval_s
    anchors = np.maximum.accumulate(np.where(is_known, indices, is_known.argmax()))
    return times_s[anchors] + (indices - anchors) * interval_s


def _find_segments(packets: Array, times_s: Array, format_name: str) -> Array:
    """Return a segment id for each packet. A segment starts at each timestamp reset, as in concatenated files."""
    is_reset = (np.diff(times_s) < 0) & (packets["is_keyframe"][1:] == 1)
    if format_name == "mpegts":
        dts_steps_s = np.diff(packets["dts_s"])
        is_reset |= (dts_steps_s < 0) | (dts_steps_s > _MAX_TRANSPORT_STREAM_GAP_S)
    return np.concatenate([[0], np.cumsum(is_reset)])


def _estimate_frame_interval(times_s: Array, default_s: float) -> float:
    steps_s = np.diff(times_s)
    steps_s = steps_s[steps_s > 0]
    if not len(steps_s):
        return default_s
    # The mean of the steps near the median undoes the rounding of timestamps to milliseconds.
    median_s = np.quantile(steps_s, 0.5, method="lower")
    return float(steps_s[abs(steps_s / median_s - 1) < 0.1].mean())


def _join_segments(times_s: Array, segment_ids: Array, interval_s: float) -> Array:
    """Return sorted times from 0, in which each segment starts one frame interval after the previous one ends."""
    order = np.lexsort((times_s, segment_ids))
    steps_s = np.where(np.diff(segment_ids[order]) == 0, np.diff(times_s[order]), interval_s)
    return np.concatenate([[0], np.cumsum(steps_s)]).round(6)


def _count_dropped_frames(path: Path, packets: Array, times_s: Array, interval_s: float, format_name: str) -> int:
    """Estimate the frames in corrupt data that the demuxer skipped. A gap in the timestamps alone is not corruption."""
    if format_name != "matroska":  # which stores no decoding times
        times_s = np.where(np.isnan(packets["dts_s"]), times_s, packets["dts_s"])
    missing_counts = ((np.diff(times_s) / interval_s).round() - 1).clip(0)
    if format_name in ("flv", "matroska"):
        return int(missing_counts[packets["skipped_bytes"][1:] > _MAX_CONTAINER_OVERHEAD_BYTES].sum())
    if format_name != "mpegts":
        return 0
    # The parser flags a continuity error up to three packets early. Concatenation causes one too, before a keyframe.
    has_continuity_error = np.convolve(packets["is_corrupt"], np.ones(4))[: len(packets)] > 0
    has_continuity_error &= packets["is_keyframe"] == 0
    dropped_count = 0
    with path.open("rb") as file:
        for index in np.flatnonzero(missing_counts):
            start, end = packets["position"][index : index + 2]
            if has_continuity_error[index + 1]:
                dropped_count += missing_counts[index]
            elif start < end and not _has_transport_sync_bytes(file, int(start), int(end)):
                dropped_count += min(missing_counts[index], (end - start) // min(_TRANSPORT_PACKET_SIZES))
    return int(dropped_count)


def _has_transport_sync_bytes(file: BinaryIO, start: int, end: int) -> bool:
    """Check that the bytes from `start` to `end` consist of transport stream packets."""
    file.seek(start)
    content = file.read(min(end - start, _MAX_SYNC_CHECK_BYTES))
    return any(
        set(content[offset::packet_size]) == {_TRANSPORT_SYNC_BYTE}
        for packet_size in _TRANSPORT_PACKET_SIZES
        for offset in (0, _M2TS_HEADER_BYTES)
    )


def _count_truncated_frames(video: VideoStream, packet_count: int, end_time_s: float, interval_s: float) -> int:
    """Estimate the frames missing from the end of a file whose header records its length."""
    stream = video.stream
    if video.format_name == "avi":
        declared_duration_s = stream.frames * float(stream.time_base or 0)
    elif video.format_name == "matroska" or (video.format_name == "mov" and stream.frames > packet_count):
        declared_duration_s = (video.container.duration or 0) / 1e6
    else:
        return 0
    missing_s = declared_duration_s - end_time_s
    return round(missing_s / interval_s) if missing_s > max(_MIN_TRUNCATION_S, 2 * interval_s) else 0


def _is_display_order_known(video: VideoStream, packets: Array, display_order: Array, has_pts: bool) -> bool:
    """Check that each packet should hold one frame, and that `display_order` should be the decoder's output order."""
    codec_name = video.decoder.name
    if codec_name == "vp8":  # its alternate reference frames are packets that are never displayed
        return False
    if codec_name == "mpeg4" and packets["size"].min() <= _MAX_UNCODED_MPEG4_PACKET_BYTES:
        return False
    if video.decoder.has_b_frames:
        return has_pts
    return bool((np.diff(display_order) > 0).all())


def _verify_display_order(path: Path, display_order: Array, first_keyframe: int) -> Array | None:
    """Return `display_order` if decoding the first frames confirms it, or else None.

    Leading frames of an open GOP, which refer to frames before the start of the file, are removed.
    """
    decoded_order, error_count = _decode_display_order(path, first_keyframe, _PROBE_FRAME_COUNT)
    if not len(decoded_order):
        return None
    is_leading = np.arange(len(display_order)) < (display_order == first_keyframe).argmax()
    is_decoded = np.isin(display_order, decoded_order)
    expected_order = display_order[is_decoded | ~is_leading]
    if error_count:
        confirmed_order = display_order[is_decoded]
    elif len(decoded_order) < _PROBE_FRAME_COUNT:
        confirmed_order = expected_order
    else:
        confirmed_order = expected_order[:_PROBE_FRAME_COUNT]
    return expected_order if np.array_equal(confirmed_order, decoded_order) else None


def _decode_display_order(path: Path, first_keyframe: int, max_frame_count: int | None = None) -> tuple[Array, int]:
    """Return the packet index of each frame that the decoder outputs, and the number of decoding errors."""
    with closing(VideoStream(path)) as video:
        frames = video.decode_packets(islice(video.iter_packets(), first_keyframe, None), first_keyframe)
        packet_indices = np.fromiter((packet_index for packet_index, _ in islice(frames, max_frame_count)), np.int64)
        return packet_indices, video.error_count
