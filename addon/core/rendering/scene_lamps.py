"""The light that point, spot and area lamps give the layout, by Cycles' definitions of their power and falloff."""

import numpy as np

from ....common.arrays import Array, Points3D, Vector
from ..config.light import LampConfig
from ..geometry.camera import rotation_from_euler_zyx
from ..site.frame_spec import Light, Lighting, to_vector

_MIN_SHADOW_CONTRAST = 0.01
"""A lamp that provides a smaller fraction of the light around an object casts no visible shadow of it."""
_MAX_ANGULAR_DIAMETER_DEG = 45.0
_MIN_DISTANCE_M = 0.01
_MIN_SPOT_BLEND = 1e-4
_MAX_FOCUSED_SPREAD_DEG = 179.9
_UP = np.array([0.0, 0.0, 1.0])


def compute_lamp_irradiance(lamp: LampConfig, positions: Points3D, normals: Array) -> Array:
    """Compute the (N, 3) linear RGB of white surfaces at (N, 3) `positions` with unit `normals`, without occlusion.

    An area lamp is approximated by a disc of the same area.
    """
    rays = positions - lamp.position
    distances = np.maximum(np.linalg.norm(rays, axis=1), _MIN_DISTANCE_M)
    directions = rays / distances[:, None]
    axis_cosines = directions @ -rotation_from_euler_zyx(*np.radians(lamp.rotation[::-1]))[:, 2]
    if lamp.type == "area":
        intensities = lamp.power / np.pi * _compute_spread_factors(lamp, axis_cosines)
    elif lamp.type == "spot":
        intensities = lamp.power / (4 * np.pi) * _compute_spot_factors(lamp, axis_cosines)
    else:
        intensities = np.full(len(positions), lamp.power / (4 * np.pi))
    incidence_cosines = np.maximum(-np.sum(directions * normals, axis=1), 0)
    irradiances = intensities * incidence_cosines / (distances**2 + _get_radius(lamp) ** 2)
    return np.outer(irradiances / np.pi, lamp.colour)


def list_shadow_lights(lighting: Lighting, box_corners: Points3D) -> dict[int, Light]:
    """Return the lights that cast a visible shadow of an object with (8, 3) `box_corners`.

    A key is an index in `lighting.lights`, continued by `lighting.lamps`. A lamp is converted to a point light.
    """
    lights = {index: light for index, light in enumerate(lighting.lights) if light.casts_shadow}
    if not lighting.lamps:
        return lights
    centre = box_corners.mean(axis=0)
    points = np.vstack([box_corners, centre])
    levels = np.array([_compute_peak_level(lamp, points) for lamp in lighting.lamps])
    min_level = _MIN_SHADOW_CONTRAST * max(*lighting.white_level, levels.max())
    for index, (lamp, level) in enumerate(zip(lighting.lamps, levels, strict=True), len(lighting.lights)):
        if lamp.casts_shadow and level > min_level:
            lights[index] = _convert_to_point_light(lamp, to_vector(centre))
    return lights


def _compute_peak_level(lamp: LampConfig, points: Points3D) -> float:
    """Return the largest value of a horizontal white surface at one of `points`."""
    return float(compute_lamp_irradiance(lamp, points, _UP).max())


def _convert_to_point_light(lamp: LampConfig, viewpoint: Vector) -> Light:
    distance = np.linalg.norm(np.subtract(lamp.position, viewpoint))
    angular_diameter = min(float(np.degrees(2 * np.arctan2(_get_radius(lamp), distance))), _MAX_ANGULAR_DIAMETER_DEG)
    return Light(lamp.position, lamp.colour, angular_diameter, is_sun=False)


def _get_radius(lamp: LampConfig) -> float:
    if lamp.type != "area":
        return lamp.radius
    area = lamp.size[0] * lamp.size[1] * (np.pi / 4 if lamp.shape == "ellipse" else 1)
    return float(np.sqrt(area / np.pi))


def _compute_spot_factors(lamp: LampConfig, axis_cosines: Array) -> Array:
    edge_cosine = np.cos(np.radians(lamp.spot_size / 2))
    blend_width = (1 - edge_cosine) * max(lamp.spot_blend, _MIN_SPOT_BLEND)
    ramp = np.clip((axis_cosines - edge_cosine) / blend_width, 0, 1)
    return ramp**2 * (3 - 2 * ramp)


def _compute_spread_factors(lamp: LampConfig, axis_cosines: Array) -> Array:
    """Return the intensity of an area lamp relative to the axial intensity with a spread of 180 degrees."""
    cosines = np.clip(axis_cosines, 0, 1)
    if lamp.spread > _MAX_FOCUSED_SPREAD_DEG:
        return cosines
    half_spread = np.radians(lamp.spread / 2)
    sines = np.sqrt(1 - cosines**2)
    return np.maximum(np.tan(half_spread) * cosines - sines, 0) / (np.tan(half_spread) - half_spread)
