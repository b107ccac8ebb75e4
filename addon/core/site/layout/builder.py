"""Conversion of the scene file's `[layout]` table to faces and obstacles."""

from dataclasses import replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from .....common.arrays import Points2D
from .....common.errors import SitesynthError, prefix_errors
from ...config import conversion
from ...config.schema import LayoutConfig, OccluderConfig, StructureConfig
from ...geometry import ground_plane, polygons
from ...geometry.camera import Camera, rotation_towards
from .faces import Face, Layout, build_horizontal_face, build_wall_faces
from .meshes import load_mesh_geometry
from .obstacles import Obstacle
from .terrain import Terrain

MAX_DRAWN_FACES = 2000
_OCCLUDER_BASE_RADIUS_M = 0.15
_DEFAULT_GROUND_EXTENT_FACTOR = 1.5
_MAX_OCCLUDER_DEPTH_FACTOR = 10
"""Both factors are multiples of the camera's maximum ground depth."""
_MAX_DISTORTED_EDGE_LENGTH_PX = 16


def build_layout(config: LayoutConfig, camera: Camera) -> Layout:
    """Build the layout. `camera` must have the image size that the pixel coordinates in `config` refer to."""
    meshes = load_mesh_geometry(config.meshes)
    terrain = meshes.terrain
    if (height := terrain.compute_heights(camera.position[:2])) >= camera.position[2]:
        raise SitesynthError(
            f"layout.meshes: the camera at z = {camera.position[2]:g} m is below a walkable mesh at z = {height:g} m; "
            "put ceilings and roofs in a mesh that is not walkable"
        )
    with prefix_errors("layout.ground"):
        ground = build_horizontal_face("ground", _build_ground_polygon(config, camera))
    faces = [replace(ground, hole=terrain.sunken_area or None)]
    obstacles: list[Obstacle] = []

    for number, wall in enumerate(config.walls, 1):
        with prefix_errors(f"layout.walls.{number}"):
            polyline = terrain.locate_points(wall, camera)
        faces += build_wall_faces(terrain.to_world(polyline) + np.array([0, 0, wall.base]), wall.height)
        obstacles.append(Obstacle(shapely.LineString(polyline), wall.base))

    for number, box in enumerate(config.boxes, 1):
        with prefix_errors(f"layout.boxes.{number}"):
            corners = _build_box_corners(box, camera, terrain)
            footprint = conversion.build_polygon(corners)
            bottom = terrain.compute_heights(corners).min() + box.base
            x, y, z = camera.position
            if shapely.contains_xy(footprint, x, y) and bottom < z < bottom + box.height:
                raise SitesynthError("the camera is inside this box")
        faces += build_wall_faces(np.insert(np.vstack([corners, corners[:1]]), 2, bottom, axis=1), box.height)
        faces.append(build_horizontal_face("roof", footprint, bottom + box.height))
        if box.base > 0:
            faces.append(build_horizontal_face("roof", footprint, bottom))
        obstacles.append(Obstacle(footprint, box.base))

    for number, occluder in enumerate(config.occluders, 1):
        with prefix_errors(f"layout.occluders.{number}"):
            face = _build_occluder_face(occluder, camera, terrain)
        faces.append(face)
        if occluder.distance is None:
            obstacles.append(Obstacle(shapely.Point(face.origin[:2]).buffer(_OCCLUDER_BASE_RADIUS_M), 0))

    if len(faces) > MAX_DRAWN_FACES:
        raise SitesynthError(
            f"layout: walls, boxes and occluders must have at most {MAX_DRAWN_FACES} faces in total, got {len(faces)}"
        )
    return Layout([*faces, *meshes.faces], obstacles + meshes.obstacles, terrain, meshes.unmarked_ground)


def _build_ground_polygon(config: LayoutConfig, camera: Camera) -> BaseGeometry:
    if config.ground is None:
        centre = camera.position[:2]
        half_extent = _DEFAULT_GROUND_EXTENT_FACTOR * ground_plane.compute_max_ground_depth(camera)
        return shapely.box(*centre - half_extent, *centre + half_extent)
    shape = conversion.build_ground_area(config.ground, camera)
    if shape.intersection(ground_plane.compute_visible_ground(camera)).area == 0:
        raise SitesynthError("the polygon is entirely outside the image or above the horizon")
    return shape


def _build_box_corners(config: StructureConfig, camera: Camera, terrain: Terrain) -> Points2D:
    """Return the ground corners. Three are completed to a parallelogram, since the fourth is usually occluded."""
    corners = terrain.locate_points(config, camera)
    if len(corners) == 3:
        return np.vstack([corners, corners[0] - corners[1] + corners[2]])
    return corners


def _build_occluder_face(config: OccluderConfig, camera: Camera, terrain: Terrain) -> Face:
    """Build a billboard: vertical on its base point, or facing the camera at `config.distance`."""
    if config.width and config.pixels:
        image_shape: BaseGeometry = shapely.LineString(config.pixels).buffer(config.width / 2, cap_style="flat")
    else:
        image_shape = conversion.build_image_shape(config, camera)
    if image_shape.area == 0:
        raise SitesynthError("the occluder covers no pixels")

    if config.distance is not None:
        if config.base_pixel:
            raise SitesynthError("foot and distance are mutually exclusive, got both")
        centre = shapely.get_coordinates(image_shape.centroid)[0]
        rotation = rotation_towards(camera.compute_rays(centre)) if camera.fisheye else camera.rotation
        origin, axes = camera.position + config.distance * rotation[2], rotation[:2]
    else:
        vertices = shapely.get_coordinates(image_shape)
        lowest_index = camera.compute_rays(vertices)[:, 2].argmin() if camera.fisheye else vertices[:, 1].argmax()
        base_pixel = config.base_pixel or vertices[lowest_index]
        origin = terrain.to_world(terrain.backproject_points(camera, np.array([base_pixel]))[0])
        azimuth = np.arctan2(*(origin - camera.position)[1::-1])
        axes = np.array([[np.sin(azimuth), -np.cos(azimuth), 0], [0, 0, 1]])
    normal = np.cross(*axes)
    max_depth = _MAX_OCCLUDER_DEPTH_FACTOR * ground_plane.compute_max_ground_depth(camera)

    def backproject_to_plane(pixels: Points2D) -> Points2D:
        rays = camera.compute_rays(pixels)
        with np.errstate(divide="ignore", invalid="ignore"):
            depths = (origin - camera.position) @ normal / (rays @ normal)
        if not ((depths > 0) & (depths < max_depth)).all():
            raise SitesynthError(
                "the occluder does not project onto a vertical plane at its foot; set distance instead"
            )
        return (camera.position + rays * depths[:, None] - origin) @ axes.T

    if camera.lens:
        image_shape = image_shape.segmentize(_MAX_DISTORTED_EDGE_LENGTH_PX)
    shape = shapely.make_valid(shapely.transform(image_shape, backproject_to_plane))
    return Face("occluder", origin, axes, shapely.MultiPolygon(polygons.extract_polygons(shape)))
