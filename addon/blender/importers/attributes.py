"""Evaluation of the per-corner values that shader graphs read: UV maps, mesh attributes and texture coordinates.

A model's objects are merged, rotated, scaled and posed. Coordinates that depend on an object are therefore stored with
the vertices, which keeps each texture where the artist put it.
"""

import zlib
from typing import Any, Literal, NamedTuple

import bpy
import numpy as np

from ....common.arrays import Array
from ...core.model_import.topology import label_connected_vertices
from ..datablocks import read_property_array

_DATA_FIELDS = {
    "FLOAT": ("value", 1),
    "INT": ("value", 1),
    "INT8": ("value", 1),
    "BOOLEAN": ("value", 1),
    "FLOAT2": ("vector", 2),
    "FLOAT_VECTOR": ("vector", 3),
    "FLOAT_COLOR": ("color", 4),
    "BYTE_COLOR": ("color", 4),
}
"""The property name and the number of components of each attribute type that Cycles can read."""

AttributeKind = Literal[
    "uv", "mesh_attribute", "generated", "object", "position", "axis", "island", "scale", "random", "property"
]


class AttributeSource(NamedTuple):
    """The origin of a model attribute.

    Attributes:
        name: For "uv" and "mesh_attribute", the layer, or "" for the default UV map or colour attribute. For "object",
            the object whose coordinates are used, or "" for the shaded one. For "axis", "X", "Y" or "Z". For
            "property", the object's property.
    """

    kind: AttributeKind
    name: str = ""


class AttributeEvaluator:
    """Evaluates attributes at the L face corners of one evaluated mesh object, given its (4, 4) world matrix."""

    def __init__(self, obj: Any, world_matrix: Array, depsgraph: Any) -> None:
        self._depsgraph = depsgraph
        self._object = obj
        self._mesh = obj.data
        self._world_matrix = world_matrix
        self._vertex_indices = read_property_array(self._mesh.loops, "vertex_index", 1, np.int32)[:, 0]
        self._values: dict[AttributeSource, Array] = {}

    def get_values(self, source: AttributeSource) -> Array:
        """Return (L, 2) float32 values for a UV map, and otherwise (L, 4) RGBA. A scalar is repeated in RGB."""
        if source not in self._values:
            values = np.nan_to_num(np.atleast_2d(self._compute_values(source)), posinf=0, neginf=0)
            rgba = np.tile(np.array([0, 0, 0, 1], np.float32), (len(self._vertex_indices), 1))
            component_count = values.shape[1]
            rgba[:, : 3 if component_count == 1 else component_count] = values
            self._values[source] = rgba[:, :2] if source.kind == "uv" else rgba
        return self._values[source]

    def _compute_values(self, source: AttributeSource) -> Any:
        """Return (L, C) values, or a constant with C components."""
        mesh = self._mesh
        match source.kind:
            case "uv":
                layer = find_uv_layer(mesh, source.name)
                return read_property_array(layer.uv, "vector", 2) if layer else 0
            case "mesh_attribute":
                return self._read_mesh_attribute(source.name or mesh.color_attributes.default_color_name)
            case "generated":
                half_size = np.array(mesh.texspace_size)
                return (self._read_positions() - mesh.texspace_location) / np.where(half_size, 2 * half_size, 1) + 0.5
            case "object" if not source.name:
                return self._read_positions()
            case "object":
                reference = bpy.data.objects[source.name].evaluated_get(self._depsgraph)
                return self._transform_positions(np.array(reference.matrix_world.inverted_safe()) @ self._world_matrix)
            case "position":
                return self._transform_positions(self._world_matrix)
            case "axis":
                return self._world_matrix[:3, "XYZ".index(source.name)]
            case "island":
                triangles = read_property_array(mesh.loop_triangles, "vertices", 3, np.int32)
                island_count, labels = label_connected_vertices(triangles, len(mesh.vertices))
                return np.random.default_rng(0).random((island_count, 1))[labels[self._vertex_indices]]
            case "scale":
                return abs(np.linalg.det(self._world_matrix[:3, :3])) ** (1 / 3)
            case "random":
                return zlib.crc32(self._object.name.encode() + self._world_matrix.tobytes()) / 2**32
            case "property":
                return self._read_property(source.name)

    def _read_positions(self) -> Array:
        return read_property_array(self._mesh.vertices, "co", 3)[self._vertex_indices]

    def _transform_positions(self, matrix: Array) -> Array:
        return self._read_positions() @ matrix[:3, :3].T + matrix[:3, 3]

    def _read_mesh_attribute(self, name: str) -> Array | int:
        """Return the (L, C) values of an attribute, or 0 if the mesh lacks it, as Cycles does."""
        mesh, attribute = self._mesh, self._mesh.attributes.get(name)
        if attribute is None or attribute.data_type not in _DATA_FIELDS or attribute.domain == "EDGE":
            return 0
        values = read_property_array(attribute.data, *_DATA_FIELDS[attribute.data_type])
        if attribute.domain == "FACE":
            return values.repeat(read_property_array(mesh.polygons, "loop_total", 1, np.int32)[:, 0], axis=0)
        return values[self._vertex_indices] if attribute.domain == "POINT" else values

    def _read_property(self, name: str) -> Array | int:
        """Return up to 4 components of a custom or built-in property of the object or its mesh, or 0 if not numeric."""
        value = self._object.get(name, self._mesh.get(name, getattr(self._object, name, 0)))
        try:
            return np.array(value, np.float32).ravel()[:4]
        except (TypeError, ValueError):
            return 0


def find_uv_layer(mesh: Any, name: str) -> Any:
    """Return the UV layer `name`, or else the one that is active for rendering, or None if the mesh has none."""
    layers = mesh.uv_layers
    return layers.get(name) or next((layer for layer in layers if layer.active_render), layers.active)
