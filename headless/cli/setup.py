"""The `sitesynth setup` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_footage_arguments


def add_arguments(parser: ArgumentParser) -> None:
    add_footage_arguments(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="SCENE.toml",
        help="a new file; its images are written beside it (default: out/FOOTAGE.toml)",
    )
    parser.add_argument(
        "--no-detector",
        action="store_true",
        help="find objects by background subtraction, even if the [train] extra provides a pretrained detector",
    )


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.setup import SetupConfig, run_setup

    config = SetupConfig.from_options(footage=arguments.footage, output_path=arguments.out, category=arguments.category)
    run_setup(config.replace(use_detector=not arguments.no_detector))
