"""The timed frames of footage or of a stream, all at one size."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path

from ....common.arrays import RgbImage
from ....common.cli import logger
from ....common.errors import SitesynthError, prefix_errors
from ....common.footage import DecodeFailures, Footage, is_image_file
from ....common.images import ImageSize, get_image_size, resize_to_camera
from ....common.stream_url import is_url, parse_stream_url
from ....common.video import open_video
from ....common.video_stream import StreamReader
from .config import TrackConfig

_MISSING_TIMESTAMPS_MESSAGE = (
    "the frames have no timestamps, and speeds depend on them; "
    "give the frame rate, such as --fps 25, or --fps 0.001 for a time-lapse"
)


@dataclass(frozen=True)
class SourceFrame:
    index: int
    time_s: float
    image: RgbImage


@dataclass(frozen=True)
class FrameSource:
    """A single pass over the input.

    Attributes:
        name: For messages and reports. It has no credentials.
        size: That of the first frame, to which the others are resized.
        frame_rate: The typical frames per second.
        frame_count: None for a stream.
        failures: It is filled while the frames are read.
        started_at: For a live stream, the time at which the first frame arrived.
    """

    name: str
    size: ImageSize
    frame_rate: float
    frame_count: int | None
    frames: Iterator[SourceFrame]
    failures: DecodeFailures
    started_at: datetime | None = None

    @property
    def is_live(self) -> bool:
        return self.started_at is not None


@contextmanager
def open_source(config: TrackConfig) -> Iterator[FrameSource]:
    if is_url(config.footage):
        with StreamReader(parse_stream_url(config.footage)) as reader:
            _check_duration(config, reader.info.is_live)
            yield _open_stream(reader, config)
        if reader.late_frame_count:
            logger.info("Skipped %d frame(s) to keep up with the stream.", reader.late_frame_count)
    else:
        _check_duration(config, is_live=False)
        yield _open_footage(Footage(Path(config.footage)), config.frame_rate)


def _check_duration(config: TrackConfig, is_live: bool) -> None:
    if config.duration_s and not is_live:
        raise SitesynthError("--duration applies only to a live stream, but the input has an end")


def _open_footage(footage: Footage, frame_rate_override: float | None) -> FrameSource:
    size, frame_count = footage.size, footage.frame_count
    frame_rate = frame_rate_override or footage.frame_rate
    if frame_rate is None or not (frame_rate_override or _has_timestamps(footage)):
        raise SitesynthError(f"{footage.path}: {_MISSING_TIMESTAMPS_MESSAGE}")

    def iter_frames() -> Iterator[SourceFrame]:
        for frame in footage.iter_frames(size=size):
            time_s = None if frame_rate_override else frame.timestamp_s
            yield SourceFrame(frame.index, frame.index / frame_rate if time_s is None else time_s, frame.image)

    return FrameSource(footage.path.absolute().name, size, frame_rate, frame_count, iter_frames(), footage.failures)


def _has_timestamps(footage: Footage) -> bool:
    readable_files = (file for file in footage.files if file not in footage.failures.file_errors)
    return all(not is_image_file(file) and open_video(file).has_timestamps for file in readable_files)


def _open_stream(reader: StreamReader, config: TrackConfig) -> FrameSource:
    name, is_live = str(reader.url), reader.info.is_live
    stream_frames = reader.iter_frames(duration_s=config.duration_s)
    with prefix_errors(name):
        if config.draw:
            raise SitesynthError("--draw reads the frames twice, so the input must be a file or a directory")
        if is_live and config.frame_rate:
            raise SitesynthError("--fps cannot be used with a live stream, whose frames are timed as they arrive")
        if not (is_live or config.frame_rate or reader.info.has_timestamps):
            raise SitesynthError(_MISSING_TIMESTAMPS_MESSAGE)
    if (first_frame := next(stream_frames, None)) is None:
        raise SitesynthError(f"{name}: cannot read the stream: no frame was decoded")
    size = get_image_size(first_frame.image)
    failures = DecodeFailures()

    def iter_frames() -> Iterator[SourceFrame]:
        try:
            for frame in chain([first_frame], stream_frames):
                time_s = frame.index / config.frame_rate if config.frame_rate else frame.timestamp_s
                if frame.is_corrupt and not is_live:
                    failures.corrupt_frames.setdefault(Path(name), set()).add(frame.index)
                yield SourceFrame(frame.index, time_s, resize_to_camera(frame.image, size, Path(name)))
        except SitesynthError as error:
            if not is_live:
                raise
            failures.file_errors[Path(name)] = str(error)  # the frames so far cannot be read again, so keep them
        if reader.undecodable_frame_count and not is_live:
            failures.lost_frame_counts[Path(name)] = reader.undecodable_frame_count

    frame_rate = config.frame_rate or reader.info.frame_rate
    started_at = first_frame.received_at if is_live else None
    return FrameSource(name, size, frame_rate, None, iter_frames(), failures, started_at)
