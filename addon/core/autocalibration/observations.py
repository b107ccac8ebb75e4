"""An object in one frame, with its estimated category and pose on the ground."""

from dataclasses import dataclass, replace

import numpy as np

from ....common.arrays import Array, Points2D
from ....common.images import ImageSize

MIN_OBSERVATION_COUNT = 8
MIN_RAY_DESCENT = 0.005
"""An object whose viewing ray descends less per metre of depth is too near the horizon to be localized."""


@dataclass(frozen=True, eq=False)
class ObjectObservation:
    frame_index: int
    """The index in the footage, from 0."""
    contour: Points2D
    """In pixels: a detection's box, a blob's outline with any hard shadow, or the silhouette around a lamp pair."""
    category: str | None
    """None if it does not have the size of one object, as merged blobs, fragments and false detections do not."""
    position: Array
    """(x, y) on the ground, in metres."""
    yaw: float
    """In degrees."""
    is_tracked: bool
    """Whether `yaw` is the observed direction of motion. Otherwise it is ambiguous by 180 degrees."""
    object_count: float
    """The estimated number of objects that it stands for."""

    @property
    def bbox(self) -> tuple[float, float, float, float]:
        """(left, top, width, height) in pixels."""
        left, top = self.contour.min(axis=0).tolist()
        width, height = (np.ptp(self.contour, axis=0) + 1).tolist()
        return left, top, width, height

    @property
    def heading(self) -> Array:
        """The (x, y) unit vector of `yaw`."""
        return np.array([np.cos(np.radians(self.yaw)), np.sin(np.radians(self.yaw))])

    def to_source_pixels(self, shift: Array, working_size: ImageSize, source_size: ImageSize) -> "ObjectObservation":
        """Undo the downscaling of the frame, and the stabilization that removed its (x, y) `shift`."""
        contour = (self.contour + shift + 0.5) * np.divide(source_size, working_size) - 0.5
        return replace(self, contour=contour.clip(0, np.subtract(source_size, 1)))
