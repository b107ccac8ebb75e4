"""Per-pixel geometry of the layout, without objects."""

from dataclasses import dataclass

import numpy as np

from ....common.arrays import Array, DepthMap, IdMap
from ..geometry.camera import Camera, build_pixel_grid
from .layout.faces import NO_FACE, Layout

FAR_DISTANCE_M = 1e5
"""The depth of the position that is assigned to a pixel whose ray hits no face."""
_STRIP_HEIGHT_PX = 128
"""Rays are cast in strips, to limit the memory of their double-precision directions."""


@dataclass(frozen=True, eq=False)
class GBuffer:
    camera: Camera
    layout: Layout
    face_index: IdMap
    """The index in `layout.faces` of the face at each pixel, or `NO_FACE`."""
    depth: DepthMap
    """As in `Camera.compute_depths`; 0 where there is no face."""
    positions: Array
    """(H, W, 3) world coordinates, in metres."""


def raycast_layout(layout: Layout, camera: Camera) -> GBuffer:
    width, height = camera.size
    face_index = np.empty((height, width), np.int32)
    depth = np.empty((height, width), np.float32)
    positions = np.empty((height, width, 3), np.float32)
    for top in range(0, height, _STRIP_HEIGHT_PX):
        rows = slice(top, top + _STRIP_HEIGHT_PX)
        pixels = build_pixel_grid((width, len(face_index[rows]))) + np.array([0, top])
        rays = camera.compute_rays(pixels)
        distances, face_index[rows] = layout.cast_rays(camera.position, rays)
        if camera.outside_circle_mask is not None:
            face_index[rows][camera.outside_circle_mask[rows]] = NO_FACE
        depth[rows] = np.where(face_index[rows] == NO_FACE, 0, distances)
        positions[rows] = camera.position + rays * np.minimum(distances, FAR_DISTANCE_M)[..., None]
    return GBuffer(camera, layout, face_index, depth, positions)
