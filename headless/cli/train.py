"""The `sitesynth train` command, which is `python -m sitesynth.evaluation.train`."""

from argparse import ArgumentParser, Namespace

from ..bootstrap import require_training_packages


def add_arguments(parser: ArgumentParser) -> None:
    from ...evaluation import train

    train.add_arguments(parser)


def run_from_arguments(arguments: Namespace) -> None:
    require_training_packages("train")
    from ...evaluation import train

    train.run_from_arguments(arguments)
