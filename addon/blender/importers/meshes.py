"""Extraction of the open file's visible meshes, with modifiers, parent transforms and instancing applied."""

from collections.abc import Iterator
from typing import Any

import bpy
import numpy as np

from ....assets.mesh import normalize_vectors
from ....common.arrays import Array
from ....common.errors import SitesynthError
from ...core.model_import.assembly import MeshPart
from ...core.model_import.raw_model import MAX_TRIANGLES
from ..datablocks import read_property_array
from .attributes import AttributeEvaluator, find_uv_layer
from .materials import DEFAULT_MATERIAL_INDEX, MaterialBinding, MaterialReader


def read_mesh_parts(material_reader: MaterialReader) -> list[MeshPart]:
    """Read each visible mesh instance in the current pose. Raise SitesynthError above `MAX_TRIANGLES`."""
    depsgraph = bpy.context.evaluated_depsgraph_get()
    triangle_count = sum(_count_triangles(instance.object.data) for instance in _iter_visible_instances(depsgraph))
    if triangle_count > MAX_TRIANGLES:
        raise SitesynthError(f"triangle count must be <= {MAX_TRIANGLES:,}, got {triangle_count:,}; decimate the model")
    return [
        _read_mesh_part(instance.object, np.array(instance.matrix_world), material_reader, depsgraph)
        for instance in _iter_visible_instances(depsgraph)
    ]


def _count_triangles(mesh: Any) -> int:
    return len(mesh.loops) - 2 * len(mesh.polygons)


def _iter_visible_instances(depsgraph: Any) -> Iterator[Any]:
    """Yield the mesh instances that a render would show, including those that curves and text evaluate to.

    Each instance is valid only until the iterator advances.
    """
    renderable_objects = set(_iter_renderable_objects(bpy.context.scene.collection))
    bone_shapes = {bone.custom_shape for obj in bpy.data.objects if obj.pose for bone in obj.pose.bones}
    for instance in depsgraph.object_instances:
        obj = instance.object.original
        owner = instance.parent.original if instance.is_instance else obj
        is_rendered = instance.show_self and owner in renderable_objects and not (owner.hide_render or obj.hide_render)
        is_helper = obj.is_shadow_catcher or obj.is_holdout or obj in bone_shapes
        has_faces = instance.object.type == "MESH" and len(instance.object.data.polygons) > 0
        if is_rendered and obj.visible_camera and not is_helper and has_faces:
            yield instance


def _iter_renderable_objects(collection: Any) -> Iterator[Any]:
    if not collection.hide_render:
        yield from collection.objects
        for child in collection.children:
            yield from _iter_renderable_objects(child)


def _read_mesh_part(obj: Any, world_matrix: Array, material_reader: MaterialReader, depsgraph: Any) -> MeshPart:
    mesh, linear_transform = obj.data, world_matrix[:3, :3]
    loop_indices = read_property_array(mesh.loop_triangles, "loops", 3, np.int32)
    if np.linalg.det(linear_transform) < 0:  # mirroring reverses the winding order
        loop_indices = loop_indices[:, ::-1]
    vertex_indices = read_property_array(mesh.loops, "vertex_index", 1, np.int32)[:, 0][loop_indices]
    positions = read_property_array(mesh.vertices, "co", 3) @ linear_transform.T + world_matrix[:3, 3]
    normal_transform = np.linalg.pinv(linear_transform / (abs(linear_transform).max() or 1))
    normals = normalize_vectors(read_property_array(mesh.corner_normals, "vector", 3) @ normal_transform)
    material_indices = _read_material_indices(obj, material_reader)

    triangle_count = len(loop_indices)
    uv = np.zeros((triangle_count, 3, 2), np.float32)
    vertex_colours = np.zeros((triangle_count, 3, 3), np.float32)
    has_vertex_colours = np.zeros(triangle_count, bool)
    attributes: dict[str, Array] = {}
    evaluator = AttributeEvaluator(obj, world_matrix, depsgraph)
    for material_index in np.unique(material_indices):
        binding, mask = material_reader.bindings[material_index], material_indices == material_index
        for source, name in binding.graph_attributes.items():
            values = evaluator.get_values(source)
            if name not in attributes:
                attributes[name] = np.zeros((triangle_count, 3, values.shape[1]), np.float32)
            attributes[name][mask] = values[loop_indices[mask]]
        if uv_layer := _find_uv_layer(mesh, binding):
            layer_uv = read_property_array(uv_layer.uv, "vector", 2)[loop_indices[mask]]
            uv[mask] = layer_uv @ binding.uv_matrix[:, :2].T + binding.uv_matrix[:, 2]
        elif binding.colour_attribute is not None and len(mesh.color_attributes):
            attribute = mesh.color_attributes.get(binding.colour_attribute) or mesh.color_attributes[0]
            element_indices = vertex_indices if attribute.domain == "POINT" else loop_indices
            colours = read_property_array(attribute.data, "color", 4)[element_indices[mask], :3]
            if material_index != DEFAULT_MATERIAL_INDEX:
                colours = colours * binding.material.colour
            elif not np.ptp(colours, axis=(0, 1)).any():  # a uniform colour without a material counts as uncoloured
                continue
            vertex_colours[mask] = colours
            has_vertex_colours[mask] = True
    return MeshPart(
        name=obj.name,
        positions=positions[vertex_indices][None],
        normals=np.nan_to_num(normals).astype(np.float32)[loop_indices][None],
        uv=uv,
        material_indices=material_indices,
        vertex_colours=vertex_colours[has_vertex_colours],
        has_vertex_colours=has_vertex_colours,
        attributes=attributes,
    )


def _read_material_indices(obj: Any, material_reader: MaterialReader) -> Array:
    """Return the (T,) index of each triangle's material in `material_reader.bindings`."""
    indices_by_slot = [material_reader.register_material(slot.material) for slot in obj.material_slots]
    slot_indices = read_property_array(obj.data.loop_triangles, "material_index", 1, np.int32)[:, 0]
    return np.take(indices_by_slot or [DEFAULT_MATERIAL_INDEX], slot_indices, mode="clip")


def _find_uv_layer(mesh: Any, binding: MaterialBinding) -> Any:
    """Return the UV layer of the material's textures, or None if there is no texture or no layer."""
    if binding.material.texture is None and binding.material.opacity_texture is None:
        return None
    return find_uv_layer(mesh, binding.uv_map)
