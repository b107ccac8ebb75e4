"""A wireframe of the scene over its background, for checking a scene file visually without rendering."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....common.arrays import RgbImage
from ....common.visualization import (
    GREY,
    WHITE,
    YELLOW,
    RgbColour,
    draw_arrow,
    draw_caption,
    draw_polyline,
    get_category_colour,
)
from ..geometry import polygons
from ..geometry.camera import Camera
from .layout.faces import GROUND_FACE, Layout
from .layout.terrain import Terrain
from .regions import Region
from .site import Site

LAYOUT_COLOUR: RgbColour = (0, 220, 255)
_GRID_LINES_PER_SIDE = 60
_FINE_GRID_SPACING_M = 1
_COARSE_GRID_SPACING_M = 5
_MAX_FINE_GRID_CAMERA_HEIGHT_M = 4
_MIN_GRID_SPACING_PX = 6
_MAX_SEGMENT_COUNT = 2000
_MIN_SEGMENT_LENGTH_M = 0.5
_ARROW_HALF_LENGTH_M = 1.2
_REFERENCE_CAR_SIZE_M = np.array([4.5, 1.8, 1.45])


class GroundGrid(NamedTuple):
    spacing_m: int
    lines: list[BaseGeometry]


class RegionLines(NamedTuple):
    colour: RgbColour
    lines: list[BaseGeometry]


def draw_site_overlay(site: Site, background: RgbImage) -> RgbImage:
    """Return `background` with a ground grid, the ignore regions, the layout, the regions and a car-sized box."""
    camera, terrain = site.camera, site.layout.terrain
    grid = build_ground_grid(camera, site.layout)
    grid_image = background.copy()
    for line in grid.lines:
        _draw_lines(grid_image, camera, terrain, line, WHITE)
    ground_mask = site.layout.is_ground(site.gbuffer.face_index)
    image = np.where(ground_mask[..., None], grid_image // 3 + background - background // 3, background)
    image[site.ignore_mask] = image[site.ignore_mask] // 2 + np.array(GREY, np.uint8) // 2

    for face in site.layout.faces[1:]:
        for start, end in face.outline:
            segment_count = min(math.ceil(math.dist(start, end) / _MIN_SEGMENT_LENGTH_M), _MAX_SEGMENT_COUNT)
            draw_polyline(image, camera.project_points(np.linspace(start, end, segment_count + 1)), LAYOUT_COLOUR)
    for region in site.regions:
        _draw_region(image, camera, terrain, region)
    _draw_reference_car(image, site)
    draw_caption(image, f"grid: {grid.spacing_m} m; yellow: a 4.5 m car at yaw 0")
    return image


def build_ground_grid(camera: Camera, layout: Layout) -> GroundGrid:
    """Build a grid on the visible ground, up to the distance at which its lines are too close to distinguish."""
    camera_height = camera.position[2]
    spacing = _FINE_GRID_SPACING_M if camera_height < _MAX_FINE_GRID_CAMERA_HEIGHT_M else _COARSE_GRID_SPACING_M
    offsets = np.arange(-_GRID_LINES_PER_SIDE, _GRID_LINES_PER_SIDE + 1) * spacing
    x, y = np.round(camera.position[:2] / spacing) * spacing
    lines = [[(x + offset, y + offsets[0]), (x + offset, y + offsets[-1])] for offset in offsets]
    lines += [[(x + offsets[0], y + offset), (x + offsets[-1], y + offset)] for offset in offsets]
    max_distance = np.sqrt(spacing * camera.focal[1] * camera_height / _MIN_GRID_SPACING_PX)
    visible_ground = layout.terrain.compute_visible_ground(camera) & layout.faces[GROUND_FACE].shape
    area = visible_ground & shapely.Point(x, y).buffer(max_distance)
    return GroundGrid(spacing, list(shapely.intersection(shapely.linestrings(lines), area)))


def get_region_lines(region: Region) -> RegionLines:
    """Return the colour of the region's first category, and its boundary with any dividers between parking bays."""
    colour = get_category_colour(region.categories[0]) if region.categories else GREY
    dividers = region.get_markings() if region.config.heading == "bays" else []
    return RegionLines(colour, [region.shape.boundary, *dividers])


def _draw_lines(image: RgbImage, camera: Camera, terrain: Terrain, lines: BaseGeometry, colour: RgbColour) -> None:
    """Draw lines on the terrain, subdivided so that they follow it and the lens distortion."""
    segment_length = max(lines.length / _MAX_SEGMENT_COUNT, _MIN_SEGMENT_LENGTH_M)
    for line in shapely.get_parts(lines.segmentize(segment_length)):
        draw_polyline(image, camera.project_points(terrain.to_world(shapely.get_coordinates(line))), colour)


def _draw_region(image: RgbImage, camera: Camera, terrain: Terrain, region: Region) -> None:
    colour, lines = get_region_lines(region)
    for line in lines:
        _draw_lines(image, camera, terrain, line, colour)
    for x, y, yaw in region.get_heading_poses():
        offset = _ARROW_HALF_LENGTH_M * np.array([np.cos(np.radians(yaw)), np.sin(np.radians(yaw))])
        start, end = camera.project_points(terrain.to_world(np.add([-offset, offset], (x, y))))
        draw_arrow(image, start, end, colour)


def _draw_reference_car(image: RgbImage, site: Site) -> None:
    area = site.layout.terrain.compute_visible_ground(site.camera)
    if site.regions:
        area = site.regions[0].shape.intersection(area)
    centre = site.layout.terrain.to_world(shapely.get_coordinates(area.representative_point()))
    corners = site.camera.project_points(polygons.UNIT_BOX_CORNERS * _REFERENCE_CAR_SIZE_M + centre)
    for edge in polygons.BOX_EDGES:
        draw_polyline(image, corners[list(edge)], YELLOW)
