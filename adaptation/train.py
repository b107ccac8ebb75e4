"""Train an adapter that makes synthetic objects look real. Without datasets, run a short demonstration."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sitesynth.common.arguments import add_training_runtime_arguments, run_entry_script
from sitesynth.common.cli import RESUME_MESSAGE

DEMONSTRATION_DIRECTORY = Path("out", "adaptation-demo")
DEMONSTRATION_SETTINGS = {"pretrained": False, "crop_size": 48, "steps": 150}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="RUN", help="a new directory, or that of a run to resume")

    data = parser.add_argument_group("data")
    data.add_argument("--synthetic", type=Path, metavar="DIR", help="the output of generate or augment")
    data.add_argument(
        "--real",
        type=Path,
        metavar="PATH",
        help="Cityscapes, a COCO dataset, the output of augment, or a fixed camera's video or directory of frames",
    )
    data.add_argument(
        "--categories", nargs="+", default=(), metavar="NAME", help="default: all that have synthetic instances"
    )

    model = parser.add_argument_group("model")
    model.add_argument("--preset", type=str.lower, choices=("default", "paper"), default="default")
    model.add_argument(
        "--discriminators",
        type=str.lower,
        choices=("masked", "single"),
        help="one per class (the default), or one for the whole image, as in the original CycleGAN",
    )
    model.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a setting, such as learning_rate=0.0005",
    )
    model.add_argument("--seed", type=int, metavar="S")
    budget = model.add_mutually_exclusive_group()
    budget.add_argument("--steps", type=int, metavar="N", help="the number of training steps (default: 4000)")
    budget.add_argument("--minutes", type=float, metavar="M", help="the training time, excluding data loading")

    add_training_runtime_arguments(parser)


def run_from_arguments(arguments: Namespace) -> None:
    from sitesynth.adaptation.config import TrainAdapterConfig, build_gan_config, parse_settings
    from sitesynth.adaptation.pipelines import run_demonstration, train_adapter
    from sitesynth.common.errors import SitesynthError

    options = {
        "discriminators": arguments.discriminators,
        "steps": arguments.steps,
        "minutes": arguments.minutes,
        "seed": arguments.seed,
    }
    overrides = {key: value for key, value in options.items() if value is not None} | parse_settings(arguments.set)
    common_options = {
        "categories": arguments.categories,
        "device": arguments.device,
        "precision": arguments.precision,
        "checkpoint_interval_seconds": arguments.save_every,
    }
    if arguments.synthetic is None and arguments.real is None:
        directory = arguments.out or DEMONSTRATION_DIRECTORY
        gan_config = build_gan_config(arguments.preset, DEMONSTRATION_SETTINGS | overrides)
        run_demonstration(directory, gan_config, **common_options)
        return
    for option, path in {"--synthetic": arguments.synthetic, "--real": arguments.real, "--out": arguments.out}.items():
        if path is None:
            raise SitesynthError(f"{option} is required")
    gan_config = build_gan_config(arguments.preset, overrides)
    train_adapter(TrainAdapterConfig(arguments.synthetic, arguments.real, arguments.out, gan_config, **common_options))


if __name__ == "__main__":
    sys.exit(run_entry_script(f"{__package__}.train", __doc__, add_arguments, run_from_arguments, RESUME_MESSAGE))
