"""Reading of Blender materials: the shader graph, and a summary of its colour and opacity for the model's analysis."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ....assets.colour import linear_to_srgb, srgb_to_linear
from ....common.arrays import Array, GrayImage, Vector
from ....common.errors import SitesynthError, prefix_errors
from ...core.model_import.raw_model import PbrMaterial
from .attributes import AttributeSource
from .images import ImageReader, get_tile_grid_size, resize_texture
from .shader_graphs import ShaderGraphReader, find_output_node

DEFAULT_MATERIAL_INDEX = 0
"""The material of faces that have none."""

_MAX_SUMMARY_TEXTURE_SIZE_PX = 1024
_SHADER_TYPES = (
    "BSDF_PRINCIPLED",
    "BSDF_DIFFUSE",
    "BSDF_GLASS",
    "BSDF_REFRACTION",
    "BSDF_GLOSSY",
    "BSDF_TOON",
    "EMISSION",
)
"""In order of precedence."""
_GLASS_ALPHA = 0.5
_MAX_OPAQUE_TRANSMISSION = 0.1
_MIN_OPAQUE_TEXEL_VALUE = 242


@dataclass(frozen=True, eq=False)
class MaterialBinding:
    """A material and the mesh attributes that it reads.

    Attributes:
        uv_map: The name of the textures' UV map, or "" for the mesh's default.
        uv_matrix: The (2, 3) affine transform from that UV map to texture coordinates.
        colour_attribute: The name of the vertex colour attribute, "" for the mesh's default, or None for none.
        graph_attributes: The name in `Model.attributes` of each source that the material's graph reads.
    """

    material: PbrMaterial
    uv_map: str = ""
    uv_matrix: Array = field(default_factory=lambda: np.eye(2, 3))
    colour_attribute: str | None = None
    graph_attributes: dict[AttributeSource, str] = field(default_factory=dict)


class MaterialReader:
    """Converts each Blender material once.

    Attributes:
        bindings: The converted materials, in order of first use.
    """

    def __init__(self, image_reader: ImageReader) -> None:
        self._image_reader = image_reader
        self._material_indices: dict[Any, int] = {None: DEFAULT_MATERIAL_INDEX}
        self.bindings = [MaterialBinding(PbrMaterial(), colour_attribute="")]

    def register_material(self, material: Any) -> int:
        """Convert an original or evaluated material if it is new, and return its index in `bindings`."""
        original = material.original if material else None
        if original not in self._material_indices:
            self._material_indices[original] = len(self.bindings)
            self.bindings.append(self._read_material(original))
        return self._material_indices[original]

    def _read_material(self, material: Any) -> MaterialBinding:
        binding = self._summarize_material(material)
        graph_reader = ShaderGraphReader(material, self._image_reader)
        with prefix_errors(f"material '{material.name}'"):
            graph = graph_reader.read_graph()
        pbr_material = replace(binding.material, graph=graph, losses=tuple(dict.fromkeys(graph_reader.losses)))
        return replace(binding, material=pbr_material, graph_attributes=graph_reader.builder.attribute_names)

    def _summarize_material(self, material: Any) -> MaterialBinding:
        nodes = _list_surface_nodes(material)
        shader = next((node for node_type in _SHADER_TYPES for node in nodes if node.type == node_type), None)
        if shader is None:
            return MaterialBinding(_read_viewport_material(material, nodes))

        colour_socket = shader.inputs[0]
        colour_nodes = _list_upstream_nodes(colour_socket)
        texture_node = next(filter(_is_image_node, colour_nodes), None)
        texture = None
        if texture_node and (rgba := self._load_texture(texture_node.image)) is not None:
            texture = linear_to_srgb(srgb_to_linear(rgba[..., :3]) * _compute_tint(colour_nodes))
        alpha, opacity_texture = self._read_opacity(shader, nodes)
        pbr_material = PbrMaterial(
            name=material.name,
            colour=_find_base_colour(colour_socket, colour_nodes),
            roughness=_get_input_value(shader, "Roughness", default=0.5),
            alpha=alpha,
            texture=texture,
            opacity_texture=opacity_texture,
        )
        if texture_node:
            uv_map, uv_matrix = _read_uv_mapping(texture_node)
            tile_counts = np.array(get_tile_grid_size(texture_node.image))
            return MaterialBinding(pbr_material, uv_map, uv_matrix / tile_counts[:, None])
        attribute_names = [node.layer_name for node in colour_nodes if node.type == "VERTEX_COLOR"]
        attribute_names += [node.attribute_name for node in colour_nodes if node.type == "ATTRIBUTE"]
        return MaterialBinding(pbr_material, colour_attribute=next(iter(attribute_names), None))

    def _read_opacity(self, shader: Any, nodes: list[Any]) -> tuple[float, GrayImage | None]:
        """Return the constant alpha, and the 8-bit opacity texture if there is one that is not fully opaque."""
        node_types = {node.type for node in nodes}
        transmission = _get_input_value(shader, "Transmission Weight", default=0)
        if node_types & {"BSDF_GLASS", "BSDF_REFRACTION"} or transmission > _MAX_OPAQUE_TRANSMISSION:
            return _GLASS_ALPHA, None
        transparent_mix = None
        if "BSDF_TRANSPARENT" in node_types:
            transparent_mix = next((node for node in nodes if node.type == "MIX_SHADER"), None)
        socket = transparent_mix.inputs[0] if transparent_mix else shader.inputs.get("Alpha")
        if socket is None or not socket.is_linked:
            return (_GLASS_ALPHA if transparent_mix else _get_input_value(shader, "Alpha", default=1)), None

        upstream_outputs = list(_iter_upstream_outputs(socket))
        multiply_nodes = [node for node, _ in upstream_outputs if node.type == "MATH" and node.operation == "MULTIPLY"]
        factor = min(float(_multiply_constant_inputs(multiply_nodes, "VALUE")), 1.0)
        for node, output_name in upstream_outputs:
            if _is_image_node(node) and (rgba := self._load_texture(node.image)) is not None:
                # Blender connects an OBJ file's map_d to the alpha output even if it is a greyscale image.
                is_greyscale_mask = output_name == "Color" or (
                    rgba[..., 3].min() == 255 and node not in _list_upstream_nodes(shader.inputs[0])
                )
                opacity = (rgba[..., 1 if is_greyscale_mask else 3] * factor).astype(np.uint8)
                return 1.0, opacity if opacity.min() < _MIN_OPAQUE_TEXEL_VALUE else None
        return (_GLASS_ALPHA if transparent_mix else factor), None

    def _load_texture(self, image: Any) -> Array | None:
        """Return an image as (H, W, 4) uint8 RGBA, or None if it is unreadable, which the graph's losses report."""
        try:
            pixels = self._image_reader.read_image(image).pixels
        except SitesynthError:
            return None
        height, width = (min(side, _MAX_SUMMARY_TEXTURE_SIZE_PX) for side in pixels.shape[:2])
        pixels = resize_texture(pixels, width, height)
        if pixels.dtype == np.uint8:
            return pixels
        linear = pixels.astype(np.float32)
        return np.dstack([linear_to_srgb(linear[..., :3]), (linear[..., 3].clip(0, 1) * 255).astype(np.uint8)])


def _read_viewport_material(material: Any, nodes: list[Any]) -> PbrMaterial:
    """Read the viewport display settings of a material that has no supported shader."""
    red, green, blue, alpha = material.diffuse_color
    if any(node.type == "BSDF_TRANSPARENT" for node in nodes):
        alpha = _GLASS_ALPHA
    return PbrMaterial(material.name, (red, green, blue), material.roughness, alpha)


def _list_surface_nodes(material: Any) -> list[Any]:
    """Return the nodes that contribute to the material's surface output."""
    output_node = find_output_node(material)
    return _list_upstream_nodes(output_node.inputs["Surface"]) if output_node else []


def _list_upstream_nodes(socket: Any) -> list[Any]:
    return [node for node, _ in _iter_upstream_outputs(socket)]


def _iter_upstream_outputs(socket: Any) -> Iterator[tuple[Any, str]]:
    """Yield (node, output name) for each output that feeds `socket`, breadth-first and through node groups."""
    queue, visited_outputs = [socket], set()
    for input_socket in queue:
        for link in input_socket.links:
            if link.from_socket in visited_outputs:
                continue
            visited_outputs.add(link.from_socket)
            node = link.from_node
            yield node, link.from_socket.name
            if node.type == "GROUP" and node.node_tree:
                for group_node in node.node_tree.nodes:
                    if group_node.type == "GROUP_OUTPUT":
                        queue.extend(group_node.inputs)
            queue.extend(sorted(node.inputs, key=lambda candidate: candidate.type != "RGBA"))  # colour inputs first


def _is_image_node(node: Any) -> bool:
    return node.type == "TEX_IMAGE" and node.image is not None


def _get_input_value(shader: Any, name: str, default: float) -> float:
    """Return a constant input clipped to [0, 1], or `default` if the input is absent or linked."""
    socket = shader.inputs.get(name)
    return default if socket is None or socket.is_linked else float(np.clip(socket.default_value, 0, 1))


def _find_base_colour(socket: Any, upstream_nodes: list[Any]) -> Vector:
    """Return the tint of a colour attribute, or else the nearest constant colour upstream of `socket`."""
    if any(node.type in ("VERTEX_COLOR", "ATTRIBUTE") for node in upstream_nodes):
        colour = _compute_tint(upstream_nodes)
    else:
        constant_sockets = [node.outputs[0] for node in upstream_nodes if node.type == "RGB"]
        constant_sockets += _list_constant_inputs(upstream_nodes, "RGBA")
        colour = np.clip(next(iter(constant_sockets), socket).default_value[:3], 0, 1)
    red, green, blue = colour.tolist()
    return red, green, blue


def _compute_tint(upstream_nodes: list[Any]) -> Array:
    """Return the (3,) constant colour by which a texture or colour attribute is multiplied."""
    mix_nodes = [node for node in upstream_nodes if node.type in ("MIX", "MIX_RGB") and node.blend_type == "MULTIPLY"]
    return np.clip(np.ones(4) * _multiply_constant_inputs(mix_nodes, "RGBA"), 0, 1)[:3]


def _list_constant_inputs(nodes: list[Any], socket_type: str) -> list[Any]:
    return [socket for node in nodes for socket in node.inputs if socket.type == socket_type and not socket.is_linked]


def _multiply_constant_inputs(nodes: list[Any], socket_type: str) -> Array:
    """Return the product of the enabled, unlinked inputs of `socket_type`, or 1 if there are none."""
    sockets = _list_constant_inputs(nodes, socket_type)
    return np.prod([np.array(socket.default_value) for socket in sockets if socket.enabled], axis=0)


def _read_uv_mapping(texture_node: Any) -> tuple[str, Array]:
    """Return the name of the node's UV map, and the (2, 3) affine transform from it to texture coordinates."""
    nodes_by_type = {node.type: node for node in _list_upstream_nodes(texture_node.inputs["Vector"])}
    uv_map = nodes_by_type["UVMAP"].uv_map if "UVMAP" in nodes_by_type else ""
    if "MAPPING" not in nodes_by_type:
        return uv_map, np.eye(2, 3)
    translation, angles, scale = (
        np.array(nodes_by_type["MAPPING"].inputs[name].default_value) for name in ("Location", "Rotation", "Scale")
    )
    cos, sin = np.cos(angles[2]), np.sin(angles[2])
    return uv_map, np.column_stack([np.array([[cos, -sin], [sin, cos]]) * scale[:2], translation[:2]])
