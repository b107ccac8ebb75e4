"""The COCO format, restricted to what every trainer reads: no crowds, polygons for masks, and consecutive ids."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from ..annotations import Annotation, build_keypoint_fields
from ..indexing.coco_writer import build_category_entry, iter_coco_chunks
from ..reader import FrameRecord
from .base import Exporter, FileContents
from .polygons import convert_rle_to_polygon


class CocoExporter(Exporter):
    """Writes boxes and any masks. Keypoints are opt-in, since some trainers drop the images that have few of them."""

    def get_image_file(self, frame: FrameRecord) -> str:
        return f"images/{frame.split}/{_get_file_name(frame)}"

    def build_label_files(self, frame: FrameRecord) -> FileContents:
        return {}

    def build_shared_files(self) -> FileContents:
        categories = [
            build_category_entry(name, index) for index, name in enumerate(self._plan.class_names.values(), 1)
        ]
        header = {"info": {"description": self._plan.source.description}, "licenses": [], "categories": categories}
        annotation_ids = itertools.count(1)
        return {
            f"annotations/instances_{split}.json": iter_coco_chunks(
                json.dumps(header),
                self._iter_image_entries(split),
                self._iter_annotation_entries(split, annotation_ids),
            )
            for split in self._plan.split_names
        }

    def _iter_image_entries(self, split: str) -> Iterator[bytes]:
        for frame in self._plan.iter_split_frames(split):
            width, height = frame.size
            entry = {"id": _get_image_id(frame), "file_name": _get_file_name(frame), "width": width, "height": height}
            yield json.dumps(entry).encode()

    def _iter_annotation_entries(self, split: str, annotation_ids: Iterator[int]) -> Iterator[bytes]:
        for frame in self._plan.iter_split_frames(split):
            for annotation in frame.annotations:
                yield json.dumps({"id": next(annotation_ids)} | self._convert_annotation(frame, annotation)).encode()

    def _convert_annotation(self, frame: FrameRecord, annotation: Annotation) -> dict[str, Any]:
        _, _, width, height = annotation["bbox"]
        rle = annotation.get("segmentation")
        entry = {
            "image_id": _get_image_id(frame),
            "category_id": self._plan.categories.index(frame.get_category(annotation)) + 1,
            "bbox": annotation["bbox"],
            "area": annotation.get("area") or width * height,
            "iscrowd": 0,
            "segmentation": [convert_rle_to_polygon(rle).ravel().tolist()] if rle else [],
        }
        if "yaw_view" in annotation:
            entry["yaw_view"] = annotation["yaw_view"]
        if self._label_type == "keypoints":  # trainers stack the keypoints of all objects, so vehicles get zeros
            entry |= {key: annotation.get(key, zeros) for key, zeros in build_keypoint_fields("person", None).items()}
        return entry


def _get_image_id(frame: FrameRecord) -> int:
    return frame.index + 1


def _get_file_name(frame: FrameRecord) -> str:
    return f"{frame.name}{frame.path.suffix}"
