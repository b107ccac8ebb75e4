"""The `fit` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...common.arguments import add_device_argument
from ..pipelines.defaults import DEFAULT_DETECTOR
from .arguments import add_blender_argument, add_footage_arguments


def add_arguments(parser: ArgumentParser) -> None:
    add_footage_arguments(parser, accepts_several=True)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="a new directory, or that of a fit to resume (default: out/NAME-detector)",
    )
    parser.add_argument(
        "--minutes",
        type=float,
        metavar="M",
        help="the time budget of all stages; a larger one extends a finished fit (default: 30)",
    )
    parser.add_argument("--scene", metavar="FILE", help="a scene file to use instead of estimating one")
    parser.add_argument(
        "--learn-from",
        type=str.lower,
        choices=("both", "generated", "footage"),
        help="train on synthetic frames, on pseudo-labelled footage, or on both (the default)",
    )
    parser.add_argument(
        "--teacher",
        metavar="NAME",
        help=f"the pretrained detector to learn from and validate against, or none (default: {DEFAULT_DETECTOR})",
    )
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="FILE",
        help="corrected frames, as CVAT or Label Studio export them, or any labelled dataset of this camera",
    )
    parser.add_argument(
        "--init", type=Path, metavar="RUN", help="an earlier fit to continue from, without forgetting its conditions"
    )
    parser.add_argument(
        "--train-set", action="append", metavar="KEY=VALUE", help="override a training setting, such as image_size=720"
    )
    parser.add_argument("--seed", type=int, metavar="S", help="default: 0")
    add_device_argument(parser)
    add_blender_argument(parser)


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.fit.config import FitConfig
    from ..pipelines.fit.pipeline import run_fit

    config = FitConfig.from_options(
        footage=arguments.footage,
        output_directory=arguments.out,
        category=arguments.category,
        minutes=arguments.minutes,
        scene=arguments.scene,
        learn_from=arguments.learn_from,
        teacher=arguments.teacher,
        labels=arguments.labels,
        init=arguments.init,
        train_overrides=arguments.train_set,
        seed=arguments.seed,
        device=arguments.device,
        blender=arguments.blender,
    )
    run_fit(config)
