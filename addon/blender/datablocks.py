"""Creation and cleanup of Blender datablocks: objects, meshes, images and shader node trees."""

import warnings
from collections.abc import Mapping
from typing import Any

import bpy
import numpy as np

from ...common.arrays import Array, Points3D, RgbImage

NAME_PREFIX = "sitesynth "


class DatablockFactory:
    """Creates datablocks whose names start with `NAME_PREFIX`."""

    def create_datablock(self, collection_name: str, name: str, *arguments: Any, **options: Any) -> Any:
        """Call `bpy.data.<collection_name>.new` with the prefixed name and the remaining arguments."""
        return getattr(bpy.data, collection_name).new(NAME_PREFIX + name, *arguments, **options)

    def add_mesh(self, name: str, vertices: Points3D, triangles: Array, **uv_maps: Array) -> Any:
        """Create a mesh from (V, 3) vertices, (T, 3) vertex indices, and named (T, 3, 2) UV maps."""
        mesh = self.create_datablock("meshes", name)
        mesh.vertices.add(len(vertices))
        mesh.vertices.foreach_set("co", np.ravel(vertices).astype(np.float32))
        mesh.loops.add(triangles.size)
        mesh.loops.foreach_set("vertex_index", np.ravel(triangles).astype(np.int32))
        mesh.polygons.add(len(triangles))
        mesh.polygons.foreach_set("loop_start", np.arange(0, triangles.size, 3, dtype=np.int32))
        for map_name, uv in uv_maps.items():
            mesh.uv_layers.new(name=map_name).uv.foreach_set("vector", np.ravel(uv).astype(np.float32))
        mesh.update()
        return mesh

    def add_image(self, name: str, pixels: RgbImage, is_data: bool = False) -> Any:
        """Create an image whose first row is at v = 0. With `is_data`, Blender applies no colour conversion."""
        height, width = pixels.shape[:2]
        image = self.create_datablock("images", name, width, height, is_data=is_data)
        image.pixels.foreach_set(convert_to_float_rgba(pixels).ravel())
        return image


class Workspace(DatablockFactory):
    """A temporary scene for rendering, which tracks its datablocks so that `close` can remove them.

    The user's scenes are not modified.
    """

    def __init__(self) -> None:
        self._datablocks_by_uid: dict[int, Any] = {}
        self.scene = self.create_datablock("scenes", "render")
        self.render_count = 0

    def create_datablock(self, collection_name: str, name: str, *arguments: Any, **options: Any) -> Any:
        datablock = super().create_datablock(collection_name, name, *arguments, **options)
        self._datablocks_by_uid[datablock.session_uid] = datablock
        return datablock

    def add_object(self, name: str, data: Any) -> Any:
        """Create an object for the mesh, camera or light `data`, and link it to the scene."""
        obj = self.create_datablock("objects", name, data)
        self.scene.collection.objects.link(obj)
        return obj

    def remove_datablocks(self, datablocks: list[Any]) -> None:
        for datablock in datablocks:
            del self._datablocks_by_uid[datablock.session_uid]
        bpy.data.batch_remove(datablocks)

    def render_scene(self) -> None:
        """Render one frame to the scene's output path."""
        self.render_count += 1
        with bpy.context.temp_override(area=None, region=None):  # a viewport's local camera would replace the scene's
            bpy.ops.render.render(scene=self.scene.name, write_still=True)

    def close(self) -> None:
        self.remove_datablocks(list(self._datablocks_by_uid.values()))


class NodeTreeBuilder:
    """Builds a shader node group, or replaces the node tree of a material or world.

    A node input may be given as a constant, an output socket, or a node, which stands for its first output.
    """

    def __init__(self, owner: Any) -> None:
        if isinstance(owner, bpy.types.NodeTree):
            self._tree = owner
            self._output_type = "NodeGroupOutput"
            return
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            owner.use_nodes = True  # required before Blender 5.0, and deprecated since
        self._tree = owner.node_tree
        self._tree.nodes.clear()
        is_world = isinstance(owner, bpy.types.World)
        self._output_type = "ShaderNodeOutputWorld" if is_world else "ShaderNodeOutputMaterial"

    def add_node(self, node_type: str, inputs: Mapping[Any, Any] | None = None, **properties: Any) -> Any:
        """Add a `ShaderNode<node_type>`, set its `properties`, and connect `inputs` by socket name or index."""
        node = self._tree.nodes.new("ShaderNode" + node_type)
        for name, value in properties.items():
            setattr(node, name, value)
        self._connect_inputs(node, inputs or {})
        return node

    def add_math(self, operation: str, *operands: Any) -> Any:
        return self.add_node("Math", dict(enumerate(operands)), operation=operation)

    def add_vector_math(self, operation: str, *operands: Any) -> Any:
        return self.add_node("VectorMath", dict(enumerate(operands)), operation=operation)

    def add_attribute(self, name: str) -> Any:
        """Add a node that reads the shaded object's custom property `name`. A fourth value is its Alpha output."""
        return self.add_node("Attribute", attribute_type="OBJECT", attribute_name=name)

    def connect_outputs(self, *outputs: Any) -> None:
        """Add the tree's output node, and connect `outputs` to its inputs in order. None is skipped."""
        self._connect_inputs(self._tree.nodes.new(self._output_type), dict(enumerate(outputs)))

    def connect_input(self, socket: Any, value: Any) -> None:
        if isinstance(value, bpy.types.Node):
            value = value.outputs[0]
        if isinstance(value, bpy.types.NodeSocket):
            self._tree.links.new(value, socket)
        elif value is not None:
            socket.default_value = value

    def _connect_inputs(self, node: Any, inputs: Mapping[Any, Any]) -> None:
        for key, value in inputs.items():
            self.connect_input(node.inputs[key], value)


class DynamicImage:
    """An image texture node whose pixels change between renders.

    Cycles does not detect new pixels in an image that it has loaded, but reloads the image if its sampling mode
    changes. Each update therefore toggles the extension mode, which only affects lookups outside the image.
    """

    def __init__(self, workspace: Workspace, name: str, node: Any, **image_options: Any) -> None:
        self.node = node
        self._workspace = workspace
        self._invalidated_at_render = -1
        node.image = workspace.create_datablock("images", name, 1, 1, **image_options)

    def set_pixels(self, pixels: Array) -> None:
        """Replace the image with (H, W, 4) float32 pixels, whose first row is at v = 0."""
        # A second toggle before the next render would restore the mode that Cycles has cached.
        if self._invalidated_at_render != self._workspace.render_count:
            self.node.extension = "EXTEND" if self.node.extension == "REPEAT" else "REPEAT"
            self._invalidated_at_render = self._workspace.render_count
        image = self.node.image
        image.generated_height, image.generated_width = pixels.shape[:2]
        image.pixels.foreach_set(pixels.ravel())


def read_property_array(collection: Any, name: str, component_count: int, dtype: type = np.float32) -> Array:
    """Read the property `name` of all N items of a bpy collection as an (N, component_count) array."""
    values: Array = np.empty(len(collection) * component_count, dtype)
    collection.foreach_get(name, values)
    return values.reshape(-1, component_count)


def find_nodes(owner: Any, node_type: str) -> list[Any]:
    """Return the nodes of `node_type` in a material or world. Before Blender 5.0, it may have no node tree."""
    if not owner.node_tree:
        return []
    return [node for node in owner.node_tree.nodes if node.type == node_type]


def convert_to_float_rgba(image: RgbImage) -> Array:
    """Convert values in [0, 255] to opaque (H, W, 4) float32 pixels in [0, 1], without a colour conversion."""
    pixels = np.ones((*image.shape[:2], 4), np.float32)
    np.multiply(image, np.float32(1 / 255), out=pixels[..., :3])
    return pixels


def restrict_to_camera_rays(obj: Any) -> None:
    """Exclude an object from reflections, refractions, shadows and indirect light."""
    obj.visible_diffuse = False
    obj.visible_glossy = False
    obj.visible_transmission = False
    obj.visible_shadow = False
