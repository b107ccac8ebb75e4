"""The names under which the panel shows the entries of a document."""

import re
from pathlib import Path

from .choice_labels import get_choice_label
from .document import Document, get_setting, get_value, parse_key_path
from .entry_flags import ENTRY_LISTS, HIDE_RENDER_KEY, TITLE_KEY, has_flag
from .schema import KeyPath
from .strokes import find_entry_tool

_ARRAY_NAMES = [".".join(map(str, key_path)) for key_paths in ENTRY_LISTS.values() for key_path in key_paths]
_ENTRY_REFERENCE_PATTERN = re.compile(rf"(?<![\w./\\])({'|'.join(map(re.escape, _ARRAY_NAMES))})\.(\d+)\b\.?")
"""Matches "regions.2", as error messages refer to the second entry of a scene file."""


def get_entry_title(document: Document, key_path: KeyPath) -> str:
    """Return the title that the user has set, or else one that describes the entry."""
    entry = get_value(document, key_path, {})
    if title := entry.get(TITLE_KEY):
        return title
    if "path" in entry:
        return Path(entry["path"]).name
    if key_path[0] == "populations":
        return get_choice_label(entry["category"])
    if key_path[:2] == ("layout", "meshes"):
        return entry.get("name") or "Mesh"
    if key_path[0] == "regions" and get_setting(document, *key_path, "heading") == "any":
        category_labels = map(get_choice_label, get_setting(document, *key_path, "categories"))
        label = f"{', '.join(category_labels)} Region"
    else:
        label = find_entry_tool(document, key_path).label
    return f"{label} {key_path[-1] + 1}" if isinstance(key_path[-1], int) else label


def replace_entry_references(message: str, document: Document) -> str:
    """Replace each reference such as "regions.2" in an error message with the title of the entry.

    The one-based numbers count only the entries of `document` that are not excluded from the dataset.
    """

    def format_reference(match: re.Match[str]) -> str:
        array_path = parse_key_path(match[1])
        entry_paths = [(*array_path, index) for index in range(len(get_value(document, array_path, ())))]
        included_paths = [path for path in entry_paths if not has_flag(document, path, HIDE_RENDER_KEY)]
        if not 0 < int(match[2]) <= len(included_paths):
            return match[0]
        separator = ", " if match[0].endswith(".") else ""  # the name of a key follows
        return f"'{get_entry_title(document, included_paths[int(match[2]) - 1])}'{separator}"

    return _ENTRY_REFERENCE_PATTERN.sub(format_reference, message)
