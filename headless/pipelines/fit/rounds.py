"""The rounds of a fit. More minutes or new labels for a finished fit add one, which continues from its detector."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ....common.cli import logger
from ....common.errors import prefix_errors
from ....common.footage import Footage
from ....common.run_directory import lock_run_directory
from ....evaluation.inference.loading import load_predictor
from . import data_stages, model_stages
from .config import FitConfig
from .context import FitContext
from .corrections.importing import ImportedLabels, import_labels
from .corrections.review import write_review_frames
from .corrections.store import read_corrections, write_corrections
from .export import export_detector
from .layout import FitLayout
from .manifest import FitManifest, FitProgress, build_manifest
from .refit import import_earlier_fit, inherit_fit_settings, is_first_refit_round
from .report import write_report
from .scheduler import StageScheduler
from .stages import CORRECTION_STAGE_WEIGHTS, Stage, format_stage_name, get_refit_stage_weights, get_stage_weights
from .training import build_fit_train_config
from .verdict import Validation, read_validation

UNCORRECTED_ROUND_FRACTION = 0.6
"""Of the budget of a new fit with labels. Its first round does without them, and is the baseline for the second."""
CORRECTION_ROUND_FRACTION = 0.2
MAX_CORRECTION_ROUND_MINUTES = 10
"""The budget of a round that labels add without more minutes, relative to the fit's and at most."""

_STAGE_FUNCTIONS: dict[Stage, Callable[[FitContext, float], str]] = {
    Stage.REFIT_IMPORT: lambda context, _: import_earlier_fit(context.config, context.layout, context.footage),
    Stage.TEACHER_INFERENCE: data_stages.run_teacher,
    Stage.SCENE_ESTIMATION: data_stages.prepare_scene,
    Stage.DATA_GENERATION: data_stages.generate_frames,
    Stage.STUDENT_TRAINING: model_stages.train_student,
    Stage.PSEUDO_LABELLING: model_stages.label_frames,
    Stage.DETECTOR_TRAINING: model_stages.train_final_detector,
    Stage.VALIDATION: model_stages.validate_detector,
    Stage.EXPORT: lambda context, _: export_detector(context.layout, context.site),
}
"""Each takes its budget in seconds, and returns a summary."""


def run_rounds(config: FitConfig, layout: FitLayout, start_time: float) -> Validation | None:
    """Run the unfinished stages, and write the review frames and the report.

    The budget counts from `start_time`, by `time.monotonic()`.

    Returns:
        The validation of the detector, or None for a fit that release 0.5.0 finished.
    """
    with prefix_errors("--train-set"):
        build_fit_train_config(config, {})  # validates the overrides before any stage runs
    footage = Footage(config.footage)
    manifest = build_manifest(layout.manifest_path, config, footage)
    with lock_run_directory(layout.root, manifest.path.name):
        progress = manifest.read_progress()
        config = inherit_fit_settings(config, layout, has_scene=Stage.SCENE_ESTIMATION in progress.stages)
        sequence = RoundSequence(config, layout, footage, manifest, progress, start_time)
        context = sequence.run_rounds()
        layout = sequence.layout
        validation = read_validation(layout.validation_path)
        predictor = load_predictor(layout.onnx_path)
        write_review_frames(layout, footage, predictor, config.has_teacher, sum(progress.round_minutes))
        write_report(layout, footage, context.upright_site.site, predictor, progress.stages, validation)
    if layout.review_directory.exists():
        logger.info("To improve the detector, correct the frames in %s and add --labels.", layout.review_directory)
    if footage.failures:
        logger.warning("warning: %s", footage.failures)
    return validation


class RoundSequence:
    """Finishes the last round of a fit, and adds another for new labels or further minutes.

    The caller must hold the lock of the fit's directory. In `progress.round_minutes`, a round that only trains on new
    labels has 0, since it does not count against `config.minutes`.
    """

    def __init__(
        self,
        config: FitConfig,
        layout: FitLayout,
        footage: Footage,
        manifest: FitManifest,
        progress: FitProgress,
        start_time: float,
    ) -> None:
        self._config = config
        self._root_layout = layout
        self._footage = footage
        self._manifest = manifest
        self._progress = progress
        self._start_time = start_time

    @property
    def layout(self) -> FitLayout:
        """That of the last round."""
        return replace(self._root_layout, round_number=max(len(self._progress.round_minutes), 1))

    def run_rounds(self) -> FitContext:
        """Return the context of the last round."""
        labels = self._import_labels()
        if is_round_finished(self._progress, self.layout.round_number):
            context = FitContext(self._config, self.layout, self._footage)
        else:
            is_baseline = labels is not None and self.layout.round_number == 1
            fraction = UNCORRECTED_ROUND_FRACTION if is_baseline else 1
            update_round_budget(self._progress, fraction * self._config.minutes)
            context = self._run_last_round(labels)
        has_new_labels = labels is not None and self._add_corrections(labels, context.site.categories)
        remaining_minutes = compute_remaining_minutes(self._config.minutes, self._progress.round_minutes)
        if has_new_labels or remaining_minutes:
            self._progress.round_minutes.append(remaining_minutes)
            context = self._run_last_round(labels)
        return context

    def _import_labels(self) -> ImportedLabels | None:
        if self._config.labels is None:
            return None
        if not self._progress.stages:
            self._manifest.write_progress(self._progress)  # without it, the copied images would be foreign files
        return import_labels(self._config.labels, self.layout, self._footage)

    def _add_corrections(self, labels: ImportedLabels, categories: list[str]) -> bool:
        """Store the labels for the next round, and return True, unless the fit has them already."""
        corrections = read_corrections(self.layout)
        merged = labels.merge_into(corrections, categories)
        if merged.has_same_labels(corrections):
            logger.info("The fit has already been trained with %s.", labels.path)
            return False
        labels.warn_of_other_classes(categories)
        write_corrections(replace(self.layout, round_number=self.layout.round_number + 1), merged, categories)
        return True

    def _run_last_round(self, labels: ImportedLabels | None) -> FitContext:
        layout, round_minutes = self.layout, self._progress.round_minutes
        context = FitContext(self._config, layout, self._footage)
        weights, minutes = get_stage_weights(self._config.learn_from, layout.round_number), round_minutes[-1]
        if is_first_refit_round(self._config, layout):
            weights = get_refit_stage_weights(self._config.learn_from)
        elif not minutes:
            weights = CORRECTION_STAGE_WEIGHTS
            minutes = min(CORRECTION_ROUND_FRACTION * sum(round_minutes), MAX_CORRECTION_ROUND_MINUTES)
        names = {stage: format_stage_name(stage, layout.round_number) for stage in weights}
        named_weights = {names[stage]: weight for stage, weight in weights.items()}
        scheduler = StageScheduler(self._manifest, self._progress, named_weights, self._start_time, minutes)
        self._manifest.write_progress(self._progress)  # the new round is recorded before its predecessor's run is moved
        layout.archive_previous_run()
        for stage in weights:
            scheduler.run_stage(names[stage], partial(_STAGE_FUNCTIONS[stage], context))
            if labels and stage is Stage.SCENE_ESTIMATION:
                # The categories are now known, so unusable labels are reported before any training.
                labels.merge_into(read_corrections(layout), context.site.categories)
        self._start_time = time.monotonic()
        return context


def update_round_budget(progress: FitProgress, total_minutes: float) -> None:
    """Give the last round, which is unfinished or not yet started, the minutes that the earlier ones leave."""
    earlier_minutes = progress.round_minutes[:-1]
    is_correction_round = progress.round_minutes[-1:] == [0]
    if not is_correction_round and (minutes := compute_remaining_minutes(total_minutes, earlier_minutes)):
        progress.round_minutes = [*earlier_minutes, minutes]


def compute_remaining_minutes(total_minutes: float, round_minutes: list[float]) -> float:
    return max(round(total_minutes - sum(round_minutes), 6), 0)


def is_round_finished(progress: FitProgress, round_number: int) -> bool:
    record = progress.stages.get(format_stage_name(Stage.EXPORT, round_number))
    return record is not None and record.is_finished
