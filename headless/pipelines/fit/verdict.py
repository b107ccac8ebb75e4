"""The measurements of the validation gate, its limits, and the verdict that follows from them."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from ....common.errors import SitesynthError
from ....common.files import write_json
from .corrections.verdict import LabelComparison

MIN_REFERENCE_OBJECT_COUNT = 8
MIN_STUDENT_AGREEMENT = 50
"""Below it, a student would corrupt the teacher's labels more than it improves them."""
MIN_DETECTOR_AGREEMENT = 80
MIN_CATEGORY_AGREEMENT = 50
MAX_STATIC_FRACTION = 0.25
"""Of all detections."""
MAX_RELIABLE_YAW_ERROR_DEG = 30


class CategoryValidation(BaseModel):
    """The measures of one category, as in `Validation`. `object_count` is None if the teacher lacks the category."""

    object_count: int | None
    agreement: float | None
    detections_per_frame: float

    def describe_weakness(self, name: str) -> str | None:
        """Return a sentence if the category's detections cannot be relied on, or were not checked."""
        if not self.detections_per_frame:
            return f"No {name} is detected in the validation frames."
        if self.object_count is None:
            return f"The teacher cannot detect {name}, so inspect those detections."
        if self.object_count < MIN_REFERENCE_OBJECT_COUNT:
            return f"Too few objects validate {name} ({self.object_count}), so inspect those detections."
        if (self.agreement or 0) < MIN_CATEGORY_AGREEMENT:
            return f"Do not rely on {name}: its agreement is only {self.agreement:g}."
        return None


class Validation(BaseModel):
    """The content of validation.json. See `evaluation.metrics.agreement` for the measures.

    Attributes:
        frame_count: The frames on which `agreement` was measured.
        is_held_out: Whether the model was trained on none of those frames.
        label_comparison: The scores against human labels. If there are any, they alone decide the verdict.
        object_count: The teacher's confident detections in those frames.
        agreement: The AP50 against the teacher, or None if it found no object.
        is_recall_only: Whether `agreement` is the recall instead, because the teacher misses many objects.
        threshold: The recommended score threshold.
        detections_per_frame: From that threshold.
        static_per_frame: Those of them that never move, and that the teacher never confirms.
        tracked_count: The moving objects on which `yaw_error` was measured.
        yaw_error: The median angle in degrees between yaw and direction of motion, or None with too few objects.
        categories: The measures of each category of the model.
    """

    has_teacher: bool
    frame_count: int
    is_held_out: bool
    label_comparison: LabelComparison | None = None
    object_count: int
    agreement: float | None
    is_recall_only: bool
    threshold: float
    detections_per_frame: float
    static_per_frame: float
    tracked_count: int
    yaw_error: float | None
    categories: dict[str, CategoryValidation] = {}

    @property
    def agreement_measure(self) -> str:
        return "recall only, since the teacher misses many objects" if self.is_recall_only else "AP50"

    @property
    def is_comparable(self) -> bool:
        """Whether the teacher found enough objects for `agreement` to mean something."""
        return self.object_count >= MIN_REFERENCE_OBJECT_COUNT

    def find_failure(self, min_agreement: float = MIN_DETECTOR_AGREEMENT) -> str | None:
        """Return the cause for which the model fails the gate, or None if it passes."""
        if self.label_comparison:
            return self.label_comparison.find_failure()
        if self.has_teacher:
            if self.agreement is None or not self.is_comparable:
                return (
                    f"the teacher is confident of only {self.object_count} object(s) in {self.frame_count} frame(s), "
                    f"and {MIN_REFERENCE_OBJECT_COUNT} are required for a comparison"
                )
            if self.agreement < min_agreement:
                return (
                    f"its agreement with the teacher is {self.agreement:g} ({self.agreement_measure}), "
                    f"and {min_agreement:g} is required"
                )
            if self.static_per_frame > MAX_STATIC_FRACTION * self.detections_per_frame:
                return (
                    f"{self.static_per_frame:g} of its {self.detections_per_frame:g} detections per frame never move "
                    "and are not confirmed by the teacher"
                )
        if not self.detections_per_frame:
            return f"it detects nothing in the footage at the threshold {self.threshold:g}"
        return None

    def describe_verdict(self) -> str:
        """Return the verdict on a final detector. That of a failure includes what to try."""
        if failure := self.find_failure():
            return (
                f"Failed validation: {failure}. Repeat the command with more --minutes. If the synthetic frames in the "
                "report look wrong, correct scene.toml and pass it to a new fit with --scene; if the pseudo-labels do, "
                "try another --teacher or --category."
            )
        if self.label_comparison:
            verdict = f"Passed validation: {self.label_comparison.describe_result()}"
        elif self.has_teacher:
            frames = "held-out frame(s)" if self.is_held_out else "frame(s), which include training frames"
            verdict = (
                f"Passed validation: the agreement with the teacher is {self.agreement:g} "
                f"({self.agreement_measure}) on {self.object_count} objects in {self.frame_count} {frames}."
            )
        else:
            verdict = "Not validated: no teacher detects these categories, so inspect the detections."
        verdict += f" The recommended score threshold is {self.threshold:g}."
        if self.has_teacher:
            weaknesses = [result.describe_weakness(name) for name, result in self.categories.items()]
            verdict = " ".join([verdict, *filter(None, weaknesses)])
        if self.yaw_error is not None and self.yaw_error > MAX_RELIABLE_YAW_ERROR_DEG:
            verdict += f" Do not rely on the yaws: they differ from the motion by {self.yaw_error:.0f} degrees."
        return verdict

    def describe_teacher_comparison(self) -> str:
        """Return what is known of the detector relative to its teacher, or "" if it has none."""
        if not self.has_teacher:
            return ""
        if self.is_comparable and not self.label_comparison and (self.agreement or 0) < MIN_DETECTOR_AGREEMENT:
            return "It did not beat its teacher: it does not reproduce the teacher's confident detections."
        return "It has not been shown to beat its teacher, which only scoring both on true labels can show."


def write_validation(path: Path, validation: Validation) -> None:
    write_json(path, validation.model_dump(), indent=1)


def read_validation(path: Path) -> Validation | None:
    """Return None if there is no such file, as in a fit of release 0.5.0."""
    if not path.exists():
        return None
    try:
        return Validation.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise SitesynthError(f"{path}: damaged, or not written by sitesynth") from error
