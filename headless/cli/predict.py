"""The `sitesynth predict` command, which is `python -m sitesynth.evaluation.predict`."""

from argparse import ArgumentParser, Namespace

from ...common.cli import convert_import_errors


def add_arguments(parser: ArgumentParser) -> None:
    from ...evaluation import predict

    predict.add_arguments(parser)


def run_from_arguments(arguments: Namespace) -> None:
    from ...evaluation import predict

    with convert_import_errors("train"):  # an ONNX file runs without torch
        predict.run_from_arguments(arguments)
