"""The geometry of the sun gizmo, a vertical pole with its shadow, and the keys that dragging it sets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ....common.arrays import Array
from ..randomization.lighting import angles_to_direction, direction_to_angles
from .document import Document, get_setting, get_value, set_value
from .partial_scene import PartialScene
from .strokes import build_reference_stroke

MIN_ELEVATION_DEG = 5.0
_MAX_ELEVATION_DEG = 90.0
_POLE_HEIGHT_PER_IMAGE_HEIGHT = 0.2
_MAX_POLE_HEIGHT_PER_CAMERA_HEIGHT = 0.5
_MIN_RAY_DESCENT = 1e-3
_ANGLE_DECIMALS = 1


@dataclass(frozen=True, eq=False)
class SunPole:
    """A pole with its (3,) `base` on the ground, and a level shadow. Lengths are in metres, and angles in degrees."""

    base: Array
    height: float

    @classmethod
    def from_partial_scene(cls, partial_scene: PartialScene) -> Self:
        """Build a pole at the reference figures, with about the same size in any photo."""
        camera = partial_scene.camera
        pixels = build_reference_stroke(partial_scene.document, camera).pixels
        base = partial_scene.terrain.to_world(partial_scene.terrain.backproject_points(camera, pixels))[0]
        image_height_m = np.linalg.norm(base - camera.position) * camera.size[1] / camera.focal[1]
        max_height = _MAX_POLE_HEIGHT_PER_CAMERA_HEIGHT * (camera.position[2] - base[2])
        return cls(base, float(min(_POLE_HEIGHT_PER_IMAGE_HEIGHT * image_height_m, max_height)))

    @property
    def top(self) -> Array:
        return self.base + np.array([0, 0, self.height])

    def compute_shadow_tip(self, azimuth: float, elevation: float) -> Array:
        direction = angles_to_direction(azimuth, max(elevation, MIN_ELEVATION_DEG))
        return self.top - direction * self.height / direction[2]

    def compute_sun_angles(self, ray_origin: Array, ray_direction: Array) -> tuple[float, float]:
        """Return the azimuth and elevation at which the tip of the shadow is on a ray with a unit direction."""
        distance = (ray_origin[2] - self.base[2]) / max(-ray_direction[2], _MIN_RAY_DESCENT)
        x, y, _ = self.base - (ray_origin + distance * ray_direction)
        azimuth, elevation = direction_to_angles(np.array([x, y, self.height]))
        return round(azimuth, _ANGLE_DECIMALS), round(max(elevation, MIN_ELEVATION_DEG), _ANGLE_DECIMALS)


def get_stored_sun_angles(document: Document) -> tuple[float, float]:
    """Return the azimuth and elevation of the first of `[[light.suns]]`, or else of the built-in sun."""
    if sun_table := get_value(document, ("light", "suns", 0)):
        return sun_table["azimuth"], sun_table["elevation"]
    return get_setting(document, "light", "azimuth"), get_setting(document, "light", "elevation")


def set_stored_sun_angles(document: Document, azimuth: float, elevation: float) -> None:
    """Set the angles that `get_stored_sun_angles` returns.

    Random lights ignore the direction of the built-in sun, so their ranges are centred on it too.
    """
    angles = {"azimuth": azimuth, "elevation": elevation}
    if sun_table := get_value(document, ("light", "suns", 0)):
        sun_table.update(angles)
        return
    jitter = get_setting(document, "randomize", "lights", "jitter")
    ranges = {
        "azimuth": np.array([azimuth - jitter, azimuth + jitter]),
        "elevation": np.clip([elevation - jitter / 2, elevation + jitter / 2], MIN_ELEVATION_DEG, _MAX_ELEVATION_DEG),
    }
    for key, angle in angles.items():
        set_value(document, ("light", key), angle)
        set_value(document, ("randomize", "lights", key), ranges[key].round(_ANGLE_DECIMALS).tolist())
