"""Detection of the format of the --synthetic and --real inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...common.datasets.cityscapes_layout import IMAGE_KIND
from ...common.errors import SitesynthError
from .annotated_frames import list_annotation_files, read_cityscapes_frames, read_coco_frames
from .foreground import CategoryPrior, read_footage_frames
from .instances import Frame


@dataclass(frozen=True)
class FrameSource:
    """The frames of a dataset or of unlabelled footage."""

    path: Path
    frames: Sequence[Frame]
    is_footage: bool = False


def read_synthetic_source(path: Path) -> FrameSource:
    """Read a COCO file, or the output directory of `generate` or `augment`."""
    annotation_files = _list_training_files(path)
    if not annotation_files:
        raise SitesynthError(f"{path}: no train.json; --synthetic must be the output of generate or augment")
    return FrameSource(path, [frame for file in annotation_files for frame in read_coco_frames(file)])


def read_real_source(path: Path, prior: CategoryPrior) -> FrameSource:
    """Read a COCO dataset, Cityscapes, or footage, whose foreground blobs `prior` classifies."""
    if annotation_files := _list_training_files(path):
        frames = [frame for file in annotation_files for frame in read_coco_frames(file, segment_boxes=True)]
        return FrameSource(path, frames)
    if (path / IMAGE_KIND).is_dir():
        if not (frames := read_cityscapes_frames(path)):
            raise SitesynthError(f"{path}: the train split has no gtFine instanceIds files")
        return FrameSource(path, frames)
    if any(path.glob("*/label_2")):
        raise SitesynthError(f"{path}: for KITTI, --real must be the output of augment, which has the real objects too")
    return FrameSource(path, read_footage_frames(path, prior), is_footage=True)


def _list_training_files(path: Path) -> list[Path]:
    """Return `path` if it is a JSON file; for a directory, the COCO files of the train split, or else of all splits."""
    if not path.exists():
        raise SitesynthError(f"{path}: no such file or directory")
    if path.is_file() and path.suffix.lower() == ".json":
        return [path]
    files = list_annotation_files(path)
    return [file for file in files if file.name.lower().startswith("train")] or files
