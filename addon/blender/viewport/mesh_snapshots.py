"""Conversion of the user's mesh objects to `[[layout.meshes]]` tables."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import bpy
import numpy as np

from ....common.arrays import Array
from ...core.site.layout.mesh_files import cache_mesh_file
from ..datablocks import read_property_array
from .managed_datablocks import compute_world_matrix, get_metres_per_unit

WALKABLE_PROPERTY = "sitesynth_is_walkable"
"""A custom property, and not a registered one, so that it can be read without the add-on."""
MAX_INLINE_TRIANGLES = 5000
"""Of all meshes together. The remaining meshes are stored as files, which keeps the document small."""
_VERTEX_DECIMALS = 4


class WorldMesh(NamedTuple):
    """(V, 3) world coordinates in metres, and (T, 3) vertex indices."""

    vertices: Array
    triangles: Array


MeshSnapshot: TypeAlias = str
"""The JSON of a list of `[[layout.meshes]]` tables, which serves as a cache key."""


def is_walkable(obj: Any) -> bool:
    return bool(obj.get(WALKABLE_PROPERTY))


def count_triangles(obj: Any) -> int:
    """Count the triangles of a mesh object with its modifiers, without triangulating it."""
    mesh = obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    return len(mesh.loops) - 2 * len(mesh.polygons)


def read_world_mesh(scene: Any, obj: Any) -> WorldMesh:
    """Copy the geometry of a mesh object, with its modifiers applied."""
    evaluated_object = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
    mesh = evaluated_object.to_mesh()
    local_vertices = read_property_array(mesh.vertices, "co", 3)
    triangles = read_property_array(mesh.loop_triangles, "vertices", 3, np.int32)
    evaluated_object.to_mesh_clear()
    matrix = compute_world_matrix(obj) * get_metres_per_unit(scene)
    vertices = local_vertices @ matrix[:3, :3].T + matrix[:3, 3]
    return WorldMesh(vertices.round(_VERTEX_DECIMALS) + 0.0, triangles)  # the addition converts -0.0 to 0.0


def snapshot_meshes(scene: Any, named_objects: Sequence[tuple[str, Any]]) -> MeshSnapshot:
    """Convert mesh objects, each with its name in the layout, to tables."""
    tables = []
    inline_count = 0
    for name, obj in named_objects:
        vertices, triangles = read_world_mesh(scene, obj)
        table: dict[str, Any] = {"name": name}
        if inline_count + len(triangles) <= MAX_INLINE_TRIANGLES:
            inline_count += len(triangles)
            table |= {"vertices": vertices.tolist(), "triangles": triangles.tolist()}
        else:
            table["path"] = str(cache_mesh_file(vertices, triangles))
        if is_walkable(obj):
            table["walkable"] = True
        tables.append(table)
    return json.dumps(tables)
