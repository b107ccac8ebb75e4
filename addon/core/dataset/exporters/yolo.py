"""The Ultralytics YOLO format, with boxes, polygons or keypoints."""

import threading

import numpy as np
import yaml

from .....assets.keypoints import KEYPOINT_NAMES
from ..annotations import Annotation
from ..reader import FrameRecord
from .base import Exporter, FileContents, encode_lines
from .plan import ExportPlan
from .polygons import convert_rle_to_polygon

_MIRRORED_SIDES = {"left": "right", "right": "left"}


class YoloExporter(Exporter):
    """Writes the class index of each object, and its "boxes", "masks" or "keypoints"."""

    def __init__(self, plan: ExportPlan, label_type: str) -> None:
        super().__init__(plan, label_type)
        # Threads that all make small OpenCV calls would only contend for the GIL.
        self._label_lock = threading.Lock()

    def get_image_file(self, frame: FrameRecord) -> str:
        return f"images/{frame.split}/{frame.name}{frame.path.suffix}"

    def build_label_files(self, frame: FrameRecord) -> FileContents:
        with self._label_lock:
            labels = [self._format_label(frame, annotation) for annotation in frame.annotations]
        return {f"labels/{frame.split}/{frame.name}.txt": encode_lines(labels)}

    def build_shared_files(self) -> FileContents:
        content: dict[str, object] = {split: f"images/{split}" for split in ("train", "val", *self._plan.split_names)}
        content["names"] = dict(enumerate(self._plan.class_names.values()))
        if self._label_type == "keypoints":
            content["kpt_shape"] = [len(KEYPOINT_NAMES), 3]
            content["flip_idx"] = [KEYPOINT_NAMES.index(_mirror_keypoint_name(name)) for name in KEYPOINT_NAMES]
        text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None)
        return {"data.yaml": encode_lines([f"# {self._plan.source.description}.", *text.splitlines()])}

    def _format_label(self, frame: FrameRecord, annotation: Annotation) -> str:
        if self._label_type == "masks":
            values = (convert_rle_to_polygon(annotation["segmentation"]) / frame.size).ravel().tolist()
        else:
            values = _compute_box_values(frame, annotation)
        if self._label_type == "keypoints":
            keypoints = np.reshape(annotation.get("keypoints") or np.zeros(3 * len(KEYPOINT_NAMES)), (-1, 3))
            values += (keypoints / (*frame.size, 1)).clip(0, (1, 1, 2)).ravel().tolist()
        class_index = self._plan.categories.index(frame.get_category(annotation))
        return " ".join([str(class_index), *(f"{value:g}" for value in values)])


def _mirror_keypoint_name(name: str) -> str:
    return "_".join(_MIRRORED_SIDES.get(word, word) for word in name.split("_"))


def _compute_box_values(frame: FrameRecord, annotation: Annotation) -> list[float]:
    """Return centre x, centre y, width and height of the box inside the image, as fractions of the image size."""
    image_width, image_height = frame.size
    x, y, width, height = annotation["bbox"]
    corners = (x / image_width, y / image_height, (x + width) / image_width, (y + height) / image_height)
    left, top, right, bottom = (min(max(coordinate, 0), 1) for coordinate in corners)
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
