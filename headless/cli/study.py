"""The `study` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...common.arguments import add_device_argument
from ...common.errors import SitesynthError
from ..pipelines.defaults import DEFAULT_DETECTOR
from .arguments import add_blender_argument, add_scene_arguments, build_scene_options

_SCENE_MODIFIER_OPTIONS = ("background", "remove", "size", "set")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "experiment",
        type=str.lower,
        choices=("comparison", "ablation", "insertion"),
        help="comparison: synthetic against real training data and a pretrained detector; "
        "ablation: each kind of randomization disabled in turn; "
        "insertion: Cityscapes against copies with inserted, and with adapted, people",
    )
    add_scene_arguments(parser, required=False)

    study = parser.add_argument_group("study")
    study.add_argument(
        "--real", type=Path, required=True, metavar="DATASET", help="labelled frames, with training and test splits"
    )
    study.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new directory, or that of a study to resume"
    )
    study.add_argument("--frames", type=int, metavar="N", help="the size of each synthetic dataset (default: 500)")
    study.add_argument("--seeds", type=int, metavar="N", help="training runs of each model (default: 3)")
    study.add_argument(
        "--baseline",
        metavar="NAME|RESULTS",
        help=f"the comparison's first row: a detector, a results file, or none (default: {DEFAULT_DETECTOR})",
    )

    training = parser.add_argument_group("training")
    training.add_argument(
        "--model",
        type=str.lower,
        choices=("faster-rcnn", "mask-rcnn", "one-stage", "pose"),
        help="default: faster-rcnn",
    )
    training.add_argument("--preset", type=str.lower, choices=("default", "paper"), help="paper needs a GPU")
    training.add_argument("--steps", type=int, metavar="N", help="steps of each training run (default: the preset's)")
    training.add_argument(
        "--train-set", action="append", metavar="KEY=VALUE", help="override a setting, such as backbone=resnet50"
    )

    insertion = parser.add_argument_group("insertion study, which has no scene and trains Mask R-CNN and DeepLab")
    insertion.add_argument(
        "--categories", nargs="+", metavar="NAME", help="the categories of Mask R-CNN (default: all eight)"
    )
    adaptation = insertion.add_mutually_exclusive_group()
    adaptation.add_argument(
        "--adapt-set", action="append", metavar="KEY=VALUE", help="override a GAN setting, such as minutes=30"
    )
    adaptation.add_argument("--adapter", type=Path, metavar="RUN", help="a trained adapter, instead of training one")

    runtime = parser.add_argument_group("runtime")
    runtime.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="concurrent training runs or rendering workers (default: one training run on all cores)",
    )
    add_device_argument(runtime)
    add_blender_argument(runtime)


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.study.config import StudyConfig
    from ..pipelines.study.pipeline import run_study

    for option in _SCENE_MODIFIER_OPTIONS:
        if getattr(arguments, option) and not arguments.scene:
            raise SitesynthError(f"--{option} requires --scene, and applies to the comparison and ablation studies")
    config = StudyConfig.from_options(
        experiment=arguments.experiment,
        real_dataset=arguments.real,
        output_directory=arguments.out,
        seed_count=arguments.seeds,
        preset=arguments.preset,
        steps=arguments.steps,
        train_overrides=arguments.train_set,
        job_count=arguments.jobs,
        device=arguments.device,
        blender=arguments.blender,
        scene=build_scene_options(arguments) if arguments.scene else None,
        frame_count=arguments.frames,
        baseline=arguments.baseline,
        model=arguments.model,
        categories=arguments.categories,
        adapter=arguments.adapter,
        adapt_overrides=arguments.adapt_set,
    )
    print(run_study(config).markdown)
