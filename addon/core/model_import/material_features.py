"""Inspection of a shader graph, to decide whether a built-in shader or a random colour may replace it."""

from ....assets.shader_graph import ShaderGraph, ShaderNode

MIN_PLAIN_ROUGHNESS = 0.35
"""A sharper reflection is too noisy for the ray count of the built-in shaders."""

_PLAIN_SHADER_TYPES = {"BsdfPrincipled", "BsdfDiffuse"}
_PLAIN_LINKED_INPUTS = {"Base Color", "Color", "Alpha"}
_PLAIN_COLOUR_NODE_TYPES = {"TexImage", "UVMap", "Mapping", "Attribute", "RGB"}
_LAYER_INPUTS = {
    "Metallic": "metallic",
    "Coat Weight": "coat",
    "Sheen Weight": "sheen",
    "Subsurface Weight": "subsurface",
    "Thin Film Thickness": "thin film",
}
_TRANSMISSIVE_SHADER_TYPES = {"BsdfGlass", "BsdfRefraction", "BsdfTransparent"}


def list_surface_details(graph: ShaderGraph) -> list[str]:
    """Name the features other than constants and a base colour or alpha texture, such as "normal" and "emission"."""
    shader = graph.nodes[graph.surface.node_index]
    details = ["displacement"] if graph.displacement else []
    if shader.type not in _PLAIN_SHADER_TYPES:
        return [*details, "shader nodes"]
    is_emissive = _is_nonzero(shader, "Emission Strength") and _is_nonzero(shader, "Emission Color")
    linked_keys = [key for key in shader.links if key not in _PLAIN_LINKED_INPUTS and not key.startswith("Emission")]
    details += [f"{key.lower()} map" for key in linked_keys]
    if is_emissive:
        details.append("emission")
    colour_nodes = graph.list_upstream_nodes(
        [shader.links[key] for key in ("Base Color", "Color") if key in shader.links]
    )
    if has_procedural_colour(graph) or not all(map(_is_plain_colour_node, colour_nodes)):
        details.append("colour nodes")
    return details


def list_constant_layers(graph: ShaderGraph) -> list[str]:
    """Name the constant settings that a plain diffuse or rough surface lacks, such as "metallic" and "coat"."""
    values = graph.nodes[graph.surface.node_index].values
    layers = [name for key, name in _LAYER_INPUTS.items() if values.get(key)]
    if "Metallic" in values and values.get("Roughness", 1) < MIN_PLAIN_ROUGHNESS:
        layers.append("low roughness")
    return layers


def has_procedural_colour(graph: ShaderGraph) -> bool:
    """Return whether the base colour has a pattern that is not a UV-mapped image, so that paint would erase it."""
    inputs = [(graph.nodes[index], key) for index, key in graph.find_colour_inputs().items()]
    inputs += [(node, "Fac") for node in graph.nodes if node.type == "MixShader"]
    nodes = graph.list_upstream_nodes([node.links[key] for node, key in inputs if key in node.links])
    textures = [node for node in nodes if node.type.startswith("Tex") and node.type != "TexCoord"]
    coordinate_nodes = graph.list_upstream_nodes([node.links["Vector"] for node in textures if "Vector" in node.links])
    is_projected = any(node.type == "Attribute" for node in coordinate_nodes)
    return is_projected or any(node.type != "TexImage" for node in textures)


def is_transmissive(graph: ShaderGraph) -> bool:
    """Return whether light passes through the surface other than by the Alpha input of a Principled BSDF."""
    return any(
        node.type in _TRANSMISSIVE_SHADER_TYPES or _is_nonzero(node, "Transmission Weight") for node in graph.nodes
    )


def _is_nonzero(node: ShaderNode, key: str) -> bool:
    value = node.values.get(key, 0)
    return key in node.links or any(value[:3] if isinstance(value, list) else [value])


def _is_plain_colour_node(node: ShaderNode) -> bool:
    """Return whether `node` is part of a texture or of vertex colours, optionally multiplied by a constant."""
    is_tint = node.properties.get("blend_type") == "MULTIPLY" and len(node.links) == 1
    return is_tint or node.type in _PLAIN_COLOUR_NODE_TYPES
