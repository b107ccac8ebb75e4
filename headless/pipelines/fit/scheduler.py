"""The division of a time budget among consecutive stages, with a record of the finished ones."""

import time
from collections.abc import Callable, Mapping
from itertools import accumulate

from ....common.cli import logger
from ....common.status import report_stage
from .manifest import FitManifest, FitProgress, StageRecord

MIN_STAGE_SECONDS = 1.0


class StageScheduler:
    """Runs stages within a time budget. The time that a stage saves or overruns is divided among the later ones.

    Args:
        manifest: It is written before and after each stage. The caller must hold the lock of its directory.
        progress: It is updated in place.
        stage_weights: The relative duration of each stage of the round, in order.
        start_time: The `time.monotonic()` at which this process began the round.
        minutes: The budget of the round, including what earlier processes spent.
    """

    def __init__(
        self,
        manifest: FitManifest,
        progress: FitProgress,
        stage_weights: Mapping[str, float],
        start_time: float,
        minutes: float,
    ) -> None:
        self._manifest = manifest
        self._progress = progress
        self._stage_weights = stage_weights
        self._stage_start_time = start_time
        self._minutes = minutes

    def run_stage(self, name: str, stage_function: Callable[[float], str]) -> None:
        """Run a stage, unless it is finished. `stage_function` takes its budget in seconds, and returns a summary."""
        record = self._progress.stages.get(name)
        if record and record.is_finished:
            return
        # The time that an interrupted process spent is unknown, so a resumed stage is charged its whole budget.
        min_charged_seconds = record.budget_seconds if record else 0
        if record is None:
            record = self._progress.stages[name] = StageRecord(budget_seconds=self._compute_stage_budget(name))
        self._manifest.write_progress(self._progress)

        names = list(self._stage_weights)
        label = f"Stage {names.index(name) + 1} of {len(names)}: {name}"
        logger.info("%s.", label)
        report_stage(label, *self._compute_stage_fractions(name), record.budget_seconds)
        record.outcome = stage_function(record.budget_seconds)

        end_time = time.monotonic()
        record.seconds = round(max(end_time - self._stage_start_time, min_charged_seconds), 1)
        self._stage_start_time = end_time
        self._manifest.write_progress(self._progress)

    def _compute_stage_fractions(self, name: str) -> tuple[float, float]:
        """Return the fractions of the round's total weight at which the stage starts and ends."""
        weights = self._stage_weights
        end_weight = dict(zip(weights, accumulate(weights.values()), strict=True))[name]
        total_weight = sum(weights.values())
        return (end_weight - weights[name]) / total_weight, end_weight / total_weight

    def _compute_stage_budget(self, name: str) -> float:
        """Return the stage's part of the remaining time, in seconds."""
        records = self._progress.stages
        finished_seconds = {
            other_name: records[other_name].seconds or 0
            for other_name in self._stage_weights
            if other_name in records and records[other_name].is_finished
        }
        spent_seconds = sum(finished_seconds.values()) + time.monotonic() - self._stage_start_time
        remaining_seconds = 60 * self._minutes - spent_seconds
        remaining_weight = sum(weight for key, weight in self._stage_weights.items() if key not in finished_seconds)
        return round(max(self._stage_weights[name] / remaining_weight * remaining_seconds, MIN_STAGE_SECONDS), 1)
