"""The `sitesynth export` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "dataset", type=Path, metavar="DATASET", help="the output directory of generate, augment, merge or fit"
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=("coco", "yolo", "kitti", "voc", "mot", "mp4"),
        required=True,
        help="mot and mp4 are for clips",
    )
    parser.add_argument(
        "--labels", type=str.lower, choices=("boxes", "masks", "keypoints"), help="for COCO and YOLO (default: boxes)"
    )
    parser.add_argument("--categories", nargs="+", default=(), metavar="NAME", help="default: all")
    parser.add_argument(
        "--allow-unlabelled", action="store_true", help="also export frames that may show unlabelled objects"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new directory outside DATASET")


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.convert import ExportConfig, run_export

    config = ExportConfig(
        dataset=arguments.dataset,
        output_directory=arguments.out,
        format=arguments.format,
        labels=arguments.labels,
        categories=arguments.categories,
        allow_unlabelled=arguments.allow_unlabelled,
    )
    run_export(config)
