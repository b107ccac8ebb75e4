"""The scores of a round against the held-out corrected frames, and the verdict that follows from them."""

from pydantic import BaseModel

MIN_AP50 = 50


class LabelScores(BaseModel):
    """A model's average precision in percent. The means over categories are weighted by their object counts.

    Attributes:
        threshold: The score threshold with the best F1.
    """

    ap50: float
    ap75: float
    category_ap50: dict[str, float]
    threshold: float


class LabelComparison(BaseModel):
    """The detectors from before and after a round, on the held-out corrected frames.

    Attributes:
        object_counts: The labelled objects in those frames, by category.
        training_frame_count: The corrected frames that were trained on.
    """

    frame_count: int
    object_counts: dict[str, int]
    training_frame_count: int
    before: LabelScores
    after: LabelScores

    @property
    def is_accepted(self) -> bool:
        """Whether the new detector replaces the earlier one.

        AP75 only breaks ties, because pre-labels that were left as they were favour the earlier detector.
        """
        return (self.after.ap50, self.after.ap75) >= (self.before.ap50, self.before.ap75)

    @property
    def kept_scores(self) -> LabelScores:
        return self.after if self.is_accepted else self.before

    def find_failure(self) -> str | None:
        """Return the cause for which the exported detector fails the gate, or None if it passes."""
        if self.kept_scores.ap50 >= MIN_AP50:
            return None
        return f"its AP50 on {self._describe_frames()} is {self.kept_scores.ap50:g}, and {MIN_AP50} is required"

    def describe_result(self) -> str:
        before, after = self.before, self.after
        change = f"AP50 from {before.ap50:g} to {after.ap50:g}, and AP75 from {before.ap75:g} to {after.ap75:g}"
        if self.is_accepted:
            return f"on {self._describe_frames()}, this round took {change}."
        return (
            f"the earlier detector is kept, since on {self._describe_frames()} this round would have taken {change}. "
            "Correct more frames, or check that they are labelled consistently."
        )

    def _describe_frames(self) -> str:
        return f"{sum(self.object_counts.values())} objects in {self.frame_count} held-out corrected frame(s)"
