"""Unlabelled footage: videos, images and directories of either, as one sequence of frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import numpy as np

from .arrays import Array, RgbImage
from .errors import SitesynthError, prefix_errors
from .files import list_files
from .images import (
    IMAGE_SUFFIXES,
    ImageSize,
    check_aspect_ratio,
    estimate_sequence_bit_depth,
    get_image_size,
    read_image,
    resize_to_camera,
)
from .video import VIDEO_SUFFIXES, Video, open_video

T = TypeVar("T")

_BIT_DEPTH_SAMPLE_COUNT = 32
_MAX_REPORTED_FILES = 3


@dataclass(frozen=True)
class FootageFrame:
    index: int
    """Within the whole footage, from 0."""
    image: RgbImage
    path: Path
    """The image or video file."""
    video_frame_index: int | None = None
    """Within the video file, as `read_video_frame` takes it. None for an image file, as are the timestamps."""
    video_timestamp_s: float | None = None
    """From the start of the video file."""
    timestamp_s: float | None = None
    """From the start of the footage, with its videos played consecutively."""


@dataclass
class DecodeFailures:
    """What could not be decoded so far. It is false if nothing failed, and `str` gives a message for the user."""

    file_errors: dict[Path, str] = field(default_factory=dict)
    """The error message of each image or clip that was skipped entirely."""
    skipped_frames: dict[Path, set[int]] = field(default_factory=dict)
    """The indices of undecodable frames, by video."""
    lost_frame_counts: dict[Path, int] = field(default_factory=dict)
    """`Video.lost_frame_count`, where it is not 0."""
    corrupt_frames: dict[Path, set[int]] = field(default_factory=dict)
    """The indices of frames that were returned with concealed errors, by video."""

    @property
    def skipped_file_count(self) -> int:
        return len(self.file_errors)

    @property
    def skipped_video_frame_count(self) -> int:
        return sum(map(len, self.skipped_frames.values())) + sum(self.lost_frame_counts.values())

    def __bool__(self) -> bool:
        return bool(self.file_errors or self.skipped_frames or self.lost_frame_counts or self.corrupt_frames)

    def __str__(self) -> str:
        messages = []
        if self.file_errors:
            messages.append(
                f"skipped {self.skipped_file_count} unreadable file(s): {_format_list(self.file_errors.values())}"
            )
        if self.skipped_video_frame_count:
            paths = _format_list(self.skipped_frames | self.lost_frame_counts)
            messages.append(
                f"skipped {self.skipped_video_frame_count} undecodable frame(s) of corrupt or truncated video: {paths}"
            )
        if self.corrupt_frames:
            corrupt_count = sum(map(len, self.corrupt_frames.values()))
            messages.append(f"{corrupt_count} frame(s) were decoded with errors: {_format_list(self.corrupt_frames)}")
        return "; ".join(messages)


def _format_list(items: Iterable[object]) -> str:
    texts = [str(item) for item in items]
    if len(texts) > _MAX_REPORTED_FILES:
        texts[_MAX_REPORTED_FILES:] = [f"and {len(texts) - _MAX_REPORTED_FILES} more"]
    return ", ".join(texts)


class Footage:
    """The frames of one or more videos, images or directories. It holds no open file and needs no closing.

    A directory stands for its images or, if it has none, its videos, in natural order and without recursion. Frames and
    files that cannot be decoded are skipped and recorded in `failures`, and do not shift the indices of other frames.
    If no file can be read at all, SitesynthError is raised.

    Attributes:
        path: The first input, for messages.
        files: All image and video files, in order.
        failures: What could not be decoded, among the frames requested so far.
    """

    def __init__(self, paths: Path | Sequence[Path]) -> None:
        paths = [paths] if isinstance(paths, Path) else paths
        self.path = paths[0]
        self.files = [file for path in paths for file in list_footage_files(path)]
        self.failures = DecodeFailures()
        self._videos: dict[Path, Video | None] = {}
        self._bit_depths: dict[Path, int | None] = {}

    @property
    def is_single_image(self) -> bool:
        return len(self.files) == 1 and is_image_file(self.files[0])

    @cached_property
    def size(self) -> ImageSize:
        """The display size of the first readable file."""
        for file in self.files:
            if is_image_file(file):
                if (image := self._read_image(file)) is not None:
                    return get_image_size(image)
            elif video := self._open_video(file):
                return video.size
        raise self._build_unreadable_error()

    @property
    def frame_count(self) -> int:
        """The number of frame indices, including those of frames that turn out to be undecodable."""
        return int(self._start_indices[-1])

    @cached_property
    def frame_rate(self) -> float | None:
        """The typical frames per second of the first readable video, or None for images."""
        videos = (self._open_video(file) for file in self.files if not is_image_file(file))
        return next((video.frame_rate for video in videos if video), None)

    def iter_frames(
        self, frame_indices: Iterable[int] | None = None, size: ImageSize | None = None
    ) -> Iterator[FootageFrame]:
        """Yield the decodable frames at `frame_indices`, one at a time.

        Args:
            frame_indices: Defaults to all. Any order works, and ascending order is fastest.
            size: If set, frames are resized to it, and a file with another aspect ratio raises SitesynthError.
                Otherwise each file's frames have that file's display size.
        """
        if frame_indices is None:
            frame_indices = range(self.frame_count)
        for file_index, indices in groupby(frame_indices, self._find_file_index):
            file = self.files[file_index]
            if not is_image_file(file):
                yield from self._iter_video_frames(file_index, list(indices), size)
            elif (image := self._read_image(file)) is not None:
                for index in indices:
                    yield FootageFrame(int(index), resize_to_camera(image, size, file) if size else image, file)

    def sample_frames(self, max_count: int, size: ImageSize | None = None) -> Iterator[FootageFrame]:
        """Yield at most `max_count` evenly spaced frames, from the first to the last. See `iter_frames`."""
        return self.iter_frames(sample_evenly(range(self.frame_count), max_count), size)

    def read_frame(self, frame_index: int, size: ImageSize | None = None) -> FootageFrame:
        """Read one frame, or raise SitesynthError if it is undecodable. For several, `iter_frames` is faster."""
        for frame in self.iter_frames([frame_index], size):
            return frame
        file = self.files[self._find_file_index(frame_index)]
        raise SitesynthError(
            self.failures.file_errors.get(file, f"{file}: frame {frame_index} is corrupt and cannot be decoded")
        )

    @cached_property
    def _start_indices(self) -> Array:
        """The index of each file's first frame, followed by the frame count."""
        frame_counts = [0]
        for file in self.files:
            if is_image_file(file):
                frame_counts.append(1)
            else:
                video = self._open_video(file)
                frame_counts.append(video.frame_count if video else 0)
        return np.cumsum(frame_counts)

    @cached_property
    def _start_times_s(self) -> Array:
        videos = (None if is_image_file(file) else self._open_video(file) for file in self.files)
        return np.cumsum([0, *(video.duration_s if video else 0 for video in videos)])

    def _find_file_index(self, frame_index: int) -> int:
        if not 0 <= frame_index < self.frame_count:
            raise SitesynthError(f"{self.path}: frame index must be in [0, {self.frame_count - 1}], got {frame_index}")
        return int(np.searchsorted(self._start_indices, frame_index, "right")) - 1

    def _iter_video_frames(
        self, file_index: int, frame_indices: list[int], size: ImageSize | None
    ) -> Iterator[FootageFrame]:
        file = self.files[file_index]
        video = self._open_video(file)
        assert video is not None  # an unreadable video has no frame indices
        if size:
            check_aspect_ratio(video.size, size, file)
        start_index = int(self._start_indices[file_index])
        video_frame_indices = [int(index) - start_index for index in frame_indices]
        pending_indices = iter(video_frame_indices)
        for frame in video.iter_frames(video_frame_indices, size):
            self._record_skipped_frames(file, iter(pending_indices.__next__, frame.index))
            if frame.is_corrupt:
                self.failures.corrupt_frames.setdefault(file, set()).add(frame.index)
            timestamp_s = round(float(self._start_times_s[file_index]) + frame.timestamp_s, 6)
            yield FootageFrame(
                start_index + frame.index, frame.image, file, frame.index, frame.timestamp_s, timestamp_s
            )
        self._record_skipped_frames(file, pending_indices)

    def _record_skipped_frames(self, file: Path, video_frame_indices: Iterable[int]) -> None:
        for index in video_frame_indices:
            self.failures.skipped_frames.setdefault(file, set()).add(index)

    def _open_video(self, file: Path) -> Video | None:
        if file not in self._videos:
            try:
                video = self._videos[file] = open_video(file)
            except SitesynthError as error:
                self._record_file_error(file, error)
                self._videos[file] = None
            else:
                if video.lost_frame_count:
                    self.failures.lost_frame_counts[file] = video.lost_frame_count
        return self._videos[file]

    def _read_image(self, file: Path) -> RgbImage | None:
        if file.parent not in self._bit_depths:  # one scale for a whole sequence, so that it does not flicker
            sequence = [other for other in self.files if other.parent == file.parent and is_image_file(other)]
            sample = sample_evenly(sequence, _BIT_DEPTH_SAMPLE_COUNT)
            self._bit_depths[file.parent] = estimate_sequence_bit_depth(sample)
        try:
            return read_image(file, bit_depth=self._bit_depths[file.parent])
        except SitesynthError as error:
            self._record_file_error(file, error)
            return None

    def _record_file_error(self, file: Path, error: SitesynthError) -> None:
        self.failures.file_errors[file] = str(error)
        if all(other in self.failures.file_errors for other in self.files):
            raise self._build_unreadable_error() from error

    def _build_unreadable_error(self) -> SitesynthError:
        first_error = self.failures.file_errors[self.files[0]]
        if len(self.files) == 1:
            return SitesynthError(first_error)
        return SitesynthError(f"{self.path}: none of the {len(self.files)} files can be read: {first_error}")


def is_image_file(path: Path) -> bool:
    """Check the suffix. Any other file is read as a video."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def list_footage_files(path: Path) -> list[Path]:
    """Return a file itself, or a directory's images or else its videos, in natural order."""
    with prefix_errors(path, OSError):
        if not path.exists():
            raise SitesynthError("no such file or directory")
        if not path.is_dir():
            return [path]
        files = list_files(path, IMAGE_SUFFIXES) or list_files(path, VIDEO_SUFFIXES)
        if not files:
            raise SitesynthError("the directory has no images or videos")
        return files


def read_frame_size(path: Path) -> ImageSize:
    """Return the display size of an image, of a video, or of the first readable file in a directory."""
    return Footage(path).size


def sample_evenly(items: Sequence[T], max_count: int) -> list[T]:
    """Return at most `max_count` evenly spaced items, including the first and the last."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)
    return [items[index] for index in indices]
