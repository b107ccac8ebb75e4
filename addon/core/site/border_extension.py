"""The continuation of a drawn region beyond the image border, where objects are truncated."""

from collections.abc import Iterator

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....common.arrays import Array
from ..geometry.polygons import extract_polygons

_TOLERANCE_M = 0.005
_MAX_EDGE_GAP_M = 0.2
"""Between the end of an edge and its border part. It exceeds the tolerance where the edge crosses at an angle."""
_DIRECTION_BASELINE_M = 1.0
"""The length over which the direction of an edge is measured, which smooths the pixel steps of a mask."""


def extend_along_edges(shape: BaseGeometry, interior: BaseGeometry, margin_m: float) -> BaseGeometry:
    """Extend each part of `shape` that leaves `interior` by `margin_m`, between the straight lines of its own edges.

    Args:
        shape: The region on the ground, in metres.
        interior: The visible ground without a thin band along the image border.
    """
    shape = shapely.MultiPolygon(extract_polygons(shape))
    if not shape.intersects(interior):
        return shape
    edge_ends = list(_iter_edge_ends(shape.boundary.intersection(interior)))
    extensions = []
    for border_part in extract_polygons(shape.difference(interior.buffer(_TOLERANCE_M))):
        surroundings = border_part.buffer(margin_m).difference(interior)
        ray_length_m = 2 * shapely.minimum_bounding_radius(surroundings)
        rays = [
            shapely.LineString([point, point + ray_length_m * direction])
            for point, direction in edge_ends
            if shapely.dwithin(border_part, shapely.Point(point), _MAX_EDGE_GAP_M)
        ]
        sectors = extract_polygons(surroundings.difference(shapely.MultiLineString(rays).buffer(_TOLERANCE_M)))
        extensions += sorted(sectors, key=lambda sector: sector.intersection(border_part).area)[-1:]
    return shapely.union_all([shape, *extensions])


def _iter_edge_ends(outline: BaseGeometry) -> Iterator[tuple[Array, Array]]:
    """Yield the (2,) position and the outward unit direction of both ends of each open line of `outline`."""
    for line in shapely.get_parts(shapely.line_merge(outline)):
        if line.is_closed or line.length < _TOLERANCE_M:
            continue
        for oriented_line in (line, line.reverse()):
            end, inner_point = shapely.get_coordinates(
                shapely.line_interpolate_point(oriented_line, [0, _DIRECTION_BASELINE_M])
            )
            yield end, (end - inner_point) / np.linalg.norm(end - inner_point)
