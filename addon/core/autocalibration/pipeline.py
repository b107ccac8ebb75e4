"""The autocalibration pipeline, from footage to a scene file."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ....common.arrays import RgbImage
from ....common.errors import SitesynthError, prefix_errors
from ....common.files import write_atomic
from ....common.footage import sample_evenly
from ....common.images import limit_size, write_image
from ..calibration.image_circle import detect_image_circle
from ..config.loader import build_scene_config
from ..geometry.camera import Camera
from ..model_import.source import ModelSource
from ..site.site import Site
from . import scene_writer, summary
from .background_model import BackgroundModel, estimate_backgrounds, upscale_backgrounds
from .box_cover import mask_to_boxes
from .detected_objects import build_detected_objects
from .detections import FootageDetections
from .frame_sampling import FrameSample, sample_frames
from .geometry_from_blobs import estimate_geometry_from_blobs
from .geometry_from_detections import estimate_geometry_from_detections, select_calibration_objects
from .geometry_from_fisheye import FISHEYE_HINT, estimate_fisheye_geometry
from .ignore_regions import build_ignore_mask
from .object_removal import remove_objects
from .observations import MIN_OBSERVATION_COUNT, ObjectObservation
from .occluders import find_black_bars, find_occluders
from .photometry import build_light_sections, build_sensor_section
from .scene_geometry import SceneGeometry
from .spectrum import estimate_spectrum
from .stabilization import stabilize_frames
from .traffic_statistics import estimate_count_ranges, estimate_regions
from .visualization import draw_scene_estimate

MAX_IMAGE_SIDE_PX = 1920
MAX_DETECTED_FRAME_COUNT = 40
VISUALIZATION_FILENAME = "found.png"
_TABLES_WITH_FILES: dict[str, list[object]] = {"backgrounds": [], "models": [], "populations": []}
"""They are left out of the site that is drawn, for which no file is written or imported."""


@dataclass(frozen=True)
class SceneEstimate:
    """The result of `estimate_scene`. Pixel coordinates are at the display size of the footage."""

    scene_path: Path
    visualization_path: Path
    categories: Sequence[str]
    """The labelled categories."""
    camera: Camera
    height_standard_error: float
    """As a fraction of the camera height."""
    tilt_standard_error: float
    """In degrees."""
    count_ranges: dict[str, tuple[int, int]]
    """The objects per frame of each population, with `categories` first."""
    frame_indices: list[int]
    """The frames that were searched for objects."""
    observations: list[ObjectObservation]
    """The objects in those frames."""
    notes: list[str]
    """Sentences that summarize the estimate. They are also the header comments of the scene file."""


def estimate_scene(
    footage_paths: Path | Sequence[Path],
    categories: Sequence[str] | None,
    output_path: Path,
    detections: FootageDetections | None = None,
    *,
    models: Sequence[ModelSource] = (),
    similar_categories: Collection[str] = (),
    allow_unverified: bool = False,
) -> SceneEstimate:
    """Estimate a scene from the footage of a fixed camera, and write it.

    Args:
        footage_paths: Videos, or directories of frames or clips.
        categories: The categories to label. If there are none, the common built-in ones are selected.
        output_path: The scene file, which must not exist. Its images are written to a new directory beside it.
        detections: A detector's output for some of the frames. If it is None or has too few objects, background
            subtraction finds them instead.
        models: The models of any custom `categories`.
        similar_categories: The built-in categories that resemble a custom one, and so must not be distractors.
        allow_unverified: Write the scene even if its camera does not explain the held-out detections.
    """
    check_output_path(output_path)
    detected_indices = sample_evenly(sorted(detections.by_frame_index), MAX_DETECTED_FRAME_COUNT) if detections else []
    raw_sample = sample_frames(footage_paths, detected_indices)
    sample, groups = stabilize_frames(raw_sample)
    blank_count = len(raw_sample.frames) - len(sample.frames)
    background_models = estimate_backgrounds(sample.frames, groups)
    geometry = _estimate_geometry(sample, background_models, categories or [], detections)
    is_fisheye = bool(geometry.estimate.camera.fisheye)
    if is_fisheye and not geometry.is_verified and not allow_unverified:
        raise SitesynthError(
            f"{sample.path}: no camera explains the objects: only {geometry.verification} However, {FISHEYE_HINT}"
        )
    if not geometry.is_verified and not allow_unverified:
        raise SitesynthError(
            f"{sample.path}: no camera explains the detected objects: only {geometry.verification} The ground may not "
            "be flat, or the frames may be from several views; use the footage of one view, or create the scene from a "
            "photo in the panel"
        )
    estimate, objects = geometry.estimate, geometry.detected_objects or ()
    if objects:
        searched_indices = [sample.frame_indices.index(index) for index in geometry.frame_indices]
        background_models = [remove_objects(model, sample, objects, searched_indices) for model in background_models]
    frame_backgrounds = {index: model.image for model in background_models for index in model.sample_indices}

    regions = estimate_regions(estimate, geometry.observations, geometry.category_fractions, geometry.categories)
    count_ranges = {
        name: count_range
        for name, count_range in estimate_count_ranges(geometry, regions).items()
        if name in geometry.categories or name not in similar_categories
    }
    ignore_mask = build_ignore_mask(geometry, sample, background_models, regions)
    notes = [
        summary.describe_categories(geometry, is_category_specified=bool(categories)),
        summary.describe_camera(geometry),
        summary.describe_headings(geometry),
        summary.describe_backgrounds(geometry, len(groups), blank_count, float(ignore_mask.mean())),
    ]

    camera = estimate.camera.resize(limit_size(sample.source_size, MAX_IMAGE_SIDE_PX))
    scale = camera.size[0] / sample.working_size[0]
    backgrounds, reference_frames = upscale_backgrounds(sample, background_models, camera.size)
    image_directory = _find_unused_directory(output_path)
    images = {f"background-{number}.png": background for number, background in enumerate(backgrounds, 1)}
    occluders = [] if is_fisheye else find_occluders(sample, frame_backgrounds, objects, estimate.camera)
    black_bars = [] if is_fisheye else find_black_bars(sample.frames)
    sections = [
        scene_writer.build_camera_section(camera),
        *(scene_writer.Section("[[backgrounds]]", {"path": f"{image_directory.name}/{name}"}) for name in images),
        *scene_writer.build_occluder_sections(black_bars, occluders, scale),
        *scene_writer.build_region_sections(camera, regions),
        *scene_writer.build_model_sections(models),
        *scene_writer.build_population_sections(count_ranges, geometry.categories),
        *build_light_sections(geometry, sample, background_models),
        scene_writer.build_geometry_section(estimate.height_standard_error),
        build_sensor_section(reference_frames, backgrounds[-1], estimate_spectrum(sample, frame_backgrounds, objects)),
        *scene_writer.build_ignore_sections(mask_to_boxes(ignore_mask), scale, "real objects may remain here"),
    ]
    title = f"Estimated by sitesynth setup from {len(sample.frames)} frames."
    scene_text = scene_writer.format_scene_file([title, *notes], sections)
    with prefix_errors(f"{sample.path}: the estimated scene is invalid"):
        site = Site(build_scene_config([tomllib.loads(scene_text) | _TABLES_WITH_FILES]))
    images[VISUALIZATION_FILENAME] = draw_scene_estimate(
        site, backgrounds[0], sample, estimate.camera, geometry.observations
    )
    _write_outputs(output_path, scene_text, image_directory, images)

    shifts = dict(zip(sample.frame_indices, sample.shifts, strict=True))
    return SceneEstimate(
        scene_path=output_path,
        visualization_path=image_directory / VISUALIZATION_FILENAME,
        categories=geometry.categories,
        camera=estimate.camera.resize(sample.source_size),
        height_standard_error=estimate.height_standard_error,
        tilt_standard_error=estimate.tilt_standard_error,
        count_ranges=count_ranges,
        frame_indices=list(geometry.frame_indices),
        observations=[
            observation.to_source_pixels(shifts[observation.frame_index], sample.working_size, sample.source_size)
            for observation in geometry.observations
        ],
        notes=notes,
    )


def _estimate_geometry(
    sample: FrameSample,
    models: Sequence[BackgroundModel],
    categories: Sequence[str],
    detections: FootageDetections | None,
) -> SceneGeometry:
    objects = build_detected_objects(detections, sample) if detections else []
    frame_indices = [index for index in sample.frame_indices if detections and index in detections.by_frame_index]
    if circle := detect_image_circle(models[0].image):
        return estimate_fisheye_geometry(sample, models, circle, objects, frame_indices, categories)
    if not detections or len(select_calibration_objects(objects)) < MIN_OBSERVATION_COUNT:
        return estimate_geometry_from_blobs(sample, models, categories)
    return estimate_geometry_from_detections(sample, models[0].image, objects, frame_indices, categories)


def _write_outputs(scene_path: Path, scene_text: str, image_directory: Path, images: Mapping[str, RgbImage]) -> None:
    """Write to a temporary directory and then rename, so that an interrupted run leaves no partial directory."""
    scene_path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".sitesynth-", dir=scene_path.parent) as temporary_directory:
        for filename, image in images.items():
            write_image(Path(temporary_directory, image_directory.name, filename), image)
        write_atomic(Path(temporary_directory, scene_path.name), scene_text.encode())
        check_output_path(scene_path)
        for path in (image_directory, scene_path):  # a concurrent run fails at the directory, before the scene file
            Path(temporary_directory, path.name).rename(path)


def check_output_path(path: Path) -> None:
    """Raise SitesynthError unless `path` is a valid name for a new scene file."""
    if path.suffix.lower() != ".toml":
        raise SitesynthError(f"{path}: the name of a scene file must end in .toml")
    if path.exists() or path.is_symlink():
        raise SitesynthError(f"{path}: the file exists and may have been edited; choose another output path")


def _find_unused_directory(scene_path: Path) -> Path:
    """Name the image directory. An existing one is not reused, since it may belong to a renamed scene file."""
    directory = scene_path.with_name(f"{scene_path.stem}-files")
    number = 1
    while directory.exists():
        number += 1
        directory = scene_path.with_name(f"{scene_path.stem}-files-{number}")
    return directory
