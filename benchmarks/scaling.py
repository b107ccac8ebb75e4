"""Measure the duration and peak memory of whole commands on small and large inputs.

    python benchmarks/scaling.py DIR [--model FILE] [--streets CITYSCAPES] [--blender PATH] [KEYWORD ...]

With keywords, only the cases whose name contains one are run. The inputs are created in DIR, and reused.
"""

import argparse
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from inputs import FRAME_RATE, GENERATE_COMMAND, SCENE_NAME, BenchmarkInputs
from measure import SITESYNTH_COMMAND, Command, measure_commands

BLENDER_SCRIPT_PATH = Path(__file__).parents[1] / "headless" / "generate.py"
CROWD_OVERRIDE = 'populations=[{category="car", count=200}, {category="person", count=100}]'


class BenchmarkCase(NamedTuple):
    name: str
    prepare_command: Callable[[], Command]
    """Creates the inputs, which is not timed, and returns the command to time."""


@dataclass(frozen=True)
class InputScale:
    """The input sizes of one set of cases.

    Attributes:
        indexed_frame_count: The dataset size for commands that read only annotations.
        copied_frame_count: The dataset size for commands that also read or copy images.
    """

    footage_description: str
    footage_seconds: int
    indexed_frame_count: int
    copied_frame_count: int
    point_count: int
    adapted_frame_count: int
    predicted_seconds: int


SMALL_SCALE = InputScale(
    footage_description="a minute of video",
    footage_seconds=60,
    indexed_frame_count=2000,
    copied_frame_count=2000,
    point_count=8,
    adapted_frame_count=40,
    predicted_seconds=4,
)
LARGE_SCALE = InputScale(
    footage_description="an hour of video",
    footage_seconds=3600,
    indexed_frame_count=100_000,
    copied_frame_count=20_000,
    point_count=1000,
    adapted_frame_count=400,
    predicted_seconds=40,
)


def iter_rendering_cases(arguments: argparse.Namespace, output_directory: Path) -> Iterator[BenchmarkCase]:
    def build_generate_case(name: str, frame_count: int, *options: object) -> BenchmarkCase:
        command = [*GENERATE_COMMAND, "--frames", frame_count, "--out", output_directory, *options]
        return BenchmarkCase(f"generate, {name}", lambda: command)

    yield BenchmarkCase("--help", lambda: [*GENERATE_COMMAND, "--help"])
    yield build_generate_case("1 frame", 1)
    yield build_generate_case("100 frames", 100)
    yield build_generate_case("10 frames at high quality", 10, "--quality", "high")
    yield build_generate_case("20 frames with camera jitter", 20, "--set", "randomize.camera=true")
    yield build_generate_case("20 frames with distortion", 20, "--set", "camera.distortion=[-0.1, 0.02, 0.001]")
    yield build_generate_case("10 frames at 3840x2160", 10, "--size", "3840x2160")
    yield build_generate_case("10 frames of 300 objects", 10, "--scene", "virat2", "--set", CROWD_OVERRIDE)
    if arguments.blender:
        launcher = [arguments.blender, "-b", "-P", BLENDER_SCRIPT_PATH, "--"]
        measure_commands([*launcher, "scenes"])  # installs the libraries
        yield BenchmarkCase(
            "generate, 100 frames under blender -b -P",
            lambda: [*launcher, "--scene", SCENE_NAME, "--out", output_directory],
        )
    yield BenchmarkCase(
        "assets, the built-in models", lambda: [*SITESYNTH_COMMAND, "assets", "--out", output_directory / "sheet.png"]
    )
    if arguments.model:
        cache_directory = output_directory.with_name("cache")
        shutil.rmtree(cache_directory, ignore_errors=True)
        os.environ["SITESYNTH_CACHE"] = str(cache_directory)
        for cache_state in ("cold cache", "warm cache"):
            yield BenchmarkCase(
                f"assets, the model, {cache_state}", lambda: [*SITESYNTH_COMMAND, "assets", arguments.model, "--json"]
            )
        models_override = f"models=[{{path='{arguments.model.absolute()}', name='imported', category='car'}}]"
        yield build_generate_case(
            "10 frames of the model", 10, "--set", models_override, "--set", "populations.1.models=imported"
        )
    if arguments.streets:
        frame_name, _, _ = min(arguments.streets.glob("leftImg8bit/train/*/*")).name.rpartition("_")
        yield BenchmarkCase(
            "augment, 1 frame",
            lambda: [*SITESYNTH_COMMAND, "augment", arguments.streets, "--only", frame_name, "--out", output_directory],
        )


def iter_scene_cases(inputs: BenchmarkInputs, output_directory: Path, scale: InputScale) -> Iterator[BenchmarkCase]:
    draw_command = [*SITESYNTH_COMMAND, "draw", "--scene", SCENE_NAME, "--out", output_directory / "overview.png"]
    yield BenchmarkCase(
        f"draw, {scale.footage_description}",
        lambda: [*draw_command, "--background", inputs.ensure_video(scale.footage_seconds)],
    )
    setup_command = [*SITESYNTH_COMMAND, "setup", "--no-detector", "--out", output_directory / "scene.toml"]
    yield BenchmarkCase(
        f"setup, {scale.footage_description}", lambda: [*setup_command, inputs.ensure_video(scale.footage_seconds)]
    )
    calibrate_command = [*SITESYNTH_COMMAND, "calibrate", "--size", "1440x810"]
    yield BenchmarkCase(
        f"calibrate, {scale.point_count:,} points",
        lambda: [*calibrate_command, "--points", inputs.write_ground_points(scale.point_count)],
    )


def iter_dataset_cases(inputs: BenchmarkInputs, output_directory: Path, scale: InputScale) -> Iterator[BenchmarkCase]:
    def build_conversion_case(name: str, frame_count: int, *command: object) -> BenchmarkCase:
        return BenchmarkCase(
            f"{name}, {frame_count:,} frames",
            lambda: [*SITESYNTH_COMMAND, *command, inputs.ensure_dataset(frame_count), "--out", output_directory],
        )

    indexed_count, copied_count = scale.indexed_frame_count, scale.copied_frame_count
    yield BenchmarkCase(f"indexing, {indexed_count:,} frames", partial(inputs.prepare_indexing_command, indexed_count))
    yield build_conversion_case("export, YOLO boxes", indexed_count, "export", "--format=yolo")
    yield build_conversion_case("export, YOLO masks", copied_count, "export", "--format=yolo", "--labels=masks")
    yield build_conversion_case("export, VOC", copied_count, "export", "--format=voc")
    yield build_conversion_case("export, KITTI", copied_count, "export", "--format=kitti")
    yield build_conversion_case("merge", copied_count, "merge")
    yield BenchmarkCase(
        f"lift, from the results of {indexed_count:,} frames",
        lambda: [
            *SITESYNTH_COMMAND,
            "lift",
            "--scene",
            SCENE_NAME,
            "--out",
            output_directory,
            inputs.ensure_results(indexed_count),
        ],
    )


def iter_model_cases(inputs: BenchmarkInputs, output_directory: Path, scale: InputScale) -> Iterator[BenchmarkCase]:
    frame_count = scale.indexed_frame_count
    score_command = [*SITESYNTH_COMMAND, "score", "--split", "train"]
    yield BenchmarkCase(
        f"score, {frame_count:,} frames",
        lambda: [*score_command, inputs.ensure_results(frame_count), "--data", inputs.ensure_dataset(frame_count)],
    )
    train_command = [*SITESYNTH_COMMAND, "train", "--model", "one-stage", "--steps", 1, "--out", output_directory]
    yield BenchmarkCase(
        f"train, to the first step, {frame_count:,} frames",
        lambda: [*train_command, "--data", inputs.ensure_dataset(frame_count)],
    )
    adapt_command = [*SITESYNTH_COMMAND, "adapt", "train", "--steps", 1, "--out", output_directory]
    yield BenchmarkCase(
        f"adaptation.train, to the first step, {frame_count:,} frames",
        lambda: [
            *adapt_command,
            "--real",
            inputs.ensure_source_dataset(),
            "--synthetic",
            inputs.ensure_dataset(frame_count),
        ],
    )
    apply_command = [*SITESYNTH_COMMAND, "adapt", "apply", "--out", output_directory]
    yield BenchmarkCase(
        f"adaptation.apply, {scale.adapted_frame_count} frames",
        lambda: [*apply_command, inputs.ensure_adapter(), inputs.ensure_dataset(scale.adapted_frame_count)],
    )
    predict_command = [*SITESYNTH_COMMAND, "predict", "--out", output_directory / "results.json"]
    yield BenchmarkCase(
        f"predict, {FRAME_RATE * scale.predicted_seconds:,} frames of video",
        lambda: [*predict_command, inputs.ensure_detector(), inputs.ensure_video(scale.predicted_seconds)],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--model", type=Path, help="a car model of about 200,000 triangles")
    parser.add_argument("--streets", type=Path, metavar="CITYSCAPES")
    parser.add_argument("--blender", metavar="PATH")
    parser.add_argument("keywords", nargs="*", metavar="KEYWORD")
    arguments = parser.parse_intermixed_args()

    inputs, output_directory = BenchmarkInputs(arguments.directory), arguments.directory / "out"
    case_groups = [iter_rendering_cases(arguments, output_directory)]
    for scale in (SMALL_SCALE, LARGE_SCALE):
        for iter_cases in (iter_scene_cases, iter_dataset_cases, iter_model_cases):
            case_groups.append(iter_cases(inputs, output_directory, scale))
    for case in chain(*case_groups):
        if not arguments.keywords or any(keyword in case.name for keyword in arguments.keywords):
            shutil.rmtree(output_directory, ignore_errors=True)
            usage = measure_commands(case.prepare_command())
            print(f"{case.name:56} {usage.seconds:7.2f} s {usage.megabytes:6.0f} MB", flush=True)
    shutil.rmtree(output_directory, ignore_errors=True)


if __name__ == "__main__":
    main()
