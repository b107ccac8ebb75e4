"""Train a detection, segmentation or pose model. Repeat the command to resume a stopped run."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sitesynth.common.arguments import add_training_runtime_arguments, run_entry_script
from sitesynth.common.cli import RESUME_MESSAGE

MODEL_NAMES = ("faster-rcnn", "mask-rcnn", "one-stage", "deeplab", "pose")
SETTING_OPTIONS = ("backbone", "init", "steps", "minutes", "seed")
"""The options that are shorthand for `--set NAME=VALUE`."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="RUN", help="a new directory, or that of a run to resume"
    )

    data = parser.add_argument_group("data")
    data.add_argument(
        "--data", type=Path, action="extend", nargs="+", required=True, metavar="DATASET", help="datasets to mix"
    )
    data.add_argument(
        "--shares",
        type=float,
        nargs="+",
        default=(),
        metavar="N",
        help="the sampling weight of each dataset (default: its image count)",
    )
    data.add_argument("--split", metavar="NAME", help="default: train")
    data.add_argument("--categories", nargs="+", default=(), metavar="NAME", help="default: all")
    data.add_argument("--fraction", type=float, default=1, metavar="F", help="use a random fraction of the images")

    model = parser.add_argument_group("model")
    model.add_argument("--model", type=str.lower, choices=MODEL_NAMES, help=f"default: {MODEL_NAMES[0]}")
    model.add_argument(
        "--preset", type=str.lower, choices=("default", "paper"), default="default", help="paper needs a GPU"
    )
    model.add_argument(
        "--backbone", metavar="NAME", help="a timm model (default: resnet18, or convnext_atto for one-stage)"
    )
    model.add_argument(
        "--init",
        metavar="WEIGHTS",
        help="imagenet (default), coco, coco-backbone, scratch, or an earlier run, whose model, backbone, sizes and "
        "category order become the defaults",
    )
    model.add_argument("--seed", type=int, metavar="S", help="default: 0")
    model.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a setting, such as image_size=480"
    )
    budget = model.add_mutually_exclusive_group()
    budget.add_argument("--steps", type=int, metavar="N", help="the number of training steps (default: 1000)")
    budget.add_argument("--minutes", type=float, metavar="M", help="the training time, instead of a number of steps")

    add_training_runtime_arguments(parser)


def run_from_arguments(arguments: Namespace) -> None:
    from sitesynth.evaluation.config import TrainRunConfig, parse_settings
    from sitesynth.evaluation.training.inheritance import build_inherited_train_config
    from sitesynth.evaluation.training.run import run_training

    overrides = {name: value for name in SETTING_OPTIONS if (value := getattr(arguments, name)) is not None}
    overrides |= parse_settings(arguments.set)
    config = TrainRunConfig(
        data=arguments.data,
        output_directory=arguments.out,
        train_config=build_inherited_train_config(arguments.model, arguments.preset, overrides, arguments.out),
        dataset_weights=arguments.shares,
        split=arguments.split,
        categories=arguments.categories,
        fraction=arguments.fraction,
        device=arguments.device,
        precision=arguments.precision,
        checkpoint_interval_seconds=arguments.save_every,
    )
    run_training(config)


if __name__ == "__main__":
    sys.exit(run_entry_script(f"{__package__}.train", __doc__, add_arguments, run_from_arguments, RESUME_MESSAGE))
