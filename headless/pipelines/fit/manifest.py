"""fit.json: the settings that identify a fit, and the duration and outcome of each stage."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from ....addon.core.config.loader import read_scene_config
from ....common.categories import sort_categories
from ....common.cli import logger
from ....common.files import compute_fingerprint
from ....common.footage import Footage
from ....common.run_directory import DIGEST_LENGTH, RunManifest, build_damaged_manifest_error, read_manifest
from ....evaluation.config import parse_settings
from ...workers.file_import import import_models
from ..training_overrides import merge_train_overrides
from .config import FitConfig
from .stages import Stage

MANIFEST_FORMAT = 2
LEGACY_FORMAT = 1
"""The format of release 0.5.0. Its settings have `minutes`, `train_set` as KEY=VALUE, and a digest of file sizes."""
LEGACY_SETTING_NAMES = {"footage": "footage_digest", "scene": "scene_digest"}
LEGACY_STAGE_NAMES = {
    "find the scene": Stage.SCENE_ESTIMATION,
    "generate frames": Stage.DATA_GENERATION,
    "train on them": Stage.STUDENT_TRAINING,
    "look through the footage": Stage.TEACHER_INFERENCE,
    "label it": Stage.PSEUDO_LABELLING,
    "train the detector": Stage.DETECTOR_TRAINING,
}


class StageRecord(BaseModel):
    """The state of a stage that was started.

    Attributes:
        budget_seconds: A resumed stage keeps it, because the learning rate schedule depends on it.
        seconds: The duration, or None if the stage is unfinished.
        outcome: A short summary for the report.
    """

    budget_seconds: float = Field(validation_alias=AliasChoices("budget_seconds", "allowed"))
    seconds: float | None = None
    outcome: str = ""

    @property
    def is_finished(self) -> bool:
        return self.seconds is not None


class FitProgress(BaseModel):
    """The top-level entries of fit.json that change as the fit proceeds.

    Attributes:
        round_minutes: The time budget of each round.
        stages: The record of each stage that was started, by name.
    """

    round_minutes: list[float] = []
    stages: dict[str, StageRecord]


@dataclass(frozen=True)
class FitManifest(RunManifest):
    """A run manifest with stage records, which also reads the legacy format.

    Attributes:
        legacy_footage_digest: The digest that the legacy format has for the requested footage.
    """

    format_version: int = MANIFEST_FORMAT
    legacy_footage_digest: str = ""

    def read_progress(self) -> FitProgress:
        """Return the saved progress, or none until a stage is finished, so that a corrected command can follow.

        Raises:
            SitesynthError: If the file is damaged, or a stage was finished with other settings or footage.
        """
        content = read_manifest(self.path, self.format_version)
        if content is None:
            return FitProgress(stages={})
        try:
            progress = FitProgress.model_validate(content)
        except ValidationError as error:
            raise build_damaged_manifest_error(self.path) from error
        if not any(record.is_finished for record in progress.stages.values()):
            return FitProgress(stages={})
        self.check_resumable()
        if content["format"] == LEGACY_FORMAT:
            logger.warning("%s has no digest of the footage's content, so only file sizes were compared.", self.path)
        return FitProgress(
            round_minutes=progress.round_minutes or [content["settings"]["minutes"]],
            stages={LEGACY_STAGE_NAMES.get(name, name): record for name, record in progress.stages.items()},
        )

    def write_progress(self, progress: FitProgress) -> None:
        self.write(progress.model_dump())

    def find_differences(self, content: Mapping[str, Any]) -> list[str]:
        if content["format"] == LEGACY_FORMAT and isinstance(content.get("settings"), dict):
            content = {**content, "settings": self._upgrade_settings(content["settings"])}
        return super().find_differences(content)

    def _upgrade_settings(self, legacy_settings: Mapping[str, Any]) -> dict[str, Any]:
        settings = {LEGACY_SETTING_NAMES.get(key, key): value for key, value in legacy_settings.items()}
        settings["train_set"] = parse_settings(settings.get("train_set", ()))
        if settings.get("footage_digest") == self.legacy_footage_digest:
            settings["footage_digest"] = self.settings["footage_digest"]
        return settings


def build_manifest(path: Path, config: FitConfig, footage: Footage) -> FitManifest:
    scene_settings = None
    if config.scene:
        scene = read_scene_config(config.scene)
        # A model's digest covers its textures only once it is imported, so it would otherwise change on resuming.
        import_models(scene.models, config.blender).check_complete()
        scene_settings = scene.model_dump(mode="json", context={"digests": True})
    settings = {
        "category": ",".join(sort_categories(config.category.names)) or None,
        "learn_from": config.learn_from,
        "teacher": config.teacher,
        "train_set": merge_train_overrides(config.train_overrides),
        "seed": config.seed,
        "footage_digest": compute_fingerprint(footage.files)[:DIGEST_LENGTH],
        "scene_digest": _compute_repr_digest(scene_settings),
    }
    if models := config.category.models:
        import_models(models, config.blender).check_complete()
        tables = [model.model_dump(mode="json", context={"digests": True}) for model in models]
        settings["category_models_digest"] = _compute_repr_digest(tables)
    legacy_file_sizes = [file.stat().st_size for file in sorted(footage.files)]  # in lexicographic order
    return FitManifest(path, settings, legacy_footage_digest=_compute_repr_digest(legacy_file_sizes))


def _compute_repr_digest(value: object) -> str:
    """Stored fits contain this digest, so the hashed representation must not change."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:DIGEST_LENGTH]
