"""Conversion of masks to Cityscapes polygons.

The polygons are filled in order, including their outlines, and each instance has exactly one.
"""

from typing import Any

import cv2
import numpy as np

from .....common.arrays import Array, IdMap, Mask
from .....common.categories import CITYSCAPES_CLASSES, CITYSCAPES_IDS_PER_CLASS
from ...geometry.polygons import ImageSlices
from ..label_depth import iter_segments

Polygon = list[list[int]]
"""[x, y] vertices in image pixels."""

_OFFSCREEN_POLYGON = [[-2, -2], [-2, -1], [-1, -1]]
_MIN_VERTEX_COUNT = 3


def mask_to_polygons(mask: Mask, window: ImageSlices) -> list[Polygon]:
    """Return a polygon for each component of the `mask` of `image[window]`. Holes are joined by zero-width cuts."""
    rows, columns = window
    contours, hierarchy = cv2.findContours(
        mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE, offset=(columns.start, rows.start)
    )
    rings_by_component: dict[int, list[Array]] = {}
    for index, contour in enumerate(contours):
        parent_index = hierarchy[0, index, 3]
        rings_by_component.setdefault(index if parent_index < 0 else parent_index, []).append(contour[:, 0])
    return [_remove_collinear_points(_join_rings(rings)) for rings in rings_by_component.values()]


def mask_to_single_polygon(mask: Mask, window: ImageSlices) -> Polygon:
    """Join the results of `mask_to_polygons`. Filling the polygon also draws the shortest lines between components."""
    rings = [np.array(polygon) for polygon in mask_to_polygons(mask, window)]
    return _join_rings(rings).tolist() if rings else _OFFSCREEN_POLYGON


def build_polygon_document(instance_ids: IdMap) -> dict[str, Any]:
    """Build the content of a polygons.json file that rasterizes to `instance_ids`."""
    instance_polygons: dict[int, dict[int, Polygon]] = {}
    region_objects = []
    for instance_id, window, mask in iter_segments(instance_ids):
        if instance_id >= CITYSCAPES_IDS_PER_CLASS:
            class_id, index = divmod(instance_id, CITYSCAPES_IDS_PER_CLASS)
            instance_polygons.setdefault(class_id, {})[index] = mask_to_single_polygon(mask, window)
        else:
            cityscapes_class = CITYSCAPES_CLASSES[instance_id]
            label = f"{cityscapes_class.name}group" if cityscapes_class.has_instances else cityscapes_class.name
            region_objects += [{"label": label, "polygon": polygon} for polygon in mask_to_polygons(mask, window)]

    # An instance's id is its index among the polygons of its class, so unused ids need a placeholder.
    instance_objects = [
        {"label": CITYSCAPES_CLASSES[class_id].name, "polygon": polygons_by_index.get(index, _OFFSCREEN_POLYGON)}
        for class_id, polygons_by_index in instance_polygons.items()
        for index in range(max(polygons_by_index) + 1)
    ]
    # The regions are drawn last, so that they cover the lines between the components of an instance.
    height, width = instance_ids.shape
    return {"imgHeight": height, "imgWidth": width, "objects": instance_objects + region_objects}


def _join_rings(rings: list[Array]) -> Array:
    """Join (N, 2) rings into one path, by splicing each into the path at their nearest pair of vertices."""
    if len(rings) == 1:
        return rings[0]
    from scipy.spatial import KDTree  # slow to import

    path, *other_rings = sorted(rings, key=len, reverse=True)
    path_tree = KDTree(path)
    for ring in sorted(other_rings, key=lambda ring: path_tree.query(ring)[0].min()):
        distances, nearest_indices = KDTree(ring).query(path)
        splice_index = int(distances.argmin())
        rotated_ring = np.roll(ring, -nearest_indices[splice_index], axis=0)
        path = np.concatenate([path[: splice_index + 1], rotated_ring, rotated_ring[:1], path[splice_index:]])
    return path


def _remove_collinear_points(path: Array) -> Polygon:
    """Keep only the corners of a closed pixel path. The last is repeated if there are fewer than three."""
    second_differences = np.diff(np.concatenate([path[-1:], path, path[:1]]), 2, axis=0)
    is_corner = second_differences.any(axis=1)
    corners = path[is_corner] if is_corner.any() else path
    return corners.tolist() + corners[-1:].tolist() * (_MIN_VERTEX_COUNT - len(corners))
