"""Measure the accuracy of `sitesynth setup` on cameras with labelled frames. The labels are used only for scoring.

    python benchmarks/setup.py CAMERAS [NAME...] [--out DIR] [--detector]
    python benchmarks/setup.py --generated [--out DIR]

CAMERAS has a directory for each camera, with train/, train.json and optionally a calibration, View_001.xml.
With --generated, `sitesynth generate` renders the footage from known cameras instead.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
import tomlkit

from sitesynth.addon.core.autocalibration.pipeline import estimate_scene
from sitesynth.addon.core.config.loader import build_scene_config, read_scene_config
from sitesynth.addon.core.geometry import polygons
from sitesynth.addon.core.geometry.camera import Camera, rotation_to_angles
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.site.site import Site
from sitesynth.common.arrays import Array, Boxes, Points2D
from sitesynth.common.errors import SitesynthError
from sitesynth.common.files import read_json
from sitesynth.common.footage import Footage
from sitesynth.common.images import ImageSize
from sitesynth.headless.pipelines.setup import detect_in_footage

SAMPLED_FRAME_COUNT = 150
RENDERED_FRAME_COUNT = 36
NEIGHBOUR_COUNT = 7
BORDER_MARGIN_PX = 2
BOX_CENTRE_HEIGHT_M = 0.8
CALIBRATION_FILENAME = "View_001.xml"
REAL_COLUMNS = (
    "Camera",
    "CPU s",
    "Category",
    "Height, tilt, roll, focal",
    "Median width, height ratio",
    "Size ratio, 10th to 90th percentile",
    "Inside regions",
    "Objects per frame: generated, real",
    "Ignored",
)
GENERATED_COLUMNS = ("Category", "Light", "True height, tilt, roll, focal", "Estimated", "Standard error: height, tilt")


class KnownCamera(NamedTuple):
    category: str
    focal: int
    height: float
    tilt: float
    roll: float
    light: str
    """Either "sun" for a fixed sun and natural paint, or "random" for full randomization with distractors."""


KNOWN_CAMERAS = (
    KnownCamera("car", 600, 4.5, 12, 0, "sun"),
    KnownCamera("car", 900, 30, 45, 2, "sun"),
    KnownCamera("car", 700, 12, 25, 0, "random"),
    KnownCamera("person", 380, 9, 35, -3, "sun"),
    KnownCamera("person", 1600, 12, 12, 0, "sun"),
    KnownCamera("person", 700, 5, 22, 0, "random"),
)


class GroundTruth(NamedTuple):
    boxes: Boxes
    """(left, top, right, bottom), as are all boxes in this module."""
    mean_count_per_frame: float


def read_ground_truth(path: Path, category: str) -> GroundTruth:
    coco = read_json(path)
    category_ids = {entry["id"] for entry in coco["categories"] if entry["name"] == category}
    annotations = [
        annotation
        for annotation in coco["annotations"]
        if annotation["category_id"] in category_ids and not annotation.get("iscrowd")
    ]
    boxes = np.array([annotation["bbox"] for annotation in annotations], float)
    boxes[:, 2:] += boxes[:, :2]
    counts_by_image = Counter(annotation["image_id"] for annotation in annotations)
    return GroundTruth(boxes, float(np.mean([counts_by_image[image["id"]] for image in coco["images"]])))


def sample_generated_boxes(site: Site, category: str) -> Boxes:
    """Return the amodal boxes of `category` in `SAMPLED_FRAME_COUNT` frame specifications."""
    boxes = []
    for frame_index in range(SAMPLED_FRAME_COUNT):
        for instance in sample_frame_spec(site, 0, frame_index).instances:
            if instance.category == category:
                vertices = instance.to_world(site.library[instance.model].hull_vertices)
                silhouette = polygons.project_convex_hull(site.camera, vertices)
                if len(silhouette):
                    boxes.append([*silhouette.min(axis=0), *silhouette.max(axis=0)])
    return np.array(boxes)


def compute_centres(boxes: Boxes) -> Points2D:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def compute_size_ratios(real_boxes: Boxes, generated_boxes: Boxes, image_size: ImageSize) -> Array:
    """Return the median (width, height) of the generated boxes nearest to each untruncated real box, over its own."""
    max_corner = np.subtract(image_size, BORDER_MARGIN_PX)
    is_inside = (real_boxes[:, :2] > BORDER_MARGIN_PX).all(axis=1) & (real_boxes[:, 2:] < max_corner).all(axis=1)
    real_boxes = real_boxes[is_inside]
    offsets = compute_centres(real_boxes)[:, None] - compute_centres(generated_boxes)
    neighbour_indices = np.argsort(np.linalg.norm(offsets * (1, 2), axis=-1), axis=1)[:, :NEIGHBOUR_COUNT]
    generated_sizes = generated_boxes[:, 2:] - generated_boxes[:, :2]
    return np.median(generated_sizes[neighbour_indices], axis=1) / (real_boxes[:, 2:] - real_boxes[:, :2])


def count_comparable_boxes(real_boxes: Boxes, generated_boxes: Boxes, image_size: ImageSize) -> int:
    """Count the generated boxes in the image that are not above the real ones, since the labels omit far objects."""
    min_y = np.percentile(compute_centres(real_boxes)[:, 1], 1)
    centres = compute_centres(generated_boxes)
    return int(((centres > (0, min_y)) & (centres < image_size)).all(axis=1).sum())


def compute_region_coverage(site: Site, real_boxes: Boxes, category: str) -> float:
    """Compute the fraction of the real objects whose ground position is inside a region for `category`."""
    rays = site.camera.compute_rays(compute_centres(real_boxes))
    depths = (site.camera.position[2] - BOX_CENTRE_HEIGHT_M) / np.maximum(-rays[:, 2:], 1e-6)
    positions = site.camera.position[:2] + rays[:, :2] * depths
    regions = shapely.union_all([region.shape for region in site.regions if category in region.categories])
    return float(shapely.contains_xy(regions, *positions.T).mean())


def format_camera(camera: Camera) -> str:
    _, tilt, roll = rotation_to_angles(camera.rotation)
    return f"{camera.position[2]:.2f}, {tilt:.1f}, {roll:.1f}, {camera.focal[1]:.0f}"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(columns: Sequence[str]) -> None:
    print_row(*columns)
    print_row(*("---" for _ in columns))


def benchmark_real_camera(directory: Path, output_directory: Path, use_detector: bool) -> None:
    start_time = time.process_time()
    detections = detect_in_footage(Footage(directory / "train"), []) if use_detector else None
    try:
        estimate = estimate_scene(directory / "train", None, output_directory / f"{directory.name}.toml", detections)
    except SitesynthError as error:
        print_row(directory.name, f"Refused: {error}")
        return
    cpu_seconds = time.process_time() - start_time
    site = Site(read_scene_config(estimate.scene_path))
    real_boxes, real_count = read_ground_truth(directory / "train.json", estimate.categories[0])
    generated_boxes = sample_generated_boxes(site, estimate.categories[0])
    generated_count = count_comparable_boxes(real_boxes, generated_boxes, site.camera.size) / SAMPLED_FRAME_COUNT
    size_ratios = compute_size_ratios(real_boxes, generated_boxes, site.camera.size)
    width_ratio, height_ratio = np.median(size_ratios, axis=0)
    lower_ratio, upper_ratio = np.percentile(np.sqrt(size_ratios.prod(axis=1)), (10, 90))
    print_row(
        directory.name,
        f"{cpu_seconds:.1f}",
        estimate.categories[0],
        format_camera(estimate.camera),
        f"{width_ratio:.2f}, {height_ratio:.2f}",
        f"{lower_ratio:.2f} to {upper_ratio:.2f}",
        f"{compute_region_coverage(site, real_boxes, estimate.categories[0]):.1%}",
        f"{generated_count:.1f}, {real_count:.1f}",
        f"{site.ignore_mask.mean():.0%}",
    )
    if (directory / CALIBRATION_FILENAME).exists():
        print_calibration_error(estimate.camera, directory)


def print_calibration_error(camera: Camera, directory: Path) -> None:
    true_camera = Site(build_scene_config([{"format": 1, "camera": {"file": CALIBRATION_FILENAME}}], directory)).camera
    height_error = camera.position[2] / true_camera.position[2] - 1
    _, tilt, _ = rotation_to_angles(camera.rotation)
    _, true_tilt, _ = rotation_to_angles(true_camera.rotation)
    errors = f"height error {height_error:+.1%}, tilt error {tilt - true_tilt:+.1f}"
    print_row(CALIBRATION_FILENAME, "", "", format_camera(true_camera), errors, "", "", "", "")


def build_known_scene(camera: KnownCamera, sun_azimuth: float) -> dict[str, Any]:
    horizon_y = round(180 - camera.focal * np.tan(np.radians(camera.tilt)))
    top = max(horizon_y + 40, 0)
    pose = {"height": camera.height, "tilt": camera.tilt, "roll": camera.roll}
    return {
        "format": 1,
        "camera": {"size": [640, 360], "focal": camera.focal} | pose,
        "regions": [{"categories": camera.category, "pixels": [[0, top], [639, top], [639, 359], [0, 359]]}],
        "populations": [{"category": camera.category, "count": [3, 9]}],
        "light": {"azimuth": sun_azimuth, "elevation": 40},
        "randomize": {"preset": "natural", "lights": False, "distractors": False} if camera.light == "sun" else {},
    }


def benchmark_known_cameras(output_directory: Path) -> None:
    print_header(GENERATED_COLUMNS)
    output_directory.mkdir(parents=True, exist_ok=True)
    for index, camera in enumerate(KNOWN_CAMERAS):
        scene_path = output_directory / f"true-{index}.toml"
        scene_path.write_text(tomlkit.dumps(build_known_scene(camera, sun_azimuth=70 * index)))
        dataset_directory = output_directory / f"footage-{index}"
        command = [sys.executable, "-m", "sitesynth", "generate", f"--scene={scene_path}", f"--out={dataset_directory}"]
        subprocess.run([*command, f"--frames={RENDERED_FRAME_COUNT}", "--quality=draft", "--workers=1"], check=True)
        estimate = estimate_scene(dataset_directory / "images", None, output_directory / f"estimated-{index}.toml")
        category = camera.category
        if estimate.categories[0] != category:
            category += f", classified as {estimate.categories[0]}"
        print_row(
            category,
            camera.light,
            f"{camera.height}, {camera.tilt}, {camera.roll}, {camera.focal}",
            format_camera(estimate.camera),
            f"{estimate.height_standard_error:.0%}, {estimate.tilt_standard_error:.1f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("cameras", type=Path, nargs="?")
    source.add_argument("--generated", action="store_true")
    parser.add_argument("names", nargs="*", help="the cameras to measure (default: all)")
    parser.add_argument("--out", type=Path, help="a new directory in which to keep the scenes")
    parser.add_argument(
        "--detector", action="store_true", help="find the objects with a detector; requires the train extra"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = arguments.out or Path(temporary_directory)
        if arguments.generated:
            benchmark_known_cameras(output_directory)
            return
        print_header(REAL_COLUMNS)
        for labels_path in sorted(arguments.cameras.glob("*/train.json")):
            if not arguments.names or labels_path.parent.name in arguments.names:
                benchmark_real_camera(labels_path.parent, output_directory, arguments.detector)


if __name__ == "__main__":
    main()
