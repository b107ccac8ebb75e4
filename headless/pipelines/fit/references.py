"""The images that define the view of a fit."""

from ....addon.core.autocalibration.appearance_groups import find_blank_frames, group_frames
from ....addon.core.site.backgrounds.footage import compute_temporal_median
from ....common.arrays import RgbImage
from ....common.footage import sample_evenly
from ....common.images import get_image_size, limit_size, read_image, resize_image
from ....tracking.drift.registration import WORKING_SIDE_PX
from .layout import FitLayout
from .teacher_inference import TeacherPredictionCache

MAX_BACKGROUND_COUNT = 5
MAX_REFERENCE_COUNT = 6
MAX_CACHED_FRAME_COUNT = 24


def read_reference_images(layout: FitLayout) -> list[RgbImage]:
    """Return the scene's backgrounds, and then the median of the fit's sampled frames in each lighting condition.

    The list is empty if the directory has neither.
    """
    background_paths = sorted(layout.scene_directory.glob("*background-*.png"))
    backgrounds = [read_image(path) for path in sample_evenly(background_paths, MAX_BACKGROUND_COUNT)]
    medians = _compute_frame_medians(TeacherPredictionCache(layout.footage_directory))
    return [*backgrounds, *medians][:MAX_REFERENCE_COUNT]


def _compute_frame_medians(cache: TeacherPredictionCache) -> list[RgbImage]:
    paths = [path for path in map(cache.get_image_path, cache.list_frame_indices()) if path.exists()]
    frames = [read_image(path, WORKING_SIDE_PX) for path in sample_evenly(paths, MAX_CACHED_FRAME_COUNT)]
    if not frames:
        return []
    size = limit_size(get_image_size(frames[0]), WORKING_SIDE_PX)
    frames = [resize_image(frame, size) for frame in frames]
    frames = [frame for frame, is_blank in zip(frames, find_blank_frames(frames), strict=True) if not is_blank]
    return [compute_temporal_median([frames[index] for index in group]) for group in group_frames(frames)]
