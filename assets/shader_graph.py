"""A material's shader node tree as plain data, which any process can store and rebuild without the original file."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..common.arrays import Array

UV_ATTRIBUTE_PREFIX = "uv"
"""Begins the name of each model attribute that is a UV map."""
UNIT_SCALE_NODE = "UnitScale"
"""The type of a node that outputs `ShaderGraph.metres_per_unit`."""
FILE_ROTATION_NODE = "FileRotation"
"""The type of a node that rotates its "Vector" input from model space to the axes of the file."""
INSTANCE_RANDOM_NODE = "InstanceRandom"
"""The type of a node that outputs a number in [0, 1] which differs between the instances of a model."""

_DIFFUSE_COLOUR_INPUTS = {"BsdfPrincipled": "Base Color", "BsdfDiffuse": "Color", "BsdfToon": "Color"}
_SPECULAR_COLOUR_INPUTS = {"BsdfMetallic": "Base Color", "BsdfAnisotropic": "Color", "BsdfGlass": "Color"}

SocketKey = str | int
"""The identifier or the index of a socket."""


class Link(NamedTuple):
    """An output of a node."""

    node_index: int
    output: SocketKey = 0


@dataclass(frozen=True, eq=False)
class ShaderImage:
    """The image of a texture node.

    Attributes:
        pixels: (H, W, 3 or 4), with row 0 at v = 0. They are uint8, or float16 in linear RGB.
        is_srgb: Whether uint8 pixels are sRGB-encoded colours, as opposed to data.
        alpha_mode: Blender's `Image.alpha_mode`.
    """

    pixels: Array
    is_srgb: bool = True
    alpha_mode: str = "STRAIGHT"


@dataclass(frozen=True)
class ShaderNode:
    """One node. All values are JSON-serializable.

    Attributes:
        type: The name of Blender's node class without "ShaderNode", or one of the `*_NODE` constants.
        properties: The node's settings. A colour ramp or a curve mapping is a nested dict.
        values: The constants of the unlinked inputs, by socket identifier.
        links: The sources of the linked inputs, by socket identifier.
        output_value: The constant of the first output, for the nodes that store their setting there.
        image_index: An index into `ShaderGraph.images`.
    """

    type: str
    properties: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    links: dict[str, Link] = field(default_factory=dict)
    output_value: Any = None
    image_index: int | None = None


@dataclass(frozen=True, eq=False)
class ShaderGraph:
    """A node tree without groups, which reads all texture coordinates from `Model.attributes`.

    Attributes:
        nodes: In topological order: a node is linked only to earlier ones.
        surface: The surface shader.
        displacement: The displacement vector, which is rendered as bump.
        metres_per_unit: The scale from the file's coordinates to model space, for distances such as a bump's height.
        rotation: The (3, 3) rotation from the file's axes to model space.
    """

    nodes: tuple[ShaderNode, ...]
    surface: Link
    displacement: Link | None = None
    images: tuple[ShaderImage, ...] = ()
    metres_per_unit: float = 1.0
    rotation: Array = field(default_factory=lambda: np.eye(3))

    def find_colour_inputs(self) -> dict[int, str]:
        """Return the identifiers of the inputs that set the base colour, by node index."""
        for inputs_by_type in (_DIFFUSE_COLOUR_INPUTS, _SPECULAR_COLOUR_INPUTS):
            indices = [index for index, node in enumerate(self.nodes) if node.type in inputs_by_type]
            if indices:
                return {index: inputs_by_type[self.nodes[index].type] for index in indices}
        return {}

    def list_upstream_nodes(self, links: list[Link]) -> list[ShaderNode]:
        """Return the nodes on which the outputs `links` depend, including their own nodes."""
        indices = {link.node_index for link in links}
        for index in reversed(range(len(self.nodes))):
            if index in indices:
                indices.update(link.node_index for link in self.nodes[index].links.values())
        return [self.nodes[index] for index in sorted(indices)]

    def remove_alpha(self) -> Self:
        """Return the graph with the Alpha input of each Principled BSDF unlinked and set to 1."""
        nodes = list(self.nodes)
        for index, node in enumerate(nodes):
            if node.type == "BsdfPrincipled":
                links = {key: link for key, link in node.links.items() if key != "Alpha"}
                nodes[index] = replace(node, values=node.values | {"Alpha": 1.0}, links=links)
        return replace(self, nodes=tuple(nodes))

    def to_json(self) -> dict[str, Any]:
        """Serialize the nodes and the outputs. The images are not included."""
        nodes = [vars(node) for node in self.nodes]
        return {"nodes": nodes, "surface": self.surface, "displacement": self.displacement}

    @classmethod
    def from_json(cls, content: dict[str, Any], images: tuple[ShaderImage, ...]) -> Self:
        """Invert `to_json`."""
        nodes = tuple(
            ShaderNode(**node | {"links": {key: Link(*link) for key, link in node["links"].items()}})
            for node in content["nodes"]
        )
        displacement = Link(*content["displacement"]) if content["displacement"] else None
        return cls(nodes, Link(*content["surface"]), displacement, images)
