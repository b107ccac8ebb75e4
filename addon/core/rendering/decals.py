"""Projection of a small texture onto the layout around an instance, such as its ambient occlusion or lamp beam."""

from typing import NamedTuple

import cv2
import numpy as np

from ....common.arrays import Array
from ..geometry import polygons
from ..site.frame_spec import Instance
from ..site.gbuffer import GBuffer


class ImagePatch(NamedTuple):
    """The (h, w) `values` of `image[window]`."""

    window: polygons.ImageSlices
    values: Array


def project_decal(
    gbuffer: GBuffer, instance: Instance, texture: Array, centre_x: float, half_extent: Array, fade_height: float
) -> ImagePatch | None:
    """Project `texture` vertically onto the surfaces of `gbuffer`. Return None if it is outside the image.

    Args:
        gbuffer: The receiving surfaces.
        instance: Its model space is that of the lengths below, which are in metres.
        texture: (h, w) values, with columns along x and rows along y.
        centre_x: The texture is centred at (centre_x, 0).
        half_extent: (2,) half the length and width that the texture covers.
        fade_height: The values fade linearly to 0 at this height.
    """
    camera = gbuffer.camera
    model_corners = polygons.UNIT_BOX_CORNERS * (*2 * half_extent, fade_height) + (centre_x, 0, 0)
    if not gbuffer.layout.terrain.is_flat:  # the ground may fall away from the instance
        model_corners[::2, 2] = -fade_height
    corners = instance.to_world(model_corners)
    window = polygons.compute_bounding_slices(camera, polygons.project_convex_hull(camera, corners))
    if not window:
        return None
    half_size = np.array(texture.shape[1::-1]) / 2
    texel_scale = np.array([*half_size / half_extent, 1])
    world_to_texture = np.linalg.inv(instance.matrix) * texel_scale[:, None]
    offset = np.array([*half_size - 0.5, 0]) - world_to_texture @ instance.position - texel_scale * (centre_x, 0, 0)
    x, y, height = cv2.split(cv2.transform(gbuffer.positions[window], np.c_[world_to_texture, offset]))
    if any(instance.contact.foot_slope):  # an upright person's ground is not the plane z = 0 of its model
        slope_x, slope_y = (instance.contact.foot_slope / texel_scale[:2]).tolist()
        height = height - (slope_x * (x - half_size[0] + 0.5) + slope_y * (y - half_size[1] + 0.5)).astype(np.float32)
    fade = np.clip(1 - abs(height) / fade_height, 0, 1)
    return ImagePatch(window, cv2.remap(texture, x, y, cv2.INTER_LINEAR) * fade)
