"""The PASCAL VOC detection format."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, indent, tostring

from .....common.html_report import build_element
from ..annotations import Annotation
from ..reader import FrameRecord
from .base import Exporter, FileContents, encode_lines

_DATASET_NAME = "VOC2012"
_ROOT_DIRECTORY = f"VOCdevkit/{_DATASET_NAME}"
_POSES = ("Rear", "Left", "Frontal", "Right")
"""By quarter turns of `yaw_view`."""
_MIN_FLAGGED_FRACTION = 0.15
"""The truncated or occluded fraction of an object from which VOC sets the corresponding flag."""


class VocExporter(Exporter):
    def get_image_file(self, frame: FrameRecord) -> str:
        return f"{_ROOT_DIRECTORY}/JPEGImages/{frame.name}.jpg"

    def build_label_files(self, frame: FrameRecord) -> FileContents:
        width, height = frame.size
        root = build_element(
            "annotation",
            *_build_text_elements({"folder": _DATASET_NAME, "filename": f"{frame.name}.jpg"}),
            build_element("source", build_element("annotation", self._plan.source.description)),
            build_element("size", *_build_text_elements({"width": width, "height": height, "depth": 3})),
            build_element("segmented", "0"),
            *(_build_object_element(frame, annotation, self._plan.class_names) for annotation in frame.annotations),
        )
        indent(root)
        return {f"{_ROOT_DIRECTORY}/Annotations/{frame.name}.xml": [tostring(root, "utf-8"), b"\n"]}

    def build_shared_files(self) -> FileContents:
        image_sets = {
            split: [frame.name for frame in self._plan.iter_split_frames(split)]
            for split in dict.fromkeys(("train", "val", *self._plan.split_names))
        }
        image_sets["trainval"] = [*image_sets.get("trainval", ()), *image_sets["train"], *image_sets["val"]]
        return {
            f"{_ROOT_DIRECTORY}/ImageSets/Main/{split}.txt": encode_lines(names) for split, names in image_sets.items()
        }


def _build_text_elements(values: Mapping[str, object]) -> list[Element]:
    return [build_element(name, str(value)) for name, value in values.items()]


def _build_object_element(frame: FrameRecord, annotation: Annotation, class_names: Mapping[str, str]) -> Element:
    # VOC numbers pixels from 1, and a box includes its last row and column.
    left, top, width, height = annotation["bbox"]
    corners = {
        "xmin": round(left) + 1,
        "ymin": round(top) + 1,
        "xmax": round(left + width),
        "ymax": round(top + height),
    }
    limits = (*frame.size, *frame.size)
    box = {key: min(max(value, 1), limit) for (key, value), limit in zip(corners.items(), limits, strict=True)}
    yaw = annotation.get("yaw_view")
    fields = {
        "name": class_names[frame.get_category(annotation)],
        "pose": "Unspecified" if yaw is None else _POSES[round(yaw / 90) % len(_POSES)],
        "truncated": int((annotation.get("truncation") or 0) >= _MIN_FLAGGED_FRACTION),
        "occluded": int((annotation.get("occlusion") or 0) >= _MIN_FLAGGED_FRACTION),
        "difficult": 0,
    }
    return build_element("object", *_build_text_elements(fields), build_element("bndbox", *_build_text_elements(box)))
