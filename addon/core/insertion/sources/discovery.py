"""Detection of a driving dataset's layout from its directory structure."""

from pathlib import Path
from typing import NamedTuple

from .....common.datasets import cityscapes_layout
from .....common.errors import SitesynthError
from ..scenario import DEFAULT_DEPTH_SCALE
from . import kitti
from .base import SourceDataset
from .cityscapes import CityscapesDataset


class FrameLocation(NamedTuple):
    root: Path
    split: str
    frame_name: str


def open_source_dataset(root: Path, split: str, depth_scale: float = DEFAULT_DEPTH_SCALE) -> SourceDataset:
    """Open a split in the Cityscapes or KITTI layout. Raise SitesynthError if `root` has neither."""
    if not root.is_dir():
        raise SitesynthError(f"{root}: {'not a directory' if root.exists() else 'no such directory'}")
    if not split.replace("-", "_").isidentifier():
        raise SitesynthError(f"split must be a name such as train, val or test, got '{split}'")
    if (root / cityscapes_layout.IMAGE_KIND).is_dir():
        return CityscapesDataset(root, split, depth_scale)
    if any(root.glob(f"*/{kitti.IMAGE_DIRECTORY}")):
        return kitti.KittiDataset(root, split, depth_scale)
    raise SitesynthError(
        f"{root}: not a dataset root; expected the directory that contains {cityscapes_layout.IMAGE_KIND} (Cityscapes) "
        f"or training/{kitti.IMAGE_DIRECTORY} (KITTI)"
    )


def parse_frame_path(image_path: Path) -> FrameLocation:
    """Locate the frame of an image file. Raise SitesynthError if the path matches neither layout."""
    directory = image_path.parent
    split_directory = directory.parent
    if split_directory.parent.name == cityscapes_layout.IMAGE_KIND:
        frame_name = cityscapes_layout.get_frame_name(image_path)
        return FrameLocation(split_directory.parent.parent, split_directory.name, frame_name)
    if directory.name == kitti.IMAGE_DIRECTORY:
        return FrameLocation(split_directory.parent, split_directory.name, image_path.stem)
    raise SitesynthError(
        f"{image_path}: the image must be in {cityscapes_layout.IMAGE_KIND}/SPLIT/CITY (Cityscapes) "
        f"or in {kitti.IMAGE_DIRECTORY} (KITTI)"
    )
