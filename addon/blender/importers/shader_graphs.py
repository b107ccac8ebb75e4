"""Conversion of a Blender material's node tree to a `ShaderGraph`."""

from collections.abc import Callable
from typing import Any

import bpy

from ....assets.shader_graph import INSTANCE_RANDOM_NODE, UNIT_SCALE_NODE, Link, ShaderGraph
from ....common.errors import SitesynthError
from ..node_properties import convert_to_json, read_node_properties
from .attributes import AttributeSource
from .graph_builder import GraphBuilder
from .images import ImageReader, get_tile_grid_size
from .node_links import GroupPath, find_source

_UNSUPPORTED_NODE_TYPES = {
    # These run code, or read files and objects that are not imported.
    "Script",
    "TexIES",
    "TexPointDensity",
    "Raycast",
    "Group",  # one whose node tree is missing
    # These would falsify the labels.
    "Holdout",
    "BsdfRayPortal",
    # Cycles does not evaluate these.
    "ShaderToRGB",
    "EeveeSpecular",
    # These depend on a camera or a particle system of the file.
    "CameraData",
    "ParticleInfo",
}
_UNSUPPORTED_OUTPUTS = {("TexCoord", "Camera"), ("TexCoord", "Window")}
_ATTRIBUTE_OUTPUTS = {
    ("TexCoord", "Generated"): (AttributeSource("generated"), "Vector"),
    ("TexCoord", "UV"): (AttributeSource("uv"), "Vector"),
    ("NewGeometry", "Position"): (AttributeSource("position"), "Vector"),
    ("NewGeometry", "Random Per Island"): (AttributeSource("island"), "Fac"),
    ("ObjectInfo", "Location"): (AttributeSource("property", "location"), "Vector"),
    ("ObjectInfo", "Color"): (AttributeSource("property", "color"), "Color"),
    ("ObjectInfo", "Alpha"): (AttributeSource("property", "color"), "Alpha"),
    ("ObjectInfo", "Object Index"): (AttributeSource("property", "pass_index"), "Fac"),
}
"""The attribute, and the output of the Attribute node, that replace each (node type, output)."""
_DISTANCE_INPUTS = {
    "Bump": "Distance",
    "Bevel": "Radius",
    "AmbientOcclusion": "Distance",
    "Displacement": "Scale",
    "SubsurfaceScattering": "Scale",
    "BsdfPrincipled": "Subsurface Scale",
}
_OUTPUT_VALUE_NODE_TYPES = {"Value", "RGB", "Normal"}
_TEXTURE_TYPES_WITHOUT_DEFAULT_COORDINATES = {"TexEnvironment", "TexSky", "TexWhiteNoise"}
_BUMP_MAP_HEIGHT_M = 0.002
"""OBJ and FBX files often have a height map where Blender expects a normal map, and they give no height for it."""

_NodeOutputs = Callable[[str], Link | None]
"""Maps an output's identifier to its link. None leaves the inputs that it feeds at their default values."""


class ShaderGraphReader:
    """Converts one material.

    Attributes:
        builder: Holds the attributes that the graph reads.
        losses: A description of each feature that the graph lacks.
    """

    def __init__(self, material: Any, image_reader: ImageReader) -> None:
        self._material = material
        self._image_reader = image_reader
        self._converted_nodes: dict[tuple[Any, GroupPath], _NodeOutputs] = {}
        self.builder = GraphBuilder()
        self.losses: list[str] = []

    def read_graph(self) -> ShaderGraph:
        """Convert the node tree. Without a surface shader, convert the material's viewport display settings.

        Raises:
            SitesynthError: If the tree exceeds a limit.
        """
        material = self._material
        surface = displacement = None
        if output_node := find_output_node(material):
            try:
                surface = self._read_input(output_node.inputs["Surface"], ())
                displacement = self._read_input(output_node.inputs["Displacement"], ())
            except RecursionError:
                raise SitesynthError("the node tree has too long a chain of nodes; bake it to textures") from None
            if output_node.inputs["Volume"].is_linked:
                self.losses.append("the volume shader is not rendered")
        if displacement and material.displacement_method != "BUMP":
            self.losses.append("displacement is rendered as bump; use a Displace modifier to move the vertices")
        if surface is None:
            inputs = {
                "Base Color": list(material.diffuse_color),
                "Roughness": material.roughness,
                "Metallic": material.metallic,
            }
            surface = self.builder.add_node("BsdfPrincipled", inputs)
        return self.builder.build_graph(surface, displacement)

    def _read_input(self, socket: Any, group_path: GroupPath) -> Any:
        """Return the `Link` or the constant of an input, or None if it has an implicit value, such as the normal."""
        source = find_source(socket, group_path)
        value = None
        if source.socket.is_output:
            value = self._read_output(source.socket, source.group_path)
        if value is None:
            if socket.type == "SHADER" or (socket.type == "VECTOR" and socket.hide_value):
                return None
            if source.socket.is_output or source.socket.type == "SHADER":
                return _read_constant(socket)
            if source.socket.type == socket.type and not source.is_scalar:
                return _read_constant(source.socket)
            value = self._add_constant(source.socket)
        needs_conversion = source.is_scalar and source.socket.type != "VALUE" and socket.type != "VALUE"
        return self.builder.add_math("ADD", value, 0) if needs_conversion else value

    def _add_constant(self, socket: Any) -> Link:
        """Add a node with the value of an unlinked input, so that Cycles converts it to another socket type."""
        value = _read_constant(socket)
        if socket.type == "RGBA":
            return self.builder.add_node("RGB", output_value=value)
        if socket.type == "VECTOR":
            return self.builder.add_node("CombineXYZ", dict(zip("XYZ", value, strict=False)))
        return self.builder.add_node("Value", output_value=float(value or 0))

    def _read_output(self, socket: Any, group_path: GroupPath) -> Link | None:
        node, identifier, builder = socket.node, socket.identifier, self.builder
        key = _get_node_type(node), identifier
        if key in _UNSUPPORTED_OUTPUTS:
            self.losses.append(f"{socket.name} texture coordinates are not supported")
            return None
        if key in _ATTRIBUTE_OUTPUTS:
            return builder.add_attribute(*_ATTRIBUTE_OUTPUTS[key])
        match key:
            case "TexCoord", "Object":
                return builder.add_attribute(AttributeSource("object", node.object.name if node.object else ""))
            case "TexCoord", "Normal":
                return builder.add_object_normal()
            case "UVMap", _:
                return builder.add_attribute(AttributeSource("uv", node.uv_map))
            case "VertexColor", _:
                return builder.add_attribute(AttributeSource("mesh_attribute", node.layer_name), identifier)
            case "Attribute", _ if node.attribute_type == "GEOMETRY":
                return builder.add_attribute(AttributeSource("mesh_attribute", node.attribute_name), identifier)
            case "Attribute", _:
                if node.attribute_type != "OBJECT":
                    self.losses.append(
                        f"attribute '{node.attribute_name}' is read from the object, not its instancer or scene"
                    )
                return builder.add_attribute(AttributeSource("property", node.attribute_name), identifier)
            case "ObjectInfo", "Material Index":
                return builder.add_node("Value", output_value=self._material.pass_index)
            case "ObjectInfo", "Random":
                part_offset = builder.add_attribute(AttributeSource("random"), "Fac")
                instance_offset = builder.add_node(INSTANCE_RANDOM_NODE)
                return builder.add_math("FRACT", builder.add_math("ADD", part_offset, instance_offset))
        if (node, group_path) not in self._converted_nodes:
            self._converted_nodes[node, group_path] = self._convert_node(node, group_path)
        return self._converted_nodes[node, group_path](identifier)

    def _convert_node(self, node: Any, group_path: GroupPath) -> _NodeOutputs:
        node_type = _get_node_type(node)
        if description := _describe_unsupported_node(node):
            self.losses.append(f"{description} is not supported")
            return lambda _: None

        inputs = {
            socket.identifier: value
            for socket in node.inputs
            if socket.enabled and (value := self._read_input(socket, group_path)) is not None
        }
        properties = read_node_properties(node)
        if node_type == "NormalMap" and not isinstance(inputs["Color"], Link):
            return lambda _: None  # Blender's FBX and OBJ importers add this node even without a map
        if node_type == "NormalMap" and self.builder.is_greyscale_texture(inputs["Color"]):
            self.losses.append("its normal map is greyscale, so it is used as a bump map")
            bump_inputs = {"Height": inputs["Color"], "Strength": inputs["Strength"], "Distance": _BUMP_MAP_HEIGHT_M}
            bump = self.builder.add_node("Bump", bump_inputs)
            return lambda _: bump
        if node_type in ("NormalMap", "Tangent"):
            properties["uv_map"] = self.builder.register_attribute(AttributeSource("uv", node.uv_map))
        if node_type.startswith("Tex") and "Vector" in node.inputs:
            self._add_texture_coordinates(node, inputs)
        if node_type in _DISTANCE_INPUTS:
            self._scale_distance(node, inputs)
        if _has_radial_tangent(node, inputs):
            self.losses.append("radial anisotropy is centred on the model, not on each object; use a UV tangent")
        if hasattr(node, "image"):
            return self._convert_image_node(node, inputs, properties)

        output_value = _read_constant(node.outputs[0]) if node_type in _OUTPUT_VALUE_NODE_TYPES else None
        link = self.builder.add_node(node_type, inputs, properties, output_value)
        return lambda identifier: link._replace(output=identifier)

    def _convert_image_node(self, node: Any, inputs: dict[str, Any], properties: dict[str, Any]) -> _NodeOutputs:
        if node.image is None:
            return lambda _: None
        try:
            image = self._image_reader.read_image(node.image)
        except SitesynthError as error:
            self.losses.append(str(error))
            return lambda _: None
        if node.image.source in ("MOVIE", "SEQUENCE"):
            self.losses.append(f"only one frame of texture {node.image.name} is used")
        if node.projection == "BOX":
            return self.builder.add_box_texture(image, inputs["Vector"], properties, node.projection_blend).get
        if node.image.source == "TILED" and "Vector" in inputs:
            grid_size = [*get_tile_grid_size(node.image), 1]
            inputs["Vector"] = self.builder.add_vector_math("DIVIDE", inputs["Vector"], grid_size)
        link = self.builder.add_node(_get_node_type(node), inputs, properties, image=image)
        return lambda identifier: link._replace(output=identifier)

    def _add_texture_coordinates(self, node: Any, inputs: dict[str, Any]) -> None:
        """Make the implicit coordinates of a texture node, and the mapping in its sidebar, explicit in `inputs`."""
        node_type = _get_node_type(node)
        if node_type in _TEXTURE_TYPES_WITHOUT_DEFAULT_COORDINATES:
            return
        if "Vector" not in inputs:
            source = AttributeSource("uv" if node_type == "TexImage" else "generated")
            inputs["Vector"] = self.builder.add_attribute(source)
        mapping = node.texture_mapping
        location, rotation, scale = list(mapping.translation), list(mapping.rotation), list(mapping.scale)
        if any(location) or any(rotation) or scale != [1, 1, 1]:
            mapping_inputs = {"Vector": inputs["Vector"], "Location": location, "Rotation": rotation, "Scale": scale}
            inputs["Vector"] = self.builder.add_node("Mapping", mapping_inputs, {"vector_type": mapping.vector_type})

    def _scale_distance(self, node: Any, inputs: dict[str, Any]) -> None:
        """Convert the node's distance in `inputs` from the units of the file or of the object to metres."""
        builder, key = self.builder, _DISTANCE_INPUTS[_get_node_type(node)]
        if key not in inputs or inputs.get("Subsurface Weight") == 0:
            return
        inputs[key] = builder.add_math("MULTIPLY", inputs[key], builder.add_node(UNIT_SCALE_NODE))
        if getattr(node, "space", None) == "OBJECT":
            object_scale = builder.add_attribute(AttributeSource("scale"), "Fac")
            inputs[key] = builder.add_math("MULTIPLY", inputs[key], object_scale)


def find_output_node(material: Any) -> Any:
    """Return the material's output node, preferring the one for Cycles, or None."""
    tree = material.node_tree if bpy.app.version >= (5, 0) or material.use_nodes else None
    return tree and (tree.get_output_node("CYCLES") or tree.get_output_node("EEVEE"))


def _get_node_type(node: Any) -> str:
    return str(node.bl_idname).removeprefix("ShaderNode")


def _read_constant(socket: Any) -> Any:
    value = getattr(socket, "default_value", None)
    return None if value is None or isinstance(value, bpy.types.ID) else convert_to_json(value)


def _describe_unsupported_node(node: Any) -> str:
    """Return a description of `node` if it cannot be converted, and otherwise ""."""
    node_type = _get_node_type(node)
    if not node.bl_idname.startswith("ShaderNode") or node_type in _UNSUPPORTED_NODE_TYPES:
        return f"node '{node.label or node.name}' ({node.bl_label})"
    if node_type == "NormalMap" and node.space != "TANGENT":
        return "a normal map in object or world space"
    if node_type == "VectorDisplacement":
        return "vector displacement"
    if node_type == "VectorTransform" and node.convert_from != node.convert_to:
        return f"a vector transform from {node.convert_from.lower()} to {node.convert_to.lower()} space"
    return ""


def _has_radial_tangent(node: Any, inputs: dict[str, Any]) -> bool:
    is_anisotropic = bool(inputs.get("Anisotropic") or inputs.get("Anisotropy")) and "Tangent" in node.inputs
    return (is_anisotropic and "Tangent" not in inputs) or getattr(node, "direction_type", None) == "RADIAL"
