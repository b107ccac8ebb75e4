"""Drawing of detections and class maps, and the directory that the drawn images and videos are written to."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Self

import cv2
import numpy as np

from ...common.arrays import IdMap, RgbImage
from ...common.categories import get_exported_name
from ...common.datasets.masks import decode_mask
from ...common.datasets.records import Detection, ImageRecord
from ...common.errors import SitesynthError
from ...common.images import ImageSize, write_image
from ...common.run_directory import lock_run_directory
from ...common.video import VideoWriter, open_video_writer
from ...common.visualization import YELLOW, draw_arrow, draw_box, draw_text, get_category_colour
from .frame_source import InputFrame

MARKER_FILENAME = ".drawn-by-sitesynth"
JPEG_QUALITY = 92
MASK_OPACITY = 0.4
CLASS_MAP_OPACITY = 0.5
IMAGE_SIDE_PER_THICKNESS_PX = 450
LABEL_FONT_SCALE = 0.35
LABEL_HEIGHT_PX = 9
LABEL_MARGIN_PX = 3
RELATIVE_ARROW_LENGTH = 0.6


def draw_detections(image: RgbImage, detections: Sequence[Detection]) -> RgbImage:
    """Return a copy of `image` with masks, boxes, labels and yaw arrows, for which up is away from the camera."""
    canvas = image.copy()
    thickness = max(round(min(image.shape[:2]) / IMAGE_SIDE_PER_THICKNESS_PX), 1)
    for detection in sorted(detections, key=lambda detection: detection.score):
        colour = get_category_colour(detection.category)
        left, top, width, height = detection.box
        if detection.mask:
            mask = decode_mask(detection.mask)
            canvas[mask] = (1 - MASK_OPACITY) * canvas[mask] + MASK_OPACITY * np.array(colour)
        draw_box(canvas, detection.box, colour, thickness)
        label = f"{get_exported_name(detection.category)} {detection.score:.2f}"
        label_origin = (round(left), max(round(top) - LABEL_MARGIN_PX, LABEL_HEIGHT_PX * thickness))
        draw_text(canvas, label, label_origin, colour, LABEL_FONT_SCALE * thickness, thickness)
        if detection.yaw is not None:
            centre = np.array([left + width / 2, top + height / 2])
            yaw_radians = math.radians(detection.yaw)
            direction = -np.array([math.sin(yaw_radians), math.cos(yaw_radians)])
            tip = centre + RELATIVE_ARROW_LENGTH * min(width, height) * direction
            draw_arrow(canvas, centre, tip, YELLOW, thickness)
    return canvas


def draw_class_map(image: RgbImage, class_map: IdMap, class_names: Sequence[str]) -> RgbImage:
    """Return `image` blended with the colour of each pixel's class. `class_map` indexes `class_names`."""
    colours = [(0, 0, 0) if name == "background" else get_category_colour(name) for name in class_names]
    overlay = np.array(colours, np.uint8)[class_map]
    return cv2.addWeighted(image, 1 - CLASS_MAP_OPACITY, overlay, CLASS_MAP_OPACITY, 0)


class VisualizationWriter:
    """A context manager that locks a directory, and writes a JPEG for each input image and an MP4 for each video.

    The directory must be new or empty, or have been written by this class.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._allocated_names: set[str] = set()
        self._resources = ExitStack()
        self._video_resources = ExitStack()
        self._video_source: tuple[Path, ImageSize] | None = None
        self._video_writer: VideoWriter | None = None
        self._start_time_s = 0.0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(lock_run_directory(self._directory, MARKER_FILENAME))
            (self._directory / MARKER_FILENAME).touch()
            stack.enter_context(self._video_resources)
            self._resources = stack.pop_all()
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._resources.__exit__(error_type, error, traceback)

    def write(self, frame: InputFrame, image: RgbImage) -> None:
        """Write `image` as the visualization of `frame`. The frames of a video must be in order."""
        record = frame.record
        if frame.frame_rate is None:
            write_image(self.allocate_path(record, ".jpg"), image, JPEG_QUALITY)
            return
        source = (record.path, record.size)  # a stream may change its resolution
        if self._video_writer is None or source != self._video_source:
            self._video_resources.close()
            writer = open_video_writer(self.allocate_path(record, ".mp4"), frame.frame_rate)
            self._video_writer = self._video_resources.enter_context(writer)
            self._video_source = source
            self._start_time_s = (frame.timestamp_s or 0) if frame.received_at else 0
        self._video_writer.write(image, (frame.timestamp_s or 0) - self._start_time_s)

    def allocate_path(self, record: ImageRecord, suffix: str) -> Path:
        """Return an output path named after the input file. The image id is appended if inputs share a stem."""
        if record.path.resolve().parent == self._directory.resolve():
            raise SitesynthError(f"{record.path}: an input must not be in the output directory {self._directory}")
        name = record.path.stem + suffix
        while name.lower() in self._allocated_names:
            name = f"{Path(name).stem}-{record.id}{suffix}"
        self._allocated_names.add(name.lower())
        return self._directory / name
