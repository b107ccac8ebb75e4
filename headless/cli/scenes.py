"""The `sitesynth scenes` command."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="the scene whose file to print")


def run_from_arguments(arguments: Namespace) -> None:
    from ...addon.core.config.loader import find_scene_file, list_builtin_scenes

    if arguments.name:
        print(find_scene_file(arguments.name).read_text(encoding="utf-8"), end="")
        return
    for name, path in list_builtin_scenes().items():
        first_line = path.read_text(encoding="utf-8").splitlines()[0]
        print(f"{name:15}{first_line.removeprefix('# ')}")
