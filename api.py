"""The Python interface. Each function does the work of the command of its name, with the same output files.

Keywords are the command's options, with underscores for hyphens. None and False select the default. An option with
several parts is a tuple or its text form, as in `size=(640, 480)` or `size="640x480"`, and a repeatable option is one
value or a list. Invalid input raises SitesynthError. Messages go to the "sitesynth" logger.

Importing this module imports neither torch nor bpy. Blender runs in worker processes.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .addon.core.dataset.reader import DatasetReader
from .common.cli import configure_environment, convert_import_errors
from .common.errors import SitesynthError, prefix_errors
from .headless.bootstrap import require_training_packages
from .headless.pipelines.augment import AugmentConfig, build_scenario, run_augment
from .headless.pipelines.convert import ExportConfig, MergeConfig, run_export, run_merge
from .headless.pipelines.detections import Detections
from .headless.pipelines.detector import Detector
from .headless.pipelines.export_model import ExportModelConfig, run_export_model
from .headless.pipelines.generate import GenerateConfig, run_generate
from .headless.pipelines.keyword_options import build_dataclass_config, validate_keywords, wrap_in_list
from .headless.pipelines.option_parsing import format_assignments
from .headless.pipelines.options import RenderOptions, SceneOptions, omit_unset_options

if TYPE_CHECKING:
    from .adaptation.config import ApplyAdapterResult, TrainAdapterResult
    from .evaluation.deployment.bundle import ModelBundle
    from .evaluation.inference.prediction import PredictResult
    from .evaluation.inference.scoring import ScoreResult
    from .evaluation.training.run import TrainResult
    from .headless.pipelines.check.pipeline import CheckResult
    from .headless.pipelines.track.pipeline import TrackResult

__all__ = [
    "Detections",
    "Detector",
    "SitesynthError",
    "apply_adapter",
    "augment",
    "check",
    "export",
    "export_model",
    "fit",
    "generate",
    "merge",
    "predict",
    "read",
    "run",
    "score",
    "setup",
    "track",
    "train",
    "train_adapter",
]

StrPath = str | os.PathLike[str]
StrPaths = StrPath | Sequence[StrPath]
Names = str | Sequence[str]
IntPair = tuple[int, int] | str
Placement = tuple[str | float, ...] | str
Settings = Mapping[str, Any] | str | Sequence[str]
"""Values by dotted key, or "KEY=VALUE" strings."""


@validate_keywords
def generate(
    scene: StrPath,
    out: StrPath,
    *,
    frames: int | None = None,
    clips: int | None = None,
    duration: float | None = None,
    fps: float | None = None,
    seed: int | None = None,
    background: StrPaths | None = None,
    remove: StrPath | None = None,
    size: IntPair | None = None,
    set: Settings | None = None,
    preset: str | None = None,
    quality: str | None = None,
    images: str | None = None,
    depth: bool = False,
    shard: IntPair | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    blender: StrPath | None = None,
) -> DatasetReader:
    """Render a labelled dataset for a scene, and return it.

    Args:
        scene: A scene file, or the name of a built-in scene.
        out: A new directory, or that of a run to resume.
        frames: The number of frames over all shards. Defaults to 100.
        clips: The number of clips of moving objects over all shards, instead of `frames`.
        duration: The length of a clip in seconds. Defaults to 10.
        fps: The frame rate of the clips. Defaults to 10.
        seed: Defaults to 0.
        background: Images, videos or directories that replace the scene's backgrounds.
        remove: A mask image that is white where the background is to be inpainted.
        size: The output (width, height) in pixels, with the camera's aspect ratio.
        set: Overrides of the scene file, such as `{"populations.1.count": 3}`.
        preset: The randomization preset, such as "natural".
        quality: "draft", "default" or "high".
        images: The image format, "jpg" or "png".
        depth: Also write depth maps.
        shard: With (I, N), render only the frames I, I + N, I + 2N, ...
        workers: The number of worker processes. Defaults to one per core, up to 16.
        cluster: The address of a Dask scheduler, whose workers replace the local ones.
        device: "auto" (the default), "cpu" or "gpu".
        blender: A Blender application to use instead of the bpy module.
    """
    config = GenerateConfig.from_options(
        scene=SceneOptions.from_options(
            scene=scene, backgrounds=background, removal_mask=remove, size=size, overrides=set
        ),
        output_directory=out,
        frame_count=frames,
        clip_count=clips,
        clip_duration_s=duration,
        frame_rate=fps,
        seed=seed,
        preset=preset,
        quality=quality,
        image_format=images,
        write_depth=depth,
        render=RenderOptions.from_options(
            shard=shard, worker_count=workers, cluster=cluster, device=device, blender=blender
        ),
    )
    return DatasetReader(run_generate(config).output_directory)


@validate_keywords
def augment(
    root: StrPath,
    out: StrPath,
    *,
    split: str | None = None,
    only: Names | None = None,
    depth_scale: float | None = None,
    people: int | IntPair | None = None,
    cars: int | IntPair | None = None,
    objects: Mapping[str, int | tuple[int, int]] | Names | None = None,
    case: str | None = None,
    distance: tuple[float, float] | str | None = None,
    on: str | None = None,
    heading: float | str | None = None,
    pose: Names | None = None,
    children: float | None = None,
    place: Placement | list[Placement] | None = None,
    models: StrPaths | None = None,
    sun: tuple[float, float] | str | None = None,
    seed: int | None = None,
    quality: str | None = None,
    shard: IntPair | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    device: str | None = None,
    blender: StrPath | None = None,
) -> DatasetReader:
    """Insert objects into Cityscapes or KITTI frames, and return the augmented dataset.

    The keywords from `seed` onwards are those of `generate`.

    Args:
        root: The directory with Cityscapes' leftImg8bit, or KITTI's training.
        out: A new directory outside `root`, or that of a run to resume.
        split: Defaults to "train".
        only: Frame names, or patterns such as "aachen_*". Defaults to all frames.
        depth_scale: The value of 1 m in 16-bit depth maps. Defaults to 256.
        people: The number per frame, or its (min, max). Defaults to (1, 5).
        cars: The number per frame, or its (min, max). Defaults to 0.
        objects: The number or (min, max) of "van", "truck", "bus" and custom categories, which default to (1, 3).
        case: "anywhere" (the default), "crossing" or "emerging".
        distance: The (min, max) distance from the camera in metres. The default depends on `case`.
        on: The surface under people: "any" (the default), "road" or "pavement".
        heading: "any" (the default), "across", "along", "towards", "away", or degrees left of straight ahead.
        pose: Any of "walking", "running", "standing", "phoning" and "bending".
        children: The fraction of people who are children. Defaults to 0.07.
        place: Fixed objects instead of random ones, each (model, metres ahead, metres left[, yaw[, scale]]).
        models: Files or directories, which replace the built-in models of their category. Text may also give the
            category and other [[models]] keys, as in "cone=cone.glb,height=0.7".
        sun: (azimuth, elevation) in degrees. By default it is estimated from each frame.

    Raises:
        SitesynthError: Also if source frames are unreadable, after all others have been written.
    """
    scenario = build_scenario(
        people=people,
        cars=cars,
        objects=objects,
        case=case,
        distance=distance,
        on=on,
        heading=heading,
        poses=pose,
        children=children,
        place=place,
        sun=sun,
        models=models,
        quality=quality,
        depth_scale=depth_scale,
    )
    config = AugmentConfig.from_options(
        source_directory=root,
        output_directory=out,
        split=split,
        frame_patterns=only,
        scenario=scenario,
        seed=seed,
        render=RenderOptions.from_options(
            shard=shard, worker_count=workers, cluster=cluster, device=device, blender=blender
        ),
    )
    return DatasetReader(run_augment(config).output_directory)


@validate_keywords
def merge(*datasets: StrPath, out: StrPath) -> DatasetReader:
    """Combine the shards of a run, or several runs, in the directory `out`, and return the combined dataset."""
    return DatasetReader(run_merge(MergeConfig(datasets=datasets, output_directory=out)).output_directory)


@validate_keywords
def read(dataset: StrPath) -> DatasetReader:
    """Open the output directory of `generate`, `augment` or `merge`. Iteration reads one frame at a time."""
    return DatasetReader(Path(dataset))


@validate_keywords
def export(
    dataset: StrPath,
    out: StrPath,
    format: str,
    *,
    labels: str | None = None,
    categories: str | Sequence[str] = (),
    allow_unlabelled: bool = False,
) -> Path:
    """Convert a dataset for another trainer, and return the output directory.

    Args:
        dataset: The output directory of `generate`, `augment`, `merge` or `fit`.
        out: A new directory outside `dataset`.
        format: "coco", "yolo", "kitti" or "voc", or for clips also "mot" or "mp4".
        labels: For COCO and YOLO, "boxes" (the default), "masks" or "keypoints".
        categories: Defaults to all.
        allow_unlabelled: Also export the frames that may show unlabelled objects of `categories`.
    """
    config = ExportConfig.from_options(
        dataset=dataset,
        output_directory=out,
        format=format,
        labels=labels,
        categories=categories,
        allow_unlabelled=allow_unlabelled,
    )
    return run_export(config).output_directory


@validate_keywords
def setup(
    footage: StrPath, out: StrPath, *, category: str | Sequence[str] | None = None, no_detector: bool = False
) -> Path:
    """Estimate a scene from the footage of a fixed camera, and return the path of the scene file.

    Args:
        footage: A video, or a directory of frames or clips.
        out: A new .toml file. Its images are written beside it.
        category: The categories to label, such as `["car,truck", "cone=cone.glb,height=0.7"]`. Defaults to the built-in
            ones that are common in the footage.
        no_detector: Find the objects by background subtraction instead of with a pretrained detector.
    """
    from .headless.pipelines.setup import SetupConfig, run_setup  # it imports scikit-learn

    config = SetupConfig.from_options(footage=footage, output_path=out, category=category)
    return run_setup(config.replace(use_detector=not no_detector)).scene_path


@validate_keywords
def fit(
    footage: StrPaths,
    out: StrPath,
    *,
    category: str | Sequence[str] | None = None,
    minutes: float | None = None,
    scene: StrPath | None = None,
    learn_from: str | None = None,
    teacher: StrPath | None = None,
    labels: StrPath | None = None,
    init: StrPath | None = None,
    train_set: Settings | None = None,
    seed: int | None = None,
    device: str | None = None,
    blender: StrPath | None = None,
) -> Path:
    """Train a detector for a fixed camera from its unlabelled footage, and return the path of its ONNX file.

    If the detector fails validation, SitesynthError is raised after the model and the report are written.

    Args:
        footage: One or more videos, or directories of frames or clips.
        out: A new directory, or that of a fit to resume.
        category: The categories to label, such as `["car,truck", "cone=cone.glb,height=0.7"]`. Defaults to the built-in
            ones that are common in the footage.
        minutes: The time budget of all stages. Defaults to 30. A larger one extends a finished fit.
        scene: A scene to use instead of the one that is estimated from the footage.
        learn_from: "generated" frames, pseudo-labelled "footage", or "both" (the default).
        teacher: The pretrained detector to learn from and validate against, or "none". Defaults to DETR-R50.
        labels: Corrected frames, as CVAT or Label Studio export them, or any labelled dataset of this camera.
        init: An earlier fit to continue from, without forgetting its conditions. It is only read.
        train_set: Overrides of the training settings, such as `{"image_size": 720}`.
        seed: Defaults to 0.
        device: "auto" (the default), "cpu" or "gpu".
        blender: A Blender application to use instead of the bpy module.
    """
    from .headless.pipelines.fit.config import FitConfig
    from .headless.pipelines.fit.pipeline import run_fit

    config = FitConfig.from_options(
        footage=footage,
        output_directory=out,
        category=category,
        minutes=minutes,
        scene=scene,
        learn_from=learn_from,
        teacher=teacher,
        labels=labels,
        init=init,
        train_overrides=train_set,
        seed=seed,
        device=device,
        blender=blender,
    )
    return run_fit(config).onnx_path


@validate_keywords
def train(
    data: StrPaths,
    out: StrPath,
    *,
    model: str | None = None,
    preset: str = "default",
    backbone: str | None = None,
    init: StrPath | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    set: Settings | None = None,
    shares: Sequence[float] | None = None,
    split: str | None = None,
    categories: Names | None = None,
    fraction: float | None = None,
    device: str | None = None,
    precision: str | None = None,
    save_every: float | None = None,
) -> "TrainResult":
    """Train a detection, segmentation or pose model, or resume its training.

    Args:
        data: One or more labelled datasets, in any supported format.
        out: A new directory, or that of a run to resume.
        model: "faster-rcnn" (the default), "mask-rcnn", "one-stage", "deeplab" or "pose".
        preset: "default", or "paper", which needs a GPU.
        backbone: The name of a timm model.
        init: "imagenet" (the default), "coco", "coco-backbone", "scratch", or an earlier run, whose model, backbone,
            sizes and category order then become the defaults.
        steps: The number of training steps. Defaults to the preset's.
        minutes: The training time, instead of `steps`.
        seed: Defaults to 0.
        set: Overrides of the training settings, such as `{"learning_rate": 0.002}`.
        shares: The sampling weight of each dataset. Defaults to their image counts.
        split: Defaults to "train".
        categories: Defaults to all.
        fraction: Train on a random subset with this fraction of the images.
        device: "auto" (the default), "cpu" or "gpu".
        precision: "auto" (the default), "fp32", "bf16" or "fp16".
        save_every: The checkpoint interval in seconds. Defaults to 60.
    """
    _prepare_torch("train")
    from .evaluation.config import TrainRunConfig, parse_settings
    from .evaluation.training.inheritance import build_inherited_train_config
    from .evaluation.training.run import run_training

    assignments = _format_training_settings(set, backbone=backbone, init=init, steps=steps, minutes=minutes, seed=seed)
    config = build_dataclass_config(
        TrainRunConfig,
        data=wrap_in_list(data),
        output_directory=out,
        train_config=build_inherited_train_config(model, preset, parse_settings(assignments), Path(out)),
        dataset_weights=wrap_in_list(shares),
        split=split,
        categories=wrap_in_list(categories),
        fraction=fraction,
        device=device,
        precision=precision,
        checkpoint_interval_seconds=save_every,
    )
    return run_training(config)


@validate_keywords
def predict(
    model: StrPath,
    inputs: StrPaths,
    out: StrPath,
    *,
    split: str | None = None,
    min_score: float | None = None,
    stride: int | None = None,
    duration: float | None = None,
    overwrite: bool = False,
    draw: StrPath | None = None,
    draw_from: float | None = None,
    device: str | None = None,
) -> "PredictResult":
    """Run a model on images, videos, a dataset or a stream, and write JSON Lines or COCO results.

    An interrupted call resumes when it is repeated. For a live stream, KeyboardInterrupt is the normal end.

    Args:
        model: A run directory, a .safetensors or .onnx file, or the name of a pretrained detector.
        inputs: Images, videos and directories, or one dataset, or the RTSP or HTTP URL of one stream.
        out: A .jsonl file, a COCO results file or, for DeepLab, a directory for the class maps.
        split: Read the input as a dataset, and use this split of it.
        min_score: Defaults to the model's threshold, or to 0 for a dataset.
        stride: Predict on one frame in so many.
        duration: The seconds after which to stop reading a live stream.
        overwrite: Replace the results of another model, input or settings.
        draw: A directory for copies of the inputs with the predictions drawn.
        draw_from: The minimum score to draw. Defaults to 0.5.
        device: "auto" (the default), "cpu" or "gpu".

    Raises:
        SitesynthError: Also if video frames are undecodable, after the results of all others have been written.
    """
    configure_environment()
    from .evaluation.inference.prediction import PredictConfig, run_prediction

    config = build_dataclass_config(
        PredictConfig,
        model=model,
        inputs=wrap_in_list(inputs),
        output_path=out,
        split=split,
        min_score=min_score,
        stride=stride,
        duration_s=duration,
        overwrite=overwrite,
        visualization_directory=draw,
        visualization_threshold=draw_from,
        device=device,
    )
    with convert_import_errors("train"):  # an ONNX file runs without torch
        result = run_prediction(config)
    result.check_complete()
    return result


@validate_keywords
def score(
    model: StrPath,
    data: StrPath,
    *,
    split: str | None = None,
    category_ids: str | None = None,
    out: StrPath | None = None,
    device: str | None = None,
) -> "ScoreResult":
    """Evaluate a model or its results on a labelled dataset. The result has `metrics` and `format_table()`.

    Args:
        model: As in `predict`, or a COCO or JSON Lines results file, or a directory of KITTI or YOLO results.
        data: The labelled dataset.
        split: Defaults to "val", or else "test".
        category_ids: Whose ids results without category names use: "dataset", "ultralytics", "coco" or "sitesynth".
        out: Also write the metrics to this JSON file.
        device: "auto" (the default), "cpu" or "gpu".
    """
    configure_environment()
    from .evaluation.config import ScoreConfig
    from .evaluation.inference.scoring import run_scoring

    config = build_dataclass_config(
        ScoreConfig, model=model, data=data, split=split, output_path=out, category_ids=category_ids, device=device
    )
    with convert_import_errors("train"):  # a results file is scored without torch
        return run_scoring(config)


@validate_keywords
def track(
    run: StrPath,
    footage: StrPath,
    out: StrPath,
    *,
    fps: float | None = None,
    scene: StrPath | None = None,
    camera_height: float | None = None,
    known_length: Sequence[float] | str | None = None,
    draw: bool = False,
    threshold: float | None = None,
    detection_rate: float | None = None,
    duration: float | None = None,
    overwrite: bool = False,
) -> "TrackResult":
    """Track objects on the ground plane, and write tracks.csv, counts and a report. Needs neither torch nor Blender.

    For a live stream, KeyboardInterrupt is the normal end.

    Args:
        run: A fit, or its ONNX file.
        footage: A video, a directory of frames or clips, or the RTSP or HTTP URL of a stream.
        out: A new or empty directory.
        fps: The frame rate. It is required for images and raw video, and replaces the timestamps of other files.
        scene: A scene file with the camera and the counting lines. Defaults to the fit's.
        camera_height: The measured height of the camera in metres, which fixes the scale.
        known_length: Or (x1, y1, x2, y2, metres): two pixels on the ground, and the distance between them.
        draw: Also write a video with the tracks drawn.
        threshold: The score from which a detection is confident. Defaults to the fit's recommendation.
        detection_rate: Detect at most so many frames per second, and interpolate the others. Defaults to 6.
        duration: The seconds after which to stop reading a live stream.
        overwrite: Replace earlier results in `out`.

    Raises:
        SitesynthError: Also if frames are undecodable, after the results of all others have been written.
    """
    configure_environment()
    from .headless.pipelines.track.config import TrackConfig
    from .headless.pipelines.track.pipeline import run_track

    config = TrackConfig.from_options(
        model=run,
        footage=footage,
        output_directory=out,
        frame_rate=fps,
        scene=scene,
        camera_height_m=camera_height,
        known_length=known_length,
        draw=draw,
        score_threshold=threshold,
        detection_rate_hz=detection_rate,
        duration_s=duration,
        overwrite=overwrite,
    )
    result = run_track(config)
    result.check_complete()
    return result


@validate_keywords
def check(
    run: StrPath,
    footage: StrPaths,
    *,
    teacher: StrPath | None = None,
    minutes: float | None = None,
    device: str | None = None,
) -> "CheckResult":
    """Compare new footage with a fit. A failed check raises no error: see the result's `has_passed` and `advice`.

    Args:
        run: The directory of a finished fit.
        footage: Videos, images, or directories of either.
        teacher: The detector to compare with, or "none" to check only the camera. Defaults to the fit's teacher.
        minutes: The time budget of the teacher. Defaults to 1.
        device: "auto" (the default), "cpu" or "gpu".
    """
    from .headless.pipelines.check.pipeline import CheckConfig, run_check

    config = CheckConfig.from_options(run=run, footage=footage, teacher=teacher, minutes=minutes, device=device)
    return run_check(config)


@validate_keywords
def export_model(
    run: StrPath, out: StrPath, format: str, *, frame_size: IntPair | None = None, size: IntPair | None = None
) -> "ModelBundle":
    """Write a one-stage detector as an ONNX file for other tools, with a labels file and a configuration.

    Args:
        run: A fit, a training run, or its model file.
        out: The .onnx file. The other files are named after it.
        format: "yolo" for Ultralytics, OpenCV, OpenVINO and Frigate, or "deepstream".
        frame_size: The camera's (width, height) in pixels. Defaults to that of the training frames.
        size: The model's input (width, height). Defaults to a frame at the scale that the model was trained for.
    """
    config = ExportModelConfig.from_options(
        model=run, output_path=out, format=format, frame_size=frame_size, input_size=size
    )
    return run_export_model(config)


@validate_keywords
def train_adapter(
    synthetic: StrPath,
    real: StrPath,
    out: StrPath,
    *,
    categories: Names | None = None,
    preset: str = "default",
    discriminators: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    set: Settings | None = None,
    device: str | None = None,
    precision: str | None = None,
    save_every: float | None = None,
) -> "TrainAdapterResult":
    """Train a GAN that makes synthetic objects look real, as `sitesynth adapt train` does.

    The keywords from `steps` onwards are those of `train`.

    Args:
        synthetic: The output directory of `generate` or `augment`.
        real: Cityscapes, a COCO dataset, the output of `augment`, or the footage of a fixed camera.
        out: A new directory, or that of a run to resume.
        categories: Defaults to all that have synthetic instances.
        preset: "default" or "paper".
        discriminators: "masked" (the default) for one per class, or "single" for one for the whole image.
    """
    _prepare_torch("adapt")
    from .adaptation import pipelines
    from .adaptation.config import TrainAdapterConfig, build_gan_config, parse_settings

    assignments = _format_training_settings(set, discriminators=discriminators, steps=steps, minutes=minutes, seed=seed)
    config = build_dataclass_config(
        TrainAdapterConfig,
        synthetic=synthetic,
        real=real,
        output_directory=out,
        gan_config=build_gan_config(preset, parse_settings(assignments)),
        categories=wrap_in_list(categories),
        device=device,
        precision=precision,
        checkpoint_interval_seconds=save_every,
    )
    return pipelines.train_adapter(config)


@validate_keywords
def apply_adapter(
    adapter: StrPath,
    dataset: StrPath,
    out: StrPath,
    *,
    whole_frame: bool = False,
    no_guard: bool = False,
    device: str | None = None,
) -> "ApplyAdapterResult":
    """Write a copy of a dataset with its synthetic objects adapted, as `sitesynth adapt apply` does.

    Args:
        adapter: The output directory of `train_adapter`.
        dataset: The output directory of `generate` or `augment`.
        out: A new directory outside `dataset`, or that of an incomplete copy to resume.
        whole_frame: Translate all pixels, not only those on or near synthetic objects.
        no_guard: Skip the preservation check, which restores objects that the generator erased.
        device: "auto" (the default), "cpu" or "gpu".
    """
    _prepare_torch("adapt")
    from .adaptation import pipelines
    from .adaptation.config import ApplyAdapterConfig

    config = build_dataclass_config(
        ApplyAdapterConfig,
        adapter=adapter,
        dataset=dataset,
        output_directory=out,
        whole_frame=whole_frame,
        check_preservation=not no_guard,
        device=device,
    )
    return pipelines.apply_adapter(config)


def run(command: str, /, *arguments: StrPath, **options: Any) -> None:
    """Run any command through the command-line parser, without exiting on an error.

    Args:
        command: A name from `sitesynth --help`.
        arguments: Its positional arguments. For "adapt", the first may be "train" or "apply".
        options: Its options. True sets a flag, a tuple is joined with commas, a list repeats the option, and a mapping
            repeats it as KEY=VALUE.
    """
    from .headless.cli.keywords import run_with_keywords

    run_with_keywords(command, arguments, options)


def _prepare_torch(command: str) -> None:
    require_training_packages(command)
    configure_environment()


def _format_training_settings(overrides: Settings | None, **shorthands: Any) -> list[str]:
    """Return "KEY=VALUE" strings for the keywords that abbreviate a setting, followed by those for `overrides`."""
    settings = omit_unset_options(shorthands)
    if "steps" in settings and "minutes" in settings:
        raise SitesynthError("steps and minutes cannot be used together")
    with prefix_errors("set", ValueError):
        return format_assignments([settings, overrides or {}])
