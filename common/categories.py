"""Category ids, category name synonyms and the Cityscapes class table. Imports only the standard library."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

CATEGORY_IDS = {"car": 1, "person": 2, "van": 3, "lorry": 4, "bus": 5, "motorcycle": 6, "bicycle": 7}
"""The built-in categories. Their ids never change. Any other category is custom, and has an id in each dataset."""
CATEGORY_NAMES = {category_id: name for name, category_id in CATEGORY_IDS.items()}
RIDDEN_CATEGORIES = ("motorcycle", "bicycle")
CATEGORY_SYNONYMS = {"pedestrian": "person", "truck": "lorry", "motorbike": "motorcycle"}
MAX_CUSTOM_CATEGORIES = 200
"""In a scene or dataset. A semantic mask stores category ids in 8 bits."""
MAX_CATEGORY_NAME_LENGTH = 64

_EXPORTED_NAMES = {"lorry": "truck"}
_RESERVED_NAMES = ("clutter", "shape", "unknown", "background", "dontcare")
"""The kinds of models that have no category, class 0 of semantic maps, and the type of KITTI's ignore regions."""

# By id from 1, ten to a line. An empty name is an id that COCO's detection task does not use.
_COCO_CATEGORY_ROWS = (
    "person,bicycle,car,motorcycle,airplane,bus,train,lorry,boat,traffic light",
    "fire hydrant,,stop sign,parking meter,bench,bird,cat,dog,horse,sheep",
    "cow,elephant,bear,zebra,giraffe,,backpack,umbrella,,",
    "handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove",
    "skateboard,surfboard,tennis racket,bottle,,wine glass,cup,fork,knife,spoon",
    "bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut",
    "cake,chair,couch,potted plant,bed,,dining table,,,toilet",
    ",tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster",
    "sink,refrigerator,,book,clock,vase,scissors,teddy bear,hair drier,toothbrush",
)
COCO_CATEGORY_NAMES = {
    category_id: name for category_id, name in enumerate(",".join(_COCO_CATEGORY_ROWS).split(","), 1) if name
}
"""The normalized names of the 80 categories of the COCO dataset."""
CATEGORY_ID_SCHEMES = ("dataset", "ultralytics", "coco", "sitesynth")
"""The ways in which a results file without category names may number the categories."""


def assign_category_ids(names: Iterable[str]) -> dict[str, int]:
    """Return {name: id}, with the ids of CATEGORY_IDS, and the next unused ids for other names."""
    unused_ids = count(max(CATEGORY_NAMES) + 1)
    return {name: CATEGORY_IDS.get(name) or next(unused_ids) for name in names}


def list_custom_categories(names: Iterable[str]) -> list[str]:
    """Return the distinct names that are not built in, sorted, which is the order of their ids."""
    return sorted(set(names).difference(CATEGORY_IDS))


def sort_categories(names: Iterable[str]) -> list[str]:
    """Return the distinct names in order of id: the built-in categories, and then the custom ones."""
    unique_names = set(names)
    return [name for name in CATEGORY_IDS if name in unique_names] + list_custom_categories(unique_names)


def get_exported_name(category: str) -> str:
    """Return the name of a category for other tools, which use COCO's "truck" for "lorry"."""
    return _EXPORTED_NAMES.get(category, category)


def list_exported_names(categories: Sequence[str]) -> list[str]:
    """Apply `get_exported_name`, except where that would give two classes of an edited dataset the same name."""
    return [name if get_exported_name(name) in categories else get_exported_name(name) for name in categories]


def parse_category(text: str) -> str:
    """Return the normalized name of a built-in or custom category. Raise ValueError if it cannot be a name."""
    name = normalize_category(text)
    if not 0 < len(name) <= MAX_CATEGORY_NAME_LENGTH:
        raise ValueError(f"a category name must have 1 to {MAX_CATEGORY_NAME_LENGTH} characters, got {len(name)}")
    if any(unicodedata.category(character) in ("Cc", "Cs", "Cn") for character in name):
        raise ValueError(f"a category name must have no control or unassigned characters, got {text!r}")
    if name in _RESERVED_NAMES:
        raise ValueError(f"'{name}' is reserved, and cannot be the name of a category")
    return name


def normalize_category(name: str) -> str:
    """Return the canonical form of a category name: lower case, single spaces between words, synonyms resolved."""
    words = unicodedata.normalize("NFKC", name).lower().replace("_", " ").split()
    normalized_name = " ".join(words).rstrip(". ")
    return CATEGORY_SYNONYMS.get(normalized_name, normalized_name)


class CityscapesClass(NamedTuple):
    """A row of the Cityscapes class table.

    Attributes:
        id: The value in `labelIds` files.
        name: The official name, which is not normalized.
        colour: The 8-bit (red, green, blue) value in `color` files.
        train_id: The value in `labelTrainIds` files, or None for a class that is not evaluated.
    """

    id: int
    name: str
    colour: tuple[int, int, int]
    train_id: int | None = None

    @property
    def has_instances(self) -> bool:
        return self.id >= CITYSCAPES_FIRST_INSTANCE_CLASS_ID


CITYSCAPES_CLASSES = (
    CityscapesClass(0, "unlabeled", (0, 0, 0)),
    CityscapesClass(1, "ego vehicle", (0, 0, 0)),
    CityscapesClass(2, "rectification border", (0, 0, 0)),
    CityscapesClass(3, "out of roi", (0, 0, 0)),
    CityscapesClass(4, "static", (0, 0, 0)),
    CityscapesClass(5, "dynamic", (111, 74, 0)),
    CityscapesClass(6, "ground", (81, 0, 81)),
    CityscapesClass(7, "road", (128, 64, 128), train_id=0),
    CityscapesClass(8, "sidewalk", (244, 35, 232), train_id=1),
    CityscapesClass(9, "parking", (250, 170, 160)),
    CityscapesClass(10, "rail track", (230, 150, 140)),
    CityscapesClass(11, "building", (70, 70, 70), train_id=2),
    CityscapesClass(12, "wall", (102, 102, 156), train_id=3),
    CityscapesClass(13, "fence", (190, 153, 153), train_id=4),
    CityscapesClass(14, "guard rail", (180, 165, 180)),
    CityscapesClass(15, "bridge", (150, 100, 100)),
    CityscapesClass(16, "tunnel", (150, 120, 90)),
    CityscapesClass(17, "pole", (153, 153, 153), train_id=5),
    CityscapesClass(18, "polegroup", (153, 153, 153)),
    CityscapesClass(19, "traffic light", (250, 170, 30), train_id=6),
    CityscapesClass(20, "traffic sign", (220, 220, 0), train_id=7),
    CityscapesClass(21, "vegetation", (107, 142, 35), train_id=8),
    CityscapesClass(22, "terrain", (152, 251, 152), train_id=9),
    CityscapesClass(23, "sky", (70, 130, 180), train_id=10),
    CityscapesClass(24, "person", (220, 20, 60), train_id=11),
    CityscapesClass(25, "rider", (255, 0, 0), train_id=12),
    CityscapesClass(26, "car", (0, 0, 142), train_id=13),
    CityscapesClass(27, "truck", (0, 0, 70), train_id=14),
    CityscapesClass(28, "bus", (0, 60, 100), train_id=15),
    CityscapesClass(29, "caravan", (0, 0, 90)),
    CityscapesClass(30, "trailer", (0, 0, 110)),
    CityscapesClass(31, "train", (0, 80, 100), train_id=16),
    CityscapesClass(32, "motorcycle", (0, 0, 230), train_id=17),
    CityscapesClass(33, "bicycle", (119, 11, 32), train_id=18),
)
"""Indexed by class id."""
CITYSCAPES_CLASS_IDS = {row.name: row.id for row in CITYSCAPES_CLASSES}
CITYSCAPES_FIRST_INSTANCE_CLASS_ID = CITYSCAPES_CLASS_IDS["person"]
"""This class and all later ones have instances."""
CITYSCAPES_IDS_PER_CLASS = 1000


def find_cityscapes_class(category: str) -> CityscapesClass:
    """Return the class as which Cityscapes labels a category: its namesake, "car" for a van, or else "dynamic"."""
    name = "car" if category == "van" else get_exported_name(category)
    return CITYSCAPES_CLASSES[CITYSCAPES_CLASS_IDS.get(name, CITYSCAPES_CLASS_IDS["dynamic"])]


def get_cityscapes_class_id(instance_id: int) -> int:
    """Return the class of a value in an `instanceIds` file.

    An instance has the value `class_id * 1000 + index`. Groups and classes without instances have the class id itself.
    """
    return instance_id // CITYSCAPES_IDS_PER_CLASS or instance_id
