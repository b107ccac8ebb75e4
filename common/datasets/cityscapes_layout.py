"""File names and instance id maps of the Cityscapes layout.

Files are named KIND/SPLIT/CITY/NAME_KIND.ext, where KIND is a package such as "leftImg8bit", "gtFine" or "camera".
A frame name is "CITY/NAME".
"""

from pathlib import Path

import numpy as np

from ..arrays import IdMap
from ..categories import CITYSCAPES_CLASSES, CITYSCAPES_IDS_PER_CLASS, get_cityscapes_class_id
from ..errors import SitesynthError

IMAGE_KIND = "leftImg8bit"
LABEL_KIND = "gtFine"
INSTANCE_ID_COUNT = 2**16

_INSTANCE_IDS = np.arange(INSTANCE_ID_COUNT)
CLASS_ID_TABLE = np.where(
    _INSTANCE_IDS < CITYSCAPES_IDS_PER_CLASS, np.minimum(_INSTANCE_IDS, 255), _INSTANCE_IDS // CITYSCAPES_IDS_PER_CLASS
).astype(np.uint8)
"""(65536,) The class id of each 16-bit instance id."""
CLASS_COLOURS = np.array([row.colour for row in CITYSCAPES_CLASSES], np.uint8)
"""(34, 3) The RGB colour of each class id."""


def get_file_stem(kind: str, split: str, frame_name: str) -> str:
    """Return the path of a frame's file relative to the dataset root, without the suffix."""
    return f"{kind}/{split}/{frame_name}_{kind}"


def get_label_file(split: str, frame_name: str, ending: str) -> str:
    """Return the relative path of the label file with an `ending` such as "instanceIds.png"."""
    return f"{get_file_stem(LABEL_KIND, split, frame_name)}_{ending}"


def get_frame_name(path: Path, kind: str = IMAGE_KIND) -> str:
    """Return "CITY/NAME" for a file of `kind`."""
    name, separator, _ = path.name.rpartition(f"_{kind}")
    return f"{path.parent.name}/{name if separator else path.stem}"


def list_frame_names(root: Path, kind: str, split: str) -> set[str]:
    """Return the names of the frames of `split` that have a file of `kind`."""
    return {get_frame_name(path, kind) for path in (root / kind / split).glob(f"*/[!.]*_{kind}[._]*")}


def compute_class_map(instance_ids: IdMap) -> IdMap:
    """Return the uint8 class id of each element of `instance_ids`."""
    return CLASS_ID_TABLE.take(instance_ids)


def list_instance_ids(instance_map: IdMap, path: Path) -> list[int]:
    """Return the distinct values of an (H, W) instance id map in ascending order.

    Raises:
        SitesynthError: If a value is not the id of a Cityscapes class or instance. The message names `path`.
    """
    if instance_map.dtype.kind == "f" or not 0 <= instance_map.min() <= instance_map.max() < INSTANCE_ID_COUNT:
        raise SitesynthError(f"{path}: the values must be 16-bit ids, from 0 to {INSTANCE_ID_COUNT - 1}")
    instance_ids: list[int] = np.flatnonzero(np.bincount(instance_map.ravel())).tolist()
    for instance_id in instance_ids:
        class_id = get_cityscapes_class_id(instance_id)
        is_known_class = class_id < len(CITYSCAPES_CLASSES)
        if not is_known_class or not (instance_id == class_id or CITYSCAPES_CLASSES[class_id].has_instances):
            raise SitesynthError(f"{path}: the value {instance_id} is not a Cityscapes class or instance id")
    return instance_ids
