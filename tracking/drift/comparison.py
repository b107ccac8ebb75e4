"""Whether sampled frames show the same view as reference images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from ...addon.core.geometry.camera import Camera
from ...common.arrays import RgbImage
from ...common.footage import FootageFrame, sample_evenly
from .matching import FeatureImage
from .motion import CameraMotion
from .registration import Registrar, has_texture, is_comparable

MIN_MOVE_DISPLACEMENT = 0.004
"""A fraction of the longer image side: 4 pixels of 960, or 0.3 degrees with a field of view of 70 degrees."""
MIN_SINGLE_FRAME_DISPLACEMENT = 0.01
"""A smaller one in only one of several frames is attributed to wind."""
MAX_MUTUAL_MATCH_COUNT = 3

ViewStatus = Literal["unchanged", "moved", "different", "unknown"]


@dataclass(frozen=True)
class ViewComparison:
    """The outcome of `compare_views`.

    Attributes:
        status: "moved" if the motion was measured, and "different" if the frames show a view that does not match.
        motion: The median of the frames that have `status`, or None if that is "different" or "unknown".
        frame_count: The frames that were examined.
        supporting_count: Those of them that have `status`.
        undecided_count: Those of them that are blank, obstructed or lit too differently.
        first_frame: The location of the first frame that has `status`, for messages.
    """

    status: ViewStatus
    motion: CameraMotion | None
    frame_count: int
    supporting_count: int
    undecided_count: int
    first_frame: str = ""

    @property
    def displacement_px(self) -> float | None:
        """The root mean square displacement of the image, in pixels of the reference camera."""
        return self.motion.displacement * max(self.motion.camera.size) if self.motion else None

    def describe(self) -> str:
        frames = f"{self.supporting_count} of {self.frame_count} sampled frame(s)"
        if self.status == "unknown":
            return (
                f"cannot tell whether it has moved: all {self.frame_count} sampled frame(s) are blank, obstructed, or "
                "lit too differently from the fit's"
            )
        if self.motion is None:
            text = f"{frames}, from {self.first_frame}, show another view than the fit's"
        elif self.status == "moved":
            text = (
                f"it has moved by {self.displacement_px:.0f} px ({self.motion.describe()}) in {frames}, "
                f"from {self.first_frame}"
            )
        else:
            text = f"it has not moved: {frames} match the fit's view, with a median of {self.displacement_px:.1f} px"
        if self.undecided_count:
            text += f"; {self.undecided_count} could not be compared (blank, obstructed or lit too differently)"
        return text


def compare_views(
    camera: Camera, reference_images: Sequence[RgbImage], frames: Iterable[FootageFrame]
) -> ViewComparison:
    """Register each of a few `frames`, of any size, to `reference_images`, which show the view of `camera`."""
    registrar = Registrar(camera)
    references = [registrar.prepare_image(image) for image in reference_images]
    motions: list[tuple[str, CameraMotion]] = []
    mismatches: list[tuple[str, FeatureImage]] = []
    frame_count = 0
    for footage_frame in frames:
        frame_count += 1
        frame = registrar.prepare_image(footage_frame.image)
        prior = motions[-1][1] if motions else CameraMotion(camera)
        if registration := registrar.register_frame(frame, references, prior, has_texture(frame)):
            motions.append((_locate_frame(footage_frame), registration.motion))
        elif is_comparable(frame, references):
            mismatches.append((_locate_frame(footage_frame), frame))

    undecided_count = frame_count - len(motions)
    if mismatches and (frame_count == 1 or _has_common_view(registrar, [frame for _, frame in mismatches])):
        undecided_count -= len(mismatches)
        return ViewComparison("different", None, frame_count, len(mismatches), undecided_count, mismatches[0][0])
    if not motions:
        return ViewComparison("unknown", None, frame_count, frame_count, undecided_count)
    moves = [(location, motion) for location, motion in motions if motion.displacement >= MIN_MOVE_DISPLACEMENT]
    has_moved = len(moves) >= min(2, len(motions)) or any(
        motion.displacement >= MIN_SINGLE_FRAME_DISPLACEMENT for _, motion in moves
    )
    supporting = moves if has_moved else motions
    sorted_motions = sorted((motion for _, motion in supporting), key=lambda motion: motion.displacement)
    median_motion = sorted_motions[len(supporting) // 2]
    status: ViewStatus = "moved" if has_moved else "unchanged"
    return ViewComparison(status, median_motion, frame_count, len(supporting), undecided_count, supporting[0][0])


def _has_common_view(registrar: Registrar, frames: Sequence[FeatureImage]) -> bool:
    """Check whether the last frame matches an earlier one. A crowd or a passing lorry that fills the view does not."""
    earlier_frames = sample_evenly(frames[:-1], MAX_MUTUAL_MATCH_COUNT)
    prior = CameraMotion(registrar.camera)
    return registrar.register_frame(frames[-1], earlier_frames, prior, is_exhaustive=False) is not None


def _locate_frame(frame: FootageFrame) -> str:
    name = frame.path.name
    return name if frame.video_timestamp_s is None else f"{frame.video_timestamp_s:.1f} s of {name}"
