"""Projection of convex hulls into the image, and conversion between polygons and masks."""

import itertools

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry
from shapely.ops import substring

from ....common.arrays import Array, Mask, Points2D, Points3D
from .camera import Camera, rotation_towards
from .fisheye import FisheyeLens

NEAR_PLANE_M = 0.02
MAX_OUTSIDE_IMAGE_SIZES = 2
"""Projected polygons are clipped this many image sizes beyond each image edge."""
MAX_EXACT_CLIP_POINT_COUNT = 32
"""Clipping is quadratic in the point count, so larger point sets are replaced by their bounding box."""
SUBPIXEL_BITS = 4
_MAX_DISTORTED_EDGE_LENGTH_PX = 8
_CIRCLE_QUADRANT_SEGMENT_COUNT = 90
_MAX_HULL_HALF_ANGLE_RAD = np.radians(87)
_MAX_HULL_OFF_AXIS_ANGLE_RAD = np.radians(175)
"""A fisheye's projection is discontinuous opposite its axis."""

ImageSlices = tuple[slice, slice]
"""(rows, columns) of a rectangle in an image."""

UNIT_BOX_CORNERS = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0, 1))))
"""(8, 3) corners of a unit cube whose base is centred on the origin."""
BOX_EDGES = [(start, end) for start, end in itertools.combinations(range(8), 2) if (start ^ end).bit_count() == 1]
"""Pairs of indices into UNIT_BOX_CORNERS."""


def project_convex_hull(camera: Camera, points: Points3D) -> Points2D:
    """Project the convex hull of (n, 3) world points to an (m, 2) polygon in pixels.

    The polygon is empty if the hull is behind the near plane or far outside the image. A fisheye's may be concave.
    """
    if camera.fisheye:
        return _project_hull_through_fisheye(camera, camera.fisheye, points)
    camera_points = camera.world_to_camera(points)
    if camera_points[:, 2].min() < NEAR_PLANE_M:
        if len(points) > MAX_EXACT_CLIP_POINT_COUNT:
            box_min, box_max = points.min(0), points.max(0)
            box_corners = box_min + (UNIT_BOX_CORNERS + np.array([0.5, 0.5, 0])) * (box_max - box_min)
            camera_points = camera.world_to_camera(box_corners)
        camera_points = clip_to_half_space(camera_points, camera_points[:, 2] - NEAR_PLANE_M)
    if len(camera_points) == 0:
        return np.empty((0, 2))

    normalized_points = camera_points[:, :2] / camera_points[:, 2:]
    pixel_offsets = ((normalized_points - normalized_points[0]) * camera.focal).astype(np.float32)
    hull = normalized_points[cv2.convexHull(pixel_offsets, returnPoints=False).ravel()]
    half_extent = (1 + 2 * MAX_OUTSIDE_IMAGE_SIZES) * np.divide(camera.size, camera.focal) / 2
    if camera.lens is None and (abs(hull) < half_extent).all():
        return camera.normalized_to_pixels(hull)
    clipped_hull = shapely.MultiPoint(hull).convex_hull.intersection(shapely.box(*-half_extent, *half_extent))
    subdivided_hull = clipped_hull.segmentize(_MAX_DISTORTED_EDGE_LENGTH_PX / camera.focal[0])
    return camera.normalized_to_pixels(shapely.get_coordinates(subdivided_hull))


def _project_hull_through_fisheye(camera: Camera, lens: FisheyeLens, points: Points3D) -> Points2D:
    """Take the convex hull in a pinhole view towards the points. A hull that is too wide for one covers everything."""
    rays = camera.world_to_camera(points)
    rays /= np.maximum(np.linalg.norm(rays, axis=1, keepdims=True), NEAR_PLANE_M)
    axis = rays.min(axis=0) + rays.max(axis=0)
    axis /= max(np.linalg.norm(axis), 1e-12)
    half_angle, off_axis_angle = np.arccos(np.clip([(rays @ axis).min(), axis[2]], -1, 1))
    is_narrow = half_angle < _MAX_HULL_HALF_ANGLE_RAD
    if is_narrow and off_axis_angle - half_angle > lens.max_angle:
        return np.empty((0, 2))
    if not is_narrow or off_axis_angle + half_angle > _MAX_HULL_OFF_AXIS_ANGLE_RAD:
        return shapely.get_coordinates(_build_image_circle(camera, float(lens.angles_to_radii(np.pi))))

    view_rays = rays @ rotation_towards(axis).T
    view_points = view_rays[:, :2] / view_rays[:, 2:] * camera.focal[0]
    hull_rays = rays[cv2.convexHull(view_points.astype(np.float32), returnPoints=False).ravel()]
    max_step = _MAX_DISTORTED_EDGE_LENGTH_PX / camera.focal[0]
    return camera.project_camera_points(subdivide_arcs(np.vstack([hull_rays, hull_rays[:1]]), max_step))


def subdivide_arcs(rays: Points3D, max_step_rad: float) -> Points3D:
    """Subdivide the great-circle arcs between consecutive (n, 3) unit rays."""
    angles = np.arccos(np.clip(np.einsum("ij,ij->i", rays[:-1], rays[1:]), -1, 1))
    step_counts = (angles // max_step_rad).astype(int) + 1
    arc_indices = np.repeat(np.arange(len(angles)), step_counts)
    step_indices = np.arange(len(arc_indices)) - (np.cumsum(step_counts) - step_counts)[arc_indices]
    fractions = (step_indices / step_counts[arc_indices])[:, None]
    arc_angles = np.maximum(angles, 1e-6)[arc_indices, None]
    start_weights, end_weights = np.sin([(1 - fractions) * arc_angles, fractions * arc_angles]) / np.sin(arc_angles)
    return np.vstack([start_weights * rays[arc_indices] + end_weights * rays[arc_indices + 1], rays[-1:]])


def build_image_outline(camera: Camera) -> BaseGeometry:
    """Build the shape in pixels that shows the scene: the image, clipped to the image circle of a fisheye."""
    rectangle = shapely.Polygon(camera.image_corners)
    return rectangle & _build_image_circle(camera, camera.fisheye.circle_radius) if camera.fisheye else rectangle


def subdivide_image_shape(camera: Camera, shape: BaseGeometry) -> BaseGeometry:
    """Subdivide a shape in a fisheye's pixels, so that its edges keep their course when they are back-projected."""
    return shape.segmentize(_MAX_DISTORTED_EDGE_LENGTH_PX) if camera.fisheye else shape


def _build_image_circle(camera: Camera, radius: float) -> BaseGeometry:
    """Build the shape in pixels that is within `radius` focal lengths of the principal point."""
    circle = shapely.Point(0, 0).buffer(radius, quad_segs=_CIRCLE_QUADRANT_SEGMENT_COUNT)
    return shapely.transform(circle, lambda points: points * camera.focal + camera.principal_point)


def clip_to_half_space(points: Array, signed_distances: Array) -> Array:
    """Clip the convex hull of `points` to the half-space where `signed_distances` >= 0.

    Args:
        points: (n, d) points.
        signed_distances: (n,) values of an affine function of the points.

    Returns:
        (m, d) points whose convex hull is the clipped hull.
    """
    inside, outside = signed_distances >= 0, signed_distances < 0
    inside_distances = signed_distances[inside, None]
    fractions = (inside_distances / (inside_distances - signed_distances[None, outside]))[..., None]
    crossings = points[inside, None] * (1 - fractions) + points[None, outside] * fractions
    return np.concatenate([points[inside], crossings.reshape(-1, points.shape[1])])


def compute_bounding_slices(camera: Camera, polygon: Points2D) -> ImageSlices | None:
    """Compute the bounding box of an (n, 2) polygon in pixels, clipped to the image, or None if that is empty."""
    if len(polygon) == 0:
        return None
    left, top = np.maximum(np.floor(polygon.min(0)), 0).astype(int)
    right, bottom = np.minimum(np.ceil(polygon.max(0)) + 1, camera.size).astype(int)
    return (slice(top, bottom), slice(left, right)) if left < right and top < bottom else None


def sample_polygon_pixels(polygon: Points2D, step: int = 1, within: ImageSlices | None = None) -> Array:
    """Return (n, 2) integer (x, y) pixels on a grid of spacing `step` that cover `polygon` with a margin of one step.

    If `within` is given, only pixels in that rectangle are returned.
    """
    top_left = np.floor(polygon.min(0)).astype(int) - step
    bottom_right = np.ceil(polygon.max(0)).astype(int) + step + 1
    if within:
        row_slice, column_slice = within
        top_left = np.maximum(top_left, (column_slice.start, row_slice.start))
        bottom_right = np.minimum(bottom_right, (column_slice.stop, row_slice.stop))
    grid_size = -((top_left - bottom_right) // step)  # ceiling division
    mask = np.zeros(grid_size[::-1], np.uint8)
    vertices = np.round((polygon - top_left) / step * 2**SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(mask, [vertices], (1,), shift=SUBPIXEL_BITS)
    cv2.polylines(mask, [vertices], True, (1,), 2, shift=SUBPIXEL_BITS)
    rows, columns = np.divmod(np.flatnonzero(mask.view(bool)), mask.shape[1])
    return np.stack([columns * step + top_left[0], rows * step + top_left[1]], axis=1)


def trim_line_to_area(line: shapely.LineString, area: BaseGeometry) -> shapely.LineString:
    """Return `line` from its first entry into `area` to its last exit. Intersection could split or reverse it."""
    if area.covers(line):
        return line
    intersection = line.intersection(area)
    if intersection.length == 0:
        return shapely.LineString()
    distances = shapely.line_locate_point(line, shapely.points(shapely.get_coordinates(intersection)))
    return shapely.LineString(substring(line, distances.min(), distances.max()).coords)


def extract_polygons(shape: BaseGeometry) -> list[shapely.Polygon]:
    """Return the polygons of non-zero area in `shape`, which may be a nested collection."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return [part for part in parts if isinstance(part, shapely.Polygon) and part.area > 0]


def triangulate_shape(shape: BaseGeometry) -> Array:
    """Compute the constrained Delaunay triangulation of `shape`, as (n, 3, 2) vertices."""
    triangles = shapely.constrained_delaunay_triangles(shapely.MultiPolygon(extract_polygons(shape)))
    return shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]


def mask_to_shape(mask: Mask) -> BaseGeometry:
    """Convert an (H, W) mask to a shape in pixels, simplified to remove the staircase of its boundary."""
    rows, columns = np.nonzero(np.diff(np.pad(mask, ((0, 0), (1, 1))), axis=1))
    runs = shapely.box(columns[::2] - 0.5, rows[::2] - 0.5, columns[1::2] - 0.5, rows[::2] + 0.5)
    return shapely.union_all(runs).simplify(0.7)


def shape_to_mask(shape: BaseGeometry, camera: Camera) -> Mask:
    """Rasterize a shape in pixels to an (H, W) mask of the pixels whose centres it contains."""
    mask = np.zeros(camera.size[::-1], bool)
    for polygon in extract_polygons(shape):
        if slices := compute_bounding_slices(camera, shapely.get_coordinates(polygon)):
            y, x = np.mgrid[slices]
            shapely.prepare(polygon)
            mask[slices] |= shapely.contains_xy(polygon, x, y)
    return mask
