"""The `lift` pipeline: rebuild the detections of one image as a scene file, a .blend file and a figure."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...addon.core.editor.document import Document, append_value, convert_scene_to_document, map_paths
from ...addon.core.editor.scene_writer import write_scene
from ...addon.core.lifting.lifter import LiftedDetection, LiftingResult, lift_detections, to_scene_object
from ...addon.core.lifting.visualization import draw_lifting_result
from ...addon.core.site.site import Site
from ...assets.library import is_category
from ...common.arrays import Array, RgbImage
from ...common.cli import logger
from ...common.cpu import count_cpu_cores
from ...common.datasets.image_detections import iter_image_detections, select_image_detections
from ...common.errors import SitesynthError, prefix_errors
from ...common.files import compute_file_digest, read_json, write_json
from ...common.images import write_image
from ..workers.local_pool import LocalPool
from ..workers.messages import LiftJob, LiftReply, LiftTask
from .defaults import DEFAULT_LIFT_MIN_SCORE, DEFAULT_OUTPUT_ROOT
from .options import AnyPath, CommandConfig, PathOrName, SceneOptions, TextOrNumber
from .site_loader import LoadedSite, load_site

SCENE_FILENAME = "scene.toml"
BLEND_FILENAME = "scene.blend"
FIGURE_FILENAME = "figure.png"
RECORD_FILENAME = "lifted.json"
RECORD_FORMAT_VERSION = 1

_OUTPUT_FILENAMES = (SCENE_FILENAME, BLEND_FILENAME, FIGURE_FILENAME)
"""The files whose digests are stored in the record."""
_FILE_SUFFIXES = (".blend", ".toml", ".png", ".json")
_INPAINT_MARGIN_RATIO = 0.15
"""The fraction by which a box is enlarged for inpainting, to cover part of the object's shadow."""


class LiftConfig(CommandConfig):
    """The configuration of `run_lift`.

    Attributes:
        output_directory: Defaults to out/SCENE-lifted.
        results_path: The output of `predict`, other COCO results, or a dataset of any format.
        dataset_path: The dataset that the results are for, which supplies category names, image files and sizes.
        split: The split of the dataset.
        category_ids: How results without category names number them: one of CATEGORY_ID_SCHEMES.
        image: The id or file name of the image. Defaults to the one with the most detections.
        min_score: The confidence threshold.
        blender: The path of a Blender application to use instead of the bpy module.
    """

    scene: SceneOptions
    output_directory: AnyPath = Field(
        default_factory=lambda fields: DEFAULT_OUTPUT_ROOT / f"{fields['scene'].name}-lifted"
    )
    results_path: Annotated[AnyPath, Field(alias="results")]
    dataset_path: Annotated[AnyPath | None, Field(alias="data")] = None
    split: str | None = None
    category_ids: str | None = None
    image: TextOrNumber = ""
    min_score: float = DEFAULT_LIFT_MIN_SCORE
    blender: PathOrName | None = None


@dataclass(frozen=True)
class LiftResult:
    lifting: LiftingResult
    scene_path: Path
    blend_path: Path
    figure_path: Path
    record_path: Path


def run_lift(config: LiftConfig) -> LiftResult:
    """Place a model on the ground for each detection, and write the resulting scene."""
    directory = config.output_directory.resolve()
    _check_output_directory(directory, [Path(config.scene.scene), *config.scene.backgrounds])
    images = iter_image_detections(
        config.results_path, dataset_path=config.dataset_path, split=config.split, id_scheme=config.category_ids
    )
    image_detections = select_image_detections(images, config.image, config.min_score)
    loaded_site = load_site(config.scene, config.blender)
    with prefix_errors(config.results_path):
        lifting = lift_detections(loaded_site.site, image_detections, config.min_score)
    logger.info("%s", lifting)
    if not config.image:
        logger.info("This is the image with the most detections; select another with --image.")

    result = LiftResult(
        lifting,
        scene_path=directory / SCENE_FILENAME,
        blend_path=directory / BLEND_FILENAME,
        figure_path=directory / FIGURE_FILENAME,
        record_path=directory / RECORD_FILENAME,
    )
    for filename in _OUTPUT_FILENAMES:
        (directory / filename).unlink(missing_ok=True)
    try:
        write_scene(_build_lifted_document(loaded_site.site, lifting), result.scene_path)
        views = _run_lift_task(loaded_site, result, config.blender)
        write_image(result.figure_path, draw_lifting_result(loaded_site.site, lifting, views))
    finally:  # without the record, a later run would not replace the files of a failed one
        write_json(result.record_path, _build_record(lifting, _compute_output_digests(directory)), indent=1)
    logger.info("Wrote %s and %s", result.figure_path, result.blend_path)
    return result


def _run_lift_task(loaded_site: LoadedSite, result: LiftResult, blender: str | None) -> list[RgbImage]:
    """Save the .blend file in a worker, and return the views that it renders."""
    task = LiftTask(
        scene_path=result.scene_path, blend_path=result.blend_path, instances=tuple(result.lifting.instances)
    )
    with LocalPool(1, blender) as pool:
        pool.initialize_workers(LiftJob(imported_models=loaded_site.imported_models, thread_count=count_cpu_cores()))
        reply = pool.run_task(task, LiftReply)
    return [view.to_array() for view in reply.views]


def _build_lifted_document(site: Site, lifting: LiftingResult) -> Document:
    """Return the scene with its populations and labelled objects replaced by the lifted objects."""
    document = map_paths(convert_scene_to_document(site.scene), lambda path: str(Path(path).resolve()))
    document.pop("populations", None)
    unlabelled_objects = [
        scene_object
        for scene_object in document.get("objects", ())
        if not is_category(site.library.entries[scene_object["model"]].kind)
    ]
    document["objects"] = [*unlabelled_objects, *map(to_scene_object, lifting.instances)]

    source = lifting.image_detections
    if not site.scene.backgrounds and source.path and lifting.image is not None:
        document["backgrounds"] = [{"path": str(source.path.resolve())}]
        if source.frame_index is None:  # the temporal median removes the objects from a video
            append_value(document, ("remove",), {"boxes": _compute_inpainting_boxes(site, lifting).tolist()})
    return document


def _compute_inpainting_boxes(site: Site, lifting: LiftingResult) -> Array:
    """Return (N, 4) enlarged boxes as (left, top, right, bottom), in pixels of the calibrated camera."""
    # The offset of half a pixel moves the origin to the image's corner, about which the boxes are scaled.
    boxes = np.array([lifted.box + 0.5 for lifted in lifting.lifted_detections if lifted.instance])
    signed_sizes = boxes - np.roll(boxes, 2, axis=1)
    boxes += _INPAINT_MARGIN_RATIO * signed_sizes / 2
    boxes *= site.calibrated_camera.size[0] / site.camera.size[0]
    return (boxes - 0.5).round()


def _build_record(lifting: LiftingResult, file_digests: dict[str, str]) -> dict[str, Any]:
    image_id = lifting.image_detections.id
    return {
        "format": RECORD_FORMAT_VERSION,
        "image_id": int(image_id) if image_id.isdecimal() else image_id,
        "detections": [_build_detection_entry(lifted) for lifted in lifting.lifted_detections],
        "files": file_digests,
    }


def _build_detection_entry(lifted: LiftedDetection) -> dict[str, Any]:
    entry = {"bbox": lifted.detection.box, "score": lifted.detection.score, "category": lifted.detection.category}
    if lifted.instance is None:
        return entry | {"left_out": lifted.note}
    return entry | to_scene_object(lifted.instance) | {"heading": lifted.note}


def _compute_output_digests(directory: Path) -> dict[str, str]:
    paths = [directory / filename for filename in _OUTPUT_FILENAMES]
    return {path.name: compute_file_digest(path) for path in paths if path.exists()}


def _read_recorded_digests(record_path: Path) -> dict[str, str]:
    if not record_path.exists():
        return {}
    try:
        return dict(read_json(record_path)["files"])
    except (SitesynthError, ValueError, KeyError, TypeError) as error:
        raise SitesynthError(f"{record_path}: not written by 'sitesynth lift'; choose another directory") from error


def _check_output_directory(directory: Path, input_paths: list[Path]) -> None:
    """Raise SitesynthError unless each file to replace is an unmodified output of an earlier run, and not an input."""
    if directory.is_file() or directory.suffix.lower() in _FILE_SUFFIXES:
        raise SitesynthError(f"{directory}: --out must be a directory, for {', '.join(_OUTPUT_FILENAMES)}")
    recorded_digests = _read_recorded_digests(directory / RECORD_FILENAME)
    for filename, digest in _compute_output_digests(directory).items():
        path = directory / filename
        if recorded_digests.get(filename) != digest:
            raise SitesynthError(f"{path}: modified, or not written by 'sitesynth lift'; choose another directory")
        if any(input_path.exists() and input_path.samefile(path) for input_path in input_paths):
            raise SitesynthError(f"{path}: it is an input, and would be replaced; choose another directory")
