"""Incremental construction of a `ShaderGraph`, with the subgraphs that replace object-dependent nodes."""

from typing import Any

from ....assets.shader_graph import FILE_ROTATION_NODE, UV_ATTRIBUTE_PREFIX, Link, ShaderGraph, ShaderImage, ShaderNode
from ....common.errors import SitesynthError
from .attributes import AttributeSource

MAX_NODE_COUNT = 5000
MAX_UV_MAPS = 6
"""A Blender mesh has at most 8 UV maps, of which the renderer needs 2."""

_MATH_INPUTS = ("Value", "Value_001", "Value_002")
_VECTOR_MATH_INPUTS = ("Vector", "Vector_001", "Vector_002")
_MIN_BOX_BLEND = 1e-4
_BOX_FACES = ((1, 2, "LESS_THAN"), (0, 2, "GREATER_THAN"), (1, 0, "GREATER_THAN"))
"""For each axis of Cycles' box projection: the axes of u and v, and the comparison of the normal that mirrors u."""


class GraphBuilder:
    """Collects the nodes of one material.

    Attributes:
        attribute_names: The name in `Model.attributes` of each source that the nodes read. Names are numbered per
            material, so that the materials of a model share a few arrays.
    """

    def __init__(self) -> None:
        self._nodes: list[ShaderNode] = []
        self._images: list[ShaderImage] = []
        self.attribute_names: dict[AttributeSource, str] = {}

    def build_graph(self, surface: Link, displacement: Link | None = None) -> ShaderGraph:
        return ShaderGraph(tuple(self._nodes), surface, displacement, tuple(self._images))

    def add_node(
        self,
        node_type: str,
        inputs: dict[str, Any] | None = None,
        properties: dict[str, Any] | None = None,
        output_value: Any = None,
        image: ShaderImage | None = None,
    ) -> Link:
        """Add a node whose `inputs` are constants or links, and return its first output."""
        if len(self._nodes) == MAX_NODE_COUNT:
            raise SitesynthError(f"node count must be <= {MAX_NODE_COUNT:,}, with node groups expanded")
        if image and image not in self._images:
            self._images.append(image)
        links = {key: value for key, value in (inputs or {}).items() if isinstance(value, Link)}
        values = {key: value for key, value in (inputs or {}).items() if key not in links}
        image_index = self._images.index(image) if image else None
        self._nodes.append(ShaderNode(node_type, properties or {}, values, links, output_value, image_index))
        return Link(len(self._nodes) - 1)

    def add_math(self, operation: str, *operands: Any, clamp: bool = False) -> Link:
        inputs = dict(zip(_MATH_INPUTS, operands, strict=False))
        return self.add_node("Math", inputs, {"operation": operation, "use_clamp": clamp})

    def add_vector_math(self, operation: str, *operands: Any) -> Link:
        inputs = dict(zip(_VECTOR_MATH_INPUTS, operands, strict=False))
        return self.add_node("VectorMath", inputs, {"operation": operation})

    def is_greyscale_texture(self, link: Link) -> bool:
        """Return whether `link` comes directly from an image whose red and blue channels are equal."""
        image_index = self._nodes[link.node_index].image_index
        if image_index is None:
            return False
        pixels = self._images[image_index].pixels
        return bool((pixels[..., 0] == pixels[..., 2]).all())

    def register_attribute(self, source: AttributeSource) -> str:
        """Return the name of the model attribute that will hold the values of `source`."""
        if source not in self.attribute_names:
            is_uv = source.kind == "uv"
            index = sum((other.kind == "uv") == is_uv for other in self.attribute_names)
            if is_uv and index == MAX_UV_MAPS:
                raise SitesynthError(f"UV map count must be <= {MAX_UV_MAPS}")
            self.attribute_names[source] = f"{UV_ATTRIBUTE_PREFIX if is_uv else 'data'}{index}"
        return self.attribute_names[source]

    def add_attribute(self, source: AttributeSource, output: str = "Vector") -> Link:
        """Add a node that reads `source`. `output` is the identifier of an output of the Attribute node."""
        name = self.register_attribute(source)
        if source.kind == "uv":
            return self.add_node("UVMap", properties={"uv_map": name})
        return self.add_node("Attribute", properties={"attribute_name": name})._replace(output=output)

    def add_object_normal(self) -> Link:
        """Add nodes that output the shading normal in the space of the object that the triangle came from."""
        world_normal = self.add_node("NewGeometry")._replace(output="Normal")
        to_model_space = {"vector_type": "NORMAL", "convert_from": "WORLD", "convert_to": "OBJECT"}
        model_normal = self.add_node("VectorTransform", {"Vector": world_normal}, to_model_space)
        file_normal = self.add_node(FILE_ROTATION_NODE, {"Vector": model_normal})
        components = {}
        for axis in "XYZ":
            product = self.add_vector_math(
                "DOT_PRODUCT", file_normal, self.add_attribute(AttributeSource("axis", axis))
            )
            components[axis] = product._replace(output="Value")
        return self.add_vector_math("NORMALIZE", self.add_node("CombineXYZ", components))

    def add_box_texture(
        self, image: ShaderImage, vector: Link, properties: dict[str, Any], blend: float
    ) -> dict[str, Link]:
        """Add a box projection as three flat ones, and return its "Color" and "Alpha" outputs.

        Cycles' own box projection selects the side by the normal in object space, which merging the objects changes.
        """
        normal = self.add_object_normal()
        coordinates, signed_normal = self._separate_vector(vector), self._separate_vector(normal)
        weights = self._add_box_weights(self._separate_vector(self.add_vector_math("ABSOLUTE", normal)), blend)
        colour: Any = [0, 0, 0]
        alpha: Any = 0
        for axis, (u_axis, v_axis, comparison) in enumerate(_BOX_FACES):
            is_mirrored = self.add_math(comparison, signed_normal[axis], 0)
            mirror_offset = self.add_math("MULTIPLY_ADD", coordinates[u_axis], -2, 1)
            u = self.add_math("MULTIPLY_ADD", is_mirrored, mirror_offset, coordinates[u_axis])
            uv = self.add_node("CombineXYZ", {"X": u, "Y": coordinates[v_axis]})
            texture = self.add_node("TexImage", {"Vector": uv}, properties | {"projection": "FLAT"}, image=image)
            colour = self.add_vector_math("MULTIPLY_ADD", texture, weights[axis], colour)
            alpha = self.add_math("MULTIPLY_ADD", texture._replace(output="Alpha"), weights[axis], alpha)
        return {"Color": colour, "Alpha": alpha}

    def _add_box_weights(self, normal: list[Link], blend: float) -> list[Link]:
        """Return the weights of the three sides, which sum to 1, from the absolute components of the normal."""
        blend = max(blend, _MIN_BOX_BLEND)
        weights = []
        for axis in range(3):
            largest_other = self.add_math("MAXIMUM", normal[axis - 1], normal[axis - 2])
            fraction = self.add_math("DIVIDE", normal[axis], self.add_math("ADD", normal[axis], largest_other))
            weights.append(self.add_math("MULTIPLY_ADD", fraction, 1 / blend, 0.5 - 0.5 / blend, clamp=True))
        total = self.add_math("ADD", self.add_math("ADD", weights[0], weights[1]), weights[2])
        return [self.add_math("DIVIDE", weight, total) for weight in weights]

    def _separate_vector(self, vector: Link) -> list[Link]:
        components = self.add_node("SeparateXYZ", {"Vector": vector})
        return [components._replace(output=axis) for axis in range(3)]
