"""Background plates from footage, as the temporal median of each pixel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .....common.arrays import Array, RgbImage
from .....common.errors import SitesynthError
from .....common.footage import Footage, FootageFrame
from .....common.images import ImageSize, check_aspect_ratio, get_image_size, has_same_aspect_ratio, resize_image
from .....common.video import open_video

MIN_MEDIAN_FRAMES = 3
MAX_MEDIAN_FRAMES = 61
MAX_MEDIAN_MEMORY_BYTES = 500_000_000
"""The memory for the frames of one median, which limits their number at large image sizes."""


def iter_camera_frames(
    footage: Footage, size: ImageSize, frame_indices: Iterable[int] | None = None
) -> Iterator[FootageFrame]:
    """Yield the decodable frames at `frame_indices` (default: all), resized to the camera's `size`.

    A camera may be calibrated on either the displayed or the stored pixels of an anamorphic video, so both aspect
    ratios are accepted. Any other raises SitesynthError.
    """
    for frame in footage.iter_frames(frame_indices):
        is_video_frame = frame.video_frame_index is not None
        if not (is_video_frame and has_same_aspect_ratio(open_video(frame.path).stored_size, size)):
            check_aspect_ratio(get_image_size(frame.image), size, frame.path)
        yield replace(frame, image=resize_image(frame.image, size))


def iter_median_backgrounds(footage: Footage, size: ImageSize, segment_count: int) -> Iterator[RgbImage]:
    """Yield the temporal median of each of `segment_count` equal segments of the footage, at `size`."""
    if footage.frame_count < MIN_MEDIAN_FRAMES * segment_count:
        raise SitesynthError(
            f"{footage.path}: too few frames: {segment_count} median(s) need at least "
            f"{MIN_MEDIAN_FRAMES * segment_count}, got {footage.frame_count}; use a single image, or set each = true "
            "to use every image unchanged"
        )
    frame_bytes = size[0] * size[1] * 3
    max_frame_count = int(np.clip(MAX_MEDIAN_MEMORY_BYTES // frame_bytes, MIN_MEDIAN_FRAMES, MAX_MEDIAN_FRAMES))
    for segment in split_evenly(footage.frame_count, segment_count):
        frame_indices = np.linspace(segment[0], segment[-1], min(max_frame_count, len(segment))).round().astype(int)
        images = [frame.image for frame in iter_camera_frames(footage, size, frame_indices)]
        if len(images) < MIN_MEDIAN_FRAMES:
            raise SitesynthError(
                f"{footage.path}: a median needs at least {MIN_MEDIAN_FRAMES} decodable frames, got {len(images)} "
                f"in frames {segment[0]} to {segment[-1]}; {footage.failures}"
            )
        yield compute_temporal_median(images)


def split_evenly(frame_count: int, segment_count: int) -> list[range]:
    """Split `range(frame_count)` into consecutive segments whose lengths differ by at most 1."""
    return [
        range(index * frame_count // segment_count, (index + 1) * frame_count // segment_count)
        for index in range(segment_count)
    ]


def compute_temporal_median(images: Sequence[Array]) -> Array:
    """Compute the per-pixel upper median of at most 255 uint8 images of one shape.

    A binary search over the bits of the result is much faster than sorting the values of each pixel.
    """
    median = np.zeros_like(images[0])
    for bit in (128, 64, 32, 16, 8, 4, 2, 1):
        candidate = median | bit
        smaller_count = np.zeros_like(median)
        for image in images:
            smaller_count += image < candidate
        median = np.where(smaller_count <= len(images) // 2, candidate, median)
    return median
