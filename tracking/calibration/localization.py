"""The measurement model: from a box to the ground position of the object's centre.

Each edge of a box spans a plane with the optical centre, and the object touches that plane. For a convex shape of
known yaw, this is one linear equation in the position. Four edges leave two residuals, which measure the size.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...addon.core.geometry.camera import Camera
from ...addon.core.geometry.image_boxes import compute_base_pixels
from ...common.arrays import Array, Boxes, Mask
from ...common.images import ImageSize
from .known_scale import measure_ground_lengths
from .observations import compute_box_centres, sample_edge_points
from .size_priors import SizePrior

_TANGENT_FRACTIONS = np.array([0.25, 0.75])
"""The two points through which an edge is linearized, since lens distortion bends it."""
_EDGE_STD_PX = 0.9
_DETECTOR_IMAGE_SIDE_PX = 960
_HIDDEN_EDGE_STD = 0.6
_NEIGHBOUR_EDGE_STD = 0.12
"""These two are relative to the size of the box. The hidden part may also be the outermost on an adjacent edge."""
_MIN_RESOLVED_SIDE_PX = 24
_MIN_RESOLVED_PX_PER_M = 1.25
"""Of ground along the view."""
_MIN_BOX_SIDE_PX = 1.0
_MIN_DEPTH_M = 0.2
_RELATIVE_RIDGE = 1e-9


class BoxPadding(NamedTuple):
    """By how much a detector's boxes systematically exceed the objects, in total over two opposite edges.

    A padding in proportion to the box is the same as larger objects, and is part of `SizePrior.site_variation`.
    """

    width_px: float = 0
    height_px: float = 0

    def remove_padding(self, boxes: Boxes) -> Boxes:
        """Shrink (..., 4) boxes about their centres."""
        sizes = np.maximum(boxes[..., 2:] - self, _MIN_BOX_SIDE_PX)
        return np.concatenate([boxes[..., :2] + (boxes[..., 2:] - sizes) / 2, sizes], axis=-1)


@dataclass(frozen=True, eq=False)
class Localization:
    """The fit of a shape to (..., N) boxes.

    Attributes:
        positions: (..., N, 2) x and y of the centre of the footprint, in metres.
        precisions: (..., N, 2, 2) the inverse covariances of `positions`.
        edge_errors: (..., N, 4) by how many standard deviations the shape lies inside each edge of its box.
    """

    positions: Array
    precisions: Array
    edge_errors: Array


class BoxFrusta:
    """The four planes through the edges of (..., N) boxes.

    Args:
        camera: The camera in whose pixels the boxes are.
        boxes: (..., N, 4) left, top, width and height, without padding.
        edge_stds: (..., N, 4) see `compute_edge_stds`.
    """

    def __init__(self, camera: Camera, boxes: Boxes, edge_stds: Array) -> None:
        self._camera = camera
        rays = camera.compute_camera_rays(sample_edge_points(boxes, _TANGENT_FRACTIONS) - 0.5)
        midpoints = (rays[..., 0, :] + rays[..., 1, :]) / 2
        camera_normals = np.cross(rays[..., 0, :], rays[..., 1, :])
        # In units of the box, the errors do not shrink with the focal length, which would bias its estimate.
        spans = _compute_dots(camera_normals, np.roll(midpoints, 2, axis=-2))
        self._normals = (camera_normals / (spans * edge_stds)[..., None]) @ camera.rotation
        """(..., N, 4, 3) inward, in world axes."""

        normal_x, normal_y = self._normals[..., 0], self._normals[..., 1]
        xx, xy, yy = (
            _compute_dots(normal_x, normal_x),
            _compute_dots(normal_x, normal_y),
            _compute_dots(normal_y, normal_y),
        )
        self._normal_matrices = np.stack([xx, xy, xy, yy], axis=-1).reshape(*xx.shape, 2, 2)
        xx, xy, yy = np.array([xx, xy, yy])[..., None]
        determinants = xx * yy - xy**2 + _RELATIVE_RIDGE * (xx + yy) ** 2
        self._pseudo_inverse = np.array([yy * normal_x - xy * normal_y, xx * normal_y - xy * normal_x]) / determinants

    def locate_shapes(self, vertices: Array, yaws_rad: Array) -> Localization:
        """Fit the positions by weighted least squares.

        Args:
            vertices: (..., V, 3) the one shape that N boxes share.
            yaws_rad: (..., N) its yaw in each.
        """
        normal_x, normal_y, normal_z = np.moveaxis(self._normals, -1, 0)
        cos, sin = np.cos(yaws_rad)[..., None], np.sin(yaws_rad)[..., None]
        object_normals = np.stack([cos * normal_x + sin * normal_y, cos * normal_y - sin * normal_x, normal_z], axis=-1)
        flat_normals = object_normals.reshape(*normal_x.shape[:-2], -1, 3)
        supports = (vertices @ flat_normals.swapaxes(-1, -2)).min(axis=-2).reshape(normal_x.shape)

        camera_height = self._camera.position[2]
        constants = supports - normal_z * camera_height
        x, y = -_compute_dots(self._pseudo_inverse, constants)
        z = vertices[..., 2].max(axis=-1, keepdims=True) / 2 - camera_height
        forward_x, forward_y, forward_z = self._camera.rotation[2]
        depths = np.sqrt(x**2 + y**2 + z**2) if self._camera.fisheye else forward_x * x + forward_y * y + forward_z * z
        depths = np.maximum(depths, _MIN_DEPTH_M)[..., None]
        return Localization(
            positions=np.stack([x, y], axis=-1) + self._camera.position[:2],
            precisions=self._normal_matrices / depths[..., None] ** 2,
            edge_errors=(normal_x * x[..., None] + normal_y * y[..., None] + constants) / depths,
        )


def compute_detector_pixel_size(image_size: ImageSize) -> float:
    """Return the factor by which a detector's errors in pixels grow, because it downscales large frames."""
    return max(max(image_size) / _DETECTOR_IMAGE_SIDE_PX, 1)


def compute_edge_stds(prior: SizePrior, boxes: Boxes, is_edge_hidden: Array, image_size: ImageSize) -> Array:
    """Compute the (..., 4) standard deviations of the edges of (..., 4) boxes, relative to the box's size across each.

    A hidden edge counts little, so a truncated or occluded object is located by its other edges and its size.
    """
    sizes = np.maximum(np.tile(boxes[..., 2:], 2), _MIN_BOX_SIDE_PX)
    std_px = _EDGE_STD_PX * compute_detector_pixel_size(image_size)
    has_hidden_neighbour = np.roll(is_edge_hidden, 1, axis=-1) | np.roll(is_edge_hidden, -1, axis=-1)
    occlusion_stds = np.where(is_edge_hidden, _HIDDEN_EDGE_STD, _NEIGHBOUR_EDGE_STD * has_hidden_neighbour)
    return np.hypot(np.hypot(occlusion_stds, prior.edge_stds), std_px / sizes)


def find_unresolved_boxes(camera: Camera, boxes: Boxes) -> Mask:
    """Find the small boxes on strongly foreshortened ground.

    There, the boxes of successive objects merge and a track jumps between them, which no residual reveals.
    """
    pixel_size = compute_detector_pixel_size(camera.size)
    base_pixels = compute_base_pixels(camera, boxes)
    downward_offsets = base_pixels - compute_box_centres(boxes)
    downward_offsets *= pixel_size / np.maximum(np.linalg.norm(downward_offsets, axis=1, keepdims=True), 1e-9)
    pixel_pairs = np.stack([base_pixels, base_pixels + downward_offsets], axis=1)
    is_foreshortened = measure_ground_lengths(camera, pixel_pairs) > 1 / _MIN_RESOLVED_PX_PER_M
    return is_foreshortened & (boxes[:, 2:].max(axis=1) < _MIN_RESOLVED_SIDE_PX * pixel_size)


def _compute_dots(first: Array, second: Array) -> Array:
    """Compute dot products along the last axis, which is faster than a sum where that axis is short."""
    return np.einsum("...i,...i", first, second)
