"""The `sitesynth check` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...common.arguments import add_device_argument
from ...common.errors import SitesynthError

EXIT_CHANGED = 3
EXIT_INCONCLUSIVE = 4
"""Statuses 1 and 2 are those of errors and of wrong usage."""


class _CheckError(SitesynthError):
    def __init__(self, message: str, exit_status: int) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        f"The exit status is {EXIT_CHANGED} if the camera has moved or the agreement has dropped, and "
        f"{EXIT_INCONCLUSIVE} if the footage does not show whether the camera has moved."
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="the directory of a finished fit")
    parser.add_argument(
        "footage", type=Path, nargs="+", metavar="FOOTAGE", help="videos, images, or directories of either"
    )
    parser.add_argument(
        "--teacher",
        metavar="NAME",
        help="the detector to compare with, or none to check only the camera (default: the fit's teacher)",
    )
    parser.add_argument("--minutes", type=float, metavar="M", help="the time budget of the teacher (default: 1)")
    add_device_argument(parser)


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.check.pipeline import CheckConfig, run_check

    config = CheckConfig.from_options(
        run=arguments.run,
        footage=arguments.footage,
        teacher=arguments.teacher,
        minutes=arguments.minutes,
        device=arguments.device,
    )
    result = run_check(config)
    print(result.describe_findings())
    if not result.has_passed:
        raise _CheckError(result.advice, EXIT_CHANGED if result.has_changed else EXIT_INCONCLUSIVE)
