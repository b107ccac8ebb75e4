"""Whether the camera of a scene file was measured by the user, or estimated by `setup`."""

import re

from ...addon.core.autocalibration.scene_writer import read_header_comments
from ...addon.core.config.camera import CameraConfig

_ESTIMATED_KEYS = {"size", "focal", "height", "tilt", "roll", "distortion"}
_ESTIMATED_FISHEYE_KEYS = {"model", "principal_point", "field_of_view"}
_ESTIMATE_PATTERN = re.compile(r"The camera height is (\S+) m \(standard error .*? and the tilt is (\S+) degrees")
_ROUNDING_TOLERANCE = 0.06
"""The header has one decimal, and the table two."""


def is_camera_calibrated(scene_text: str, camera: CameraConfig) -> bool:
    """Return False only if `camera` is the one that `setup` wrote into the scene file, and described in its header."""
    estimate = _ESTIMATE_PATTERN.search(read_header_comments(scene_text))
    estimated_keys = _ESTIMATED_KEYS | _ESTIMATED_FISHEYE_KEYS if camera.model == "fisheye" else _ESTIMATED_KEYS
    if estimate is None or camera.height is None or not camera.model_fields_set <= estimated_keys:
        return True
    height, tilt = map(float, estimate.groups())
    return max(abs(camera.height - height), abs(camera.tilt - tilt)) > _ROUNDING_TOLERANCE
