"""What a camera tells about the boxes of objects that stand on the ground.

Boxes are (..., 4) left, top, width and height, measured from the corner of the image. In a pinhole image objects stand
upright. In a fisheye image they stand radially, with their feet towards the point below the camera.
"""

import numpy as np

from ....common.arrays import Array, Boxes, Mask, Points2D
from .camera import Camera

EDGE_MIDPOINTS = np.array([(0, 0.5), (0.5, 0), (1, 0.5), (0.5, 1)])
"""Left, top, right and bottom, as fractions of a box."""
_EDGE_NORMALS = 2 * EDGE_MIDPOINTS - 1
_DOWNWARD_STEP = np.array([0, 0, -1e-3])


def corners_to_box(corners: Array) -> Boxes:
    """Convert (left, top, right, bottom) in the pixel coordinates of `Camera` to a (1, 4) box."""
    return np.concatenate([corners[:2] + 0.5, corners[2:] - corners[:2]])[None]


def compute_base_pixels(camera: Camera, boxes: Boxes) -> Points2D:
    """Estimate the (..., 2) pixels at which the objects touch the ground."""
    half_sizes = boxes[..., 2:] / 2
    centres = boxes[..., :2] + half_sizes - 0.5
    if not camera.fisheye:
        return centres + half_sizes * (0, 1)
    directions = camera.project_points(camera.position + camera.compute_rays(centres) + _DOWNWARD_STEP) - centres
    relative_lengths = abs(directions / np.maximum(half_sizes, 0.5)).max(axis=-1, keepdims=True)
    offsets = directions / np.maximum(relative_lengths, 1e-9)
    # An object below the camera covers its own base.
    nadir = camera.project_points(camera.position + _DOWNWARD_STEP)
    covers_nadir = (abs(nadir - centres) < half_sizes).all(axis=-1, keepdims=True)
    return centres + np.where(covers_nadir, 0, offsets)


def compute_nearness(camera: Camera, boxes: Boxes) -> Array:
    """Compute (...) values that are larger for nearer objects."""
    if not camera.fisheye:
        return boxes[..., 1] + boxes[..., 3]
    return -camera.compute_rays(compute_base_pixels(camera, boxes))[..., 2]


def find_border_edges(camera: Camera, boxes: Boxes, margin_px: float) -> Mask:
    """Check which of the (N, 4) left, top, right and bottom edges are near the image border or the image circle."""
    top_lefts, sizes = boxes[:, :2], boxes[:, 2:]
    is_at_border = np.hstack([top_lefts, camera.size - top_lefts - sizes]) < margin_px
    if camera.fisheye:
        probes = top_lefts[:, None] + EDGE_MIDPOINTS * sizes[:, None] + margin_px * _EDGE_NORMALS - 0.5
        is_at_border |= ~camera.contains_pixels(probes)
    return is_at_border
