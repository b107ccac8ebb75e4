"""Export a trained model to ONNX."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sitesynth.common.arguments import run_entry_script
from sitesynth.common.cli import logger


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run directory or a .safetensors file")
    parser.add_argument("--out", type=Path, metavar="FILE.onnx", help="default: RUN/model.onnx")


def run_from_arguments(arguments: Namespace) -> None:
    from sitesynth.evaluation.config import ExportConfig
    from sitesynth.evaluation.models.onnx_export import run_onnx_export

    result = run_onnx_export(ExportConfig(model=arguments.run, output_path=arguments.out))
    logger.info("Wrote %s.", result.output_path)


if __name__ == "__main__":
    sys.exit(run_entry_script(f"{__package__}.export", __doc__, add_arguments, run_from_arguments))
