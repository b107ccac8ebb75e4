"""The arguments that several commands share, and their conversion to option groups.

An argument that is omitted is None, so that its default comes from the configuration.
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ...common.arguments import add_device_argument
from ..pipelines.option_parsing import parse_shard, parse_size

if TYPE_CHECKING:
    from ..pipelines.options import RenderOptions, SceneOptions

T = TypeVar("T")

DATASET_HELP = "the output directory of generate, augment or merge"


def build_argument_type(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Wrap `parse` so that argparse prints the message of its ValueError."""

    def parse_argument(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from error

    return parse_argument


def add_scene_arguments(parser: ArgumentParser, required: bool = True) -> None:
    group = parser.add_argument_group("scene")
    group.add_argument(
        "--scene", required=required, metavar="NAME|FILE", help="a scene file, or a name from 'sitesynth scenes'"
    )
    group.add_argument(
        "--background",
        type=Path,
        action="extend",
        nargs="+",
        metavar="IMAGE|VIDEO|DIR",
        help="replace the scene's backgrounds; footage is reduced to its temporal median",
    )
    group.add_argument(
        "--remove", type=Path, metavar="MASK", help="an image that is white where the background is to be inpainted"
    )
    group.add_argument(
        "--size",
        type=build_argument_type(parse_size),
        metavar="WxH",
        help="the output resolution, with the camera's aspect ratio",
    )
    group.add_argument(
        "--set",
        action="append",
        metavar="KEY=VALUE",
        help="override a setting of the scene file, such as randomize.camera=true or populations.1.count=20",
    )


def build_scene_options(arguments: Namespace) -> "SceneOptions":
    from ..pipelines.options import SceneOptions

    return SceneOptions.from_options(
        scene=arguments.scene,
        backgrounds=arguments.background,
        removal_mask=arguments.remove,
        size=arguments.size,
        overrides=arguments.set,
    )


def add_render_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("runtime")
    group.add_argument(
        "--shard",
        type=build_argument_type(parse_shard),
        metavar="I/N",
        help="render only the frames I, I+N, I+2N, ...; I starts at 0",
    )
    group.add_argument(
        "--workers", type=int, metavar="N", help="the number of worker processes (default: one per core, up to 16)"
    )
    group.add_argument(
        "--cluster", metavar="ADDRESS", help="render on the workers of this Dask scheduler, such as tcp://HOST:8786"
    )
    add_device_argument(group)
    add_blender_argument(group)


def build_render_options(arguments: Namespace) -> "RenderOptions":
    from ..pipelines.options import RenderOptions

    return RenderOptions.from_options(
        device=arguments.device,
        blender=arguments.blender,
        worker_count=arguments.workers,
        shard=arguments.shard,
        cluster=arguments.cluster,
    )


def add_footage_arguments(parser: ArgumentParser, accepts_several: bool = False) -> None:
    parser.add_argument(
        "footage",
        type=Path,
        nargs="+" if accepts_several else None,
        metavar="FOOTAGE",
        help="a video, or a directory of frames or clips",
    )
    parser.add_argument(
        "--category",
        action="append",
        metavar="NAME[,NAME...]|NAME=MODEL",
        help="the categories to label; repeat it for each custom one, as in cone=cone.glb,height=0.7 "
        "(default: the built-in ones that are common in the footage)",
    )


def add_quality_argument(container: _ActionsContainer) -> None:
    container.add_argument(
        "--quality", type=str.lower, choices=("draft", "default", "high"), help="sets the samples per pixel"
    )


def add_blender_argument(container: _ActionsContainer) -> None:
    container.add_argument("--blender", metavar="PATH", help="use this Blender application instead of the bpy module")
