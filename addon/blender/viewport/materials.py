"""Materials for the models in the user's scene. Unlike the tracer's, they reflect that scene's own World and lights."""

import hashlib
import math
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import bpy
import numpy as np

from ....assets.library import AssetLibrary
from ....assets.model import Material, Model
from ....assets.shader_graph import ShaderImage
from ...core.editor.guides import compute_flat_colour
from ...core.site.frame_spec import MaterialSpec
from ..datablocks import NodeTreeBuilder
from ..material_nodes import MaterialNodeBuilder, add_pattern_uv, add_shader_image
from .managed_datablocks import SOURCE_PROPERTY, ManagedDatablocks

_WINDOW_COLOUR = (0.01, 0.012, 0.012, 1)
_GLOSS_ROUGHNESS = 0.03

_digests: WeakKeyDictionary[Material | Model | ShaderImage, str] = WeakKeyDictionary()


def ensure_viewport_material(
    datablocks: ManagedDatablocks, library: AssetLibrary, material: Material, paint: MaterialSpec
) -> Any:
    """Return a Blender material for a mesh from `add_model_mesh`, reusing one that has the same content."""
    fingerprint = _compute_digest(material) + (repr(paint) if material.paint_slot else "")
    if blender_material := _find_datablock(bpy.data.materials, fingerprint):
        return blender_material
    blender_material = datablocks.create_datablock("materials", material.name)
    blender_material.diffuse_color = (*compute_flat_colour(material, paint), 1)

    nodes = NodeTreeBuilder(blender_material)
    paint_node = _add_paint_nodes(nodes, datablocks, library, material, paint)
    builder = MaterialNodeBuilder(nodes, material, paint_node, partial(_ensure_image, datablocks))
    if material.graph:
        surface, displacement = builder.add_graph(material.graph)
        nodes.connect_outputs(surface, None, displacement)
    else:
        shader = builder.add_principled_shader()
        for name, value in _get_finish_inputs(material, paint).items():
            shader.inputs[name].default_value = value
        nodes.connect_outputs(shader)
    blender_material[SOURCE_PROPERTY] = fingerprint
    return blender_material


def compute_model_digest(model: Model) -> str:
    """Return a digest of the geometry and the materials of `model`."""
    return _compute_digest(model)


def _get_finish_inputs(material: Material, paint: MaterialSpec) -> dict[str, Any]:
    """Return the inputs of a Principled BSDF that approximate the tracer's shader for `material.finish`."""
    if material.finish == "window":
        return {"Base Color": _WINDOW_COLOUR, "Roughness": _GLOSS_ROUGHNESS}
    if material.finish != "coat":
        return {}
    is_metallic_paint = material.paint_slot and material.paint_map is None
    metallic = paint.metallic if is_metallic_paint else material.metallic
    return {"Coat Weight": 1, "Coat Roughness": _GLOSS_ROUGHNESS, "Specular IOR Level": 0, "Metallic": metallic}


def _add_paint_nodes(
    nodes: NodeTreeBuilder,
    datablocks: ManagedDatablocks,
    library: AssetLibrary,
    material: Material,
    paint: MaterialSpec,
) -> Any:
    """Return a node with the colour or pattern of the material's paint slot, or None if it has none."""
    if material.paint_slot is None:
        return None
    is_primary = material.paint_slot == "main"
    if is_primary and (texture := paint.texture):
        uv = add_pattern_uv(nodes, (1 / texture.size,) * 3, math.radians(texture.angle))
        image = _ensure_image(datablocks, ShaderImage(library.textures[texture.index]))
        pattern = nodes.add_node("TexImage", {0: uv}, image=image)
        return nodes.add_node("HueSaturation", {"Hue": texture.hue, "Color": pattern})
    colour_node = nodes.add_node("RGB")
    colour_node.outputs[0].default_value = (*(paint.primary_colour if is_primary else paint.secondary_colour), 1)
    return colour_node


def _ensure_image(datablocks: ManagedDatablocks, image: ShaderImage) -> Any:
    """Return a datablock for `image` that is packed, because Blender does not save the pixels of a generated image."""
    fingerprint = _compute_digest(image)
    if datablock := _find_datablock(bpy.data.images, fingerprint):
        return datablock
    datablock = add_shader_image(datablocks, image)
    datablock.pack()
    datablock[SOURCE_PROPERTY] = fingerprint
    return datablock


def _find_datablock(datablocks: Any, fingerprint: str) -> Any:
    return next((datablock for datablock in datablocks if datablock.get(SOURCE_PROPERTY) == fingerprint), None)


def _compute_digest(value: Any) -> str:
    """Hash nested dataclasses, containers and arrays by content."""
    is_cached = isinstance(value, Material | Model | ShaderImage)
    if is_cached and value in _digests:
        return _digests[value]
    if isinstance(value, np.ndarray):
        content = repr(value.shape).encode() + value.tobytes()
    elif is_dataclass(value):
        content = "".join(_compute_digest(getattr(value, field.name)) for field in fields(value)).encode()
    elif isinstance(value, tuple | dict):
        items = value.items() if isinstance(value, dict) else value
        content = "".join(map(_compute_digest, items)).encode()
    else:
        content = repr(value).encode()
    digest = hashlib.sha256(content).hexdigest()
    if is_cached:
        _digests[value] = digest
    return digest
