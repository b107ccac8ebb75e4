"""A thread that receives packets from an RTSP or HTTP server into a bounded queue, and reconnects."""

from __future__ import annotations

import errno
import ssl
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING

from .cli import logger
from .errors import SitesynthError
from .stream_url import StreamUrl
from .video_index import DEFAULT_FRAME_RATE, configure_decoder, has_timestamps, open_av_container, select_video_stream

if TYPE_CHECKING:
    from av import FFmpegError, Packet, VideoCodecContext
    from av.container import InputContainer

MAX_BACKLOG_S = 2.0
"""Packets that have waited longer are discarded at the next keyframe, without being decoded."""
MAX_BACKLOG_BYTES = 64 * 2**20
MAX_BACKLOG_PACKETS = 2000
OPEN_TIMEOUT_S = 20.0
READ_TIMEOUT_S = 10.0
MIN_RECONNECT_DELAY_S = 0.25
MAX_RECONNECT_DELAY_S = 4.0
MAX_RECORDING_RETRIES = 16
"""The attempts without progress after which a recording is given up, since the file itself may be corrupt."""

_CLOSE_TIMEOUT_S = 1.0
_PLAYLIST_FORMATS = ("hls", "dash")
_FFMPEG_OPTIONS = {
    # Without "file", a playlist cannot name local files.
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,rtp,crypto",
    "rtsp_transport": "tcp",  # UDP loses packets, and firewalls block it
    "tls_verify": "1",
    # The decoder reads the parameters from the stream itself, so a long analysis would only delay the first frame.
    "analyzeduration": "1000000",
    "fpsprobesize": "0",
}


@dataclass(frozen=True)
class StreamInfo:
    """What the server declares about a stream.

    Attributes:
        recording_length: The bytes of a file or the microseconds of a complete playlist. None for a live stream.
        frame_rate: It is nominal.
        time_base_s: The unit of the timestamps. None for MJPEG, for which FFmpeg assumes 25 frames per second.
        has_timestamps: If false, the times of a recording follow from the nominal frame rate.
        decoder: The decoder of one connection.
        sample_aspect_ratio: The width of a pixel over its height, if the container gives it.
    """

    recording_length: int | None
    frame_rate: float
    time_base_s: float | None
    has_timestamps: bool
    decoder: VideoCodecContext
    sample_aspect_ratio: float | None

    @property
    def is_live(self) -> bool:
        return self.recording_length is None


@dataclass(frozen=True)
class ReceivedPacket:
    packet: Packet | None
    """None flushes the decoder at the end of a connection."""
    info: StreamInfo
    arrival_time_s: float
    """On the monotonic clock."""


class _PacketQueue:
    """A bounded queue. When it is full, it discards the packets of a live stream, and blocks those of a recording."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._items: deque[ReceivedPacket] = deque()
        self._byte_count = 0
        self._discarded_count = 0
        self.is_closed = False

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: ReceivedPacket) -> None:
        with self._condition:
            if not item.info.is_live:
                self._condition.wait_for(lambda: self.is_closed or not self._is_full())
            elif self._is_full() or (item.packet is not None and item.packet.is_keyframe and self._is_stale()):
                self._discarded_count += sum(queued.packet is not None for queued in self._items)
                self._items.clear()
                self._byte_count = 0
            self._items.append(item)
            self._byte_count += 0 if item.packet is None else item.packet.size
            self._condition.notify_all()

    def get(self, timeout_s: float) -> tuple[ReceivedPacket, int] | None:
        """Return the oldest item and the number of packets discarded just before it, or None if there is none."""
        with self._condition:
            self._condition.wait_for(lambda: self._items or self.is_closed, timeout_s)
            if not self._items:
                return None
            item = self._items.popleft()
            self._byte_count -= 0 if item.packet is None else item.packet.size
            discarded_count, self._discarded_count = self._discarded_count, 0
            self._condition.notify_all()
            return item, discarded_count

    def close(self) -> None:
        with self._condition:
            self.is_closed = True
            self._condition.notify_all()

    def _is_full(self) -> bool:
        return len(self._items) >= MAX_BACKLOG_PACKETS or self._byte_count >= MAX_BACKLOG_BYTES

    def _is_stale(self) -> bool:
        return bool(self._items) and time.monotonic() - self._items[0].arrival_time_s > MAX_BACKLOG_S


class PacketReceiver(threading.Thread):
    """Fills `queue` until a recording ends, `stop` is called, or an `error` occurs that reconnecting cannot cure."""

    def __init__(self, url: StreamUrl) -> None:
        super().__init__(name="stream receiver", daemon=True)  # a blocked read must not delay the exit
        self.queue = _PacketQueue()
        self.info: StreamInfo | None = None
        self.error: Exception | None = None
        self._url = url
        self._stop_event = threading.Event()
        self._packet_count = 0
        self._is_reconnecting = False
        self._is_complete = False

    def run(self) -> None:
        try:
            self._receive_with_reconnection()
        except Exception as error:  # the consumer raises it
            self.error = error
        finally:
            self.queue.close()

    def stop(self) -> None:
        self._stop_event.set()
        self.queue.close()
        self.join(_CLOSE_TIMEOUT_S)

    def _receive_with_reconnection(self) -> None:
        import av

        delay_s, retry_count = 0.0, 0
        while not self._stop_event.wait(delay_s):
            previous_packet_count = self._packet_count
            cause, is_fatal = "the server closed the connection", False
            try:
                with self._open_container() as container:
                    self._receive_packets(container)
                if self._is_complete:
                    return
            except av.FFmpegError as error:  # its message has the URL, so neither it nor a chain to it may propagate
                cause = _describe_error(error, self._url)
                is_fatal = isinstance(error, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError)
            if self._stop_event.is_set():
                return
            is_exhausted = self.info and not self.info.is_live and retry_count >= MAX_RECORDING_RETRIES
            if is_fatal or is_exhausted or not self._packet_count:
                raise SitesynthError(f"{self._url}: cannot read the stream: {cause}")
            if self._packet_count > previous_packet_count:
                logger.warning("warning: %s: connection lost (%s); reconnecting.", self._url, cause)
                self._is_reconnecting = True
                delay_s, retry_count = MIN_RECONNECT_DELAY_S, 0
            else:
                delay_s, retry_count = min(2 * delay_s, MAX_RECONNECT_DELAY_S), retry_count + 1

    def _open_container(self) -> InputContainer:
        warnings.filterwarnings("ignore", "The demuxer did not use")  # any URL may redirect to one that needs TLS
        options = dict(_FFMPEG_OPTIONS)
        if certificates_path := ssl.get_default_verify_paths().cafile:  # FFmpeg's own path is that of its build machine
            options["ca_file"] = certificates_path
        return open_av_container(self._url.full_url, options, timeout_s=(OPEN_TIMEOUT_S, READ_TIMEOUT_S))

    def _receive_packets(self, container: InputContainer) -> None:
        """Queue the video packets of one connection."""
        stream = select_video_stream(container)
        if stream is None:
            if self._packet_count:  # a restarting server may not have its video yet
                return
            raise SitesynthError(f"{self._url}: cannot read the stream: no video with a supported codec")
        info = StreamInfo(
            _get_recording_length(container),
            frame_rate=float(stream.guessed_rate or DEFAULT_FRAME_RATE),
            time_base_s=None if container.format.name == "mpjpeg" else float(stream.time_base or 0),
            has_timestamps=has_timestamps(container),
            decoder=configure_decoder(stream.codec_context),
            sample_aspect_ratio=float(stream.sample_aspect_ratio or 0) or None,
        )
        self.info = self.info or info
        if info.recording_length != self.info.recording_length:
            if self.info.is_live:  # a restarting server may send a placeholder image
                return
            raise SitesynthError(f"{self._url}: the video on the server has changed since it was first opened")
        packets = self._iter_video_packets(container, stream.index)
        if info.is_live:
            try:
                self._queue_packets(packets, info)
            finally:
                self._queue_end_marker(info)
        else:
            self._queue_packets(islice(_omit_truncated_packet(packets), self._packet_count, None), self.info)
            self._queue_end_marker(self.info)
            self._is_complete = True

    def _iter_video_packets(self, container: InputContainer, stream_index: int) -> Iterator[Packet]:
        """Yield the packets of one stream. Time out if only other streams, such as audio, continue."""
        import av

        deadline_s = time.monotonic() + READ_TIMEOUT_S
        for packet in container.demux():
            if self._stop_event.is_set():
                return
            if packet.stream_index == stream_index and packet.size:
                yield packet
                deadline_s = time.monotonic() + READ_TIMEOUT_S
            elif time.monotonic() > deadline_s:
                raise av.error.TimeoutError(errno.ETIMEDOUT, "timed out")

    def _queue_packets(self, packets: Iterator[Packet], info: StreamInfo) -> None:
        for packet in packets:
            if self._is_reconnecting:
                logger.info("%s: reconnected.", self._url)
                self._is_reconnecting = False
            self._packet_count += 1
            self.queue.put(ReceivedPacket(packet, info, time.monotonic()))

    def _queue_end_marker(self, info: StreamInfo) -> None:
        if self._packet_count:
            self.queue.put(ReceivedPacket(None, info, time.monotonic()))


def _describe_error(error: FFmpegError, url: StreamUrl) -> str:
    import av

    if isinstance(error, av.error.ExitError):
        return "timed out"
    if isinstance(error, av.error.InvalidDataError):
        return "not a video, or an MP4 file that needs a server with range requests"
    if error.errno == errno.EIO and url.origin.startswith(("https", "rtsps")):
        return "the TLS connection failed; if the certificate is self-signed, set SSL_CERT_FILE to its file"
    return str(error.strerror)


def _get_recording_length(container: InputContainer) -> int | None:
    length = container.duration if container.format.name in _PLAYLIST_FORMATS else container.size
    return length if length and length > 0 else None


def _omit_truncated_packet(packets: Iterator[Packet]) -> Iterator[Packet]:
    """Yield each packet only once the next one or the end has arrived, because a lost connection truncates the last."""
    for packet, _ in pairwise(chain(packets, [None])):
        assert packet is not None
        yield packet
