"""The result that both methods of estimating the camera and the traffic return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .camera_estimation import CameraEstimate
from .detected_objects import DetectedObject
from .observations import ObjectObservation


@dataclass(frozen=True)
class SceneGeometry:
    estimate: CameraEstimate
    categories: Sequence[str]
    """The labelled categories, with the most frequent first."""
    category_fractions: Mapping[str, float]
    """Of the observed objects: `categories`, followed by the other frequent ones."""
    observations: Sequence[ObjectObservation]
    frame_indices: Sequence[int]
    """The frames that were searched for objects."""
    verification: str
    """A sentence on how well the camera explains the objects."""
    is_verified: bool = True
    """Whether that is well enough."""
    detected_objects: Sequence[DetectedObject] | None = None
    """The detections of `categories` that are not implausibly large. None if the objects are foreground blobs."""
