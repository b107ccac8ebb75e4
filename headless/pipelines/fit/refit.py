"""`fit --init`: what a refit takes from an earlier fit. All of it is copied, and the earlier fit is only read."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ....addon.core.autocalibration.detections import FootageDetections
from ....addon.core.config.loader import read_scene_config
from ....addon.core.geometry.camera import Camera
from ....common.datasets.coco import read_coco_file
from ....common.datasets.records import Detection
from ....common.datasets.scores import POSSIBLE_SCORE
from ....common.errors import SitesynthError, prefix_errors
from ....common.files import open_atomic_directory, open_atomic_path, write_json
from ....common.footage import Footage, sample_evenly
from ....common.images import has_same_aspect_ratio
from ....common.run_directory import DIGEST_LENGTH, build_damaged_manifest_error, read_manifest
from ....evaluation.models.checkpoint import MODEL_FILENAME, read_model_checkpoint
from ....evaluation.training.pseudo_labels import NEUTRAL_STUDENT_SCORE
from ....tracking.drift.comparison import ViewStatus, compare_views
from ..category_option import CategorySelection
from .coco_writer import write_coco_file
from .config import FitConfig
from .export import complete_deployment_info
from .layout import ANNOTATIONS_FILENAME, FitLayout
from .manifest import MANIFEST_FORMAT
from .references import read_reference_images
from .teacher_inference import FrameDetector
from .training_data import find_fit_datasets, list_replayed_datasets

RECORD_FILENAME = "refit.json"
MAX_REPLAYED_FRAME_COUNT = 300
"""For each dataset of an earlier fit."""
VIEW_SAMPLE_COUNT = 4
VIEW_DESCRIPTIONS: dict[ViewStatus, str] = {
    "unchanged": "the view is unchanged",
    "moved": "the camera has moved",
    "different": "the view is different",
    "unknown": "the views cannot be compared",
}


class RefitRecord(BaseModel):
    """The content of replay/refit.json, with which a refit continues after the earlier fit is gone.

    Attributes:
        source_digest: It identifies the earlier fit, also after further rounds.
        category: The categories of the refit, unless it has a `--scene`.
    """

    source_digest: str
    view_status: ViewStatus
    category: CategorySelection

    @property
    def needs_synthetic_frames(self) -> bool:
        """Whether the replayed synthetic frames may show objects from another angle than the footage does."""
        return self.view_status == "different"


def is_first_refit_round(config: FitConfig, layout: FitLayout) -> bool:
    return layout.round_number == 1 and (config.init is not None or layout.replay_directory.exists())


def read_refit_record(layout: FitLayout) -> RefitRecord | None:
    """Return None unless the fit is a refit that has copied its earlier fit."""
    path = layout.replay_directory / RECORD_FILENAME
    if not path.exists():
        return None
    try:
        return RefitRecord.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise build_damaged_manifest_error(path) from error


def inherit_fit_settings(config: FitConfig, layout: FitLayout, has_scene: bool) -> FitConfig:
    """Check `config.init`, and make the earlier fit's categories the default.

    Args:
        config: It is returned unchanged if the fit is not a refit.
        layout: That of the output directory.
        has_scene: Whether the fit has reached its scene, after which it cannot become a refit.
    """
    if record := read_refit_record(layout):
        if config.init and config.init.exists() and _compute_source_digest(config.init) != record.source_digest:
            raise SitesynthError(f"cannot resume {layout.root}: it was started from another fit than {config.init}")
        return config.model_copy(update={"category": record.category})
    if not config.init:
        return config
    if has_scene:
        raise SitesynthError(f"cannot resume {layout.root}: it was started without --init; choose a new --out")
    source = _read_source_layout(config.init)
    if config.scene or config.category.names:
        return config
    categories = read_model_checkpoint(source.model_path).model_config.categories
    models = read_scene_config(source.scene_path, [{"backgrounds": []}]).models if source.scene_path.exists() else ()
    with prefix_errors(f"--init {config.init}"):
        category = CategorySelection.from_layers({"names": categories, "models": models})
    return config.model_copy(update={"category": category})


def import_earlier_fit(config: FitConfig, layout: FitLayout, footage: Footage) -> str:
    """Copy the detector, the training data and, if it still applies, the scene. Return the stage's summary."""
    if record := read_refit_record(layout):
        return VIEW_DESCRIPTIONS[record.view_status]
    assert config.init is not None
    source = _read_source_layout(config.init)
    checkpoint = read_model_checkpoint(source.model_path)
    camera = complete_deployment_info(checkpoint.deployment, source.model_path).camera
    view_status = _compare_view(source, Camera.from_json(camera.model_dump()), footage) if camera else "unknown"
    has_same_categories = set(config.category.names) == set(checkpoint.model_config.categories)
    is_scene_kept = view_status == "unchanged" and has_same_categories and source.scene_path.exists()
    with open_atomic_directory(layout.replay_directory) as directory:
        frame_count = _copy_training_data(source, directory)
        record = RefitRecord(
            source_digest=_compute_source_digest(source.root), view_status=view_status, category=config.category
        )
        write_json(directory / RECORD_FILENAME, record.model_dump(mode="json", by_alias=True, exclude_unset=True))
        if is_scene_kept:
            _copy_scene(source, layout)
        _copy_file(source.model_path, layout.student_directory / MODEL_FILENAME)
    scene_summary = ", so the scene is kept" if is_scene_kept else ""
    return f"{frame_count} frames to replay; {VIEW_DESCRIPTIONS[view_status]}{scene_summary}"


def add_neutral_detections(detect_in_frame: FrameDetector, teacher_labels: FootageDetections) -> FrameDetector:
    """Return a student that has a neutral score wherever the teacher sees an object, unless its own is higher.

    The earlier detector has not seen the new conditions, so its misses must not turn those objects into background.
    """

    def detect_with_neutral_scores(frame_index: int) -> list[Detection]:
        neutral_detections = [
            replace(item, score=NEUTRAL_STUDENT_SCORE)
            for item in teacher_labels.by_frame_index[frame_index]
            if item.score >= POSSIBLE_SCORE
        ]
        return [*detect_in_frame(frame_index), *neutral_detections]

    return detect_with_neutral_scores


def _read_source_manifest(directory: Path) -> dict[str, Any]:
    manifest_path = FitLayout(directory).manifest_path
    content = read_manifest(manifest_path, MANIFEST_FORMAT) if directory.is_dir() else None
    if content is None:
        raise SitesynthError(
            f"--init {directory}: not the directory of a fit: it has no {manifest_path.name}. To start from the "
            "weights of another model, use --train-set init=PATH"
        )
    return content


def _read_source_layout(directory: Path) -> FitLayout:
    round_count = len(_read_source_manifest(directory).get("round_minutes", ()))  # release 0.5.0 has no rounds
    source = FitLayout(directory, round_number=max(round_count, 1))
    if not source.model_path.exists():
        raise SitesynthError(f"--init {directory}: the fit is unfinished: it has no {source.model_path.name}")
    return source


def _compute_source_digest(directory: Path) -> str:
    settings = _read_source_manifest(directory).get("settings")
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def _compare_view(source: FitLayout, camera: Camera, footage: Footage) -> ViewStatus:
    if not has_same_aspect_ratio(footage.size, camera.size):
        return "different"
    reference_images = read_reference_images(source)
    if not reference_images:
        return "unknown"
    return compare_views(camera, reference_images, footage.sample_frames(VIEW_SAMPLE_COUNT)).status


def _copy_training_data(source: FitLayout, replay_directory: Path) -> int:
    """Copy the datasets of `source` and of its own earlier fits, and return the number of frames."""
    frame_count = 0
    for number, datasets in enumerate([*list_replayed_datasets(source), find_fit_datasets(source)], 1):
        for name, path in datasets.get_paths().items():
            frame_count += _copy_dataset(path, replay_directory / str(number) / name)
    if not frame_count:
        raise SitesynthError(
            f"--init {source.root}: its {source.footage_directory.name} and {source.synthetic_directory.name} "
            "directories have no training data, without which a refit would forget the earlier conditions"
        )
    return frame_count


def _copy_dataset(path: Path, output_directory: Path) -> int:
    dataset = read_coco_file(path)
    categories = list(dataset.category_ids)
    # Frames with objects come first, so that the sample of sparse footage has some.
    records = sorted(dataset.images, key=lambda record: not record.get_objects(categories))
    copies = []
    for number, record in enumerate(sample_evenly(records, MAX_REPLAYED_FRAME_COUNT), 1):
        copies.append(replace(record, path=output_directory / f"{number:04}{record.path.suffix}"))
        _copy_file(record.path, copies[-1].path)
    write_coco_file(output_directory / ANNOTATIONS_FILENAME, copies, categories)
    return len(copies)


def _copy_scene(source: FitLayout, layout: FitLayout) -> None:
    """Copy the scene with the user's edits, such as a calibrated camera or counting lines."""
    for directory in source.root.glob(f"{source.scene_directory.name}*/"):
        shutil.copytree(directory, layout.root / directory.name, copy_function=shutil.copyfile, dirs_exist_ok=True)
    _copy_file(source.scene_path, layout.scene_path)
    try:
        read_scene_config(layout.scene_path)
    except SitesynthError as error:
        layout.scene_path.unlink()
        raise SitesynthError(
            f"{error}. The scene cannot be copied; use a new --out with --scene {source.scene_path}"
        ) from error


def _copy_file(path: Path, output_path: Path) -> None:
    with open_atomic_path(output_path) as temporary_path:
        shutil.copyfile(path, temporary_path)
