"""The stages of a fit, and the fraction of the time budget that each one gets."""

from enum import StrEnum

from .config import TrainingSource


class Stage(StrEnum):
    """The value is the stage's name in fit.json, in the log and in the report."""

    TEACHER_INFERENCE = "teacher inference"
    REFIT_IMPORT = "import of the earlier fit"
    SCENE_ESTIMATION = "scene estimation"
    DATA_GENERATION = "synthetic data generation"
    STUDENT_TRAINING = "student training"
    PSEUDO_LABELLING = "pseudo-labelling"
    DETECTOR_TRAINING = "detector training"
    VALIDATION = "validation"
    EXPORT = "export"


_STAGE_WEIGHTS: dict[TrainingSource, dict[Stage, float]] = {
    "both": {
        Stage.TEACHER_INFERENCE: 20,
        Stage.SCENE_ESTIMATION: 4,
        Stage.DATA_GENERATION: 12,
        Stage.STUDENT_TRAINING: 12,
        Stage.PSEUDO_LABELLING: 3,
        Stage.DETECTOR_TRAINING: 43,
        Stage.VALIDATION: 2,
        Stage.EXPORT: 4,
    },
    "generated": {
        Stage.TEACHER_INFERENCE: 10,
        Stage.SCENE_ESTIMATION: 4,
        Stage.DATA_GENERATION: 30,
        Stage.STUDENT_TRAINING: 50,
        Stage.VALIDATION: 2,
        Stage.EXPORT: 4,
    },
    "footage": {
        Stage.TEACHER_INFERENCE: 32,
        Stage.SCENE_ESTIMATION: 4,
        Stage.PSEUDO_LABELLING: 1,
        Stage.DETECTOR_TRAINING: 57,
        Stage.VALIDATION: 2,
        Stage.EXPORT: 4,
    },
}
_REFIT_STAGE_WEIGHTS: dict[Stage, float] = {
    Stage.TEACHER_INFERENCE: 27,
    Stage.REFIT_IMPORT: 2,
    Stage.SCENE_ESTIMATION: 4,
    Stage.DATA_GENERATION: 9,
    Stage.PSEUDO_LABELLING: 3,
    Stage.DETECTOR_TRAINING: 40,
    Stage.VALIDATION: 3,
    Stage.EXPORT: 12,
}
CORRECTION_STAGE_WEIGHTS: dict[Stage, float] = {Stage.DETECTOR_TRAINING: 75, Stage.VALIDATION: 10, Stage.EXPORT: 15}
"""Those of a round that only trains on new labels."""


def get_stage_weights(learn_from: TrainingSource, round_number: int) -> dict[Stage, float]:
    """Return the stages of a round in order, with their relative durations.

    A later round keeps the scene, and continues from the detector of the previous round instead of a new student.
    """
    weights = _STAGE_WEIGHTS[learn_from]
    if round_number == 1:
        return weights
    weights = {Stage.DETECTOR_TRAINING: weights.get(Stage.STUDENT_TRAINING, 0)} | weights
    first_round_stages = (Stage.SCENE_ESTIMATION, Stage.STUDENT_TRAINING)
    return {stage: weights[stage] for stage in Stage if stage in weights and stage not in first_round_stages}


def get_refit_stage_weights(learn_from: TrainingSource) -> dict[Stage, float]:
    """Return the stages of a refit's first round, in which the earlier fit's detector is the student."""
    omitted_stage = Stage.DATA_GENERATION if learn_from == "footage" else None
    return {stage: weight for stage, weight in _REFIT_STAGE_WEIGHTS.items() if stage is not omitted_stage}


def format_stage_name(stage: Stage, round_number: int) -> str:
    return stage if round_number == 1 else f"{stage}, round {round_number}"
