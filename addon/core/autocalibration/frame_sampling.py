"""Sampling of a bounded number of downscaled frames from footage of any length and resolution."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....common.arrays import Points2D, RgbImage
from ....common.cli import logger
from ....common.errors import SitesynthError
from ....common.footage import Footage, sample_evenly
from ....common.images import ImageSize, check_image_size, get_image_size, read_image_size

_BURST_COUNT = 40
_BURST_LENGTH = 3
_MAX_FRAME_COUNT = _BURST_COUNT * _BURST_LENGTH
_BACKGROUND_FRAME_COUNT = 40
"""The frames that are added to those with detections, for the temporal medians."""
_BURST_FRAME_INTERVAL_S = 0.2
"""Long enough for an object to move, and short enough for it to be tracked."""
_MAX_WORKING_AREA_PX = 960 * 540
_MIN_IMAGE_SIDE_PX = 64


@dataclass(frozen=True)
class FrameSample:
    """The frames that autocalibration analyses.

    Attributes:
        path: The footage.
        source_size: The display size of the footage.
        frame_indices: The index of each frame in the footage, ascending.
        frames: The images, downscaled to `working_size`.
        frame_stride: The index difference between consecutive frames of a burst.
        shifts: The (x, y) displacement that stabilization has removed from each frame, in pixels.
    """

    path: Path
    source_size: ImageSize
    frame_indices: list[int]
    frames: list[RgbImage]
    frame_stride: int
    shifts: Points2D

    @property
    def working_size(self) -> ImageSize:
        return get_image_size(self.frames[0])

    def get_frame(self, frame_index: int) -> RgbImage | None:
        """Return the frame at `frame_index` in the footage, or None if it is not in the sample."""
        return self.frames[self.frame_indices.index(frame_index)] if frame_index in self.frame_indices else None


def sample_frames(paths: Path | Sequence[Path], detected_indices: Collection[int] = ()) -> FrameSample:
    """Sample videos, or directories of frames or clips. Undecodable frames are skipped, and counted in a warning.

    The sample includes the frames at `detected_indices`, and the frame that follows each of them in a burst.
    """
    footage = Footage(paths)
    _check_frame_size(footage)
    width, height = footage.size
    scale = min(1.0, (_MAX_WORKING_AREA_PX / (width * height)) ** 0.5)
    working_size = round(width * scale), round(height * scale)
    stride = compute_frame_stride(footage)
    if detected_indices:
        next_indices = {index + stride for index in detected_indices if index + stride < footage.frame_count}
        background_indices = sample_evenly(range(footage.frame_count), _BACKGROUND_FRAME_COUNT)
        frame_indices = sorted({*detected_indices, *next_indices, *background_indices})
    else:
        frame_indices = _select_burst_indices(footage.frame_count, stride)
    frames = list(footage.iter_frames(frame_indices, working_size))
    if not frames:
        raise SitesynthError(f"{footage.path}: none of the sampled frames can be decoded; {footage.failures}")
    for frame in frames:
        if frame.video_frame_index is None:  # `iter_frames` checks the aspect ratio, but not the resolution
            check_image_size(read_image_size(frame.path), footage.size, frame.path)
    if footage.failures:
        logger.warning("%s", footage.failures)
    images = [frame.image for frame in frames]
    return FrameSample(
        footage.path, footage.size, [frame.index for frame in frames], images, stride, np.zeros((len(frames), 2))
    )


def _check_frame_size(footage: Footage) -> None:
    width, height = footage.size
    if min(width, height) < _MIN_IMAGE_SIDE_PX:
        raise SitesynthError(
            f"{footage.path}: width and height must be >= {_MIN_IMAGE_SIDE_PX} pixels, got {width}x{height}"
        )


def compute_frame_stride(footage: Footage) -> int:
    """Return the index difference between two frames across which objects can be tracked."""
    if footage.frame_rate:
        stride = max(round(_BURST_FRAME_INTERVAL_S * footage.frame_rate), 1)
    else:
        stride = 2 if footage.frame_count > _MAX_FRAME_COUNT else 1
    return min(stride, max(footage.frame_count // _BURST_COUNT, 1))


def _select_burst_indices(frame_count: int, stride: int) -> list[int]:
    """Select every `stride`-th frame of short footage, and evenly spaced bursts of longer footage."""
    if frame_count <= _MAX_FRAME_COUNT * stride:
        return list(range(0, frame_count, stride))
    last_start = frame_count - 1 - stride * (_BURST_LENGTH - 1)
    burst_starts = np.linspace(0, last_start, _BURST_COUNT).astype(int).tolist()
    return [start + stride * offset for start in burst_starts for offset in range(_BURST_LENGTH)]
