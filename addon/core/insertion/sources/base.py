"""The interface that each driving dataset layout implements.

A "file" in these modules is a POSIX path relative to the dataset root, and is the same in the input and the output.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from .....common.arrays import RgbImage
from .....common.errors import SitesynthError
from .....common.images import get_image_size, read_image
from ...dataset.annotations import Annotation
from ..driving_frame import DrivingFrame
from ..result import InsertionResult

FRAME_SUFFIXES = (".png", ".jpg", ".jpeg")
_MIN_FRAME_SIDE_PX = 32
_MAX_FRAME_PIXELS = 4096 * 2304


@dataclass
class AugmentedFrameFiles:
    """The files and labels of an augmented frame, in the formats of its dataset.

    Attributes:
        files: The content of each new or changed file. The frame's other files are copied.
        real_annotations: The COCO annotations of the real objects, or None if the frame has no labels.
        instances_file: The dataset's instance id map, if it has one.
        instance_ids: Maps the id of each inserted instance to its value in `instances_file`.
    """

    files: dict[str, bytes] = field(default_factory=dict)
    real_annotations: list[Annotation] | None = None
    instances_file: str | None = None
    instance_ids: dict[int, int] = field(default_factory=dict)


class SourceFrame(ABC):
    """The parsed files of one frame."""

    frame: DrivingFrame

    @abstractmethod
    def build_augmented_files(self, insertion: InsertionResult) -> AugmentedFrameFiles:
        """Update the frame's depth and labels. The image is excluded, because all layouts write it in the same way."""


class SourceDataset(ABC):
    """One split of a dataset. A frame has the same name in every split that contains it.

    Attributes:
        root: The root directory of the dataset.
        split: The name of the split.
        depth_scale: The units per metre of integer depth images.
    """

    FORMAT_NAME: ClassVar[str]

    def __init__(self, root: Path, split: str, depth_scale: float) -> None:
        self.root = root
        self.split = split
        self.depth_scale = depth_scale

    @abstractmethod
    def list_frame_names(self) -> list[str]:
        """List the frames in sorted order, including those that lack only their image."""

    @abstractmethod
    def get_frame_files(self, frame_name: str) -> dict[str, str]:
        """Return a frame's files by role: the required ones, even if missing, and the optional ones that exist."""

    @abstractmethod
    def get_inserted_mask_file(self, frame_name: str) -> str:
        """Return the output file for the instance id map of the inserted objects."""

    @abstractmethod
    def _load_frame(self, frame_name: str, files: Mapping[str, str], image: RgbImage) -> SourceFrame:
        """Parse the frame's remaining `files`, all of which exist."""

    def list_shared_files(self) -> list[str]:
        """List the files that belong to the split as a whole."""
        return []

    def read_frame(self, frame_name: str) -> SourceFrame:
        """Read a frame. Raise SitesynthError if one of its files is missing or invalid."""
        files = self.get_frame_files(frame_name)
        if missing_paths := [str(self.root / file) for file in files.values() if not (self.root / file).is_file()]:
            raise SitesynthError(f"{' and '.join(missing_paths)}: no such file")
        image_path = self.root / files["image"]
        image = read_image(image_path)
        width, height = get_image_size(image)
        if width * height > _MAX_FRAME_PIXELS or min(width, height) < _MIN_FRAME_SIDE_PX:
            raise SitesynthError(f"{image_path}: the size must be from 32x32 to 4096x2304, got {width}x{height}")
        try:
            return self._load_frame(frame_name, files, image)
        except OSError as error:
            raise SitesynthError(f"{error.filename}: cannot be read: {error.strerror}") from error

    def _find_file(self, stem: str, suffixes: Iterable[str]) -> str:
        """Return the first existing file with `stem` and one of `suffixes`, or else the one with the first suffix."""
        files = [stem + suffix for suffix in suffixes]
        return next((file for file in files if (self.root / file).exists()), files[0])
