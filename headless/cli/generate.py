"""The `sitesynth generate` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..pipelines.defaults import DEFAULT_CLIP_DURATION_S, DEFAULT_FRAME_COUNT
from .arguments import (
    add_quality_argument,
    add_render_arguments,
    add_scene_arguments,
    build_render_options,
    build_scene_options,
)


def add_arguments(parser: ArgumentParser) -> None:
    add_scene_arguments(parser)
    group = parser.add_argument_group("dataset")
    group.add_argument(
        "--out", type=Path, metavar="DIR", help="a new directory, or that of a run to resume (default: out/SCENE)"
    )
    group.add_argument("--frames", type=int, metavar="N", help=f"the number of frames (default: {DEFAULT_FRAME_COUNT})")
    group.add_argument("--seed", type=int, metavar="S", help="the random seed (default: 0)")
    group.add_argument(
        "--preset",
        metavar="NAME",
        help="the randomization preset: default, natural, or the paper's full, baseline, no-textures, no-lights, "
        "no-geometry or no-distractors",
    )
    add_quality_argument(group)
    group.add_argument("--images", type=str.lower, choices=("jpg", "png"), help="the image format (default: jpg)")
    group.add_argument("--depth", action="store_true", help="also write depth maps")
    group = parser.add_argument_group("clips")
    group.add_argument("--clips", type=int, metavar="N", help="generate N clips of moving objects instead of --frames")
    group.add_argument(
        "--duration", type=float, metavar="SECONDS", help=f"the length of a clip (default: {DEFAULT_CLIP_DURATION_S:g})"
    )
    group.add_argument("--fps", type=float, metavar="F", help="the frame rate of the clips (default: 10)")
    add_render_arguments(parser)


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.generate import GenerateConfig, run_generate

    config = GenerateConfig.from_options(
        scene=build_scene_options(arguments),
        output_directory=arguments.out,
        frame_count=arguments.frames,
        clip_count=arguments.clips,
        clip_duration_s=arguments.duration,
        frame_rate=arguments.fps,
        seed=arguments.seed,
        preset=arguments.preset,
        quality=arguments.quality,
        image_format=arguments.images,
        write_depth=arguments.depth,
        render=build_render_options(arguments),
    )
    run_generate(config)
