"""The shader nodes of a library material that the tracer and the viewport have in common."""

from collections.abc import Callable
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...assets.model import Material
from ...assets.shader_graph import (
    FILE_ROTATION_NODE,
    INSTANCE_RANDOM_NODE,
    UNIT_SCALE_NODE,
    Link,
    ShaderGraph,
    ShaderImage,
    ShaderNode,
)
from ...common.arrays import Array
from ...common.errors import SitesynthError
from .datablocks import DatablockFactory, NodeTreeBuilder
from .model_meshes import MODEL_UV, PATTERN_UV
from .node_properties import write_node_properties

ImageLoader = Callable[[ShaderImage], Any]
"""Returns the image datablock of a `ShaderImage`."""


class MaterialNodeBuilder:
    """Adds the nodes of one material to a node tree.

    Args:
        nodes: The node tree.
        material: The library material.
        paint: A node that outputs the instance's paint, or None if the material has no paint slot.
        load_image: Provides the image datablocks.
    """

    def __init__(self, nodes: NodeTreeBuilder, material: Material, paint: Any, load_image: ImageLoader) -> None:
        self._nodes = nodes
        self._material = material
        self._paint = paint
        self._load_image = load_image

    def add_base_colour(self) -> Any:
        """Return the base colour with the paint applied, as a node or an RGBA constant."""
        material = self._material
        if material.texture is None:
            return self._apply_paint((*material.colour, 1))
        return self._apply_paint(self._add_image_texture(ShaderImage(material.texture)))

    def add_principled_shader(self) -> Any:
        """Add a Principled BSDF with the parameters of a material that has no graph."""
        material = self._material
        alpha: Any = material.alpha
        if isinstance(alpha, np.ndarray):
            alpha = self._add_data_texture(np.repeat(alpha[..., None], 3, axis=2))
        inputs = {
            "Base Color": self.add_base_colour(),
            "Roughness": material.roughness,
            "Metallic": material.metallic,
            "Transmission Weight": material.transmission,
            "Alpha": alpha,
        }
        return self._nodes.add_node("BsdfPrincipled", inputs, distribution="GGX")

    def add_graph(self, graph: ShaderGraph) -> tuple[Any, Any]:
        """Rebuild `graph` with the paint applied, and return its surface socket and its displacement socket or None.

        Raises:
            SitesynthError: If the graph was imported by a Blender version with a node type that this one lacks.
        """
        colour_inputs = graph.find_colour_inputs() if self._paint else {}
        blender_nodes: list[Any] = []

        def get_output(link: Link) -> Any:
            return _index_sockets(blender_nodes[link.node_index].outputs)[link.output]

        for index, node in enumerate(graph.nodes):
            blender_node = self._add_graph_node(graph, node)
            inputs = node.values | {key: get_output(link) for key, link in node.links.items()}
            if key := colour_inputs.get(index):
                inputs[key] = self._apply_paint(inputs[key])
            sockets = _index_sockets(blender_node.inputs)
            for key, value in inputs.items():
                if key in sockets:  # each Blender version has slightly different inputs
                    self._nodes.connect_input(sockets[key], value)
            blender_nodes.append(blender_node)
        return get_output(graph.surface), graph.displacement and get_output(graph.displacement)

    def _add_graph_node(self, graph: ShaderGraph, node: ShaderNode) -> Any:
        nodes = self._nodes
        if node.type == UNIT_SCALE_NODE:
            return nodes.add_math("ADD", graph.metres_per_unit, 0)
        if node.type == FILE_ROTATION_NODE:
            return nodes.add_node("Mapping", {"Rotation": Matrix(graph.rotation.T.tolist()).to_euler()})
        if node.type == INSTANCE_RANDOM_NODE:
            # Blender's own random number depends on the object's name, which differs between workers.
            return nodes.add_node("TexWhiteNoise", {"Vector": nodes.add_node("ObjectInfo").outputs["Color"]})
        if not hasattr(bpy.types, f"ShaderNode{node.type}"):
            raise SitesynthError(
                f"material '{self._material.name}': Blender {bpy.app.version_string} has no {node.type} node; "
                "render with the version of Blender that imported the model"
            )
        blender_node = nodes.add_node(node.type)
        write_node_properties(blender_node, node.properties)
        if node.output_value is not None:
            blender_node.outputs[0].default_value = node.output_value
        if node.image_index is not None:
            blender_node.image = self._load_image(graph.images[node.image_index])
        return blender_node

    def _apply_paint(self, base_colour: Any) -> Any:
        nodes, material, paint = self._nodes, self._material, self._paint
        if paint is None:
            return base_colour
        if material.paint_map is not None:
            paint_map = self._add_data_texture(np.pad(material.paint_map, ((0, 0), (0, 0), (0, 1))))
            coverage, shading, _ = nodes.add_node("SeparateXYZ", {0: paint_map}).outputs
            shaded_paint = nodes.add_vector_math("MULTIPLY", paint, shading)
            return nodes.add_node("MixRGB", {0: coverage, 1: base_colour, 2: shaded_paint})
        if material.paint_brightness != 1:
            return nodes.add_vector_math("MULTIPLY", paint, (material.paint_brightness,) * 3)
        return paint

    def _add_data_texture(self, values: Array) -> Any:
        """Add a texture of (H, W, 3) values in [0, 1]."""
        pixels = (values.clip(0, 1) * 255 + 0.5).astype(np.uint8)
        return self._add_image_texture(ShaderImage(pixels, is_srgb=False))

    def _add_image_texture(self, image: ShaderImage) -> Any:
        uv = self._nodes.add_node("UVMap", uv_map=MODEL_UV)
        return self._nodes.add_node("TexImage", {0: uv}, image=self._load_image(image))


def add_shader_image(datablocks: DatablockFactory, image: ShaderImage) -> Any:
    """Create the image datablock of `image`."""
    height, width, channel_count = image.pixels.shape
    is_float = image.pixels.dtype != np.uint8
    datablock = datablocks.create_datablock(
        "images", "texture", width, height, alpha=channel_count == 4, float_buffer=is_float, is_data=not image.is_srgb
    )
    datablock.alpha_mode = image.alpha_mode
    pixels = np.ones((height, width, 4), np.float32)
    np.multiply(image.pixels, np.float32(1 if is_float else 1 / 255), out=pixels[..., :channel_count])
    datablock.pixels.foreach_set(pixels.ravel())
    return datablock


def add_pattern_uv(nodes: NodeTreeBuilder, frequency: Any, angle_rad: Any) -> Any:
    """Add nodes that output a paint pattern's coordinates in [0, 1). `frequency` is a vector, in repeats per metre."""
    uv = nodes.add_node("UVMap", uv_map=PATTERN_UV)
    uv = nodes.add_node("VectorRotate", {"Vector": uv, "Angle": angle_rad}, rotation_type="Z_AXIS")
    return nodes.add_vector_math("FRACTION", nodes.add_vector_math("MULTIPLY", uv, frequency))


def _index_sockets(sockets: Any) -> dict[str | int, Any]:
    """Map indices and identifiers to sockets. Blender's own lookup by string prefers names, which are not unique."""
    return {key: socket for index, socket in enumerate(sockets) for key in (index, socket.identifier)}
