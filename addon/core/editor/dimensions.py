"""The dimension of an entry that a gizmo changes: the height of a wall or a box, or the width of a lane."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....common.arrays import Array
from ..geometry.camera import Camera
from .document import get_key_names, get_setting, get_value
from .entry_flags import HIDE_VIEWPORT_KEY, has_flag
from .partial_scene import PartialScene
from .schema import KeyPath

_MIN_SQUARED_SINE = 1e-4
"""Of the angle between a mouse ray and the axis, below which their closest point is unstable."""
_SAMPLES_PER_SEGMENT = 32
_PREFERRED_IMAGE_POSITION = (0.5, 0.6)
"""As fractions of the width and height. A long lane gets its handle near this point, where it is easy to reach."""


@dataclass(frozen=True, eq=False)
class DimensionHandle:
    """A point that moves along an axis with a length of the document.

    Attributes:
        key_path: The key of the length.
        origin: (3,) world position in metres of the handle at length 0.
        axis: (3,) displacement of the handle per metre of the length.
    """

    key_path: KeyPath
    length_m: float
    origin: Array
    axis: Array

    @property
    def position(self) -> Array:
        return self.origin + self.length_m * self.axis

    def compute_length(self, ray_origin: Array, ray_direction: Array) -> float | None:
        """Return the length at which the handle is closest to a ray, or None if the ray is parallel to the axis."""
        normal = np.cross(self.axis, ray_direction)
        if normal @ normal < _MIN_SQUARED_SINE * (self.axis @ self.axis) * (ray_direction @ ray_direction):
            return None
        return float(np.cross(ray_origin - self.origin, ray_direction) @ normal / (normal @ normal))


def find_dimension_handle(partial_scene: PartialScene, entry_path: KeyPath) -> DimensionHandle | None:
    """Return the handle of a visible wall, box or lane, or None for any other entry or without a camera."""
    document, camera = partial_scene.stored_document, partial_scene.solved_camera
    entry = get_value(document, entry_path)
    if not (camera and isinstance(entry, dict)) or has_flag(document, entry_path, HIDE_VIEWPORT_KEY):
        return None
    is_lane = entry.get("heading") == "lane"
    if not (is_lane or get_key_names(entry_path) in (["layout", "walls"], ["layout", "boxes"])):
        return None
    line: BaseGeometry = shapely.LineString(entry.get("pixels") or entry["world"])
    if "pixels" in entry:
        line = partial_scene.terrain.backproject_shape(camera, line)
    if line.length == 0:
        return None
    points = partial_scene.terrain.to_world(shapely.get_coordinates(shapely.remove_repeated_points(line)))
    origin, direction = _find_anchor(points, camera)
    if is_lane:
        width_path = (*entry_path, "width")
        right = np.cross(direction, (0, 0, 1))
        return DimensionHandle(width_path, get_setting(document, *width_path), origin, right / 2)
    base = (0, 0, get_setting(document, *entry_path, "base"))
    return DimensionHandle((*entry_path, "height"), entry["height"], origin + base, np.array([0.0, 0, 1]))


def _find_anchor(polyline: Array, camera: Camera) -> tuple[Array, Array]:
    """Return the point of an (N, 3) polyline that appears nearest the preferred position, and its unit tangent."""
    samples = np.linspace(polyline[:-1], polyline[1:], _SAMPLES_PER_SEGMENT, axis=1).reshape(-1, 3)
    offsets_px = camera.project_points(samples) - np.multiply(camera.size, _PREFERRED_IMAGE_POSITION)
    index = np.nan_to_num(np.linalg.norm(offsets_px, axis=1), nan=np.inf).argmin()
    edge = np.diff(polyline, axis=0)[index // _SAMPLES_PER_SEGMENT]
    return samples[index], edge / np.linalg.norm(edge)
