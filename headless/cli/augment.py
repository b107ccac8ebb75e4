"""The `sitesynth augment` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..pipelines.defaults import DEFAULT_SPLIT
from ..pipelines.option_parsing import parse_placement, parse_range, parse_sun_angles
from .arguments import add_quality_argument, add_render_arguments, build_argument_type, build_render_options


def add_arguments(parser: ArgumentParser) -> None:
    _add_dataset_arguments(parser)
    _add_scenario_arguments(parser)
    add_render_arguments(parser)


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.augment import AugmentConfig, build_scenario, run_augment

    scenario = build_scenario(
        people=arguments.people,
        cars=arguments.cars,
        objects=arguments.objects,
        case=arguments.case,
        distance=arguments.distance,
        on=arguments.on,
        heading=arguments.heading,
        poses=arguments.pose,
        children=arguments.children,
        place=arguments.place,
        sun=arguments.sun,
        models=arguments.models,
        quality=arguments.quality,
        depth_scale=arguments.depth_scale,
    )
    config = AugmentConfig.from_options(
        source_directory=arguments.root,
        output_directory=arguments.out,
        split=arguments.split,
        frame_patterns=arguments.only,
        scenario=scenario,
        seed=arguments.seed,
        render=build_render_options(arguments),
    )
    run_augment(config)


def _add_dataset_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("dataset")
    group.add_argument(
        "root", type=Path, metavar="ROOT", help="the directory with Cityscapes' leftImg8bit, or KITTI's training"
    )
    group.add_argument("--split", metavar="NAME", help=f"train, val or test (default: {DEFAULT_SPLIT})")
    group.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="a new directory outside ROOT, or that of a run to resume",
    )
    group.add_argument(
        "--only", action="append", metavar="NAME", help="a frame name, or a pattern such as 'aachen_*'; repeatable"
    )
    group.add_argument("--depth-scale", metavar="N", help="the value of 1 m in 16-bit depth maps (default: 256)")


def _add_scenario_arguments(parser: ArgumentParser) -> None:
    range_type = build_argument_type(parse_range)
    group = parser.add_argument_group("inserted objects")
    group.add_argument("--people", type=range_type, metavar="N|N-M", help="the number per frame (default: 1-5)")
    group.add_argument("--cars", type=range_type, metavar="N|N-M", help="the number per frame (default: 0)")
    group.add_argument(
        "--objects",
        action="append",
        metavar="CATEGORY=N|N-M",
        help="the number of vans, trucks, buses or objects of a custom category (default: 1-3 if custom); repeatable",
    )
    group.add_argument(
        "--case",
        type=str.lower,
        choices=("anywhere", "crossing", "emerging"),
        help="people are anywhere (default), cross close ahead, or emerge from behind a vehicle",
    )
    group.add_argument(
        "--distance",
        type=range_type,
        metavar="N-M",
        help="metres from the camera, up to 60 (default: 7-45, or depending on --case)",
    )
    group.add_argument(
        "--on",
        type=str.lower,
        choices=("any", "road", "pavement"),
        help="the surface under people and custom objects (default: any)",
    )
    group.add_argument(
        "--heading", metavar="NAME|DEGREES", help="any, across, along, towards, away, or degrees left of straight ahead"
    )
    group.add_argument(
        "--pose",
        action="append",
        metavar="NAME",
        help="walking, running, standing, phoning or bending; repeatable (default: all)",
    )
    group.add_argument("--children", metavar="FRACTION", help="the fraction of people who are children (default: 0.07)")
    group.add_argument(
        "--place",
        type=build_argument_type(parse_placement),
        action="append",
        metavar="MODEL,X,Y[,YAW[,SCALE]]",
        help="place a model X metres ahead and Y metres to the left, instead of random objects; repeatable",
    )
    group.add_argument(
        "--models",
        action="append",
        metavar="[CATEGORY=]FILE[,KEY=VALUE...]",
        help="a file or directory of your own models, such as cone=cone.glb,height=0.7; repeatable",
    )
    group.add_argument(
        "--sun",
        type=build_argument_type(parse_sun_angles),
        metavar="AZIMUTH,ELEVATION",
        help="in degrees; azimuth 0 is ahead and 90 is left (default: estimated from each frame)",
    )
    group.add_argument("--seed", type=int, metavar="S", help="the random seed (default: 0)")
    add_quality_argument(group)
