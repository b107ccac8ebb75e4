"""A model in its file's unit and axes, with the original part, material and bone names."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ....assets.colour import srgb_to_linear
from ....assets.shader_graph import ShaderGraph, ShaderImage
from ....common.arrays import Array, GrayImage, Points2D, RgbImage, Vector
from .cache import NamedArrays

MAX_TRIANGLES = 10_000_000
MIN_OPAQUE_ALPHA = 0.95

_ARRAY_FIELDS = (
    "vertices",
    "normals",
    "uv",
    "triangles",
    "material_indices",
    "part_indices",
    "joint_positions",
    "origin",
)
_LIST_FIELDS = ("part_names", "bone_names", "pose_actions", "notes")
_TEXTURE_FIELDS = ("texture", "opacity_texture")
_METADATA_KEY = "metadata"


@dataclass(frozen=True, eq=False)
class PbrMaterial:
    """A file's material. The fields before `graph` summarize it. The first row of a texture is at v = 0.

    Attributes:
        colour: Linear RGB base colour.
        alpha: Opacity. It is below 1 for any transparent or transmissive material.
        texture: 8-bit sRGB base colour, which overrides `colour`.
        opacity_texture: 8-bit opacity, which overrides `alpha`.
        graph: The node tree, or None for faces without a material.
        losses: A description of each feature of the file's material that `graph` lacks.
    """

    name: str = ""
    colour: Vector = (0.6, 0.6, 0.6)
    roughness: float = 0.5
    alpha: float = 1.0
    texture: RgbImage | None = None
    opacity_texture: GrayImage | None = None
    graph: ShaderGraph | None = None
    losses: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class RawModel:
    """An indexed triangle mesh with P poses, V vertices, T triangles and B bones. Pose 0 is the rest pose.

    Attributes:
        vertices: (P, V, 3) positions.
        normals: (P, V, 3) unit normals.
        uv: (V, 2) texture coordinates.
        triangles: (T, 3) vertex indices.
        material_indices: (T,) indices into `materials`.
        part_indices: (T,) indices into `part_names`.
        joint_positions: (P, B, 3) positions of the bone heads.
        bone_names: B names, with parents before their children.
        pose_actions: For each pose, the name of the action that it was sampled from.
        notes: Import warnings for the user.
        origin: The (3,) position in the file's coordinates from which `vertices` are measured.
        attributes: The (V, 2 or 4) values that the materials' graphs read, by name.
    """

    vertices: Array
    normals: Array
    uv: Array
    triangles: Array
    material_indices: Array
    part_indices: Array
    joint_positions: Array
    materials: list[PbrMaterial]
    part_names: list[str]
    bone_names: list[str]
    pose_actions: list[str]
    notes: list[str]
    origin: Array = field(default_factory=lambda: np.zeros(3))
    attributes: dict[str, Array] = field(default_factory=dict)

    def select_triangles(self, mask: Array) -> Self:
        """Return the model with only the triangles in the (T,) `mask`, and the vertices and materials that they use."""
        vertex_indices, triangles = np.unique(self.triangles[mask].ravel(), return_inverse=True)
        used_material_indices, material_indices = np.unique(self.material_indices[mask], return_inverse=True)
        return replace(
            self,
            vertices=self.vertices[:, vertex_indices],
            normals=self.normals[:, vertex_indices],
            uv=self.uv[vertex_indices],
            attributes={name: values[vertex_indices] for name, values in self.attributes.items()},
            triangles=triangles.reshape(-1, 3).astype(np.int32),
            material_indices=material_indices.astype(np.int32),
            part_indices=self.part_indices[mask],
            materials=[self.materials[index] for index in used_material_indices],
        )

    def interpolate_uv(self, triangle_indices: Array, barycentric_weights: Array) -> Points2D:
        """Compute (N, 2) texture coordinates in [0, 1) from (N,) triangles and (N, 3) or (1, 3) weights."""
        return (self.uv[self.triangles[triangle_indices]] * barycentric_weights[..., None]).sum(axis=1) % 1

    def sample_rgba(self, triangle_indices: Array, barycentric_weights: Array) -> Array:
        """Sample (N, 4) linear colour and alpha. The arguments are those of `interpolate_uv`."""
        uv = self.interpolate_uv(triangle_indices, barycentric_weights)
        material_indices = self.material_indices[triangle_indices]
        base_rgba = np.array([(*material.colour, material.alpha) for material in self.materials], np.float32)
        rgba = base_rgba[material_indices]
        for index, material in enumerate(self.materials):
            mask = material_indices == index
            if material.texture is not None:
                rgba[mask, :3] = srgb_to_linear(sample_texture(material.texture, uv[mask]))
            if material.opacity_texture is not None:
                rgba[mask, 3] = sample_texture(material.opacity_texture, uv[mask]) / 255
        return rgba

    def to_arrays(self) -> NamedArrays:
        """Serialize without pickling. Field names are keys, so renaming a field requires a new cache format."""
        arrays = {name: getattr(self, name) for name in _ARRAY_FIELDS}
        arrays |= {f"attribute_{name}": values for name, values in self.attributes.items()}
        # Materials often share an image, which is stored once.
        graphs = [material.graph for material in self.materials if material.graph]
        images = list(dict.fromkeys(image for graph in graphs for image in graph.images))
        arrays |= {f"image{index}": image.pixels for index, image in enumerate(images)}
        metadata: dict[str, Any] = {name: getattr(self, name) for name in _LIST_FIELDS} | {
            "attributes": list(self.attributes),
            "images": [(image.is_srgb, image.alpha_mode) for image in images],
            "materials": [],
        }
        for index, material in enumerate(self.materials):
            values = dict(vars(material))
            for name in _TEXTURE_FIELDS:
                if (texture := values.pop(name)) is not None:
                    arrays[f"{name}{index}"] = texture
            if graph := material.graph:
                values["graph"] = graph.to_json() | {"images": [images.index(image) for image in graph.images]}
            metadata["materials"].append(values)
        return arrays | {_METADATA_KEY: np.array(json.dumps(metadata))}

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        """Invert `to_arrays`."""
        metadata = json.loads(arrays[_METADATA_KEY].item())
        attributes = {name: arrays[f"attribute_{name}"] for name in metadata.pop("attributes")}
        images = [
            ShaderImage(arrays[f"image{index}"], *settings) for index, settings in enumerate(metadata.pop("images"))
        ]
        materials = []
        for index, values in enumerate(metadata.pop("materials")):
            values |= {name: arrays.get(f"{name}{index}") for name in _TEXTURE_FIELDS}
            values |= {name: tuple(values[name]) for name in ("colour", "losses")}
            if graph := values["graph"]:
                values["graph"] = ShaderGraph.from_json(graph, tuple(images[index] for index in graph["images"]))
            materials.append(PbrMaterial(**values))
        metadata |= {name: arrays[name] for name in _ARRAY_FIELDS}
        return cls(materials=materials, attributes=attributes, **metadata)


def sample_texture(texture: Array, uv: Points2D) -> Array:
    """Sample an (H, W, ...) texture at (N, 2) coordinates, with nearest-neighbour lookup and wrapping."""
    height, width = texture.shape[:2]
    return texture[(uv[:, 1] * height).astype(int) % height, (uv[:, 0] * width).astype(int) % width]
