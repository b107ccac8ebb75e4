"""Measure what corrections and a refit gain over a finished fit.

    python benchmarks/improving.py corrections CAMERA --fit RUN --out DIR [--samples N]
    python benchmarks/improving.py refit CAMERA --fit RUN --earlier-camera CAMERA --out DIR [--minutes M]

A CAMERA directory has train/, train.json and test.json, and RUN is a fit with default options of the images in train/,
as fit.py makes it. RUN is not modified. Scores are those of fit.py, and repeating a command resumes it.

`corrections` takes ten frames of train.json as --labels: first the ten that the fit offers for review, and then N
random samples. `refit` continues from the fit of the earlier camera on the images of CAMERA, and scores both cameras.
"""

import argparse
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from fit import MAX_DETECTIONS, Scores, print_table_row, read_test_set

from sitesynth import api
from sitesynth.common.datasets.pixels import read_record_image
from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.errors import SitesynthError
from sitesynth.common.files import read_json
from sitesynth.common.footage import Footage
from sitesynth.evaluation.inference.loading import load_predictor
from sitesynth.evaluation.metrics.coco_ap import compute_coco_ap
from sitesynth.headless.pipelines.fit.coco_writer import write_coco_file
from sitesynth.headless.pipelines.fit.layout import FitLayout
from sitesynth.headless.pipelines.fit.verdict import read_validation

CORRECTED_FRAME_COUNT = 10


def compute_scores(fit_directory: Path, camera_directory: Path, frame_count: int) -> Scores:
    predictor, dataset = (
        load_predictor(FitLayout(fit_directory).onnx_path),
        read_test_set(camera_directory, frame_count),
    )
    detections = [
        detection
        for record in dataset.images
        for detection in predictor.detect(read_record_image(record), record.id)
        if detection.category in dataset.category_ids
    ]
    metrics = compute_coco_ap(dataset, detections, max_detections=MAX_DETECTIONS)
    return Scores(metrics["AP50"], metrics["AP75"], None)


def run_fit(camera_directory: Path, output_directory: Path, **options: Any) -> None:
    """A fit that fails validation is scored like any other."""
    try:
        api.fit(camera_directory / "train", output_directory, **options)
    except SitesynthError as error:
        if "Failed validation" not in str(error):
            raise


def copy_fit(source_directory: Path, output_directory: Path) -> Path:
    with suppress(FileExistsError):
        shutil.copytree(source_directory, output_directory)
    return output_directory


def write_labels(camera_directory: Path, frame_indices: Sequence[int], output_path: Path) -> Path:
    """Write the part of train.json for the frames at `frame_indices` of train/, in that order."""
    dataset = read_dataset(camera_directory / "train.json")
    records_by_name = {record.path.name: record for record in dataset.images}
    image_paths = Footage(camera_directory / "train").files
    records = [records_by_name[image_paths[index].name] for index in frame_indices]
    write_coco_file(output_path, records, list(dataset.category_ids))
    return output_path


def list_training_outcomes(fit_directory: Path) -> list[str]:
    stages = read_json(FitLayout(fit_directory).manifest_path)["stages"]
    return [record["outcome"] for name, record in stages.items() if name.startswith("detector training")]


def measure_corrections(arguments: argparse.Namespace) -> None:
    camera, baseline = arguments.camera, copy_fit(arguments.fit, arguments.out / "baseline")
    minutes = sum(read_json(FitLayout(baseline).manifest_path)["round_minutes"])
    if not FitLayout(baseline).review_directory.exists():
        run_fit(camera, baseline, minutes=minutes)
    review_paths = sorted((FitLayout(baseline).review_directory / "images").iterdir())
    selections = {"picked": [int(path.name.split("-")[2]) for path in review_paths[:CORRECTED_FRAME_COUNT]]}
    frame_count = Footage(camera / "train").frame_count
    for seed in range(arguments.samples):
        indices = np.random.default_rng(seed).choice(frame_count, CORRECTED_FRAME_COUNT, replace=False)
        selections[f"random-{seed}"] = indices.tolist()

    print_table_row(["Corrections", "AP50 / AP75", "Held-out AP50", "Training"])
    print_table_row(["none", compute_scores(baseline, camera, arguments.frames), "", ""])
    for name, frame_indices in selections.items():
        directory = copy_fit(baseline, arguments.out / name)
        labels_path = write_labels(camera, frame_indices, arguments.out / f"{name}.json")
        run_fit(camera, directory, minutes=minutes, labels=labels_path)
        validation = read_validation(FitLayout(directory).validation_path)
        assert validation is not None and validation.label_comparison is not None
        comparison = validation.label_comparison
        held_out = f"{comparison.before.ap50} to {comparison.after.ap50}"
        if not comparison.is_accepted:
            held_out += ", rejected"
        scores = compute_scores(directory, camera, arguments.frames)
        print_table_row([name, scores, held_out, list_training_outcomes(directory)[-1]])


def measure_refit(arguments: argparse.Namespace) -> None:
    start_seconds, start_cpu_seconds = time.monotonic(), time.process_time()
    run_fit(arguments.camera, arguments.out, init=arguments.fit, minutes=arguments.minutes)
    print(
        f"The refit took {time.monotonic() - start_seconds:.0f} s ({time.process_time() - start_cpu_seconds:.0f} s of "
        f"CPU time), with {list_training_outcomes(arguments.out)[-1]}."
    )
    cameras = (arguments.camera, arguments.earlier_camera)
    print_table_row(["AP50 / AP75", *(camera.name for camera in cameras)])
    for name, directory in (("Refit", arguments.out), ("Earlier fit", arguments.fit)):
        print_table_row([name, *(compute_scores(directory, camera, arguments.frames) for camera in cameras)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    subparsers = parser.add_subparsers(required=True)
    corrections, refit = subparsers.add_parser("corrections"), subparsers.add_parser("refit")
    for subparser, measure in ((corrections, measure_corrections), (refit, measure_refit)):
        subparser.add_argument("camera", type=Path, metavar="CAMERA")
        subparser.add_argument("--fit", type=Path, required=True, metavar="RUN")
        subparser.add_argument("--out", type=Path, required=True, metavar="DIR")
        subparser.add_argument("--frames", type=int, default=20, help="the number of test frames (default: 20)")
        subparser.set_defaults(measure=measure)
    corrections.add_argument("--samples", type=int, default=3, help="the number of random samples (default: 3)")
    refit.add_argument("--earlier-camera", type=Path, required=True, metavar="CAMERA")
    refit.add_argument("--minutes", type=float, default=2)
    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
