"""Display of a real driving frame in a separate scene: its camera, image, point cloud, spawn map and collision map."""

from typing import Any

import bpy
import numpy as np

from ....common.arrays import Array, Points3D
from ...core.insertion.scenario import MAX_DISTANCE_M
from ...core.insertion.spawn_map import CELL_SIZE_M, SpawnMap
from . import DRIVING_FRAME_PROPERTY, camera, objects
from .managed_datablocks import (
    SOURCE_PROPERTY,
    VIEW_ROLE,
    ManagedDatablocks,
    get_metres_per_unit,
    list_role_objects,
    remove_objects,
)

POINT_CLOUD = "Point Cloud"
SPAWN_MAP = "Spawn Map"
COLLISION_MAP = "Collision Map"
LAYER_NAMES = (POINT_CLOUD, SPAWN_MAP, COLLISION_MAP)

_LAYER_COLOURS = {SPAWN_MAP: (1.0, 0.35, 0.0, 0.55), COLLISION_MAP: (0.5, 0.0, 0.02, 0.8)}
_MAX_POINT_HEIGHT_M = 4.0
_POINT_STRIDE_PX = 2
_CELL_CORNERS = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * CELL_SIZE_M / 2
_CELL_TRIANGLES = np.array([(0, 1, 2), (0, 2, 3)])


def ensure_driving_scene(current_scene: Any) -> Any:
    """Return `current_scene` if it displays a driving frame, or else a new scene, so that the user's is unchanged."""
    return current_scene if DRIVING_FRAME_PROPERTY in current_scene else bpy.data.scenes.new("Driving Frame")


def show_frame(scene: Any, spawn_map: SpawnMap, image_path: str) -> None:
    """Replace the camera, background image and layers of `scene`, and remove its spawned objects."""
    previous_layers = [layer for name in LAYER_NAMES if (layer := find_layer(scene, name))]
    remove_objects([*objects.list_spawned_objects(scene), *previous_layers])
    frame = spawn_map.frame
    scene[DRIVING_FRAME_PROPERTY] = image_path
    scene.render.resolution_x, scene.render.resolution_y = frame.camera.size
    scene.view_settings.view_transform = "Standard"
    camera.show_photo(scene, frame.camera, frame.image)

    datablocks = ManagedDatablocks(scene, VIEW_ROLE)
    _add_layer(datablocks, POINT_CLOUD, _select_display_points(spawn_map), np.empty((0, 3), int))
    _add_cell_layer(datablocks, SPAWN_MAP, spawn_map.points[spawn_map.free_mask])
    _add_cell_layer(datablocks, COLLISION_MAP, spawn_map.points[spawn_map.collision_mask])


def find_layer(scene: Any, name: str) -> Any:
    """Return the object of one of `LAYER_NAMES`, or None."""
    return next((obj for obj in list_role_objects(scene, VIEW_ROLE) if obj.get(SOURCE_PROPERTY) == name), None)


def _select_display_points(spawn_map: SpawnMap) -> Points3D:
    """Subsample the point cloud. Ground points and high points are omitted, because they would occlude the maps."""
    cloud, terrain = spawn_map.cloud, spawn_map.terrain
    is_in_range = (cloud.depth > 0) & (cloud.depth < MAX_DISTANCE_M)
    is_displayed = is_in_range & ~terrain.ground_mask & (terrain.point_heights < _MAX_POINT_HEIGHT_M)
    subsampling = np.s_[::_POINT_STRIDE_PX, ::_POINT_STRIDE_PX]
    return cloud.points[subsampling][is_displayed[subsampling]]


def _add_cell_layer(datablocks: ManagedDatablocks, name: str, cell_centres: Points3D) -> None:
    """Add a layer with one horizontal square for each cell."""
    vertices = (cell_centres[:, None] + _CELL_CORNERS).reshape(-1, 3)
    triangles = np.arange(0, len(vertices), len(_CELL_CORNERS))[:, None, None] + _CELL_TRIANGLES
    material = datablocks.create_datablock("materials", name)
    material.diffuse_color = _LAYER_COLOURS[name]
    layer = _add_layer(datablocks, name, vertices, triangles.reshape(-1, 3))
    layer.data.materials.append(material)


def _add_layer(datablocks: ManagedDatablocks, name: str, vertices_m: Points3D, triangles: Array) -> Any:
    mesh = datablocks.add_mesh(name, vertices_m / get_metres_per_unit(datablocks.scene), triangles)
    layer = datablocks.add_object(name, mesh)
    layer[SOURCE_PROPERTY] = name
    layer.hide_select = True
    layer.hide_render = True
    return layer
