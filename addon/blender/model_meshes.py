"""Blender meshes for library models, with the UV maps and attributes that their materials read."""

from typing import Any

import bpy
import numpy as np

from ...assets.model import Model
from ...assets.shader_graph import UV_ATTRIBUTE_PREFIX
from ...common.arrays import Array
from ..core.model_import.surface_samples import compute_area_vectors
from .datablocks import DatablockFactory

PATTERN_UV = "pattern"
MODEL_UV = "model"

_PROJECTION_AXES = np.array([(1, 2), (0, 2), (0, 1)])
"""The two axes that are perpendicular to each axis."""


def add_model_mesh(datablocks: DatablockFactory, name: str, model: Model) -> Any:
    """Create the mesh of `model`. The caller appends one material for each of `model.materials`."""
    box_uv = _compute_box_uv(model)
    uv_maps = {PATTERN_UV: box_uv, MODEL_UV: box_uv if model.uv is None else model.uv[model.triangles]}
    uv_maps |= {
        key: values[model.triangles] for key, values in model.attributes.items() if key.startswith(UV_ATTRIBUTE_PREFIX)
    }
    mesh = datablocks.add_mesh(name, model.vertices, model.triangles, **uv_maps)
    for key, values in model.attributes.items():
        if key not in uv_maps:
            mesh.attributes.new(key, "FLOAT_COLOR", "POINT").data.foreach_set("color", values.ravel())
    material_attribute = mesh.attributes.new("material_index", "INT", "FACE")
    material_attribute.data.foreach_set("value", model.material_indices.astype(np.int32))
    mesh.shade_smooth()
    set_custom_normals(mesh, model)
    return mesh


def set_custom_normals(mesh: Any, model: Model) -> None:
    if bpy.app.version >= (4, 5):
        if "custom_normal" not in mesh.attributes:
            mesh.attributes.new("custom_normal", "FLOAT_VECTOR", "POINT")
        mesh.attributes["custom_normal"].data.foreach_set("vector", model.normals.ravel())
    else:
        mesh.normals_split_custom_set_from_vertices(model.normals.tolist())


def _compute_box_uv(model: Model) -> Array:
    """Compute (T, 3, 2) texture coordinates in metres, by projecting each triangle along its dominant normal axis."""
    corners = model.vertices[model.triangles]
    dominant_axes = abs(compute_area_vectors(corners)).argmax(axis=1)
    return np.take_along_axis(corners, _PROJECTION_AXES[dominant_axes, None], axis=2)
