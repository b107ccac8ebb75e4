"""The labels of a rendered frame: COCO annotations, and the instance and semantic masks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from pycocotools import mask as mask_utils

from ....assets.keypoints import KEYPOINT_NAMES
from ....assets.model import Model
from ....common.arrays import Array, IdMap, Mask, Points2D, round_values
from ....common.categories import CATEGORY_IDS, list_custom_categories
from ....common.datasets.masks import compute_mask_box, decode_mask
from ....common.datasets.records import IGNORE_INDEX, Rle
from ....common.images import ImageSize
from ..config.schema import OutputConfig
from ..geometry.camera import Camera
from ..rendering.amodal_masks import AmodalMask
from ..rendering.renderer import RenderedFrame
from ..site.frame_spec import Instance
from ..site.site import Site

Annotation: TypeAlias = dict[str, Any]
"""An entry of COCO's `annotations`. docs/reference/dataset.md lists the keys."""


@dataclass(frozen=True)
class FrameLabels:
    """The labels of one frame.

    Attributes:
        annotations: Without `id` and `image_id`, which the dataset assigns.
        instance_mask: (H, W) uint16 instance ids, and 0 for the background.
        semantic_mask: (H, W) uint8 category ids, 0 for the background and `IGNORE_INDEX` for ignored pixels.
        custom_categories: Those of the dataset, in order of id.
    """

    annotations: list[Annotation]
    instance_mask: IdMap
    semantic_mask: IdMap
    custom_categories: Sequence[str] = ()


class MaskCrop(NamedTuple):
    """A part of a mask, and the position of its top-left pixel in the image."""

    mask: Mask
    left: int
    top: int


def build_frame_labels(frame: RenderedFrame, site: Site) -> FrameLabels:
    instance_mask = np.zeros(frame.instance_id_map.shape, np.uint16)
    semantic_mask = np.zeros(frame.instance_id_map.shape, np.uint8)
    category_ids = CATEGORY_IDS | site.category_ids  # the frame may have an object that no population has
    annotations = []
    for index, (instance, amodal_mask) in enumerate(zip(frame.spec.instances, frame.amodal_masks, strict=True)):
        if not amodal_mask:
            continue
        model = site.library[instance.model_key]
        annotation = build_instance_annotation(
            instance, model, amodal_mask, frame.keypoints.get(index), frame.spec.camera, site.scene.output, category_ids
        )
        x, y = amodal_mask.visible_pixels.T
        instance_mask[y, x] = instance.id
        semantic_mask[y, x] = IGNORE_INDEX if annotation["iscrowd"] else annotation["category_id"]
        annotations.append(annotation)
    if frame.ignore_mask.any():
        semantic_mask[frame.ignore_mask & (frame.instance_id_map == 0)] = IGNORE_INDEX
        annotations += _iter_ignore_annotations(frame, site.category_ids)
    return FrameLabels(annotations, instance_mask, semantic_mask, list_custom_categories(category_ids))


def encode_rle(pixels: Points2D, image_size: ImageSize) -> Rle:
    """Encode (N, 2) integer (x, y) pixels as a compressed RLE, in time that depends on N and not on `image_size`."""
    width, height = image_size
    offsets = np.sort(pixels @ (height, 1))  # RLE is column-major
    gap_indices = np.flatnonzero(np.diff(offsets) > 1)
    run_starts = offsets[np.append(0, gap_indices + 1)]
    run_ends = offsets[np.append(gap_indices, -1)] + 1
    boundaries = np.stack([run_starts, run_ends], axis=1).ravel()
    counts = np.trim_zeros(np.diff(boundaries, prepend=0, append=width * height), "b")
    rle = mask_utils.frPyObjects({"size": [height, width], "counts": counts.tolist()}, height, width)
    return {"size": [height, width], "counts": rle["counts"].decode("ascii")}


def crop_mask(rle: Rle) -> MaskCrop:
    """Decode a non-empty mask, and crop it to its bounding box."""
    left, top, width, height = map(int, compute_mask_box(rle))
    return MaskCrop(np.ascontiguousarray(decode_mask(rle)[top : top + height, left : left + width]), left, top)


def build_mask_annotation(category_id: int, pixels: Points2D, image_size: ImageSize) -> Annotation:
    """Build `category_id`, `bbox`, `area` and `segmentation` from (N, 2) integer (x, y) pixels."""
    return {
        "category_id": category_id,
        "bbox": _compute_bbox(pixels),
        "area": len(pixels),
        "segmentation": encode_rle(pixels, image_size),
    }


def build_instance_annotation(
    instance: Instance,
    model: Model,
    amodal_mask: AmodalMask,
    keypoints: Array | None,
    camera: Camera,
    output: OutputConfig,
    category_ids: Mapping[str, int],
) -> Annotation:
    """Build the annotation of a labelled instance. It is ignored if it is below the limits in `output`."""
    assert instance.category
    visible_area = len(amodal_mask.visible_pixels)
    in_frame_area = visible_area + len(amodal_mask.occluded_pixels)
    total_area = in_frame_area + len(amodal_mask.offscreen_pixels) * amodal_mask.offscreen_stride**2
    all_pixels = np.concatenate([amodal_mask.visible_pixels, amodal_mask.occluded_pixels, amodal_mask.offscreen_pixels])
    annotation = build_mask_annotation(category_ids[instance.category], amodal_mask.visible_pixels, camera.size)
    is_ignored = max(annotation["bbox"][2:]) < output.min_size or visible_area < output.min_visibility * total_area

    corners = instance.get_box_corners(model)
    centre = corners.mean(axis=0)
    ground_offset = (centre - camera.position)[:2]
    bearing = np.degrees(np.arctan2(ground_offset[1], ground_offset[0])) if ground_offset.any() else camera.heading
    annotation |= {
        "iscrowd": int(is_ignored),
        "instance_id": instance.id,
        "model": instance.model,
        "full_bbox": _compute_bbox(all_pixels),
        "occlusion": round(1 - visible_area / in_frame_area, 3),
        "truncation": round(1 - in_frame_area / total_area, 3),
        "yaw": _normalize_angle(instance.yaw),
        "yaw_camera": _normalize_angle(instance.yaw - camera.heading),
        "yaw_view": _normalize_angle(instance.yaw - bearing),
        "box_3d": {
            "centre": round_values(centre, 3),
            "centre_camera": round_values(camera.world_to_camera(centre), 3),
            "size": round_values(model.size * instance.scale, 3),
            "corners_px": [
                None if np.isnan(pixel[0]) else round_values(pixel, 2) for pixel in camera.project_points(corners)
            ],
        },
    }
    if instance.contact.pitch or instance.contact.roll:
        annotation["box_3d"] |= {"pitch": instance.contact.pitch, "roll": instance.contact.roll}
    if instance.velocity is not None:
        annotation |= {
            "track_id": instance.id,
            "position": round_values(instance.position, 3),
            "velocity": round_values(instance.velocity, 3),
        }
    return annotation | build_keypoint_fields(instance.category, keypoints)


def build_keypoint_fields(category: str | None, keypoints: Array | None) -> Annotation:
    """Build `keypoints` and `num_keypoints`, which the COCO API requires of every person. Other categories have none.

    Args:
        category: The category of the annotation.
        keypoints: (17, 3) x, y and visibility flag, with (0, 0) at the centre of the top-left pixel; or None if
            unknown. The result is measured from the corner of the image, as boxes are.
    """
    if category != "person":
        return {}
    if keypoints is None:
        keypoints = np.zeros((len(KEYPOINT_NAMES), 3))
    values: list[float] = []
    for x, y, visibility in keypoints.tolist():
        values += (round(x + 0.5, 2), round(y + 0.5, 2), int(visibility)) if visibility else (0, 0, 0)
    return {"keypoints": values, "num_keypoints": int(np.count_nonzero(keypoints[:, 2]))}


def _iter_ignore_annotations(frame: RenderedFrame, category_ids: Mapping[str, int]) -> Iterator[Annotation]:
    """Yield an ignored annotation for each connected component of the ignore mask and each category."""
    component_count, component_map, statistics, _ = cv2.connectedComponentsWithStats(frame.ignore_mask.astype(np.uint8))
    for component_id in range(1, component_count):
        left, top, width, height, _ = statistics[component_id]
        window = slice(top, top + height), slice(left, left + width)
        is_uncovered = (component_map[window] == component_id) & (frame.instance_id_map[window] == 0)
        pixels = np.argwhere(is_uncovered)[:, ::-1] + (left, top)
        if not len(pixels):
            continue
        for category, category_id in category_ids.items():
            annotation = build_mask_annotation(category_id, pixels, frame.spec.camera.size)
            yield annotation | {"iscrowd": 1} | build_keypoint_fields(category, None)


def _compute_bbox(pixels: Points2D) -> list[int]:
    return list(cv2.boundingRect(pixels.astype(np.int32)))


def _normalize_angle(degrees: float) -> float:
    """Round to two decimals in [0, 360). Rounding can give 360, hence the second modulo."""
    return round(float(degrees) % 360, 2) % 360
