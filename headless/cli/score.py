"""The `sitesynth score` command, which is `python -m sitesynth.evaluation.score`."""

from argparse import ArgumentParser, Namespace

from ...common.cli import convert_import_errors


def add_arguments(parser: ArgumentParser) -> None:
    from ...evaluation import score

    score.add_arguments(parser)


def run_from_arguments(arguments: Namespace) -> None:
    from ...evaluation import score

    with convert_import_errors("train"):  # a results file is scored without torch
        score.run_from_arguments(arguments)
