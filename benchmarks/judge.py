"""Estimate the realism of the built-in models: a COCO detector's recall on them, relative to real objects.

    python benchmarks/judge.py CAMERAS

CAMERAS has the directories tollroad, junction and campus, each with train/ (for the background) and a COCO test.json.
It needs the train extra, and takes about 15 minutes on two cores.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from measure import SITESYNTH_COMMAND, build_argv
from PIL import Image
from pycocotools import mask as coco_mask
from transformers import pipeline

from sitesynth.common.arrays import Array
from sitesynth.common.files import read_json
from sitesynth.common.images import read_image
from sitesynth.headless.pipelines.defaults import DEFAULT_DETECTOR

CocoEntry: TypeAlias = Mapping[str, Any]

SCENE_DIRECTORY = Path(__file__).parents[1] / "docs" / "examples"
CAMERA_CATEGORIES = {"tollroad": "car", "junction": "car", "campus": "person"}
FRAME_COUNTS = {"car": 80, "person": 30}
"""Enough for about 100 isolated objects."""
CONFIDENCE_THRESHOLD = 0.9
MIN_CANDIDATE_SCORE = 0.05
MATCH_IOU_THRESHOLD = 0.5
MIN_OBJECT_SIDE_PX = 40
MIN_BORDER_MARGIN_PX = 1
MAX_OCCLUSION = 0.02


def compute_ious(box: Sequence[float], other_boxes: Sequence[Sequence[float]]) -> Array:
    """Return the (N,) IoUs of a COCO box with N others."""
    return np.ravel(coco_mask.iou([box], other_boxes, [0] * len(other_boxes)))


def is_isolated_object(annotation: CocoEntry, image_annotations: Sequence[CocoEntry], image: CocoEntry) -> bool:
    """Check that the object is large and unoccluded, and that its box touches neither another nor the image border."""
    left, top, width, height = annotation["bbox"]
    other_boxes = [other["bbox"] for other in image_annotations if other is not annotation]
    border_margin = min(left, top, image["width"] - left - width, image["height"] - top - height)
    return (
        not annotation["iscrowd"]
        and max(width, height) > MIN_OBJECT_SIDE_PX
        and border_margin > MIN_BORDER_MARGIN_PX
        and annotation.get("occlusion", 0) <= MAX_OCCLUSION
        and not compute_ious(annotation["bbox"], other_boxes).any()
    )


def iter_isolated_boxes(coco_path: Path, category: str) -> Iterator[tuple[Path, list[list[float]]]]:
    """Yield the path of each image that has isolated objects of `category`, with their boxes."""
    content = read_json(coco_path)
    category_id = next(entry["id"] for entry in content["categories"] if entry["name"] == category)
    for image in content["images"]:
        annotations = [entry for entry in content["annotations"] if entry["image_id"] == image["id"]]
        boxes = [
            annotation["bbox"]
            for annotation in annotations
            if annotation["category_id"] == category_id and is_isolated_object(annotation, annotations, image)
        ]
        if boxes:
            yield coco_path.parent / image["file_name"], boxes


def compute_object_scores(detector: Any, coco_path: Path, category: str) -> Array:
    """Return, for each isolated object, the highest score of a matching detection of `category`, or 0."""
    object_scores = []
    for image_path, true_boxes in iter_isolated_boxes(coco_path, category):
        outputs = detector(Image.fromarray(read_image(image_path)), threshold=MIN_CANDIDATE_SCORE)
        detections = [output for output in outputs if output["label"] == category]
        detected_boxes = [_convert_to_coco_box(detection["box"]) for detection in detections]
        scores = np.array([detection["score"] for detection in detections])
        for true_box in true_boxes:
            is_match = compute_ious(true_box, detected_boxes) >= MATCH_IOU_THRESHOLD
            object_scores.append(scores[is_match].max(initial=0))
    return np.array(object_scores)


def _convert_to_coco_box(corners: Mapping[str, float]) -> list[float]:
    left, top = corners["xmin"], corners["ymin"]
    return [left, top, corners["xmax"] - left, corners["ymax"] - top]


def generate_dataset(camera_directory: Path, frame_count: int, seed: int, output_directory: Path) -> Path:
    """Render frames with natural appearance on the camera's background, and return their COCO file."""
    command = [
        *(*SITESYNTH_COMMAND, "generate", "--scene", SCENE_DIRECTORY / f"{camera_directory.name}.toml"),
        *("--background", camera_directory / "train", "--preset", "natural", "--set", "output.val_share=0"),
        *("--frames", frame_count, "--seed", seed, "--out", output_directory),
    ]
    subprocess.run(build_argv(command), check=True)
    return output_directory / "train.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cameras", type=Path, metavar="CAMERAS")
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()

    detector = pipeline("object-detection", DEFAULT_DETECTOR)
    for camera_name, category in CAMERA_CATEGORIES.items():
        camera_directory = arguments.cameras / camera_name
        with tempfile.TemporaryDirectory() as output_directory:
            coco_path = generate_dataset(
                camera_directory, FRAME_COUNTS[category], arguments.seed, Path(output_directory)
            )
            synthetic_hits = compute_object_scores(detector, coco_path, category) >= CONFIDENCE_THRESHOLD
        real_hits = compute_object_scores(detector, camera_directory / "test.json", category) >= CONFIDENCE_THRESHOLD
        print(
            f"{camera_name:9} {category:7} real {real_hits.sum()} of {len(real_hits)}, "
            f"synthetic {synthetic_hits.sum()} of {len(synthetic_hits)}: "
            f"relative recall {synthetic_hits.mean() / real_hits.mean():.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
