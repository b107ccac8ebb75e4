"""The `sitesynth draw` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_blender_argument, add_scene_arguments, build_scene_options


def add_arguments(parser: ArgumentParser) -> None:
    add_scene_arguments(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a .png file (default: out/SCENE-overview.png)")
    add_blender_argument(parser)


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.draw import DrawConfig, run_draw

    scene = build_scene_options(arguments)
    run_draw(DrawConfig.from_options(scene=scene, output_path=arguments.out, blender=arguments.blender))
