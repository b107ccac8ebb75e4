"""A study's output directory: its manifest, and the queue of models to train and score in it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....common.files import read_json
from ....common.run_directory import RunManifest, open_run_directory
from ....evaluation.config import ScoreConfig, TrainConfig, TrainRunConfig
from .config import StudyConfig
from .process_pool import Task, TaskStep, run_tasks

MANIFEST_FILENAME = "study.json"
MANIFEST_FORMAT = 2
"""Format 1, of release 0.5.0, has the legacy names of the training settings."""


@dataclass(frozen=True)
class StudyManifest(RunManifest):
    """A run manifest with training settings at the top level, or in one table for each model."""

    format_version: int = MANIFEST_FORMAT

    def find_differences(self, content: Mapping[str, Any]) -> list[str]:
        if isinstance(content.get("settings"), dict):
            content = {**content, "settings": _upgrade_settings(content["settings"])}
        return super().find_differences(content)


def _upgrade_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Rename legacy training settings, and add the defaults of newer ones, in nested tables too."""
    upgraded = TrainConfig.get_defaults() | TrainConfig.normalize_keys(settings)
    return {key: _upgrade_settings(value) if isinstance(value, dict) else value for key, value in upgraded.items()}


class StudyDirectory:
    """A queue of training and scoring tasks. A model that already has a scores file is not queued."""

    def __init__(self, config: StudyConfig) -> None:
        self._config = config
        self._pending_tasks: list[Task] = []

    def get_run_directory(self, name: str) -> Path:
        return self._config.output_directory / "runs" / name

    def enqueue_training(
        self,
        name: str,
        dataset_path: Path,
        train_config: TrainConfig,
        seed_offset: int,
        categories: Sequence[str],
        fraction: float = 1,
    ) -> None:
        """Queue a run on `fraction` of the dataset with the seed `train_config.seed + seed_offset`, and its scoring."""
        run_config = TrainRunConfig(
            data=[dataset_path],
            output_directory=self.get_run_directory(name),
            train_config=TrainConfig.from_layers(train_config.model_dump(), {"seed": train_config.seed + seed_offset}),
            categories=categories,
            fraction=fraction,
            device=self._config.device,
        )
        self.enqueue_scoring(name, run_config.output_directory, preceding_steps=[run_config])

    def enqueue_scoring(self, name: str, model: str | Path, preceding_steps: Sequence[TaskStep] = ()) -> None:
        scores_path = self._get_scores_path(name)
        if not scores_path.exists():
            scoring = ScoreConfig(model, self._config.real_dataset, output_path=scores_path, device=self._config.device)
            self.enqueue_task(name, [*preceding_steps, scoring])

    def enqueue_task(self, name: str, steps: Sequence[TaskStep]) -> None:
        self._pending_tasks.append(Task(name, self._config.output_directory / "logs" / f"{name}.txt", steps))

    def run_pending_tasks(self) -> None:
        tasks, self._pending_tasks = self._pending_tasks, []
        run_tasks(tasks, self._config.job_count or 1)

    def read_scores(self, name: str) -> dict[str, Any]:
        return read_json(self._get_scores_path(name))["scores"]

    def _get_scores_path(self, name: str) -> Path:
        return self._config.output_directory / "scores" / f"{name}.json"


@contextmanager
def open_study_directory(config: StudyConfig, experiment_settings: Mapping[str, Any]) -> Iterator[StudyDirectory]:
    """Lock the output directory, and start or resume a study in it.

    Raises:
        SitesynthError: If the directory has scores from another experiment, real dataset or `experiment_settings`.
    """
    settings = {"experiment": config.experiment, "real": str(config.real_dataset.resolve()), **experiment_settings}
    manifest = StudyManifest(config.output_directory / MANIFEST_FILENAME, settings)
    with open_run_directory(manifest, has_results=lambda: any(config.output_directory.glob("scores/*.json"))):
        yield StudyDirectory(config)
