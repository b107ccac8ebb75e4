"""The `sitesynth assets` command."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_blender_argument


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="a glTF, OBJ, FBX, STL, PLY, USD or .blend file, or a directory of them",
    )
    parser.add_argument(
        "--json", action="store_true", help="print the list as JSON, and render the contact sheet only with --out"
    )
    parser.add_argument("--out", type=Path, metavar="SHEET", help="a .png file (default: out/assets.png)")
    add_blender_argument(parser)

    group = parser.add_argument_group("import settings, as in a scene's [[models]] (default: estimated)")
    group.add_argument("--name", help="the name of the model, or of the group of models in a directory")
    group.add_argument(
        "--category", help="car, person, van, truck, bus, motorcycle, bicycle, any other name, or clutter (unlabelled)"
    )
    group.add_argument("--unit", help="the file's length unit: m, cm, mm, in, ft, or a number of metres")
    group.add_argument("--length", metavar="METRES", help="scale the model to this length")
    group.add_argument("--height", metavar="METRES", help="scale the model to this height")
    group.add_argument("--up", metavar="AXIS", help="the up axis: +x, -x, +y, -y, +z or -z")
    group.add_argument("--front", metavar="AXIS", help="the forward axis")
    group.add_argument("--recolour", action="store_true", help="randomize the dominant colour of a custom category")
    for option, description in (
        ("--paint", "a material or part whose colour is randomized"),
        ("--keep", "a material or part whose colour is fixed"),
        ("--exclude", "a material or part to leave out"),
        ("--actions", "an action to sample poses from"),
    ):
        group.add_argument(option, action="append", metavar="NAME", help=f"{description}; repeatable, with wildcards")


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.assets import AssetInfo, AssetsConfig, build_model_sources, format_asset_table, run_assets

    def print_assets(assets: list[AssetInfo]) -> None:
        if arguments.json:
            print(json.dumps([asset.to_json() for asset in assets], indent=1), flush=True)
        else:
            print(format_asset_table(assets), flush=True)

    sources = build_model_sources(
        arguments.files,
        name=arguments.name,
        category=arguments.category,
        unit=arguments.unit,
        length=arguments.length,
        height=arguments.height,
        up=arguments.up,
        front=arguments.front,
        recolour=arguments.recolour,
        paint=arguments.paint,
        keep=arguments.keep,
        exclude=arguments.exclude,
        actions=arguments.actions,
    )
    config = AssetsConfig(
        sources=sources, sheet_path=arguments.out, write_default_sheet=not arguments.json, blender=arguments.blender
    )
    run_assets(config, on_listed=print_assets)
