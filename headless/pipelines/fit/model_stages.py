"""The stages of a fit that train and apply its models: student, pseudo-labels, detector and validation."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ....common.arrays import Array
from ....common.cli import logger
from ....common.errors import SitesynthError
from ....evaluation.inference.loading import load_predictor
from ..teacher import get_frame_size
from .context import FitContext
from .corrections.comparison import select_better_detector
from .expected_sizes import ExpectedSizes, read_relative_boxes
from .footage_dataset import Student, list_labelled_indices, write_pseudo_labels
from .input_size import estimate_input_settings, list_teacher_box_sizes
from .layout import ANNOTATIONS_FILENAME
from .refit import add_neutral_detections, is_first_refit_round
from .teacher_inference import FrameDetector, list_held_out_indices, run_teacher_inference
from .training import (
    CONTINUATION_DEFAULTS,
    DATASET_WEIGHTS,
    DETECTOR_DEFAULTS,
    STUDENT_DEFAULTS,
    build_stage_train_config,
    get_box_padding,
    read_saved_train_config,
    train_detector,
)
from .training_data import find_student_failure, is_continued_training, prepare_continued_datasets
from .validation import Validator
from .verdict import Validation, write_validation


def train_student(context: FitContext, budget_seconds: float) -> str:
    datasets = {context.layout.synthetic_directory / ANNOTATIONS_FILENAME: 1.0}
    return _train_model(context, datasets, context.layout.student_directory, budget_seconds, STUDENT_DEFAULTS)


def label_frames(context: FitContext, budget_seconds: float) -> str:
    student = _load_validated_student(context)
    held_out_indices = []
    if context.teacher_categories:
        held_out_indices = list_held_out_indices(context.teacher_cache, context.footage)
    elif context.teacher:  # the student labels alone, so the frames need no teacher pass
        run_teacher_inference(context.teacher_cache, context.footage, None, [], budget_seconds)
    counts = write_pseudo_labels(
        context.teacher_cache,
        context.site,
        student,
        context.teacher_categories,
        held_out_indices,
        context.layout.pseudo_labels_path,
    )
    if not counts.positive_count:
        context.layout.pseudo_labels_path.unlink()
        if student is None:
            raise SitesynthError(
                f"{context.footage.path}: no pseudo-labels: the teacher '{context.config.teacher}' is confident of "
                f"no {' or '.join(context.site.categories)} in {len(context.teacher_cache.list_frame_indices())} "
                "frames; use --learn-from both, or another --teacher"
            )
        logger.warning("No object was found in %s, so only synthetic frames are trained on.", context.footage.path)
    summary = f"{counts.positive_count} pseudo-labels and {counts.ignored_count} ignored boxes"
    failure = find_student_failure(context.layout)
    return f"{summary}; the student was rejected: {failure}" if failure else summary


def train_final_detector(context: FitContext, budget_seconds: float) -> str:
    output_directory = context.layout.detector_directory
    if is_continued_training(context.layout):
        datasets = prepare_continued_datasets(context.layout, context.config.device)
        return _train_model(
            context,
            datasets,
            output_directory,
            budget_seconds,
            CONTINUATION_DEFAULTS,
            context.layout.previous_run_directory,
        )
    annotation_paths = [context.layout.pseudo_labels_path]
    initial_directory = None
    if not find_student_failure(context.layout):  # otherwise the synthetic frames are the likely cause
        annotation_paths.append(context.layout.synthetic_directory / ANNOTATIONS_FILENAME)
        if context.layout.previous_run_directory.exists():
            initial_directory = context.layout.previous_run_directory
    datasets = dict(zip(filter(Path.exists, annotation_paths), DATASET_WEIGHTS, strict=False))
    return _train_model(context, datasets, output_directory, budget_seconds, DETECTOR_DEFAULTS, initial_directory)


def validate_detector(context: FitContext, _budget_seconds: float) -> str:
    comparison = select_better_detector(context.layout, context.site.categories, context.config.device)
    validation = _validate_model(context, _load_frame_detector(context, context.layout.final_run_directory))
    if comparison:
        validation.label_comparison = comparison
        validation.threshold = comparison.kept_scores.threshold
    write_validation(context.layout.validation_path, validation)
    return validation.describe_verdict().partition(":")[0]


def _load_validated_student(context: FitContext) -> Student | None:
    """Put the model of the previous stage or round through the gate. Return None if it fails, or there is none."""
    directory = context.layout.previous_run_directory
    if not directory.exists():
        return None
    detect_in_frame = _load_frame_detector(context, directory)
    validation = _validate_model(context, detect_in_frame)
    write_validation(context.layout.student_validation_path, validation)
    if failure := find_student_failure(context.layout):
        logger.warning("The student is rejected: %s. The detector learns from the teacher alone.", failure)
        return None
    if is_first_refit_round(context.config, context.layout):
        teacher_labels = context.teacher_cache.read_labels(context.site.categories)
        detect_in_frame = add_neutral_detections(detect_in_frame, teacher_labels)
    if context.site.camera.fisheye:  # its sizes are not linear in the position
        return Student(detect_in_frame, validation.is_recall_only)
    shorter_side = min(get_frame_size(context.footage))
    sizes = ExpectedSizes({name: shorter_side * boxes for name, boxes in _read_student_category_boxes(context).items()})
    return Student(lambda index: sizes.remove_oversized(detect_in_frame(index)), validation.is_recall_only)


def _train_model(
    context: FitContext,
    datasets: Mapping[Path, float],
    output_directory: Path,
    budget_seconds: float,
    stage_defaults: Mapping[str, Any],
    initial_directory: Path | None = None,
) -> str:
    """Start or resume a training run, which fine-tunes the run in `initial_directory` if there is one."""
    categories = context.site.categories
    box_padding = get_box_padding(context.site.scene.populations[0].category if context.site.scene.populations else "")
    stage_defaults = {
        **stage_defaults,
        **_estimate_input_settings(context),
        "box_padding": box_padding,
        "balance_categories": len(categories) > 1,
    }
    train_config = read_saved_train_config(output_directory) or build_stage_train_config(
        context.config, stage_defaults, budget_seconds, initial_directory
    )
    result = train_detector(train_config, datasets, categories, output_directory, context.config.device)
    return f"{result.step_count} steps"


def _estimate_input_settings(context: FitContext) -> dict[str, int]:
    detections = context.teacher_cache.read_labels(context.site.categories)
    box_sizes = [boxes[:, 2:] for boxes in _read_student_category_boxes(context).values()]
    box_sizes.append(list_teacher_box_sizes(detections, context.teacher_categories))
    return estimate_input_settings(np.concatenate(box_sizes), min(detections.frame_size))


def _read_student_category_boxes(context: FitContext) -> dict[str, Array]:
    """Return the synthetic boxes of the categories that the teacher lacks. See `read_relative_boxes`."""
    categories = [name for name in context.site.categories if name not in context.teacher_categories]
    return read_relative_boxes(context.layout.synthetic_directory / ANNOTATIONS_FILENAME, categories)


def _load_frame_detector(context: FitContext, run_directory: Path) -> FrameDetector:
    predictor = load_predictor(run_directory, context.config.device)
    return cache(lambda frame_index: predictor.detect(context.teacher_cache.read_image(frame_index), frame_index))


def _validate_model(context: FitContext, detect_in_frame: FrameDetector) -> Validation:
    """Validate on the cached frames that no round has labelled so far."""
    labelled_indices = list_labelled_indices(context.layout.footage_directory)
    held_out_indices = [index for index in context.teacher_cache.list_frame_indices() if index not in labelled_indices]
    validator = Validator(
        context.teacher_cache,
        context.footage,
        context.site.camera,
        context.teacher,
        context.teacher_categories,
        context.site.categories,
    )
    return validator.validate_model(detect_in_frame, held_out_indices)
