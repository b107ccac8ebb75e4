"""The camera calibration methods of the panel. A document uses one at a time."""

from ..config.camera import FISHEYE_KEYS
from .document import Document, get_value, set_value

CALIBRATION_METHODS = {
    "rectangle": "Click the corners of a ground rectangle with known side lengths, such as a parking bay",
    "points": "Click four or more points and enter their world coordinates",
    "lines": "Trace edges that are parallel in the world, and set one known length",
    "file": "Import a calibration file, or enter the camera parameters manually",
}
"""The description of each method. Except for "file", its name is also its key in the `camera` table."""
_ACTIVE_METHOD_KEY_PATH = ("panel", "method")
_INACTIVE_INPUTS_KEY_PATH = ("panel", "put_by")
"""The stored inputs of the inactive methods, by method name."""
_SHARED_KEYS = ("size", "file", "name", "model", *FISHEYE_KEYS)
_FILE_KEYS = ("unit", "up")
_MIN_POINT_COUNT = 4
_MIN_AXIS_COUNT = 2
_MIN_LINES_PER_AXIS = 2


def get_calibration_method(document: Document) -> str:
    camera_table = document.get("camera", {})
    for method in CALIBRATION_METHODS:
        if method != "file" and method in camera_table:
            return method
    default_method = "file" if camera_table.keys() - {"size", "model", *FISHEYE_KEYS} else "rectangle"
    return get_value(document, _ACTIVE_METHOD_KEY_PATH, default_method)


def set_calibration_method(document: Document, method: str) -> None:
    """Move the inputs of the active method out of the `camera` table, and restore those of `method`."""
    camera_table = document.setdefault("camera", {})
    shared_keys = (*_SHARED_KEYS, *_FILE_KEYS) if "file" in camera_table else _SHARED_KEYS
    previous_method = get_calibration_method(document)
    previous_inputs = {key: camera_table.pop(key) for key in list(camera_table) if key not in shared_keys}
    set_value(document, (*_INACTIVE_INPUTS_KEY_PATH, previous_method), previous_inputs)
    camera_table |= get_value(document, _INACTIVE_INPUTS_KEY_PATH).pop(method, {})
    set_value(document, _ACTIVE_METHOD_KEY_PATH, method)


def describe_missing_input(document: Document) -> str:
    """Return an instruction for the next input that the active method needs, or "" if it can be solved."""
    camera_table = document["camera"]
    method = get_calibration_method(document)
    if method == "rectangle" and "rectangle" not in camera_table:
        return "Draw a rectangle on the ground and enter its side lengths"
    if method == "rectangle" and not all(camera_table["rectangle"].get("sides", (0, 0))):
        return "Enter the two side lengths of the rectangle"
    if "length" in camera_table and "metres" not in camera_table["length"]:
        return "Enter the known length"
    if method == "points":
        points = camera_table.get("points", ())
        if len(points) < _MIN_POINT_COUNT:
            return f"Add {_MIN_POINT_COUNT - len(points)} more point(s); outlier detection needs six or more"
        if len({tuple(point[2:]) for point in points}) < _MIN_POINT_COUNT:
            return "Enter the world coordinates of each point"
    if method == "lines":
        axis_count = sum(len(lines) >= _MIN_LINES_PER_AXIS for lines in camera_table.get("lines", {}).values())
        if axis_count < _MIN_AXIS_COUNT:
            return "Draw two or more lines along each of two axes"
        if not camera_table.keys() & {"length", "height"}:
            return "Draw a known length, or set the camera height"
    if method == "file" and "file" not in camera_table:
        has_scale = bool(camera_table.keys() & {"height", "position", "tvec", "length"})
        if camera_table.get("model") == "fisheye" or camera_table.keys() & FISHEYE_KEYS:
            return "" if has_scale else "Set the height, and a tilt of 90° if the camera looks straight down"
        if not ("focal" in camera_table and has_scale):
            return "Import a calibration file, or set the focal length, height and tilt"
    return ""
