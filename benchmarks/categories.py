"""Measure `fit` on several categories at once, and on categories that its teacher lacks.

    python benchmarks/categories.py DATA --out DIR [--minutes M] [--only CASE ...] [--teacher]

DATA has cameras/ and cad/cars. A multi-class case runs `fit` with its defaults. A custom case gives it models under a
name that no detector knows. The figure is the AP50 of each category on evenly spaced test frames. For `car`, vans,
buses and other vehicles are ignore regions. With --teacher, the pretrained teacher is scored instead.
"""

import argparse
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from fit import IGNORED_CATEGORIES, MAX_DETECTIONS, print_table_row
from measure import SITESYNTH_COMMAND, build_argv

from sitesynth.common.datasets.pixels import read_record_image
from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.datasets.records import Dataset, Detection
from sitesynth.common.footage import sample_evenly
from sitesynth.evaluation.metrics.coco_ap import compute_coco_ap
from sitesynth.headless.pipelines.defaults import DEFAULT_DETECTOR
from sitesynth.headless.pipelines.fit.layout import FitLayout

INVENTED_NAME = "zorb"
POST_RADIUS_M = 0.1
POST_HEIGHT_M = 0.8
POST_SIDE_COUNT = 16
POST_BAND_COUNT = 5
POST_COLOURS = {"white": "0.8 0.8 0.8", "red": "0.5 0.02 0.03"}


@dataclass(frozen=True)
class Case:
    camera: str
    labels: str = "test.json"
    category_option: str | None = None
    """With the placeholders {cars} and {post}."""


CASES = {
    "boulevard": Case("boulevard", "multiclass/test.json"),
    "junction": Case("junction", "multiclass/test.json"),
    "detrac_night": Case("detrac_night"),
    "overhead-custom": Case("overhead", category_option=INVENTED_NAME + "={cars},length=4.4,recolour"),
    "tollroad-custom": Case("tollroad", category_option=INVENTED_NAME + "={cars},length=4.4,recolour"),
    "trafficcone": Case("rope3d_west152", category_option="trafficcone={post},up=z"),
}


def write_post_model(path: Path) -> None:
    """Write a red and white post as an OBJ file. That is what Rope3D's `trafficcone` is on this camera."""
    angles = np.linspace(0, 2 * np.pi, POST_SIDE_COUNT, endpoint=False)
    lines = [f"mtllib {path.stem}.mtl"]
    for height in np.linspace(0, POST_HEIGHT_M, POST_BAND_COUNT + 1):
        lines += [f"v {POST_RADIUS_M * np.cos(angle)} {POST_RADIUS_M * np.sin(angle)} {height}" for angle in angles]
    rings = 1 + np.arange((POST_BAND_COUNT + 1) * POST_SIDE_COUNT).reshape(-1, POST_SIDE_COUNT)
    for band_index, (lower, upper) in enumerate(pairwise(rings)):
        lines.append(f"usemtl {list(POST_COLOURS)[band_index % 2]}")
        lines += [f"f {lower[side - 1]} {lower[side]} {upper[side]} {upper[side - 1]}" for side in range(len(lower))]
    lines.append(f"f {' '.join(map(str, rings[-1]))}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines))
    path.with_suffix(".mtl").write_text("".join(f"newmtl {name}\nKd {rgb}\n" for name, rgb in POST_COLOURS.items()))


def compute_category_ap50(dataset: Dataset, detections: list[Detection], category: str) -> float:
    ignored_categories = IGNORED_CATEGORIES if category == "car" else ()
    images = [
        replace(
            image,
            annotations=[
                replace(item, category=category, ignored=item.ignored or item.category != category)
                for item in image.annotations
                if item.category in (category, *ignored_categories)
            ],
        )
        for image in dataset.images
    ]
    dataset = replace(dataset, images=images, category_ids={category: 1})
    detections = [item for item in detections if item.category == category]
    return float(compute_coco_ap(dataset, detections, max_detections=MAX_DETECTIONS)["AP50"])


def score_model(model: str | Path, labels_path: Path, frame_count: int) -> list[str]:
    """Describe the AP50 and the object count of each labelled category that the model has."""
    from sitesynth.evaluation.inference.loading import load_predictor  # after the fit, which torch would delay

    predictor, dataset = load_predictor(model), read_dataset(labels_path)
    dataset = replace(dataset, images=sample_evenly(dataset.images, frame_count))
    detections = [
        replace(item, category="car") if item.category == INVENTED_NAME else item
        for record in dataset.images
        for item in predictor.detect(read_record_image(record), record.id)
    ]
    counts = Counter(item.category for image in dataset.images for item in image.annotations if not item.ignored)
    model_categories = ["car" if name == INVENTED_NAME else name for name in predictor.categories]
    return [
        f"{name} {compute_category_ap50(dataset, detections, name):.1f} ({count})"
        for name, count in sorted(counts.items())
        if name in model_categories
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--frames", type=int, default=50, help="the number of evenly spaced test frames (default: 50)")
    parser.add_argument("--teacher", action="store_true")
    arguments = parser.parse_args()

    paths = {"cars": arguments.data_directory / "cad" / "cars", "post": arguments.out / "post.obj"}
    write_post_model(paths["post"])
    for name in arguments.only:
        case, layout = CASES[name], FitLayout(arguments.out / f"{arguments.minutes:g}" / name)
        camera_directory = arguments.data_directory / "cameras" / case.camera
        if not (arguments.teacher or layout.report_path.exists()):
            options = ["--category", case.category_option.format(**paths)] if case.category_option else []
            command = ["fit", camera_directory / "train", "--out", layout.root, "--minutes", arguments.minutes]
            subprocess.run(build_argv([*SITESYNTH_COMMAND, *command, *options]), check=False, stdout=sys.stderr)
        model = DEFAULT_DETECTOR if arguments.teacher else layout.onnx_path
        print_table_row([name, *score_model(model, camera_directory / case.labels, arguments.frames)])


if __name__ == "__main__":
    main()
