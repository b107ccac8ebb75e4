"""Operations on a document: the tables of a scene file as JSON data, possibly incomplete, plus a `panel` table."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ....common.errors import SitesynthError, format_unknown_name
from ..config.randomization import PRESETS
from ..config.schema import SCENE_FORMAT_VERSION, LightConfig, SceneConfig
from .schema import KeyPath, get_key_schema, list_path_keys

Document = dict[str, Any]
"""A document or one of its tables. It uses scene file keys, which may differ from the config field names."""
_MUTUALLY_EXCLUSIVE_KEYS = {
    "camera": {"height", "position", "length"},
    "occluders": {"foot", "distance"},
    "models": {"unit", "length", "height"},
}
"""By table name: the keys of which at most one may be set."""


def create_document() -> Document:
    return {"format": SCENE_FORMAT_VERSION, "light": {"match": LightConfig().match_background}}


def convert_scene_to_document(scene: SceneConfig) -> Document:
    """Return a document with the explicitly set keys of `scene`, with shorthand values expanded."""
    return create_document() | scene.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def get_scene_tables(document: Document) -> Document:
    """Return `document` without its `panel` table."""
    return {name: table for name, table in document.items() if name != "panel"}


def parse_key_path(text: str) -> KeyPath:
    """Convert "regions.0.width" to ("regions", 0, "width")."""
    return tuple(int(part) if part.isdigit() else part for part in text.split("."))


def format_key_path(key_path: KeyPath) -> str:
    return ".".join(map(str, key_path))


def get_key_names(key_path: KeyPath) -> list[str]:
    """Return `key_path` without its list indices."""
    return [part for part in key_path if isinstance(part, str)]


def get_value(document: Document, key_path: KeyPath, default: Any = None) -> Any:
    value: Any = document
    try:
        for part in key_path:
            value = value[part]
    except (KeyError, IndexError, TypeError):
        return default
    return value


def get_setting(document: Document, *key_path: str | int) -> Any:
    """Return the value at `key_path`, or the schema's default if it is not set."""
    return get_value(document, key_path, get_key_schema(*get_key_names(key_path)).default)


def set_value(document: Document, key_path: KeyPath, value: Any) -> None:
    """Set the value at `key_path`, creating parent tables and deleting keys that are mutually exclusive with it."""
    parent_path, key = key_path[:-1], key_path[-1]
    parent: Any = document
    for part in parent_path:
        parent = parent.setdefault(part, {}) if isinstance(part, str) else parent[part]
    table_name = ["", *get_key_names(parent_path)][-1]
    exclusive_keys = _MUTUALLY_EXCLUSIVE_KEYS.get(table_name, set())
    if key in exclusive_keys:
        for other_key in exclusive_keys - {key}:
            parent.pop(other_key, None)
    parent[key] = value


def append_value(document: Document, key_path: KeyPath, value: Any) -> KeyPath:
    """Append `value` to the list at `key_path`, and return the key path of the new entry."""
    entries = [*get_value(document, key_path, ()), value]
    set_value(document, key_path, entries)
    return (*key_path, len(entries) - 1)


def delete_value(document: Document, key_path: KeyPath) -> None:
    """Delete the value at `key_path` if there is one, and any parent lists and tables that become empty."""
    if key_path and get_value(document, key_path) is not None:
        parent = get_value(document, key_path[:-1])
        del parent[key_path[-1]]
        if not parent:
            delete_value(document, key_path[:-1])


def apply_preset(document: Document, name: str) -> None:
    """Apply a randomization preset. Values left by another preset are reset; other custom values are kept."""
    if name not in PRESETS:
        raise SitesynthError(format_unknown_name("preset", name, PRESETS))
    for preset_name in PRESETS:
        for key_path, value in _iter_preset_values(preset_name):
            if key_path[-1] != "enabled" and get_value(document, key_path) == value:
                delete_value(document, key_path)
    for key_path, value in _iter_preset_values(name):
        set_value(document, key_path, value)


def compute_digest(value: object) -> str:
    """Return the SHA-256 hex digest of a JSON-serializable value."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def map_paths(document: Document, transform: Callable[[str], str]) -> Document:
    """Return a copy of `document` with `transform` applied to each file path. Other values are shared, not copied."""

    def map_value(value: Any, key_names: tuple[str, ...]) -> Any:
        if isinstance(value, list):
            return [map_value(item, key_names) for item in value]
        if not key_names:
            return transform(value)
        key = key_names[0]
        return value | {key: map_value(value[key], key_names[1:])} if key in value else value

    for key_names in list_path_keys():
        document = map_value(document, key_names)
    return document


def make_paths_relative(document: Document, directory: Path) -> Document:
    """Return a copy of `document` with POSIX-style file paths relative to `directory`."""

    def make_relative(path: str) -> str:
        try:
            return Path(os.path.relpath(path, directory)).as_posix()
        except ValueError:  # the path is on another Windows drive
            return path

    return map_paths(document, make_relative)


def _iter_preset_values(name: str) -> Iterator[tuple[KeyPath, Any]]:
    """Yield the key path and value of each setting of a preset, with shorthand values expanded."""
    for table_name, table in PRESETS[name].items():
        settings = table if isinstance(table, dict) else {"enabled": table}
        for key, value in settings.items():
            tuple_length = get_key_schema("randomize", table_name, key).tuple_length
            yield ("randomize", table_name, key), [value] * tuple_length if tuple_length else value
