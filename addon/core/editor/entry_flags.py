"""The title and the visibility flags of the entries of a document, which the panel's lists edit."""

from collections.abc import Collection
from typing import Any

from ..config.schema import SceneConfig
from .document import Document, delete_value, get_value, set_value
from .schema import KeyPath

TITLE_KEY = "title"
HIDE_VIEWPORT_KEY = "hide_viewport"
"""Set on an entry that is not drawn in the viewport. It does not affect the dataset."""
HIDE_RENDER_KEY = "hide_render"
"""Set on an entry that is excluded from the dataset."""
FLAG_KEYS = (HIDE_VIEWPORT_KEY, HIDE_RENDER_KEY)

ENTRY_LISTS: dict[str, tuple[KeyPath, ...]] = {
    "backgrounds": (("backgrounds",),),
    "areas": (("remove",), ("ignore",)),
    "layout": tuple(("layout", key) for key in ("ground", "walls", "boxes", "occluders", "meshes")),
    "regions": (("regions",),),
    "populations": (("populations",),),
    "models": (("models",),),
}
"""By the name of a list in the panel: the key paths of the tables, or arrays of tables, that it shows."""


def list_entry_paths(document: Document, list_name: str) -> list[KeyPath]:
    """Return the key paths of the entries of one of `ENTRY_LISTS`."""
    entry_paths: list[KeyPath] = []
    for key_path in ENTRY_LISTS[list_name]:
        value = get_value(document, key_path, [])
        entry_paths += [(*key_path, index) for index in range(len(value))] if isinstance(value, list) else [key_path]
    return entry_paths


def copy_titles(scene: SceneConfig, document: Document) -> None:
    """Add the titles of the entries of `scene`, which its dump omits, to the `document` that was made from it."""
    for list_name in ENTRY_LISTS:
        for key_path in list_entry_paths(document, list_name):
            config: Any = scene
            for part in key_path:
                config = config[part] if isinstance(part, int) else getattr(config, part)
            if config.title:
                set_value(document, (*key_path, TITLE_KEY), config.title)


def has_flag(document: Document, key_path: KeyPath, flag_key: str) -> bool:
    return bool(get_value(document, (*key_path, flag_key)))


def filter_entries(
    document: Document, excluding_flag: str, removed_keys: Collection[str] = (TITLE_KEY, *FLAG_KEYS)
) -> Document:
    """Return `document` without the entries that have `excluding_flag`, and without `removed_keys` in the others.

    The values inside the entries are shared, not copied.
    """
    filtered_document = {name: dict(table) if isinstance(table, dict) else table for name, table in document.items()}
    for key_paths in ENTRY_LISTS.values():
        for key_path in key_paths:
            if not (value := get_value(document, key_path)):
                continue
            entries = [
                {key: item for key, item in entry.items() if key not in removed_keys}
                for entry in (value if isinstance(value, list) else [value])
                if not entry.get(excluding_flag)
            ]
            if entries:
                set_value(filtered_document, key_path, entries if isinstance(value, list) else entries[0])
            else:
                delete_value(filtered_document, key_path)
    return filtered_document
