"""Write a copy of a dataset in which a trained adapter has made the synthetic objects look real."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sitesynth.common.arguments import add_device_argument, run_entry_script
from sitesynth.common.cli import RESUME_MESSAGE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("adapter", type=Path, metavar="RUN", help="the output directory of adapter training")
    parser.add_argument(
        "dataset", type=Path, metavar="DIR", help="the output of generate or augment; all its splits are adapted"
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="a new directory outside the dataset, or that of an incomplete copy to resume",
    )
    parser.add_argument(
        "--whole-frame", action="store_true", help="translate all pixels, not only those on or near synthetic objects"
    )
    parser.add_argument(
        "--no-guard", action="store_true", help="skip the preservation check, which restores erased objects"
    )
    add_device_argument(parser)


def run_from_arguments(arguments: Namespace) -> None:
    from sitesynth.adaptation.config import ApplyAdapterConfig
    from sitesynth.adaptation.pipelines import apply_adapter

    config = ApplyAdapterConfig(
        adapter=arguments.adapter,
        dataset=arguments.dataset,
        output_directory=arguments.out,
        whole_frame=arguments.whole_frame,
        check_preservation=not arguments.no_guard,
        device=arguments.device,
    )
    apply_adapter(config)


if __name__ == "__main__":
    sys.exit(run_entry_script(f"{__package__}.apply", __doc__, add_arguments, run_from_arguments, RESUME_MESSAGE))
