"""Cameras, lights and measurements for the tests of rendered images."""

import numpy as np

from sitesynth.addon.core.site.frame_spec import SUN_DISTANCE_M, Light
from sitesynth.assets import skies
from sitesynth.assets.colour import srgb_to_linear

POLE_CAMERA = {"size": [320, 180], "focal": 420, "height": 6, "tilt": 22}
ROAD_CAMERA = {"size": [320, 240], "focal": 400, "height": 4, "tilt": 12}
OVERHEAD_CAMERA = {"height": 20, "tilt": 90}
"""With the defaults of `build_site`, a pixel covers 2 cm of ground and +X points right."""
ASPHALT_LEVEL = 40
MID_GREY_LEVEL = 188
"""The sRGB level of 0.5 in linear RGB."""


def build_sun(direction, angular_diameter=0.5):
    position = np.array(direction) / np.linalg.norm(direction) * SUN_DISTANCE_M
    return Light(tuple(position), (1.0, 1.0, 1.0), angular_diameter)


def build_sunny_hdri_image(azimuth, elevation):
    """Build a uniform sky of radiance 1, with a one-pixel sun that gives the ground three times its irradiance."""
    azimuth, elevation = np.radians([azimuth, elevation])
    direction = np.array([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    solid_angle = (2 * np.pi / skies.SKY_WIDTH_PX) * (np.pi / skies.SKY_HEIGHT_PX) * np.cos(elevation)
    image = np.ones((skies.SKY_HEIGHT_PX, skies.SKY_WIDTH_PX, 3))
    image.reshape(-1, 3)[(skies.PIXEL_DIRECTIONS @ direction).argmax()] = 3 * np.pi / solid_angle / np.sin(elevation)
    return image


def get_pixel(frame, point):
    """Return the 8-bit RGB of a rendered frame at the projection of a world point."""
    x, y = frame.spec.camera.project_points(point).round().astype(int)
    return frame.image[y, x]


def get_linear_pixel(frame, point):
    return srgb_to_linear(get_pixel(frame, point))
