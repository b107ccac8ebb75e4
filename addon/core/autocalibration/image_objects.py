"""What foreground blobs and detections have in common."""

from typing import Protocol

from ....common.arrays import Array, Points2D


class ImageObject(Protocol):
    """An object in one frame. Coordinates are pixels at the sample's working size."""

    @property
    def contour(self) -> Points2D: ...

    @property
    def centre(self) -> Array: ...

    @property
    def size(self) -> float:
        """The longer side of the bounding box."""

    @property
    def velocity(self) -> Array | None:
        """The (x, y) displacement between consecutive frames of a burst, if it is known."""
