"""The entry point of the command line: the table of commands, parsing and dispatch."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Sequence
from typing import NamedTuple, NoReturn, Protocol

from ... import __version__
from ...common.arguments import RedactingParser
from ...common.cli import INTERRUPT_MESSAGE, RESUME_MESSAGE, run_command
from ..bootstrap import ensure_libraries
from . import (
    adapt,
    assets,
    augment,
    calibrate,
    check,
    draw,
    export,
    export_model,
    fit,
    generate,
    lift,
    merge,
    predict,
    scenes,
    score,
    setup,
    study,
    track,
    train,
)

_AXIS_OPTIONS = ("--up", "--front")


class CommandModule(Protocol):
    def add_arguments(self, parser: ArgumentParser) -> None: ...

    def run_from_arguments(self, arguments: Namespace) -> None: ...


class Command(NamedTuple):
    module: CommandModule
    summary: str
    interrupt_message: str = INTERRUPT_MESSAGE


_RESUME_FRAMES_MESSAGE = "Interrupted. Finished frames are kept; repeat the command to resume."

COMMANDS = {
    "fit": Command(fit, "train a detector for a fixed camera from its unlabelled footage", RESUME_MESSAGE),
    "track": Command(track, "track and count objects on footage or a stream, with speeds", RESUME_MESSAGE),
    "check": Command(check, "compare new footage with a fit: has the camera moved, has the detector become worse"),
    "generate": Command(generate, "render a labelled dataset for a scene", _RESUME_FRAMES_MESSAGE),
    "setup": Command(setup, "estimate a scene file from the footage of a fixed camera"),
    "augment": Command(augment, "insert people and cars into Cityscapes or KITTI frames", _RESUME_FRAMES_MESSAGE),
    "export": Command(export, "convert a dataset to the COCO, YOLO, KITTI or VOC format"),
    "merge": Command(merge, "combine the shards of a run, or several runs, into one dataset", _RESUME_FRAMES_MESSAGE),
    "train": Command(train, "train a detection, segmentation or pose model", RESUME_MESSAGE),
    "predict": Command(predict, "run a model on images, videos, a dataset or a stream", RESUME_MESSAGE),
    "score": Command(score, "evaluate a model or a results file on a labelled dataset"),
    "export-model": Command(export_model, "write a detector as ONNX for Ultralytics, OpenCV, Frigate or DeepStream"),
    "adapt": Command(adapt, "train or apply a GAN that makes synthetic objects look real", RESUME_MESSAGE),
    "study": Command(study, "run an experiment from the papers, and write its report", RESUME_MESSAGE),
    "lift": Command(lift, "lift the 2D detections of an image to a 3D scene"),
    "draw": Command(draw, "draw a scene's layout and ground map on its background"),
    "calibrate": Command(calibrate, "estimate a camera from calibration files, points, a rectangle or lines"),
    "assets": Command(assets, "list the built-in models or inspect model files, and render a contact sheet"),
    "scenes": Command(scenes, "list the built-in scenes, or print one"),
}


def run_cli() -> NoReturn:
    sys.exit(main(sys.argv[1:]))


def main(argv: Sequence[str]) -> int:
    """Run the command in `argv`, which excludes the program name. Log any error, and return the exit status."""
    if argv and argv[0] in COMMANDS:
        return run_command(lambda: dispatch_command(argv), interrupt_message=COMMANDS[argv[0]].interrupt_message)
    return run_command(lambda: dispatch_command(argv))


def dispatch_command(argv: Sequence[str], parser_type: type[ArgumentParser] = RedactingParser) -> None:
    """Parse `argv` and run its command. Errors are raised, and those of parsing are handled by `parser_type`."""
    arguments = build_parser(parser_type, command_names=argv[:1]).parse_args(_normalize_argv(argv))
    ensure_libraries()
    COMMANDS[arguments.command].module.run_from_arguments(arguments)


def build_parser(
    parser_type: type[ArgumentParser] = RedactingParser, command_names: Collection[str] = COMMANDS
) -> ArgumentParser:
    """Build a parser that lists all commands, and has the arguments of those in `command_names`."""
    parser = parser_type("sitesynth", description="Labelled synthetic training data for a real camera view.")
    parser.add_argument("--version", action="version", version=f"sitesynth {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        description = f"{command.summary[0].upper()}{command.summary[1:]}."
        subparser = subparsers.add_parser(name, help=command.summary, description=description)
        if name in command_names:
            command.module.add_arguments(subparser)
    return parser


def _normalize_argv(argv: Sequence[str]) -> list[str]:
    if argv and argv[0] == "adapt":
        return ["adapt", *adapt.insert_default_action(argv[1:])]
    return _join_axis_options(argv)


def _join_axis_options(argv: Sequence[str]) -> list[str]:
    """Convert "--front -y" to "--front=-y", since argparse would parse "-y" as an option."""
    joined_argv: list[str] = []
    for argument in argv:
        if joined_argv and joined_argv[-1] in _AXIS_OPTIONS:
            joined_argv[-1] += f"={argument}"
        else:
            joined_argv.append(argument)
    return joined_argv
