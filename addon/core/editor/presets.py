"""Saved presets: whole tables of a document as JSON, which apply to any other scene."""

import json

from ....common.images import limit_size
from .backdrop import MAX_PHOTO_SIDE_PX
from .document import Document, get_value, set_value

PRESET_TABLES = ("randomize", "weather", "output")
_OUTPUT_SIZE_KEY_PATH = ("output", "size")


def serialize_table(document: Document, table_name: str) -> str:
    return json.dumps(document.get(table_name, {}))


def restore_table(document: Document, table_name: str, table_json: str) -> None:
    """Replace a table, so that the keys which the preset lacks get their defaults."""
    document[table_name] = json.loads(table_json)
    if table_name == "output":
        fit_output_size(document)


def fit_output_size(document: Document) -> None:
    """Give the output size the aspect ratio of the photo, at the same width. If it is not set, limit a large photo."""
    if not (camera_size := get_value(document, ("camera", "size"))):
        return
    camera_width, camera_height = camera_size
    if output_size := get_value(document, _OUTPUT_SIZE_KEY_PATH):
        output_size[1] = round(output_size[0] * camera_height / camera_width)
    elif max(camera_size) > MAX_PHOTO_SIDE_PX:
        set_value(document, _OUTPUT_SIZE_KEY_PATH, list(limit_size(camera_size, MAX_PHOTO_SIDE_PX)))
