"""Whether a fit's detector agrees with the teacher on new footage as well as it did on the fit's."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from ....addon.core.geometry.camera import Camera
from ....common.footage import Footage
from ....evaluation.inference.predictor import Predictor
from ..fit.teacher_inference import TeacherPredictionCache, run_teacher_inference
from ..fit.validation import Validator
from ..fit.verdict import MIN_DETECTOR_AGREEMENT, MIN_REFERENCE_OBJECT_COUNT, Validation
from ..teacher import Teacher

MIN_SIGNIFICANT_DROP = 10
"""In points of agreement."""
DROP_Z_SCORE = 1.645
"""For a one-sided test at 5%."""
SCORED_OBJECT_FRACTION = 0.5
"""`compute_agreement` scores the better half of the teacher's confident detections."""


@dataclass(frozen=True)
class AgreementComparison:
    """The detector's agreement with the teacher, on a scale from 0 to 100.

    Attributes:
        status: "unchecked" if `reason` prevented the comparison.
        agreement: On the new footage.
        fit_agreement: On the fit's footage, or None if it was not measured in the same way.
        min_agreement: The limit below which the agreement has dropped.
        reason: What `agreement` was measured on, or why it was not.
    """

    status: Literal["unchanged", "dropped", "unchecked"]
    reason: str
    agreement: float | None = None
    fit_agreement: float | None = None
    min_agreement: float | None = None

    def describe(self) -> str:
        if self.status == "unchecked":
            return f"not checked: {self.reason}"
        baseline = "no comparable figure" if self.fit_agreement is None else f"{self.fit_agreement:g}"
        verdict = "it has dropped to" if self.status == "dropped" else "it is"
        return (
            f"{verdict} {self.agreement:g} ({self.reason}); the fit had {baseline}, "
            f"and the limit is {self.min_agreement:g}"
        )


def validate_on_footage(
    predictor: Predictor, teacher: Teacher, footage: Footage, camera: Camera, budget_seconds: float
) -> Validation:
    """Measure as the validation stage of a fit does, on the frames that the teacher labels within the budget."""
    categories = [name for name in predictor.categories if name in teacher.categories]
    with TemporaryDirectory(prefix="sitesynth-check-") as directory:
        frame_cache = TeacherPredictionCache(Path(directory))
        run_teacher_inference(frame_cache, footage, teacher, categories, budget_seconds)
        detect_in_frame = cache(lambda index: predictor.detect(frame_cache.read_image(index), index))
        validator = Validator(frame_cache, footage, camera, teacher, categories)
        return validator.validate_model(detect_in_frame, frame_cache.list_frame_indices())


def compare_agreement(validation: Validation, fit_validation: Validation | None) -> AgreementComparison:
    """Test for a drop that is larger than the sampling error of both measurements.

    If the fit has no comparable measurement, the limit is that of the fit's validation gate.
    """
    if validation.agreement is None or not validation.is_comparable:
        return AgreementComparison(
            "unchecked",
            f"the teacher is confident of only {validation.object_count} object(s) in {validation.frame_count} "
            f"frame(s), and {MIN_REFERENCE_OBJECT_COUNT} are required",
        )
    fit_agreement = None
    min_agreement: float = MIN_DETECTOR_AGREEMENT
    if fit_validation and fit_validation.agreement is not None and fit_validation.is_comparable:
        margin = _compute_margin(fit_validation, validation)
        min_agreement = max(round(fit_validation.agreement - margin, 1), 0)
        if fit_validation.is_recall_only == validation.is_recall_only:
            fit_agreement = fit_validation.agreement
        else:
            min_agreement = min(min_agreement, MIN_DETECTOR_AGREEMENT)
    return AgreementComparison(
        "dropped" if validation.agreement < min_agreement else "unchanged",
        f"{validation.agreement_measure}, on {validation.object_count} objects in {validation.frame_count} frames",
        validation.agreement,
        fit_agreement,
        min_agreement,
    )


def _compute_margin(*validations: Validation) -> float:
    """Return the least significant difference, by treating each agreement as a proportion of the scored objects."""
    counts = [SCORED_OBJECT_FRACTION * item.object_count for item in validations]
    proportions = [(item.agreement or 0) / 100 for item in validations]
    variance = sum(proportion * (1 - proportion) / count for proportion, count in zip(proportions, counts, strict=True))
    return max(100 * DROP_Z_SCORE * math.sqrt(variance), MIN_SIGNIFICANT_DROP)
