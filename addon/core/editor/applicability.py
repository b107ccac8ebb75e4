"""Which keys of a table have an effect, given its other keys. The panel shows only those."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ....assets.library import is_custom_category
from ....common.images import IMAGE_SUFFIXES
from .document import Document, get_key_names, get_setting
from .schema import KeyPath

_SettingGetter = Callable[[str], Any]
"""Returns the value of a key of the same table."""


def _is_area(get: _SettingGetter) -> bool:
    return get("heading") == "any"


def _is_footage(get: _SettingGetter) -> bool:
    return Path(get("path")).suffix.lower() not in IMAGE_SUFFIXES


_CONDITIONS: dict[str, Callable[[_SettingGetter], object]] = {
    "backgrounds.count": lambda get: _is_footage(get) and not get("each"),
    "backgrounds.each": lambda get: Path(get("path")).is_dir(),
    "layout.occluders.width": lambda get: get("pixels"),
    "regions.inside": lambda get: _is_area(get) and set(get("categories")) != {"person"},
    "regions.yaw": _is_area,
    "regions.jitter": lambda get: not _is_area(get) or get("yaw"),
    "regions.width": lambda get: get("heading") == "lane",
    "regions.queue": lambda get: get("heading") == "lane",
    "regions.bays": lambda get: get("heading") == "bays",
    "models.recolour": lambda get: get("category") and is_custom_category(get("category")),
    "randomize.textures.own_share": lambda get: get("files"),
    "randomize.lights.hdri_share": lambda get: get("hdris"),
    "output.fps": lambda get: get("duration"),
}
"""By dotted key. A key that is not listed always applies."""


def is_key_applicable(document: Document, table_path: KeyPath, key: str) -> bool:
    condition = _CONDITIONS.get(".".join([*get_key_names(table_path), key]))
    return condition is None or bool(condition(lambda other_key: get_setting(document, *table_path, other_key)))
