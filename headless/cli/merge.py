"""The `sitesynth merge` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import DATASET_HELP


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("datasets", type=Path, nargs="+", metavar="DATASET", help=DATASET_HELP)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new directory, or that of a merge to resume"
    )


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.convert import MergeConfig, run_merge

    run_merge(MergeConfig(datasets=arguments.datasets, output_directory=arguments.out))
