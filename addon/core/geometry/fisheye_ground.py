"""Back-projection of a fisheye's image shapes onto the ground plane z = 0.

The horizon is a curve in the image and may enclose it, so shapes are clipped in pixels, not on an image plane.
"""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....common.arrays import Points2D, Points3D
from .camera import Camera
from .polygons import extract_polygons, subdivide_arcs, subdivide_image_shape, trim_line_to_area

_AZIMUTH_COUNT = 720
_MAX_OFF_AXIS_ANGLE_RAD = np.radians(170)
_ARC_STEP_RAD = np.radians(0.5)
_COLLINEARITY_TOLERANCE_M = 1e-3


def backproject_fisheye_shape(camera: Camera, shape: BaseGeometry, max_distance: float) -> BaseGeometry:
    """Back-project a line or an area in pixels to metres, clipped at `max_distance` metres from the camera."""
    min_descent = camera.position[2] / max_distance

    def backproject_pixels(pixels: Points2D) -> Points2D:
        rays = camera.compute_rays(pixels)
        rays[:, 2] = np.minimum(rays[:, 2], -min_descent)  # the polygon of the horizon is inexact between its vertices
        return intersect_ground(camera, rays)

    ground_shape = shapely.transform(clip_to_ground(camera, shape, max_distance), backproject_pixels)
    return shapely.make_valid(ground_shape.simplify(_COLLINEARITY_TOLERANCE_M))


def clip_to_ground(camera: Camera, shape: BaseGeometry, max_distance: float) -> BaseGeometry:
    """Clip a line or an area in pixels to the ground within `max_distance` metres of the camera.

    An edge with both ends on the ground is straight on the ground. Any other edge is straight in the image.
    """
    min_descent = camera.position[2] / max_distance
    ground_area = _build_ground_area(camera, min_descent)

    def trace_edges(line: BaseGeometry) -> Points2D:
        return trace_ground_edges(camera, shapely.get_coordinates(line), min_descent)

    if isinstance(shape, shapely.LineString):
        return trim_line_to_area(shapely.LineString(trace_edges(shape)), ground_area)
    parts = [
        shapely.Polygon(trace_edges(polygon.exterior), list(map(trace_edges, polygon.interiors)))
        for polygon in extract_polygons(shape)
    ]
    return subdivide_image_shape(camera, shapely.union_all(shapely.make_valid(parts)) & ground_area)


def intersect_ground(camera: Camera, rays: Points3D) -> Points2D:
    """Intersect (n, 3) descending world rays from a camera of any model with the ground, giving (n, 2) metres."""
    return camera.position[:2] - rays[:, :2] * (camera.position[2] / rays[:, 2:])


def trace_ground_edges(camera: Camera, vertices: Points2D, min_descent: float = 0) -> Points2D:
    """Subdivide a polyline in pixels, so that each edge that is on the ground follows a straight line there."""
    rays = camera.compute_camera_rays(vertices)
    is_on_ground = rays @ camera.rotation[:, 2] <= -min_descent
    runs = np.split(np.arange(len(vertices)), np.flatnonzero(~(is_on_ground[:-1] & is_on_ground[1:])) + 1)
    return np.vstack(
        [
            camera.project_camera_points(subdivide_arcs(rays[run], _ARC_STEP_RAD)) if len(run) > 1 else vertices[run]
            for run in runs
        ]
    )


def _build_ground_area(camera: Camera, min_descent: float) -> BaseGeometry:
    """Build the shape in pixels whose unit rays descend by at least `min_descent`."""
    down = -camera.rotation[:, 2]
    azimuths = np.arctan2(down[1], down[0]) + np.linspace(-np.pi, np.pi, _AZIMUTH_COUNT, endpoint=False)
    directions = np.column_stack([np.cos(azimuths), np.sin(azimuths)])
    # Along each radius of the image, the descent is a cosine of the angle from the axis, so the ground is an interval.
    lateral_descents = directions @ down[:2]
    amplitudes = np.maximum(np.hypot(lateral_descents, down[2]), min_descent)
    peak_angles = (np.arctan2(lateral_descents, down[2]) + np.pi / 2) % (2 * np.pi) - np.pi / 2
    half_widths = np.arccos(min_descent / amplitudes)
    intervals = np.clip([peak_angles - half_widths, peak_angles + half_widths], 0, _MAX_OFF_AXIS_ANGLE_RAD)
    has_ground = intervals[1] > intervals[0]
    if has_ground.sum() < 3:
        return shapely.Polygon()
    angles = intervals[:, has_ground, None]
    rays = np.concatenate([np.sin(angles) * directions[has_ground], np.cos(angles)], axis=-1)
    inner_pixels, outer_pixels = camera.project_camera_points(rays)
    if has_ground.all():  # the ground surrounds the axis, or the opposite direction
        return shapely.Polygon(outer_pixels, [inner_pixels] if intervals[0].all() else [])
    outline = shapely.Polygon(np.vstack([outer_pixels, inner_pixels[::-1]]))
    return shapely.MultiPolygon(extract_polygons(shapely.make_valid(outline)))
