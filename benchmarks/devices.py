"""Measure the training speed and the resulting scores of every network, on this machine's GPU or CPU.

    python benchmarks/devices.py GENERATED CAMERA [--seconds 15] [--rows KEYWORD ...]

GENERATED is a synthetic dataset for the camera whose real train.json and test.json are in the directory CAMERA.
Faster R-CNN and the one-stage detector are trained on the real labels. The other networks need masks or yaws, and are
trained on the synthetic ones. The paper presets start from random weights, so only their speed is meaningful.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from measure import SITESYNTH_COMMAND, measure_commands

from sitesynth.adaptation.models.checkpoint import read_gan_checkpoint
from sitesynth.common.files import read_json
from sitesynth.evaluation.models.checkpoint import read_model_checkpoint

MODEL_VARIANTS = (
    "faster-rcnn",
    "faster-rcnn --precision fp16",
    "faster-rcnn --precision fp32",
    "one-stage",
    "one-stage --precision fp16",
    "mask-rcnn",
    "deeplab",
    "pose",
    *(f"{model} --preset paper --init scratch" for model in ("faster-rcnn", "mask-rcnn", "deeplab")),
)
ADAPTER_VARIANTS = ("--preset default", "--precision fp16", "--preset paper")
BOX_ONLY_MODELS = ("faster-rcnn", "one-stage")


def time_command(*arguments: object) -> float:
    """Run a sitesynth command, and return its duration in seconds."""
    return measure_commands([*SITESYNTH_COMMAND, *arguments]).seconds


def benchmark_model(variant: str, arguments: argparse.Namespace, output_directory: Path) -> str:
    if variant.startswith(BOX_ONLY_MODELS):
        train_path, test_path = arguments.camera, arguments.camera / "test.json"
    else:
        train_path, test_path = arguments.generated, arguments.generated / "val.json"
    run_directory, scores_path = output_directory / "run", output_directory / "scores.json"
    train_options = ["--minutes", arguments.seconds / 60, "--model", *variant.split()]
    total_seconds = time_command("train", "--data", train_path, "--out", run_directory, *train_options)
    scoring_seconds = time_command("score", run_directory, "--data", test_path, "--out", scores_path)
    trainer_state = read_model_checkpoint(run_directory).trainer_state
    return (
        f"{trainer_state.step / trainer_state.seconds:.1f} steps/s, {total_seconds:.0f} s in total; "
        f"scored in {scoring_seconds:.0f} s: {read_json(scores_path)['scores']}"
    )


def benchmark_adapter(variant: str, arguments: argparse.Namespace, output_directory: Path) -> str:
    run_directory, adapted_directory = output_directory / "run", output_directory / "adapted"
    domain_options = ["--synthetic", arguments.generated, "--real", arguments.camera]
    train_options = ["--minutes", arguments.seconds / 60, *variant.split()]
    total_seconds = time_command("adapt", "train", *domain_options, "--out", run_directory, *train_options)
    apply_seconds = time_command("adapt", "apply", run_directory, arguments.generated, "--out", adapted_directory)
    metadata = read_gan_checkpoint(run_directory).metadata
    return (
        f"{metadata.step / metadata.seconds:.1f} steps/s, {total_seconds:.0f} s in total; "
        f"applied in {apply_seconds:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("generated", type=Path, metavar="GENERATED")
    parser.add_argument("camera", type=Path, metavar="CAMERA")
    parser.add_argument("--seconds", type=float, default=15, help="the training time of each row")
    parser.add_argument("--rows", nargs="+", metavar="KEYWORD", help="run only the rows that contain a keyword")
    arguments = parser.parse_args()

    benchmarks = {variant: partial(benchmark_model, variant) for variant in MODEL_VARIANTS}
    benchmarks |= {f"adaptation {variant}": partial(benchmark_adapter, variant) for variant in ADAPTER_VARIANTS}
    for name, run_benchmark in benchmarks.items():
        if arguments.rows and not any(keyword in name for keyword in arguments.rows):
            continue
        with tempfile.TemporaryDirectory() as output_directory:
            try:
                summary = run_benchmark(arguments, Path(output_directory))
            except SystemExit as failure:  # for example, fp16 without a GPU
                summary = str(failure)
        print(f"{name}: {summary}", flush=True)


if __name__ == "__main__":
    main()
