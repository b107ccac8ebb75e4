"""Subdivision of regions by distance, so that generated objects have the sizes that the camera sees.

A uniform density per square metre would put nearly all objects far away, where most of the ground is.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ..geometry import polygons
from ..geometry.camera import Camera
from .observations import ObjectObservation
from .regions import RegionEstimate, compute_ground_depths

_MAX_DEPTH_RATIO = 1.8
"""Between the far and the near edge of a band."""
_MAX_BAND_COUNT = 5
_UNIFORM_WEIGHT = 0.4
"""The part of a region's objects that is divided equally among its bands, since a short clip misses some distances."""
_MIN_BAND_AREA_M2 = 1


def split_regions_by_depth(
    camera: Camera, regions: Sequence[RegionEstimate], observations: Sequence[ObjectObservation]
) -> list[RegionEstimate]:
    """Split each region into bands of distance, and divide its fraction as the observations are divided."""
    positions = np.array([observation.position for observation in observations])
    bands = []
    for region in regions:
        shapes = _split_shape(camera, region.shape)
        counts = np.array([shapely.contains_xy(shape, *positions.T).sum() for shape in shapes]) + 1e-6
        weights = (1 - _UNIFORM_WEIGHT) * counts / counts.sum() + _UNIFORM_WEIGHT / max(len(shapes), 1)
        bands += [
            replace(region, shape=shape, fraction=region.fraction * weight)
            for shape, weight in zip(shapes, weights.tolist(), strict=True)
        ]
    return bands


def _split_shape(camera: Camera, shape: BaseGeometry) -> list[BaseGeometry]:
    """Cut at geometrically spaced depths. The camera has zero pan, so depth on the ground depends only on y."""
    if not polygons.extract_polygons(shape):
        return []
    if camera.fisheye:
        return _split_into_half_rings(camera, shape)
    left, near, right, far = shape.bounds
    near_depth, far_depth = compute_ground_depths(camera, np.array([(0, near), (0, far)]))
    band_count = min(math.ceil(math.log(far_depth / near_depth, _MAX_DEPTH_RATIO)), _MAX_BAND_COUNT)
    if band_count <= 1:
        return [shape]
    edges = np.interp(np.geomspace(near_depth, far_depth, band_count + 1), (near_depth, far_depth), (near, far))
    bands = (shape & shapely.box(left, start, right, end) for start, end in pairwise(edges))
    return [band for band in bands if band.area > _MIN_BAND_AREA_M2]


def _split_into_half_rings(camera: Camera, shape: BaseGeometry) -> list[BaseGeometry]:
    """Cut at circles around the point below a fisheye. A whole ring has a hole, which a region cannot have."""
    radii = camera.position[2] * _MAX_DEPTH_RATIO ** np.arange(_MAX_BAND_COUNT - 1)
    inner_disc, *outer_discs = shapely.buffer(shapely.Point(0, 0), radii, quad_segs=4)
    extent = abs(np.array(shape.bounds)).max()
    halves = [shapely.box(-extent, 0, extent, side * extent) for side in (-1, 1)]
    rings = [outer - inner for inner, outer in pairwise([inner_disc, *outer_discs, shape])]
    bands = [shape & inner_disc, *(shape & ring & half for ring in rings for half in halves)]
    return [part for band in bands for part in polygons.extract_polygons(band) if part.area > _MIN_BAND_AREA_M2]
