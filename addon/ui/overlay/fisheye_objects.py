"""The draw handler that shows the spawned and pinned objects over a fisheye photo, where Blender's view is empty."""

from contextlib import suppress
from typing import Any

import bpy
import numpy as np

from ....assets.colour import srgb_to_linear
from ....common.arrays import Array
from ....common.errors import SitesynthError
from ...blender.viewport import DOCUMENT_PROPERTY, objects
from ...blender.viewport.camera import find_result_slot
from ...blender.viewport.managed_datablocks import get_metres_per_unit
from ...core.editor import fisheye_view
from ...core.geometry.camera import Camera
from . import gpu_draw
from .world_drawing import ShadedMesh, build_shaded_mesh, find_fisheye_camera, use_photo_coordinates

_DEFAULT_COLOUR = (0.8, 0.8, 0.8)
_SELECTION_COLOUR = srgb_to_linear(np.array([255, 160, 40], np.uint8))
_draw_handlers: list[Any] = []
_projected_meshes: dict[object, ShadedMesh] = {}
"""Those of the last redraw, by everything that they depend on."""


def register() -> None:
    _draw_handlers.append(bpy.types.SpaceView3D.draw_handler_add(_draw_objects, (), "WINDOW", "POST_VIEW"))


def unregister() -> None:
    while _draw_handlers:
        bpy.types.SpaceView3D.draw_handler_remove(_draw_handlers.pop(), "WINDOW")
    _projected_meshes.clear()


def _draw_objects() -> None:
    context = bpy.context
    result_slot = find_result_slot(context.scene)
    if DOCUMENT_PROPERTY not in context.scene or (result_slot and result_slot.show_background_image):
        return
    with suppress(SitesynthError):
        if camera := find_fisheye_camera(context):
            _update_meshes(context.scene, camera)
            with use_photo_coordinates(context):
                for mesh in _projected_meshes.values():
                    gpu_draw.draw_mesh(*mesh)


def _update_meshes(scene: Any, camera: Camera) -> None:
    previous_meshes = dict(_projected_meshes)
    _projected_meshes.clear()
    for obj in objects.list_spawned_objects(scene) + objects.list_pinned_objects(scene):
        if obj.visible_get():
            matrix = np.array(obj.matrix_world)[:3] * get_metres_per_unit(scene)
            colours = _get_material_colours(obj)
            key = camera, obj.data.session_uid, matrix.tobytes(), colours.tobytes()
            _projected_meshes[key] = previous_meshes.get(key) or _project_mesh(obj.data, matrix, colours, camera)


def _get_material_colours(obj: Any) -> Array:
    """Return the (M, 3) linear RGB of each material slot, tinted if the object is selected."""
    colours = [slot.material.diffuse_color[:3] if slot.material else _DEFAULT_COLOUR for slot in obj.material_slots]
    slot_colours = np.array(colours or [_DEFAULT_COLOUR])
    return (slot_colours + _SELECTION_COLOUR) / 2 if obj.select_get() else slot_colours


def _project_mesh(mesh: Any, matrix: Array, material_colours: Array, camera: Camera) -> ShadedMesh:
    """Shade and project a Blender mesh, which the (3, 4) `matrix` transforms to metres."""
    points = _read_attribute(mesh.vertices, "co", np.float32, 3) @ matrix[:, :3].T + matrix[:, 3]
    normals = _read_attribute(mesh.vertex_normals, "vector", np.float32, 3) @ matrix[:, :3].T
    triangles = _read_attribute(mesh.loop_triangles, "vertices", np.int32, 3)
    slot_indices = _read_attribute(mesh.loop_triangles, "material_index", np.int32, 1)[:, 0]
    shaded_mesh = build_shaded_mesh(points, normals, triangles, material_colours.take(slot_indices, 0, mode="clip"))
    return ShadedMesh(*fisheye_view.project_mesh(camera, points, triangles), shaded_mesh.colours)


def _read_attribute(items: Any, name: str, dtype: type, component_count: int) -> Array:
    values: Array = np.empty((len(items), component_count), dtype)
    items.foreach_get(name, values.ravel())
    return values
