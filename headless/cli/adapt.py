"""The `sitesynth adapt train` and `sitesynth adapt apply` commands, which are the entry scripts of `adaptation`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from ..bootstrap import require_training_packages

ACTIONS = ("train", "apply")
DEFAULT_ACTION = "train"


def add_arguments(parser: ArgumentParser) -> None:
    from ...adaptation import apply, train

    subparsers = parser.add_subparsers(required=True, metavar="ACTION", help=f"default: {DEFAULT_ACTION}")
    for action, script in zip(ACTIONS, (train, apply), strict=True):
        subparser = subparsers.add_parser(action, help=script.__doc__, description=script.__doc__)
        script.add_arguments(subparser)
        subparser.set_defaults(run_action=script.run_from_arguments)


def run_from_arguments(arguments: Namespace) -> None:
    require_training_packages("adapt")
    arguments.run_action(arguments)


def insert_default_action(options: Sequence[str]) -> list[str]:
    """Prepend "train" to the arguments that follow "adapt", unless they start with an action or request help."""
    if options and options[0] in (*ACTIONS, "-h", "--help"):
        return list(options)
    return [DEFAULT_ACTION, *options]
