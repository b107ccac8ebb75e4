"""A fit's review frames without a model, and their exports as CVAT and Label Studio write them."""

import json
from pathlib import Path

import numpy as np

from sitesynth.common.datasets.records import Detection
from sitesynth.common.footage import Footage
from sitesynth.evaluation.inference.predictor import Predictor
from sitesynth.headless.pipelines.fit.corrections.review import write_review_frames
from sitesynth.headless.pipelines.fit.layout import FitLayout

from .files import read_json, save_image

FRAME_COUNT = 5
CATEGORIES = ("car", "traffic cone")


def get_object_box(frame_index):
    return (10 + 20 * frame_index, 30, 18, 24)


def write_review(root):
    """Write 128x96 frames with one car each, and their review directory. Return the layout and the footage."""
    (root / "frames").mkdir()
    for index in range(FRAME_COUNT):
        left, top, width, height = get_object_box(index)
        image = np.full((96, 128, 3), 60, np.uint8)
        image[top : top + height, left : left + width] = (230, 40, 40)
        save_image(root / "frames" / f"{index}.png", image)
    predictor = Predictor()
    predictor.categories = CATEGORIES
    predictor.detect = lambda image, image_id: [Detection(image_id, "car", get_object_box(image_id), 0.9)]
    layout, footage = FitLayout(root / "run"), Footage(root / "frames")
    write_review_frames(layout, footage, predictor, has_teacher=False, minutes=1)
    return layout, footage


def build_cvat_coco(layout):
    """Return an export without edits. CVAT renumbers the categories, and adds attributes."""
    content = read_json(layout.review_directory / "annotations.json")
    new_ids = {category["id"]: number for number, category in enumerate(reversed(content["categories"]), 1)}
    for category in content["categories"]:
        category.update(id=new_ids[category["id"]], name=category["name"].title(), supercategory="")
    for image in content["images"]:
        image["file_name"] = Path(image["file_name"]).name
    for annotation in content["annotations"]:
        annotation.update(category_id=new_ids[annotation["category_id"]], attributes={"occluded": False, "rotation": 0})
    return content


def build_label_studio_tasks(layout, submitted_count):
    """Return a JSON export in which the predictions of the first tasks were submitted without edits."""
    tasks = read_json(layout.review_directory / "label-studio.json")
    for index, task in enumerate(tasks):
        result = task.pop("predictions")[0]["result"]
        submission = {"result": result, "was_cancelled": False, "updated_at": "2026-01-01T10:00:00Z"}
        task.update(id=index + 1, annotations=[submission] if index < submitted_count else [], predictions=[index])
    return tasks


def write_export(path, content):
    path.write_text(json.dumps(content))
    return path
