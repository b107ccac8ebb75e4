"""The sampled frames as a pseudo-labelled COCO dataset, with a contact sheet."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ....addon.core.site.site import Site
from ....common.arrays import RgbImage
from ....common.cli import create_progress_bar
from ....common.datasets.boxes import build_ignore_annotations
from ....common.datasets.records import Annotation, Box, Detection, ImageRecord
from ....common.files import read_json, write_json
from ....common.footage import sample_evenly
from ....common.images import ImageSize, get_image_size, resize_image, write_image
from ....common.visualization import GREY, draw_box, get_category_colour, tile_images
from ....evaluation.metrics.agreement import FramePair, find_static_false_positives
from ....evaluation.training.pseudo_labels import MIN_STUDENT_SCORE, fuse_detections
from .coco_writer import build_coco_content
from .layout import CONTACT_SHEET_FILENAME
from .teacher_inference import FrameDetector, TeacherPredictionCache

DATASET_DESCRIPTION = "Real frames, model-labelled by sitesynth fit. No person has reviewed these pseudo-labels"
SHEET_COLUMN_COUNT = 3
SHEET_CELL_SIDE_PX = 720


class Student(NamedTuple):
    """A model that passed the gate, and whether it detects many objects that the teacher misses."""

    detect_in_frame: FrameDetector
    is_teacher_incomplete: bool


@dataclass
class PseudoLabelCounts:
    """The fused boxes of all frames. The scene's ignore regions are not counted."""

    positive_count: int = 0
    ignored_count: int = 0


def write_pseudo_labels(
    cache: TeacherPredictionCache,
    site: Site,
    student: Student | None,
    teacher_categories: Collection[str],
    held_out_indices: Collection[int],
    output_path: Path,
) -> PseudoLabelCounts:
    """Pseudo-label the cached frames, and write their COCO file and a contact sheet.

    Args:
        cache: The frames and the teacher's detections.
        site: It defines the categories. Its ignore regions apply only to those that the student labels alone, since
            it has not learnt them. Elsewhere they would keep a road sign from ever being a negative.
        student: None if there is no student.
        teacher_categories: The categories that the teacher can detect. The student alone labels the others.
        held_out_indices: The frames to leave out.
        output_path: The COCO file, in the cache's directory.
    """
    frame_indices = [index for index in cache.list_frame_indices() if index not in held_out_indices]
    student_categories = [category for category in site.categories if category not in teacher_categories]
    sheet_indices = sample_evenly(frame_indices, SHEET_COLUMN_COUNT**2)
    ignore_boxes = _compute_ignore_boxes(site)
    teacher_detections_by_frame = cache.read_labels(site.categories).by_frame_index
    student_detections_by_frame = {}
    if student:
        student_detections_by_frame = _run_student(
            student, frame_indices, teacher_detections_by_frame, teacher_categories
        )
    counts = PseudoLabelCounts()
    records = []
    sheet_cells = []
    for frame_index in frame_indices:
        image_path = cache.get_image_path(frame_index)
        image = cache.read_image(frame_index)
        width, height = get_image_size(image)

        teacher_detections = teacher_detections_by_frame[frame_index]
        student_detections = student_detections_by_frame.get(frame_index)
        annotations = fuse_detections(site.categories, teacher_categories, teacher_detections, student_detections)
        counts.positive_count += sum(not annotation.ignored for annotation in annotations)
        counts.ignored_count += sum(annotation.ignored for annotation in annotations)
        for box in ignore_boxes:
            annotations += build_ignore_annotations(
                _scale_box(box, site.camera.size, (width, height)), student_categories
            )

        records.append(ImageRecord(frame_index + 1, image_path, (width, height), annotations))
        if frame_index in sheet_indices:
            sheet_cells.append(_draw_sheet_cell(image, annotations))

    content = build_coco_content(records, site.categories, output_path.parent)
    write_json(output_path, {"info": {"description": DATASET_DESCRIPTION}, **content})
    write_image(cache.directory / CONTACT_SHEET_FILENAME, _tile_sheet_cells(sheet_cells))
    return counts


def _run_student(
    student: Student,
    frame_indices: Sequence[int],
    teacher_detections_by_frame: Mapping[int, Sequence[Detection]],
    teacher_categories: Collection[str],
) -> dict[int, list[Detection]]:
    """Return the student's detections by frame, without the static ones that a thorough teacher never confirms."""
    pairs = [
        FramePair(
            [item for item in teacher_detections_by_frame[index] if item.category in teacher_categories],
            student.detect_in_frame(index),
        )
        for index in create_progress_bar(frame_indices, unit="frame")
    ]
    rejected: list[Detection] = []
    if not student.is_teacher_incomplete:
        rejected = list(chain.from_iterable(find_static_false_positives(pairs, MIN_STUDENT_SCORE)))
    rejected_ids = {id(item) for item in rejected if item.category in teacher_categories}
    return {
        index: [item for item in pair.detections if id(item) not in rejected_ids]
        for index, pair in zip(frame_indices, pairs, strict=True)
    }


def list_labelled_indices(directory: Path) -> set[int]:
    """Return the indices of the frames in any round's pseudo-labels in `directory`."""
    return {image["id"] - 1 for path in directory.glob("train*.json") for image in read_json(path)["images"]}


def _compute_ignore_boxes(site: Site) -> list[Box]:
    """Return the bounding box of each connected component of the ignore mask, in the camera's pixels."""
    _, _, statistics, _ = cv2.connectedComponentsWithStats(site.ignore_mask.view(np.uint8))
    return [tuple(box) for box in statistics[1:, :4].tolist()]  # component 0 is the background


def _scale_box(box: Box, source_size: ImageSize, target_size: ImageSize) -> Box:
    x_scale, y_scale = np.divide(target_size, source_size).tolist()
    left, top, width, height = box
    return left * x_scale, top * y_scale, width * x_scale, height * y_scale


def _draw_sheet_cell(image: RgbImage, annotations: Sequence[Annotation]) -> RgbImage:
    width, height = get_image_size(image)
    scale = SHEET_CELL_SIDE_PX / max(width, height)
    cell = resize_image(image, (round(width * scale), round(height * scale)))
    for annotation in sorted(annotations, key=lambda annotation: not annotation.ignored):  # objects are drawn on top
        colour = GREY if annotation.ignored else get_category_colour(annotation.category)
        draw_box(cell, np.multiply(annotation.box, scale), colour)
    return cell


def _tile_sheet_cells(cells: Sequence[RgbImage]) -> RgbImage:
    # Sizes differ if release 0.5.0 cached some frames of an anamorphic video, at their stored size.
    cell_size = get_image_size(cells[0])
    return tile_images([resize_image(cell, cell_size) for cell in cells], SHEET_COLUMN_COUNT)
